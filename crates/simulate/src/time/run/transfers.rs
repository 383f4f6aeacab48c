//! The event loop's part for transfers: their stages, their flows, and their order in a lane.

use super::journal::Record;
use super::queue::{Lane, QueueRun, TransferEnd};
use super::trains::TRAIN;
use super::{EventLoop, StepResult};
use crate::time::Breakdown;
use crate::time::network::{FlowEnd, INSTANT};
use crate::time::script::{NO_CHANNEL, Op, Shape};

/// Set in the token of a flow that is work in a rank's memory.
const IN_MEMORY: u32 = 1 << 31;

/// A pass that takes less than this factor over its core's time was limited by the core.
const CORE_BOUND: f64 = 1.02;

/// A transfer whose flows are in the network.
#[derive(Clone, Copy)]
pub(super) struct ActiveTransfer {
    queue: u32,
    op: u32,
    shape: u32,
    /// How many of its stages have started, and how many flows of the last have not ended.
    stages_started: u32,
    flows: u32,
    bytes: u64,
    /// When its queue reached it, or when it could start.
    start: f64,
    /// Up to the start of its current stage's last flow.
    so_far: TransferEnd,
    is_streamed: bool,
    /// Whether it went otherwise than [`QueueRun::run_alone`] says.
    needs_record: bool,
    limit: Option<u32>,
    /// Whether it has a place in its lane. It keeps that until its first stage has ended.
    is_in_lane: bool,
    /// The next transfer's token, and when that could move its first byte if the lane were free.
    follower: Option<(u32, f64)>,
}

impl<'a> EventLoop<'a> {
    /// Starts a transfer. Returns when its queue goes on, unless that must wait for the network.
    #[inline]
    pub(super) fn issue(
        &mut self,
        id: u32,
        op: u32,
        done: u32,
        start: f64,
    ) -> StepResult<Option<f64>> {
        let queue = &mut self.queues[id as usize];
        let Some((number, bytes)) = queue.run.transfer(op) else {
            self.signal_done(id, done, start);
            return Ok(Some(start));
        };
        let is_exclusive = queue.run.seat.is_exclusive[number as usize];
        if !is_exclusive && op >= queue.next_train && self.reserve_train(id, op, number, start) {
            return Ok(None);
        }
        let queue = &mut self.queues[id as usize];
        let shape = queue.run.shape(number);
        queue.tasks += 1;
        self.bytes[queue.first_shape + number as usize] += bytes as f64;
        let is_streamed = std::mem::replace(&mut queue.streaming, shape.stream) == shape.stream
            && shape.stream.is_some()
            && queue.run.script.cores.is_none();
        if is_streamed {
            self.journal.mark(queue.run.step_number(op));
        }
        if is_exclusive || start < queue.alone_until {
            let end = queue.run.run_alone(shape, bytes, start, is_streamed, self.costs).time;
            if is_exclusive || end <= queue.alone_until {
                self.show(id, op, bytes, [start, end]);
                return Ok(Some(end));
            }
        }
        self.issue_to_network(id, op, (number, bytes), start, is_streamed)
    }

    fn issue_to_network(
        &mut self,
        id: u32,
        op: u32,
        (number, bytes): (u32, u64),
        start: f64,
        is_streamed: bool,
    ) -> StepResult<Option<f64>> {
        self.queues[id as usize].next = op + 1;
        let run = &self.queues[id as usize].run;
        let (shape, is_on_core) = (run.shape(number), run.script.cores.is_some());
        if let Some(leg) = shape.legs.clone().find(|&leg| !run.legs[leg as usize].exists) {
            let ends = run.seat.ends(run.script, run.own.legs[leg as usize]);
            return Err(self.no_path(run, op, ends, shape.model.transfer.layer));
        }
        let so_far = match is_on_core {
            true => TransferEnd { time: start, spent: Breakdown::default(), is_held: false },
            false => run.issue(shape, bytes, start, self.costs),
        };
        let active = ActiveTransfer {
            queue: id,
            op,
            shape: number,
            stages_started: 0,
            flows: 0,
            bytes,
            start,
            so_far,
            is_streamed,
            needs_record: !shape.is_simple && !is_on_core,
            limit: None,
            is_in_lane: false,
            follower: None,
        };
        let token = self.vacant_tokens.pop().unwrap_or(self.active.len() as u32);
        match self.active.get_mut(token as usize) {
            Some(vacant) => *vacant = active,
            None => self.active.push(active),
        }
        if !shape.blocks_queue {
            self.members.all[run.member as usize].running += 1;
        }
        let may_queue_up = !is_on_core && (!shape.blocks_queue || !self.lanes.is_empty());
        let lane = if may_queue_up { run.lane(shape) } else { None };
        if !lane.is_some_and(|lane| self.join_lane(token, lane, shape)) {
            self.proceed(token);
        }
        Ok((!shape.blocks_queue).then_some(so_far.time))
    }

    /// Returns whether another transfer is ahead.
    fn join_lane(&mut self, token: u32, lane: Lane, shape: &Shape) -> bool {
        let active = &mut self.active[token as usize];
        active.is_in_lane = true;
        let Some(ahead) = self.lanes.insert((active.queue, lane), token) else { return false };
        let run = &self.queues[active.queue as usize].run;
        let stage = &run.own.stages_of(shape)[0];
        let ready =
            active.so_far.time + stage.latency.max(run.legs[shape.legs.start as usize].latency);
        self.active[ahead as usize].follower = Some((token, ready));
        true
    }

    /// Starts a transfer's next stage, or completes the transfer.
    fn proceed(&mut self, token: u32) {
        let active = &mut self.active[token as usize];
        let (run, bytes) = (&self.queues[active.queue as usize].run, active.bytes);
        let stages = run.own.stages_of(run.shape(active.shape));
        for stage in &stages[active.stages_started as usize..] {
            active.stages_started += 1;
            let mut longest = if active.is_streamed { 0.0 } else { stage.latency };
            for leg in &run.legs[stage.moves.start as usize..stage.moves.end as usize] {
                let lead = match run.script.cores {
                    Some(_) => leg.latency,
                    None => QueueRun::lead_time(leg, bytes, active.is_streamed, self.costs),
                };
                self.network.add(
                    active.so_far.time + lead,
                    leg.path,
                    bytes as f64 * leg.amount,
                    token,
                );
                (longest, active.flows) = (longest.max(lead), active.flows + 1);
            }
            active.so_far.time += longest;
            active.so_far.spent.latency += longest;
            if let Some(leg) = stage.work.map(|leg| &run.legs[leg as usize]) {
                self.network.add(
                    active.so_far.time,
                    leg.path,
                    bytes as f64 * leg.amount,
                    token | IN_MEMORY,
                );
                active.flows += 1;
            }
            if active.flows > 0 {
                active.is_streamed = false;
                return;
            }
        }
        self.complete(token);
    }

    pub(super) fn end_flow(&mut self, FlowEnd { time, token, contention }: FlowEnd) {
        if token & TRAIN != 0 {
            return self.end_reservation(token & !TRAIN, time);
        }
        let (token, is_in_memory) = (token & !IN_MEMORY, token & IN_MEMORY != 0);
        let active = &mut self.active[token as usize];
        let run = &self.queues[active.queue as usize].run;
        if let Some((resource, seconds)) = contention {
            active.needs_record = true;
            *self.lost.entry((run.item, resource)).or_default() += seconds;
        }
        if !is_in_memory {
            active.limit = contention.map(|(resource, _)| resource);
        }
        active.flows -= 1;
        if active.flows > 0 {
            return;
        }
        let shape = run.shape(active.shape);
        let stage = &run.own.stages_of(shape)[active.stages_started as usize - 1];
        let (moving, so_far) = (time - active.so_far.time, &mut active.so_far);
        *if stage.is_on_wire { &mut so_far.spent.wire } else { &mut so_far.spent.local } += moving;
        (so_far.time, so_far.is_held) = (time, so_far.is_held || stage.is_on_wire && is_in_memory);
        if run.script.cores.is_some() {
            // Each pass is a step of the critical path.
            let on_core = active.bytes as f64 / run.legs[stage.moves.start as usize].bandwidth;
            so_far.is_held = moving < CORE_BOUND * on_core;
            self.journal.record(active.record(run, false));
            (active.so_far.spent, active.needs_record) = (Breakdown::default(), false);
        } else if std::mem::take(&mut active.is_in_lane) {
            match (active.follower, run.lane(shape)) {
                (Some(follower), _) => self.release(follower, token),
                (None, Some(lane)) => _ = self.lanes.remove(&(active.queue, lane)),
                (None, None) => {}
            }
        }
        self.proceed(token);
    }

    /// Starts a transfer that has waited in its lane for the one `ahead`.
    fn release(&mut self, (token, ready): (u32, f64), ahead: u32) {
        let ahead = self.active[ahead as usize];
        let (run, now) = (&self.queues[ahead.queue as usize].run, ahead.so_far.time);
        if now > ready * INSTANT {
            let active = &mut self.active[token as usize];
            self.journal.record(ahead.record(run, true));
            self.journal.mark(run.step_number(active.op));
            active.so_far = TransferEnd { time: now, spent: Breakdown::default(), is_held: false };
            (active.start, active.is_streamed, active.needs_record) = (now, true, true);
        }
        self.proceed(token);
    }

    fn complete(&mut self, token: u32) {
        let active = &self.active[token as usize];
        let ActiveTransfer {
            queue: id, op, bytes, start, so_far: TransferEnd { time, .. }, ..
        } = *active;
        let queue = &mut self.queues[id as usize];
        if active.needs_record {
            self.journal.record(active.record(&queue.run, false));
        }
        let blocks_queue = queue.run.shape(active.shape).blocks_queue;
        self.vacant_tokens.push(token);
        match queue.run.ops[op as usize] {
            Op::Transfer { done, .. } if !blocks_queue => {
                self.show(id, op, bytes, [start, time]);
                self.signal_done(id, done, time);
                self.retire(id, Some(op), time);
            }
            _ => {
                queue.time = time;
                self.runnable.push(id);
                self.show(id, op, bytes, [start, time]);
            }
        }
    }

    #[inline]
    fn signal_done(&mut self, id: u32, channel: u32, time: f64) {
        if channel != NO_CHANNEL {
            let queue = &self.queues[id as usize];
            let (seat, latency) = (queue.run.seat, queue.run.done_latency());
            self.signal(queue.channels + seat.first_channel, channel, time + latency);
        }
    }
}

impl ActiveTransfer {
    fn record(&self, run: &QueueRun, is_first_stage: bool) -> Record {
        Record {
            step: run.step_number(self.op),
            end: self.so_far,
            limit: self.limit,
            is_first_stage,
        }
    }
}
