//! How a verb shares `--budget` among HCCL's baseline, the search, and the work after it.

use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::options::Options;

/// The baseline may take a quarter of the budget, and this much more.
const BASELINE_GRACE: Duration = Duration::from_millis(400);

/// A budget that is being spent.
#[derive(Clone, Copy)]
pub struct RunningBudget {
    pub started: Instant,
    budget: Option<Duration>,
}

impl RunningBudget {
    pub fn start(options: &Options) -> Self {
        Self { started: Instant::now(), budget: options.budget }
    }

    /// What is left for the search. The rest is for shaping its result and writing it, which takes
    /// longer if an operator needs another form of the Plan.
    pub fn for_search(self, is_reshaped: bool) -> Option<Duration> {
        let share = if is_reshaped { 0.75 } else { 0.95 };
        Some(self.budget?.mul_f64(share).saturating_sub(self.started.elapsed()))
    }

    /// Times HCCL. If that would take too much time or memory, it adds a remark and gives `None`.
    pub fn baseline<T>(
        self,
        remarks: &mut Vec<String>,
        options: &Options,
        time: impl FnOnce(&mut Vec<String>, &Options) -> Result<T>,
    ) -> Result<Option<T>> {
        let deadline =
            self.budget.and_then(|it| Instant::now().checked_add(it / 4 + BASELINE_GRACE));
        let timed = options
            .context
            .until(deadline, |context| time(remarks, &Options { context, ..options.clone() }));
        options.context.interrupt().poll()?;
        let cause = match timed {
            Err(Error::Interrupted) => "they did not fit in the budget".to_owned(),
            Err(Error::OutOfMemory(cause)) => cause,
            timed => return timed.map(Some),
        };
        remarks.push(format!("HCCL's own tasks were not all timed: {cause}"));
        Ok(None)
    }
}
