//! The event loop's part for *members*: a member is one simulated rank in one item. It enters when the
//! items that it waits for have ended on its rank, and runs its queues once for each round.

use smallvec::SmallVec;

use super::queue::QueueRun;
use super::{Entries, EventLoop, QueueClock, RunOptions};
use crate::time::script::{RankScript, Script};
use crate::time::setup::{Seat, Setup};

/// Where a member's round ended: at the end of a queue, or of a transfer that ran beside it.
#[derive(Clone, Copy)]
pub(in crate::time) struct RoundEnd {
    pub round: u32,
    pub queue: u32,
    pub transfer: Option<u32>,
}

pub(in crate::time) struct Member<'a> {
    pub item: u32,
    pub seat: &'a Seat<'a>,
    /// `None` in a compute phase.
    pub script: Option<&'a Script<'a>>,
    /// When it entered, and the member whose end let it.
    pub start: f64,
    pub cause: Option<u32>,
    /// The latest time that any of its queues and transfers has ended at.
    pub end: f64,
    /// For each launch that has begun: what ended last, unless nothing took time.
    pub round_ends: Vec<Option<RoundEnd>>,
    /// How many tasks it has run. An empty transfer is none.
    pub tasks: u64,
    /// Where its shapes start in [`Outcome::bytes`](super::Outcome::bytes).
    pub first_shape: usize,
    first_step: u64,
    /// Where the channels of its item start.
    first_channel: u32,
    launches: u32,
    /// How many members it still waits for, and how many of its queues and transfers are running.
    awaited: u32,
    pub(super) running: u32,
    queues: SmallVec<[u32; 4]>,
}

impl<'a> Member<'a> {
    pub fn own(&self) -> Option<&'a RankScript<'a>> {
        Some(&self.script?.ranks[self.seat.listed as usize])
    }
}

/// The members of all items, in the order of the items and their seats.
pub(in crate::time) struct Members<'a> {
    pub all: Vec<Member<'a>>,
    /// For each item, and once more at the end: the index of its first member.
    firsts: Vec<u32>,
    /// How many steps, shapes and channels they have.
    pub(super) steps: u64,
    pub(super) shapes: usize,
    pub(super) channels: u32,
}

impl<'a> Members<'a> {
    pub(super) fn new(setup: &'a Setup<'a>, options: &RunOptions) -> Self {
        let mut members =
            Self { all: Vec::new(), firsts: vec![0], steps: 0, shapes: 0, channels: 0 };
        for (index, item) in setup.items.iter().enumerate() {
            let (placement, script) = (setup.placement(index), setup.script(index));
            let (launches, copies) =
                script.map_or((0, 0), |it| (it.sizes.launches(), it.sizes.copies));
            let launches = launches.min(options.most_launches);
            for seat in &placement.seats {
                let orbit = setup.orbits().ranks.locate(seat.rank).0;
                let awaited =
                    item.after.iter().filter(|&&it| setup.placement(it).seat_of(orbit).is_some());
                let is_late = options.entries == Entries::AsGiven;
                let start = if is_late { setup.topology.entry_time(seat.rank) } else { 0.0 };
                let member = Member {
                    item: index as u32,
                    seat,
                    script,
                    start,
                    cause: None,
                    end: start,
                    round_ends: Vec::new(),
                    tasks: 0,
                    first_shape: members.shapes,
                    first_step: members.steps,
                    first_channel: members.channels,
                    launches,
                    awaited: awaited.count() as u32,
                    running: 0,
                    queues: SmallVec::new(),
                };
                if let Some(own) = member.own() {
                    members.steps += own.steps * u64::from(launches * copies);
                    members.shapes += own.shapes.len();
                }
                members.all.push(member);
            }
            members.channels += copies * placement.channels;
            members.firsts.push(members.all.len() as u32);
        }
        members
    }

    pub fn of_item(&self, item: usize) -> &[Member<'a>] {
        &self.all[self.firsts[item] as usize..self.firsts[item + 1] as usize]
    }

    /// The member of an item for an orbit of the cluster's ranks.
    pub fn find(&self, setup: &Setup, item: usize, orbit: u32) -> Option<u32> {
        Some(self.firsts[item] + setup.placement(item).seat_of(orbit)?)
    }

    /// Those that wait for nothing.
    pub(super) fn roots(&self) -> Vec<u32> {
        (0..).zip(&self.all).filter(|(_, it)| it.awaited == 0).map(|(index, _)| index).collect()
    }

    /// One of a member's queues in a round. `None` in a compute phase.
    pub fn queue(&self, index: u32, round: u32, nth: u32) -> Option<QueueRun<'a>> {
        let member = &self.all[index as usize];
        let (script, own, seat) = (member.script?, member.own()?, member.seat);
        let (queue, copy) = (&own.queues[nth as usize], (round % script.sizes.copies) as usize);
        Some(QueueRun {
            ops: &queue.ops,
            script,
            own,
            seat,
            legs: &seat.legs[copy * own.legs.len()..][..own.legs.len()],
            bytes: script.sizes.table(round, seat.shift, own),
            first_step: member.first_step + u64::from(round) * own.steps + queue.first_op,
            item: member.item,
            member: index,
            nth,
            round,
        })
    }
}

impl EventLoop<'_> {
    pub(super) fn enter(&mut self, index: u32) {
        let member = &mut self.members.all[index as usize];
        member.end = member.start + self.delays[member.item as usize];
        self.next_launch(index);
    }

    /// Notes the end of a queue, or of one of its transfers with a done flag.
    pub(super) fn retire(&mut self, queue: u32, transfer: Option<u32>, time: f64) {
        let QueueClock { run, tasks, .. } = &mut self.queues[queue as usize];
        let (index, member) = (run.member, &mut self.members.all[run.member as usize]);
        if let Some(last) = member.round_ends.last_mut().filter(|_| time > member.end) {
            (member.end, *last) =
                (time, Some(RoundEnd { round: run.round, queue: run.nth, transfer }));
        }
        member.tasks += std::mem::take(tasks);
        member.running -= 1;
        if member.running == 0 {
            self.vacant_queues.extend(member.queues.drain(..));
            self.next_launch(index);
        }
    }

    /// Starts a member's queues anew, or ends the member.
    fn next_launch(&mut self, index: u32) {
        let member = &mut self.members.all[index as usize];
        let launch = member.round_ends.len() as u32;
        let own = member.own().filter(|own| launch < member.launches && !own.queues.is_empty());
        let (Some(own), Some(script)) = (own, member.script) else { return self.leave(index) };
        let (copies, queues) = (script.sizes.copies, own.queues.len() as u32);
        member.round_ends.push(None);
        (member.running, member.tasks) = (copies * queues, member.tasks + own.flag_steps);
        let Member { end: time, first_channel, first_shape, .. } = *member;
        let channels = self.setup.placement(member.item as usize).channels;
        for (copy, nth) in
            (0..copies).flat_map(|copy| (0..queues).map(move |nth| (copy, nth))).rev()
        {
            let Some(run) = self.members.queue(index, launch * copies + copy, nth) else {
                continue;
            };
            let channels = first_channel + copy * channels;
            let clock = QueueClock {
                run,
                time,
                next: 0,
                channels,
                first_shape,
                tasks: 0,
                next_train: 0,
                alone_until: 0.0,
                streaming: None,
            };
            let id = self.vacant_queues.pop().unwrap_or(self.queues.len() as u32);
            match self.queues.get_mut(id as usize) {
                Some(vacant) => *vacant = clock,
                None => self.queues.push(clock),
            }
            self.members.all[index as usize].queues.push(id);
            self.runnable.push(id);
        }
    }

    /// Lets the members enter that waited only for this one.
    fn leave(&mut self, index: u32) {
        let Member { item, seat, end, .. } = self.members.all[index as usize];
        let orbit = self.setup.orbits().ranks.locate(seat.rank).0;
        for &later in &self.followers[item as usize] {
            let Some(next) = self.members.find(self.setup, later, orbit) else { continue };
            let follower = &mut self.members.all[next as usize];
            if end >= follower.start {
                (follower.start, follower.cause) = (end, Some(index));
            }
            follower.awaited -= 1;
            if follower.awaited == 0 {
                self.entering.push(next);
            }
        }
    }
}
