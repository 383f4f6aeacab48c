//! The result of reading a Plan file or MSCCL XML.

use hcclang_ir::{Interrupt, Plan, SymmetricPlan, UnrollError, group_digits};

use crate::error::ReadError;
use crate::file::InputFile;

/// The most steps to which a reader unrolls a symmetric Plan for a caller that needs all ranks.
const MOST_UNROLLED: u64 = 1 << 24;

/// What a file holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Loaded<P = Plan> {
    /// One Plan, or two for an MSCCL file that claims to work out of place and in place.
    pub plans: Vec<P>,
    /// What the user should know, though it makes no Plan wrong.
    pub warnings: Vec<String>,
    /// Warnings that matter only if an MSCCL file is run on its own runtimes.
    pub runtime_warnings: Vec<String>,
    /// Whether the steps' sources are their lines in this file.
    pub has_own_lines: bool,
}

impl<P> Loaded<P> {
    pub(crate) fn try_map<Q>(
        self,
        change: impl FnMut(P) -> Result<Q, ReadError>,
    ) -> Result<Loaded<Q>, ReadError> {
        let Self { plans, warnings, runtime_warnings, has_own_lines } = self;
        let plans = plans.into_iter().map(change).collect::<Result<_, _>>()?;
        Ok(Loaded { plans, warnings, runtime_warnings, has_own_lines })
    }
}

/// The Plan with all its ranks.
pub(crate) fn unrolled(
    plan: &SymmetricPlan,
    file: InputFile,
    interrupt: &Interrupt,
) -> Result<Plan, ReadError> {
    let steps = plan.unrolled_size().steps;
    if steps > MOST_UNROLLED {
        let [steps, most] = [steps, MOST_UNROLLED].map(group_digits);
        let cause = format!(
            "this use needs the steps of all ranks, which are {steps}; the limit is {most}"
        );
        return Err(file.error(0, cause));
    }
    plan.unroll(interrupt).map_err(|error| match error {
        UnrollError::Interrupted(stop) => stop.into(),
        other => file.error(0, other.to_string()),
    })
}
