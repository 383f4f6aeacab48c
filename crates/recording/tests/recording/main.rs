//! Logs written by hand, for cases that are hard to provoke with an operator in C++.

mod codes;
mod order;
mod shapes;

use hcclang_ir::{Interrupt, Verdict};
use hcclang_recording::event::{
    ChannelTransport, DeviceAddress, LogEvent, MemoryKind, QueuedTask, ReductionKind, SiteId,
    SyncObject, TransferTask,
};
use hcclang_recording::{
    DeviceLog, Ending, Hints, Judgement, Recording, judge_program, read_events,
};
use tempfile::TempDir;

const COMM: u64 = 77;
const STREAM: u32 = 0;
const OTHER_STREAM: u32 = 1;
const THREAD: u32 = 2;
const INPUT: u64 = 1 << 20;
const OUTPUT: u64 = 2 << 20;
const SCRATCH: u64 = 3 << 20;
const ON_CHIP: u64 = 4 << 20;

/// One rank's log, with two streams, a thread, four allocations and a channel to each peer.
struct Rank {
    log: DeviceLog,
    site: SiteId,
    rank: u32,
    launch: Option<u32>,
}

impl Rank {
    fn new(folder: &TempDir, rank: u32, ranks: u32) -> Self {
        let mut log = DeviceLog::create(folder.path(), Some(rank)).unwrap();
        let site = log.site(&[], |_| None);
        let mut own = Self { log, site, rank, launch: None };
        own.write(LogEvent::Communicator { comm: COMM, rank, ranks, device: rank });
        own.write(LogEvent::Stream { queue: STREAM });
        own.write(LogEvent::Stream { queue: OTHER_STREAM });
        own.write(LogEvent::Thread { queue: THREAD, comm: COMM });
        let kinds =
            [MemoryKind::User, MemoryKind::User, MemoryKind::Scratch(COMM), MemoryKind::OnChip];
        for (address, kind) in [INPUT, OUTPUT, SCRATCH, ON_CHIP].into_iter().zip(kinds) {
            own.write(LogEvent::Allocate { address, bytes: 1 << 16, kind, site });
        }
        for peer in (0..ranks).filter(|&peer| peer != rank) {
            let (layer, transport) = (None, ChannelTransport::Direct);
            own.write(LogEvent::Channel {
                channel: peer,
                comm: COMM,
                peer,
                pair: 0,
                layer,
                transport,
            });
        }
        own
    }

    fn write(&mut self, event: LogEvent) {
        self.log.write(&event).unwrap();
    }

    fn task(&mut self, queue: u32, task: QueuedTask) {
        self.write(LogEvent::QueuedTask { queue, launch: self.launch, task, site: self.site });
    }

    /// Folds `sources`, each a rank and an address, into an address of its own.
    fn fold(
        &mut self,
        queue: u32,
        to: u64,
        sources: &[(u32, u64)],
        bytes: u64,
        done: Option<SyncObject>,
    ) {
        let place = |&(rank, address): &(u32, u64)| DeviceAddress {
            channel: (rank != self.rank).then_some(rank),
            address,
        };
        let reduction = (sources.len() > 1).then_some(ReductionKind { dtype: 4, op: 0 });
        let (dst, sources) = (place(&(self.rank, to)), sources.iter().map(place).collect());
        self.task(
            queue,
            QueuedTask::Transfer(TransferTask {
                dst,
                sources,
                bytes,
                reduction,
                done,
                atomic: false,
            }),
        );
    }

    fn barrier(&mut self, ranks: u32, index: u32) {
        let own = self.rank;
        for phase in [QueuedTask::Record, QueuedTask::Wait] {
            for channel in (0..ranks).filter(|&peer| peer != own) {
                self.task(STREAM, phase(SyncObject::Channel { channel, index }));
            }
        }
    }

    fn synchronize(&mut self, queue: u32) {
        self.write(LogEvent::SyncBegin { queue: Some(queue), site: self.site });
        self.write(LogEvent::SyncEnd { queue: Some(queue), ok: true });
    }

    fn read_output(&mut self) {
        self.write(LogEvent::HostAccess {
            from: Some(OUTPUT),
            to: None,
            bytes: 64,
            is_zero: false,
            site: self.site,
        });
    }
}

fn record(ranks: u32, mut program: impl FnMut(&mut Rank)) -> Recording {
    let (folder, interrupt) = (TempDir::new().unwrap(), Interrupt::default());
    (0..ranks).for_each(|rank| program(&mut Rank::new(&folder, rank, ranks)));
    Recording::read(folder.path(), &hcclang_recording::DebugInfo::default(), &interrupt).unwrap()
}

fn judge(ranks: u32, program: impl FnMut(&mut Rank)) -> Judgement {
    let (recording, interrupt) = (record(ranks, program), Interrupt::default());
    judge_program(recording, &Hints::default(), &Ending::default(), &interrupt).unwrap()
}

fn verdict(ranks: u32, program: impl FnMut(&mut Rank)) -> Option<Verdict> {
    judge(ranks, program).faults.first().map(|fault| fault.verdict())
}

#[test]
fn a_log_that_is_cut_anywhere_gives_the_events_before_the_cut() {
    let folder = TempDir::new().unwrap();
    Rank::new(&folder, 0, 2).barrier(2, 0);
    let file = std::fs::read_dir(folder.path()).unwrap().next().unwrap().unwrap();
    let bytes = std::fs::read(file.path()).unwrap();
    let all = Vec::from_iter(read_events(&bytes));
    assert_eq!(all.len(), 12);
    for cut in 0..bytes.len() {
        let some = Vec::from_iter(read_events(&bytes[..cut]));
        assert!(some.len() < all.len() && all.starts_with(&some));
    }
}
