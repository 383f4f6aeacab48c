//! The rules and limits of a generated kernel for the vector cores. A recorded kernel has none of them.

pub mod reach;

use hcclang_ir::{
    Action, Fault, FaultCode, Flag, FlagKind, Interrupt, Plan, Rank, RankPlan, Step, aiv,
};
use rustc_hash::FxHashSet;

use crate::CheckError;
use crate::events::LocatedStep;
use crate::tally::{Site, Tally};

/// A broken rule: its code, its title, and the details.
type AivViolation = (FaultCode, &'static str, String);

const HELP: &str = "a saved Plan keeps its steps; compile its source for target aiv";

/// The Plan is well formed otherwise, so each block opens with a local wait and closes with a local
/// signal.
pub fn check(plan: &Plan, interrupt: &Interrupt) -> Result<(), CheckError> {
    let mut tally = Tally::default();
    for (rank, part) in (0..).zip(&plan.ranks) {
        if !is_one_launch(rank, part) {
            let title = "the caller's stream is not one launch of all blocks";
            tally.add((title, [Site::Unknown; 2]), [rank], || {
                let rule = "a launch, the signal that opens each other queue, and the wait for the signal that closes each";
                let note = format!("queue 0 of rank {rank} must be, in this order: {rule}");
                Fault::new(FaultCode::UnbracketedQueue, title).note(note).help(HELP)
            });
            continue;
        }
        let mut awaited = FxHashSet::default();
        for (queue, steps) in part.queues.iter().enumerate() {
            for (index, step) in steps.iter().enumerate() {
                interrupt.poll()?;
                if let Err((code, title, detail)) = check_step(rank, queue, step, &mut awaited) {
                    let label = || LocatedStep { rank, queue, index, step }.label(plan, &detail);
                    let key = (title, [Site::of(Some(step)), Site::Unknown]);
                    tally.add(key, [rank], || Fault::new(code, title).label(label()).help(HELP));
                }
            }
        }
        let cells = aiv::awaited_flags(part).count() as u64;
        if cells > aiv::CELLS {
            let title = "the target has too few flags";
            tally.add((title, [Site::Unknown; 2]), [rank], || {
                Fault::new(FaultCode::TooManyFlags, title)
                    .note(format!("rank {rank} waits for {cells}, and a launch has {}", aiv::CELLS))
                    .limit(cells, aiv::CELLS)
                    .help("cut the data into fewer chunks")
            });
        }
    }
    tally.finish()
}

fn is_one_launch(rank: Rank, part: &RankPlan) -> bool {
    let blocks = || part.queues[1..].iter();
    let other_end = |step: Option<&Step>| match step?.action {
        Action::Wait(flag) if flag.peer == rank => Some(Action::Signal(flag)),
        Action::Signal(flag) if flag.peer == rank => Some(Action::Wait(flag)),
        _ => None,
    };
    let (forks, joins) = (blocks().map(|it| it.first()), blocks().map(|it| it.last()));
    let expected = [Some(Action::Launch)].into_iter().chain(forks.chain(joins).map(other_end));
    expected.eq(part.queues[0].iter().map(|step| Some(step.action.clone())))
}

/// `awaited` has the flags that the rank's earlier steps wait for.
fn check_step(
    rank: Rank,
    queue: usize,
    step: &Step,
    awaited: &mut FxHashSet<Flag>,
) -> Result<(), AivViolation> {
    let no_such_transfer =
        |detail| Err((FaultCode::UnsupportedTransfer, "the target has no such transfer", detail));
    match &step.action {
        Action::Launch if queue > 0 => {
            let title = "only the caller's stream can launch";
            Err((FaultCode::UnbracketedQueue, title, "is in a block".to_owned()))
        }
        Action::Signal(flag) | Action::Wait(flag) if flag.kind != FlagKind::Plain => {
            let title = "the target has only plain flags";
            Err((FaultCode::UnsupportedFlag, title, format!("uses {flag}")))
        }
        Action::Wait(flag) if !awaited.insert(*flag) => {
            let title = "a flag is used twice in one launch";
            Err((
                FaultCode::UnsupportedFlag,
                title,
                "waits for a cell that nothing clears".to_owned(),
            ))
        }
        Action::Transfer(transfer) => {
            let (dst, sources) = (transfer.dst, &transfer.sources[..]);
            let is_local = transfer.peer(rank).is_none();
            match sources {
                _ if sources.len() > aiv::FOLD_SOURCES => no_such_transfer(format!(
                    "folds {} sources, and a core has room for {}",
                    sources.len(),
                    aiv::FOLD_SOURCES
                )),
                _ if is_local => Ok(()),
                [src] if src.rank == rank || dst.rank == rank => Ok(()),
                [first, src] if *first == dst && (src.rank == rank) != (dst.rank == rank) => Ok(()),
                _ => no_such_transfer(
                    "involves a peer, and is no copy or reduction with one local end".to_owned(),
                ),
            }
        }
        _ => Ok(()),
    }
}
