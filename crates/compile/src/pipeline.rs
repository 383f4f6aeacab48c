//! Runs the passes in order, and shows the state after each to the observer.

use hcclang_ir::{
    BufferMotion, ChunkMap, Interrupt, Interrupted, Plan, Program, SymmetricPlan, parallel_join,
};

use crate::dependencies::Dependencies;
use crate::engine::TaskPass;
use crate::schedule::{TaskSchedule, Waits};
use crate::{CompileError, CompileOptions, Pass};
use crate::{dump, emit, engine, flags, merge, place, rigid_slots, scratch, staging, sync};

/// With fewer tasks than this, starting a thread costs more than it saves.
const PARALLEL_TASKS: usize = 1024;

const COALESCE: TaskPass =
    (Pass::Coalesce, |work, dependencies, _| merge::coalesce_adjacent(work, dependencies));
const STAGING: TaskPass = (Pass::Staging, |work, dependencies, CompileOptions { target, .. }| {
    let serial = engine::serializes_pulls_and_pushes(target);
    staging::through_scratch(work, dependencies, target, serial)
});
const FOLD: TaskPass = (Pass::Fold, |work, dependencies, CompileOptions { target, .. }| {
    target.folds && merge::fuse_folds(work, dependencies, engine::fold_rule(target))
});
const SPLIT_SLOTS: TaskPass = (Pass::SplitSlots, |work, _, _| {
    if work.orbits.is_plain() {
        scratch::split_slots(work)
    } else {
        rigid_slots::split(work)
    }
    false
});

/// Where data may be put.
#[derive(Clone, Copy)]
pub enum PlacementMode {
    /// Where it fits at every count. A Program that makes this impossible is compiled verbatim.
    AnyCount,
    /// Where the Program puts it. Nothing is optimized, and the topology is not used.
    Verbatim,
}

pub fn run_plain(
    program: &Program,
    options: &CompileOptions,
    placement: PlacementMode,
    interrupt: &Interrupt,
) -> Result<Plan, CompileError> {
    run(program, &ChunkMap::plain(program), options, placement, interrupt).map(|plan| plan.base)
}

pub fn run(
    program: &Program,
    chunks: &ChunkMap,
    options: &CompileOptions,
    placement: PlacementMode,
    interrupt: &Interrupt,
) -> Result<SymmetricPlan, CompileError> {
    let target = &options.target;
    if let Some(observer) = options.dump {
        observer("program", &program.to_string());
    }
    // `place` ungroups as it goes, so the whole ungrouped Program exists only in this dump.
    options.show(Pass::Ungroup, || dump::ungrouped(program, chunks));
    let fitted = match placement {
        PlacementMode::AnyCount => place::fitted(program, chunks, interrupt)?,
        PlacementMode::Verbatim => None,
    };
    let (mut work, options) = match fitted {
        Some(work) => (work, options),
        None => (
            place::verbatim(program, chunks, target, interrupt)?,
            &CompileOptions { topology: None, ..*options },
        ),
    };
    options.show(Pass::Place, || dump::tasks(&work, None));
    engine::resolve_layers(&mut work, options, interrupt)?;

    let mut dependencies = Dependencies::of(&work, interrupt)?;
    options.show(Pass::Dependencies, || dump::tasks(&work, Some(&dependencies)));
    let (early, late): (&[_], &[_]) = match (work.verbatim, work.orbits.is_plain()) {
        (false, _) => (&[COALESCE, STAGING], &[FOLD, SPLIT_SLOTS]),
        (true, false) => (&[STAGING], &[SPLIT_SLOTS]),
        (true, true) => (&[STAGING], &[]),
    };
    for &(pass, rewrite) in early.iter().chain(engine::task_passes(target)).chain(late) {
        if rewrite(&mut work, &dependencies, options) {
            dependencies = Dependencies::of(&work, interrupt)?;
        }
        options.show(pass, || dump::tasks(&work, Some(&dependencies)));
    }

    let TaskSchedule { queue_of, order, waits, channels, ports } =
        engine::schedule(&work, &dependencies, options, interrupt)?;
    let make_transfers = || emit::transfers(program, &work, &queue_of, &order, interrupt);
    let synchronize = || {
        let mut graph = match waits {
            Waits::Added(graph) => *graph,
            Waits::Missing(queues) => {
                let assigned = (queues, &queue_of[..]);
                let graph = sync::synchronize(
                    &work,
                    &dependencies,
                    assigned,
                    &order,
                    target,
                    channels.as_ref(),
                    interrupt,
                )?;
                options.show(Pass::Sync, || dump::graph(&graph, None));
                graph
            }
        };
        drop(dependencies);
        let allocation = scratch::allocate(&work, &mut graph, interrupt)?;
        options.show(Pass::AllocateScratch, || dump::scratch(&allocation, work.grain));
        let mut graph = engine::route_signals(&work, graph, channels.as_ref(), options, interrupt)?;
        let (limits, windows) = engine::flag_limits(target);
        let flags = flags::number(&mut graph, &limits, windows, interrupt)?;
        options.show(Pass::NumberFlags, || dump::graph(&graph, Some(&flags)));
        Ok::<_, Interrupted>((graph, allocation, flags))
    };
    let (transfers, synchronized) = if work.tasks.len() < PARALLEL_TASKS {
        (make_transfers(), synchronize())
    } else {
        parallel_join(make_transfers, synchronize)
    };
    let (graph, allocation, flags) = synchronized?;
    work.tasks = Vec::new();

    let slots = allocation.rotations(&work);
    let ranks = emit::ranks(&graph, &work, transfers?, flags, allocation, interrupt)?;
    let mut plan = emit::plan(program, *target, &work, ranks);
    options.show(Pass::Emit, || dump::plan(&plan));
    engine::finish(&mut plan, &ports, &work.orbits, options, interrupt)?;
    let BufferMotion { symmetry, slices, .. } = &*work.motion;
    Ok(SymmetricPlan { base: plan, symmetry: symmetry.clone(), slices: slices.clone(), slots })
}
