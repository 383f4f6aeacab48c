//! The built-in collectives. Each first waits for all ranks as a task, so that the watchdog sees
//! who is missing. Only then does it block a thread in the communicator.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use hcclang_communicator::PluginChange;
use hcclang_ir::rank_list;
use hcclang_recording::event::{BuiltIn, QueuedTask};

use super::Comm;
use super::builtin::{CollectiveArgs, CollectiveBuffer, LazyCommunicator};
use super::control_block::CommControlBlock;
use crate::call;
use crate::device::tasks::BlockingTask;
use crate::device::{Device, Peer, Queue, StepResult, TaskBody};
use crate::error::{ApiResult, ensure};

#[derive(Default)]
pub(super) struct Collectives {
    called: AtomicU64,
    finished: AtomicU64,
    pub server: LazyCommunicator,
}

/// What runs once all ranks have arrived.
enum CollectiveAction {
    Move(CollectiveArgs),
    PluginChange(PluginChange),
}

struct CollectiveTask {
    comm: Arc<Comm>,
    /// Its number in the order of the calls, from 1.
    number: u64,
    /// A description of the call, which must be equal on all ranks.
    text: String,
    action: Option<Arc<CollectiveAction>>,
    job: Option<BlockingTask>,
}

impl Comm {
    /// Enqueues a collective, or a barrier if `payload` is `None`. `terms` are the arguments on
    /// which the ranks must agree.
    pub fn collective(
        self: &Arc<Self>,
        stream: &Arc<Queue>,
        terms: &str,
        payload: Option<CollectiveArgs>,
    ) {
        let range = |side: fn(&CollectiveArgs) -> &CollectiveBuffer| {
            let span = payload.as_ref().and_then(|payload| side(payload).span.as_ref());
            Vec::from_iter(span.map(|span| (span.home(), span.bytes)))
        };
        let (reads, writes) = (range(|payload| &payload.input), range(|payload| &payload.output));
        let entry = BuiltIn {
            call: call::name().to_owned(),
            comm: Some(self.id),
            reads,
            writes,
            is_zero: false,
        };
        let action =
            payload.filter(|_| self.device.process.settings.data).map(CollectiveAction::Move);
        self.enqueue(stream, terms, action, entry);
    }

    /// Enqueues a change of the plugins, which is a barrier too.
    pub fn change_plugins(self: &Arc<Self>, stream: &Arc<Queue>, change: PluginChange) {
        let (call, comm) = (call::name().to_owned(), Some(self.id));
        let entry = BuiltIn { call, comm, reads: Vec::new(), writes: Vec::new(), is_zero: false };
        self.enqueue(stream, "", Some(CollectiveAction::PluginChange(change)), entry);
    }

    fn enqueue(
        self: &Arc<Self>,
        stream: &Arc<Queue>,
        terms: &str,
        action: Option<CollectiveAction>,
        entry: BuiltIn,
    ) {
        let (comm, action) = (self.clone(), action.map(Arc::new));
        let text = format!("{}({terms})", call::name());
        self.device.submit(stream, move |device, stream| {
            let work = CollectiveTask {
                comm: comm.clone(),
                number: comm.collectives.called.fetch_add(1, SeqCst) + 1,
                text: text.clone(),
                action: action.clone(),
                job: None,
            };
            comm.uses(stream);
            device.enqueue(stream, work, Some(QueuedTask::BuiltIn(Box::new(entry.clone()))));
        });
    }
}

impl CollectiveTask {
    fn missing(&self) -> impl Iterator<Item = &Peer> {
        let peers = self.comm.peers.iter().map(|peer| &**peer);
        peers.filter(|peer| CommControlBlock::of(peer).arrivals.count.load(SeqCst) < self.number)
    }

    /// Announces this rank, and returns whether all ranks have arrived. No rank can be more than
    /// one call ahead.
    fn arrive(&self) -> ApiResult<bool> {
        let own = &CommControlBlock::of(self.comm.own()).arrivals;
        if self.comm.collectives.finished.load(SeqCst) + 1 < self.number {
            return Ok(false);
        }
        if own.count.load(SeqCst) < self.number {
            own.post(self.number, &self.text);
            self.comm.peers.iter().for_each(|peer| peer.status().wake());
        }
        if self.missing().next().is_some() {
            return Ok(false);
        }
        for peer in &self.comm.peers {
            let (ours, theirs) =
                (&self.text, CommControlBlock::of(peer).arrivals.text(self.number));
            let rank = peer.rank;
            ensure!(*ours == theirs, Parameter, "this rank calls {ours}, and rank {rank} {theirs}");
        }
        Ok(true)
    }
}

impl TaskBody for CollectiveTask {
    fn step(&mut self, device: &Arc<Device>) -> ApiResult<StepResult> {
        if self.job.is_none() && !self.arrive()? {
            return Ok(StepResult::Blocked);
        }
        if let Some(action) = self.action.take() {
            let comm = self.comm.clone();
            self.job =
                Some(BlockingTask::new(self.text.clone(), Duration::MAX, move || match &*action {
                    CollectiveAction::Move(payload) => comm.run_builtin(payload),
                    CollectiveAction::PluginChange(change) => comm.apply_plugin_change(change),
                }));
        }
        let step = self.job.as_mut().map_or(Ok(StepResult::Done), |job| job.step(device))?;
        if step == StepResult::Done {
            self.comm.collectives.finished.store(self.number, SeqCst);
        }
        Ok(step)
    }

    fn describe(&self) -> String {
        let missing = Vec::from_iter(self.missing().map(|peer| peer.rank));
        match &self.job {
            Some(job) => job.describe(),
            None => format!("waits for {} to call {}", rank_list(&missing), self.text),
        }
    }

    fn peer(&self) -> Option<&Peer> {
        let mut others = self.missing().filter(|peer| peer.rank != self.comm.rank).peekable();
        let first = others.peek().copied();
        others.find(|peer| peer.exit_reason().is_some()).or(first)
    }

    fn limit(&self) -> Option<Duration> {
        Some(Duration::MAX)
    }
}
