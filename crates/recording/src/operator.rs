//! Judges a run of our own caller, which has called an operator several times on every rank.

use hcclang_check::RecordedProof;
use hcclang_ir::{Accumulation, Fault, FaultCode, Interrupt, Operator, Side, Verdict, counted};
use hcclang_simulate::show_element;

use crate::bounds;
use crate::caller_note::NoteKind;
use crate::carried_notifies::CarriedNotifies;
use crate::case::Case;
use crate::collector::FaultCollector;
use crate::declined::Declined;
use crate::device::{DeviceTrace, NO_CALL};
use crate::ending::{Ending, Stop};
use crate::error::JudgeError;
use crate::judgement::{JudgedCall, Judgement};
use crate::lower::{Homes, LoweredTrace, RankCall, TraceScope, lower};
use crate::recording::{DeviceId, Recording};
use crate::served::built_in;
use crate::untracked::Untracked;

/// Judges each call alone, then all in a row, then the numbers. `first` is the first call's case,
/// and `case` that of all others; they may differ in size, type and operator if no data is moved.
pub fn judge_operator(
    recording: &Recording,
    cases: [&Case; 2],
    ending: &Ending,
    interrupt: &Interrupt,
) -> Result<Judgement, JudgeError> {
    recording.unless_exhausted(judge(recording, cases, ending, interrupt))
}

fn judge(
    recording: &Recording,
    [first, case]: [&Case; 2],
    ending: &Ending,
    interrupt: &Interrupt,
) -> Result<Judgement, JudgeError> {
    let mut judgement =
        recording.runtime_failures(ending, recording.process_failures(ending, false));
    let is_same = (&first.layout, first.dtype, first.op) == (&case.layout, case.dtype, case.op);
    judgement.declined = recording.refused(if is_same { 1 } else { 2 }, ending);
    for fault in &mut judgement.faults {
        if fault.code == FaultCode::OutOfBounds {
            fault.notes.push("the input and the output each have a margin of 4096 bytes at both ends of their allocation".to_owned());
        }
    }
    if judgement.faults.is_empty() && judgement.unimplemented.is_empty() {
        judgement.faults = faults(recording, [first, case], ending, &mut judgement, interrupt)?;
    }
    recording.add_rounding_hint(&mut judgement.faults);
    if judgement.calls.is_empty() && judgement.is_timed() && judgement.declined.is_none() {
        judgement.calls.extend(unproved_call(recording, first, 1, interrupt)?);
    }
    Ok(judgement)
}

/// A call without a proof, for the time of an operator that cannot get one.
fn unproved_call(
    recording: &Recording,
    case: &Case,
    number: u32,
    interrupt: &Interrupt,
) -> Result<Option<JudgedCall>, JudgeError> {
    let job = Vec::from_iter(recording.jobs.iter().take(1).flatten().flatten().copied());
    let is_own = |device: &DeviceTrace| {
        device.notes(NoteKind::Returned).next().is_some()
            && device.entries.iter().find_map(built_in).is_none()
    };
    let ranks = case.layout.collective().ranks() as usize;
    if job.len() != ranks || !job.iter().all(|&id| is_own(&recording.devices[id])) {
        return Ok(None);
    }
    let rank_calls = Vec::from_iter(job.iter().map(|&id| Some((id, number))));
    let scope = TraceScope::Call(&case.layout, &homes(recording, &rank_calls));
    match lower(recording, &rank_calls, scope, &CarriedNotifies::default(), interrupt) {
        Ok(lowered) => Ok(Some(lowered.judged(number, &case.layout, None))),
        Err(JudgeError::Unrelated) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The caller has one pair of buffers for all calls, or one for each.
fn homes(recording: &Recording, rank_calls: &[RankCall]) -> Homes {
    let home = |(id, call): (DeviceId, u32), side| {
        let buffers =
            recording.devices[id].allocations.iter().filter(|held| held.side == Some(side));
        buffers.take(call as usize).last().map_or(0..0, |held| held.range.clone())
    };
    let both = |&rank_call| [Side::Input, Side::Output].map(|side| home(rank_call, side));
    rank_calls.iter().flatten().map(both).collect()
}

/// Returns the faults, if there are any.
macro_rules! stop_at {
    ($faults:expr) => {
        let faults = $faults;
        if !faults.is_empty() {
            return Ok(faults);
        }
    };
}

fn faults(
    recording: &Recording,
    cases @ [_, case]: [&Case; 2],
    ending: &Ending,
    judgement: &mut Judgement,
    interrupt: &Interrupt,
) -> Result<Vec<Fault>, JudgeError> {
    stop_at!(ending.stop.map(|stop| recording.hangs(stop)).unwrap_or_default());
    let ranks = case.layout.collective().ranks() as usize;
    let job = Vec::from_iter(recording.jobs.iter().take(1).flatten().flatten().copied());
    if job.len() != ranks {
        return Err(JudgeError::of(format!("only {} of the {ranks} ranks started", job.len())));
    }
    judgement.is_cut_short = recording.devices.iter().any(|device| !device.paused.is_empty());
    stop_at!(recording.stuck_blocks());
    let blind_spot = recording.blind_spot(interrupt)?;
    if blind_spot.is_none() {
        stop_at!(bounds::check(recording, cases, interrupt)?);
    }

    let turn = |(device, entry): (DeviceId, usize)| recording.devices[device].entries[entry].call;
    let notifies = CarriedNotifies::find(recording, turn, false, interrupt)?;
    let made = job
        .iter()
        .map(|&id| recording.devices[id].notes(NoteKind::Call).count() as u32)
        .min()
        .unwrap_or(0);
    let rank_calls = |call| Vec::from_iter(job.iter().map(|&id| Some((id, call))));
    // A vector kernel keeps state in its cells, which a digest of its tasks need not show.
    judgement.stateful = made > 1
        && (recording.has_vector_kernels()
            || recording.digest(&rank_calls(1)) != recording.digest(&rank_calls(made)));
    judgement.served = recording.served(|_, call| call);
    if let Some(clause) = blind_spot {
        stop_at!(recording.time_outs());
        stop_at!(unfinished(recording, &job, ending));
        stop_at!(wrong_numbers(recording, case));
        let last = unproved_call(recording, cases[usize::from(made > 1)], made, interrupt)?;
        judgement.calls.extend(last.map(|call| JudgedCall { is_partial: true, ..call }));
        judgement.is_untracked = true;
        judgement.unproved.push(clause);
        return Ok(Vec::new());
    }
    let history = rank_calls(NO_CALL);
    let history = lower(recording, &history, TraceScope::History, &notifies, interrupt)?;
    let cells = history.judge_cells(interrupt)?;
    let mut late = Vec::new();
    let untracked = recording.untracked(interrupt)?;
    let mut numbers = wrong_numbers(recording, case);
    if let Some(Untracked { voids_proof: true, label }) = &untracked {
        numbers.iter_mut().for_each(|fault| fault.labels.push(label.clone()));
    }
    match job.iter().find_map(|&id| recording.devices[id].entries.iter().find_map(built_in)) {
        Some(call) => {
            judgement
                .unproved
                .push(format!("the output, as the operator calls the toolkit's own {call}"));
        }
        None => {
            let calls = Vec::from_iter((1..=made).map(rank_calls));
            let untracked_data =
                untracked.as_ref().map(|it| UntrackedData { untracked: it, numbers: &numbers });
            let judge =
                CallJudge { recording, cases, notifies: &notifies, untracked_data, interrupt };
            let found = judge.judge_calls(&calls, judgement, &mut late)?;
            judgement.void_proof(cells.faulty_call);
            stop_at!(cells.explain(with_numbers(found, &numbers, untracked.as_ref())));
            let ranks = 0..ranks as u32;
            let open = ranks
                .map(|rank| case.layout.collective().unspecified_blocks(rank).count())
                .sum::<usize>();
            judgement.unproved.extend((open > 0).then(|| {
                format!("{} of which the collective says nothing", counted(open, "output block"))
            }));
        }
    }
    let in_a_row = history.prove(interrupt)?;
    if made == 1 {
        judgement.warnings.append(&mut late);
    }
    // The missing barrier would also remove the races between calls.
    let mut between = in_a_row.err().unwrap_or_default();
    between.retain(|fault| late.is_empty() || fault.verdict() != Verdict::Race);
    stop_at!(cells.explain([late, between].concat()));
    cells.add_open_points(judgement);
    judgement.warnings.extend(history.early_reuses(interrupt)?);
    judgement.warnings.extend(recording.unbracketed_threads());
    stop_at!(recording.time_outs());
    stop_at!(unfinished(recording, &job, ending));
    judgement.ordered_calls = made as usize;
    stop_at!(numbers);
    judgement.declined = recording.is_handed_over().then_some(Declined::HandedOver);
    Ok(Vec::from_iter(inconsistent_rounding(cases, &judgement.calls)))
}

/// Data that no task moves, and what the numbers show to be wrong.
#[derive(Clone, Copy)]
struct UntrackedData<'a> {
    untracked: &'a Untracked,
    numbers: &'a [Fault],
}

struct CallJudge<'a> {
    recording: &'a Recording,
    cases: [&'a Case; 2],
    notifies: &'a CarriedNotifies,
    untracked_data: Option<UntrackedData<'a>>,
    interrupt: &'a Interrupt,
}

impl CallJudge<'_> {
    /// `Ok(None)` if the steps are in order, but they do not show whether the output is right.
    fn prove(
        &self,
        lowered: &LoweredTrace,
    ) -> Result<Result<Option<RecordedProof>, Vec<Fault>>, JudgeError> {
        Ok(match (lowered.prove(self.interrupt)?, self.untracked_data) {
            (Ok(_), Some(untracked_data)) if untracked_data.untracked.voids_proof => Ok(None),
            (Err(faults), Some(UntrackedData { numbers: [], .. }))
                if faults[0].verdict() == Verdict::WrongResult =>
            {
                Ok(None)
            }
            (proof, _) => proof.map(Some),
        })
    }

    /// `late` gets the races on an input that peers still read when its rank is done, which a barrier
    /// between calls would remove.
    fn judge_calls(
        &self,
        calls: &[Vec<RankCall>],
        judgement: &mut Judgement,
        late: &mut Vec<Fault>,
    ) -> Result<Vec<Fault>, JudgeError> {
        let Self { recording, cases, notifies, interrupt, .. } = *self;
        let mut digests = Vec::new();
        for (number, rank_calls) in (1..).zip(calls) {
            let case = cases[usize::from(number > 1)];
            let homes = homes(recording, rank_calls);
            let digest = (recording.digest(rank_calls), homes.clone());
            // Equal tasks need not be an equal Plan, where only some calls inherit a set notify.
            if let Some(known) = digests
                .iter()
                .position(|known| *known == digest)
                .filter(|_| notifies.carried.is_empty())
            {
                judgement.calls[known].numbers.push(number);
                continue;
            }
            digests.push(digest);
            let mut lowered = lower(
                recording,
                rank_calls,
                TraceScope::Call(&case.layout, &homes),
                notifies,
                interrupt,
            )?;
            if case.op == Operator::Sum {
                lowered.know_zeros();
            }
            let (judged, mut proof) =
                (lowered.judged(number, &case.layout, None), self.prove(&lowered)?);
            let mut faults = proof.as_ref().err().cloned().unwrap_or_default();
            match faults.first().map(|fault| fault.verdict()) {
                Some(Verdict::LostSignal) => {
                    // A forgotten wait has no line, but the accesses that it should have ordered do.
                    lowered.drop_unawaited_records();
                    let behind = lowered.prove(interrupt)?.err().unwrap_or_default();
                    faults.extend(
                        behind.into_iter().filter(|fault| fault.verdict() == Verdict::Race),
                    );
                }
                Some(Verdict::Race) => {
                    lowered.add_barrier();
                    if let Ok(outcome) = self.prove(&lowered)? {
                        let found = std::mem::take(&mut faults);
                        if late.is_empty() {
                            late.extend(merge_races(found));
                        }
                        proof = Ok(outcome);
                    }
                    // Races within the call are more serious, so they come first.
                    faults.sort_by_key(|fault| fault.code == FaultCode::AccessAfterExit);
                }
                _ => {}
            }
            let is_partial = matches!(proof, Ok(None));
            if let Some(untracked_data) = self.untracked_data.filter(|_| is_partial) {
                judgement.is_untracked = true;
                judgement.unproved.push(untracked_data.untracked.clause());
            }
            judgement.calls.push(JudgedCall {
                outcome: proof.ok().flatten(),
                // A Plan file cannot say that a slot holds zeros.
                is_partial: is_partial || !lowered.zeros.is_empty(),
                ..judged
            });
            if let Some(first) = faults.first_mut() {
                first.notes.extend(
                    (number > 1)
                        .then(|| format!("this is call {number}; those before it are right")),
                );
                return Ok(faults);
            }
        }
        Ok(Vec::new())
    }
}

/// The races that one missing barrier causes, as one fault.
fn merge_races(races: Vec<Fault>) -> Option<Fault> {
    let others = races.len().saturating_sub(1);
    let mut first = races.into_iter().next()?;
    first
        .notes
        .extend((others > 0).then(|| format!("so it is with {}", counted(others, "more access"))));
    Some(first.help("end each call with a barrier: a rank tells each peer that it has read all it needs, and waits for the same from that peer"))
}

/// Adds to a wrong result what the numbers show. If data also moves outside the tasks, only the
/// numbers are reported.
fn with_numbers(
    mut faults: Vec<Fault>,
    numbers: &[Fault],
    untracked: Option<&Untracked>,
) -> Vec<Fault> {
    let is_result = |fault: &&mut Fault| fault.verdict() == Verdict::WrongResult;
    if let Some((fault, wrong)) = faults.first_mut().filter(is_result).zip(numbers.first()) {
        if untracked.is_some_and(|untracked| untracked.voids_proof) {
            return numbers.to_vec();
        }
        fault.notes.extend(wrong.notes.first().cloned());
    }
    faults
}

fn unfinished(recording: &Recording, job: &[DeviceId], ending: &Ending) -> Vec<Fault> {
    let mut faults = FaultCollector::default();
    for device in job.iter().map(|&id| &recording.devices[id]) {
        if let Some(&[call, status]) = device.notes(NoteKind::SyncFailed).next() {
            let fault = Fault::new(FaultCode::StreamError, "the stream reports an error");
            faults.add(
                device.rank,
                fault.note(format!("aclrtSynchronizeStream returns {status} after call {call}")),
            );
        } else if ending.stop == Some(Stop::Stuck)
            && device.notes(NoteKind::Finished).next().is_none()
        {
            faults.add(device.rank, Fault::new(FaultCode::StreamStuck, "a stream never finishes"));
        }
    }
    faults.into_sorted()
}

fn wrong_numbers(recording: &Recording, case: &Case) -> Vec<Fault> {
    let may_round = Accumulation::Fp32.partial_type(case.dtype, case.op) != case.dtype;
    let help = format!(
        "the tasks do not do this: look for code that loads or stores the data itself{}",
        if may_round { " or, with --accumulate, that rounds a partial sum" } else { "" }
    );
    let mut faults = FaultCollector::default();
    for device in &recording.devices {
        let rank = device.rank.unwrap_or(0);
        let side = |side| if side == 0 { Side::Input } else { Side::Output };
        for numbers in device.notes(NoteKind::WrongElement) {
            let &[call, which, block, element, expected, found] = numbers else { continue };
            let (code, title) = match side(which) {
                Side::Input => (FaultCode::InputChanged, "an out-of-place input is changed"),
                Side::Output => (FaultCode::WrongValues, "the output is wrong"),
            };
            let (expected, found) =
                (show_element(case.dtype, expected), show_element(case.dtype, found));
            let note = format!(
                "after call {call}, element {element} of block {block} of rank {rank}'s {} is {found}, not {expected}",
                side(which)
            );
            faults.add(device.rank, Fault::new(code, title).note(note).help(&help));
        }
        for numbers in device.notes(NoteKind::StrayWrite) {
            let &[call, which, byte] = numbers else { continue };
            let note = format!(
                "after call {call}, byte {} of rank {rank}'s {} has changed",
                byte as i64,
                side(which)
            );
            faults.add(
                device.rank,
                Fault::new(FaultCode::StrayWrite, "memory outside the output is written")
                    .note(note)
                    .help(&help),
            );
        }
    }
    faults.into_sorted()
}

/// Calls that reduce in different orders round differently.
fn inconsistent_rounding([first, case]: [&Case; 2], calls: &[JudgedCall]) -> Option<Fault> {
    let trees = |call: &JudgedCall| call.outcome.map(|outcome| outcome.trees);
    let rounds = case.dtype.is_float() && matches!(case.op, Operator::Sum | Operator::Prod);
    let rounds = rounds && (first.dtype, first.op) == (case.dtype, case.op);
    // The proof of any other call says already that its bits may vary.
    let is_repeatable = |call: &JudgedCall| call.outcome.is_some_and(|outcome| outcome.repeatable);
    let mut calls =
        calls.iter().filter(|call| rounds && call.layout == case.layout && is_repeatable(call));
    let first = calls.next()?;
    let other = calls.find(|call| trees(call) != trees(first))?;
    let fault = Fault::new(
        FaultCode::NondeterministicReduction,
        "equal inputs do not give the same bits in every call",
    );
    let [first, other] = [first, other].map(|call| call.numbers[0]);
    Some(fault.note(format!("call {other} reduces in another order than call {first}")))
}
