//! Finds writes that conflict within a group.

use std::collections::BTreeMap;

use super::OpKind;
use crate::chunk::Fraction;
use crate::{BufferId, ChunkRange, SourceId};

/// A range's buffer and start, then its end and an operation that writes there.
type Write = ((BufferId, Fraction), (Fraction, OpKind, SourceId));

/// What the open group writes in one rank, as disjoint ranges.
#[derive(Debug, Clone, Default)]
pub struct GroupWrites {
    /// Ranges that came in ascending order, as most do. Empty once one has not.
    ascending: Vec<Write>,
    /// All ranges from then on.
    unordered: BTreeMap<(BufferId, Fraction), (Fraction, OpKind, SourceId)>,
}

impl GroupWrites {
    pub fn is_empty(&self) -> bool {
        self.ascending.is_empty() && self.unordered.is_empty()
    }

    pub fn clear(&mut self) {
        self.ascending.clear();
        self.unordered.clear();
    }

    /// Records a write, or returns the line of an earlier one with which it conflicts.
    pub fn record(
        &mut self,
        dst: ChunkRange,
        kind: OpKind,
        source: SourceId,
    ) -> Result<(), SourceId> {
        let mut union = dst.bounds();
        let start = (dst.buffer, union.start);
        let precedes = |(key, write): &Write| (key.0, write.0) <= start;
        if self.unordered.is_empty() && self.ascending.last().is_none_or(precedes) {
            self.ascending.push((start, (union.end, kind, source)));
            return Ok(());
        }
        self.unordered.extend(self.ascending.drain(..));
        let earlier = self.unordered.range(..(dst.buffer, union.end)).rev();
        let overlapped =
            earlier.take_while(|(key, write)| key.0 == dst.buffer && write.0 > union.start);
        let overlapped = Vec::from_iter(overlapped.map(|(&key, &write)| (key, write)));
        let copies = |(_, write): &&Write| kind == OpKind::Copy || write.1 == OpKind::Copy;
        if let Some((_, clash)) = overlapped.iter().find(copies) {
            return Err(clash.2);
        }
        for (key, (end, ..)) in overlapped {
            self.unordered.remove(&key);
            union = union.start.min(key.1)..union.end.max(end);
        }
        self.unordered.insert((dst.buffer, union.start), (union.end, kind, source));
        Ok(())
    }
}
