//! Vector clocks: the stores to cells that are sure to be complete at some point of a block.
//!
//! A stream's work is a row of *epochs*. A new one begins at each launch and at each `SyncAll`, so
//! whoever has heard from an epoch follows all earlier ones. That keeps the clocks short.

use serde::{Deserialize, Serialize};

/// Names one store of one block.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp {
    /// The process, the device and the queue.
    pub stream: [u32; 3],
    pub epoch: u32,
    pub block: u32,
    /// Its number among the block's stores, from 1.
    pub serial: u32,
}

/// Sorted. With `true`, a stamp stands for the block's earlier stores too.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Clock(Vec<(Stamp, bool)>);

impl Clock {
    /// The store of this stamp alone.
    pub fn only(stamp: Stamp) -> Self {
        Self(vec![(stamp, false)])
    }

    /// The store of this stamp, and the earlier ones of its block.
    pub fn up_to(stamp: Stamp) -> Self {
        Self(vec![(stamp, true)])
    }

    pub fn has(&self, stamp: Stamp) -> bool {
        let later = &self.0[self.0.partition_point(|entry| entry.0 < stamp)..];
        let is_of_block =
            |&&(own, _): &&(Stamp, bool)| Stamp { serial: stamp.serial, ..own } == stamp;
        later.first().is_some_and(|(own, _)| own.stream == stamp.stream && own.epoch > stamp.epoch)
            || later.iter().take_while(is_of_block).any(|&(own, is_all)| is_all || own == stamp)
    }

    pub fn join<'a>(clocks: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut all = Vec::from_iter(clocks.into_iter().flat_map(|clock| &clock.0).copied());
        all.sort_by(|a, b| b.cmp(a));
        all.dedup_by(|(earlier, _), (later, is_all)| {
            let is_past = earlier.stream == later.stream && earlier.epoch < later.epoch;
            let is_of_block = Stamp { serial: later.serial, ..*earlier } == *later;
            is_past || earlier == later || (is_of_block && *is_all)
        });
        all.reverse();
        Self(all)
    }
}
