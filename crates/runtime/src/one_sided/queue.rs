//! A send queue: requests wait in it until they are committed.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use super::comm_state::CommState;
use super::error::{CallName, refusal, require};
use super::request::{Completions, WorkRequest};
use super::rules::Staging;
use super::strict::SendQueueState;
use super::{Error, MAX_DEPTH, Result};
use crate::lock;
use crate::shared_memory::serial;

#[derive(Debug)]
pub struct SendQueue {
    pub comm: Arc<CommState>,
    pub info: SendQueueState,
    state: Mutex<QueueState>,
    unlocked: Condvar,
}

#[derive(Debug, Default)]
struct QueueState {
    staging: Staging<WorkRequest>,
    holder: Option<ThreadId>,
    has_batch: bool,
    completions: Completions,
}

impl SendQueue {
    pub fn new(
        call: CallName,
        comm: &Arc<CommState>,
        depth: usize,
        fifo: bool,
    ) -> Result<Arc<Self>> {
        require!(
            call,
            (2..=MAX_DEPTH).contains(&depth),
            "a send queue has from 2 to {MAX_DEPTH} blocks, not {depth}"
        );
        let (comm, info) = (comm.clone(), SendQueueState { id: serial(), depth, fifo });
        Ok(Arc::new(Self { comm, info, state: Mutex::default(), unlocked: Condvar::new() }))
    }

    /// Locks the state, if this thread may use the queue.
    fn drive(&self, call: CallName) -> Result<MutexGuard<'_, QueueState>> {
        let state = lock(&self.state);
        require!(call, !state.has_batch, "a batch handle owns the channel");
        let allowed = state.holder.is_none_or(|holder| holder == thread::current().id());
        require!(call, allowed, "another thread has locked the channel");
        Ok(state)
    }

    pub fn post(&self, call: CallName, request: WorkRequest, commit: bool) -> Result {
        let mut state = self.drive(call)?;
        state.staging.push(request, self.info.depth).map_err(|cause| refusal!(call, "{cause}"))?;
        self.comm.use_workspace();
        if commit {
            self.publish_all(&mut state);
        }
        Ok(())
    }

    pub fn commit(&self, call: CallName) -> Result {
        self.publish_all(&mut *self.drive(call)?);
        Ok(())
    }

    pub fn advance(&self, call: CallName, blocks: usize) -> Result {
        self.drive(call)?.staging.advance(blocks).map_err(|cause| refusal!(call, "{cause}"))
    }

    pub fn ring(&self, call: CallName) -> Result {
        self.publish_advanced(&mut *self.drive(call)?);
        Ok(())
    }

    fn publish_all(&self, state: &mut QueueState) {
        state.staging.advance_all();
        self.publish_advanced(state);
    }

    fn publish_advanced(&self, state: &mut QueueState) {
        self.publish(state.staging.ring(), &mut state.completions);
    }

    fn publish(&self, requests: impl Iterator<Item = WorkRequest>, completions: &mut Completions) {
        for request in requests {
            match &self.comm.strict {
                Some(strict) => strict.hold(self.info, request),
                None => completions.execute(&request, &self.comm.transport),
            }
        }
    }

    pub fn drain(&self, call: CallName, timeout: Duration) -> Result<usize> {
        let mut state = self.drive(call)?;
        let requests = state.staging.awaited().count();
        if requests > 0 {
            return Err(Error::Uncommitted { call, requests });
        }
        self.comm.use_workspace();
        self.complete(&mut state, timeout)
    }

    fn complete(&self, state: &mut QueueState, timeout: Duration) -> Result<usize> {
        let report = match &self.comm.strict {
            Some(strict) => strict.drain(self.info, timeout),
            None => state.completions.report(),
        };
        self.comm.check().and(report)
    }

    pub fn begin_batch(&self, call: CallName) -> Result {
        let mut state = self.drive(call)?;
        require!(call, state.staging.is_empty(), "the channel has uncommitted requests");
        state.has_batch = true;
        Ok(())
    }

    pub fn commit_batch(&self, requests: &mut Vec<WorkRequest>) {
        self.publish(requests.drain(..), &mut lock(&self.state).completions);
    }

    pub fn drain_batch(&self) -> Result<usize> {
        self.complete(&mut lock(&self.state), Duration::MAX)
    }

    pub fn end_batch(&self) {
        lock(&self.state).has_batch = false;
    }

    pub fn lock(&self) -> Result {
        let (state, me) = (lock(&self.state), Some(thread::current().id()));
        require!("lock", state.holder != me, "this thread holds the lock already");
        let waited = self.comm.group.timeout();
        let woken = self.unlocked.wait_timeout_while(state, waited, |state| state.holder.is_some());
        let (mut state, _) = woken.unwrap_or_else(PoisonError::into_inner);
        if state.holder.is_some() {
            let (rank, what) = (self.comm.rank(), "its own thread to unlock a channel".into());
            return Err(crate::Error::Timeout { rank, on: Vec::new(), what, waited }.into());
        }
        state.holder = me;
        Ok(())
    }

    pub fn unlock(&self) -> Result {
        let mut state = lock(&self.state);
        let held = state.holder == Some(thread::current().id());
        require!("unlock", held, "this thread does not hold the lock");
        state.holder = None;
        self.unlocked.notify_one();
        Ok(())
    }
}

impl Drop for SendQueue {
    fn drop(&mut self) {
        if let Some(strict) = &self.comm.strict {
            strict.forget(self.info);
        }
    }
}
