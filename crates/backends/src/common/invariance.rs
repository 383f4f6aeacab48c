//! Finds the Plans of a batch-invariant operator, which must not hand a call to HCCL for its size.

use hcclang_check::{MAX_TREE_RANKS, common_tree};
use hcclang_ir::{ClusterShape, Engine, Interrupt};

use super::operator::OperatorPlan;
use crate::error::Error;

/// Whether the Plans that compete with this one serve every size, all by one tree of reductions.
pub fn has_one_tree(
    one: &OperatorPlan,
    all: &[OperatorPlan],
    interrupt: &Interrupt,
) -> Result<bool, Error> {
    let call = |it: &OperatorPlan| {
        let collective = &it.proved.plan().collective;
        (collective.kind(), collective.ranks(), collective.root())
    };
    let shape = |it: &OperatorPlan| it.scope.cluster.as_ref().map(ClusterShape::shape);
    let competes = |other: &&OperatorPlan| {
        call(other) == call(one) && shape(one).zip(shape(other)).is_none_or(|(a, b)| a == b)
    };
    let mut rivals = Vec::from_iter(all.iter().filter(competes));
    rivals.sort_by_key(|it| it.scope.bytes.start());
    let unserved = rivals.iter().fold(0, |least: u128, it| {
        let [start, end] = [it.scope.bytes.start(), it.scope.bytes.end()].map(|&it| u128::from(it));
        if start <= least { least.max(end + 1) } else { least }
    });
    // Of one Plan, only a kernel's need for cores depends on the size.
    let may_differ = rivals.len() > 1 || one.proved.plan().target.engine == Engine::Aiv;
    let (kind, ranks, _) = call(one);
    if !kind.reduces() || ranks > MAX_TREE_RANKS || unserved <= u64::MAX.into() || !may_differ {
        return Ok(false);
    }
    let Some(plain) = rivals.iter().map(|it| it.proved.plain()).collect::<Option<Vec<_>>>() else {
        return Ok(false);
    };
    let tree = common_tree(&plain, interrupt);
    interrupt.poll()?;
    Ok(matches!(tree, Ok(Ok(_))))
}
