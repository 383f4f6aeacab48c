//! The pieces of a block: in which order and in which stages each crosses the levels, and its width.
//!
//! Stages are numbered in the order in which a block is spread. A reduction runs them backwards.

use fastrand::Rng;
use hcclang_ir::{Interrupt, Interrupted};

use super::StagedProblem;
use crate::split::{ResourceLoad, SplitOption, apportion, split};

/// The units in a hub's part.
pub const UNITS: u64 = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    /// From all ranks to the hubs.
    Reduce,
    /// From the hubs to all ranks.
    Spread,
}

/// How a piece crosses one level.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Crossing {
    pub level: usize,
    /// The stage of a rank's own part, and that of the parts that it got on earlier levels.
    pub stages: [u32; 2],
    /// Whether the receiver reads the data into its final place. Otherwise data that is to be
    /// reduced, or that a peer may not write in place, first lands in scratch.
    pub is_fetched: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StagedPiece {
    pub units: u64,
    pub crossings: Vec<Crossing>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PhaseDesign {
    pub flow: Flow,
    pub pieces: Vec<StagedPiece>,
    /// A transfer whose reduction nothing else hides is cut into this many ever smaller parts.
    pub taper: u32,
}

/// The choices that the LP does not make.
#[derive(Debug, Clone, Copy)]
pub struct Shape {
    stages: u32,
    /// The least stages between two crossings. With 2, a reduction has a whole stage to end in.
    lag: u32,
    taper: u32,
}

impl Shape {
    pub fn all(staged: &StagedProblem) -> Vec<Self> {
        let tapers: &[u32] = if staged.hubs.reduces { &[1, 2, 3] } else { &[1] };
        let delayed = [(4, 2), (6, 2)].into_iter().filter(|_| !staged.has_barriers);
        let prompt = [(2, 1), (3, 1), (4, 1)];
        let with_tapers =
            |(stages, lag)| tapers.iter().map(move |&taper| Self { stages, lag, taper });
        prompt.into_iter().chain(delayed).flat_map(with_tapers).collect()
    }
}

impl PhaseDesign {
    /// The widths at which the stages take the least time together. `None` if the solver fails.
    pub fn solve(
        staged: &StagedProblem,
        flow: Flow,
        shape: Shape,
        interrupt: &Interrupt,
    ) -> Result<Option<Self>, Interrupted> {
        let mut ways = Vec::new();
        add_ways(staged, flow, shape, &mut Vec::new(), &mut ways);
        let options = Vec::from_iter(ways.iter().map(|way| option(staged, flow, way)));
        let Some(shares) = split(&options, interrupt)? else { return Ok(None) };
        let shares = Vec::from_iter(shares.into_iter().map(|it| if it < 0.005 { 0.0 } else { it }));
        let pieces = apportion(&shares, UNITS).into_iter().zip(ways).filter(|it| it.0 > 0);
        let mut pieces =
            Vec::from_iter(pieces.map(|(units, crossings)| StagedPiece { units, crossings }));
        // In an AllReduce, what is summed first is then spread first.
        pieces.sort_by_key(|piece| piece.crossings[0].stages[0]);
        if flow == Flow::Reduce {
            pieces.reverse();
        }
        Ok(Some(Self { flow, pieces, taper: shape.taper }))
    }

    /// The stages in which anything moves, in the order in which they run.
    pub fn stages(&self) -> Vec<u32> {
        let crossings = self.pieces.iter().flat_map(|piece| &piece.crossings);
        let mut stages = Vec::from_iter(crossings.flat_map(|crossing| crossing.stages));
        stages.sort_unstable();
        stages.dedup();
        if self.flow == Flow::Reduce {
            stages.reverse();
        }
        stages
    }

    /// Makes one small random change. The design stays correct.
    pub fn mutate(&mut self, random: &mut Rng) {
        let before = self.clone();
        while *self == before || !self.pieces.iter().all(|it| is_causal(&it.crossings)) {
            self.clone_from(&before);
            let [one, other] = [(); 2].map(|()| random.usize(..self.pieces.len()));
            let piece = &mut self.pieces[one];
            let (units, nth) = (piece.units, random.usize(..piece.crossings.len()));
            match random.u8(..16) {
                0 if self.flow == Flow::Reduce => self.taper = random.u32(1..=4),
                1 | 2 => piece.crossings[nth].is_fetched ^= true,
                3 => piece.crossings.iter_mut().for_each(|it| it.is_fetched ^= true),
                4..=6 => {
                    let stages = &mut piece.crossings[nth].stages;
                    let (which, by) = (random.usize(..3), random.i32(-1..=1));
                    for side in (0..2).filter(|&side| nth == 0 || which != side) {
                        stages[side] = stages[side].saturating_add_signed(by);
                    }
                }
                7 if units > 8 => {
                    let part = random.u64(units / 4..=units * 3 / 4);
                    piece.units -= part;
                    let crossings = piece.crossings.clone();
                    self.pieces.insert(one, StagedPiece { units: part, crossings });
                }
                8 => self.pieces.swap(one, other),
                kind => {
                    let moved = if kind == 9 { units } else { (2 << random.u32(..6)).min(units) };
                    piece.units -= moved;
                    self.pieces[other].units += moved;
                    self.pieces.retain(|piece| piece.units > 0);
                }
            }
        }
    }
}

/// Whether a rank passes on only what it got in earlier stages.
fn is_causal(crossings: &[Crossing]) -> bool {
    crossings.windows(2).all(|pair| pair[0].stages.iter().all(|&it| it < pair[1].stages[1]))
}

/// Lists all ways to cross the levels that begin with `start`.
fn add_ways(
    staged: &StagedProblem,
    flow: Flow,
    shape: Shape,
    start: &mut Vec<Crossing>,
    ways: &mut Vec<Vec<Crossing>>,
) {
    let depth = staged.levels.len();
    if start.len() == depth {
        return ways.push(start.clone());
    }
    let before = start.last().map(|it| it.stages[1]);
    let first = before.map_or(0, |stage| stage + shape.lag);
    let unused = Vec::from_iter((0..depth).filter(|&it| start.iter().all(|used| used.level != it)));
    for (level, relayed) in
        unused.into_iter().flat_map(|it| (first..shape.stages).map(move |at| (it, at)))
    {
        let own = if before.is_some() { 0..shape.stages } else { relayed..relayed + 1 };
        // Two dies would have to take turns if they reduced into one piece in one stage.
        let clashes =
            |&own: &u32| staged.has_barriers && flow == Flow::Reduce && Some(own) == before;
        for own in own.filter(|own| !clashes(own)) {
            let is_fetched = match flow {
                Flow::Reduce => {
                    !staged.levels[level].is_mesh
                        && staged.problem.request.topology.costs().overlap > 0.5
                }
                Flow::Spread => start.first().map_or(level, |first| first.level) > 0,
            };
            start.push(Crossing { level, stages: [own, relayed], is_fetched });
            add_ways(staged, flow, shape, start, ways);
            start.pop();
        }
    }
}

/// The loads of a whole part that goes this way. What lands in scratch loads the memory in the
/// stage that runs next.
fn option(staged: &StagedProblem, flow: Flow, crossings: &[Crossing]) -> SplitOption {
    let request = &staged.problem.request;
    let (costs, memory) = (request.topology.costs(), staged.levels.len() as u32);
    let (mut loads, mut held, mut penalty) = (Vec::new(), 1, 0.0);
    for &Crossing { level, stages, is_fetched } in crossings {
        let (grid_level, seconds) = (staged.levels[level], staged.seconds[level]);
        let arrivals = f64::from(grid_level.axis.length - 1) * staged.hubs.bytes;
        let lands = grid_level.is_roce || !is_fetched;
        let landing = match flow {
            Flow::Reduce => costs.reduce.recip(),
            Flow::Spread if lands && !request.target.shares_user_buffers => costs.copy.recip(),
            Flow::Spread => 0.0,
        };
        let work = landing + if grid_level.is_roce { 2.0 / costs.copy } else { 0.0 };
        for (stage, parts) in stages.into_iter().zip([1.0, f64::from(held - 1)]) {
            let stage = stage + 1;
            let next = if flow == Flow::Reduce { stage - u32::from(lands) } else { stage + 1 };
            loads.push(ResourceLoad { stage, resource: level as u32, seconds: parts * seconds });
            loads.push(ResourceLoad {
                stage: next,
                resource: memory,
                seconds: parts * arrivals * work,
            });
        }
        // One transfer is cheaper than two.
        penalty += if stages[0] == stages[1] { 0.0 } else { 1e-3 * seconds };
        held *= grid_level.axis.length;
    }
    SplitOption { demand: 0, loads, penalty }
}
