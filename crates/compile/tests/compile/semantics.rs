//! A Plan means what its Program means.

use std::sync::Arc;

use fastrand::Rng;
use hcclang_check::{CheckError, check};
use hcclang_compile::{compile, compile_verbatim};
use hcclang_formats::{read, to_json, to_xml};
use hcclang_ir::{CallSizes, Counts, DataType, Interrupt, Operator, Plan, Side, Target, Verdict};
use hcclang_simulate::{Inputs, run_values};

use crate::random::{CRAMPED, Tree, Writer};

pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..usual * std::env::var("HCCLANG_SOAK").map_or(1, |factor| factor.parse().unwrap())
}

pub fn verdict(plan: Plan) -> Option<Verdict> {
    match check(Arc::new(plan), &Interrupt::default()) {
        Ok(_) => None,
        Err(CheckError::Faults(faults)) => Some(faults[0].verdict()),
        Err(error) => panic!("{error}"),
    }
}

/// Runs the Plan on floats that round, and demands the very bits of sequential execution.
pub fn assert_same_values(writer: &Writer, plan: &Plan, lengths: Vec<u64>, rng: &mut Rng) {
    let collective = &plan.collective;
    let length =
        |rank, side, block| lengths[collective.length_of(rank, side, block) as usize] as usize;
    let inputs = Vec::from_iter((0..collective.ranks()).map(|rank| {
        let block = |block| {
            Vec::from_iter(
                (0..length(rank, Side::Input, block))
                    .map(|_| rng.f32() * 10_f32.powi(rng.i32(-3..4))),
            )
        };
        Vec::from_iter((0..collective.blocks(rank, Side::Input)).map(block))
    }));
    fn evaluate(tree: &Tree, inputs: &[Vec<Vec<f32>>], element: usize) -> f32 {
        match tree {
            Tree::Undefined => unreachable!("the program is right"),
            Tree::Input((rank, block, _)) => inputs[*rank as usize][*block as usize][element],
            Tree::Pair(pair) => {
                evaluate(&pair.0, inputs, element) + evaluate(&pair.1, inputs, element)
            }
        }
    }
    let alignment = (plan.target.alignment as usize / 4).max(1);
    let mut expected = vec![Vec::new(); inputs.len()];
    for (rank, block, start) in writer.output_blocks() {
        let elements = length(rank, Side::Output, block);
        let edge = |unit: usize| {
            ((unit * elements).div_ceil(writer.units * alignment) * alignment).min(elements)
        };
        for (unit, tree) in writer.block(start).iter().enumerate() {
            let values =
                (edge(unit)..edge(unit + 1)).map(|element| evaluate(tree, &inputs, element));
            expected[rank as usize].extend(values.flat_map(f32::to_ne_bytes));
        }
    }
    let bytes = inputs
        .iter()
        .map(|blocks| blocks.iter().flatten().flat_map(|value| value.to_ne_bytes()).collect());
    let call = CallSizes { lengths, ..CallSizes::uniform(collective, 0, 4) };
    let given = Inputs::Given(bytes.collect());
    let values =
        run_values(plan, &call, DataType::Fp32, Operator::Sum, given, &Interrupt::default())
            .unwrap();
    assert_eq!(values.fault, None);
    assert!(values.outputs == expected, "the outputs differ at lengths {:?}", call.lengths);
}

#[test]
fn random_programs_are_proved_and_give_the_values_of_sequential_execution() {
    for seed in seeds(400) {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let mut writer = Writer::new(seed, 1..6, &[1, 2, 6, 11]);
        writer.wander(rng.usize(..60));
        writer.finish();
        assert!(writer.is_right());
        for target in
            [Target::GENERIC, Target::AICPU, CRAMPED, Target::AIV, Target::CPU, Target::CPU_WINDOW]
        {
            let plan = compile(&writer.program, target, &Interrupt::default()).unwrap();
            assert_eq!(plan.counts, Counts::Any);
            assert_eq!(verdict(plan.clone()), None, "for {}", target.name);
            let lengths = plan.collective.lengths() as usize;
            for count in [0, 1, 7, 211] {
                assert_same_values(&writer, &plan, vec![count; lengths], &mut rng);
            }
            let uneven = (0..lengths).map(|_| rng.u64(..500).saturating_sub(50)).collect();
            assert_same_values(&writer, &plan, uneven, &mut rng);
        }
    }
}

#[test]
fn a_program_is_refused_exactly_when_sequential_execution_is_wrong() {
    let (mut right, mut wrong) = (0, 0);
    for seed in seeds(600) {
        let mut writer = Writer::new(seed, 1..5, &[1, 2, 6]);
        writer.wander(12);
        if seed % 8 > 0 {
            writer.finish();
            writer.wander(1);
        }
        let expected = (!writer.is_right()).then_some(Verdict::WrongResult);
        *if expected.is_none() { &mut right } else { &mut wrong } += 1;
        for compiler in [compile, compile_verbatim] {
            for target in [Target::GENERIC, Target::AICPU, Target::AIV] {
                let plan = compiler(&writer.program, target, &Interrupt::default()).unwrap();
                assert_eq!(verdict(plan), expected, "seed {seed}, for {}", target.name);
            }
        }
    }
    assert!(right > 100 && wrong > 100, "{right} right, {wrong} wrong");
}

#[test]
fn long_programs_reuse_flags_and_queues_safely() {
    for seed in seeds(25) {
        let mut writer = Writer::new(seed, 2..5, &[6]);
        for _ in 0..6 {
            writer.wander(80);
            writer.finish();
        }
        for target in [Target::AICPU, CRAMPED] {
            let plan = compile(&writer.program, target, &Interrupt::default()).unwrap();
            assert_eq!(verdict(plan), None, "seed {seed}, for {}", target.name);
        }
    }
}

#[test]
fn the_same_program_gives_the_same_text_which_reads_back_whole() {
    let interrupt = Interrupt::default();
    for seed in seeds(60) {
        let compiled = || {
            let mut writer = Writer::new(seed, 1..5, &[1, 6]);
            writer.wander(30);
            writer.finish();
            compile(
                &writer.program,
                [Target::GENERIC, Target::AICPU][seed as usize % 2],
                &interrupt,
            )
            .unwrap()
        };
        let (plan, again) = (compiled(), compiled());
        for write in [to_xml, to_json] {
            let text = write(&plan, &interrupt).unwrap();
            assert_eq!(text, write(&again, &interrupt).unwrap(), "seed {seed}");
            assert_eq!(
                read("plan", &text, 0, &interrupt).unwrap().plans,
                std::slice::from_ref(&plan),
                "seed {seed}"
            );
        }
    }
}
