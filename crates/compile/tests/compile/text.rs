//! Random Programs survive their text form, and damaged text never makes the parser panic.

use fastrand::Rng;
use hcclang_compile::compile;
use hcclang_ir::{Interrupt, Operation, Program, Target};

use crate::random::Writer;
use crate::semantics::seeds;

fn random_program(seed: u64) -> Program {
    let mut writer = Writer::new(seed, 1..6, &[1, 2, 6]);
    writer.wander(25);
    writer.finish();
    writer.program
}

#[test]
fn a_parsed_program_has_the_same_operations_and_gives_the_same_plan() {
    let fields = |program: &Program| {
        let all = program.operations().iter();
        Vec::from_iter(all.map(
            |Operation { kind, src, dst, control, source, joins_group, opens_stage }| {
                let source = program.sources()[source.0 as usize].clone();
                (kind, src, dst, control, source, joins_group, opens_stage)
            },
        ))
    };
    let plan = |program| compile(&program, Target::AICPU, &Interrupt::default()).unwrap();
    for seed in seeds(200) {
        let program = random_program(seed);
        let parsed: Program = program.to_string().parse().unwrap();
        assert_eq!(fields(&parsed), fields(&program), "seed {seed}");
        assert_eq!(plan(parsed), plan(program), "seed {seed}");
    }
}

#[test]
fn damaged_text_is_parsed_or_refused_at_a_place_in_it() {
    let mut refused = 0;
    for seed in seeds(50) {
        let (mut rng, text) = (Rng::with_seed(seed), random_program(seed).to_string());
        for _ in 0..40 {
            let mut damaged = text.clone();
            let at = rng.usize(..text.len());
            let inserted = ["", "0", "9999999999", "/", "\"", "\n", "é", "}", "#", "stage\n"];
            damaged.replace_range(at..at + rng.usize(..2), rng.choice(inserted).unwrap());
            let Err(error) = damaged.parse::<Program>() else { continue };
            let line = damaged.split('\n').nth(error.line - 1).unwrap();
            assert!(error.column <= line.chars().count() + 1, "seed {seed}: {error}");
            refused += 1;
        }
    }
    assert!(refused > 1000, "only {refused} texts were refused");
}
