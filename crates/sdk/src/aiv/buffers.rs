//! The layout of UB: plain buffers, and queues, whose buffers pass from one pipe to another.

use std::collections::VecDeque;
use std::ops::Range;

use hcclang_recording::event::{CoreFault, Pipe};

use super::block::Block;
use super::pipes::Completed;
use super::trap::{TrapResult, require};
use super::ub::ALIGNMENT;
use crate::abi::Address;

/// More than any kernel needs. It keeps the arithmetic on sizes in range.
const MAX_BYTES: u64 = 1 << 32;
const MAX_BUFFERS: u32 = 64;

#[derive(Default)]
pub struct Buffers {
    /// The end of each buffer, as an offset in UB, ascending.
    ends: Vec<u64>,
    queues: Vec<BufferQueue>,
    /// The buffers that are `__ubuf__` variables: each one's declaration, and its addresses. Ascending.
    variables: Vec<(Address, Range<Address>)>,
}

struct BufferQueue {
    producer: Pipe,
    consumer: Pipe,
    depth: usize,
    buffers: Vec<Address>,
    /// Each with what its next user must wait for.
    free: VecDeque<(Address, Completed)>,
    queued: VecDeque<(Address, Completed)>,
}

impl Buffers {
    pub fn is_variable(&self, address: Address) -> bool {
        self.variables.iter().any(|variable| variable.1.contains(&address))
    }

    /// The offsets of the buffer that holds an offset.
    pub fn around(&self, offset: u64) -> Option<Range<u64>> {
        let nth = self.ends.partition_point(|&end| end <= offset);
        Some(nth.checked_sub(1).map_or(0, |before| self.ends[before])..*self.ends.get(nth)?)
    }

    /// Whether a buffer of some queue starts in a range.
    pub fn has_queue_in(&self, range: Range<Address>) -> bool {
        self.queues.iter().flat_map(|queue| &queue.buffers).any(|start| range.contains(start))
    }
}

impl Block {
    pub fn new_buffer(&mut self, bytes: u64) -> TrapResult<Address> {
        require!(self, bytes < MAX_BYTES, Operand, Pipe::S, "asks for {bytes} bytes of UB");
        let start = self.buffers.ends.last().copied().unwrap_or(0);
        self.buffers.ends.push(start + bytes.next_multiple_of(ALIGNMENT));
        Ok(self.ub.start() + start)
    }

    pub fn variable(&mut self, declaration: Address, bytes: u64) -> TrapResult<Address> {
        if let Some(known) = self.buffers.variables.iter().find(|it| it.0 == declaration) {
            return Ok(known.1.start);
        }
        let start = self.new_buffer(bytes)?;
        self.buffers
            .variables
            .push((declaration, start..start + bytes.next_multiple_of(ALIGNMENT)));
        Ok(start)
    }

    pub fn new_queue(
        &mut self,
        [from, to]: [u32; 2],
        depth: u32,
        buffers: u32,
        bytes: u64,
    ) -> TrapResult<u32> {
        let is_allowed = (1..=MAX_BUFFERS).contains(&buffers);
        require!(self, is_allowed, Queue, Pipe::S, "asks for a queue of {buffers} buffers");
        let (producer, consumer) = (self.pipe(from)?, self.pipe(to)?);
        let buffers: Vec<_> =
            (0..buffers).map(|_| self.new_buffer(bytes)).collect::<Result<_, _>>()?;
        self.buffers.queues.push(BufferQueue {
            producer,
            consumer,
            depth: depth.max(1) as usize,
            free: buffers.iter().map(|&buffer| (buffer, Completed::default())).collect(),
            buffers,
            queued: VecDeque::new(),
        });
        Ok(self.buffers.queues.len() as u32)
    }

    pub fn reset_buffers(&mut self) {
        self.drain_pipes();
        let kept = self.buffers.variables.last().map_or(0, |it| it.1.end - self.ub.start());
        self.buffers.ends.retain(|&end| end <= kept);
        self.buffers.queues.clear();
    }

    /// Applies a change to a queue. It may give a reason why it is not allowed.
    fn change_queue<T>(
        &mut self,
        number: u32,
        change: impl FnOnce(&mut BufferQueue, &mut super::pipes::Pipes) -> Result<T, &'static str>,
    ) -> TrapResult<T> {
        let queue = self.buffers.queues.get_mut((number as usize).wrapping_sub(1));
        queue
            .ok_or("uses a queue that InitBuffer has given no buffers")
            .and_then(|queue| change(queue, &mut self.pipes))
            .map_err(|what| self.trap(CoreFault::Queue, Pipe::S, what.to_owned()))
    }

    pub fn alloc_tensor(&mut self, queue: u32) -> TrapResult<Address> {
        self.change_queue(queue, |queue, pipes| {
            let free = queue.free.pop_front();
            let (buffer, used) = free.ok_or("allocates from a queue that has no free buffer")?;
            pipes.wait(queue.producer, used);
            Ok(buffer)
        })
    }

    pub fn enqueue(&mut self, queue: u32, buffer: Address) -> TrapResult {
        self.change_queue(queue, |queue, pipes| {
            if !queue.is_taken(buffer) {
                return Err("enqueues a tensor that it has not allocated from this queue");
            }
            if queue.queued.len() >= queue.depth {
                return Err("enqueues more tensors than the depth of the queue");
            }
            queue.queued.push_back((buffer, pipes.after(queue.producer)));
            Ok(())
        })
    }

    pub fn dequeue(&mut self, queue: u32) -> TrapResult<Address> {
        self.change_queue(queue, |queue, pipes| {
            let (buffer, filled) =
                queue.queued.pop_front().ok_or("dequeues from an empty queue")?;
            pipes.wait(queue.consumer, filled);
            Ok(buffer)
        })
    }

    pub fn free_tensor(&mut self, queue: u32, buffer: Address) -> TrapResult {
        self.change_queue(queue, |queue, pipes| {
            if !queue.is_taken(buffer) {
                return Err("frees a tensor that it does not hold from this queue");
            }
            queue.free.push_back((buffer, pipes.after(queue.consumer)));
            Ok(())
        })
    }
}

impl BufferQueue {
    /// Whether it is one of the queue's buffers, and the kernel's code holds it.
    fn is_taken(&self, buffer: Address) -> bool {
        let mut idle = self.free.iter().chain(&self.queued);
        self.buffers.contains(&buffer) && idle.all(|other| other.0 != buffer)
    }
}
