//! Turns the traces of a launch into tasks, with one queue for each block.
//!
//! The order within a core has been checked already. What other cores can tell is only what each
//! read of a cell precedes, and what each store to a cell follows. So the load and the store of a
//! tile become one transfer, unless such a read or store lies between them. Then the data waits in a
//! made-up region. A transfer blocks its queue, unless a later flag can overtake it.

mod queue;
mod reads;

use std::rc::Rc;

use hcclang_recording::event::{
    CellRead, DeviceAddress, LiteralStore, Pipe, QueueId, QueuedTask, ReductionKind, SyncObject,
};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::gm::GmPlace;
use super::launch::Launch;
use super::sites::Site;
use super::trace::{Load, Op, Store, Stored};
use super::ub::{Operand, Source};
use queue::{BlockQueue, Move, overlap};

/// How far the search for a store that concerns another goes.
const HORIZON: usize = 1 << 10;

/// Logs a launch whose blocks have all ended.
pub fn log<'a>(launch: &Launch, traces: impl Iterator<Item = &'a [Op]>) {
    let queues = launch.queues();
    let mut blocks = Vec::from_iter(
        traces
            .zip(&queues)
            .map(|(trace, &queue)| Fuser::new(launch, trace, queue).run().into_iter()),
    );
    let (stream, host) = (launch.stream, Site::default());
    launch.log_task(stream, host, QueuedTask::StartBlocks);
    let flag = |queue, is_end| SyncObject::Block { queue, is_end };
    // The blocks meet in `SyncAll` as they do between two launches.
    while blocks[0].len() > 0 {
        for &queue in &queues {
            launch.log_task(stream, host, QueuedTask::Record(flag(queue, false)));
        }
        for (phases, &queue) in blocks.iter_mut().zip(&queues) {
            let (tasks, end) = phases.next().expect("all blocks have met equally often");
            launch.log_task(queue, host, QueuedTask::Wait(flag(queue, false)));
            tasks.into_iter().for_each(|(site, task)| launch.log_task(queue, site, task));
            launch.log_task(queue, end, QueuedTask::Record(flag(queue, true)));
        }
        for &queue in &queues {
            launch.log_task(stream, host, QueuedTask::Wait(flag(queue, true)));
        }
    }
}

/// A block's tasks up to a `SyncAll` or its end, and where that is.
type Phase = (Vec<(Site, QueuedTask)>, Site);

struct Fuser<'a> {
    launch: &'a Launch,
    trace: &'a [Op],
    /// By position: the reads that the block has gone on with.
    reads: FxHashMap<usize, CellRead>,
    /// By position: the first flag at or after it, if that comes before the next `SyncAll`.
    next_flags: Vec<Option<&'a Store>>,
    /// By position: how many operations before it order the block with others.
    fences: Vec<u32>,
    /// Where the loads that are recorded on their own put their data.
    staged: FxHashMap<*const Load, GmPlace>,
    queue: BlockQueue,
}

impl<'a> Fuser<'a> {
    fn new(launch: &'a Launch, trace: &'a [Op], queue: QueueId) -> Self {
        let reads = reads::accepted(trace);
        let mut next_flags = vec![None; trace.len() + 1];
        for (position, op) in trace.iter().enumerate().rev() {
            let later = next_flags[position + 1].filter(|_| !matches!(op, Op::SyncAll(_)));
            next_flags[position] = op.as_flag().or(later);
        }
        let mut fences = vec![0];
        for (position, op) in trace.iter().enumerate() {
            let waits = reads.get(&position).is_some_and(|read| !read.awaited.is_empty());
            let is_fence = waits || op.as_flag().is_some() || matches!(op, Op::SyncAll(_));
            fences.push(fences[position] + u32::from(is_fence));
        }
        let (staged, queue) = (FxHashMap::default(), BlockQueue::new(queue));
        Self { launch, trace, reads, next_flags, fences, staged, queue }
    }

    fn run(mut self) -> Vec<Phase> {
        let (mut loads, mut phases) = (self.loads_to_stage().into_iter().peekable(), Vec::new());
        for (position, op) in self.trace.iter().enumerate() {
            while let Some(load) = loads.next_if(|load| load.position == position) {
                self.stage(&load);
            }
            match op {
                Op::Store(store @ Store { value: Stored::Data(value, atomic), .. }) => {
                    self.store_data(position, store, value, *atomic);
                }
                Op::Store(store @ Store { value: Stored::Literal(literal), .. }) => {
                    self.store_literal(position, store, literal);
                }
                Op::Read(_, site) => {
                    if let Some(read) = self.reads.remove(&position) {
                        self.queue.push(*site, QueuedTask::ReadCell(Box::new(read)));
                    }
                }
                Op::SyncAll(site) => phases.push((self.queue.finish(), *site)),
            }
        }
        phases.push((self.queue.finish(), Site::default()));
        phases
    }

    /// Whether the next flag from a position on can be complete before an operation of a pipe is.
    fn is_overtaken(&self, position: usize, pipe: Pipe, serial: u32) -> bool {
        self.next_flags[position].is_some_and(|flag| flag.follows[pipe as usize] < serial)
    }

    /// The later stores that may be complete before the one at a position.
    fn overtakers(&self, position: usize, store: &Store) -> impl Iterator<Item = &'a Op> + use<'a> {
        let serial = store.serial;
        self.trace[position + 1..].iter().take_while(move |op| match op {
            Op::Store(later) => later.follows[Pipe::Mte3 as usize] < serial,
            Op::Read(..) => true,
            Op::SyncAll(_) => false,
        })
    }

    /// Whether the store at a position can take its data straight from where a load took it.
    fn can_fuse(&self, position: usize, store: &Store, load: &Load, offset: u64) -> bool {
        let source = load.src.skip(offset).range(store.bytes);
        let writes_it =
            |op: &Op| matches!(op, Op::Store(it) if overlap(&it.dst.range(it.bytes), &source));
        let (between, dst) = (&self.trace[load.position..position], store.dst.range(store.bytes));
        let is_atomic = matches!(store.value, Stored::Data(_, Some(_)));
        self.fences[load.position] == self.fences[position]
            && !self.is_overtaken(position, Pipe::Mte3, store.serial)
            && ((dst == source && !is_atomic) || !overlap(&dst, &source))
            && between.len() <= HORIZON
            && !between.iter().any(writes_it)
    }

    /// In the order in which they were made.
    fn loads_to_stage(&self) -> Vec<Rc<Load>> {
        let (mut loads, mut uses) = (Vec::new(), FxHashMap::default());
        for (position, op) in self.trace.iter().enumerate() {
            let Op::Store(store @ Store { value: Stored::Data(value, _), .. }) = op else {
                continue;
            };
            value.each_load(&mut |load, offset| {
                // A link carries a tile only once, however often it is stored.
                let used = uses.entry(Rc::as_ptr(load)).or_insert(0);
                *used += store.bytes;
                let is_shared = *used > load.bytes && load.src.logged.channel.is_some();
                if is_shared || !self.can_fuse(position, store, load, offset) {
                    loads.push(load.clone());
                }
            });
        }
        loads.sort_by_key(|load| (load.serial, load.src.address, Rc::as_ptr(load)));
        loads.dedup_by_key(|load| Rc::as_ptr(load));
        loads
    }

    fn allocate(&mut self, bytes: u64) -> GmPlace {
        let address = self.launch.stage(bytes);
        GmPlace { window: usize::MAX, address, logged: DeviceAddress { channel: None, address } }
    }

    fn stage(&mut self, load: &Rc<Load>) {
        let dst = self.allocate(load.bytes);
        self.staged.insert(Rc::as_ptr(load), dst);
        let is_open = self.is_overtaken(load.position, Pipe::Mte2, load.serial);
        let open = is_open.then_some((Pipe::Mte2, load.serial));
        self.queue.transfer(Move::new(load.site, dst, smallvec![load.src], load.bytes, None), open);
    }

    /// The sources of a store, for a value or a part of one.
    fn sources(
        &mut self,
        store: &Store,
        value: &Operand,
    ) -> (SmallVec<[GmPlace; 2]>, Option<ReductionKind>) {
        match &value.source {
            Source::Load(load) => {
                let from = self.staged.get(&Rc::as_ptr(load)).unwrap_or(&load.src);
                (smallvec![from.skip(value.offset)], None)
            }
            Source::Fold(operands, reduction) => {
                let source = |operand: &Operand| self.source(store, &operand.skip(value.offset));
                (operands.iter().map(source).collect(), Some(*reduction))
            }
        }
    }

    /// One place that holds a value. A fold is first made in the made-up region.
    fn source(&mut self, store: &Store, value: &Operand) -> GmPlace {
        let (sources, reduction) = self.sources(store, value);
        if reduction.is_none() {
            return sources[0];
        }
        let dst = self.allocate(store.bytes);
        self.queue.transfer(Move::new(store.site, dst, sources, store.bytes, reduction), None);
        dst
    }

    fn store_data(
        &mut self,
        position: usize,
        store: &Store,
        value: &Operand,
        atomic: Option<ReductionKind>,
    ) {
        let (sources, reduction) = match atomic {
            Some(_) => (smallvec![store.dst, self.source(store, value)], atomic),
            None => self.sources(store, value),
        };
        let dst = store.dst.range(store.bytes);
        let adds_too =
            |op: &Op| matches!(op, Op::Store(it) if overlap(&it.dst.range(it.bytes), &dst));
        let is_open = self.is_overtaken(position, Pipe::Mte3, store.serial)
            || (atomic.is_some() && self.overtakers(position, store).take(HORIZON).any(adds_too));
        let moved = Move::new(store.site, store.dst, sources, store.bytes, reduction);
        self.queue.retire(store.follows);
        let open = is_open.then_some((Pipe::Mte3, store.serial));
        self.queue.transfer(Move { is_atomic: atomic.is_some(), ..moved }, open);
    }

    fn store_literal(&mut self, position: usize, store: &Store, literal: &LiteralStore) {
        let flags = self.overtakers(position, store).filter_map(Op::as_flag);
        let overtakers = match flags.take(if literal.pipe == Pipe::S { 0 } else { HORIZON }).count()
        {
            HORIZON => u32::MAX,
            count => count as u32,
        };
        self.queue.retire(store.follows);
        let literal = LiteralStore { overtakers, ..literal.clone() };
        self.queue.push(store.site, QueuedTask::StoreLiteral(Box::new(literal)));
    }
}
