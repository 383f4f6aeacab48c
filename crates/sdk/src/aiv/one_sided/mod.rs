//! A block's calls of asc-comm, and the log of its steps, from which their order is judged.

mod posts;
mod steps;
mod teams;

use hcclang_recording::event::{BlockStep, CoreFault, Pipe};

use super::block::{Block, Step};
use super::launch::Launch;
use super::scalar::value_of;
use super::trap::{Trap, TrapResult, require};
use crate::abi::{Address, Handle};
use crate::error::ApiResult;
use crate::one_sided::Route;
pub use posts::PostParams;
pub use steps::StepLog;
pub use teams::MultiChannel;

impl Launch {
    /// Lands some of the requests that are held back, and returns whether there were any.
    pub(super) fn land_some(&self) -> bool {
        let state = &self.device.aiv.one_sided;
        let queues = if state.has_begun() { state.busy_queues() } else { Vec::new() };
        queues.iter().for_each(|queue| queue.land_some(&self.device));
        !queues.is_empty()
    }
}

impl Block {
    fn bad_operand(&self, what: String) -> Box<Trap> {
        self.trap(CoreFault::Operand, Pipe::S, what)
    }

    /// Turns a refusal of a handle into a fault.
    fn accepted<T>(&self, found: ApiResult<T>) -> TrapResult<T> {
        found.map_err(|error| self.bad_operand(format!("passes a bad handle: {}", error.reason)))
    }

    fn route(&self, channel: Handle) -> TrapResult<Route> {
        self.launch.device.aiv.one_sided.route(channel).ok_or_else(|| {
            self.bad_operand(format!(
                "passes {channel:#x}, which is no open channel of this device that has a send queue"
            ))
        })
    }

    /// The same, if no other block has locked its queue.
    fn driven_route(&self, channel: Handle) -> TrapResult<Route> {
        let route = self.route(channel)?;
        let holder = route.queue.holder.lock().filter(|&holder| holder != self.lock_name());
        require!(
            self,
            holder.is_none(),
            Queue,
            Pipe::S,
            "uses a channel that another core has locked"
        );
        Ok(route)
    }

    fn lock_name(&self) -> (u32, u32) {
        (self.launch.kernel.id, self.index)
    }

    pub fn commit(&mut self, channel: Handle) -> TrapResult {
        let (route, device) = (self.driven_route(channel)?, self.launch.device.clone());
        route.queue.commit(&device, |step| self.log_step(step));
        Ok(())
    }

    pub fn drain(&mut self, channel: Handle) -> TrapResult {
        let queue = self.driven_route(channel)?.queue;
        self.log_pending_poll();
        let numbers = queue.drain(&self.launch.device).map_err(|count| {
            let requests = hcclang_ir::counted(count, "request");
            self.trap(
                CoreFault::Queue,
                Pipe::S,
                format!("waits for {requests} that nothing has committed"),
            )
        })?;
        if !numbers.is_empty() {
            self.log_step(BlockStep::Drain { queue: queue.id, numbers });
        }
        Ok(())
    }

    pub fn lock_channel(&mut self, channel: Handle) -> TrapResult<Step<()>> {
        let queue = self.route(channel)?.queue;
        let holder = {
            let mut held = queue.holder.lock();
            let holder = *held;
            *held = holder.or(Some(self.lock_name()));
            holder
        };
        require!(self, holder != Some(self.lock_name()), Queue, Pipe::S, "locks a channel twice");
        if let Some((_, core)) = holder {
            self.steps.waits = Some(format!("waits for core {core} to unlock a channel"));
            return Ok(Step::Again);
        }
        self.progress.store();
        self.log_step(BlockStep::Lock(queue.id));
        Ok(Step::Done(()))
    }

    pub fn unlock_channel(&mut self, channel: Handle) -> TrapResult {
        let queue = self.route(channel)?.queue;
        let is_held = *queue.holder.lock() == Some(self.lock_name());
        require!(self, is_held, Queue, Pipe::S, "unlocks a channel that it has not locked");
        self.progress.store();
        self.log_step(BlockStep::Unlock(queue.id));
        *queue.holder.lock() = None;
        Ok(())
    }

    /// Where a buffer that is registered on a channel starts. The first is the HCCL buffer.
    pub fn channel_buffer(
        &self,
        channel: Handle,
        index: u32,
        is_remote: bool,
    ) -> TrapResult<Address> {
        let channel = self.route(channel)?.channel;
        let spans = channel.map(|channel| match is_remote {
            true => channel.remote_memories().into_iter().map(|memory| memory.1).collect(),
            false => channel.local_memories(),
        });
        let spans = spans.unwrap_or_default();
        let what = || format!("asks for buffer {index} of a channel that has {}", spans.len());
        spans.get(index as usize).map(|span| span.address()).ok_or_else(|| self.bad_operand(what()))
    }

    /// Waits until the low `bits` of a word are at least `least`. `peer` is who should see to that.
    pub fn wait_for_signal(
        &mut self,
        address: Address,
        least: u64,
        bits: u32,
        peer: Option<u32>,
    ) -> TrapResult<Step<()>> {
        require!(
            self,
            (1..=64).contains(&bits),
            Operand,
            Pipe::S,
            "waits on {bits} bits of a signal"
        );
        let (place, mask) = (self.gm_word(address, 8)?.place, u64::MAX >> (64 - bits));
        let value = value_of(&self.sample(place, 8)) & mask;
        if value < least {
            self.steps.waits = Some(match peer {
                Some(peer) => format!("waits for rank {peer} to enter a barrier"),
                None => {
                    let signal = self.describe(place.range(8));
                    format!("waits for the signal in {signal} to reach {least}, and it is {value}")
                }
            });
            return Ok(Step::Again);
        }
        self.progress.store();
        let word = self.launch.windows.span(place, 8).global();
        self.log_step(BlockStep::Await { word, least, mask });
        Ok(Step::Done(()))
    }
}
