//! A communicator: its ranks, and the resources that all of its operators share.

pub mod bootstrap;
pub mod builtin;
mod ccu;
mod channel;
pub mod collective;
mod control_block;
pub mod graph;
pub mod send_recv;
pub mod team;
mod thread;
pub mod wire;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use hcclang_ir::Rank;
use hcclang_recording::event::{CommId, QueueId};
use hcclang_runtime::Group;
use hcclang_topology::Chip;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::abi::{self, CommEngine, Handle, HandleObject};
use crate::call;
use crate::device::{Device, Peer, Queue};
use crate::error::{ApiError, ApiResult, ErrorCode, ensure};
use crate::memory::{DeviceSpan, out_of_memory};
use crate::process::Process;
pub use channel::{Channel, NotifyFlag};
pub use control_block::NotifyMessage;
use graph::RankGraph;
pub use thread::Thread;
use wire::hash;

pub struct Comm {
    pub id: CommId,
    pub name: String,
    pub rank: Rank,
    pub device: Arc<Device>,
    /// Every rank, this one too.
    pub peers: Vec<Arc<Peer>>,
    pub graph: RankGraph,
    pub scratch: DeviceSpan,
    /// By tag and by the number of the engine. Memory from `HcclDevMemAcquire` has no engine.
    pub contexts: Mutex<FxHashMap<(String, Option<i32>), DeviceSpan>>,
    /// The thread that has locked it with `HcommAcquireComm`.
    holder: Mutex<Option<ThreadId>>,
    group: Arc<Group>,
    threads: Mutex<thread::Threads>,
    channels: Mutex<channel::Channels>,
    shared: Mutex<channel::HcclChannels>,
    /// How many of the device's notifies it has.
    notifies: AtomicU32,
    ccu: Mutex<ccu::CommCcu>,
    memory_tags: Mutex<Vec<String>>,
    collectives: collective::Collectives,
    /// The handles that are destroyed with it, starting with its own.
    handles: Mutex<Vec<Handle>>,
    /// The queues that may hold its tasks.
    queues: Mutex<FxHashMap<QueueId, Arc<Queue>>>,
}

impl HandleObject for Comm {
    const KIND: &str = "a communicator";
}

impl Comm {
    pub fn find(process: &Process, handle: Handle) -> ApiResult<Arc<Self>> {
        let comm = process.find::<Self>(handle)?;
        call::set_device(comm.device.id);
        Ok(comm)
    }

    /// Finds the communicator of that name on the current device.
    pub fn named(process: &'static Process, name: &str) -> ApiResult<Arc<Self>> {
        let found = process.current()?.comms.lock().iter().find(|comm| comm.name == name).cloned();
        let Some(comm) = found else {
            return crate::error::refuse!(
                crate::error::ErrorCode::NotFound,
                "this device has no communicator {name:?}"
            );
        };
        Ok(comm)
    }

    pub fn handle(&self) -> Handle {
        self.handles.lock()[0]
    }

    pub fn ranks(&self) -> u32 {
        self.peers.len() as u32
    }

    /// A chip that is not an Ascend counts as a 950.
    pub fn is_950(&self) -> bool {
        self.graph.topology.chip().is_950()
    }

    pub fn require_950(&self) -> ApiResult {
        let topology = self.graph.topology.name();
        ensure!(self.is_950(), Unsupported, "only the 950 has this, and the cluster is {topology}");
        Ok(())
    }

    fn require_primitives(&self) -> ApiResult {
        let has_them = self.graph.topology.chip() != Chip::Ascend910;
        ensure!(has_them, Unsupported, "the 910 has no threads and channels for custom operators");
        Ok(())
    }

    fn take_notifies(&self, count: u32) -> ApiResult {
        self.device.take_notifies(count)?;
        self.notifies.fetch_add(count, SeqCst);
        Ok(())
    }

    pub fn peer(&self, rank: Rank) -> ApiResult<&Arc<Peer>> {
        ensure!(rank < self.ranks(), Parameter, "there is no rank {rank} among {}", self.ranks());
        Ok(&self.peers[rank as usize])
    }

    /// Takes the communicator's lock, and waits while another kernel has it.
    pub fn acquire(&self) -> ApiResult {
        let own = Some(std::thread::current().id());
        let is_own = *self.holder.lock() == own;
        ensure!(
            !is_own,
            Unavailable,
            "this kernel has the communicator, and would wait for itself"
        );
        let (since, limit) = (Instant::now(), self.device.process.settings.timeout);
        let take = || {
            let mut holder = self.holder.lock();
            *holder = holder.or(own);
            *holder == own
        };
        self.device.block_kernel(|| take() || since.elapsed() >= limit)?;
        ensure!(take(), Stuck, "another kernel has not called HcommReleaseComm in {limit:?}");
        Ok(())
    }

    pub fn release(&self) {
        *self.holder.lock() = None;
    }

    fn own(&self) -> &Arc<Peer> {
        &self.peers[self.rank as usize]
    }

    pub fn register<T: HandleObject>(&self, object: Arc<T>) -> Handle {
        let handle = self.device.process.register(object);
        self.handles.lock().push(handle);
        handle
    }

    fn uses(&self, queue: &Arc<Queue>) {
        self.queues.lock().entry(queue.id).or_insert_with(|| queue.clone());
    }

    /// Waits for its tasks, so that peers get their last signals, and then frees all its resources.
    pub fn destroy(&self) {
        let queues = Vec::from_iter(self.queues.lock().values().cloned());
        // Any failure has been reported already, and must not keep the communicator alive.
        let _ = self.device.drain(&queues, Duration::MAX);
        if self.own().left().swap(true, SeqCst) {
            return;
        }
        self.drop_communicator();
        self.handles.lock().iter().for_each(|&handle| self.device.process.forget(handle));
        self.device.aiv.one_sided.forget(self.id);
        self.destroy_instances();
        self.device.return_notifies(self.notifies.load(SeqCst));
        self.keep_mapped_memory();
        self.contexts.lock().drain().for_each(|(_, context)| self.device.free(&context));
        self.device.free(&self.scratch);
        self.device.comms.lock().retain(|comm| comm.id != self.id);
        publish_peer_set(&self.device);
    }

    /// A peer's AIV kernel may still be reading, as HCCL's small kernels end with no barrier. So the
    /// memory that it has mapped keeps its contents until that peer has left too.
    fn keep_mapped_memory(&self) {
        let (contexts, mut kept) = (self.contexts.lock(), self.device.aiv.kept.lock());
        let is_aiv = |engine| matches!(abi::engine(engine), Ok(CommEngine::Aiv));
        if contexts.keys().any(|key| key.1.is_some_and(is_aiv)) {
            let spans = contexts.values().chain([&self.scratch]).cloned().collect();
            kept.push(KeptMemory { peers: self.peers.clone(), _spans: spans });
        }
        kept.retain(|it| !it.peers.iter().all(|peer| peer.left().load(SeqCst)));
    }
}

/// Freed memory of a communicator, which its peers may still read.
pub struct KeptMemory {
    peers: Vec<Arc<Peer>>,
    _spans: Vec<DeviceSpan>,
}

impl From<hcclang_runtime::Error> for ApiError {
    fn from(error: hcclang_runtime::Error) -> Self {
        use hcclang_runtime::Error::*;
        let code = match error {
            Usage(_) | Disagreement(_) => ErrorCode::Parameter,
            Lost { .. } | Timeout { .. } | Interrupted => ErrorCode::Stuck,
            System(cause) => return Self::new(ErrorCode::Internal, out_of_memory::record(cause)),
            _ => ErrorCode::Internal,
        };
        Self::new(code, error)
    }
}

fn publish_peer_set(device: &Device) {
    let comms = device.comms.lock();
    let known = comms.iter().flat_map(|comm| &comm.peers).map(|peer| (peer.process, peer.device));
    device.status().peer_set.store(hash(BTreeSet::from_iter(known)), SeqCst);
}
