//! Turns the transfers between hosts into messages.
//!
//! A proved Plan computes what any one of its interleavings does. So this takes its transfers in one
//! such order, forgets its flags, and keeps only the order of accesses that conflict. What crosses
//! hosts becomes a send and a receive by the two owners of the memory, whether it was a read or a
//! write, and a fold is made on the host of its destination.
//!
//! All work gets the earliest *stage* that those conflicts allow. In each, a rank finishes the
//! messages that are due, awaits its neighbours, moves bytes on its own host, and starts messages.
//! It only ever waits for what was done or started in an earlier stage, so nothing can deadlock.

use std::collections::BTreeMap;
use std::ops::Range;

use hcclang_ir::{BufferId, Counts, IntervalMap, Piece, Place, Plan, Rank, Transfer};
use rustc_hash::FxHashMap;

use super::schedule::{Itinerary, Turn, Wave};

type Stage = u32;
const NONE: u32 = u32::MAX;

/// A copy between hosts. A destination past its rank's slots is room that is made for this alone.
#[derive(Debug, Clone, Copy)]
pub struct Message {
    pub piece: Piece,
    pub src: Place,
    pub dst: Place,
}

/// A move, or one end of a message.
struct Work {
    rank: Rank,
    stage: Stage,
    /// For a message: the first stage that needs it finished.
    due: Option<Stage>,
}

impl Work {
    /// The announcement that tells of its end.
    fn wave(&self) -> Wave {
        self.due.map_or(2 * self.stage + 1, |due| 2 * due)
    }
}

/// The last write to an interval, and the head of the list of reads since.
#[derive(Clone, Copy)]
struct Cell {
    writer: u32,
    readers: u32,
}

struct Buffer {
    cells: IntervalMap<Cell>,
    /// Two tenants of a slot lay their units out differently, so each conflicts with all of the other.
    tenant: Option<(u32, u64)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    Read,
    Write,
}

/// The parts of a stage, in order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    Finish,
    Finished,
    Await,
    Move,
    Moved,
    Send,
    Receive,
}

struct Lowering<'a> {
    plan: &'a Plan,
    own: Rank,
    hosts: &'a [u32],
    work: Vec<Work>,
    buffers: FxHashMap<(Rank, BufferId), Buffer>,
    /// The links of the lists of reads: some work, and the next link.
    readers: Vec<(u32, u32)>,
    /// By rank: how many messages it has made room for.
    landings: Vec<u32>,
    /// A rank, its stage, and a neighbour's work that it needs by then.
    needs: Vec<(Rank, Stage, u32)>,
    /// The own rank's work.
    turns: Vec<(u32, Phase, Turn)>,
    needs_windows: bool,
}

/// One rank's part, given all transfers in an order that the Plan allows, and each rank's host.
pub fn lower(plan: &Plan, order: &[(Rank, &Transfer)], own: Rank, hosts: &[u32]) -> Itinerary {
    let (work, buffers, readers, needs, turns) = Default::default();
    let landings = vec![0; hosts.len()];
    let mut lowering = Lowering {
        plan,
        own,
        hosts,
        work,
        buffers,
        readers,
        landings,
        needs,
        turns,
        needs_windows: false,
    };
    order.iter().for_each(|&(rank, transfer)| lowering.transfer(rank, transfer));
    lowering.finish()
}

impl Lowering<'_> {
    fn transfer(&mut self, rank: Rank, transfer: &Transfer) {
        let Transfer { piece, dst, .. } = *transfer;
        let hosts = self.hosts;
        let is_near = |rank: Rank| hosts[rank as usize] == hosts[dst.rank as usize];
        match transfer.sources[..] {
            _ if piece.width() == 0 => {}
            [src] if !is_near(src.rank) => self.message(Message { piece, src, dst }),
            _ => {
                let rank = if is_near(rank) { rank } else { dst.rank };
                let mut transfer = transfer.clone();
                for src in transfer.sources.iter_mut().filter(|src| !is_near(src.rank)) {
                    let slots = self.plan.ranks[rank as usize].slots.len() as u32;
                    let buffer = BufferId::slot(slots + self.landings[rank as usize]);
                    self.landings[rank as usize] += 1;
                    let dst = Place { rank, buffer, at: 0 };
                    self.message(Message { piece, src: std::mem::replace(src, dst), dst });
                }
                self.local(rank, transfer);
            }
        }
    }

    fn message(&mut self, message: Message) {
        let Message { piece, src, dst } = message;
        let ends = [(src, Access::Read, Phase::Send), (dst, Access::Write, Phase::Receive)];
        let first = self.work.len() as u32;
        let earlier = ends.map(|(place, access, phase)| {
            let (id, mut earlier) = (self.work.len() as u32, Vec::new());
            self.work.push(Work { rank: place.rank, stage: 0, due: Some(NONE) });
            self.touch(id, piece, place, access, &mut earlier);
            if place.rank == self.own {
                self.turns.push((id, phase, Turn::Start(message)));
            }
            earlier
        });
        let stage = self.earliest(first, &earlier[0]).max(self.earliest(first + 1, &earlier[1]));
        (first..).zip(&earlier).for_each(|(id, earlier)| self.settle(id, stage, earlier));
    }

    fn local(&mut self, rank: Rank, transfer: Transfer) {
        let (id, mut earlier) = (self.work.len() as u32, Vec::new());
        self.work.push(Work { rank, stage: 0, due: None });
        for &src in &transfer.sources {
            self.touch(id, transfer.piece, src, Access::Read, &mut earlier);
        }
        self.touch(id, transfer.piece, transfer.dst, Access::Write, &mut earlier);
        self.needs_windows |=
            transfer.places().any(|place| place.rank != rank && place.buffer.side().is_some());
        // A user's buffer is written only once all ranks agree on the call, which the first
        // messages can tell them.
        let first = Stage::from(transfer.dst.buffer.side().is_some());
        self.settle(id, self.earliest(id, &earlier).max(first), &earlier);
        if rank == self.own {
            self.turns.push((id, Phase::Move, Turn::Transfer(transfer)));
        }
    }

    /// Records an access, and adds the work that it must follow to `earlier`.
    fn touch(&mut self, id: u32, piece: Piece, at: Place, access: Access, earlier: &mut Vec<u32>) {
        let Some(shape) = self.plan.shape(at.rank, at.buffer) else {
            return self.visit(id, at, 0..1, access, earlier);
        };
        if self.plan.counts == Counts::Any && at.buffer.side().is_none() {
            let tenant = (piece.length, piece.from - at.at % shape.width);
            let before = self.buffer(at).tenant.replace(tenant);
            if before.is_some_and(|before| before != tenant) {
                self.visit(id, at, 0..shape.units(), Access::Write, earlier);
            }
        }
        for units in piece.ranges(at.at, shape.width) {
            self.visit(id, at, units, access, earlier);
        }
    }

    fn buffer(&mut self, at: Place) -> &mut Buffer {
        self.buffers.entry((at.rank, at.buffer)).or_insert_with(|| Buffer {
            cells: IntervalMap::new(Cell { writer: NONE, readers: NONE }),
            tenant: None,
        })
    }

    fn visit(
        &mut self,
        id: u32,
        at: Place,
        units: Range<u64>,
        how: Access,
        earlier: &mut Vec<u32>,
    ) {
        let mut readers = std::mem::take(&mut self.readers);
        let cells = &mut self.buffer(at).cells;
        match how {
            Access::Read => cells.update(units, |_, cell| {
                earlier.push(cell.writer);
                readers.push((id, cell.readers));
                cell.readers = readers.len() as u32 - 1;
            }),
            Access::Write => cells.replace(units, Cell { writer: id, readers: NONE }, |_, cell| {
                let link = |link: u32| readers.get(link as usize);
                let reads = std::iter::successors(link(cell.readers), |read| link(read.1));
                earlier.extend(reads.map(|read| read.0).chain([cell.writer]));
            }),
        }
        self.readers = readers;
    }

    fn earliest(&self, id: u32, earlier: &[u32]) -> Stage {
        let rank = self.work[id as usize].rank;
        let earlier = earlier.iter().filter(|&&it| it < id).map(|&it| &self.work[it as usize]);
        let after = |it: &Work| it.stage + Stage::from(it.due.is_some() || it.rank != rank);
        earlier.map(after).max().unwrap_or(0)
    }

    fn settle(&mut self, id: u32, stage: Stage, earlier: &[u32]) {
        self.work[id as usize].stage = stage;
        let rank = self.work[id as usize].rank;
        for &other in earlier.iter().filter(|&&it| it < id) {
            let work = &mut self.work[other as usize];
            work.due = work.due.map(|due| due.min(stage));
            if work.rank != rank {
                self.needs.push((rank, stage, other));
            }
        }
    }

    fn finish(mut self) -> Itinerary {
        let last = self.work.iter().map(|work| work.stage + 1).max().unwrap_or(0);
        self.work.iter_mut().for_each(|work| work.due = work.due.map(|due| due.min(last)));
        // A rank's exit hands its buffers back to the user.
        for rank in 0..self.hosts.len() as Rank {
            let (id, mut earlier) = (self.work.len() as u32, Vec::new());
            self.work.push(Work { rank, stage: last, due: None });
            for buffer in [BufferId::INPUT, BufferId::OUTPUT] {
                let place = Place { rank, buffer, at: 0 };
                self.visit(id, place, 0..u64::MAX - 1, Access::Write, &mut earlier);
            }
            self.settle(id, last, &earlier);
        }

        let mut last_waves = vec![0; self.hosts.len()];
        let (mut announced, mut awaited) = (Vec::new(), BTreeMap::new());
        for &(rank, stage, id) in &self.needs {
            let (peer, wave) = (self.work[id as usize].rank, self.work[id as usize].wave());
            last_waves[peer as usize] = wave.max(last_waves[peer as usize]);
            announced.extend((peer == self.own).then_some(wave));
            if rank == self.own {
                let latest = awaited.entry((stage, peer)).or_insert(wave);
                *latest = wave.max(*latest);
            }
        }
        announced.sort_unstable();
        announced.dedup();

        let mut turns = Vec::from_iter(announced.into_iter().map(|wave| {
            let phase = if wave % 2 == 0 { Phase::Finished } else { Phase::Moved };
            (wave / 2, phase, Turn::Announce(wave))
        }));
        let wait = |((stage, peer), wave)| (stage, Phase::Await, Turn::Await(peer, wave));
        turns.extend(awaited.into_iter().map(wait));
        self.turns.sort_by_key(|&(id, phase, _)| (self.work[id as usize].stage, phase));
        let mut started = 0;
        for (id, phase, turn) in self.turns {
            let work = &self.work[id as usize];
            turns.push((work.stage, phase, turn));
            if let Some(due) = work.due {
                turns.push((due, Phase::Finish, Turn::Finish(started)));
                started += 1;
            }
        }
        turns.sort_by_key(|&(stage, phase, _)| (stage, phase));
        let turns = turns.into_iter().map(|turn| turn.2).collect();
        Itinerary { turns, last_waves, needs_windows: self.needs_windows }
    }
}
