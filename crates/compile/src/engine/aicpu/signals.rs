//! Sends any number of signals through the two plain flags that a channel has in each direction.
//!
//! The signals in one direction alternate between the flags, so each must follow the wait for the
//! last but one. Any signal that the peer posts after that wait acknowledges it. Where the
//! algorithm has none in time, the peer posts an explicit acknowledgement, which takes a flag like
//! any other signal.
//!
//! If both flags were unacknowledged in both directions, neither end could post again. So a signal
//! that would cause this first waits for the peer's older signal, and acknowledges it.
//!
//! Where one shift swaps the two ends, both directions are one, and the ends post in step. Each signal
//! but the last then acknowledges the peer's previous one, so none needs an explicit acknowledgement.

use hcclang_ir::aicpu::CHANNEL_FLAGS;
use rustc_hash::FxHashMap;

use super::timeline::ChannelDirection;
use crate::graph::NodeId;
use crate::orbits::Image;
use crate::queues::{QueueId, QueueRole};
use crate::sync::{QueuePoint, SyncBuilder};
use crate::task::NONE;

const WINDOW: usize = CHANNEL_FLAGS as usize;
/// A direction with more signals than this gets an *inbox*: a queue that waits for each as it
/// arrives. Otherwise a busy consumer would delay the acknowledgements, and so the sender.
const FEW_SIGNALS: usize = 3;

/// An index into [`SignalAllocator::all`].
pub type SignalId = u32;

struct ChannelSignal {
    direction: ChannelDirection,
    post: NodeId,
    time: u64,
    flag: u32,
    /// The signal that had its flag before.
    follows: Option<SignalId>,
    wait: Option<NodeId>,
    /// A signal that was posted after that wait, in the other direction.
    acknowledged_by: Option<SignalId>,
}

#[derive(Default)]
struct DirectionState {
    /// When the algorithm's own signals are sent, ascending, and how many have been.
    times: Vec<u64>,
    sent: usize,
    /// The signals posted so far, explicit acknowledgements included.
    posted: Vec<SignalId>,
}

impl DirectionState {
    /// The signal whose flag the next one takes.
    fn oldest(&self) -> Option<SignalId> {
        Some(self.posted[self.posted.len().checked_sub(WINDOW)?])
    }

    fn remaining(&self) -> usize {
        self.times.len() - self.sent
    }
}

pub struct SignalAllocator<'a> {
    pub builder: SyncBuilder<'a>,
    all: Vec<ChannelSignal>,
    directions: FxHashMap<ChannelDirection, DirectionState>,
    /// The edges between ranks, each with its flag.
    flags: Vec<(u32, u32)>,
}

impl<'a> SignalAllocator<'a> {
    /// `sends` has the direction and the time of every signal that will be sent, in order.
    pub fn new(
        builder: SyncBuilder<'a>,
        sends: impl Iterator<Item = (ChannelDirection, u64)>,
    ) -> Self {
        let mut directions = FxHashMap::<ChannelDirection, DirectionState>::default();
        for (direction, time) in sends {
            directions.entry(direction).or_default().times.push(time);
            directions.entry(direction.reversed(&builder.graph.orbits)).or_default();
        }
        Self { builder, all: Vec::new(), directions, flags: Vec::new() }
    }

    /// Posts the next of the algorithm's signals, once `after` is done. If that is a transfer of the
    /// same channel and another signal is queued behind it already, that one serves.
    pub fn send(&mut self, direction: ChannelDirection, after: NodeId, now: u64) -> SignalId {
        let is_on_channel = self.builder.graph.node(after).queue == self.queue(direction);
        let traffic = self.directions.entry(direction).or_default();
        traffic.sent += 1;
        let behind = traffic.posted.partition_point(|&id| self.all[id as usize].post < after);
        let queued = traffic.posted.get(behind).copied().filter(|_| is_on_channel);
        queued.unwrap_or_else(|| self.post(direction, Some(after), None, now))
    }

    /// Acknowledges a signal that has just arrived, if its flag is needed again before the
    /// algorithm itself answers.
    pub fn arrive(&mut self, id: SignalId) {
        let ChannelSignal { direction, time, acknowledged_by, .. } = self.all[id as usize];
        if let Some(inbox) = self.inbox(direction) {
            self.take(id, inbox);
        }
        let (own, back) =
            (&self.directions[&direction], &self.directions[&self.reversed(direction)]);
        let Some(later) = own.posted.iter().rev().take(WINDOW).position(|&other| other == id)
        else {
            return;
        };
        let Some(&needed) = own.times.get(own.sent + WINDOW - 1 - later) else { return };
        let is_answered = back.times.get(back.sent).is_some_and(|&answer| answer < needed);
        if acknowledged_by.is_none() && !is_answered && self.reversed(direction) != direction {
            self.post(self.reversed(direction), None, Some(id), time);
        }
    }

    /// The node that waits for a signal. If there is none yet, it is added to the direction's
    /// inbox, or else to `queue`.
    pub fn take(&mut self, id: SignalId, queue: QueueId) -> NodeId {
        let ChannelSignal { direction, post, flag, follows, wait, .. } = self.all[id as usize];
        if let Some(wait) = wait {
            return wait;
        }
        let queue = self.inbox(direction).unwrap_or(queue);
        // It must not be waiting already while the flag's last signal is still to be taken.
        let previous_wait = follows.and_then(|last| self.all[last as usize].wait);
        let mut previous_wait = Vec::from_iter(previous_wait.map(Image::from));
        self.builder.drop_implied(queue, &mut previous_wait);
        let graph = &mut self.builder.graph;
        let ranks = [graph.orbits.representative(direction.to); 2];
        let post = Image { id: post, shift: graph.orbits.shift_from(direction.to) };
        if !previous_wait.is_empty() {
            graph.push(queue, NONE, ranks, &previous_wait, None);
        }
        self.flags.push((graph.edges.len() as u32, flag));
        let wait = graph.push(queue, NONE, ranks, &[post], Some(post));
        *self.all[id as usize].wait.insert(wait)
    }

    /// Waits for the signals that nothing needed, and gives the flag of each edge between ranks.
    pub fn finish(mut self) -> (SyncBuilder<'a>, Vec<(u32, u32)>) {
        for id in 0..self.all.len() as SignalId {
            self.take_on_channel(id);
        }
        (self.builder, self.flags)
    }

    fn reversed(&self, direction: ChannelDirection) -> ChannelDirection {
        direction.reversed(&self.builder.graph.orbits)
    }

    fn queue(&mut self, direction: ChannelDirection) -> QueueId {
        self.builder.queues.get(
            direction.from,
            QueueRole::Channel { peer: direction.to, number: direction.channel },
        )
    }

    fn inbox(&mut self, direction: ChannelDirection) -> Option<QueueId> {
        let ChannelDirection { from: rank, to: peer, channel } = self.reversed(direction);
        let role = QueueRole::Inbox { peer, number: channel };
        let is_busy = self.directions[&direction].times.len() > FEW_SIGNALS;
        is_busy.then(|| self.builder.queues.get_own(rank, role)).flatten()
    }

    /// As `take`, for the queue that posts the answers.
    fn take_on_channel(&mut self, id: SignalId) -> NodeId {
        let ChannelSignal { direction, wait, .. } = self.all[id as usize];
        wait.unwrap_or_else(|| {
            let queue = self.queue(self.reversed(direction));
            self.take(id, queue)
        })
    }

    fn post(
        &mut self,
        direction: ChannelDirection,
        after: Option<NodeId>,
        answers: Option<SignalId>,
        now: u64,
    ) -> SignalId {
        let queue = self.queue(direction);
        let after = after.map(Image::from);
        let mut wanted = Vec::from_iter(after);
        let mut needed = Vec::from_iter(answers);
        let follows = self.directions[&direction].oldest();
        if let Some(last) = follows.filter(|&last| !self.is_known_taken(last, queue, after)) {
            let answer = self.all[last as usize].acknowledged_by;
            let answer = answer
                .unwrap_or_else(|| self.post(self.reversed(direction), None, Some(last), now));
            wanted.push(self.take(answer, queue).into());
            needed.push(answer);
        }

        let id = self.all.len() as SignalId;
        for other in self.to_acknowledge(direction, &needed, now) {
            wanted.push(self.take(other, queue).into());
            self.all[other as usize].acknowledged_by = Some(id);
        }
        self.builder.drop_implied(queue, &mut wanted);
        let post = self.builder.graph.push(queue, NONE, [direction.from; 2], &wanted, after);
        self.builder.require_entry(QueuePoint { node: post, after_task: true }, direction.to);
        let posted = &mut self.directions.entry(direction).or_default().posted;
        let flag = direction.channel * CHANNEL_FLAGS + (posted.len() % WINDOW) as u32;
        posted.push(id);
        let (wait, acknowledged_by) = (None, None);
        self.all.push(ChannelSignal {
            direction,
            post,
            time: now,
            flag,
            follows,
            wait,
            acknowledged_by,
        });
        id
    }

    /// Whether the wait for a signal precedes the queue's next node anyway.
    fn is_known_taken(&mut self, id: SignalId, queue: QueueId, after: Option<Image>) -> bool {
        let ChannelSignal { direction, wait: Some(wait), .. } = self.all[id as usize] else {
            return false;
        };
        let wait = Image { id: wait, shift: self.builder.graph.orbits.shift_to(direction.to) };
        let mut wanted = Vec::from_iter(after.into_iter().chain([wait]));
        self.builder.graph.drop_implied(queue, &mut wanted);
        !wanted.contains(&wait)
    }

    /// The peer's signals that the next signal in this direction acknowledges: those that it is
    /// `needed` to follow, those that have arrived and cannot be left to a later signal, and any
    /// that would cause a deadlock.
    fn to_acknowledge(
        &self,
        direction: ChannelDirection,
        needed: &[SignalId],
        now: u64,
    ) -> Vec<SignalId> {
        let (own, back) =
            (&self.directions[&direction], &self.directions[&self.reversed(direction)]);
        let is_open = |id: SignalId| self.all[id as usize].acknowledged_by.is_none();
        let next_oldest = own.posted.len().checked_sub(WINDOW - 1).map(|nth| own.posted[nth]);
        let could_deadlock =
            own.remaining() + back.remaining() > 0 && next_oldest.is_some_and(is_open);
        let is_in_step = self.reversed(direction) == direction;
        let latest = back.posted.iter().rev().take(WINDOW).enumerate();
        let chosen = latest.rev().filter(|&(later, &id)| {
            let reused = back.times.get(back.sent + WINDOW - 1 - later);
            let is_last_chance = |at: &u64| own.times.get(own.sent).is_none_or(|next| next >= at);
            let is_due = reused.is_some_and(is_last_chance) && self.all[id as usize].time < now;
            is_open(id)
                && (is_due
                    || needed.contains(&id)
                    || (could_deadlock && (is_in_step || later + 1 == WINDOW)))
        });
        chosen.map(|(_, &id)| id).collect()
    }
}
