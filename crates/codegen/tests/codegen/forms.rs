//! The forms that Plans take on their way to C++.

use hcclang_codegen::{suits_aicpu, to_program};
use hcclang_ir::{Interrupt, Scope, Target};

use crate::{generate, library, proved, random_program, seeds};

#[test]
fn every_random_program_gives_a_project() {
    for seed in seeds(150) {
        let plan = proved(&random_program(seed), Target::AICPU);
        assert!(suits_aicpu(&plan), "seed {seed}");
        let project = generate(&[(plan, Scope::default())], true);
        assert_eq!(project.map(|project| project.symbols.len()), Ok(1), "seed {seed}");
    }
}

#[test]
fn a_plan_for_another_target_is_refused_and_its_program_is_as_right() {
    for seed in seeds(150) {
        let saved =
            proved(&random_program(seed), [Target::GENERIC, Target::CPU][seed as usize % 2]);
        let refusal = generate(&[(saved.clone(), Scope::default())], true).unwrap_err();
        assert!(refusal.to_string().contains("compiled for target aicpu"), "{refusal}");
        let again = proved(&to_program(&saved, &Interrupt::default()).unwrap(), Target::AICPU);
        assert!(suits_aicpu(&again), "seed {seed}");
        assert_eq!(again.report(), saved.report(), "seed {seed}");
    }
}

#[test]
fn regular_algorithms_take_no_more_lines_on_more_ranks() {
    let lines = |name, ranks| {
        let project = generate(&[(library(name, ranks, 0), Scope::default())], true).unwrap();
        project.files.iter().map(|file| file.text.lines().count()).sum::<usize>()
    };
    for name in ["allreduce/ring", "allgather/mesh", "reducescatter/mesh", "all2all/mesh"] {
        let (few, many) = (lines(name, 12), lines(name, 48));
        assert!(many <= few + few / 10, "{name}: {few} lines on 12 ranks, {many} on 48");
    }
}
