//! `run_values`.

mod correct;
mod damaged;
mod flags;
mod given;
mod refusals;

use hcclang_ir::{CallSizes, DataType, Interrupt, Operator, Plan};
use hcclang_simulate::{Inputs, RunError, Values, run_values};

fn cases() -> impl Iterator<Item = (DataType, Operator)> {
    DataType::REDUCIBLE.iter().flat_map(|&dtype| Operator::ALL.iter().map(move |&op| (dtype, op)))
}

fn try_run(
    plan: &Plan,
    count: u64,
    dtype: DataType,
    op: Operator,
    inputs: Inputs,
) -> Result<Values, RunError> {
    let call = CallSizes::uniform(&plan.collective, count, dtype.bytes() as u64);
    run_values(plan, &call, dtype, op, inputs, &Interrupt::default())
}

fn seeded(plan: &Plan, count: u64, dtype: DataType, op: Operator) -> Values {
    try_run(plan, count, dtype, op, Inputs::Seeded(count)).unwrap()
}

/// Sums 32-bit integers.
fn sum(plan: &Plan, call: &CallSizes, inputs: &[&[i32]]) -> Values {
    let inputs = Inputs::Given(bytes(inputs));
    run_values(plan, call, DataType::Int32, Operator::Sum, inputs, &Interrupt::default()).unwrap()
}

fn bytes(rows: &[&[i32]]) -> Vec<Vec<u8>> {
    rows.iter().map(|row| row.iter().flat_map(|value| value.to_ne_bytes()).collect()).collect()
}
