//! Chooses the calls that judge an operator when no size is given.

use std::collections::BTreeSet;

use hcclang_ir::{CollectiveKind, DataType, Operator, aiv};
use hcclang_runner::{EntryPoint, takes_operator};
use hcclang_simulate::count_of_size;

use super::batch::run_batch;
use super::judge::Judge;
use super::trial::{Attempt, Trial, TrialResult};
use crate::context::Context;
use crate::error::{Error, Result};

/// A prime that fills no whole 32 bytes in any type. It is tried first, since a dropped tail is a
/// plain wrong result there, while a tiny count may only show as an empty transfer.
const PRIME_COUNT: u64 = 1009;
const ODD_COUNT: u64 = 37;
const SMALL_COUNTS: [u64; 3] = [ODD_COUNT, 3, 1];
/// The types as wide as fp32 come first, for the same reason.
const TYPES: [DataType; 12] = {
    use DataType::*;
    [Fp32, Int32, Uint32, Int64, Uint64, Fp64, Fp16, Bf16, Int16, Uint16, Int8, Uint8]
};
/// An operator may take only the multiples of one of these counts, or of one of them times the ranks.
const ALIGNMENTS: [u64; 10] = [1, 2, 4, 8, 16, 32, 64, 128, 256, 1024];
/// A loop over pieces of a block may go wrong only when the last piece is full.
const ROUND_BLOCK_BYTES: [u64; 2] = [2 << 20, 32 << 20];
const MAX_BYTES_WITH_DATA: u64 = 4 << 20;
const MIDDLE_BYTES: u64 = 24 << 20;
/// The largest call that is tried on the vector cores. A generated kernel needs several launches for it.
const VECTOR_BYTES: u64 = aiv::BANK_BYTES + (1 << 20);
/// One whose tiles may all be full.
const VECTOR_ROUND_BYTES: u64 = 4 << 20;
const CCU_TRANSFER_BYTES: u64 = 256 << 20;
/// Both buffers must fit the 64 GiB of a device.
const MAX_BYTES: u64 = 16 << 30;
/// What a large call may log beyond the usual call's logs: some hundred thousand tasks.
const LOG_BYTES: u64 = 16 << 20;
/// With more ranks, the types are tried with one operator and the operators with one type, and then
/// the other pairs of those that were accepted.
const RANKS_FOR_ALL_PAIRS: u32 = 8;
const RANKS_FOR_ALL_ROOTS: u32 = 8;
/// The collectives that frameworks call in place.
const IN_PLACE: [CollectiveKind; 3] =
    [CollectiveKind::AllReduce, CollectiveKind::ReduceScatter, CollectiveKind::AllGather];

/// What the user has left open, and so what the sweep varies.
#[derive(Debug, Clone, Copy)]
pub struct SweepAxes {
    pub dtype: bool,
    pub op: bool,
    pub root: bool,
    pub in_place: bool,
}

/// Why a sweep ends early.
enum Halt {
    /// The last attempt has a fault.
    Fault,
    Error(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

type Trials = Result<Vec<Trial>>;

/// Starts from the usual call, and changes one thing at a time. It ends at the first fault.
pub struct CaseSweep<'a> {
    /// In the order in which they were chosen, whatever the order in which they ran.
    pub attempts: Vec<Attempt>,
    /// What was left out, and why.
    pub omitted: Vec<&'static str>,
    judge: &'a Judge<'a>,
    entry: &'a EntryPoint,
    context: &'a Context,
    axes: SweepAxes,
    /// The operator seems to accept only the multiples of this count.
    alignment: u64,
}

impl<'a> CaseSweep<'a> {
    pub fn new(
        judge: &'a Judge<'a>,
        entry: &'a EntryPoint,
        axes: SweepAxes,
        context: &'a Context,
    ) -> Self {
        Self {
            attempts: Vec::new(),
            omitted: Vec::new(),
            judge,
            entry,
            context,
            axes,
            alignment: 1,
        }
    }

    /// A call to stand in for the usual one, which the operator does not accept.
    pub fn find_accepted(&mut self, declined: &TrialResult) -> Result<Option<Trial>> {
        self.attempts.push(Attempt::Judged(declined.clone()));
        let usual = &declined.trial;
        let mut smaller = self.counts(usual)?;
        smaller.retain(|trial| trial.bytes() < usual.bytes());
        smaller.sort_by_key(|trial| std::cmp::Reverse(trial.bytes()));
        let middle = vec![self.sized(usual, MIDDLE_BYTES, ODD_COUNT)?];
        for trials in [smaller, self.single_changes(usual)?, aligned(usual)?, middle] {
            match self.accepted(trials) {
                Ok(accepted) if accepted.is_empty() => {}
                Ok(accepted) => return Ok(accepted.into_iter().next()),
                Err(Halt::Fault) => return Ok(self.attempts.last().map(|it| it.trial().clone())),
                Err(Halt::Error(error)) => return Err(error),
            }
        }
        Ok(None)
    }

    /// Tries the calls around one that is right.
    pub fn run_around(&mut self, usual: &TrialResult) -> Result<()> {
        self.attempts.retain(|attempt| attempt.trial().key() != usual.trial.key());
        self.attempts.push(Attempt::Judged(usual.clone()));
        match self.vary(&usual.trial, usual.log_bytes) {
            Err(Halt::Error(error)) => Err(error),
            Ok(()) | Err(Halt::Fault) => Ok(()),
        }
    }

    fn vary(&mut self, usual: &Trial, log_bytes: u64) -> Result<(), Halt> {
        let mut counts = self.accepted(self.counts(usual)?)?;
        let unaligned = [PRIME_COUNT, self.odd(usual.count() + ODD_COUNT)];
        if !counts.iter().any(|trial| unaligned.contains(&trial.count())) {
            let aligned = self.accepted(aligned(usual)?)?;
            self.alignment = aligned.iter().map(|it| it.count() / ODD_COUNT).min().unwrap_or(1);
            counts = self.accepted(self.counts(usual)?)?;
        }
        let prime = counts.iter().find(|it| it.count() == self.odd(PRIME_COUNT)).unwrap_or(usual);
        self.accepted([vec![usual.with_lengths(&[0])?], uneven(usual)?].concat())?;
        let reductions = self.accepted_reductions(prime)?;
        self.accepted(self.placements(prime)?)?;
        let mut results = self.attempts.iter().filter_map(Attempt::result);
        if results.any(|result| result.run.judgement.is_untracked) {
            self.omitted.push("large sizes, as code that moves data itself cannot run without it");
            return Ok(());
        }

        let mut limited = usual.clone();
        limited.calls.max_log_bytes = Some(2 * LOG_BYTES + 8 * log_bytes);
        // An operator may set itself up for the type and the operator of its first call.
        let other_type = reductions.iter().rfind(|it| it.dtype() != usual.dtype());
        let other_op = reductions.iter().find(|it| it.op() != usual.op());
        let followers = other_type.into_iter().chain(other_op).filter(|_| usual.calls.repeats > 1);
        let followers = Vec::from_iter(followers.map(|trial| trial.after(prime)));
        if self.result_of(usual).is_some_and(TrialResult::is_on_aiv) {
            let mut large = self.sized(&limited, VECTOR_BYTES, ODD_COUNT)?;
            large.calls.repeats = large.calls.repeats.min(2);
            self.accepted(vec![large.clone()])?;
            if self.result_of(&large).is_some_and(TrialResult::is_on_aiv) {
                let round = self.sized(&limited, VECTOR_ROUND_BYTES, 0)?;
                self.accepted([vec![round], followers].concat())?;
                self.omitted
                    .push("larger sizes, as a vector kernel runs tile by tile even without data");
                return Ok(());
            }
        }
        let narrowest = reductions.iter().min_by_key(|it| it.dtype().bytes()).unwrap_or(usual);
        let narrow = limited.with_reduction(narrowest.dtype(), narrowest.op())?;
        // A middle size, one whose last round is short, and one whose rounds may all be full.
        let buffer = hccl_buffer_bytes().min(MAX_BYTES / 2);
        let two_rounds = self.sized(&limited, buffer.max(CCU_TRANSFER_BYTES), ODD_COUNT)?;
        let mut trials = vec![
            self.sized(&limited, MIDDLE_BYTES, ODD_COUNT)?,
            two_rounds.clone(),
            self.sized(&limited, 2 * buffer, 0)?,
            self.sized(&narrow, buffer.max(CCU_TRANSFER_BYTES), ODD_COUNT)?,
        ];
        for bytes in ROUND_BLOCK_BYTES {
            let count = bytes / usual.dtype().bytes() as u64;
            trials.push(limited.with_lengths(&[count])?.without_data());
        }
        trials.extend(followers);
        self.accepted(trials)?;

        // Each rank's share of a buffer passes both limits too.
        let ranks = u64::from(usual.collective().ranks());
        if self.result_of(&two_rounds).map_or(0, |it| it.log_bytes) * ranks <= LOG_BYTES {
            let bytes = ranks.saturating_mul(hccl_buffer_bytes().max(CCU_TRANSFER_BYTES));
            self.accepted(vec![self.sized(&limited, bytes.min(MAX_BYTES), ODD_COUNT)?])?;
        } else {
            self.omitted.push("a block larger than the HCCL buffer, which takes too many tasks");
        }
        Ok(())
    }

    /// The nearest count that is an odd multiple of the operator's alignment.
    fn odd(&self, count: u64) -> u64 {
        ((count / self.alignment) | 1) * self.alignment
    }

    /// Without data, and with about `more` elements in a block than that size takes.
    fn sized(&self, usual: &Trial, bytes: u64, more: u64) -> Result<Trial> {
        let count = count_of_size(usual.collective(), bytes, usual.dtype().bytes() as u64);
        let count = (count.div_ceil(self.alignment) + more) * self.alignment;
        Ok(usual.with_lengths(&[count])?.without_data())
    }

    fn counts(&self, usual: &Trial) -> Trials {
        let odd =
            [PRIME_COUNT, usual.count() + ODD_COUNT, usual.count() / 8].map(|it| self.odd(it));
        let with_count = |count| {
            let trial = usual.with_lengths(&[count])?;
            Ok(if trial.bytes() > MAX_BYTES_WITH_DATA { trial.without_data() } else { trial })
        };
        odd.into_iter().chain(SMALL_COUNTS.map(|it| it * self.alignment)).map(with_count).collect()
    }

    fn types_and_operators(&self, usual: &Trial) -> (Vec<DataType>, Vec<Operator>) {
        let varies_op = self.axes.op && takes_operator(usual.collective().kind());
        (
            if self.axes.dtype { TYPES.to_vec() } else { vec![usual.dtype()] },
            if varies_op { Operator::ALL.to_vec() } else { vec![usual.op()] },
        )
    }

    /// Each operator with the usual type, and each type with the usual operator.
    fn single_changes(&self, usual: &Trial) -> Trials {
        let (types, ops) = self.types_and_operators(usual);
        let by_op = ops.into_iter().map(|op| usual.with_reduction(usual.dtype(), op));
        by_op
            .chain(types.into_iter().map(|dtype| usual.with_reduction(dtype, usual.op())))
            .collect()
    }

    fn accepted_reductions(&mut self, usual: &Trial) -> Result<Vec<Trial>, Halt> {
        let (mut types, mut ops) = self.types_and_operators(usual);
        if usual.collective().ranks() > RANKS_FOR_ALL_PAIRS {
            let accepted = self.accepted(self.single_changes(usual)?)?;
            types.retain(|&dtype| accepted.iter().any(|trial| trial.dtype() == dtype));
            ops.retain(|&op| accepted.iter().any(|trial| trial.op() == op));
        }
        let of_type = |&dtype| ops.iter().map(move |&op| usual.with_reduction(dtype, op));
        self.accepted(types.iter().flat_map(of_type).collect::<Trials>()?)
    }

    /// Other roots, and a call in place.
    fn placements(&self, usual: &Trial) -> Trials {
        let (collective, mut trials) = (usual.collective(), Vec::new());
        if self.axes.root && collective.root().is_some() {
            let roots = match collective.ranks() {
                ranks @ ..=RANKS_FOR_ALL_ROOTS => Vec::from_iter(0..ranks),
                ranks => vec![0, 1, ranks / 2, ranks - 1],
            };
            for root in roots {
                trials.push(usual.with_placement(root, collective.in_place())?);
            }
        }
        if self.axes.in_place && IN_PLACE.contains(&collective.kind()) {
            let is_optional = !self.entry.must_work_in_place();
            trials.push(Trial { is_optional, ..usual.with_placement(0, true)? });
        }
        Ok(trials)
    }

    fn result_of(&self, trial: &Trial) -> Option<&TrialResult> {
        self.attempts.iter().find(|attempt| attempt.trial().key() == trial.key())?.result()
    }

    /// Runs the trials that have not been run, and returns those that the operator accepts.
    fn accepted(&mut self, trials: Vec<Trial>) -> Result<Vec<Trial>, Halt> {
        let mut distinct: Vec<Trial> = Vec::new();
        for trial in trials {
            match distinct.iter_mut().find(|known| known.key() == trial.key()) {
                Some(known) => *known = trial,
                None => distinct.push(trial),
            }
        }
        let is_new =
            |trial: &&Trial| !self.attempts.iter().any(|it| it.trial().key() == trial.key());
        let new = Vec::from_iter(distinct.iter().filter(is_new));
        let attempts = run_batch(self.judge, self.entry, &new, self.context)?;
        let has_fault = attempts.last().is_some_and(Attempt::ends_sweep);
        self.attempts.extend(attempts);
        if has_fault {
            return Err(Halt::Fault);
        }
        distinct.retain(|trial| self.result_of(trial).is_some_and(TrialResult::is_accepted));
        Ok(distinct)
    }
}

/// Both halves of the HCCL buffer.
fn hccl_buffer_bytes() -> u64 {
    let mib = std::env::var("HCCL_BUFFSIZE").ok().and_then(|it| it.trim().parse::<u64>().ok());
    mib.unwrap_or(200).min(MAX_BYTES) << 21
}

fn aligned(usual: &Trial) -> Trials {
    let ranks = u64::from(usual.collective().ranks());
    let steps = BTreeSet::from_iter(ALIGNMENTS.iter().flat_map(|&it| [it, it * ranks]));
    steps.into_iter().map(|step| usual.with_lengths(&[step * ODD_COUNT])).collect()
}

fn uneven(usual: &Trial) -> Trials {
    let blocks = usual.collective().lengths() as usize;
    if !usual.collective().kind().is_varied() || blocks < 2 {
        return Ok(Vec::new());
    }
    let cycle = [PRIME_COUNT, 0, ODD_COUNT, 1, 4 * PRIME_COUNT + 2, 3, 256].into_iter().cycle();
    Ok(vec![usual.with_lengths(&Vec::from_iter(cycle.take(blocks)))?])
}
