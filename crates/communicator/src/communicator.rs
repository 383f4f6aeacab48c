//! The calls that a rank makes.

use std::fmt::Display;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use hcclang_ir::{CollectiveKind, DataType, Rank};
use hcclang_plugins::{Placement, PluginEnvironment, digest};
use hcclang_runtime::executor::{ExecError, Executor, Window};
use hcclang_runtime::{Error, Group};
use rustc_hash::FxBuildHasher;

use crate::algorithm::Algorithm;
use crate::cache::{BufferForm, CallCache};
use crate::call::{BufferCounts, CallBuffers, CallCounts, CollectiveCall};
use crate::consensus::Consensus;
use crate::coordinator::Coordinator;
use crate::error::{CallError, usage};
use crate::prepared::StagingMemory;
use crate::purpose::CallPurpose;
use crate::selection::{AlgorithmSelector, CallClass, Listing, PluginChange};
use crate::step::CallStep;
use crate::varied;

/// How long [`Communicator::connect`] lets a rank wait for others that are alive.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// One rank's end of a job. All ranks make the same calls in the same order, and each call blocks.
///
/// A call that is refused on one rank, or on which ranks disagree, fails on all and leaves the
/// communicator usable. After any other error it is not.
pub struct Communicator {
    coordinator: Coordinator,
    selection: AlgorithmSelector,
}

impl Communicator {
    /// Joins the job at `tcp://host:port`, where rank 0 listens.
    pub fn connect(endpoint: &str, rank: Rank, ranks: u32) -> Result<Self, Error> {
        Self::over(Arc::new(Group::join(&endpoint.parse()?, rank, ranks, DEFAULT_TIMEOUT)?))
    }

    /// All ranks of a group call this. A group has one communicator at a time.
    pub fn over(group: Arc<Group>) -> Result<Self, Error> {
        let placement = Placement::of_hosts(group.hosts());
        Self::at(group, placement, PluginEnvironment::default())
    }

    /// Like [`over`](Self::over), for ranks that emulate a cluster, or that have their own plugins.
    pub fn at(
        group: Arc<Group>,
        placement: Placement,
        environment: PluginEnvironment,
    ) -> Result<Self, Error> {
        let (ranks, placed) = (group.ranks(), placement.cluster_info.server_of.len());
        if placed != ranks as usize {
            let cluster = &placement.cluster_info.cluster;
            return Err(usage(format_args!("{cluster} has {placed} ranks, and the job {ranks}")));
        }
        let cache = CallCache::new(Arc::clone(&group), placement.clone());
        let (mut executor, mut selection) =
            (Executor::new(group)?, AlgorithmSelector::new(environment, placement));
        let is_wanted = selection.is_wanted();
        match executor.agree(CallPurpose::Selection(is_wanted.into()).signature()) {
            Err(ExecError::Failed(error)) => return Err(error),
            Ok(()) if !is_wanted => {}
            _ => selection.load(&mut Consensus::Job(&mut executor))?,
        }
        let coordinator = Coordinator {
            executor,
            cache,
            staging: StagingMemory::default(),
            step: CallStep::default(),
        };
        Ok(Self { coordinator, selection })
    }

    /// This rank.
    pub fn rank(&self) -> Rank {
        self.coordinator.executor.group().rank()
    }

    /// How many ranks there are.
    pub fn ranks(&self) -> u32 {
        self.coordinator.executor.group().ranks()
    }

    /// Its ranks, for messages between two of them. Any thread may send those, during a call too.
    pub fn group(&self) -> &Arc<Group> {
        self.coordinator.executor.group()
    }

    /// Says which [`CallStep`] the following operations are.
    #[inline]
    pub fn set_step(&mut self, step: &CallStep) {
        let own = &mut self.coordinator.step;
        (own.call, own.following) = (step.call, step.following);
        own.label.clone_from(&step.label);
        own.failures.clone_from(&step.failures);
        self.coordinator.executor.set_salt(FxBuildHasher.hash_one(step));
    }

    /// Makes a window, of which this rank has `bytes`. Large calls are faster when all ranks' buffers
    /// lie in windows.
    pub fn window(&mut self, bytes: usize) -> Result<Window, Error> {
        self.call(|this| {
            this.coordinator.on_all_ranks(&"window()", |coordinator, _| {
                coordinator.executor.window(CallPurpose::Window.signature(), bytes)
            })
        })
    }

    /// Returns when all ranks have called it.
    pub fn barrier(&mut self) -> Result<(), Error> {
        self.call(|this| this.agree(&"barrier()", CallPurpose::Barrier))
    }

    /// A barrier with a time-out of its own, which may be longer or shorter than the group's.
    pub fn barrier_within(&mut self, timeout: Duration) -> Result<(), Error> {
        self.coordinator.executor.set_timeout(Some(timeout));
        let result = self.barrier();
        self.coordinator.executor.set_timeout(None);
        result
    }

    /// Call this instead of a call that this rank cannot make. The other ranks then fail their call too,
    /// and learn why.
    pub fn refuse(&mut self, call: &str, reason: &str) -> Error {
        let refused = self.call(|this| {
            this.coordinator.on_all_ranks::<()>(&call, |_, _| Err(usage(reason).into()))
        });
        refused.expect_err("a refusal is an error")
    }

    /// Changes the plugins, for all later calls. A plugin that cannot be loaded is no error.
    pub fn change_plugins(&mut self, change: &PluginChange) -> Result<(), Error> {
        let call = match change {
            PluginChange::Reload => "reload_plugins()".to_owned(),
            PluginChange::Load(_) => "load_plugin()".to_owned(),
            PluginChange::Unload(name) => format!("unload_plugin({name:?})"),
        };
        self.call(|this| {
            this.agree(&call, CallPurpose::Selection(digest(&call)))?;
            Ok(this
                .selection
                .change(change, &mut Consensus::Job(&mut this.coordinator.executor))?)
        })
    }

    /// What loaded, what did not, and how the latest choice came about. This asks no other rank.
    pub fn plugins(&self) -> Listing {
        self.selection.listing()
    }

    /// The name of the Plan that the latest collective was given.
    pub fn last_algorithm(&self) -> Option<&str> {
        self.coordinator.cache.latest_name()
    }

    /// Runs a collective.
    pub fn run(
        &mut self,
        operation: &CollectiveCall,
        mut buffers: CallBuffers,
    ) -> Result<(), Error> {
        self.call(|this| this.attempt(operation, buffers.reborrow()))
    }

    /// Any call is preceded by a reload, if the files of any rank's plugins have changed.
    #[inline]
    fn call<T>(
        &mut self,
        mut call: impl FnMut(&mut Self) -> Result<T, CallError>,
    ) -> Result<T, Error> {
        loop {
            let is_stale = self.selection.is_stale();
            match if is_stale { Err(self.coordinator.ask_for_reload()) } else { call(self) } {
                Ok(result) => return Ok(result),
                Err(CallError::Failed(error)) => return Err(self.fail(error)),
                Err(CallError::Early) => {}
                Err(CallError::Reload) => {
                    let loaded =
                        self.selection.load(&mut Consensus::Job(&mut self.coordinator.executor));
                    loaded.map_err(|error| self.fail(error))?;
                }
            }
        }
    }

    /// All ranks know of a refusal or a disagreement. Any other error may be this rank's alone.
    #[cold]
    fn fail(&mut self, error: Error) -> Error {
        if !error.is_refusal() && !matches!(error, Error::Disagreement(_)) {
            self.coordinator.executor.abort(&error);
        }
        error
    }

    fn agree(&mut self, call: &dyn Display, purpose: CallPurpose) -> Result<(), CallError> {
        self.coordinator
            .on_all_ranks(call, |coordinator, _| coordinator.executor.agree(purpose.signature()))
    }

    #[cold]
    fn choose(&mut self, operation: &CollectiveCall, class: CallClass) -> Result<(), CallError> {
        self.coordinator.on_all_ranks(operation, |coordinator, _| {
            let collective = coordinator.cache.collective(operation, false)?;
            collective.check_type(operation.dtype).map_err(crate::error::usage)?;
            coordinator.executor.agree(CallPurpose::Selection(digest(class)).signature())
        })?;
        Ok(self.selection.choose(class, &mut Consensus::Job(&mut self.coordinator.executor))?)
    }

    #[inline]
    fn attempt(
        &mut self,
        operation: &CollectiveCall,
        mut buffers: CallBuffers,
    ) -> Result<(), CallError> {
        let is_window = |bytes: &[u8]| self.coordinator.executor.is_window(bytes);
        let (in_place, in_windows) = match &buffers {
            CallBuffers::OutOfPlace { input, output } => {
                (false, is_window(input) && is_window(output))
            }
            CallBuffers::InPlace(both) => (true, is_window(both)),
        };
        // A widened call runs on copies, wherever the user's buffers are.
        let in_windows = in_windows && operation.running_type() == operation.dtype;
        let form = BufferForm { in_place, in_windows, common: false };
        let count = match operation.sizes {
            CallCounts::Varied { input, output } => {
                return self.varied(operation, [input, output], form, buffers);
            }
            CallCounts::Count(count) => count,
        };
        let mut operation = *operation;
        if operation.algorithm.is_none() && count > 0 && self.selection.applies_to(operation.kind) {
            let class = CallClass::uniform(&operation, count);
            if !self.selection.recall(class) {
                self.choose(&operation, class)?;
            }
            operation.algorithm = self.selection.algorithm();
        }
        self.coordinator.on_all_ranks(
            &operation,
            |Coordinator { executor, cache, staging, .. }, common| {
                let prepared = cache.uniform(&operation, BufferForm { common, ..form }, count)?;
                prepared.run(executor, staging, CallPurpose::Data, buffers.reborrow())
            },
        )
    }

    fn varied(
        &mut self,
        operation: &CollectiveCall,
        blocks: [BufferCounts; 2],
        form: BufferForm,
        mut buffers: CallBuffers,
    ) -> Result<(), CallError> {
        let mut rows = Vec::new();
        let collective = self.coordinator.on_all_ranks(
            operation,
            |Coordinator { executor, cache, staging, .. }, _| {
                let collective = cache.collective(operation, false)?;
                if !operation.kind.is_varied() {
                    return Err(usage(format_args!("{collective} takes one count")).into());
                }
                let row = varied::row(&collective, blocks)?;
                rows.resize(row.len() * collective.ranks() as usize, 0_u64);
                let gather = CollectiveCall::new(
                    CollectiveKind::AllGather,
                    DataType::Uint64,
                    row.len() as u64,
                );
                let (input, output) =
                    (bytemuck::cast_slice(&row), bytemuck::cast_slice_mut(&mut rows));
                let plain = BufferForm { in_place: false, in_windows: false, common: true };
                let purpose = CallPurpose::Counts(operation.kind);
                let prepared = cache.uniform(&gather, plain, row.len() as u64)?;
                prepared.run(
                    executor,
                    staging,
                    purpose,
                    CallBuffers::OutOfPlace { input, output },
                )?;
                Ok(collective)
            },
        )?;
        let call = varied::call(&collective, &rows, operation.running_type().bytes() as u64)?;
        let mut operation = *operation;
        if operation.algorithm.is_none() && self.selection.applies_to(operation.kind) {
            let class = CallClass::varied(&operation, &collective, &call);
            if !self.selection.recall(class) {
                self.choose(&operation, class)?;
            }
            // A Bundle may have no entry for these very counts.
            let serves = |it: &&Algorithm| it.entry_for(&collective, &call, None).is_ok();
            operation.algorithm = self.selection.algorithm().filter(serves);
        }
        self.coordinator.on_all_ranks(
            &operation,
            |Coordinator { executor, cache, staging, .. }, common| {
                let prepared =
                    cache.varied(&operation, BufferForm { common, ..form }, call.clone())?;
                prepared.run(executor, staging, CallPurpose::Data, buffers.reborrow())
            },
        )
    }
}
