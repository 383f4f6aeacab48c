//! A SymmetricPlan means what the unrolled Program means.

use fastrand::Rng;
use hcclang_check::{check, check_cluster};
use hcclang_compile::{CompileOptions, compile, compile_symmetric, compile_symmetric_verbatim};
use hcclang_ir::{
    CallSizes, Counts, DataType, Interrupt, Operator, Plan, Side, SymmetricPlan, SymmetricProgram,
    Target, Verdict,
};
use hcclang_simulate::{Inputs, run_values};
use hcclang_topology::Topology;

use crate::random::CRAMPED;
use crate::random_symmetric::SymmetricWriter;
use crate::semantics::{seeds, verdict};

pub fn compiled(
    program: &SymmetricProgram,
    target: Target,
    on: Option<&Topology>,
) -> SymmetricPlan {
    let options = CompileOptions { target, topology: on, dump: None };
    compile_symmetric(program, &options, &Interrupt::default()).unwrap()
}

pub fn unrolled(plan: &SymmetricPlan) -> Plan {
    plan.unroll(&Interrupt::default()).unwrap()
}

/// The outputs for floats that round, so that the order of each sum shows.
fn outputs(plan: &Plan, count: u64) -> Vec<Vec<u8>> {
    let (collective, mut rng) = (&plan.collective, Rng::with_seed(count));
    let input = |rank| {
        let elements = 0..count * u64::from(collective.blocks(rank, Side::Input));
        elements.flat_map(|_| (rng.f32() * 10_f32.powi(rng.i32(-3..4))).to_ne_bytes()).collect()
    };
    let inputs = Inputs::Given((0..collective.ranks()).map(input).collect());
    let call = CallSizes::uniform(collective, count, 4);
    let values =
        run_values(plan, &call, DataType::Fp32, Operator::Sum, inputs, &Interrupt::default());
    let values = values.unwrap();
    assert_eq!(values.fault, None);
    values.outputs
}

#[test]
fn random_symmetric_programs_are_proved_and_give_the_bits_of_the_unrolled_program() {
    let interrupt = &Interrupt::default();
    let (mut all, mut symmetric) = (0, 0);
    for seed in seeds(240) {
        println!("seed {seed}");
        let mut writer = SymmetricWriter::new(seed);
        writer.names_layers = true;
        let program = writer.finished(seed as usize % 29).program;
        let plain = program.unroll(interrupt).unwrap();
        for target in [Target::GENERIC, Target::AICPU, CRAMPED, Target::CPU, Target::CPU_WINDOW] {
            let plan = compiled(&program, target, None);
            all += 1;
            symmetric += usize::from(plan.symmetry == program.symmetry);
            let plan = unrolled(&plan);
            assert_eq!(plan.counts, Counts::Any);
            assert_eq!(verdict(plan.clone()), None, "for {target}");
            if seed % 5 == all as u64 % 5 {
                let expected = compile(&plain, target, interrupt).unwrap();
                assert!(outputs(&plan, 211) == outputs(&expected, 211), "for {target}");
            }
        }
    }
    assert!(10 * symmetric > 8 * all, "only {symmetric} of {all} kept their symmetry");
}

#[test]
fn a_symmetric_program_is_refused_exactly_when_sequential_execution_is_wrong() {
    let (mut right, mut wrong) = (0, 0);
    for seed in seeds(240) {
        println!("seed {seed}");
        let mut writer = SymmetricWriter::new(seed).finished(6);
        writer.wander(2);
        let expected = (!writer.is_right()).then_some(Verdict::WrongResult);
        *if expected.is_none() { &mut right } else { &mut wrong } += 1;
        for target in [Target::GENERIC, Target::AICPU] {
            let verbatim =
                compile_symmetric_verbatim(&writer.program, target, &Interrupt::default());
            for plan in [compiled(&writer.program, target, None), verbatim.unwrap()] {
                assert_eq!(verdict(unrolled(&plan)), expected, "for {target}");
            }
        }
    }
    assert!(right > 40 && wrong > 40, "{right} right, {wrong} wrong");
}

#[test]
fn a_plan_keeps_the_shifts_that_its_cluster_allows() {
    let preset = |name| Topology::preset(name).unwrap();
    let damaged = preset("950:2x4").down("0-1").unwrap();
    let clusters = ["a2:8x1", "a2:4x2", "a2:2x4", "a2:5+3", "a3:2x2x2", "950:4x2"].map(preset);
    let interrupt = &Interrupt::default();
    let mut orders = std::collections::BTreeSet::new();
    for seed in seeds(40) {
        let shapes: [&[u32]; 4] = [&[8], &[2, 4], &[4, 2], &[2, 2, 2]];
        let writer = SymmetricWriter::with_digits(seed, shapes[seed as usize % 4]);
        let program = writer.finished(12).program;
        for cluster in clusters.iter().chain([&damaged]) {
            println!("seed {seed} on {}", cluster.name());
            let plan = compiled(&program, Target::AICPU, Some(cluster));
            orders.insert((program.symmetry.order(), plan.symmetry.order()));
            let proved = check(unrolled(&plan).into(), interrupt).unwrap();
            assert_eq!(check_cluster(&proved, cluster, interrupt).unwrap(), []);
        }
    }
    assert!([1, 2, 4, 8].iter().all(|&kept| orders.contains(&(8, kept))), "{orders:?}");
}
