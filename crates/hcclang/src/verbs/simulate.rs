//! `simulate`.

use std::fmt;

use hcclang_check::Severity;
use hcclang_ir::{Accumulation, CallSizes, DataType, Operator, Plan, Side, Verdict};
use hcclang_simulate::{Inputs, MAX_BYTES, count_for, run_accumulating};
use serde::Serialize;

use crate::call::{call_of_counts, count_step};
use crate::error::{Error, Result, refuse};
use crate::load::{LoadedSource, ScopedPlan, load_symmetric};
use crate::memory::require_memory;
use crate::options::Options;
use crate::plan::PlanHandle;
use crate::report::{OverallVerdict, Report, page};
use crate::source::AlgorithmSource;
use crate::text::{as_text, distinct, quoted};

/// A [`Report`] with a run on numbers. There are no buffers if a fault kept the Plan from running.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Simulation {
    /// The proof, with the faults that the run found added.
    #[serde(flatten)]
    pub report: Report,
    /// The type of the elements.
    #[serde(serialize_with = "as_text")]
    pub dtype: DataType,
    /// The reduction.
    #[serde(serialize_with = "as_text")]
    pub op: Operator,
    /// The type of partial results that was asked for.
    #[serde(serialize_with = "as_text")]
    pub accumulate: Accumulation,
    /// How many times the Plan ran, each time on a slice of the data that fits the target.
    pub rounds: u64,
    /// Each rank's input as bytes, empty if it has none.
    #[serde(skip)]
    pub inputs: Vec<Vec<u8>>,
    /// Each rank's output as bytes, empty if it has none.
    #[serde(skip)]
    pub outputs: Vec<Vec<u8>>,
}

impl fmt::Display for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.fmt(f)
    }
}

/// Proves a source, runs it on numbers, and compares the result with a reference.
///
/// `inputs` has each rank's bytes, and gives the count. Without it, inputs are drawn from the seed.
/// Of a Bundle, the Plans run that a call of this size gets or, given no size, all of them.
pub fn simulate(
    source: &AlgorithmSource,
    mut inputs: Option<Vec<Vec<u8>>>,
    options: &Options,
) -> Result<Simulation> {
    let is_sized = options.count.is_some() || options.counts.is_some() || inputs.is_some();
    if is_sized && !options.sizes.is_empty() {
        refuse!("give only one of --size, --count and --counts");
    }
    let size = options.one_size("")?;
    let mut loaded = load_symmetric(source, &options.without_call())?;
    loaded.require_accumulation(options.accumulate)?;
    let mut options = options.clone();
    if let Some(size) = size {
        let count = |it: &ScopedPlan| count_for(&it.plan, size, options.dtype.bytes() as u64);
        let counts = distinct(loaded.plans.iter().map(count));
        if counts.len() > 1 {
            refuse!("that size is another count for each of these Plans; give --count");
        }
        options.count = counts.first().copied();
    }
    let lengths = inputs.as_ref().map(|inputs| Vec::from_iter(inputs.iter().map(Vec::len)));
    let call = |plan: &Plan| call_for(plan, lengths.as_deref(), &options);
    if let Some(bundle) = loaded.bundle.clone() {
        if is_sized || size.is_some() {
            let as_run = |plan: &Plan| {
                let element_bytes = running_type(plan, &options).bytes() as u64;
                Ok(CallSizes { element_bytes, ..call(plan)? })
            };
            loaded = loaded.serving(&as_run, &options.context)?;
        }
        if inputs.is_some() && loaded.plans.len() > 1 {
            let (bundle, plans) = (quoted(&bundle), loaded.plans.len());
            refuse!(
                "Bundle {bundle} has {plans} Plans for these inputs; pick one by ranks, topology or root"
            );
        }
        loaded = loaded.in_rounds();
    }

    for ScopedPlan { plan, .. } in &loaded.plans {
        // A call that makes no sense is refused after the proof, whose verdict matters more.
        call(plan).map_or(Ok(()), |call| require_buffers(plan, &call))?;
    }

    let proof = loaded.prove(&options.context)?;
    let (Options { dtype, op, accumulate, .. }, report) = (&options, proof.clone());
    let mut result = Simulation {
        report,
        dtype: *dtype,
        op: *op,
        accumulate: *accumulate,
        rounds: 0,
        inputs: Vec::new(),
        outputs: Vec::new(),
    };
    if matches!(proof.verdict, OverallVerdict::Fault(verdict) if verdict != Verdict::WrongResult) {
        return Ok(result);
    }
    let loaded = loaded.unrolled(&options.context)?;
    for (nth, ScopedPlan { plan, .. }) in loaded.plans.iter().enumerate() {
        let given = if nth + 1 == loaded.plans.len() { inputs.take() } else { inputs.clone() };
        let given = given.map_or(Inputs::Seeded(options.seed), Inputs::Given);
        match call(plan).and_then(|call| run(&loaded, plan, &call, given, &proof, &options)) {
            Ok(ran) => result = ran,
            // The proof's verdict matters more. A Program that misplaces data even compiles to a
            // Plan that serves only some counts.
            Err(Error::Usage(_)) if !proof.faults.is_empty() => break,
            Err(error) => return Err(error),
        }
        if result.report.faults.len() > proof.faults.len() {
            break;
        }
    }
    Ok(result)
}

/// Refuses a run whose user buffers, with the copy of each input that it keeps, cannot fit.
fn require_buffers(plan: &PlanHandle, call: &CallSizes) -> Result<()> {
    let collective = &plan.collective;
    let of_rank = |rank| {
        let held = Side::ALL.iter().map(|&side| collective.buffer_blocks(rank, side));
        u64::from(held.sum::<u32>() + collective.blocks(rank, Side::Input))
    };
    let blocks: u64 = (0..collective.ranks()).map(of_rank).sum();
    let shortest = call.lengths.iter().copied().min().unwrap_or(0);
    let bytes = blocks.saturating_mul(shortest).saturating_mul(call.element_bytes);
    // Past its own limit the run is refused with the exact figure, which needs every rank's steps.
    if bytes > MAX_BYTES && plan.symmetric().is_none() {
        return Ok(());
    }
    require_memory(format_args!("running {collective} on numbers"), bytes)
}

/// The type of the elements that the Plan moves.
fn running_type(plan: &Plan, &Options { dtype, op, accumulate, .. }: &Options) -> DataType {
    if plan.collective.reduces() { accumulate.partial_type(dtype, op) } else { dtype }
}

/// The call that the options give or, failing that, the bytes of each rank's input.
fn call_for(plan: &Plan, input_bytes: Option<&[usize]>, options: &Options) -> Result<CallSizes> {
    let collective = &plan.collective;
    let Some(bytes) = input_bytes.filter(|_| options.count.is_none() && options.counts.is_none())
    else {
        return call_of_counts(plan, options);
    };
    if collective.kind().is_varied() {
        refuse!("{collective} needs counts= or count= to cut the inputs into blocks");
    }
    let count = (0..collective.ranks()).zip(bytes).find_map(|(rank, bytes)| {
        (bytes / options.dtype.bytes()).checked_div(collective.blocks(rank, Side::Input) as usize)
    });
    call_of_counts(plan, &Options { count: Some(count.unwrap_or(0) as u64), ..options.clone() })
}

fn run(
    loaded: &LoadedSource,
    plan: &Plan,
    call: &CallSizes,
    inputs: Inputs,
    proof: &Report,
    options: &Options,
) -> Result<Simulation> {
    let &Options { dtype, op, accumulate, .. } = options;
    let run = |it: &_| run_accumulating(plan, call, dtype, op, accumulate, inputs, it);
    let values = options.context.run("running on numbers", run)?;
    let faults = loaded.diagnose(values.fault.as_slice(), Severity::Error);
    let is_default = options.count.is_none() && count_step(plan) == Some(1);
    let size = match call.lengths[..] {
        [_, _, ..] if options.counts.is_some() || is_default => "uneven counts".to_owned(),
        _ => format!("count {}", call.lengths.first().unwrap_or(&0)),
    };
    let outcome = match (faults.is_empty(), proof.unproved.is_empty()) {
        (false, _) => "the result differs from the reference",
        (true, true) => "the result agrees with the reference",
        (true, false) => "what is not proved has no reference, and nothing else differs from it",
    };
    let running = running_type(plan, options);
    let widened = if running == dtype { String::new() } else { format!(" in {running}") };
    let mut report = proof.clone();
    report.text += if faults.is_empty() { "\n" } else { "\n\n" };
    report.text +=
        &page(&[], &faults, &format!("ran {dtype} {op}{widened} with {size}: {outcome}"));
    report.verdict =
        faults.first().map_or(proof.verdict, |it| OverallVerdict::Fault(it.fault.verdict()));
    report.faults.extend(faults);
    Ok(Simulation {
        report,
        dtype,
        op,
        accumulate,
        rounds: values.rounds,
        inputs: values.inputs,
        outputs: values.outputs,
    })
}
