//! The event loop's part for *trains*: consecutive transfers of one shape, such as the slices of a
//! strided transfer.
//!
//! A train reserves its resources for as long as it would take alone. When the reservation ends, the
//! transfers that fit before that time are run without events. If another flow has cut it short, the
//! rest go through the network one by one. So a train changes no time.

use super::EventLoop;
use crate::time::script::Op;

/// Set in the token of a reservation, whose other bits are its queue.
pub(super) const TRAIN: u32 = 1 << 30;

/// A shorter train would save nothing. A longer one would be cut short too often.
const LENGTHS: [usize; 2] = [4, 64];

impl EventLoop<'_> {
    /// Makes a reservation if a train starts at this transfer. The queue then waits for its end.
    pub(super) fn reserve_train(&mut self, id: u32, op: u32, number: u32, start: f64) -> bool {
        let queue = &mut self.queues[id as usize];
        let (run, shape) = (&queue.run, queue.run.shape(number));
        let is_alike = |op: &&Op| matches!(op, Op::Transfer { shape, .. } if *shape == number);
        let length = run.ops[op as usize..].iter().take(LENGTHS[1]).take_while(is_alike).count();
        queue.next_train = op + length as u32;
        let legs = &run.legs[shape.legs.start as usize..shape.legs.end as usize];
        let can_run_alone =
            || shape.is_simple && shape.blocks_queue && legs.iter().all(|leg| leg.exists);
        if length < LENGTHS[0] || !self.lanes.is_empty() || !can_run_alone() {
            return false;
        }
        let (mut end, mut is_streamed) =
            (start, shape.stream.is_some() && queue.streaming == shape.stream);
        for (_, bytes) in (op..queue.next_train).filter_map(|op| run.transfer(op)) {
            end = run.run_alone(shape, bytes, end, is_streamed, self.costs).time;
            is_streamed = shape.stream.is_some();
        }
        let path = legs[0].path.through(legs[legs.len() - 1].path);
        self.network.reserve([start, end], path, id | TRAIN);
        (queue.time, queue.next) = (start, op);
        true
    }

    pub(super) fn end_reservation(&mut self, id: u32, time: f64) {
        self.queues[id as usize].alone_until = time;
        self.runnable.push(id);
    }
}
