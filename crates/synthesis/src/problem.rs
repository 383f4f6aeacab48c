//! A validated request, with the values derived from it.

use hcclang_ir::{
    CallSizes, Collective, CollectiveKind as Kind, Interrupt, Program, Rank, Side, Source, SourceId,
};
use hcclang_simulate::{Bound, bound_on, count_of_size, link_gain};

use crate::request::{MAX_RANKS, MAX_VARIED_RANKS, SynthesisRequest};
use crate::result::SynthesisError;
use crate::varied::samples::FurtherCall;
use crate::wiring;

pub struct Problem<'a> {
    pub request: SynthesisRequest<'a>,
    pub collective: Collective,
    pub call: CallSizes,
    /// The bytes in a block, or their mean.
    pub block: f64,
    /// For a V variant: the mean bytes of each of its block lengths, and the other calls that count.
    pub blocks: Vec<f64>,
    pub further_calls: Vec<FurtherCall>,
    /// The lower bound, in seconds.
    pub bound: f64,
    /// The same, with the cut that sets it.
    pub cut: Bound,
    /// By how much the engine can exceed the links' bandwidths.
    pub link_gain: f64,
}

impl<'a> Problem<'a> {
    pub fn new(
        request: SynthesisRequest<'a>,
        interrupt: &Interrupt,
    ) -> Result<Self, SynthesisError> {
        let SynthesisRequest { kind, topology, bytes, dtype, root, in_place, .. } = request;
        let (ranks, name) = (topology.ranks(), topology.name().to_owned());
        if matches!(kind, Kind::SendRecv | Kind::Custom) {
            return Err(SynthesisError::Unsupported(kind));
        }
        let limit = if kind.is_varied() { MAX_VARIED_RANKS } else { MAX_RANKS };
        if ranks > limit {
            return Err(SynthesisError::TooManyRanks { topology: name, ranks, kind, limit });
        }
        let collective = Collective::new(kind, ranks, root, in_place)?;
        if let Some((ranks, one_way)) = wiring::find_disconnection(&request) {
            return Err(SynthesisError::Unreachable { topology: name, ranks, one_way });
        }
        let element = dtype.bytes() as u64;
        let count = count_of_size(&collective, bytes, element);
        let uniform = || CallSizes::uniform(&collective, count, element);
        let call = request.samples.first().cloned().unwrap_or_else(uniform);
        let engine = request.target.engine;
        let link_gain = link_gain(engine, &collective, &call, topology);
        let cut = bound_on(engine, &collective, &call, topology, interrupt)?;
        let (bound, block) = (cut.time, count as f64 * element as f64);
        let (blocks, further_calls) = (vec![block; call.lengths.len()], Vec::new());
        let problem =
            Self { request, collective, call, block, blocks, further_calls, bound, cut, link_gain };
        Ok(if request.samples.is_empty() { problem } else { problem.with_samples(interrupt)? })
    }

    /// The bytes of a block of a rank's input.
    pub fn input_bytes(&self, rank: Rank, block: u32) -> f64 {
        self.blocks[self.collective.length_of(rank, Side::Input, block) as usize]
    }

    /// A Program for a family's candidate, and the source that reports show for all its operations.
    pub fn empty_program(&self, family: &str) -> (Program, SourceId) {
        let name = format!("{}/{family}", self.request.kind);
        let mut program = Program::new(name.clone(), self.collective.clone());
        let source = program.add_source(Source { file: name, line: 1, step: None });
        (program, source)
    }

    pub fn ranks(&self) -> u32 {
        self.collective.ranks()
    }

    /// The most bytes by which rounding can move the boundary of a piece.
    pub fn alignment(&self) -> f64 {
        self.request.target.alignment.max(self.call.element_bytes) as f64
    }
}
