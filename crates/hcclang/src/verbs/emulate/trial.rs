//! One run of an operator: what is called, and what comes of it.

use std::sync::Arc;

use hcclang_ir::{Accumulation, CallSizes, Collective, DataType, Engine, Operator, Rank, Side};
use hcclang_recording::{Case, Declined, Judgement};
use hcclang_runner::{Calls, CostTable, Handover, takes_operator};

use super::result::{CaseOutcome, EmulatedCall};
use crate::error::{Result, usage};
use crate::report::OverallVerdict;

/// The calls of one run, and how they are judged.
#[derive(Debug, Clone)]
pub struct Trial {
    pub calls: Calls,
    /// Whether the operator need not get it right.
    pub is_optional: bool,
}

/// What tells one trial from another: lengths, type, operator, root, in place, and a first call.
pub type TrialKey<'a> = (&'a [u64], DataType, Operator, Option<Rank>, bool, bool);

/// A case whose blocks are packed. A single length stands for all.
pub fn packed_case(
    collective: &Collective,
    lengths: &[u64],
    dtype: DataType,
    op: Operator,
) -> Result<Case> {
    let mut sizes =
        CallSizes::uniform(collective, lengths.first().map_or(0, |&it| it), dtype.bytes() as u64);
    if lengths.len() != 1 {
        sizes.lengths = lengths.to_vec();
    }
    Case::new(collective.clone(), sizes, dtype, op).map_err(usage)
}

impl Trial {
    pub fn new(case: Case, repeats: u32, data: bool) -> Self {
        let accumulation = Accumulation::Native;
        let calls = Calls {
            case,
            first: None,
            repeats,
            data,
            accumulation,
            max_log_bytes: None,
            late_read: None,
        };
        Self { calls, is_optional: false }
    }

    pub fn accumulating(mut self, accumulation: Accumulation) -> Self {
        self.calls.accumulation = accumulation;
        self
    }

    pub fn collective(&self) -> &Collective {
        self.calls.case.layout.collective()
    }

    pub fn lengths(&self) -> &[u64] {
        &self.calls.case.layout.call().lengths
    }

    /// The elements of the longest block.
    pub fn count(&self) -> u64 {
        self.lengths().iter().copied().max().unwrap_or(0)
    }

    pub fn dtype(&self) -> DataType {
        self.calls.case.dtype
    }

    pub fn op(&self) -> Operator {
        self.calls.case.op
    }

    /// A rank's larger buffer.
    pub fn bytes(&self) -> u64 {
        let of_rank = |rank| {
            let blocks = move |&side| self.calls.case.blocks(rank, side);
            Side::ALL.iter().map(move |side| blocks(side).map(|it| it.end - it.start).sum())
        };
        (0..self.collective().ranks()).flat_map(of_rank).max().unwrap_or(0)
    }

    pub fn is_uneven(&self) -> bool {
        self.lengths().windows(2).any(|pair| pair[0] != pair[1])
    }

    pub fn key(&self) -> TrialKey<'_> {
        let (root, in_place) = (self.collective().root(), self.collective().in_place());
        (self.lengths(), self.dtype(), self.op(), root, in_place, self.calls.first.is_some())
    }

    /// The options with which `emulate` makes this call.
    pub fn options(&self) -> String {
        let collective = self.collective();
        let rows = Vec::from_iter(self.lengths().chunks(collective.ranks() as usize));
        let sizes = match rows[..] {
            _ if !self.is_uneven() => format!("--count {}", self.count()),
            [row] => format!("--counts <a file with {row:?}>"),
            _ => format!("--counts <a file with {rows:?}>"),
        };
        let mut words = vec![sizes, format!("--dtype {}", self.dtype())];
        words.extend(takes_operator(collective.kind()).then(|| format!("--op {}", self.op())));
        let partial = self.calls.accumulation.partial_type(self.dtype(), self.op());
        let is_widened = partial != self.dtype() && collective.reduces();
        words.extend(is_widened.then(|| format!("--accumulate {partial}")));
        words.extend(collective.root().map(|root| format!("--root {root}")));
        words.extend(collective.in_place().then(|| "--in-place".to_owned()));
        words.extend((!self.calls.data).then(|| "--no-data".to_owned()));
        words.join(" ")
    }

    pub fn with_lengths(&self, lengths: &[u64]) -> Result<Self> {
        Ok(self.with_case(packed_case(self.collective(), lengths, self.dtype(), self.op())?))
    }

    pub fn with_reduction(&self, dtype: DataType, op: Operator) -> Result<Self> {
        Ok(self.with_case(packed_case(self.collective(), self.lengths(), dtype, op)?))
    }

    pub fn with_placement(&self, root: Rank, in_place: bool) -> Result<Self> {
        let (kind, ranks) = (self.collective().kind(), self.collective().ranks());
        let collective = Collective::new(kind, ranks, root, in_place)?;
        Ok(self.with_case(packed_case(&collective, self.lengths(), self.dtype(), self.op())?))
    }

    /// Without data, after a first call of another case, and with other buffers in each call.
    pub fn after(&self, first: &Self) -> Self {
        let mut trial = self.clone().without_data();
        trial.calls.first = Some(first.calls.case.clone());
        trial
    }

    pub fn without_data(mut self) -> Self {
        self.calls.data = false;
        self
    }

    fn with_case(&self, case: Case) -> Self {
        Self { calls: Calls { case, ..self.calls.clone() }, ..*self }
    }
}

/// The checker's findings on a run, and the times of its calls.
#[derive(Debug)]
pub struct JudgedRun {
    pub judgement: Judgement,
    /// For each of the judgement's calls, its result if it is proved or has a time.
    pub calls: Vec<Option<EmulatedCall>>,
    /// Why proved calls have no time.
    pub untimed: Vec<String>,
}

/// A trial that has been run and judged.
#[derive(Debug, Clone)]
pub struct TrialResult {
    pub trial: Trial,
    pub run: Arc<JudgedRun>,
    /// What the first rank at fault has printed.
    pub printed: String,
    pub handovers: Vec<Handover>,
    pub log_bytes: u64,
    pub cost_tables: Vec<CostTable>,
}

impl TrialResult {
    pub fn is_accepted(&self) -> bool {
        self.run.judgement.declined.is_none()
    }

    /// Whether any of its calls that has a Plan runs on the vector cores alone.
    pub fn is_on_aiv(&self) -> bool {
        self.run.judgement.calls.iter().any(|call| call.engine == Engine::Aiv.name())
    }

    pub fn has_faults(&self) -> bool {
        !self.run.judgement.faults.is_empty()
    }

    pub fn is_faulty(&self) -> bool {
        self.is_accepted() && self.has_faults()
    }

    pub fn outcome(&self) -> CaseOutcome {
        let judgement = &self.run.judgement;
        match (judgement.declined, judgement.faults.first()) {
            (Some(Declined::HandedOver), _) => CaseOutcome::HandedOver,
            (Some(_), _) => CaseOutcome::Refused,
            (None, Some(fault)) => CaseOutcome::Judged(OverallVerdict::Fault(fault.verdict())),
            (None, None) => {
                CaseOutcome::Judged(OverallVerdict::without_faults(&judgement.unproved))
            }
        }
    }
}

/// A trial of a sweep, which goes on even if one cannot be judged.
#[derive(Debug, Clone)]
pub enum Attempt {
    Judged(TrialResult),
    /// With the cause.
    Unjudged(Trial, String),
}

impl Attempt {
    pub fn trial(&self) -> &Trial {
        match self {
            Self::Judged(TrialResult { trial, .. }) | Self::Unjudged(trial, _) => trial,
        }
    }

    pub fn result(&self) -> Option<&TrialResult> {
        match self {
            Self::Judged(result) => Some(result),
            Self::Unjudged(..) => None,
        }
    }

    /// Whether it has a fault that decides the verdict.
    pub fn ends_sweep(&self) -> bool {
        self.result().is_some_and(|result| result.is_faulty() && !result.trial.is_optional)
    }
}
