//! A SymmetricPlan means what the unrolled Program means.

use fastrand::Rng;
use hcclang_algorithms::{Blueprint, BuildRequest};
use hcclang_check::{check, check_cluster, check_symmetric, check_symmetric_cluster};
use hcclang_compile::{
    CompileError, CompileOptions, compile, compile_symmetric, compile_symmetric_verbatim,
};
use hcclang_ir::{
    Axis, CallSizes, Collective, CollectiveKind, Counts, DataType, Interrupt, OpControl, OpKind,
    Operator, Plan, Program, Side, SliceRotation, Source, SymmetricPlan, SymmetricProgram,
    Symmetry, Target, Verdict,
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

pub fn library_program(name: &str, request: &BuildRequest) -> SymmetricProgram {
    let blueprint = Blueprint::new(name, request).unwrap().symmetric().unwrap();
    blueprint.program(&Interrupt::default()).unwrap()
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

#[test]
fn a_flat_ring_turns_by_a_server_but_over_large_pods_takes_roce_everywhere() {
    let interrupt = &Interrupt::default();
    for (spec, orbits) in [("950:128x8", 1), ("a2:128x8", 8), ("a3:8x16x16", 1)] {
        let cluster = Topology::preset(spec).unwrap();
        let program = library_program("allgather/ring", &BuildRequest::on(&cluster));
        let plan = compiled(&program, Target::AICPU, Some(&cluster));
        assert_eq!(plan.symmetry.orbits(), orbits, "on {spec}");
        let proved = check_symmetric(plan.into(), interrupt).unwrap();
        assert_eq!(check_symmetric_cluster(&proved, &cluster, interrupt).unwrap(), []);
    }
}

#[test]
fn the_ccu_and_the_vector_cores_get_every_rank_unless_they_are_too_many() {
    let ring = |ranks| library_program("allreduce/ring", &BuildRequest::new(ranks));
    for target in [Target::CCU, Target::AIV] {
        let plan = compiled(&ring(6), target, None);
        assert_eq!((plan.symmetry.order(), verdict(plan.base)), (1, None));
        let options = CompileOptions { target, topology: None, dump: None };
        let refusal = compile_symmetric(&ring(2048), &options, &Interrupt::default());
        assert!(matches!(refusal, Err(CompileError::NeedsUnrolling(_))));
    }
}

#[test]
fn a_program_whose_operations_have_no_images_is_refused_at_the_line() {
    // Each move is from rank 0's input, to some blocks of one rank's output.
    let refusal = |moves: &[(u32, std::ops::Range<u64>)]| {
        let collective = Collective::new(CollectiveKind::All2All, 4, 0, false).unwrap();
        let mut base = Program::new("claim", collective);
        base.begin_group().unwrap();
        for (line, (rank, blocks)) in (1..).zip(moves) {
            let source = base.add_source(Source { file: "claim.py".to_owned(), line, step: None });
            let [src, dst] = [(0, Side::Input), (*rank, Side::Output)].map(|(rank, side)| {
                base.buffer(rank, side).unwrap().split(4).unwrap().join(blocks.clone()).unwrap()
            });
            base.push(OpKind::Copy, src, dst, OpControl::default(), source).unwrap();
        }
        let symmetry = Symmetry::new(4, &[Axis { stride: 1, length: 4 }]).unwrap();
        let program = SymmetricProgram::new(base, symmetry, SliceRotation::NONE);
        let error = compile_symmetric_verbatim(&program, Target::GENERIC, &Interrupt::default());
        error.unwrap_err().to_string()
    };
    assert!(refusal(&[(1, 0..1), (1, 1..3)]).starts_with("claim.py:2: a shift would tear"));
    assert!(refusal(&[(1, 0..1), (2, 1..2)]).starts_with("claim.py:2: this group already writes"));
}
