//! Judges a run of a user's own program.

use std::collections::BTreeSet;
use std::ops::Range;

use hcclang_check::{FlowSegment, data_flow};
use hcclang_ir::{CollectiveKind, DataType, Fault, FaultCode, Interrupt, Side, Verdict};
use hcclang_simulate::count_of_size;
use rustc_hash::FxHashMap;

use crate::calls::{self, CommCalls};
use crate::carried_notifies::CarriedNotifies;
use crate::collector::FaultCollector;
use crate::device::{DeviceTrace, NO_CALL, TraceOp};
use crate::ending::{Ending, Stop};
use crate::error::{JudgeError, split};
use crate::event::{MemoryKind, QueuedTask, SyncObject};
use crate::infer::{self, Guess, Hints, Touched};
use crate::judgement::{JudgedCall, Judgement};
use crate::lower::{RankCall, TraceScope, lower, unspecified_layout};
use crate::names::{entry_actor, flag_name};
use crate::recording::Recording;
use crate::served::built_in;
use crate::untracked::Untracked;

/// Proves all that the ranks did free of deadlocks, lost notifies and races, and then each call
/// right whose collective is given or can be inferred.
pub fn judge_program(
    mut recording: Recording,
    hints: &Hints,
    ending: &Ending,
    interrupt: &Interrupt,
) -> Result<Judgement, JudgeError> {
    if recording.is_one_sided() {
        return recording.unless_exhausted(Ok(recording.judge_one_sided(ending, interrupt)?));
    }
    let comms = calls::find(&mut recording, interrupt)?;
    recording.unless_exhausted(judge(&recording, &comms, hints, ending, interrupt))
}

fn judge(
    recording: &Recording,
    comms: &[CommCalls],
    hints: &Hints,
    ending: &Ending,
    interrupt: &Interrupt,
) -> Result<Judgement, JudgeError> {
    let mut judgement = recording.runtime_failures(ending, Vec::new());
    if !judgement.is_timed() || !judgement.unimplemented.is_empty() {
        return Ok(judgement);
    }
    let mut turns = FxHashMap::default();
    for (turn, rank_calls) in comms.iter().flat_map(|calls| (1..).zip(&calls.matched)) {
        turns.extend(
            rank_calls
                .iter()
                .flatten()
                .filter(|rank_call| rank_call.1 != NO_CALL)
                .map(|&rank_call| (rank_call, turn)),
        );
    }
    let turn = |(id, entry): (usize, usize)| {
        let call = recording.devices[id].entries[entry].call;
        turns.get(&(id, call)).copied().unwrap_or(call)
    };
    judgement.served = recording.served(|id, call| turns.get(&(id, call)).copied().unwrap_or(call));
    let is_over = ending.stop.is_none() && recording.devices.iter().all(|it| it.paused.is_empty());
    if let Some(clause) = recording.blind_spot(interrupt)?.filter(|_| is_over) {
        judgement.unproved.push(clause);
        judgement.faults.extend(recording.process_failures(ending, false));
        return Ok(judgement);
    }
    let notifies = &CarriedNotifies::find(recording, turn, true, interrupt)?;
    let untracked = recording.untracked(interrupt)?;
    let untracked = untracked.as_ref();
    let judge = ProgramJudge { recording, notifies, hints, untracked, is_faulty: false, interrupt };
    if judgement.faults.is_empty() {
        judgement.faults = judge.order(ending, &mut judgement)?;
    }
    if judgement.faults.is_empty() {
        judgement.warnings.extend(judge.leftovers());
        judgement.warnings.extend(recording.unbracketed_threads());
        judgement.ordered_calls = comms.iter().map(|calls| calls.count).sum();
        comms.iter().try_for_each(|calls| judge.results(calls, &mut judgement))?;
        if judgement.ordered_calls == 0 {
            judgement.unproved.push(judge.only_built_ins());
        }
    } else if judgement.is_timed() && ending.stop.is_none() {
        // The fault is known already, so this is only for the calls' times.
        for calls in comms {
            let mut alone = Judgement::default();
            ProgramJudge { is_faulty: true, ..judge }.results(calls, &mut alone)?;
            judgement.calls.append(&mut alone.calls);
        }
    }
    // A user's program is not run again to test these.
    judgement.unproved.extend(judgement.overtaken.drain(..).map(|read| read.claim));
    recording.add_rounding_hint(&mut judgement.faults);
    if judgement.faults.is_empty() {
        judgement.faults = recording.process_failures(ending, false);
    }
    if judgement.faults.is_empty() && recording.jobs.is_empty() {
        return Err(JudgeError::of(
            "the program made no communicator with the emulated toolkit, so there is nothing to judge",
        ));
    }
    Ok(judgement)
}

struct ProgramJudge<'a> {
    recording: &'a Recording,
    notifies: &'a CarriedNotifies,
    hints: &'a Hints,
    untracked: Option<&'a Untracked>,
    /// Whether the run is known to have a fault, so that a call's data may not be traceable.
    is_faulty: bool,
    interrupt: &'a Interrupt,
}

/// What is found of one call's results.
enum Finding {
    Judged(Box<JudgedCall>, Vec<Fault>),
    Wrong(Fault),
    /// The reason, and the call's steps if they are independent of other calls.
    Unproved(&'static str, Option<Box<JudgedCall>>),
}

impl ProgramJudge<'_> {
    fn order(&self, ending: &Ending, judgement: &mut Judgement) -> Result<Vec<Fault>, JudgeError> {
        let Self { recording, notifies, interrupt, .. } = *self;
        let hangs = ending.stop.map(|stop| recording.hangs(stop)).unwrap_or_default();
        if ending.stop == Some(Stop::Flood) {
            return Ok(hangs);
        }
        let stuck = recording.stuck_blocks();
        if !stuck.is_empty() {
            judgement.is_cut_short = true;
            return Ok([hangs, stuck].concat());
        }
        for job in &recording.jobs {
            let rank_calls = Vec::from_iter(job.iter().map(|id| id.map(|id| (id, NO_CALL))));
            let history = lower(recording, &rank_calls, TraceScope::History, notifies, interrupt)?;
            let cells = history.judge_cells(interrupt)?;
            let faults = cells.explain(history.prove(interrupt)?.err().unwrap_or_default());
            if !faults.is_empty() {
                // Peers wait in vain for a rank whose code hangs, or has given up.
                let gave_up = recording.process_failures(ending, false);
                let is_effect =
                    faults[0].verdict() == Verdict::Deadlock && recording.time_outs().is_empty();
                return Ok(if is_effect { [hangs, faults, gave_up].concat() } else { faults });
            }
            cells.add_open_points(judgement);
            judgement.warnings.extend(history.early_reuses(interrupt)?);
        }
        let stuck =
            ending.stop.map(|_| Fault::new(FaultCode::StreamStuck, "a stream never finishes"));
        let causes = [hangs, recording.time_outs(), Vec::from_iter(stuck)];
        Ok(causes.into_iter().find(|faults| !faults.is_empty()).unwrap_or_default())
    }

    fn leftovers(&self) -> Vec<Fault> {
        let mut faults = FaultCollector::default();
        for leftover in self.notifies.leftovers.iter().filter(|leftover| !leftover.is_intended) {
            let (id, index) = leftover.record;
            let (device, entry) =
                (&self.recording.devices[id], &self.recording.devices[id].entries[index]);
            let TraceOp::QueuedTask { task: QueuedTask::Record(flag), .. } = entry.op else {
                continue;
            };
            let peer = match flag {
                SyncObject::Channel { channel, .. } => {
                    device.channels.get(&channel).map_or(0, |channel| channel.peer)
                }
                _ => 0,
            };
            let text = format!(
                "{}: records {}, and no wait follows",
                entry_actor(device, entry),
                flag_name(device, &entry.op, flag, peer)
            );
            let fault = Fault::new(FaultCode::FlagLeftSet, "a notify is left set")
                .label(self.recording.stacks.label(entry.stack, text));
            faults.add(device.rank, fault.help("that is right only if the next call is meant to take it: call the operator again to have that judged"));
        }
        faults.into_sorted()
    }

    fn only_built_ins(&self) -> String {
        let entries = self.recording.devices.iter().flat_map(|device| &device.entries);
        let names = BTreeSet::from_iter(entries.filter_map(built_in));
        let names = Vec::from_iter(names).join(", ");
        match names.is_empty() {
            true => "any output, as the program calls no collective".to_owned(),
            false => format!("{names}, which the toolkit itself serves"),
        }
    }

    fn results(&self, calls: &CommCalls, judgement: &mut Judgement) -> Result<(), JudgeError> {
        if calls.matched.is_empty() {
            judgement
                .unproved
                .push("the results, since the ranks make different numbers of calls".to_owned());
        }
        let mut known = FxHashMap::<u64, Option<usize>>::default();
        for (number, rank_calls) in (1..).zip(&calls.matched) {
            let digest = self.recording.digest(rank_calls);
            if let Some(judged) = known.get(&digest) {
                judged.iter().for_each(|&judged| judgement.calls[judged].numbers.push(number));
                continue;
            }
            let finding = match self.call(rank_calls, number) {
                Err(JudgeError::Unrelated) => {
                    Finding::Unproved("it involves other communicators", None)
                }
                other => other?,
            };
            let is_doubtful = |untracked: &&Untracked| match &finding {
                Finding::Judged(_, faults) => faults
                    .first()
                    .map_or(untracked.voids_proof, |fault| fault.verdict() == Verdict::WrongResult),
                Finding::Wrong(_) | Finding::Unproved(..) => true,
            };
            let untracked_data = self.untracked.filter(is_doubtful).map(Untracked::clause);
            let (call, faults) = match finding {
                Finding::Unproved(why, call) => {
                    let clause = format!("the result of call {number} and of any like it: {why}");
                    judgement.unproved.push(clause);
                    (call, Vec::new())
                }
                Finding::Wrong(_) if untracked_data.is_some() => {
                    (self.unidentified_call(rank_calls, number)?, Vec::new())
                }
                Finding::Wrong(fault) => (None, vec![fault]),
                Finding::Judged(call, _) if untracked_data.is_some() => (
                    Some(Box::new(JudgedCall { outcome: None, is_partial: true, ..*call })),
                    Vec::new(),
                ),
                Finding::Judged(call, faults) => (Some(call), faults),
            };
            known.insert(digest, call.is_some().then_some(judgement.calls.len()));
            judgement.calls.extend(call.map(|call| *call));
            judgement.faults.extend(faults);
            judgement.unproved.extend(untracked_data);
            if !judgement.faults.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn call(&self, rank_calls: &[RankCall], number: u32) -> Result<Finding, JudgeError> {
        let Self { recording, notifies, interrupt, .. } = *self;
        let mut lowered = lower(recording, rank_calls, TraceScope::Flow, notifies, interrupt)?;
        lowered.add_barrier();
        let all = match split(data_flow(&lowered.recorded_plan(), interrupt))? {
            Ok(all) => all,
            Err(_) if self.is_faulty => vec![Vec::new(); rank_calls.len()],
            Err(_) => {
                return Ok(Finding::Unproved(
                    "it does not stand alone, apart from the other calls",
                    None,
                ));
            }
        };
        let (touched, reduced) = self.touched(rank_calls);
        let element_bytes = reduced.or(self.hints.dtype).map_or(1, |dtype| dtype.bytes() as u64);
        let hints = Hints {
            kind: self.hints.kind.or_else(|| self.named(rank_calls)),
            ..self.hints.clone()
        };
        let has_size = |(layout, _): &Guess| {
            let count = |size| count_of_size(layout.collective(), size, element_bytes);
            layout.collective().kind().is_varied()
                || hints.size.is_none_or(|size| count(size) == layout.longest())
        };
        let read_back = self.read_back(rank_calls, &all);
        // Ranks that differ in whether they are in place are the last thing to assume.
        for (flow, is_mixed) in
            [(&all, false), (&read_back, false), (&all, true), (&read_back, true)]
        {
            let candidates = infer::candidates(&hints, flow, &touched);
            for guess in candidates
                .iter()
                .filter_map(|collective| infer::fit(collective, flow, element_bytes))
                .filter(has_size)
                .filter(|(_, homes)| homes.iter().any(infer::overlap) == is_mixed)
            {
                let is_cut = hints.size.is_none() && self.leaves_out_an_end(rank_calls, &guess);
                match self.try_guess(rank_calls, number, guess)? {
                    (call, faults) if faults.is_empty() && is_cut => {
                        let call = JudgedCall { outcome: None, is_partial: true, ..*call };
                        return Ok(Finding::Unproved(
                            "the program fills and reads back more than the call moves; give --size",
                            Some(Box::new(call)),
                        ));
                    }
                    (call, faults) if faults.is_empty() => {
                        return Ok(Finding::Judged(call, faults));
                    }
                    _ => {}
                }
            }
        }
        let Some(kind) = hints.kind else {
            return Ok(Finding::Unproved(
                "it moves data as no built-in collective does; give --collective if it is meant to",
                self.unidentified_call(rank_calls, number)?,
            ));
        };
        let candidates = infer::candidates(&hints, &all, &touched);
        let assumed = candidates
            .iter()
            .find_map(|collective| infer::assume(collective, &touched, hints.size, element_bytes));
        // If only the function's name suggests the collective, report a fault only when the buffers
        // are certain.
        let is_whole = |(_, homes): &Guess| {
            homes.iter().zip(&touched).all(|(homes, held)| {
                homes.iter().all(|home| home.is_empty() || held.contains(&Some(home.clone())))
            })
        };
        if self.hints.kind.is_none() && !assumed.as_ref().is_some_and(is_whole) {
            return Ok(Finding::Unproved(
                "its buffers cannot be told from where its data goes",
                self.unidentified_call(rank_calls, number)?,
            ));
        }
        let Some(guess) = assumed else {
            return Ok(Finding::Wrong(Fault::new(
                FaultCode::WrongCollective,
                format!("call {number} does not move data as {kind} does"),
            )));
        };
        let (call, mut faults) = self.try_guess(rank_calls, number, guess)?;
        if let Some(first) = faults.first_mut() {
            let collective = call.layout.collective();
            first.notes.push(format!("call {number} is judged as {collective}, with blocks of {} bytes from the start of each allocation", call.layout.longest() * element_bytes));
        }
        Ok(Finding::Judged(call, faults))
    }

    /// Whether a call that looks like a correct smaller one may have dropped the end of its
    /// buffers: the host fills more than its input, and reads more than its output, which no task
    /// ever writes.
    fn leaves_out_an_end(&self, rank_calls: &[RankCall], (layout, homes): &Guess) -> bool {
        let Self { recording, .. } = *self;
        // A buffer's end, if a copy of the host's into it, or out of it, goes on from there.
        let past = |id: usize, home: &Range<u64>, side| {
            recording.devices[id].entries.iter().find_map(|entry| {
                let TraceOp::Access { from, to, bytes, .. } = entry.op else { return None };
                let start = if side == Side::Input { to } else { from }?;
                (start == home.start && start + bytes > home.end).then_some(home.end)
            })
        };
        let ends = |side| {
            rank_calls.iter().zip(homes).zip(0..).filter_map(move |((rank_call, homes), rank)| {
                let (id, home) =
                    ((*rank_call)?.0, &homes[layout.collective().home(rank, side).0.index()]);
                Some((id, past(id, home, side).filter(|_| !home.is_empty())?))
            })
        };
        let is_written = |(owner, address): (usize, u64)| {
            recording.devices.iter().enumerate().any(|(id, device)| {
                device.entries.iter().enumerate().any(|(index, entry)| match &entry.op {
                    TraceOp::QueuedTask { task: QueuedTask::Transfer(it), .. } => {
                        (it.dst.address..it.dst.address + it.bytes).contains(&address)
                            && recording
                                .owner(id, index, it.dst)
                                .is_some_and(|found| found.0 == owner)
                    }
                    TraceOp::QueuedTask { task: QueuedTask::BuiltIn(it), .. }
                        if id == owner && it.comm.is_some() =>
                    {
                        it.writes.iter().any(|&(to, bytes)| (to..to + bytes).contains(&address))
                    }
                    _ => false,
                })
            })
        };
        !layout.collective().kind().is_varied()
            && ends(Side::Input).next().is_some()
            && ends(Side::Output).next().is_some_and(|end| !is_written(end))
    }

    /// A call whose collective is not known, which can still be timed and saved.
    fn unidentified_call(
        &self,
        rank_calls: &[RankCall],
        number: u32,
    ) -> Result<Option<Box<JudgedCall>>, JudgeError> {
        let touched = self.touched(rank_calls).0.into_iter();
        let homes = Vec::from_iter(touched.map(|both| both.map(Option::unwrap_or_default)));
        let bytes = homes.iter().flatten().map(|home| home.end - home.start).max();
        let Ok(layout) = unspecified_layout(rank_calls.len(), bytes.unwrap_or(0), 1) else {
            return Ok(None);
        };
        let scope = TraceScope::Call(&layout, &homes);
        let lowered = lower(self.recording, rank_calls, scope, self.notifies, self.interrupt)?;
        Ok(Some(Box::new(lowered.judged(number, &layout, None))))
    }

    fn try_guess(
        &self,
        rank_calls: &[RankCall],
        number: u32,
        (layout, homes): Guess,
    ) -> Result<(Box<JudgedCall>, Vec<Fault>), JudgeError> {
        let apart =
            |both: &[Range<u64>; 2]| if infer::overlap(both) { [0..0, 0..0] } else { both.clone() };
        let apart = Vec::from_iter(homes.iter().map(apart));
        let scope = TraceScope::Call(&layout, &apart);
        let mut lowered = lower(self.recording, rank_calls, scope, self.notifies, self.interrupt)?;
        for (rank, both) in (0..).zip(&homes).filter(|(_, both)| infer::overlap(both)) {
            // If that fails, so does the proof.
            lowered.stage(rank, both);
        }
        // The program's own way to keep calls apart has been proved already.
        lowered.add_barrier();
        let proof = lowered.prove(self.interrupt)?;
        let call = lowered.judged(number, &layout, proof.as_ref().ok().copied());
        let call = JudgedCall { is_partial: apart != homes, ..call };
        Ok((Box::new(call), proof.err().unwrap_or_default()))
    }

    /// The collective after which the operator is named, as `HcclAllGatherCustom` is.
    fn named(&self, rank_calls: &[RankCall]) -> Option<CollectiveKind> {
        let (device, first) = rank_calls.iter().flatten().find_map(|&(id, call)| {
            let device = &self.recording.devices[id];
            Some((device, *device.call(call).first()?))
        })?;
        self.recording.stacks.get(device.entries[first].stack).symbols.iter().rev().find_map(
            |symbol| {
                let name = symbol.strip_prefix("Hccl")?;
                name.strip_suffix("Custom")
                    .unwrap_or(name)
                    .parse()
                    .ok()
                    .filter(|&kind| kind != CollectiveKind::Custom)
            },
        )
    }

    /// The allocations of user memory that the call touches, and the type that it reduces.
    fn touched(&self, rank_calls: &[RankCall]) -> (Touched, Option<DataType>) {
        let (mut touched, mut dtype) = (vec![[None, None]; rank_calls.len()], None);
        let ranks = FxHashMap::from_iter(
            rank_calls
                .iter()
                .enumerate()
                .filter_map(|(rank, rank_call)| Some(((*rank_call)?.0, rank))),
        );
        for side in [Side::Output, Side::Input] {
            for &(id, call) in rank_calls.iter().flatten() {
                for &index in self.recording.devices[id].call(call) {
                    let TraceOp::QueuedTask { task: QueuedTask::Transfer(transfer), .. } =
                        &self.recording.devices[id].entries[index].op
                    else {
                        continue;
                    };
                    dtype =
                        dtype.or(transfer.reduction.and_then(|reduction| reduction.data_type()));
                    let places = if side == Side::Output {
                        std::slice::from_ref(&transfer.dst)
                    } else {
                        &transfer.sources
                    };
                    for (owner, holder) in
                        places.iter().filter_map(|&place| self.recording.owner(id, index, place))
                    {
                        let held = &self.recording.devices[owner].allocations[holder];
                        let Some(&rank) =
                            ranks.get(&owner).filter(|_| held.kind == MemoryKind::User)
                        else {
                            continue;
                        };
                        let [read, written] = &mut touched[rank];
                        if side == Side::Output {
                            *written = Some(held.range.clone());
                        } else if written.as_ref() != Some(&held.range) {
                            read.get_or_insert(held.range.clone());
                        }
                    }
                }
            }
        }
        (touched, dtype)
    }

    /// The flow into the allocations that the host ever reads: the others may be workspace.
    fn read_back(
        &self,
        rank_calls: &[RankCall],
        flow: &[Vec<FlowSegment>],
    ) -> Vec<Vec<FlowSegment>> {
        let kept = |device: &DeviceTrace, segments: &[FlowSegment]| {
            let read =
                BTreeSet::from_iter(device.entries.iter().filter_map(|entry| match entry.op {
                    TraceOp::Access { from, .. } => device.holder(from?, entry.position),
                    _ => None,
                }));
            let is_read = |segment: &&FlowSegment| {
                read.iter()
                    .any(|&holder| device.allocations[holder].range.contains(&segment.units.start))
            };
            segments.iter().filter(is_read).cloned().collect()
        };
        let ranks = rank_calls.iter().zip(flow);
        ranks
            .map(|(rank_call, segments)| {
                rank_call.map_or(Vec::new(), |(id, _)| kept(&self.recording.devices[id], segments))
            })
            .collect()
    }
}
