//! Collective calls on real processes.
//!
//! ```
//! use hcclang_communicator::{Buffers, Communicator, Operation};
//! use hcclang_ir::{CollectiveKind, DataType};
//! # let listener = hcclang_runtime::Listener::bind(&hcclang_runtime::Endpoint::loopback())?;
//! # let endpoint = &listener.endpoint().to_string();
//! # drop(listener);
//!
//! let rank = |rank: u32| {
//!     let mut communicator = Communicator::connect(endpoint, rank, 2)?;
//!     let mut data = [1 + rank as u8, 10];
//!     let sum = Operation::new(CollectiveKind::AllReduce, DataType::Uint8, 2);
//!     communicator.run(&sum, Buffers::InPlace(&mut data))?;
//!     assert_eq!(data, [3, 20]);
//!     Ok::<_, hcclang_communicator::Error>(())
//! };
//! std::thread::scope(|scope| {
//!     scope.spawn(|| rank(1).unwrap());
//!     rank(0)
//! })?;
//! # Ok::<_, hcclang_communicator::Error>(())
//! ```

mod algorithm;
mod bundled;
mod cache;
mod layout;
mod operation;
mod prepared;
mod varied;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use hcclang_ir::{CollectiveKind, DataType, Rank, rank_list};
use hcclang_runtime::Group;
use hcclang_runtime::executor::{Executor, Refusal};
pub use hcclang_runtime::{Error, executor::Window};

pub use algorithm::Algorithm;
use cache::{Cache, Form};
pub use operation::{Blocks, Buffers, Operation, Sizes};
use prepared::Spare;

/// How long [`Communicator::connect`] lets a rank wait for others that are alive.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// Goes into a call's signature, so that calls for different ends never match.
#[derive(Debug, Clone, Copy)]
enum Purpose {
    Data,
    Counts(CollectiveKind),
    Staging,
    Window,
    Barrier,
    /// By rank, so that it matches nothing.
    Refusal(Rank),
}

impl Purpose {
    #[inline]
    fn signature(self) -> u64 {
        match self {
            Self::Data => 0,
            Self::Counts(kind) => 1 | (kind as u64) << 8,
            Self::Staging => 2,
            Self::Window => 3,
            Self::Barrier => 4,
            Self::Refusal(rank) => 5 | u64::from(rank) << 8,
        }
    }
}

fn usage(error: impl Display) -> Error {
    Error::Usage(error.to_string())
}

/// One rank's end of a job. All ranks make the same calls in the same order, and each call blocks.
///
/// A call that is refused on one rank, or on which ranks disagree, fails on all and leaves the
/// communicator usable. After any other error it is not.
pub struct Communicator {
    executor: Executor,
    cache: Cache,
    spare: Spare,
}

impl Communicator {
    /// Joins the job at `tcp://host:port`, where rank 0 listens.
    pub fn connect(endpoint: &str, rank: Rank, ranks: u32) -> Result<Self, Error> {
        Self::over(Arc::new(Group::join(&endpoint.parse()?, rank, ranks, DEFAULT_TIMEOUT)?))
    }

    /// All ranks of a group call this. A group has one communicator at a time.
    pub fn over(group: Arc<Group>) -> Result<Self, Error> {
        let cache = Cache::new(group.rank(), group.ranks());
        Ok(Self { executor: Executor::new(group)?, cache, spare: Spare::default() })
    }

    /// This rank.
    pub fn rank(&self) -> Rank {
        self.executor.group().rank()
    }

    /// How many ranks there are.
    pub fn ranks(&self) -> u32 {
        self.executor.group().ranks()
    }

    /// Makes a window, of which this rank has `bytes`. Large calls are faster when all ranks' buffers
    /// lie in windows.
    pub fn window(&mut self, bytes: usize) -> Result<Window, Error> {
        self.together(&"window()", |this, _| {
            this.executor.window(Purpose::Window.signature(), bytes)
        })
    }

    /// Returns when all ranks have called it.
    pub fn barrier(&mut self) -> Result<(), Error> {
        self.together(&"barrier()", |this, _| this.executor.agree(Purpose::Barrier.signature()))
    }

    /// Takes the place of a call that this rank cannot make, so that the others fail too and learn why.
    pub fn refuse(&mut self, call: &str, reason: &str) -> Error {
        let refused = self.together::<()>(&call, |_, _| Err(usage(reason).into()));
        refused.expect_err("a refusal is an error")
    }

    /// Runs a collective.
    pub fn run(&mut self, operation: &Operation, mut buffers: Buffers) -> Result<(), Error> {
        let is_window = |bytes: &[u8]| self.executor.is_window(bytes);
        let (in_place, in_windows) = match &buffers {
            Buffers::Apart { input, output } => (false, is_window(input) && is_window(output)),
            Buffers::InPlace(both) => (true, is_window(both)),
        };
        let form = |common| Form { in_place, in_windows, common };
        let (input, output) = match operation.sizes {
            Sizes::Varied { input, output } => (input, output),
            Sizes::Count(count) => {
                return self.together(operation, |Self { executor, cache, spare }, common| {
                    let prepared = cache.uniform(operation, form(common), count)?;
                    prepared.run(executor, spare, Purpose::Data, buffers.reborrow())
                });
            }
        };
        let mut rows = Vec::new();
        let collective = self.together(operation, |Self { executor, cache, spare }, _| {
            let collective = cache.collective(operation, false)?;
            if !operation.kind.is_varied() {
                return Err(usage(format_args!("{collective} takes one count")).into());
            }
            let row = varied::row(&collective, [input, output])?;
            rows.resize(row.len() * collective.ranks() as usize, 0_u64);
            let gather =
                Operation::new(CollectiveKind::AllGather, DataType::Uint64, row.len() as u64);
            let (input, output) = (bytemuck::cast_slice(&row), bytemuck::cast_slice_mut(&mut rows));
            let plain = Form { in_place: false, in_windows: false, common: true };
            let purpose = Purpose::Counts(operation.kind);
            let prepared = cache.uniform(&gather, plain, row.len() as u64)?;
            prepared.run(executor, spare, purpose, Buffers::Apart { input, output })?;
            Ok(collective)
        })?;
        let call = varied::call(&collective, &rows, operation.dtype.bytes() as u64)?;
        self.together(operation, |Self { executor, cache, spare }, common| {
            let prepared = cache.prepare(operation, form(common), call.clone())?;
            prepared.run(executor, spare, Purpose::Data, buffers.reborrow())
        })
    }

    /// Makes a call on all ranks or on none. If their first attempts do not match, that may be only
    /// because their buffers differ in kind, so they try again in the form that suits all.
    #[inline]
    fn together<T>(
        &mut self,
        call: &dyn Display,
        mut attempt: impl FnMut(&mut Self, bool) -> Result<T, Refusal>,
    ) -> Result<T, Error> {
        let mut refused = None;
        for common in [false, true] {
            match attempt(self, common) {
                Ok(result) => return Ok(result),
                Err(Refusal::Mismatch) => {}
                Err(Refusal::Failed(error @ Error::Usage(_))) => {
                    let signature = Purpose::Refusal(self.rank()).signature();
                    match self.executor.agree(signature) {
                        Err(Refusal::Mismatch) => refused = Some(error),
                        Err(Refusal::Failed(Error::Interrupted)) => return Err(Error::Interrupted),
                        _ => return Err(error),
                    }
                }
                Err(Refusal::Failed(error)) => return Err(error),
            }
        }
        Err(self.explain(call, refused))
    }

    #[cold]
    fn explain(&mut self, call: &dyn Display, refused: Option<Error>) -> Error {
        let note = match &refused {
            Some(reason) => format!("refused {call}: {reason}"),
            None => format!("called {call}"),
        };
        let notes = match (self.executor.swap_notes(&note), refused) {
            (_, Some(error)) | (Err(error), _) => return error,
            (Ok(notes), None) => notes,
        };
        let mut camps: Vec<(&str, Vec<Rank>)> = Vec::new();
        for (rank, note) in (0..).zip(&notes) {
            match camps.iter_mut().find(|camp| camp.0 == note) {
                Some(camp) => camp.1.push(rank),
                None => camps.push((note, vec![rank])),
            }
        }
        let told = Vec::from_iter(
            camps.iter().map(|(note, ranks)| format!("{} {note}", rank_list(ranks))),
        );
        let rest =
            if camps.len() == 1 { ", but their algorithms or collectives differ" } else { "" };
        Error::Disagreement(format!("the ranks disagree: {}{rest}", told.join("; ")))
    }
}
