//! Events in order of time.
//!
//! Ranks that do the same have their events at the very same times. Such events share one entry of
//! the heap, so most take constant time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::lists::{List, ListPool};

/// There are 2 to this power places for times that can take more events.
const RECENT_BITS: u32 = 8;

/// The bits of no time.
const VACANT: u64 = u64::MAX;

pub(super) struct EventQueue<E> {
    /// The bits of a time, and its bucket. Times are not negative, so the bits sort like the times.
    heap: BinaryHeap<Reverse<(u64, u32)>>,
    buckets: Vec<List>,
    vacant: Vec<u32>,
    events: ListPool<E>,
    /// Some entries of the heap, by the hash of their time.
    recent: Vec<(u64, u32)>,
    len: usize,
}

impl<E> Default for EventQueue<E> {
    fn default() -> Self {
        Self {
            heap: BinaryHeap::new(),
            buckets: Vec::new(),
            vacant: Vec::new(),
            events: ListPool::default(),
            recent: vec![(VACANT, 0); 1 << RECENT_BITS],
            len: 0,
        }
    }
}

#[inline]
fn hash(time: u64) -> usize {
    (time.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - RECENT_BITS)) as usize
}

impl<E: Copy> EventQueue<E> {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn next_time(&self) -> Option<f64> {
        self.heap.peek().map(|entry| f64::from_bits(entry.0.0))
    }

    #[inline]
    pub fn push(&mut self, time: f64, event: E) {
        let time = time.abs().to_bits();
        let recent = &mut self.recent[hash(time)];
        if recent.0 != time {
            let bucket = self.vacant.pop().unwrap_or_else(|| {
                self.buckets.push(List::EMPTY);
                self.buckets.len() as u32 - 1
            });
            *recent = (time, bucket);
            self.heap.push(Reverse(*recent));
        }
        self.events.push(&mut self.buckets[recent.1 as usize], event);
        self.len += 1;
    }

    #[inline]
    pub fn pop(&mut self) -> Option<(f64, E)> {
        let Reverse((time, bucket)) = *self.heap.peek()?;
        let event = self.events.pop(&mut self.buckets[bucket as usize])?;
        self.len -= 1;
        if self.buckets[bucket as usize].is_empty() {
            self.heap.pop();
            self.vacant.push(bucket);
            let recent = &mut self.recent[hash(time)];
            if recent.1 == bucket {
                recent.0 = VACANT;
            }
        }
        Some((f64::from_bits(time), event))
    }

    pub fn retain(&mut self, keeps: impl Fn(E) -> bool) {
        let kept = Vec::from_iter(std::iter::from_fn(|| self.pop()).filter(|it| keeps(it.1)));
        kept.into_iter().for_each(|(time, event)| self.push(time, event));
    }
}
