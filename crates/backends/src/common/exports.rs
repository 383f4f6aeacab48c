//! The functions that an operator exports, as its templates see them.

use hcclang_ir::{Collective, CollectiveKind, Side};
use serde::Serialize;

use super::operator::{OperatorPlan, ScheduledOperator};
use crate::error::{Error, refuse};

/// One exported function.
#[derive(Serialize)]
pub struct ExportedFunction {
    pub symbol: String,
    form: &'static str,
    command: &'static str,
    names: Vec<&'static str>,
    /// The parameter that has the elements of a block.
    count: Option<&'static str>,
    /// HCCL's own function for the same calls, if it has one.
    standard: Option<String>,
    declaration: String,
    definition: String,
    /// The prototype of the inner function, which serves the call or declines it.
    attempt: String,
    /// For the test program: each rank's blocks, if no rule gives them.
    table: Vec<String>,
    /// Whether the operator has Plans for it, and whether the one in front of it has.
    is_own: bool,
    in_front: bool,
}

impl ExportedFunction {
    pub fn new(one: &OperatorPlan, symbol: Option<&str>, operator: &ScheduledOperator) -> Self {
        let serves = |plans: &[OperatorPlan]| plans.iter().any(|it| it.signature == one.signature);
        let (signature, collective) = (one.signature, &one.proved.plan().collective);
        let symbol = symbol.map_or_else(|| signature.standard_symbol(), str::to_owned);
        let tabled = matches!(collective.kind(), CollectiveKind::SendRecv | CollectiveKind::Custom);
        Self {
            form: signature.form,
            command: signature.command,
            names: signature.names().collect(),
            count: signature.count_parameter(),
            standard: signature.is_in_hccl().then(|| signature.standard_symbol()),
            attempt: signature.prototype("", &format!("Try{}", signature.form), ""),
            declaration: signature.prototype("", &symbol, ";"),
            definition: signature.prototype("extern \"C\" ", &symbol, ""),
            table: if tabled { expected_blocks(collective) } else { Vec::new() },
            is_own: serves(&operator.plans),
            in_front: serves(&operator.front.plans),
            symbol,
        }
    }
}

fn expected_blocks(collective: &Collective) -> Vec<String> {
    let list = |items: Vec<String>| format!("{{{}}}", items.join(", "));
    let rank = |rank| {
        let sum = |index| {
            let blocks = collective.contributions(rank, index).iter();
            list(blocks.map(|block| format!("Block{{{}, {}}}", block.rank, block.index)).collect())
        };
        let sums =
            (0..collective.blocks(rank, Side::Output)).map(|index| format!("Sum{}", sum(index)));
        format!("{{{}, {}}}", collective.blocks(rank, Side::Input), list(sums.collect()))
    };
    (0..collective.ranks()).map(rank).collect()
}

/// One Plan for each function that is exported.
pub fn one_plan_per_function<'a>(
    plans: &'a [OperatorPlan],
) -> Result<Vec<&'a OperatorPlan<'a>>, Error> {
    let mut firsts = Vec::<&OperatorPlan>::new();
    let mut tabled = Vec::<&Collective>::new();
    for one in plans {
        let collective = &one.proved.plan().collective;
        if matches!(collective.kind(), CollectiveKind::SendRecv | CollectiveKind::Custom) {
            let clashes = |other: &&Collective| {
                (other.kind(), other.ranks()) == (collective.kind(), collective.ranks())
                    && *other != collective
            };
            if tabled.iter().any(clashes) {
                return refuse(format!(
                    "one function cannot serve two different {} collectives on {} ranks; generate a project for each",
                    collective.kind(),
                    collective.ranks()
                ));
            }
            tabled.push(collective);
        }
        if firsts.iter().all(|first| first.signature != one.signature) {
            firsts.push(one);
        }
    }
    Ok(firsts)
}
