//! The call stacks of a kernel. A block makes millions of calls, so they are found by frame pointers.

use std::ops::Range;

use hcclang_recording::event::SiteId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::event_log::{CallStack, EventLog};

const MAX_FRAMES: usize = 16;

/// An `HcclangAivSite`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct RawSite {
    address: usize,
    frame: usize,
}

/// An index into [`Sites`].
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Site(u32);

/// The distinct call stacks of a launch. The default one is where the host made the launch.
pub struct Sites {
    known: FxHashMap<Box<[usize]>, Site>,
    stacks: Vec<(CallStack, Option<SiteId>)>,
}

impl Sites {
    pub fn new(host: CallStack) -> Self {
        Self { known: FxHashMap::default(), stacks: vec![(host, None)] }
    }

    /// Follows the frames that lie in `stack`, up to a return address in `caller`.
    ///
    /// # Safety
    ///
    /// All of `stack` must be readable.
    pub unsafe fn find(&mut self, raw: RawSite, stack: Range<usize>, caller: Range<usize>) -> Site {
        let (mut frames, mut frame) = (SmallVec::<[usize; MAX_FRAMES]>::new(), raw.frame);
        frames.push(raw.address);
        while frames.len() < MAX_FRAMES
            && (stack.start..stack.end - 16).contains(&frame)
            && frame.is_multiple_of(8)
        {
            // SAFETY: both words are aligned and on the stack.
            let [next, address] = unsafe { *(frame as *const [usize; 2]) };
            if caller.contains(&address) {
                break;
            }
            frames.push(address);
            frame = next;
        }
        if let Some(&site) = self.known.get(&frames[..]) {
            return site;
        }
        let site = Site(self.stacks.len() as u32);
        self.known.insert(frames[..].into(), site);
        self.stacks.push((CallStack(frames[..].into()), None));
        site
    }

    pub fn stack(&self, site: Site) -> &CallStack {
        &self.stacks[site.0 as usize].0
    }

    /// Its number in the log, if there is a log.
    pub fn logged(&mut self, site: Site, log: &EventLog) -> Option<SiteId> {
        let (stack, id) = &mut self.stacks[site.0 as usize];
        *id = id.or_else(|| log.site(stack));
        *id
    }
}
