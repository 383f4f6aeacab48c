//! The links of a transfer that all teams make at once, of which the slowest sets the pace.

use std::sync::{Mutex, PoisonError};

use hcclang_ir::{Axis, Rank, Symmetry};
use hcclang_topology::LinkId;
use rustc_hash::FxHashMap;

use crate::request::SynthesisRequest;
use crate::{grid, wiring};

#[derive(Debug, Clone, Copy)]
pub struct WorstLink {
    /// The layer that the transfer must name, if the lowest does not serve.
    pub layer: Option<u8>,
    /// The link by which it leaves its first sender.
    pub port: LinkId,
    /// Bytes a second.
    pub rate: f64,
    pub latency: f64,
}

pub struct WorstLinks<'a> {
    request: &'a SynthesisRequest<'a>,
    /// The axes along which transfers are repeated.
    axes: Vec<Axis>,
    known: Mutex<FxHashMap<(Rank, Rank, u32), Option<WorstLink>>>,
}

impl<'a> WorstLinks<'a> {
    pub fn new(request: &'a SynthesisRequest<'a>, axes: Vec<Axis>) -> Self {
        Self { request, axes, known: Mutex::default() }
    }

    /// The best way from one rank to another, and between their images along all axes of at least
    /// this stride. `None` if no layer joins every such pair.
    pub fn between(&self, from: Rank, to: Rank, stride: u32) -> Option<WorstLink> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        *known.entry((from, to, stride)).or_insert_with(|| self.search(from, to, stride))
    }

    fn search(&self, from: Rank, to: Rank, stride: u32) -> Option<WorstLink> {
        let topology = self.request.topology;
        let is_damaged = grid::is_damaged(topology);
        let axes = self.axes.iter().copied().filter(|axis| is_damaged && axis.stride >= stride);
        let symmetry = Symmetry::new(topology.ranks(), &Vec::from_iter(axes)).ok()?;
        let lowest = topology.lowest_common_layer(from, to)?;
        let on = |layer: u8| {
            let route = |from, to| {
                let wires = wiring::usable(self.request, from, to).into_iter();
                let mut routes = wires.map(|wire| wire.route);
                // Where no layer is named, the peers of one level may lie in different servers.
                routes.find(|it| {
                    it.layer == layer
                        || (layer == lowest
                            && topology.lowest_common_layer(from, to) == Some(it.layer))
                })
            };
            let (first, mut rate) = (route(from, to)?, f64::INFINITY);
            for shift in symmetry.shifts() {
                let image = route(symmetry.apply(shift, from), symmetry.apply(shift, to))?;
                rate = rate.min(topology.bandwidth_of(&image));
            }
            Some(WorstLink {
                layer: (layer != lowest).then_some(layer),
                port: first.links[0],
                rate,
                latency: first.latency,
            })
        };
        let layers = topology
            .layers()
            .iter()
            .map(|it| it.number)
            .filter(|&it| it == lowest || (is_damaged && it > lowest));
        // A higher layer is shared with the rings, so it must be much faster to be worth taking.
        layers
            .filter_map(on)
            .reduce(|low, high| if high.rate > 8.0 * low.rate { high } else { low })
    }
}
