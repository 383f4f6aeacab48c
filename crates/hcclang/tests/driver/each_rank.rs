//! A Program that is written in Rust for every rank at once.

use hcclang::{
    Collective, CollectiveKind, Options, OverallVerdict, Program, SymmetricBuilder, SymmetricExt,
    SymmetricProgram,
};

/// An in-place AllGather round a ring, which is right with one step fewer than there are ranks.
fn ring(ranks: u32, steps: i64) -> hcclang::Result<SymmetricProgram> {
    let collective = Collective::new(CollectiveKind::AllGather, ranks, 0, true)?;
    let mut program = SymmetricBuilder::new(Program::new("ring", collective), &[])?;
    let rank = &program.positions()[0];
    let here = program.output(rank)?.split(ranks.into())?;
    let next = program.output(&(rank + 1).modulo(ranks.into())?)?.split(ranks.into())?;
    for step in 0..steps {
        let block = (rank - step).modulo(ranks.into())?;
        program.copy(&here.get(&block)?, &next.get(&block)?)?;
    }
    Ok(program.build()?)
}

#[test]
fn a_ring_of_the_most_ranks_is_proved_and_a_short_one_is_not() -> hcclang::Result<()> {
    let check = |steps| hcclang::check(&ring(16_384, steps)?.into(), &Options::default());
    assert_eq!(check(16_383)?.verdict, OverallVerdict::Ok);
    assert_ne!(check(16_382)?.verdict, OverallVerdict::Ok);
    Ok(())
}
