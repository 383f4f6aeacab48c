//! Puts a pipeline's transfers in stages, so that each stage has all levels busy with different steps.

use std::hash::Hash;

use rustc_hash::FxHashMap;

/// What a transfer is to the pipeline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TransferRole {
    Local,
    /// What arrives is added in the same stage, so that a ring makes a step in every stage.
    Ring,
    Team,
}

/// Knows from which stage on each area of scratch can be used.
pub struct StageClock<A> {
    /// No transfer is put in an earlier stage.
    pub earliest: u32,
    /// For each area, indexed by the role of a transfer that reads it.
    usable: FxHashMap<A, [u32; 3]>,
    /// For each area: the last stage that uses it. A later transfer may not overwrite it earlier.
    used: FxHashMap<A, u32>,
    /// The writes of transfers that run side by side, and do not see each other's results.
    unsettled: Vec<(A, [u32; 3])>,
}

impl<A: Copy + Eq + Hash> StageClock<A> {
    pub fn new() -> Self {
        Self {
            earliest: 0,
            usable: FxHashMap::default(),
            used: FxHashMap::default(),
            unsettled: Vec::new(),
        }
    }

    /// Makes later transfers follow those so far.
    pub fn settle(&mut self) {
        for (area, stages) in self.unsettled.drain(..) {
            let known = self.usable.entry(area).or_default();
            known.iter_mut().zip(stages).for_each(|(known, stage)| *known = stage.max(*known));
        }
    }

    /// The stage of a transfer. One that reduces also follows the writes to its destination, and
    /// one into a slot that is reused follows all earlier uses.
    pub fn place(
        &mut self,
        role: TransferRole,
        src: A,
        dst: A,
        reduces: bool,
        is_reused: bool,
    ) -> u32 {
        if role == TransferRole::Local || reduces {
            self.settle();
        }
        let usable =
            |area: A, by: TransferRole| self.usable.get(&area).map_or(0, |it| it[by as usize]);
        let added_to = if reduces { usable(dst, TransferRole::Local) } else { 0 };
        let free = self.used.get(&dst).copied().filter(|_| is_reused).unwrap_or(0);
        let stage = self.earliest.max(usable(src, role)).max(added_to).max(free);
        for area in [src, dst] {
            let used = self.used.entry(area).or_default();
            *used = stage.max(*used);
        }
        // A ring moves a rank's own slice, which is never what a peer has just copied to it.
        let is_handed = role == TransferRole::Team && !reduces;
        self.unsettled.push((
            dst,
            if is_handed { [stage + 1, 0, stage + 1] } else { [stage, stage + 1, stage + 1] },
        ));
        stage
    }
}
