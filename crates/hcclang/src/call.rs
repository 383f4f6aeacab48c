//! The sizes of the call that the options describe.

use hcclang_formats::{BlockCounts, MAX_FILE_BYTES};
use hcclang_ir::{CallSizes, Collective, Counts, DataType, Plan, group_digits};

use crate::error::{Result, refuse, usage};
use crate::options::{CountsOption, Options};
use crate::text::counted;

/// A prime, so that pieces come out uneven.
const DEFAULT_COUNT: u64 = 1009;
const MAX_BLOCKS: u32 = 1 << 24;

impl CountsOption {
    /// The numbers, read from the file if need be.
    pub fn load(&self) -> Result<BlockCounts> {
        match self {
            Self::Given(counts) => Ok(counts.clone()),
            Self::File(path) => {
                let text = hcclang_files::read_text(path, MAX_FILE_BYTES)?;
                hcclang_formats::read_counts(&path.to_string_lossy(), &text).map_err(usage)
            }
            Self::Samples(samples) => match &samples[..] {
                [only] => only.load(),
                _ => refuse!(
                    "only `synthesize` and `tune` take {} of counts",
                    counted(samples.len(), "sample")
                ),
            },
        }
    }

    /// Its files and its given counts.
    pub(crate) fn each(&self) -> Vec<&Self> {
        match self {
            Self::Samples(samples) => samples.iter().flat_map(Self::each).collect(),
            _ => vec![self],
        }
    }

    /// The samples in one of those.
    pub(crate) fn load_samples(&self) -> Result<Vec<BlockCounts>> {
        let Self::File(path) = self else { return Ok(vec![self.load()?]) };
        let text = hcclang_files::read_text(path, MAX_FILE_BYTES)?;
        hcclang_formats::read_count_samples(&path.to_string_lossy(), &text).map_err(usage)
    }
}

/// A call with these block lengths. A single length stands for all.
pub fn call_with(collective: &Collective, counts: BlockCounts, dtype: DataType) -> CallSizes {
    let BlockCounts { mut lengths, input_displacements, output_displacements } = counts;
    if let [count] = lengths[..] {
        lengths.resize(collective.lengths() as usize, count);
    }
    let element_bytes = dtype.bytes() as u64;
    CallSizes { element_bytes, lengths, input_displacements, output_displacements }
}

/// The smallest call that a Plan serves in which a rank's larger buffer has `size` bytes or more.
pub fn call_of_size(plan: &Plan, size: u64, dtype: DataType) -> CallSizes {
    let element_bytes = dtype.bytes() as u64;
    let count = hcclang_simulate::count_for(plan, size, element_bytes);
    CallSizes::uniform(&plan.collective, count, element_bytes)
}

/// The call of a V variant with these counts, which must be as many as its blocks.
pub fn call_of_given(
    collective: &Collective,
    given: &CountsOption,
    dtype: DataType,
) -> Result<CallSizes> {
    if !collective.kind().is_varied() {
        refuse!("{collective} takes one count; counts are for the V variants");
    }
    let (counts, blocks) = (given.load()?, collective.lengths());
    if counts.lengths.len() != blocks as usize {
        let file = match given {
            CountsOption::File(path) => format!("{}: ", path.display()),
            _ => String::new(),
        };
        let (wanted, found) = (counted(blocks, "count"), counts.lengths.len());
        refuse!("{file}{collective} takes {wanted}, not {found}");
    }
    Ok(call_with(collective, counts, dtype))
}

/// The call with the options' `counts` or `count`, or else one with small blocks of uneven lengths.
pub fn call_of_counts(plan: &Plan, options: &Options) -> Result<CallSizes> {
    let (collective, blocks) = (&plan.collective, plan.collective.lengths());
    let with = |lengths| {
        let counts = BlockCounts { lengths, input_displacements: None, output_displacements: None };
        call_with(collective, counts, options.dtype)
    };
    if let Some(given) = &options.counts {
        if options.count.is_some() {
            refuse!("give either count or counts, not both");
        }
        return call_of_given(collective, given, options.dtype);
    }
    if blocks > MAX_BLOCKS {
        let most = group_digits(MAX_BLOCKS.into());
        refuse!("{collective} has more than {most} blocks, too many to run");
    }
    let step = count_step(plan);
    Ok(with(match (options.count, &plan.counts) {
        (Some(count), _) | (None, &Counts::Exactly { count, .. }) => vec![count],
        _ if collective.kind().is_varied() && step == Some(1) => {
            (1..=u64::from(blocks)).map(|nth| nth * 37 % 101).collect()
        }
        _ => vec![DEFAULT_COUNT.next_multiple_of(step.unwrap_or(1).max(1))],
    }))
}

/// The call of a size or, given none, that of the options' counts.
pub fn call_at(plan: &Plan, size: Option<u64>, options: &Options) -> Result<CallSizes> {
    size.map_or_else(
        || call_of_counts(plan, options),
        |size| Ok(call_of_size(plan, size, options.dtype)),
    )
}

/// A Plan serves the multiples of this count, unless it is bound to one call.
pub fn count_step(plan: &Plan) -> Option<u64> {
    match plan.counts {
        Counts::Any => Some(1),
        Counts::Multiples => Some(plan.grain),
        Counts::Exactly { .. } => None,
    }
}

/// The only call that a Plan serves, if it is bound to one, as a recording is.
pub(crate) fn only_call(plan: &Plan) -> Option<CallSizes> {
    let &Counts::Exactly { count, element_bytes, ref layout } = &plan.counts else { return None };
    Some(match layout {
        Some(layout) => CallSizes { element_bytes, ..layout.call().clone() },
        None => CallSizes::uniform(&plan.collective, count, element_bytes),
    })
}
