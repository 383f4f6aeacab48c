//! A Plan with the sizes of one call, in the form that the event loop runs: a *script*.
//!
//! All that depends neither on time nor on the cluster is worked out here, once for each orbit of
//! ranks that do the same. Its representative is the *listed* rank.
//! Each step becomes one [`Op`]. Transfers that differ only in their size share a
//! [`Shape`], and each wait is paired with its signal.

mod likeness;
mod matching;
mod shapes;
mod sizes;

use hcclang_ir::{Action, Binding, CallSizes, Interrupt, Piece, Plan, Rank, Step, Symmetry};
use hcclang_topology::{QueueingCosts, Topology};
use rustc_hash::FxHashMap;

use super::cores::CoreModel;
use super::{PlanRef, PredictError};
use crate::engine::{SignalLayers, queueing_costs, runs_on_cores};
use shapes::ShapeKey;
pub(super) use shapes::{Leg, Shape, Stage};
pub(super) use sizes::Sizes;

/// The channel of a signal that no wait consumes, or of a wait that no signal ends.
pub(super) const NO_CHANNEL: u32 = u32::MAX;

/// One step. A *channel* carries signals from one queue to another, in order.
#[derive(Clone, Copy)]
pub(super) enum Op {
    Signal {
        /// An index into [`RankScript::ways`].
        way: u32,
        /// Among those of the receiver.
        channel: u32,
        /// Whether it starts a block on the vector cores.
        starts_block: bool,
    },
    Wait {
        channel: u32,
        /// The index of its signal in the sender's queue.
        sent_by: u32,
        /// Whether a core must look at a flag in memory.
        polls: bool,
    },
    Transfer {
        shape: u32,
        /// An index into [`RankScript::pieces`].
        piece: u32,
        /// The channel of its done flag.
        done: u32,
    },
    Launch,
}

/// How a signal travels.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SignalWay {
    pub peer: Rank,
    pub layer: Option<u8>,
}

impl SignalWay {
    /// The index of the way within a rank.
    pub const LOCAL: u32 = 0;
    /// The same on the vector cores, for a signal that needs no flag in memory and takes no time.
    pub const DIRECT: u32 = 1;
}

pub(super) struct QueueScript<'a> {
    pub steps: &'a [Step],
    /// One for each step.
    pub ops: Vec<Op>,
    /// How many steps the rank's earlier queues have.
    pub first_op: u64,
}

/// The part of one listed rank. Ranks are numbered as in the Plan.
pub(super) struct RankScript<'a> {
    pub rank: Rank,
    pub queues: Vec<QueueScript<'a>>,
    pub ways: Vec<SignalWay>,
    /// For each channel that leads to it: the sender's rank and queue.
    pub senders: Vec<(Rank, u32)>,
    pub shapes: Vec<Shape<'a>>,
    pub stages: Vec<Stage>,
    pub legs: Vec<Leg>,
    pub pieces: Vec<Piece>,
    /// The tables of [`Sizes::table`], one after another.
    bytes: Vec<u64>,
    /// How many steps it has, and how many of them are signals and waits.
    pub steps: u64,
    pub flag_steps: u64,
}

pub(super) struct Script<'a> {
    pub plan: &'a Plan,
    pub symmetry: Symmetry,
    pub queueing: QueueingCosts,
    pub cores: Option<CoreModel>,
    pub sizes: Sizes<'a>,
    /// By orbit.
    pub ranks: Vec<RankScript<'a>>,
}

impl<'a> Script<'a> {
    pub fn new(
        plan: PlanRef<'a>,
        call: &CallSizes,
        binding: &'a Binding<'a>,
        topology: &Topology,
        interrupt: &Interrupt,
    ) -> Result<Self, PredictError> {
        let base = plan.base();
        let cores = match runs_on_cores(base.target.engine) {
            true => Some(CoreModel::new(&base.collective, call, topology).ok_or_else(|| {
                PredictError::Refused(format!("{} has no vector cores", topology.name()))
            })?),
            false => None,
        };
        let symmetry = match plan {
            PlanRef::Plain(plan) => likeness::symmetry_of(plan),
            PlanRef::Symmetric(plan) => plan.symmetry.clone(),
        };
        let (queueing, sizes) =
            (queueing_costs(base, topology.costs()), Sizes::new(plan, &symmetry, binding));
        let mut script = Self { plan: base, symmetry, queueing, cores, sizes, ranks: Vec::new() };
        let layers = SignalLayers::of(plan);
        for orbit in 0..script.symmetry.orbits() {
            interrupt.poll()?;
            let rank = script.symmetry.representative(orbit);
            let part =
                &base.ranks[if matches!(plan, PlanRef::Plain(_)) { rank } else { orbit } as usize];
            script.ranks.push(script.translate(rank, &part.queues, &layers, topology));
        }
        matching::pair_signals(&mut script, interrupt)?;
        Ok(script)
    }

    /// How many steps the listed ranks have in one round.
    pub fn steps(&self) -> u64 {
        self.ranks.iter().map(|own| own.steps).sum()
    }

    /// One rank's ops, still without their channels.
    fn translate(
        &self,
        rank: Rank,
        queues: &'a [Vec<Step>],
        layers: &SignalLayers,
        topology: &Topology,
    ) -> RankScript<'a> {
        let mut own = RankScript {
            rank,
            queues: Vec::new(),
            ways: vec![SignalWay { peer: rank, layer: None }; 2],
            senders: Vec::new(),
            shapes: Vec::new(),
            stages: Vec::new(),
            legs: Vec::new(),
            pieces: Vec::new(),
            bytes: Vec::new(),
            steps: 0,
            flag_steps: 0,
        };
        let (mut ways, mut shapes) = (FxHashMap::default(), FxHashMap::default());
        for (queue, steps) in (0..).zip(queues) {
            // After a launch on the vector cores, local signals start blocks until the queue waits.
            let mut is_launching = false;
            let translate = |step: &'a Step| match step.action {
                Action::Signal(flag) => {
                    own.flag_steps += 1;
                    let starts_block = is_launching && flag.peer == rank;
                    let way = match flag.peer {
                        _ if starts_block => SignalWay::DIRECT,
                        peer if peer == rank => SignalWay::LOCAL,
                        peer => {
                            let way = SignalWay { peer, layer: layers.layer(rank, flag) };
                            *ways.entry(way).or_insert_with(|| {
                                own.ways.push(way);
                                own.ways.len() as u32 - 1
                            })
                        }
                    };
                    Op::Signal { way, channel: NO_CHANNEL, starts_block }
                }
                Action::Wait(_) => {
                    (own.flag_steps, is_launching) = (own.flag_steps + 1, false);
                    Op::Wait { channel: NO_CHANNEL, sent_by: 0, polls: false }
                }
                Action::Launch => {
                    is_launching = self.cores.is_some();
                    Op::Launch
                }
                Action::Transfer(ref transfer) => {
                    let shape = *shapes.entry(ShapeKey::of(queue, transfer)).or_insert_with(|| {
                        own.add_shape(queue, transfer, self.cores, topology.costs())
                    });
                    let mut piece = transfer.piece;
                    if transfer.sources[..] == [transfer.dst] {
                        piece.blocks = 0;
                    }
                    own.pieces.push(piece);
                    Op::Transfer { shape, piece: own.pieces.len() as u32 - 1, done: NO_CHANNEL }
                }
            };
            let ops = steps.iter().map(translate).collect();
            own.queues.push(QueueScript { steps, ops, first_op: own.steps });
            own.steps += steps.len() as u64;
        }
        own.bytes = self.sizes.tabulate(&own.pieces);
        own
    }
}
