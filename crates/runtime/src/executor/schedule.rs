//! Puts a rank's queues in one order, which its one thread can follow.
//!
//! All ranks run the whole Plan in their heads, in *waves*: in each, every queue goes as far as it
//! can on the signals of earlier waves. That is one of the interleavings that the proof speaks for.
//! A rank's part of a wave is its waits, then its transfers, with one announcement that stands for
//! all its signals. Flags within a rank vanish, and those between ranks become "has that rank
//! announced that wave?", which one counter per rank answers.
//!
//! Ranks on several hosts take only the order of the transfers from this; see [`messages`].

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use hcclang_check::Proved;
use hcclang_ir::{Action, BufferId, Flag, FlagKind, Place, Plan, Rank, Side, Transfer};
use rustc_hash::FxHashMap;

use super::messages::{self, Message};

/// Counts a rank's waves from 1. Zero is its entry.
pub type Wave = u32;

#[derive(Debug)]
pub enum Turn {
    Await(Rank, Wave),
    Announce(Wave),
    Transfer(Transfer),
    /// This rank's end of a message. They are numbered as they start.
    Start(Message),
    Finish(usize),
}

/// What a rank does, and what all ranks know alike of each other.
pub struct Itinerary {
    pub turns: Vec<Turn>,
    pub last_waves: Vec<Wave>,
    pub needs_windows: bool,
}

/// One rank's part of a proved Plan, for all the calls that it serves.
#[derive(Debug)]
pub struct Schedule {
    plan: Arc<Plan>,
    pub(super) rank: Rank,
    pub(super) turns: Vec<Turn>,
    /// By rank: its last announcement. A rank that made it owes the others nothing.
    pub(super) last_waves: Vec<Wave>,
    pub(super) spans_hosts: bool,
    needs_windows: bool,
    writes_input: bool,
    /// Equal on ranks that have the same Plan, whatever its name and lines.
    pub(super) fingerprint: u64,
}

impl Schedule {
    /// `hosts` numbers each rank's host.
    ///
    /// # Panics
    ///
    /// If the Plan has no such rank, or another number of ranks.
    pub fn new(proved: &Proved, rank: Rank, hosts: &[u32]) -> Self {
        let plan = proved.plan().clone();
        let ranks = plan.collective.ranks();
        assert!(rank < ranks && hosts.len() == ranks as usize, "{} does not fit", plan.collective);
        let mut rehearsal = Rehearsal::new(&plan, rank);
        rehearsal.order = hosts.iter().any(|&host| host != hosts[0]).then(Vec::new);
        let (turns, spans_hosts) = (rehearsal.run(), rehearsal.order.is_some());
        let is_lent = |rank, place: Place| place.rank != rank && place.buffer.side().is_some();
        let Itinerary { turns, last_waves, needs_windows } = match &rehearsal.order {
            Some(order) => messages::lower(&plan, order, rank, hosts),
            None => Itinerary {
                turns,
                last_waves: rehearsal.last_waves,
                needs_windows: plan
                    .transfers()
                    .any(|(rank, it)| it.places().any(|place| is_lent(rank, place))),
            },
        };
        let writes_input =
            plan.transfers().any(|(_, transfer)| transfer.dst.buffer == BufferId::INPUT);
        let fingerprint = fingerprint(&plan);
        Self {
            plan,
            rank,
            turns,
            last_waves,
            spans_hosts,
            needs_windows,
            writes_input,
            fingerprint,
        }
    }

    /// The Plan.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Whether any rank addresses a neighbour's input or output, which must then lie in windows.
    pub fn needs_windows(&self) -> bool {
        self.needs_windows
    }

    /// Whether any rank's input is written, even if only to be restored.
    pub fn writes_input(&self) -> bool {
        self.writes_input
    }
}

fn fingerprint(plan: &Plan) -> u64 {
    let mut hasher = DefaultHasher::new();
    let collective = &plan.collective;
    (plan.target, plan.grain, collective.kind(), collective.in_place()).hash(&mut hasher);
    for (rank, part) in (0..).zip(&plan.ranks) {
        [Side::Input, Side::Output].map(|side| collective.blocks(rank, side)).hash(&mut hasher);
        part.slots.iter().for_each(|slot| (slot.shape.blocks, slot.shape.width).hash(&mut hasher));
        for queue in &part.queues {
            queue.len().hash(&mut hasher);
            queue.iter().for_each(|step| match &step.action {
                Action::Transfer(it) => (it.piece, it.dst, &it.sources, it.done).hash(&mut hasher),
                Action::Signal(flag) => (true, flag).hash(&mut hasher),
                Action::Wait(flag) => (false, flag).hash(&mut hasher),
                Action::Launch => {}
            });
        }
    }
    hasher.finish()
}

/// A queue, by rank and index.
type Queue = (Rank, usize);
/// A flag, by the rank that waits on it.
type Key = (Rank, Flag);

struct Rehearsal<'a> {
    plan: &'a Plan,
    own: Rank,
    wave: Wave,
    /// By rank and queue: its next step.
    next: Vec<Vec<usize>>,
    /// The flags that are set, each with the wave that did it.
    set: FxHashMap<Key, Wave>,
    blocked: FxHashMap<Key, Vec<Queue>>,
    /// The last one runs first, so that a transfer is followed by what it releases, and can fuse with it.
    runnable: Vec<Queue>,
    /// This wave's signals between ranks.
    in_flight: Vec<Key>,
    last_waves: Vec<Wave>,
    /// By peer: the latest wave that the own rank has awaited.
    awaited: Vec<Wave>,
    /// The own rank's waits in this wave, its transfers, and how many precede its last signal.
    waits: Vec<(Rank, Wave)>,
    transfers: Vec<Turn>,
    announced: Option<usize>,
    /// All ranks' transfers, if they are wanted.
    order: Option<Vec<(Rank, &'a Transfer)>>,
}

impl<'a> Rehearsal<'a> {
    fn new(plan: &'a Plan, own: Rank) -> Self {
        let queues = (0..)
            .zip(&plan.ranks)
            .flat_map(|(rank, part)| (0..part.queues.len()).rev().map(move |queue| (rank, queue)));
        Self {
            plan,
            own,
            wave: 0,
            next: plan.ranks.iter().map(|part| vec![0; part.queues.len()]).collect(),
            set: FxHashMap::default(),
            blocked: FxHashMap::default(),
            runnable: queues.collect(),
            in_flight: Vec::new(),
            last_waves: vec![0; plan.ranks.len()],
            awaited: vec![0; plan.ranks.len()],
            waits: Vec::new(),
            transfers: Vec::new(),
            announced: None,
            order: None,
        }
    }

    fn run(&mut self) -> Vec<Turn> {
        let mut turns = Vec::new();
        while !self.runnable.is_empty() {
            self.wave += 1;
            while let Some(queue) = self.runnable.pop() {
                self.step(queue);
            }
            turns.extend(self.waits.drain(..).map(|(peer, wave)| Turn::Await(peer, wave)));
            if let Some(position) = self.announced.take() {
                self.transfers.insert(position, Turn::Announce(self.wave));
            }
            turns.append(&mut self.transfers);
            for key in std::mem::take(&mut self.in_flight).into_iter().rev() {
                self.raise(key);
            }
        }
        assert!(self.blocked.is_empty(), "a proved Plan cannot deadlock");
        turns
    }

    /// Takes a queue's next step, unless it has ended or must wait.
    fn step(&mut self, (rank, queue): Queue) {
        let next = &mut self.next[rank as usize][queue];
        let Some(step) = self.plan.ranks[rank as usize].queues[queue].get(*next) else { return };
        if let Action::Wait(flag) = step.action {
            let Some(wave) = self.set.remove(&(rank, flag)) else {
                return self.blocked.entry((rank, flag)).or_default().push((rank, queue));
            };
            let awaited = &mut self.awaited[flag.peer as usize];
            if rank == self.own && flag.peer != rank && wave > *awaited {
                *awaited = wave;
                self.waits.push((flag.peer, wave));
            }
        }
        *next += 1;
        self.runnable.push((rank, queue));
        match &step.action {
            Action::Wait(_) | Action::Launch => {}
            Action::Signal(flag) if flag.peer == rank => self.raise((rank, *flag)),
            Action::Signal(flag) => {
                self.in_flight.push((flag.peer, Flag { peer: rank, ..*flag }));
                self.last_waves[rank as usize] = self.wave;
                if rank == self.own {
                    self.announced = Some(self.transfers.len());
                }
            }
            Action::Transfer(transfer) => {
                self.order.iter_mut().for_each(|order| order.push((rank, transfer)));
                if rank == self.own {
                    self.transfers.push(Turn::Transfer((**transfer).clone()));
                }
                if let Some(index) = transfer.done {
                    self.raise((rank, Flag { peer: rank, kind: FlagKind::Plain, index }));
                }
            }
        }
    }

    fn raise(&mut self, key: Key) {
        self.set.insert(key, self.wave);
        self.runnable.extend(self.blocked.remove(&key).into_iter().flatten());
    }
}
