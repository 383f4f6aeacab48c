//! OmniPipe: an AllGather that keeps both axes of a grid busy from start to end.
//!
//! In step 0 the fast axis sends a whole block. The slow axis sends the block in growing or
//! shrinking parts, and the fast axis forwards each part while the next arrives. In the last step,
//! both axes share what the diagonal members still lack.

use hcclang_ir::Axis;

use crate::cluster::MemberCluster;
use crate::pattern::{OwnerOrder, Pattern, TreeDirection, TreeHop};
use crate::trees::{AxisPhase, Grid, PieceSpec, Sequence, Trees};

const MAX_STEPS: usize = 5;
/// Parts are multiples of this fraction of a block.
const UNITS: u64 = 128;

/// A part of a block, and the steps in which it travels.
struct Part {
    weight: u64,
    /// When its owner sends it along the slow axis.
    slow_step: usize,
    /// When the fast axis forwards it. If `None`, the slow axis does so in the last step.
    fast_step: Option<usize>,
}

pub struct OmniPipe {
    slow_then_fast: Sequence,
    fast_then_slow: Sequence,
    parts: Vec<Part>,
    last_step: usize,
}

impl OmniPipe {
    /// The grid has two axes, each of at least two members.
    pub fn new(cluster: &MemberCluster, grid: &Grid) -> Self {
        // An axis on a switch runs NHR, and its members' attachments are shared among their peers.
        let mut axes = [0, 1].map(|axis| {
            let (group, peers) = (&grid.groups(axis)[0], grid.sizes()[axis] - 1);
            let mut phase = match axis {
                0 => AxisPhase::inner(Pattern::Mesh),
                _ => AxisPhase::outer(cluster, grid, axis, Pattern::Mesh),
            };
            let path = cluster.path(group[0], group[1], phase.layer);
            let mut bandwidth = path.map_or(1.0, |path| path.bandwidth);
            if path.is_some_and(|path| path.is_switched) {
                phase.pattern = Pattern::Nhr;
                bandwidth /= peers as f64;
            }
            (bandwidth, peers, phase)
        });
        axes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let [(slow_bandwidth, slow_peers, slow), (fast_bandwidth, fast_peers, fast)] = axes;
        let parts = parts(slow_peers as f64, fast_peers as f64, fast_bandwidth / slow_bandwidth);
        Self {
            slow_then_fast: Sequence { grid: grid.clone(), phases: vec![slow, fast] },
            fast_then_slow: Sequence { grid: grid.clone(), phases: vec![fast, slow] },
            last_step: parts.last().map_or(0, |part| part.slow_step) + 1,
            parts,
        }
    }
}

/// Cuts a block so that both axes take equally long in every step. `ratio` is the fast axis's
/// bandwidth to one peer over the slow axis's.
fn parts(slow_peers: f64, fast_peers: f64, ratio: f64) -> Vec<Part> {
    let growth = slow_peers / ratio;
    let mut sent = vec![1.0 / ratio];
    while sent.iter().sum::<f64>() < 1.0 && sent.len() < MAX_STEPS - 1 {
        sent.push(sent[sent.len() - 1] * growth);
    }
    let scale = sent.iter().sum::<f64>().min(1.0);
    let mut total = 0.0;
    let ends = Vec::from_iter(sent.iter().map(|part| {
        total += part / scale;
        total.min(1.0)
    }));

    // While the slow axis sends its last part, the fast axis forwards only what it has time for.
    let forwarded = match ends[..] {
        [] | [_] => 0.0,
        [.., before, _] => {
            let earlier = if ends.len() > 2 { ends[ends.len() - 3] } else { 0.0 };
            before.min(earlier + (1.0 - before) / growth)
        }
    };
    let by_slow = (1.0 - forwarded) * slow_peers / (slow_peers + fast_peers * ratio);

    let unit = |fraction: f64| (fraction * UNITS as f64).round() as u64;
    let by_slow = unit(forwarded)..unit(forwarded + by_slow);
    let ends = Vec::from_iter(ends.into_iter().map(unit));
    let mut cuts = [&ends[..], &[0, by_slow.start, by_slow.end, UNITS]].concat();
    cuts.sort_unstable();
    cuts.dedup();
    let part = |cut: &[u64]| {
        let slow_step = ends.partition_point(|&end| end <= cut[0]);
        let fast_step = if cut[0] < by_slow.start { slow_step + 1 } else { ends.len() };
        let fast_step = (!by_slow.contains(&cut[0])).then_some(fast_step);
        Part { weight: cut[1] - cut[0], slow_step, fast_step }
    };
    let mut parts = Vec::from_iter(cuts.windows(2).map(part));
    // Rounding may have left the last part of the slow axis empty.
    let last_step = parts.last().map_or(0, |part| part.slow_step) + 1;
    for step in parts.iter_mut().filter_map(|part| part.fast_step.as_mut()) {
        *step = last_step.min(*step);
    }
    parts
}

impl Trees for OmniPipe {
    fn specs(&self, order: OwnerOrder) -> Vec<PieceSpec> {
        let parts = |block: PieceSpec| {
            let parts = self.parts.iter().enumerate();
            parts.map(move |(tree, part)| PieceSpec { weight: part.weight, tree, ..block })
        };
        self.slow_then_fast.specs(order).into_iter().flat_map(parts).collect()
    }

    fn axes(&self, order: OwnerOrder) -> Vec<Axis> {
        self.slow_then_fast.axes(order)
    }

    fn hop(&self, spec: &PieceSpec, member: usize, direction: TreeDirection) -> TreeHop {
        let Part { slow_step, fast_step, .. } = self.parts[spec.tree];
        let order = if fast_step.is_some() { &self.slow_then_fast } else { &self.fast_then_slow };
        let (_, hop) = order.hop_in_phase(spec.owner, member, direction);
        let is_apart = |phase: usize| {
            let axis = self.slow_then_fast.phases[phase].axis;
            order.grid.place(spec.owner, axis) != order.grid.place(member, axis)
        };
        let step = match (is_apart(0), is_apart(1)) {
            (true, true) => fast_step.unwrap_or(self.last_step),
            (true, false) => slow_step,
            (false, _) => 0,
        };
        TreeHop { step: step * order.longest_phase() + hop.step, ..hop }
    }
}
