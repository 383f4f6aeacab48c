//! Collects the ranks' tasks into a Plan like a recording: a thread is a queue, and a unit a byte.

use std::sync::Arc;

use hcclang_ir::{
    Action, BlockLayout, BufferId, BufferShape, CollectiveKind, Counts, Flag, FlagKind, Interrupt,
    Origin, Piece, Place, Plan, Rank, RankPlan, Side, Slot, SlotKind, Step, Symmetry, Target,
    Transfer,
};
use hcclang_topology::Topology;

use crate::stage::{Address, Channel, Memory, Move};
use crate::{MAX_TASKS, ModelError, not_covered};

/// One of a rank's threads. Thread 0 is the caller's stream.
pub type Thread = u32;

/// A notify of a channel, or a bit of one.
#[derive(Debug, Clone, Copy)]
pub enum Notify {
    /// The receiver may be written to, or the sender read from.
    Ready,
    /// The data has moved.
    Done,
    /// A step of a CCU kernel's AllGather has ended.
    Gathered,
    /// A CCU kernel has started, and has sent its memory token.
    Token,
    /// It has sent the address of a buffer.
    Address,
    /// It has sent that of a second buffer.
    OtherAddress,
    /// A CCU kernel has reached a barrier in its middle.
    Halfway,
    /// A CCU kernel's transfers have ended.
    Finished,
}

/// How far the ranks so far may be ahead of their share of [`MAX_TASKS`], as a root is. So a call
/// that is much too large is refused early, before it has taken the memory.
const LEAD_TASKS: usize = MAX_TASKS / 16;

/// A channel has room for this many notifies.
const NOTIFIES: u32 = 8;

/// The slot for the output of a rank that has none, but whose `recvBuf` HCCL works in.
const UNUSED_OUTPUT: u32 = 0;
/// The slot that takes a copy of memory onto itself, which costs time and changes nothing.
const DISCARDED: u32 = 1;
const FIRST_CCL_SLOT: u32 = 2;

/// What a transfer does with a [`Move`].
#[derive(Debug, Clone, Copy)]
pub enum Route {
    Copy,
    Reduce,
    Read(Channel),
    Write(Channel),
    WriteReduce(Channel),
}

impl Route {
    pub fn channel(self) -> Option<Channel> {
        match self {
            Self::Copy | Self::Reduce => None,
            Self::Read(channel) | Self::Write(channel) | Self::WriteReduce(channel) => {
                Some(channel)
            }
        }
    }
}

/// The local flag that a transfer sets when it is complete.
#[derive(Debug, Clone, Copy)]
pub struct Completion(u32);

/// The Plan so far. Tasks are added to its last rank.
pub struct Tasks<'a> {
    pub layout: &'a BlockLayout,
    pub topology: &'a Topology,
    interrupt: &'a Interrupt,
    /// Tasks are written down only for its representatives.
    symmetry: Symmetry,
    ranks: Vec<RankPlan>,
    /// The rank of the last of those parts.
    rank: Rank,
    /// The bytes that each slot needs on any rank.
    slot_bytes: Vec<u64>,
    local_flags: u32,
    discarded: u64,
    count: usize,
    fault: Option<&'static str>,
}

impl<'a> Tasks<'a> {
    pub fn new(layout: &'a BlockLayout, topology: &'a Topology, interrupt: &'a Interrupt) -> Self {
        let (ranks, slot_bytes) = (Vec::new(), Vec::new());
        Self {
            layout,
            topology,
            interrupt,
            symmetry: Symmetry::none(layout.collective().ranks()),
            ranks,
            rank: 0,
            slot_bytes,
            local_flags: 0,
            discarded: 0,
            count: 0,
            fault: None,
        }
    }

    /// Takes the tasks of only one rank in each orbit.
    pub fn with_symmetry(self, symmetry: Symmetry) -> Self {
        Self { symmetry, ..self }
    }

    /// Goes on to the next representative.
    pub fn begin_rank(&mut self) {
        self.rank = self.symmetry.representative(self.ranks.len() as u32);
        self.ranks.push(RankPlan { slots: Vec::new(), queues: vec![Vec::new()] });
        (self.local_flags, self.discarded) = (0, 0);
    }

    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// The bytes of an element.
    pub fn element(&self) -> u64 {
        self.layout.call().element_bytes
    }

    /// The bytes of the longest block.
    pub fn block_bytes(&self) -> u64 {
        self.layout.longest() * self.element()
    }

    /// Whether this is an AllGather in place, and both buffers of this rank start at one address.
    /// That is how HCCL tells a copy onto itself, so the other ranks make theirs, and so does a
    /// rank that stands for them.
    pub fn gathers_around_first_block(&self) -> bool {
        let collective = self.layout.collective();
        matches!(collective.kind(), CollectiveKind::AllGather | CollectiveKind::AllGatherV)
            && collective.in_place()
            && self.symmetry.order() == 1
            && self.layout.block(self.rank(), Side::Input, 0).start == 0
    }

    /// Has the AICPU's kernel release the threads that have tasks, one after another, as a recording
    /// shows it. The caller's stream is not among them.
    pub fn start_threads_in_turn(&mut self) {
        let (peer, mut kernel) = (self.rank(), Vec::new());
        let Some(RankPlan { queues, .. }) = self.ranks.last_mut() else { return };
        for steps in queues[1..].iter_mut().filter(|steps| !steps.is_empty()) {
            let flag = Flag { peer, kind: FlagKind::Plain, index: self.local_flags };
            self.local_flags += 1;
            kernel.push(Step { action: Action::Signal(flag), source: None });
            steps.insert(0, Step { action: Action::Wait(flag), source: None });
        }
        queues.push(kernel);
    }

    /// Gives up on a call for which HCCL's tasks have a fault that leaves them without a time.
    pub fn give_up(&mut self, fault: &'static str) {
        self.fault = Some(fault);
    }

    /// Fails if the work was interrupted or given up, or the Plan is on its way to grow too large.
    pub fn poll(&self) -> Result<(), ModelError> {
        self.interrupt.poll()?;
        if let Some(fault) = self.fault {
            not_covered!("{fault}");
        }
        let share = MAX_TASKS / self.symmetry.orbits() as usize * self.ranks.len();
        if self.count > MAX_TASKS.min(share + LEAD_TASKS) {
            not_covered!("HCCL enqueues too many tasks; the model's limit is {MAX_TASKS}");
        }
        Ok(())
    }

    pub fn into_plan(self, name: &str) -> Plan {
        let Self { layout, mut ranks, slot_bytes, .. } = self;
        let slots = slot_bytes.into_iter().map(|bytes| Slot {
            kind: SlotKind::Scratch,
            shape: BufferShape { blocks: 1, width: bytes.max(1) },
        });
        let slots = Vec::from_iter(slots);
        for part in &mut ranks {
            part.slots.clone_from(&slots);
            let mut is_stream = true;
            part.queues.retain(|queue| std::mem::take(&mut is_stream) || !queue.is_empty());
        }
        let collective = layout.collective().clone();
        let (count, element_bytes) = (layout.longest(), layout.call().element_bytes);
        let layout = collective.kind().is_varied().then(|| Arc::new(layout.clone()));
        Plan {
            name: name.to_owned(),
            collective,
            target: Target::GENERIC,
            origin: Origin::Recorded,
            counts: Counts::Exactly { count, element_bytes, layout },
            grain: count * element_bytes,
            ranks,
        }
    }

    pub fn push(&mut self, thread: Thread, action: Action) {
        let Some(RankPlan { queues, .. }) = self.ranks.last_mut() else { return };
        queues.resize_with(queues.len().max(thread as usize + 1), Vec::new);
        queues[thread as usize].push(Step { action, source: None });
        self.count += 1;
    }

    pub fn launch(&mut self, thread: Thread) {
        self.push(thread, Action::Launch);
    }

    fn local_flag(&self, index: u32) -> Flag {
        Flag { peer: self.rank(), kind: FlagKind::Plain, index }
    }

    fn fresh_index(&mut self) -> u32 {
        self.local_flags += 1;
        self.local_flags - 1
    }

    /// Makes thread `then` wait for all that thread `first` has been given so far.
    pub fn order(&mut self, first: Thread, then: Thread) {
        let index = self.fresh_index();
        self.push(first, Action::Signal(self.local_flag(index)));
        self.push(then, Action::Wait(self.local_flag(index)));
    }

    /// Starts the `others` threads after `main`, adds tasks, and makes `main` wait for those threads.
    pub fn forked<T>(&mut self, main: Thread, others: u32, add: impl FnOnce(&mut Self) -> T) -> T {
        (1..=others).for_each(|nth| self.order(main, main + nth));
        let result = add(self);
        (1..=others).for_each(|nth| self.order(main + nth, main));
        result
    }

    pub fn notify(&mut self, thread: Thread, channel: Channel, notify: Notify) {
        self.push(thread, Action::Signal(channel_flag(channel, notify)));
    }

    pub fn wait(&mut self, thread: Thread, channel: Channel, notify: Notify) {
        self.push(thread, Action::Wait(channel_flag(channel, notify)));
    }

    /// Notifies one peer, and waits for the same from another.
    pub fn pass_on(&mut self, thread: Thread, to: Channel, from: Channel, notify: Notify) {
        self.notify(thread, to, notify);
        self.wait(thread, from, notify);
    }

    /// Adds transfers that each block their thread.
    pub fn run(&mut self, thread: Thread, route: Route, moves: impl IntoIterator<Item = Move>) {
        for moved in moves {
            let transfer = self.transfer(route, moved);
            self.run_transfer(thread, transfer);
        }
    }

    /// Adds a transfer that runs beside its thread, unless it is empty.
    pub fn start(&mut self, thread: Thread, route: Route, moved: Move) -> Option<Completion> {
        let transfer = self.transfer(route, moved);
        self.start_transfer(thread, transfer)
    }

    pub fn run_transfer(&mut self, thread: Thread, transfer: Transfer) {
        if transfer.piece.width() > 0 {
            self.push(thread, Action::Transfer(Box::new(transfer)));
        }
    }

    pub fn start_transfer(&mut self, thread: Thread, transfer: Transfer) -> Option<Completion> {
        let done = (transfer.piece.width() > 0).then(|| self.fresh_index());
        self.run_transfer(thread, Transfer { done, ..transfer });
        done.map(Completion)
    }

    /// Sets the flag that a transfer would have set, in place of that transfer.
    pub fn start_nothing(&mut self, thread: Thread) -> Completion {
        let index = self.fresh_index();
        self.push(thread, Action::Signal(self.local_flag(index)));
        Completion(index)
    }

    pub fn complete(&mut self, thread: Thread, started: impl IntoIterator<Item = Completion>) {
        for Completion(index) in started {
            self.push(thread, Action::Wait(self.local_flag(index)));
        }
    }

    pub fn transfer(&mut self, route: Route, Move { from, to, bytes }: Move) -> Transfer {
        let own = self.rank();
        let (source, target, layer) = match route {
            Route::Copy | Route::Reduce => (own, own, None),
            Route::Read(Channel { peer, layer }) => (peer, own, layer),
            Route::Write(Channel { peer, layer }) | Route::WriteReduce(Channel { peer, layer }) => {
                (own, peer, layer)
            }
        };
        let layer = layer.map(|least| {
            self.topology.lowest_common_layer(source, target).map_or(least, |it| it.max(least))
        });
        let reduces = matches!(route, Route::Reduce | Route::WriteReduce(_));
        let operands = reduces.then_some((target, to)).into_iter().chain([(source, from)]);
        Transfer { layer, ..self.fold(operands, (target, to), bytes) }
    }

    /// The transfer that reduces any number of operands, each on a given rank.
    pub fn fold(
        &mut self,
        operands: impl IntoIterator<Item = (Rank, Address)>,
        result: (Rank, Address),
        bytes: u64,
    ) -> Transfer {
        let mut transfer = Transfer {
            piece: Piece { length: 0, from: 0, to: bytes, blocks: 1 },
            dst: self.place(result, bytes),
            sources: operands.into_iter().map(|operand| self.place(operand, bytes)).collect(),
            layer: None,
            done: None,
            atomic: false,
        };
        if transfer.sources[..] == [transfer.dst] {
            transfer.dst = self.slot(self.rank(), DISCARDED, self.discarded, bytes);
            self.discarded += bytes;
        }
        transfer
    }

    fn place(&mut self, (rank, Address { memory, offset }): (Rank, Address), bytes: u64) -> Place {
        let collective = self.layout.collective();
        let side = match memory {
            Memory::Ccl(region) => return self.slot(rank, FIRST_CCL_SLOT + region, offset, bytes),
            Memory::Input => Side::Input,
            Memory::Output => Side::Output,
        };
        if collective.blocks(rank, side) == 0 {
            return self.slot(rank, UNUSED_OUTPUT, offset, bytes);
        }
        // In place, the smaller buffer is a block of the larger.
        let (buffer, block) = collective.home(rank, side);
        let start = if block == 0 { 0 } else { self.layout.block(rank, side, 0).start };
        Place { rank, buffer, at: start + offset }
    }

    fn slot(&mut self, rank: Rank, slot: u32, at: u64, bytes: u64) -> Place {
        let nth = slot as usize;
        self.slot_bytes.resize(self.slot_bytes.len().max(nth + 1), 0);
        self.slot_bytes[nth] = self.slot_bytes[nth].max(at + bytes);
        Place { rank, buffer: BufferId::slot(slot), at }
    }
}

fn channel_flag(Channel { peer, layer }: Channel, notify: Notify) -> Flag {
    let index = u32::from(layer.unwrap_or(0)) * NOTIFIES + notify as u32;
    Flag { peer, kind: FlagKind::Plain, index }
}
