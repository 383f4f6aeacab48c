//! Puts what a replay has found into words.

use std::collections::BTreeSet;

use hcclang_ir::{Fault, FaultCode, Label};

use super::memory::{Access, Agent, Conflict, Origin};
use super::replay::Replay;
use crate::collector::FaultCollector;
use crate::device::NO_CALL;
use crate::event::{GlobalBytes, MemoryKind};
use crate::names::{rank_and_call, running_code};
use crate::recording::Recording;
use crate::stacks::StackId;

const HOSTS_HELP: &str =
    "hosts are ordered by messages over TCP sockets and pipes, and by the toolkit's own calls";

impl Recording {
    /// ` at kernel.asc:12`, if the line is known.
    pub(super) fn at_line(&self, stack: StackId) -> String {
        let source = self.stacks.source(stack);
        source.map(|source| format!(" at {}:{}", source.file, source.line)).unwrap_or_default()
    }

    fn label_of(&self, origin: Origin, what: &str) -> Label {
        let device = &self.devices[origin.device];
        let code = running_code(device, NO_CALL, origin.block.map(|block| block.0));
        let core = origin.block.map(|block| format!(", core {}", block.1)).unwrap_or_default();
        self.stacks.label(origin.stack, format!("{code}{core}: {what}"))
    }

    /// `bytes 0..256 of rank 1's allocation at main.asc:30`.
    fn name_of(&self, GlobalBytes { process, addresses }: &GlobalBytes) -> String {
        let mut owners = self.devices.iter().filter(|device| device.process == *process);
        let name = owners.find_map(|device| {
            let held = &device.allocations[device.holder(addresses.start, u32::MAX)?];
            let (start, end) =
                (addresses.start - held.range.start, addresses.end - held.range.start);
            let memory = match held.kind {
                MemoryKind::Scratch(_) => "HCCL buffer".to_owned(),
                _ => format!("allocation{}", self.at_line(held.stack)),
            };
            Some(format!("bytes {start}..{end} of {}'s {memory}", rank_and_call(device, NO_CALL)))
        });
        name.unwrap_or_else(|| "memory that was never allocated".to_owned())
    }
}

impl Replay<'_> {
    /// The faults of the conflicts with a free, or else of the others. Their order and their labels
    /// do not depend on which of two accesses came first.
    pub fn races(&self, with_frees: bool) -> Vec<Fault> {
        let is_asked = |it: &&Conflict| it.accesses.iter().any(|it| it.frees) == with_frees;
        let conflicts = self.memory.conflicts.values().filter(is_asked);
        let mut all = Vec::from_iter(conflicts.map(|conflict| self.race(conflict)));
        let lines =
            |fault: &Fault| Vec::from_iter(fault.sources().map(|it| (it.file.clone(), it.line)));
        all.sort_by_cached_key(|(weight, _, fault)| (*weight, lines(fault)));
        let in_order = all.chunk_by(|one, other| one.0 == other.0).flat_map(|like| {
            let mut faults = FaultCollector::default();
            like.iter().for_each(|(_, rank, fault)| faults.add(*rank, fault.clone()));
            faults.into_sorted()
        });
        in_order.collect()
    }

    /// The fault, after its place among the others and its rank.
    fn race(&self, Conflict { accesses, bytes }: &Conflict) -> (u8, Option<u32>, Fault) {
        let is_request = |access: &Access| matches!(access.by, Agent::Request(_));
        let is_source = |access: &Access| {
            let process = self.recording.devices[access.origin.device].process;
            is_request(access) && access.is_read() && process == bytes.process
        };
        let mut pair = *accesses;
        pair.sort_by_key(|it| {
            (is_source(it) && !accesses.iter().all(is_request), is_request(it), !it.is_read())
        });
        let [first, second] = pair;
        let (weight, code, title, help) = if first.is_read() && is_request(&second) {
            let help = "drain the request and then synchronise with its rank, or wait for a signal that follows it";
            (
                0,
                FaultCode::ReadBeforeLanding,
                "data is read while a request may still write it",
                help,
            )
        } else if is_source(&second) {
            let help = "a request may read its source at any time until it is drained";
            (
                1,
                FaultCode::SourceReusedEarly,
                "a source is reused before its request is complete",
                help,
            )
        } else {
            (2, FaultCode::UnorderedAccesses, "two accesses are not ordered", HOSTS_HELP)
        };
        let verb = |access: &Access| match access.by {
            Agent::Request(id) => {
                let verb = if access.is_read() { "read" } else { "write" };
                format!("posts {}, which may {verb}", self.requests.all[id].posted.call)
            }
            _ if access.frees => "frees".to_owned(),
            _ => if access.is_read() { "reads" } else { "writes" }.to_owned(),
        };
        let (recording, name) = (self.recording, self.recording.name_of(bytes));
        let fault =
            Fault::new(code, title)
                .label(recording.label_of(first.origin, &format!("{} {name}", verb(&first))))
                .label(recording.label_of(
                    second.origin,
                    &format!("{} them, before or after that", verb(&second)),
                ));
        (weight, recording.devices[first.origin.device].rank, fault.help(help))
    }

    /// The first two uses of a send queue that nothing orders.
    pub fn shared_queue(&self) -> Option<Fault> {
        let [first, second] = self.unordered_drivers?;
        let fault = Fault::new(FaultCode::UnorderedAccesses, "two cores use a send queue at once")
            .label(self.recording.label_of(second, "uses the queue"))
            .label(self.recording.label_of(first, "uses it too, before or after that"))
            .help("lock the channel, or give each core a channel of its own");
        Some(Fault { ranks: Vec::from_iter(self.recording.devices[first.device].rank), ..fault })
    }

    /// A request without a completion report needs no drain if its end is known in another way.
    pub fn undrained(&self) -> Vec<Fault> {
        let mut faults = FaultCollector::default();
        let own = self.requests.all.iter().filter(|it| !it.is_drained && !it.posted.is_internal);
        for request in own.filter(|request| request.posted.has_cqe || !request.is_witnessed()) {
            let (lack, help) = match (request.is_committed(), request.posted.has_cqe) {
                (false, _) => {
                    ("nothing commits it", "a commit, or a later post that commits, starts it")
                }
                (true, true) => ("no drain follows", "drain or flush its channel"),
                (true, false) => (
                    "no drain covers it",
                    "without cqe, a drain waits for it only if a later request has cqe and completes in order",
                ),
            };
            let what = format!("posts {}, and {lack}", request.posted.call);
            let fault = Fault::new(FaultCode::RequestNeverDrained, "a request is never drained")
                .label(self.recording.label_of(request.origin, &what));
            faults.add(self.recording.devices[request.origin.device].rank, fault.help(help));
        }
        faults.into_sorted()
    }

    fn lines(&self, stacks: &BTreeSet<StackId>) -> BTreeSet<String> {
        stacks.iter().map(|&stack| self.recording.at_line(stack)).collect()
    }

    pub fn ambiguous_waits(&self) -> Vec<String> {
        let clause =
            |line| format!("what follows the wait{line}, which other signals could end too");
        self.lines(&self.signals.ambiguous).into_iter().map(clause).collect()
    }

    /// The order that is taken from this run, a clause each.
    pub fn trusted(&self) -> Vec<String> {
        let clause =
            |line| format!("that the read{line} always waits for the signals that it has seen");
        let locks = self.has_contended_locks.then(|| "the order in which cores take a lock".into());
        self.lines(&self.signals.trusted).into_iter().map(clause).chain(locks).collect()
    }
}
