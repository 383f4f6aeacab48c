//! The library's rail-aligned All2AllV, with its choices fitted to the counts, one after another.

use hcclang_algorithms::{Rails, RelaySide};
use hcclang_ir::{CollectiveKind, Initiator, Interrupted, counted};

use crate::problem::Problem;
use crate::search::{Candidate, Search};

/// The most blocks in all candidates after the first ones.
const BLOCKS: usize = 3 << 16;

/// One candidate, by how it differs from the usual choices for its groups.
#[derive(Clone, Copy, PartialEq)]
struct RailParams<'a> {
    usual: &'a Rails,
    across: Initiator,
    within: Initiator,
    lanes: u16,
    /// A rank's lanes go with its group's load to this power, so that a hot group's transfers get
    /// their share of the ports at the other end.
    lane_bias: f64,
    /// A rank's urgency is its load to this power. With a larger one than those tried, a rank that
    /// turns hot later would get all its blocks last.
    order_bias: f64,
    rotation: usize,
    slices: &'static [u64],
}

impl<'a> RailParams<'a> {
    const CHOICES: usize = 7;

    fn new(usual: &'a Rails) -> Self {
        let &Rails { across, within, rotation, slices, .. } = usual;
        let lanes = usual.lanes[0];
        Self { usual, across, within, lanes, lane_bias: 0.0, order_bias: 0.0, rotation, slices }
    }

    /// The other values of one choice that can make a difference.
    fn varied(self, choice: usize) -> Vec<Self> {
        let ends = [Initiator::Src, Initiator::Dst];
        let groups = &self.usual.groups;
        match choice {
            0 => [0, 3, 5, 8, 12]
                .into_iter()
                .filter(|&lanes| usize::from(lanes) < groups.len())
                .map(|lanes| Self { lanes, ..self })
                .collect(),
            1 if self.lanes > 0 => [0.25, 0.5].map(|lane_bias| Self { lane_bias, ..self }).to_vec(),
            2 if groups.iter().any(|group| group.len() > 2) => {
                [-0.3, 0.15, 0.3].map(|order_bias| Self { order_bias, ..self }).to_vec()
            }
            3 => ends.map(|within| Self { within, ..self }).to_vec(),
            4 => ends.map(|across| Self { across, ..self }).to_vec(),
            5 => {
                (0..groups[0].len().min(8) - 1).map(|rotation| Self { rotation, ..self }).collect()
            }
            6 => [&[1, 2][..], &[2, 1], &[4, 2, 1]].map(|slices| Self { slices, ..self }).to_vec(),
            _ => Vec::new(),
        }
    }

    fn rails(&self, problem: &Problem) -> Rails {
        let &Self { usual, across, within, rotation, slices, .. } = self;
        let loads = loads(problem, usual.side);
        let mut lanes = vec![0; loads.len()];
        for group in &usual.groups {
            let load = group.iter().map(|&rank| loads[rank as usize]).sum::<f64>();
            let scale = (load / group.len() as f64).max(1.0).powf(self.lane_bias);
            for &rank in group {
                lanes[rank as usize] = (f64::from(self.lanes) * scale).round() as u16;
            }
        }
        let urgency = loads.iter().map(|load| load.max(0.1).powf(self.order_bias)).collect();
        Rails { across, within, lanes, urgency, rotation, slices, ..usual.clone() }
    }

    fn description(&self) -> String {
        let Rails { groups, side, .. } = self.usual;
        let (whose, verb) = match side {
            RelaySide::Receiver => ("receiver", "receives"),
            RelaySide::Sender => ("sender", "sends"),
        };
        format!(
            "Blocks cross between {} on rails and are relayed in the {whose}'s, whose ports share what a hot rank {verb}.",
            counted(groups.len(), "group"),
        )
    }
}

/// What each rank receives or sends, as a multiple of the mean.
fn loads(problem: &Problem, side: RelaySide) -> Vec<f64> {
    let ranks = problem.ranks() as usize;
    let mut loads = vec![0.0; ranks];
    for (index, bytes) in problem.blocks.iter().enumerate() {
        let rank = if side == RelaySide::Receiver { index % ranks } else { index / ranks };
        loads[rank] += bytes / (problem.block * ranks as f64).max(f64::MIN_POSITIVE);
    }
    loads
}

pub fn explore(search: &Search) -> Result<(), Interrupted> {
    let Search { problem, interrupt, .. } = search;
    if problem.request.kind != CollectiveKind::All2AllV {
        return Ok(());
    }
    let mut sides = [RelaySide::Receiver, RelaySide::Sender];
    let hottest = |side| loads(problem, side).into_iter().fold(0.0, f64::max);
    if hottest(RelaySide::Sender) > hottest(RelaySide::Receiver) {
        sides.reverse();
    }
    let usual = sides.map(|side| Rails::choices(problem.request.topology, side)).concat();
    let mut tried = Vec::new();
    let mut room = BLOCKS / problem.blocks.len();
    let mut next = Vec::from_iter(usual.iter().map(RailParams::new).take(room.max(1)));
    for choice in (0..RailParams::CHOICES).cycle().take(2 * RailParams::CHOICES + 1) {
        let times = search.submit(&next, |params| {
            let program = params.rails(problem).program("all2allv/rails", interrupt)?;
            Ok(Candidate { program, description: params.description() })
        })?;
        tried.extend(next.into_iter().zip(times));
        let timed = tried.iter().filter_map(|&(params, time)| Some((params, time?)));
        let best = timed.min_by(|a, b| a.1.total_cmp(&b.1));
        let Some((best, _)) = best.filter(|_| !search.is_near_bound()) else { break };
        next = best.varied(choice);
        next.retain(|params| tried.iter().all(|(known, _)| known != params));
        next.truncate(room);
        room -= next.len();
    }
    Ok(())
}
