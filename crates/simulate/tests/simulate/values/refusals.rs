//! Calls that are refused.

use hcclang_ir::{CallSizes, CollectiveKind as Kind, Counts, DataType, Interrupt, Operator, Plan};
use hcclang_simulate::{Inputs, MAX_BYTES, RunError, run_values};

use super::try_run;
use crate::plans::{collective, mesh, ring, star};

fn refusal(plan: &Plan, count: u64, inputs: Inputs) -> String {
    match try_run(plan, count, DataType::Fp32, Operator::Sum, inputs) {
        Err(RunError::Refused(message)) => message,
        other => panic!("not refused: {other:?}"),
    }
}

#[test]
fn inputs_of_the_wrong_size() {
    let plan = mesh(collective(Kind::Scatter, 2, true));
    let given = |sizes: &[usize]| {
        refusal(&plan, 3, Inputs::Given(sizes.iter().map(|&n| vec![0; n]).collect()))
    };
    assert_eq!(given(&[0, 20]), "rank 1's input must have 6 elements of fp32, but it has 5");
    assert_eq!(given(&[12, 24]), "rank 0's input must have 0 elements of fp32, but it has 3");
    assert!(given(&[0, 25]).ends_with("but it has 6 and part of another"));
    assert!(given(&[0]).ends_with("on 2 ranks, root 1 takes one input for each rank, not 1"));
}

#[test]
fn too_much_memory() {
    // Two inputs, their two copies and one output.
    let message = refusal(&star(2), MAX_BYTES / 20 + 1, Inputs::Seeded(0));
    assert!(
        message.contains("needs 8193 MiB") && message.contains("limit is 8192 MiB"),
        "{message}"
    );
    assert!(refusal(&star(16_384), 1 << 46, Inputs::Seeded(0)).contains("limit is 8192 MiB"));
    assert!(refusal(&star(2), u64::MAX, Inputs::Seeded(0)).contains("too many"));
}

#[test]
fn counts_that_the_plan_does_not_serve() {
    let mut plan = ring(4, true);
    plan.counts = Counts::Multiples;
    assert!(refusal(&plan, 7, Inputs::Seeded(0)).contains("use 8 instead of 7"));
    plan.counts = Counts::Exactly { count: 2, element_bytes: 4, layout: None };
    assert!(refusal(&plan, 2, Inputs::Seeded(0)).contains("reduces 2 bytes"));
}

#[test]
fn a_call_for_another_element_size() {
    let plan = star(2);
    let (call, interrupt) = (CallSizes::uniform(&plan.collective, 1, 2), Interrupt::default());
    let error =
        run_values(&plan, &call, DataType::Fp32, Operator::Sum, Inputs::Seeded(0), &interrupt);
    assert_eq!(
        error.unwrap_err().to_string(),
        "the call has elements of 2 bytes, but those of fp32 have 4"
    );
}

#[test]
fn an_interrupt() {
    let plan = star(2);
    let (call, interrupt) =
        (CallSizes::uniform(&plan.collective, 1 << 28, 4), Interrupt::default());
    interrupt.raise();
    let error =
        run_values(&plan, &call, DataType::Fp32, Operator::Sum, Inputs::Seeded(0), &interrupt);
    assert_eq!(error, Err(RunError::Interrupted));
}
