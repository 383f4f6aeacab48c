//! The rings that join the teams, and the symmetry that they leave.
//!
//! A ring's first step needs all parts that it moves at a time. So short rings come before the long
//! one, and each joins a few of the groups that the one before it has made.

use hcclang_ir::{Axis, Shift, Symmetry};
use hcclang_topology::Topology;

use super::team::Team;
use crate::grid::GridLevel;

/// A short ring joins at most this many groups, unless their number has no smaller factor.
const SHORT: u32 = 4;

pub struct Ring {
    /// It joins groups of so many ranks, and moves their parts in one step.
    pub parts: u32,
    /// The steps of all rings before it.
    pub earlier_steps: usize,
    /// For each step: the shift from a rank to the group whose parts it then gets. It has its own
    /// from the start.
    pub offsets: Vec<Shift>,
    pub is_roce: bool,
}

/// The sizes of the cluster's own groups of ranks, and of the team's; ascending.
fn boundaries(topology: &Topology, grid: &[GridLevel], team: &Team) -> Vec<u32> {
    let server = topology.servers()[0].len() as u32;
    let nests = server.is_multiple_of(team.size) || team.size.is_multiple_of(server);
    let mut sizes =
        Vec::from_iter(grid.iter().map(|level| level.axis.stride).chain(nests.then_some(server)));
    sizes.extend([team.size, topology.ranks()]);
    sizes.sort_unstable();
    sizes.dedup();
    sizes
}

/// The numbers of parts that the long ring can move at a time.
pub fn spans(topology: &Topology, grid: &[GridLevel], team: &Team) -> Vec<u32> {
    let sizes = boundaries(topology, grid, team);
    let nests =
        |&span: &u32| sizes.iter().all(|&it| it.is_multiple_of(span) || span.is_multiple_of(it));
    (team.size..topology.ranks()).step_by(team.size as usize).filter(nests).collect()
}

/// The rings from the innermost on. The last moves `span` parts at a time.
pub fn rings(
    topology: &Topology,
    grid: &[GridLevel],
    team: &Team,
    span: u32,
) -> (Symmetry, Vec<Ring>) {
    let mut sizes = boundaries(topology, grid, team);
    let mut size = team.size;
    while size < span {
        let next = sizes.iter().copied().filter(|&it| it > size).fold(span, u32::min) / size;
        let factors = (2..=next).filter(|&it| next.is_multiple_of(it));
        size *= factors.clone().rfind(|&it| it <= SHORT).or(factors.min()).unwrap_or(next);
        sizes.push(size);
    }
    sizes.sort_unstable();
    sizes.dedup();
    let axes = sizes.windows(2).map(|pair| Axis { stride: pair[0], length: pair[1] / pair[0] });
    let axes = Vec::from_iter(axes.filter(|axis| team.is_even || axis.stride >= team.size));
    let symmetry = Symmetry::new(topology.ranks(), &axes).expect("each size divides the next");
    let outer = &axes[axes.partition_point(|axis| axis.stride < team.size)..];
    let mut steps = 0;
    let ring = |axes: &[Axis]| {
        // The outermost axis turns in every step, so that all steps take the same kind of link.
        let mut offsets = vec![0];
        for axis in axes.iter().rev() {
            let turned =
                |digit: u32| offsets.iter().map(move |offset| offset + digit * axis.stride);
            offsets = (0..axis.length).flat_map(turned).collect();
        }
        let level = grid.iter().rfind(|level| level.axis.stride <= axes[axes.len() - 1].stride);
        let earlier_steps = steps;
        steps += offsets.len() - 1;
        let offsets = offsets.into_iter().map(Shift).collect();
        Ring {
            parts: axes[0].stride,
            earlier_steps,
            offsets,
            is_roce: level.is_some_and(|level| level.is_roce),
        }
    };
    let rings = outer.chunk_by(|inner, _| inner.stride >= span).map(ring).collect();
    (symmetry, rings)
}
