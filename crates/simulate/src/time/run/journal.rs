//! What a run notes, so that its critical path can be traced afterwards.
//!
//! Each step has one bit, its *mark*. A wait is marked if it blocked, and a transfer if it travelled
//! right behind another. The times along the path follow from the marks, but for the transfers that
//! met others. Those leave a [`Record`].

use rustc_hash::FxHashSet;

use super::queue::TransferEnd;

/// With more records, all are dropped. A second run then keeps only those of the critical path.
const MAX_RECORDS: usize = 1 << 22;

/// The end of a transfer, of its first stage, or of one of its passes.
#[derive(Clone, Copy)]
pub(in crate::time) struct Record {
    pub step: u64,
    pub end: TransferEnd,
    /// The resource that limited its data last, if that met other flows.
    pub limit: Option<u32>,
    /// Whether it is the end of the first stage, for which the next in its lane waited.
    pub is_first_stage: bool,
}

/// Whose records are kept.
pub(in crate::time) enum Recorded {
    All,
    None,
    Steps(FxHashSet<u64>),
}

pub(in crate::time) struct Journal {
    marks: Vec<u64>,
    pub records: Vec<Record>,
    pub recorded: Recorded,
}

impl Journal {
    pub(super) fn new(steps: u64, recorded: Recorded) -> Self {
        Self { marks: vec![0; steps.div_ceil(64) as usize], records: Vec::new(), recorded }
    }

    #[inline]
    pub(super) fn mark(&mut self, step: u64) {
        self.marks[(step / 64) as usize] |= 1 << (step % 64);
    }

    pub fn is_marked(&self, step: u64) -> bool {
        self.marks[(step / 64) as usize] >> (step % 64) & 1 == 1
    }

    pub(super) fn record(&mut self, record: Record) {
        match &self.recorded {
            Recorded::All if self.records.len() == MAX_RECORDS => {
                (self.records, self.recorded) = (Vec::new(), Recorded::None);
            }
            Recorded::Steps(steps) if !steps.contains(&record.step) => {}
            Recorded::All | Recorded::Steps(_) => self.records.push(record),
            Recorded::None => {}
        }
    }
}
