//! The committed requests of one queue that have not landed, and the rules on their order.

use std::collections::VecDeque;
use std::time::Instant;

use super::Request;
use crate::one_sided::{Config, Order};

/// A request that has not landed.
#[derive(Debug)]
pub struct HeldRequest<R> {
    /// What it does.
    pub request: R,
    /// When it was committed.
    pub since: Instant,
    number: u64,
}

/// The kinds of request that a later one may have to wait for: any, ordered, strong, fetching.
type OrderClasses<T = bool> = [T; 4];

/// A request's place in the order of its queue.
#[derive(Debug, Clone, Copy)]
pub struct Turn {
    /// Among the queue's requests, from 1.
    pub number: u64,
    /// The classes that it is in.
    pub classes: OrderClasses,
    /// It starts only when the requests of each class up to this number are complete.
    pub after: OrderClasses<u64>,
}

/// The requests of one queue between their commit and their landing.
#[derive(Debug)]
pub struct InFlight<R> {
    /// Oldest first.
    pub held: VecDeque<HeldRequest<R>>,
    blocks: usize,
    fifo: bool,
    posted: u64,
    /// The number of the last request that has both `cqe` and `ordered_completion`.
    covered: u64,
    /// For each class: what its requests so far wait for, as in [`Turn::after`].
    awaited: OrderClasses<OrderClasses<u64>>,
}

fn order_classes(request: &impl Request) -> OrderClasses {
    let order = request.config().order;
    [true, order != Order::None, order == Order::Strong, request.fetches()]
}

fn latest(one: OrderClasses<u64>, other: OrderClasses<u64>) -> OrderClasses<u64> {
    std::array::from_fn(|class| one[class].max(other[class]))
}

impl<R: Request> InFlight<R> {
    /// With `fifo`, the queue executes in order, whatever the flags.
    pub fn new(fifo: bool) -> Self {
        Self { held: VecDeque::new(), blocks: 0, fifo, posted: 0, covered: 0, awaited: [[0; 4]; 4] }
    }

    /// All the ordering rules: which earlier requests this one waits for.
    fn waits_for(&self, request: &R) -> OrderClasses {
        let Config { order, fence, .. } = request.config();
        [self.fifo, order == Order::Strong, order == Order::Relaxed, fence]
    }

    /// If the queue has no room for a request: those that land first. They are the older half, so
    /// that the work per request stays constant.
    pub fn overflow(&self, request: &R, depth: usize) -> Option<Vec<bool>> {
        let count = self.held.len();
        (self.blocks + request.blocks() > depth)
            .then(|| (0..count).map(|index| index <= count / 2).collect())
    }

    /// Commits a request.
    pub fn push(&mut self, request: R) -> Turn {
        let (waits, classes) = (self.waits_for(&request), order_classes(&request));
        let direct = waits.map(|waits| if waits { self.posted } else { 0 });
        let indirect = self.awaited.into_iter().zip(waits).filter(|class| class.1);
        let after = indirect.map(|class| class.0).fold(direct, latest);
        for (awaited, _) in self.awaited.iter_mut().zip(classes).filter(|class| class.1) {
            *awaited = latest(*awaited, after);
        }
        self.posted += 1;
        if request.config().cqe && request.config().ordered_completion {
            self.covered = self.posted;
        }
        self.blocks += request.blocks();
        self.held.push_back(HeldRequest { request, since: Instant::now(), number: self.posted });
        Turn { number: self.posted, classes, after }
    }

    /// Whether a drain waits for the request of this number: for those with `cqe`, and for all
    /// before one that also has `ordered_completion`, even if that one has landed.
    pub fn drain_covers(&self, number: u64, config: Config) -> bool {
        config.cqe || number < self.covered
    }

    /// The same for each held request.
    pub fn drained(&self) -> Vec<bool> {
        self.held.iter().map(|held| self.drain_covers(held.number, held.request.config())).collect()
    }

    /// Removes the chosen requests and all that they wait for, in a random order that is allowed.
    pub fn take(&mut self, mut chosen: Vec<bool>, random: &mut fastrand::Rng) -> Vec<R> {
        let mut needed: OrderClasses = [false; 4];
        for (HeldRequest { request, .. }, chosen) in self.held.iter().zip(&mut chosen).rev() {
            *chosen |= order_classes(request).iter().zip(needed).any(|(&is, needed)| is && needed);
            for (needed, waits) in needed.iter_mut().zip(self.waits_for(request)) {
                *needed |= *chosen && waits;
            }
        }
        // Give each request a random time, but not earlier than any request that it waits for.
        let (mut latest, mut taken) = ([0; 4], Vec::new());
        for (held, chosen) in std::mem::take(&mut self.held).into_iter().zip(chosen) {
            if !chosen {
                self.held.push_back(held);
                continue;
            }
            let waits = self.waits_for(&held.request).into_iter().zip(latest);
            let time =
                waits.filter(|kind| kind.0).fold(random.u32(..), |time, kind| time.max(kind.1));
            for (latest, _) in
                latest.iter_mut().zip(order_classes(&held.request)).filter(|kind| kind.1)
            {
                *latest = time.max(*latest);
            }
            self.blocks -= held.request.blocks();
            taken.push((time, held.request));
        }
        taken.sort_by_key(|(time, _)| *time);
        taken.into_iter().map(|(_, request)| request).collect()
    }
}
