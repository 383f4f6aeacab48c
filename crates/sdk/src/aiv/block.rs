//! One block of a launch: the state of its core, and whether it is getting anywhere.

use std::cell::UnsafeCell;
use std::ops::Range;
use std::rc::Rc;

use hcclang_recording::event::{CoreEventKind, CoreFault, Pipe, ReductionKind};
use rustc_hash::FxHashMap;

use super::buffers::Buffers;
use super::cache::ScalarCache;
use super::clock::Clock;
use super::hazards::Hazards;
use super::launch::Launch;
use super::one_sided::StepLog;
use super::pipes::Pipes;
use super::polls::Polls;
use super::sites::Site;
use super::trace::Op;
use super::trap::{Location, Trap, TrapResult, require};
use super::ub::{Ub, UbMemory};
use crate::abi::Address;

/// A launch that makes more stores and reads of cells than this counts as endless.
const MAX_OPERATIONS: u64 = 1 << 22;

/// An `HcclangAivBlock`.
#[repr(C)]
#[derive(Default)]
pub struct BlockHeader {
    index: i64,
    count: i64,
    for_headers: [u64; 3],
}

/// Why a block lets the others run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    /// It has had its turn, or has found nothing new in a loop.
    Turn,
    SyncAll,
}

/// The outcome of a call that may have to wait.
pub enum Step<T> {
    Done(T),
    /// The call is to be made again after the others have run.
    Again,
    /// The call is done when all blocks have made it.
    Meet(T),
}

pub struct Block {
    pub(super) launch: Rc<Launch>,
    pub(super) index: u32,
    pub(super) header: Box<UnsafeCell<BlockHeader>>,
    /// The addresses of its coroutine's stack.
    pub(super) stack: Range<usize>,
    /// Where its current call is made.
    pub(super) site: Site,
    pub(super) ub: Ub,
    pub(super) buffers: Buffers,
    pub(super) pipes: Pipes,
    pub(super) hazards: Hazards,
    pub is_auto_synced: bool,
    pub(super) cache: ScalarCache,
    pub(super) atomic: Option<ReductionKind>,
    pub(super) polls: Polls,
    /// The stores of other blocks that it follows.
    pub(super) clock: Rc<Clock>,
    pub(super) trace: Vec<Op>,
    /// Where it has called `SyncAll`, in order.
    pub(super) barriers: Vec<Site>,
    pub(super) progress: Progress,
    pub(super) steps: StepLog,
}

/// Tells a loop that waits from one that works.
#[derive(Default)]
pub struct Progress {
    /// Counts what a loop that only waits does not do: stores, and loads that are new since the last store.
    pub effects: u64,
    /// Counts the effects, and the new values that it has read.
    pub steps: u64,
    /// The calls since it was last resumed.
    pub calls: u32,
    /// The loads since the last store, each with the `steps` at which it was last made in this turn.
    loads: FxHashMap<(Site, Address), Option<u64>>,
}

impl Progress {
    pub fn store(&mut self) {
        self.loads.clear();
        self.effects += 1;
        self.steps += 1;
    }

    /// Notes a load. Returns whether the block has come back to it with nothing new, and so should pause.
    pub fn is_repeat(&mut self, site: Site, address: Address) -> bool {
        let last = self.loads.entry((site, address)).or_insert_with(|| {
            self.effects += 1;
            self.steps += 1;
            None
        });
        let is_repeat = *last == Some(self.steps);
        *last = (!is_repeat).then_some(self.steps);
        is_repeat
    }

    pub fn begin_turn(&mut self) {
        self.calls = 0;
        self.loads.values_mut().for_each(|last| *last = None);
    }
}

impl Block {
    pub(super) fn new(
        launch: Rc<Launch>,
        index: u32,
        memory: UbMemory,
        stack: Range<usize>,
        clock: Rc<Clock>,
    ) -> Self {
        let header =
            BlockHeader { index: index.into(), count: launch.blocks.into(), ..Default::default() };
        Self {
            ub: Ub::new(memory, super::ub_bytes(&launch.device).0),
            launch,
            index,
            header: Box::new(UnsafeCell::new(header)),
            stack,
            site: Site::default(),
            buffers: Buffers::default(),
            pipes: Pipes::default(),
            hazards: Hazards::default(),
            is_auto_synced: false,
            cache: ScalarCache::default(),
            atomic: None,
            polls: Polls::default(),
            clock,
            trace: Vec::new(),
            barriers: Vec::new(),
            progress: Progress::default(),
            steps: StepLog::default(),
        }
    }

    pub(super) fn location(&self, pipe: Pipe, site: Site, what: String) -> Location {
        Location { block: self.index, pipe, site, what }
    }

    /// A fault at the current call.
    pub(super) fn trap(&self, fault: CoreFault, pipe: Pipe, what: String) -> Box<Trap> {
        Trap::new(fault, self.location(pipe, self.site, what))
    }

    /// Says that the recording cannot follow the current call.
    pub(super) fn give_up_proof(&self, pipe: Pipe, what: &str) {
        if self.launch.is_recorded {
            let location = self.location(pipe, self.site, what.to_owned());
            self.launch.remark(CoreEventKind::Unjudged, &location);
        }
    }

    pub(super) fn count_operation(&self) -> TrapResult {
        let operations = self.launch.operations.get() + 1;
        self.launch.operations.set(operations);
        require!(
            self,
            operations <= MAX_OPERATIONS,
            Endless,
            Pipe::S,
            "is still here after {MAX_OPERATIONS} stores and reads of its launch"
        );
        Ok(())
    }

    /// Counts an operation, and keeps it if there is a recording.
    pub(super) fn record(&mut self, op: Op) -> TrapResult {
        self.count_operation()?;
        if self.launch.is_recorded {
            self.trace.push(op);
        }
        Ok(())
    }

    pub fn sync_all(&mut self) -> TrapResult<Step<()>> {
        self.drain_pipes();
        self.progress.store();
        self.close_steps();
        self.barriers.push(self.site);
        self.record(Op::SyncAll(self.site)).map(Step::Meet)
    }

    pub fn stop(&self, what: String) -> TrapResult {
        Err(self.trap(CoreFault::Trap, Pipe::S, what))
    }
}
