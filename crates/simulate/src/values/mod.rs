//! Runs a Plan on real buffers, and compares them with what its collective defines.
//!
//! Flags do not depend on data, so [`schedule`] orders the transfers once and [`memory`] replays
//! them in every round. [`mod@reference`] checks the result, using only the collective.

mod accumulate;
mod codec;
mod context;
mod layout;
mod memory;
mod reference;
mod rounding;
mod schedule;
mod seed;

use hcclang_ir::{
    Accumulation, Binding, CallSizes, Collective, Counts, DataType, Fault, Interrupt, Operator,
    Origin, Plan, RankPlan, Side, Target,
};

pub use accumulate::run_accumulating;
use codec::ElementCodec;
use context::RunContext;
pub use context::{MAX_BYTES, RunError};
use memory::ClusterMemory;
use reference::Precision;

/// The numbers that a run starts from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Inputs {
    /// Finite pseudo-random numbers, for which every order of reduction gives the same bits.
    Seeded(u64),
    /// For each rank, the native-endian bytes of its input: none if it has no input.
    Given(Vec<Vec<u8>>),
}

/// The result of a run.
///
/// A rank's input and output are separate arrays, even in place. With displacements, an array
/// extends to the end of its last block, and the gaps in an output are zeros.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Values {
    /// Each rank's input before the run.
    pub inputs: Vec<Vec<u8>>,
    /// Each rank's output after the run, or when it stopped.
    pub outputs: Vec<Vec<u8>>,
    /// How many rounds began. A deadlock or a lost signal stops the first.
    pub rounds: u64,
    /// What went wrong, if anything did.
    pub fault: Option<Fault>,
}

/// Runs one call of a Plan, and compares each output block that its collective specifies.
///
/// The Plan must be well formed (ranges, peers and fit), or this may panic. It may be wrong in any
/// other way. Only one interleaving of its queues runs, so a race can go unnoticed: only the
/// checker covers all interleavings.
///
/// The comparison is bit for bit, except for floating-point sums and products of given inputs.
/// These may differ by the standard bound on rounding error in any order. Seeded inputs have
/// limits:
///
/// - A maximum or minimum reveals one contribution in each element, each rank's in turn, and never
///   a doubled one.
/// - A sum over more ranks than the type can count (256 for bf16, 2,048 for fp16) reveals only that
///   many contributions in each element, in turn.
/// - The same holds for a product that would leave the type's range (14 ranks for fp16, 126 for
///   bf16 and fp32, 1,022 for fp64). It reveals each other contribution with probability 1/2.
/// - If displacements make reduced input blocks overlap, they are compared like given inputs.
pub fn run_values(
    plan: &Plan,
    call: &CallSizes,
    dtype: DataType,
    op: Operator,
    inputs: Inputs,
    interrupt: &Interrupt,
) -> Result<Values, RunError> {
    let collective = &plan.collective;
    let binding = bind(plan, call, dtype)?;
    let run = RunContext::new(&binding, dtype, op, interrupt);
    let (inputs, precision) = first_inputs(run, inputs, Accumulation::Native)?;

    let (transfers, mut fault) = schedule::order(plan, interrupt)?;
    let mut memory = ClusterMemory::new(run, &inputs)?;
    let mut rounds = 0;
    for round in binding.rounds().take(if fault.is_some() { 1 } else { usize::MAX }) {
        interrupt.poll()?;
        rounds += 1;
        for transfer in &transfers {
            memory.transfer(round, transfer)?;
        }
    }

    let outputs = memory.take_outputs()?;
    if fault.is_none() {
        fault = reference::check_outputs(run, &inputs, &outputs, precision)?;
    }
    if fault.is_none() && !collective.in_place() && !collective.states_no_result() {
        fault = reference::check_inputs(run, &inputs, &memory.into_inputs())?;
    }
    Ok(Values { inputs, outputs, rounds, fault })
}

/// Seeded inputs of `count` elements a block, with the outputs that the collective defines for
/// them, bit for bit. No Plan is involved.
pub fn worked_example(
    collective: &Collective,
    count: u64,
    dtype: DataType,
    op: Operator,
    accumulation: Accumulation,
    interrupt: &Interrupt,
) -> Result<Values, RunError> {
    let idle = Plan {
        name: String::new(),
        collective: collective.clone(),
        target: Target::GENERIC,
        origin: Origin::Compiled,
        counts: Counts::Any,
        grain: 1,
        ranks: vec![RankPlan::default(); collective.ranks() as usize],
    };
    let call = CallSizes::uniform(collective, count, dtype.bytes() as u64);
    let binding = bind(&idle, &call, dtype)?;
    let run = RunContext::new(&binding, dtype, op, interrupt);
    let (inputs, _) = first_inputs(run, Inputs::Seeded(0), accumulation)?;
    Ok(Values { outputs: reference::outputs(run, &inputs)?, inputs, rounds: 0, fault: None })
}

/// The element with these bits, as users write it.
pub fn show_element(dtype: DataType, bits: u64) -> String {
    ElementCodec::new(dtype).show(bits)
}

fn bind<'a>(plan: &'a Plan, call: &'a CallSizes, dtype: DataType) -> Result<Binding<'a>, RunError> {
    plan.collective.check_type(dtype).map_err(|error| RunError::Refused(error.to_string()))?;
    if call.element_bytes != dtype.bytes() as u64 {
        return Err(RunError::Refused(format!(
            "the call has elements of {} bytes, but those of {dtype} have {}",
            call.element_bytes,
            dtype.bytes()
        )));
    }
    Binding::new(plan, call).map_err(|error| RunError::Refused(error.to_string()))
}

/// The bytes that a run starts from, and how closely its results must match.
fn first_inputs(
    run: RunContext<'_>,
    inputs: Inputs,
    accumulation: Accumulation,
) -> Result<(Vec<Vec<u8>>, Precision), RunError> {
    memory::check_size(run)?;
    match inputs {
        Inputs::Seeded(seed) => seed::inputs(run, seed, accumulation),
        Inputs::Given(inputs) => check_given(run, &inputs).map(|()| (inputs, Precision::Rounded)),
    }
}

fn check_given(run: RunContext<'_>, inputs: &[Vec<u8>]) -> Result<(), RunError> {
    let RunContext { collective, codec: ElementCodec { dtype, bytes, .. }, .. } = run;
    if inputs.len() != collective.ranks() as usize {
        return Err(RunError::Refused(format!(
            "{collective} takes one input for each rank, not {}",
            inputs.len()
        )));
    }
    for (rank, input) in (0..).zip(inputs) {
        let expected = run.layout.array(rank, Side::Input).len();
        if input.len() != expected {
            let actual = match input.len() % bytes {
                0 => (input.len() / bytes).to_string(),
                _ => format!("{} and part of another", input.len() / bytes),
            };
            return Err(RunError::Refused(format!(
                "rank {rank}'s input must have {} elements of {dtype}, but it has {actual}",
                expected / bytes
            )));
        }
    }
    Ok(())
}
