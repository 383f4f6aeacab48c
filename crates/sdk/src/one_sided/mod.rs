//! The send queues of asc-comm, on which kernels on the vector cores post one-sided requests.
//!
//! The rules on their order are those of [`hcclang_runtime::one_sided`]. The host gets a [`Route`]
//! with each channel, and [`crate::aiv`] has the kernels' calls.

mod queue;
mod request;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use hcclang_recording::LogEvent;
use hcclang_recording::event::{CommId, OneSidedEvent};
use hcclang_topology::Protocol;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::abi::Handle;
use crate::comm::{Channel, Comm};
use crate::device::{Device, Peer};
pub use queue::SendQueue;
pub use request::{Operation, Request, Signal, SignalOp};

/// What a kernel's channel handle leads to.
#[derive(Clone)]
pub struct Route {
    pub comm: CommId,
    pub peer: Arc<Peer>,
    pub queue: Arc<SendQueue>,
    /// `None` in a team, whose kernels get their addresses from windows.
    pub channel: Option<Arc<Channel>>,
}

/// A device's part.
#[derive(Default)]
pub struct OneSidedState {
    has_begun: AtomicBool,
    queues_made: AtomicU32,
    routes: Mutex<FxHashMap<Handle, Route>>,
    /// The queues that several channels share, by tag.
    shared: Mutex<FxHashMap<(CommId, String), Arc<SendQueue>>>,
}

/// Whether an AIV channel over this protocol has queues. Any other maps the peer's memory.
pub fn has_queues(protocol: Protocol) -> bool {
    use Protocol::*;
    matches!(protocol, UbCtp | UbTp | UbRtp | Uboe | Roce)
}

impl OneSidedState {
    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Relaxed)
    }

    pub fn route(&self, handle: Handle) -> Option<Route> {
        self.routes.lock().get(&handle).cloned()
    }

    pub fn add_route(&self, handle: Handle, route: Route) {
        self.routes.lock().insert(handle, route);
    }

    pub fn remove_route(&self, handle: Handle) {
        self.routes.lock().remove(&handle);
    }

    pub fn forget(&self, comm: CommId) {
        self.routes.lock().retain(|_, route| route.comm != comm);
        self.shared.lock().retain(|key, _| key.0 != comm);
    }

    /// Those with requests that have not landed, in a fixed order.
    pub fn busy_queues(&self) -> Vec<Arc<SendQueue>> {
        let mut queues = Vec::from_iter(self.routes.lock().values().map(|it| it.queue.clone()));
        queues.retain(|queue| queue.is_busy());
        queues.sort_by_key(|queue| queue.id);
        queues.dedup_by_key(|queue| queue.id);
        queues
    }
}

impl Device {
    /// Notes that the program uses asc-comm.
    pub fn begin_one_sided(&self) {
        if !self.aiv.one_sided.has_begun.swap(true, Relaxed) {
            self.log_one_sided(OneSidedEvent::Begin);
        }
    }

    pub fn log_one_sided(&self, event: OneSidedEvent) {
        if self.event_log.is_timed() {
            self.event_log.write(LogEvent::OneSided(event));
        }
    }

    pub fn new_send_queue(&self, protocol: Protocol) -> Arc<SendQueue> {
        self.begin_one_sided();
        let id = self.aiv.one_sided.queues_made.fetch_add(1, Relaxed);
        let seed =
            self.process.settings.strict.map(|seed| crate::comm::wire::hash((seed, self.id, id)));
        Arc::new(SendQueue::new(id, protocol == Protocol::Roce, seed))
    }
}

impl Comm {
    /// Gives an AIV channel its send queue, if it needs one and has none.
    pub fn add_route(&self, handle: Handle, channel: Arc<Channel>) {
        let state = &self.device.aiv.one_sided;
        if has_queues(channel.protocol) && state.route(handle).is_none() {
            let (peer, queue) =
                (channel.peer.clone(), self.device.new_send_queue(channel.protocol));
            state.add_route(handle, Route { comm: self.id, peer, queue, channel: Some(channel) });
        }
    }

    /// Puts channels on the queue of a tag. Returns the route of the first.
    pub fn share_queue(&self, tag: String, channels: &[Handle]) -> Option<Route> {
        let state = &self.device.aiv.one_sided;
        let routes = channels.iter().map(|&it| state.route(it)).collect::<Option<Vec<_>>>()?;
        let first = routes.first()?.queue.clone();
        let queue = state.shared.lock().entry((self.id, tag)).or_insert(first).clone();
        for (&handle, route) in channels.iter().zip(routes) {
            state.add_route(handle, Route { queue: queue.clone(), ..route });
        }
        state.route(channels[0])
    }
}
