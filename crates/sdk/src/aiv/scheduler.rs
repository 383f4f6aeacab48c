//! Runs the blocks of a launch in turns, each as a coroutine.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};
use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use corosensei::stack::{DefaultStack, Stack};
use corosensei::{Coroutine, CoroutineResult, Yielder};
use hcclang_recording::LogEvent;
use hcclang_recording::event::{CoreEventKind, CoreFault, OneSidedEvent, Pipe};
use parking_lot::Mutex;

use super::block::{Block, BlockHeader, Pause, Step};
use super::journal::Journal;
use super::launch::Launch;
use super::sites::RawSite;
use super::trap::{Trap, TrapResult};
use super::ub::UbMemory;
use super::{AivEntry, fuse};
use crate::abi::Address;
use crate::error::{ApiError, ApiResult, ErrorCode, print_line};
use crate::memory::out_of_memory;
use crate::process::Process;
use crate::{crash, kernel};

/// The toolkit's own code runs on this stack too.
const STACK_BYTES: usize = 512 << 10;
/// A block's turn ends after this many calls.
const TURN_CALLS: u32 = 1 << 12;
/// How long a launch sleeps if nothing wakes it, before it is paused and after.
const NAP: Duration = Duration::from_millis(20);
const PAUSED_NAP: Duration = Duration::from_millis(400);
/// A launch is paused when no block has got anywhere for this long, and then in this many rounds.
/// Those let a loop come to its end that reads one cell a fixed number of times.
const PATIENCE: Duration = Duration::from_millis(100);
const LAST_ROUNDS: u32 = 256;

/// The stacks and UBs that no launch uses. A process has one kind of chip.
static SPARE: Mutex<Vec<(DefaultStack, UbMemory)>> = Mutex::new(Vec::new());

type Suspension = TrapResult<Pause>;

thread_local! {
    /// The block whose turn it is.
    static RUNNING: RefCell<Option<Box<Block>>> = const { RefCell::new(None) };
    static YIELDER: Cell<*const Yielder<(), Suspension>> = const { Cell::new(null()) };
}

/// Calls a kernel. Call stacks end at this function.
#[inline(never)]
fn enter(entry: AivEntry, arguments: *const u8) {
    // SAFETY: the program asked for this call, with these arguments.
    unsafe { entry(arguments) };
    std::hint::black_box(());
}

/// Ends the block's turn. A block may never be resumed, so its frames must own nothing.
fn suspend(why: Suspension) {
    let yielder = YIELDER.get();
    // SAFETY: a block is running, and so has set the pointer to the yielder on its own stack.
    unsafe { &*yielder }.suspend(why);
    YIELDER.set(yielder);
}

pub fn current_header() -> *mut BlockHeader {
    RUNNING.with_borrow(|block| block.as_ref().map_or(null_mut(), |block| block.header.get()))
}

/// Whether a block is running, and the address is meant for its UB or for device memory.
pub fn is_modelled(address: Address) -> bool {
    RUNNING.with_borrow(|block| {
        block.as_ref().is_some_and(|block| {
            !block.stack.contains(&(address as usize))
                && (block.ub.is_near(address) || block.launch.windows.near(address).is_some())
        })
    })
}

/// Performs a call of the running block. After a fault it does not return.
pub fn in_block<T>(
    site: Option<RawSite>,
    mut call: impl FnMut(&mut Block) -> TrapResult<Step<T>>,
) -> T {
    loop {
        let (step, is_turn_over) = RUNNING.with_borrow_mut(|block| {
            let Some(block) = block else {
                print_line(format_args!("AscendC is called outside a kernel"));
                std::process::abort()
            };
            if let Some(site) = site {
                let caller = enter as *const () as usize;
                let (stack, mut sites) = (block.stack.clone(), block.launch.sites.borrow_mut());
                // SAFETY: it is the stack that this code runs on, without its guard page.
                block.site = unsafe { sites.find(site, stack, caller..caller + 64) };
            }
            block.progress.calls += 1;
            let step = catch_unwind(AssertUnwindSafe(|| call(block))).unwrap_or_else(|_| {
                let what = "meets a bug of the toolkit; please report it".to_owned();
                Err(block.trap(CoreFault::Trap, Pipe::S, what))
            });
            (step, block.progress.calls >= TURN_CALLS)
        });
        match step {
            Ok(Step::Done(value)) if !is_turn_over => return value,
            Ok(Step::Done(value)) => {
                suspend(Ok(Pause::Turn));
                return value;
            }
            Ok(Step::Meet(value)) => {
                suspend(Ok(Pause::SyncAll));
                return value;
            }
            Ok(Step::Again) => suspend(Ok(Pause::Turn)),
            Err(trap) => suspend(Err(trap)),
        }
    }
}

struct Core {
    /// `None` only during its turn.
    block: Option<Box<Block>>,
    coroutine: Coroutine<(), Suspension, ()>,
    /// `None` once it has ended.
    pause: Option<Pause>,
}

impl Core {
    fn block(&self) -> &Block {
        self.block.as_ref().expect("it is not its turn")
    }

    /// Gives it a turn, and returns whether it got anywhere.
    fn resume(&mut self) -> TrapResult<bool> {
        let mut block = self.block.take().expect("it is not its turn");
        block.progress.begin_turn();
        let steps = block.progress.steps;
        kernel::BLOCK.set(Some(block.index));
        RUNNING.set(Some(block));
        let outcome = self.coroutine.resume(());
        kernel::BLOCK.set(None);
        let block = self.block.insert(RUNNING.take().expect("it was its turn"));
        self.pause = match outcome {
            CoroutineResult::Yield(suspension) => Some(suspension?),
            CoroutineResult::Return(()) => {
                block.flush_cache(None)?;
                block.close_steps();
                None
            }
        };
        Ok(self.pause.is_none() || block.progress.steps != steps)
    }
}

struct Scheduler<'a> {
    launch: Rc<Launch>,
    cores: Vec<Core>,
    /// Those of the device and of all its peers.
    journals: Vec<Journal>,
    waits: &'a Mutex<String>,
    is_paused: bool,
}

/// Runs a launch on this thread. `waits` gets what its blocks wait for, while none can go on.
pub fn run(
    launch: Launch,
    entry: AivEntry,
    arguments: &[u128],
    waits: &Mutex<String>,
) -> ApiResult {
    let (launch, arguments) = (Rc::new(launch), arguments.as_ptr().cast::<u8>());
    let device = &launch.device;
    Process::select(Some(device));
    kernel::set_running(&launch.kernel);
    let peers = Vec::from_iter(device.comms.lock().iter().flat_map(|comm| comm.peers.clone()));
    let journals =
        peers.iter().map(|peer| &peer.arena).chain([&device.heap.arena]).map(Journal::of);
    let mut scheduler = Scheduler {
        launch: launch.clone(),
        cores: Vec::new(),
        journals: journals.collect(),
        waits,
        is_paused: false,
    };
    let clock = Rc::new(launch.begin());
    for index in 0..launch.blocks {
        let spare = SPARE.lock().pop();
        let (stack, memory) = spare.map_or_else(|| new_core_memory(&launch), Ok)?;
        let frames = stack.base().get() - STACK_BYTES..stack.base().get();
        let block = Block::new(launch.clone(), index, memory, frames, clock.clone());
        let coroutine = Coroutine::with_stack(stack, move |yielder, ()| {
            YIELDER.set(yielder);
            enter(entry, arguments);
        });
        let (block, pause) = (Some(Box::new(block)), Some(Pause::Turn));
        scheduler.cores.push(Core { block, coroutine, pause });
    }
    scheduler.log_begin();
    let outcome = crash::with_spare_stack(|| scheduler.run());
    while launch.land_some() {}
    device.waiting_kernels.fetch_sub(scheduler.is_paused.into(), SeqCst);
    device.event_log.write(LogEvent::KernelEnd { launch: launch.kernel.id, status: 0 });
    outcome
}

fn new_core_memory(launch: &Launch) -> ApiResult<(DefaultStack, UbMemory)> {
    let stack = DefaultStack::new(STACK_BYTES).map_err(|error| {
        let reason = out_of_memory::record(format_args!("cannot map a block's stack: {error}"));
        ApiError::new(ErrorCode::Memory, reason)
    })?;
    Ok((stack, UbMemory::new(super::ub_bytes(&launch.device).0)))
}

impl Scheduler<'_> {
    fn run(&mut self) -> ApiResult {
        let launch = self.launch.clone();
        let (own, mut since) = (Journal::of(&launch.device.heap.arena), Instant::now());
        while self.cores.iter().any(|core| core.pause.is_some()) {
            launch.device.health()?;
            let (rings, is_due) = (own.rings(), !self.is_paused && since.elapsed() >= PATIENCE);
            let (mut has_moved, mut rounds) = (false, if is_due { LAST_ROUNDS } else { 1 });
            while !has_moved && rounds > 0 {
                (has_moved, rounds) =
                    (self.round().map_err(|trap| self.report(&trap))?, rounds - 1);
            }
            if has_moved {
                since = Instant::now();
                continue;
            }
            if is_due {
                self.set_paused(true);
            }
            own.sleep(rings, if self.is_paused { PAUSED_NAP } else { NAP });
        }
        launch.end(self.cores.iter().map(|core| &*core.block().clock));
        if launch.is_recorded {
            fuse::log(&launch, self.cores.iter().map(|core| &core.block().trace[..]));
            launch.log_raw_reads();
        }
        Ok(())
    }

    /// Gives each block a turn, and returns whether any got anywhere.
    fn round(&mut self) -> TrapResult<bool> {
        let mut has_moved = false;
        for index in 0..self.cores.len() {
            if self.cores[index].pause == Some(Pause::Turn) && self.cores[index].resume()? {
                has_moved = true;
                self.set_paused(false);
            }
        }
        has_moved = has_moved || self.launch.land_some();
        if self.launch.has_stored.take() {
            self.journals.iter().for_each(Journal::ring);
        }
        if has_moved {
            self.launch.device.status().advance();
            self.meet()?;
        }
        Ok(has_moved)
    }

    /// Lets the blocks out of `SyncAll`, once all are in it.
    fn meet(&mut self) -> TrapResult {
        let find = |pause| self.cores.iter().find(|core| core.pause == pause).map(Core::block);
        match [Some(Pause::SyncAll), Some(Pause::Turn), None].map(find) {
            [Some(waiting), _, Some(ended)] => return Err(missed_barrier(waiting, ended)),
            [Some(_), None, None] => {}
            _ => return Ok(()),
        }
        self.launch.device.log_one_sided(OneSidedEvent::Met(self.launch.kernel.id));
        let clock = self.launch.next_epoch(self.cores.iter().map(|core| &*core.block().clock));
        let clock = Rc::new(clock);
        for core in &mut self.cores {
            core.block.iter_mut().for_each(|block| block.clock = clock.clone());
            core.pause = Some(Pause::Turn);
        }
        Ok(())
    }

    fn log_begin(&self) {
        let os_thread = rustix::thread::gettid().as_raw_nonzero().get() as u32;
        let launch = self.launch.kernel.id;
        self.launch.device.event_log.write(LogEvent::KernelBegin { launch, os_thread });
    }

    /// Tells the watchdog and the log whether the launch only waits.
    fn set_paused(&mut self, is_paused: bool) {
        let (launch, device) = (&self.launch, &self.launch.device);
        if std::mem::replace(&mut self.is_paused, is_paused) == is_paused {
            return;
        }
        if !is_paused {
            device.waiting_kernels.fetch_sub(1, SeqCst);
            self.waits.lock().clear();
            return self.log_begin();
        }
        let mut waits = Vec::from_iter(self.cores.iter().filter_map(|core| {
            let block = core.block();
            Some(match core.pause? {
                Pause::Turn => block.describe_wait(),
                Pause::SyncAll => {
                    let what = "waits for the other cores".to_owned();
                    (CoreEventKind::Meets, block.location(Pipe::S, block.site, what))
                }
            })
        }));
        waits.sort_by_key(|wait| wait.0 == CoreEventKind::Meets);
        *self.waits.lock() = format!(", where {}", launch.describe(&waits[0].1));
        waits.into_iter().for_each(|(kind, location)| launch.log_event(kind, &location));
        device.event_log.write(LogEvent::KernelPaused { launch: launch.kernel.id });
        device.waiting_kernels.fetch_add(1, SeqCst);
        device.status().wake();
    }

    fn report(&self, trap: &Trap) -> ApiError {
        let launch = &self.launch;
        let locations = trap.locations.iter();
        locations.clone().for_each(|it| launch.log_event(CoreEventKind::Fault(trap.fault), it));
        let lines = String::from_iter(locations.map(|it| format!("\n  {}", launch.describe(it))));
        ApiError::new(ErrorCode::Kernel, format!("{} has a fault:{lines}", launch.kernel)).quiet()
    }
}

/// A block that skips one `SyncAll` meets the others with its next, so it is missed only at the last.
/// The one that it has skipped is likely the first that only the other has called.
fn missed_barrier(waiting: &Block, ended: &Block) -> Box<Trap> {
    let mut pairs = waiting.barriers.iter().zip(&ended.barriers);
    let parting = pairs.find(|(own, other)| own != other).map(|pair| *pair.0);
    let what = format!("waits for core {}, which has ended", ended.index);
    let mut trap = waiting.trap(CoreFault::MissedBarrier, Pipe::S, what);
    let what = format!("is the first time here, while core {} is in another SyncAll", ended.index);
    trap.locations.extend(parting.map(|site| waiting.location(Pipe::S, site, what)));
    trap
}

impl Drop for Scheduler<'_> {
    fn drop(&mut self) {
        for Core { block, mut coroutine, .. } in self.cores.drain(..) {
            // SAFETY: a suspended block has only the kernel's frames and those of `in_block`, which
            // own nothing. A real core does not run destructors either when it is stopped.
            unsafe { coroutine.force_reset() };
            SPARE.lock().extend(block.map(|block| (coroutine.into_stack(), block.ub.memory)));
        }
    }
}
