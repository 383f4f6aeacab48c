//! Recording: a device's log, and the call stacks in it.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;

use hcclang_recording::event::{SiteId, StackFrame};
use hcclang_recording::{DeviceLog, LogEvent, Settings};
use parking_lot::Mutex;

use crate::error::print_line;
use crate::loader;

/// An upper bound on this library's frames between a caller and the backtrace.
const OWN_FRAMES: usize = 16;

/// Return addresses, innermost first.
#[derive(Clone, Default)]
pub struct CallStack(pub Box<[usize]>);

thread_local! {
    // Signal handlers take backtraces too, so the usual case must touch no thread-local with a
    // destructor.
    static IS_OVERRIDDEN: Cell<bool> = const { Cell::new(false) };
    static OVERRIDE: RefCell<Option<CallStack>> = const { RefCell::new(None) };
}

impl CallStack {
    /// Runs `body` as if it were called from this stack.
    pub fn override_during(&self, body: impl FnOnce()) {
        OVERRIDE.set(Some(self.clone()));
        IS_OVERRIDDEN.set(true);
        body();
        IS_OVERRIDDEN.set(false);
    }

    pub fn here() -> Self {
        if IS_OVERRIDDEN.get() {
            return OVERRIDE.with_borrow(Clone::clone).unwrap_or_default();
        }
        let mut frames = [null_mut(); OWN_FRAMES + DeviceLog::FRAMES];
        // SAFETY: the length is the array's.
        let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
        Self(frames[..depth as usize].iter().map(|frame| frame.addr()).collect())
    }

    /// The innermost frame outside this library.
    pub fn caller(&self) -> Option<StackFrame> {
        self.0.iter().copied().find_map(locate)
    }

    /// Formats " at library+offset", as `addr2line` takes them. A kernel's frame is preferred to
    /// libc's.
    pub fn location(&self) -> String {
        let mut frames = self.0.iter().copied().filter_map(locate);
        let in_kernel = frames.find(|frame| loader::is_original(frame.module.as_ref()));
        in_kernel.or_else(|| self.caller()).map_or(
            String::new(),
            |StackFrame { module, offset }| {
                let name = Path::new(&module).file_name().unwrap_or_default();
                format!(" at {}+{:#x}", name.display(), offset.saturating_sub(1))
            },
        )
    }

    /// Like [`Self::location`], with the next callers, for a call that a header's inline functions
    /// make.
    pub fn location_with_callers(&self) -> String {
        let mut frames = self.0.iter().copied().filter_map(locate);
        let Some(first) = frames.next() else { return String::new() };
        let callers = frames.take_while(|frame| frame.module == first.module).take(4);
        let callers = callers.map(|frame| format!(" {:#x}", frame.offset.saturating_sub(1)));
        format!(" ({}{})", self.location().trim_start(), String::from_iter(callers))
    }
}

/// A loaded program or library.
struct Module {
    bias: usize,
    name: *const c_char,
}

/// `dladdr` would also search the module's symbols one by one, and HCCL has tens of thousands.
fn module_of(address: usize) -> Option<Module> {
    type Search = (u64, Option<Module>);
    extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader describes a module and its segments, and passes on our own pointer.
        let (info, segments, (address, found)) = unsafe {
            let segments = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            (&*info, segments, &mut *search.cast::<Search>())
        };
        let offset = address.wrapping_sub(info.dlpi_addr);
        let holds = |it: &libc::Elf64_Phdr| {
            it.p_type == libc::PT_LOAD && offset.wrapping_sub(it.p_vaddr) < it.p_memsz
        };
        let module = Module { bias: info.dlpi_addr as usize, name: info.dlpi_name };
        *found = segments.iter().any(holds).then_some(module);
        found.is_some().into()
    }
    let mut search: Search = (address as u64, None);
    // SAFETY: `visit` takes this type.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

/// The module and offset of a return address, unless it is in this library.
fn locate(address: usize) -> Option<StackFrame> {
    let module = module_of(address.wrapping_sub(1))?;
    if module.bias == module_of(locate as *const () as usize)?.bias {
        return None;
    }
    // SAFETY: the loader names each module by a string, which is empty for the program. This one has
    // a frame on a stack, so it stays loaded.
    let name = unsafe { CStr::from_ptr(module.name) }.to_string_lossy();
    let path = match &*name {
        "" => std::env::current_exe().ok()?,
        name => loader::original(name).or_else(|| std::path::absolute(name).ok())?,
    };
    Some(StackFrame { module: path.display().to_string(), offset: (address - module.bias) as u64 })
}

/// A device's log of events. Its file is made only when recording, at the first event.
pub struct EventLog {
    folder: Option<PathBuf>,
    device: Option<u32>,
    is_timed: bool,
    log: Mutex<Option<DeviceLog>>,
}

impl EventLog {
    pub fn new(settings: &Settings, device: Option<u32>) -> Self {
        let is_timed = settings.record.is_some() && settings.strict.is_some();
        Self { folder: settings.record.clone(), device, is_timed, log: Mutex::new(None) }
    }

    /// Whether events have times, as those of a program that may use asc-comm need.
    pub fn is_timed(&self) -> bool {
        self.is_timed
    }

    fn append(&self, log: &mut DeviceLog, event: &LogEvent) -> std::io::Result<()> {
        if self.is_timed && event.needs_time() {
            let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
            log.write(&LogEvent::Time(now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64))?;
        }
        log.write(event)
    }

    pub fn is_on(&self) -> bool {
        self.folder.is_some()
    }

    pub fn write(&self, event: LogEvent) {
        self.with_log(|log| self.append(log, &event));
    }

    /// Writes an event with the current call stack.
    pub fn write_here(&self, event: impl FnOnce(SiteId) -> LogEvent) {
        if self.is_on() {
            self.write_at(&CallStack::here(), event);
        }
    }

    pub fn write_at(&self, stack: &CallStack, event: impl FnOnce(SiteId) -> LogEvent) {
        self.with_log(|log| {
            let site = log.site(&stack.0, locate);
            self.append(log, &event(site))
        });
    }

    /// Names a call stack in the log, if there is one.
    pub fn site(&self, stack: &CallStack) -> Option<SiteId> {
        let mut site = None;
        self.with_log(|log| {
            site = Some(log.site(&stack.0, locate));
            Ok(())
        });
        site
    }

    pub fn flush(&self) {
        self.with_log(DeviceLog::flush);
    }

    fn with_log(&self, act: impl FnOnce(&mut DeviceLog) -> std::io::Result<()>) {
        let Some(folder) = &self.folder else { return };
        let mut log = self.log.lock();
        let done = match &mut *log {
            Some(log) => act(log),
            None => DeviceLog::create(folder, self.device).and_then(|new| act(log.insert(new))),
        };
        if let Err(error) = done {
            // Exit, since a log with a gap would describe a different program.
            print_line(format_args!("cannot record in {}: {error}", folder.display()));
            // SAFETY: it ends the process, without the exit handlers that would come back here.
            unsafe { libc::_exit(2) }
        }
    }
}
