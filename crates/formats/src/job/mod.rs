//! The job file: the calls and compute phases of one step, and what waits for what.

mod read;
mod write;

use std::path::PathBuf;
use std::time::Duration;

use hcclang_ir::{CollectiveKind, DataType, Operator, Rank, Target};

pub use read::{is_job, read_job};
pub use write::job_to_json;

use crate::counts::BlockCounts;

const FORMAT: &str = "hcclang-job";
const VERSION: u64 = 1;

/// The largest job file that is read.
pub const MAX_JOB_BYTES: u64 = 64 << 20;

/// One step of a job. Write `Job { tasks, ..Job::default() }`, as later releases add fields.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Job {
    /// What results call it.
    pub name: Option<String>,
    /// The preset or the cluster file to use if the options give none.
    pub topology: Option<String>,
    /// How many ranks the cluster must have.
    pub ranks: Option<u32>,
    /// Such as `tp=8,dp=64`. The first name varies fastest.
    pub layout: Option<String>,
    /// Each rank issues those that it takes part in, in this order.
    pub tasks: Vec<JobTask>,
    /// Where some ranks issue tasks in another order.
    pub orders: Vec<TaskOrder>,
    /// The file that it was read from, which messages name.
    pub file: Option<PathBuf>,
    /// What the reader ignored.
    pub warnings: Vec<String>,
}

/// A call or a compute phase.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct JobTask {
    /// No other task has it.
    pub name: String,
    /// What it does.
    pub work: TaskWork,
    /// Who does it.
    pub on: RankSelection,
    /// The tasks that it waits for, on each rank that it shares with them.
    pub after: Vec<String>,
    /// Whether later tasks start without waiting for it, unless they name it.
    pub is_async: bool,
    /// Where the file has it.
    pub line: Option<u32>,
}

/// What a task does.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum TaskWork {
    /// Takes so long: one time for all of its ranks, or one for each in ascending order.
    Compute(Vec<Duration>),
    /// Communicates.
    Call(Box<JobCall>),
}

/// A collective, or sends. What is `None` is taken from the options.
#[derive(Debug, Clone, PartialEq)]
pub struct JobCall {
    /// [`CollectiveKind::SendRecv`] for sends.
    pub collective: CollectiveKind,
    /// How much it moves.
    pub size: CallSize,
    /// The type of the elements.
    pub dtype: Option<DataType>,
    /// The reduction.
    pub op: Option<Operator>,
    /// A position in the group; by default 0.
    pub root: Option<Rank>,
    /// Whether input and output share memory.
    pub in_place: bool,
    /// For sends: the senders and receivers, as positions in the group.
    pub pairs: Vec<(Rank, Rank)>,
    /// A family such as `ring`, a library name or a file. By default, what HCCL picks.
    pub algorithm: Option<String>,
    /// The engine.
    pub target: Option<Target>,
    /// Calls of the same members run one at a time, unless they differ in this name.
    pub communicator: Option<String>,
}

/// How much a call moves.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum CallSize {
    /// The bytes of a rank's larger buffer.
    Bytes(u64),
    /// For a V variant: the elements of each block.
    Counts(BlockCounts),
    /// The same, in a counts file.
    CountsFile(PathBuf),
}

/// Some ranks, in groups. The default is all ranks as one group.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct RankSelection {
    /// A name of the layout, for all groups of that kind.
    pub group: Option<String>,
    /// Or else the members of each group.
    pub members: Vec<Vec<Rank>>,
    /// Keeps only the ranks at these places of the layout, such as `pp=0` or `pp=1-3,dp=0`.
    pub place: Option<String>,
}

/// On some ranks, these tasks change places with each other so that they come in this order.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct TaskOrder {
    /// The ranks.
    pub on: RankSelection,
    /// The tasks' names.
    pub tasks: Vec<String>,
    /// Where the file has it.
    pub line: Option<u32>,
}

impl JobCall {
    /// A call of so many bytes, by the algorithm that HCCL picks.
    pub fn new(collective: CollectiveKind, bytes: u64) -> Self {
        Self {
            collective,
            size: CallSize::Bytes(bytes),
            dtype: None,
            op: None,
            root: None,
            in_place: false,
            pairs: Vec::new(),
            algorithm: None,
            target: None,
            communicator: None,
        }
    }

    /// A send from one position in the group to another.
    pub fn send(from: Rank, to: Rank, bytes: u64) -> Self {
        Self { pairs: vec![(from, to)], ..Self::new(CollectiveKind::SendRecv, bytes) }
    }
}

impl JobTask {
    fn new(name: impl Into<String>, work: TaskWork) -> Self {
        let on = RankSelection::default();
        Self { name: name.into(), work, on, after: Vec::new(), is_async: false, line: None }
    }

    /// A compute phase on all ranks.
    pub fn compute(name: impl Into<String>, time: Duration) -> Self {
        Self::new(name, TaskWork::Compute(vec![time]))
    }

    /// A call on all ranks.
    pub fn call(name: impl Into<String>, call: JobCall) -> Self {
        Self::new(name, TaskWork::Call(Box::new(call)))
    }

    /// On all groups of this kind of the layout.
    #[must_use]
    pub fn in_group(mut self, group: impl Into<String>) -> Self {
        self.on.group = Some(group.into());
        self
    }

    /// On one more group, with these members.
    #[must_use]
    pub fn with_members(mut self, members: impl IntoIterator<Item = Rank>) -> Self {
        self.on.members.push(members.into_iter().collect());
        self
    }

    /// Only at this place of the layout, such as `pp=0`.
    #[must_use]
    pub fn only_where(mut self, place: impl Into<String>) -> Self {
        self.on.place = Some(place.into());
        self
    }

    /// It also waits for this task.
    #[must_use]
    pub fn after(mut self, task: impl Into<String>) -> Self {
        self.after.push(task.into());
        self
    }

    /// Later tasks do not wait for it, unless they name it.
    #[must_use]
    pub fn asynchronous(self) -> Self {
        Self { is_async: true, ..self }
    }
}
