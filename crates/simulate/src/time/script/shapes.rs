//! What a transfer does, apart from its size: its stages, and the flows of each.

use std::ops::Range;

use hcclang_ir::{Rank, Transfer};
use hcclang_topology::Costs;
use smallvec::SmallVec;

use super::RankScript;
use crate::time::cores::{CoreModel, Pass};
use crate::time::phases::{TransferModel, TransferPhase};

/// All that a [`Shape`] depends on.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct ShapeKey {
    queue: u32,
    dst: Rank,
    /// The rank of each source, or `Rank::MAX` for the destination itself.
    sources: SmallVec<[Rank; 4]>,
    layer: Option<u8>,
    blocks_queue: bool,
}

impl ShapeKey {
    pub fn of(queue: u32, Transfer { dst, sources, layer, done, .. }: &Transfer) -> Self {
        let sources =
            sources.iter().map(|it| if it == dst { Rank::MAX } else { it.rank }).collect();
        Self { queue, dst: dst.rank, sources, layer: *layer, blocks_queue: done.is_none() }
    }
}

/// The transfers of one queue that differ only in their data.
pub(in crate::time) struct Shape<'a> {
    pub queue: u32,
    /// One of them.
    pub model: TransferModel<'a>,
    pub blocks_queue: bool,
    /// See [`TransferModel::ends`].
    pub ends: Option<(Rank, Rank)>,
    /// The ends and the layer, if the next such transfer can travel right behind one.
    pub stream: Option<(Rank, Rank, Option<u8>)>,
    /// Indices into [`RankScript::stages`] and [`RankScript::legs`].
    pub stages: Range<u32>,
    pub legs: Range<u32>,
    /// Whether it has no two flows over links at once, and needs no core. Its time without other
    /// traffic is then a simple sum.
    pub is_simple: bool,
}

/// A phase that costs something or, on the vector cores, a pass.
pub(in crate::time) struct Stage {
    pub is_on_wire: bool,
    /// The seconds before it moves its first byte, if no route takes longer.
    pub latency: f64,
    /// Its flows over links, or its pass, as indices into [`RankScript::legs`].
    pub moves: Range<u32>,
    /// The leg of its work in memory.
    pub work: Option<u32>,
}

/// One flow of a stage.
#[derive(Clone, Copy)]
pub(in crate::time) enum Leg {
    Wire { from: Rank, to: Rank, phase: TransferPhase },
    Memory { rank: Rank, byte_time: f64 },
    Core { pass: Pass, is_first: bool },
}

impl Leg {
    /// Its sender and its receiver, when `own` performs the transfer.
    pub fn ends(self, own: Rank) -> (Rank, Rank) {
        match self {
            Self::Wire { from, to, .. } => (from, to),
            Self::Memory { rank, .. } => (rank, rank),
            Self::Core { pass, .. } => pass.ends(own),
        }
    }
}

impl<'a> RankScript<'a> {
    pub(super) fn add_shape(
        &mut self,
        queue: u32,
        transfer: &'a Transfer,
        cores: Option<CoreModel>,
        costs: &Costs,
    ) -> u32 {
        let model = TransferModel { rank: self.rank, transfer };
        let (first_stage, first_leg) = (self.stages.len(), self.legs.len() as u32);
        match cores {
            Some(_) => self.add_passes(model),
            None => self.add_phases(model, costs),
        }
        let (ends, blocks_queue) = (model.ends(), transfer.done.is_none());
        let stream = ends.filter(|(from, to)| from != to && blocks_queue);
        let mut stages = self.stages[first_stage..].iter();
        self.shapes.push(Shape {
            queue,
            model,
            blocks_queue,
            ends,
            stream: stream.map(|(from, to)| (from, to, transfer.layer)),
            stages: first_stage as u32..self.stages.len() as u32,
            legs: first_leg..self.legs.len() as u32,
            is_simple: cores.is_none() && stages.all(|stage| stage.moves.len() <= 1),
        });
        self.shapes.len() as u32 - 1
    }

    fn add_phases(&mut self, model: TransferModel, costs: &Costs) {
        for phase in TransferPhase::ALL {
            let first = self.legs.len() as u32;
            self.legs.extend(model.hops(phase).map(|(from, to)| Leg::Wire { from, to, phase }));
            let moves = first..self.legs.len() as u32;
            let work = model.work(phase, costs).map(|(rank, byte_time)| {
                self.legs.push(Leg::Memory { rank, byte_time });
                moves.end
            });
            let latency = model.latency(phase, 0.0, costs);
            if !moves.is_empty() || work.is_some() || latency > 0.0 {
                self.stages.push(Stage { is_on_wire: phase.is_on_wire(), latency, moves, work });
            }
        }
    }

    fn add_passes(&mut self, TransferModel { rank, transfer }: TransferModel) {
        for (nth, pass) in Pass::all(rank, transfer).enumerate() {
            let (leg, is_on_wire) = (self.legs.len() as u32, !matches!(pass, Pass::Local { .. }));
            self.legs.push(Leg::Core { pass, is_first: nth == 0 });
            self.stages.push(Stage { is_on_wire, latency: 0.0, moves: leg..leg + 1, work: None });
        }
    }

    #[inline]
    pub fn stages_of(&self, shape: &Shape) -> &[Stage] {
        &self.stages[shape.stages.start as usize..shape.stages.end as usize]
    }
}
