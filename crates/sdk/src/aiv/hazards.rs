//! Finds the accesses of one core that conflict, and that its pipes may perform in either order.

use std::ops::Range;

use hcclang_ir::IntervalMap;
use hcclang_recording::event::{CoreFault, Pipe, ReductionKind};

use super::block::Block;
use super::sites::Site;
use super::trap::{Trap, TrapResult};
use super::ub::Operand;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AccessKind {
    Read,
    Write,
    /// It does not conflict with another of the same kind.
    Atomic(ReductionKind),
    /// A store that may be a flag. The rules for cells order it with reads and with other such stores.
    Flag,
}

/// An operation of a pipe, with its number there.
#[derive(Clone, Copy)]
pub struct Issued {
    pub pipe: Pipe,
    pub serial: u32,
}

#[derive(Clone, Copy)]
struct Access {
    by: Issued,
    kind: AccessKind,
    site: Site,
}

#[derive(Clone, Default)]
struct LastAccesses {
    write: Option<Access>,
    /// By pipe, since that write.
    reads: [Option<Access>; 4],
}

/// The accesses since the last barrier of all pipes, by address. UB and GM share no address.
pub struct Hazards(IntervalMap<LastAccesses>);

impl Default for Hazards {
    fn default() -> Self {
        Self(IntervalMap::new(LastAccesses::default()))
    }
}

impl AccessKind {
    fn conflicts_with(self, earlier: Self) -> bool {
        match (earlier, self) {
            (Self::Read | Self::Flag, Self::Read) | (Self::Flag, Self::Flag) => false,
            (Self::Atomic(first), Self::Atomic(second)) => first != second,
            _ => true,
        }
    }

    fn verb(self) -> [&'static str; 2] {
        if self == Self::Read { ["reads", "reading"] } else { ["writes", "writing"] }
    }
}

impl Block {
    pub(super) fn issue(&mut self, pipe: Pipe) -> Issued {
        Issued { pipe, serial: self.pipes.issue(pipe) }
    }

    /// A store of a flag to a range that a load, issued now, need not see. That is fine for a poll.
    pub(super) fn open_flag(&self, range: Range<u64>) -> Option<Site> {
        let complete = self.pipes.before(Pipe::Mte2)[Pipe::Mte3 as usize];
        let mut writes = self.hazards.0.get(range).filter_map(|(_, last)| last.write);
        writes.find(|it| it.kind == AccessKind::Flag && it.by.serial > complete).map(|it| it.site)
    }

    /// Fails if some data comes from a load that had an [open flag](Self::open_flag).
    pub(super) fn require_settled(&self, value: &Operand) -> TrapResult {
        let mut locations = Vec::new();
        value.each_load(&mut |load, _| {
            if let Some(store) = load.open_flag {
                let what = format!("reads {}", self.describe(load.src.range(load.bytes)));
                let other =
                    self.location(Pipe::Mte3, store, "may still be writing them".to_owned());
                locations = vec![self.location(Pipe::Mte2, load.site, what), other];
            }
        });
        if locations.is_empty() {
            Ok(())
        } else {
            Err(Box::new(Trap { fault: CoreFault::PipeRace, locations }))
        }
    }

    /// Huawei's compiler orders the accesses to a tensor that conflict, if one is by S or both by V.
    fn sync_automatically(&mut self, pipe: Pipe, kind: AccessKind, range: Range<u64>) {
        for (_, last) in self.hazards.0.get(range) {
            for earlier in last.reads.iter().chain([&last.write]).flatten() {
                let Issued { pipe: other, serial } = earlier.by;
                if matches!((other, pipe), (Pipe::S, _) | (_, Pipe::S) | (Pipe::V, Pipe::V))
                    && kind.conflicts_with(earlier.kind)
                    && serial > self.pipes.before(pipe)[other as usize]
                {
                    self.pipes.wait(pipe, self.pipes.after(other));
                }
            }
        }
    }

    /// Notes an access, and fails if an earlier one that conflicts with it may not be complete.
    pub(super) fn access(&mut self, by: Issued, kind: AccessKind, range: Range<u64>) -> TrapResult {
        if self.is_auto_synced && !self.buffers.is_variable(range.start) {
            self.sync_automatically(by.pipe, kind, range.clone());
        }
        self.log_access(kind, range.clone());
        let (completed, access) =
            (self.pipes.before(by.pipe), Access { by, kind, site: self.site });
        let is_open = |earlier: &Access| {
            let Issued { pipe, serial } = earlier.by;
            let is_same = (pipe, serial) == (by.pipe, by.serial);
            serial > completed[pipe as usize] && !is_same && kind.conflicts_with(earlier.kind)
        };
        let mut found = None;
        let mut look = |part, last: &LastAccesses| {
            let open = || last.reads.iter().chain([&last.write]).flatten().copied().find(is_open);
            found = found.take().or_else(|| Some((open()?, part)));
        };
        let all = &mut self.hazards.0;
        match (kind, by.pipe) {
            // S has the value before it goes on.
            (AccessKind::Read, Pipe::S) => all.get(range).for_each(|(part, last)| look(part, last)),
            (AccessKind::Read, pipe) => all.update(range, |part, last| {
                look(part, last);
                last.reads[pipe as usize] = Some(access);
            }),
            _ => all.replace(range, LastAccesses { write: Some(access), reads: [None; 4] }, look),
        }
        let Some((earlier, part)) = found else { return Ok(()) };
        let what = format!("{} {}", kind.verb()[0], self.describe(part));
        let mut trap = self.trap(CoreFault::PipeRace, by.pipe, what);
        let what = format!("may still be {} them", earlier.kind.verb()[1]);
        trap.locations.push(self.location(earlier.by.pipe, earlier.site, what));
        Err(trap)
    }
}
