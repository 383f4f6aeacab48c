//! A script on groups of the cluster's ranks: the routes and costs of each rank that is simulated.

use hcclang_ir::{Interrupt, Interrupted, Rank, Shift};
use rustc_hash::FxHashMap;

use super::{Assignment, Resources};
use crate::time::cores::Pass;
use crate::time::paths::FlowPath;
use crate::time::script::{Leg, RankScript, Script, Shape, SignalWay};

/// A simulated rank's part in a placement.
pub(in crate::time) struct Seat<'a> {
    /// The cluster's rank, which is the representative of its orbit.
    pub rank: Rank,
    group: &'a [Rank],
    /// The listed rank whose script it runs, and the shift that takes that rank to its own in the Plan.
    pub listed: u32,
    pub shift: Shift,
    /// Where its channels start among those of the placement.
    pub first_channel: u32,
    /// One for each of the script's ways.
    pub ways: Vec<PlacedWay>,
    /// For each copy of the Plan, one for each of the script's legs.
    pub legs: Vec<PlacedLeg>,
    /// For each shape: whether its flows can never meet another.
    pub is_exclusive: Vec<bool>,
}

#[derive(Clone, Copy)]
pub(in crate::time) struct PlacedWay {
    /// `None` if the cluster has no path.
    pub latency: Option<f64>,
    /// That of the receiver's seat.
    pub first_channel: u32,
}

#[derive(Clone, Copy, Default)]
pub(in crate::time) struct PlacedLeg {
    pub path: FlowPath,
    /// The seconds before it moves its first byte.
    pub latency: f64,
    /// The bytes a second of its route alone or, for a pass, of its core.
    pub bandwidth: f64,
    /// The amount of its flow for each byte.
    pub amount: f64,
    pub layer: u8,
    /// Whether the cluster has a path for it.
    pub exists: bool,
}

pub(in crate::time) struct Placement<'a> {
    pub assignment: Assignment<'a>,
    pub seats: Vec<Seat<'a>>,
    /// By orbit of the cluster's ranks.
    seat_of: Vec<Option<u32>>,
    /// How many channels the seats have.
    pub channels: u32,
}

impl<'a> Placement<'a> {
    pub(super) fn new(
        assignment: Assignment<'a>,
        scripts: &[Script],
        resources: &mut Resources,
        interrupt: &Interrupt,
    ) -> Result<Self, Interrupted> {
        let (script, ranks) =
            (assignment.script.map(|it| &scripts[it]), resources.orbits.ranks.clone());
        let seat_of = vec![None; ranks.orbits() as usize];
        let mut placement = Self { assignment, seats: Vec::new(), seat_of, channels: 0 };
        for group in assignment.groups {
            for (own, &rank) in (0..).zip(group) {
                let (orbit, Shift::NONE) = ranks.locate(rank) else { continue };
                let (listed, shift) = script.map_or((0, Shift::NONE), |it| it.symmetry.locate(own));
                placement.seat_of[orbit as usize] = Some(placement.seats.len() as u32);
                placement.seats.push(Seat {
                    rank,
                    group,
                    listed,
                    shift,
                    first_channel: placement.channels,
                    ways: Vec::new(),
                    legs: Vec::new(),
                    is_exclusive: Vec::new(),
                });
                placement.channels +=
                    script.map_or(0, |it| it.ranks[listed as usize].senders.len() as u32);
            }
        }
        let Some(script) = script else { return Ok(placement) };
        for index in 0..placement.seats.len() {
            interrupt.poll()?;
            let seat = &placement.seats[index];
            let own = &script.ranks[seat.listed as usize];
            let ways =
                (0..own.ways.len() as u32).map(|way| placement.way(seat, script, way, resources));
            let ways = ways.collect();
            let legs = seat.place_legs(script, own, resources);
            (placement.seats[index].ways, placement.seats[index].legs) = (ways, legs);
        }
        Ok(placement)
    }

    /// The index of the seat of an orbit of the cluster's ranks, if that takes part.
    #[inline]
    pub fn seat_of(&self, orbit: u32) -> Option<u32> {
        self.seat_of[orbit as usize]
    }

    fn way(&self, seat: &Seat, script: &Script, way: u32, resources: &Resources) -> PlacedWay {
        let SignalWay { peer, layer } = script.ranks[seat.listed as usize].ways[way as usize];
        let (peer, topology) = (seat.cluster_rank(script, peer), resources.topology);
        let route = topology.route(seat.rank, peer, layer).ok().map(|route| route.latency);
        let latency = match script.cores {
            _ if way == SignalWay::DIRECT => Some(0.0),
            Some(cores) => route.map(|latency| cores.flag_latency(latency)),
            None if way == SignalWay::LOCAL => Some(topology.costs().flag),
            None => route,
        };
        let receiver = self.seat_of(resources.orbits.ranks.locate(peer).0);
        let first_channel = receiver.map_or(0, |it| self.seats[it as usize].first_channel);
        PlacedWay { latency, first_channel }
    }
}

impl Seat<'_> {
    /// The cluster's rank for a rank that its script names.
    pub fn cluster_rank(&self, script: &Script, rank: Rank) -> Rank {
        self.group[script.symmetry.apply(self.shift, rank) as usize]
    }

    /// The cluster's sender and receiver of a leg.
    pub fn ends(&self, script: &Script, leg: Leg) -> (Rank, Rank) {
        let (from, to) = leg.ends(script.ranks[self.listed as usize].rank);
        (self.cluster_rank(script, from), self.cluster_rank(script, to))
    }

    fn place_legs(
        &self,
        script: &Script,
        own: &RankScript,
        resources: &mut Resources,
    ) -> Vec<PlacedLeg> {
        let mut legs = Vec::with_capacity(script.sizes.copies as usize * own.legs.len());
        for _ in 0..script.sizes.copies {
            let mut cores = FxHashMap::default();
            for shape in &own.shapes {
                let core = script.cores.map(|model| {
                    *cores
                        .entry(shape.queue)
                        .or_insert_with(|| resources.add_local(model.core_capacity()))
                });
                let place =
                    |leg| self.place(script, shape, own.legs[leg as usize], core, resources);
                legs.extend(shape.legs.clone().map(place).map(Option::unwrap_or_default));
            }
        }
        legs
    }

    fn place(
        &self,
        script: &Script,
        shape: &Shape,
        leg: Leg,
        core: Option<u32>,
        resources: &mut Resources,
    ) -> Option<PlacedLeg> {
        let (topology, (from, to)) = (resources.topology, self.ends(script, leg));
        let (route, costs) =
            (topology.route(from, to, shape.model.transfer.layer).ok()?, topology.costs());
        let mut loads = resources.loads(&route);
        let (latency, bandwidth, amount) = match leg {
            Leg::Wire { phase, .. } => (
                shape.model.latency(phase, route.latency, costs),
                topology.bandwidth_of(&route),
                1.0,
            ),
            Leg::Memory { byte_time, .. } => {
                loads.push((resources.memory(to), 1.0));
                (0.0, byte_time.recip(), byte_time * resources.memory_capacity())
            }
            Leg::Core { pass, is_first } => {
                let cores = script.cores?;
                if let (Pass::Local { reduces }, false) = (pass, cores.is_cached) {
                    let rate = if reduces { costs.reduce } else { costs.copy };
                    loads.push((resources.memory(to), resources.memory_capacity() / rate));
                }
                let (rate, ratio) = (cores.core_rate(&route).0, cores.link_ratio(pass).0);
                loads.push((core?, (cores.core_capacity() * ratio / rate).min(1.0)));
                (cores.pass_latency(pass, is_first, &route), rate, ratio.recip())
            }
        };
        let (path, layer) = (resources.paths.add(loads), if from == to { 0 } else { route.layer });
        Some(PlacedLeg { path, latency, bandwidth, amount, layer, exists: true })
    }
}
