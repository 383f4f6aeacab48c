//! What each collective means, from its textbook definition, on 32-bit integers.

use fastrand::Rng;
use hcclang_ir::CollectiveKind::{self, *};
use hcclang_ir::Operator;

/// One call, the same on all ranks.
pub struct Case {
    pub kind: CollectiveKind,
    pub ranks: usize,
    pub root: usize,
    pub op: Operator,
    /// `counts[from][to]`; all equal but for the V variants.
    pub counts: Vec<Vec<usize>>,
    pub salt: u32,
}

impl Case {
    pub fn new(rng: &mut Rng, kind: CollectiveKind, ranks: usize, count: usize) -> Self {
        let own = Vec::from_iter((0..ranks).map(|_| rng.usize(..=count)));
        let mut length = |from: usize, to: usize| match kind {
            AllGatherV => own[from],
            ReduceScatterV => own[to],
            All2AllV => rng.usize(..=count),
            _ => count,
        };
        let counts =
            (0..ranks).map(|from| (0..ranks).map(|to| length(from, to)).collect()).collect();
        let op = *rng.choice(Operator::ALL).unwrap();
        Self { kind, ranks, root: rng.usize(..ranks), op, counts, salt: rng.u32(..) }
    }

    /// What `from` has for `to`.
    fn block(&self, from: usize, to: usize) -> Vec<i32> {
        let personal =
            matches!(self.kind, ReduceScatter | ReduceScatterV | All2All | All2AllV | Scatter);
        let seed = self.salt ^ (from * 64 + if personal { to } else { 0 }) as u32;
        let value =
            |n| (seed.wrapping_mul(0x9e37_79b9) ^ n as u32).wrapping_mul(0x85eb_ca6b) as i32 | 1;
        (0..self.counts[from][to]).map(value).collect()
    }

    pub fn input(&self, rank: usize) -> Vec<Vec<i32>> {
        match self.kind {
            Broadcast | Scatter if rank != self.root => Vec::new(),
            ReduceScatter | ReduceScatterV | All2All | All2AllV | Scatter => {
                (0..self.ranks).map(|to| self.block(rank, to)).collect()
            }
            _ => vec![self.block(rank, rank)],
        }
    }

    pub fn output(&self, rank: usize) -> Vec<Vec<i32>> {
        let combine = |a: i32, b: i32| match self.op {
            Operator::Sum => a.wrapping_add(b),
            Operator::Prod => a.wrapping_mul(b),
            Operator::Max => a.max(b),
            Operator::Min => a.min(b),
        };
        let all = (0..self.ranks).map(|from| self.block(from, rank));
        match self.kind {
            Reduce | Gather if rank != self.root => Vec::new(),
            Broadcast | Scatter => vec![self.block(self.root, rank)],
            AllReduce | Reduce | ReduceScatter | ReduceScatterV => {
                let fold = |a: Vec<i32>, b: Vec<i32>| {
                    a.into_iter().zip(b).map(|(a, b)| combine(a, b)).collect()
                };
                Vec::from_iter(all.reduce(fold))
            }
            _ => all.collect(),
        }
    }
}
