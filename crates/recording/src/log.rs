//! Writing and reading one device's events.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use rustc_hash::FxHashMap;

use crate::event::{LogEvent, OneSidedEvent, SiteId, StackFrame};

/// Tasks are written out in batches of about this many bytes.
const BATCH: usize = 1 << 16;

/// The log of one device of this process.
///
/// Every event but a task reaches the file at once, with all before it. So a process that is killed
/// loses only tasks from the middle of a call, and one that logs its crash loses nothing.
#[derive(Debug)]
pub struct DeviceLog {
    file: File,
    pending: Vec<u8>,
    sites: FxHashMap<Box<[usize]>, SiteId>,
}

impl DeviceLog {
    /// The frames worth passing to [`DeviceLog::site`]: enough to reach the program from an operator.
    pub const FRAMES: usize = 24;

    /// Opens a new log in the folder that [`Settings::record`](crate::Settings::record) names.
    /// A device has one for the life of the process, even if it is reset.
    pub fn create(folder: &Path, device: Option<u32>) -> io::Result<Self> {
        let device = device.map_or("host".to_owned(), |device| device.to_string());
        let file = File::create_new(folder.join(format!("{}-{device}.log", std::process::id())))?;
        Ok(Self { file, pending: Vec::with_capacity(2 * BATCH), sites: FxHashMap::default() })
    }

    /// Names a call stack: return addresses, innermost first. `locate` is asked only about a stack
    /// not seen before, and gives `None` for a frame to leave out, as the toolkit's own are.
    pub fn site(
        &mut self,
        stack: &[usize],
        locate: impl FnMut(usize) -> Option<StackFrame>,
    ) -> SiteId {
        if let Some(&site) = self.sites.get(stack) {
            return site;
        }
        let site = SiteId(self.sites.len() as u32);
        self.sites.insert(stack.into(), site);
        self.append(&LogEvent::Site(stack.iter().copied().filter_map(locate).collect()));
        site
    }

    /// Adds an event.
    pub fn write(&mut self, event: &LogEvent) -> io::Result<()> {
        self.append(event);
        let is_task = matches!(
            event,
            LogEvent::QueuedTask { .. }
                | LogEvent::Core(_)
                | LogEvent::Time(_)
                | LogEvent::OneSided(OneSidedEvent::Step { .. } | OneSidedEvent::Signals { .. })
        );
        if is_task && self.pending.len() < BATCH {
            return Ok(());
        }
        self.flush()
    }

    /// Writes out the tasks that are held back, which must happen before the process exits.
    pub fn flush(&mut self) -> io::Result<()> {
        let written = self.file.write_all(&self.pending);
        self.pending.clear();
        written
    }

    fn append(&mut self, event: &LogEvent) {
        postcard::to_io(event, &mut self.pending).expect("memory takes any event");
    }
}

impl Drop for DeviceLog {
    fn drop(&mut self) {
        // A destructor cannot report the error.
        let _ = self.flush();
    }
}

/// The events in a log's bytes, up to one that was cut short.
pub fn read_events(mut bytes: &[u8]) -> impl Iterator<Item = LogEvent> {
    std::iter::from_fn(move || {
        let (event, rest) = postcard::take_from_bytes(bytes).ok()?;
        bytes = rest;
        Some(event)
    })
}
