//! Whether an element's result can change with the batch, in the Plans of a Bundle.

use hcclang_check::{BatchVariance, MAX_TREE_RANKS, ReductionTree, common_tree};

use crate::context::Context;
use crate::error::Result;
use crate::load::ScopedPlan;
use crate::text::distinct;

/// What the proof says of the Plans that reduce.
pub enum Invariance {
    /// For each collective, root and cluster, one tree reduces every element. These are the trees.
    Proved(Vec<ReductionTree>),
    Broken(BatchVariance),
    /// No Plan reduces, or some have too many ranks.
    NotJudged,
}

impl Invariance {
    /// The Plans must have no fault. Those that differ only in their sizes or placement compete.
    pub fn of(plans: &[ScopedPlan], context: &Context) -> Result<Self> {
        let plans = Vec::from_iter(plans.iter().filter(|it| it.plan.collective.kind().reduces()));
        if plans.is_empty() || plans.iter().any(|it| it.plan.collective.ranks() > MAX_TREE_RANKS) {
            return Ok(Self::NotJudged);
        }
        let call = |ScopedPlan { plan, scope }: &ScopedPlan| {
            let (it, cluster) = (&plan.collective, scope.cluster.as_ref());
            (
                it.kind(),
                it.ranks(),
                it.root(),
                cluster.map(|it| it.name.clone()),
                scope.down.clone(),
            )
        };
        let mut trees = Vec::new();
        for wanted in distinct(plans.iter().map(|it| call(it))) {
            let rivals = plans.iter().filter(|it| call(it) == wanted);
            let proved = rivals.map(|it| it.plan.proved(context)).collect::<Result<Vec<_>>>()?;
            match context.run("proving", |it| common_tree(&Vec::from_iter(&proved), it))? {
                Ok(tree) => trees.push(tree),
                Err(variance) => return Ok(Self::Broken(variance)),
            }
        }
        Ok(Self::Proved(distinct(trees)))
    }

    pub fn holds(&self) -> Option<bool> {
        match self {
            Self::Proved(_) => Some(true),
            Self::Broken(_) => Some(false),
            Self::NotJudged => None,
        }
    }

    /// The line that says so, if it is proved.
    pub fn proof_line(&self) -> Option<String> {
        /// A longer tree would not help a reader.
        const SHOWN: usize = 80;
        let Self::Proved(trees) = self else { return None };
        let shown = match &trees[..] {
            [tree] if tree.to_string().len() <= SHOWN => format!(", {tree}"),
            _ => String::new(),
        };
        Some(format!(
            "batch-invariant, proved: one tree reduces every element at every size{shown}"
        ))
    }
}
