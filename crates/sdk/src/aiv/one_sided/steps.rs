//! Logs what a block does to device memory, in the order of its code.

use std::ops::Range;

use hcclang_recording::event::{BlockStep, Effect, MAX_SIGNAL_BYTES, OneSidedEvent, RequestPart};
use rustc_hash::FxHashMap;

use crate::abi::Address;
use crate::aiv::block::Block;
use crate::aiv::gm::GmPlace;
use crate::aiv::hazards::AccessKind;
use crate::aiv::sites::Site;
use crate::comm::wire::hash;

#[derive(Default)]
pub struct StepLog {
    /// What the block waits for in a call of asc-comm. It completes "the pipe ...".
    pub waits: Option<String>,
    /// A read through a plain pointer is announced before it is made. So that the log has all the
    /// signals that a read may have seen before the read, it gets the read only at the next step.
    poll: Option<(GmPlace, u64, Site)>,
    /// What each poll since the last other step has found. A loop logs only what is new.
    found: FxHashMap<(Address, u64), u64>,
}

impl Block {
    fn logs_steps(&self) -> bool {
        let device = &self.launch.device;
        device.aiv.one_sided.has_begun() && device.event_log.is_timed()
    }

    /// Some bytes of device memory, with no change of a signal in between.
    pub(super) fn sample(&self, place: GmPlace, bytes: u64) -> Vec<u8> {
        let _lock = self.launch.windows.get(place).journal.lock();
        self.launch.windows.span(place, bytes).to_vec()
    }

    fn write_step(&self, site: Site, step: BlockStep) {
        let (launch, block, device) = (self.launch.kernel.id, self.index, &self.launch.device);
        if let Some(site) = self.launch.sites.borrow_mut().logged(site, &device.event_log) {
            device.log_one_sided(OneSidedEvent::Step { launch, block, step, site });
        }
    }

    pub(in crate::aiv) fn log_pending_poll(&mut self) {
        let Some((place, bytes, site)) = self.steps.poll.take() else { return };
        let value = hash(self.sample(place, bytes));
        if self.steps.found.insert((place.address, bytes), value) != Some(value) {
            let bytes = self.launch.windows.span(place, bytes).global();
            self.write_step(site, BlockStep::Access(RequestPart { bytes, effect: Effect::Poll }));
        }
    }

    /// The block meets the others, or ends.
    pub(in crate::aiv) fn close_steps(&mut self) {
        self.log_pending_poll();
        self.steps = StepLog::default();
    }

    pub(super) fn log_step(&mut self, step: BlockStep) {
        self.close_steps();
        if self.logs_steps() {
            self.write_step(self.site, step);
        }
    }

    /// Logs an access, unless it is to UB. A store must be logged before it is made.
    pub(in crate::aiv) fn log_access(&mut self, kind: AccessKind, range: Range<Address>) {
        let bytes = range.end - range.start;
        let place = self.logs_steps().then(|| self.launch.windows.find(range.start, bytes));
        let Some(place) = place.flatten() else { return };
        let is_small = bytes <= MAX_SIGNAL_BYTES;
        let effect = match kind {
            AccessKind::Read if is_small => {
                self.log_pending_poll();
                return self.steps.poll = Some((place, bytes, self.site));
            }
            AccessKind::Read => Effect::Read,
            AccessKind::Flag if is_small => Effect::Signal(match self.atomic {
                Some(reduction) => hash(reduction),
                None => hash((self.launch.device.process.id, self.lock_name())),
            }),
            _ => Effect::Write(self.atomic.map(hash)),
        };
        let bytes = self.launch.windows.span(place, bytes).global();
        self.log_step(BlockStep::Access(RequestPart { bytes, effect }));
    }
}
