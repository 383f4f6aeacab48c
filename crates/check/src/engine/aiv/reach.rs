//! Whether the vector cores reach every peer that a Plan addresses.

use hcclang_ir::{Action, Fault, FaultCode, Interrupt, Interrupted, Plan};
use hcclang_topology::Topology;
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

use crate::events::LocatedStep;
use crate::tally::{Site, Tally};

const TITLE: &str = "the Plan addresses a peer that the vector cores do not reach";
const HELP: &str = "use target aicpu, or relay the data through a rank that reaches both";

/// The Plan is proved, and the cluster has its paths.
pub fn check(
    plan: &Plan,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<Vec<Fault>, Interrupted> {
    let mut tally = Tally::default();
    for (rank, part) in (0..).zip(&plan.ranks) {
        let mut seen = FxHashSet::default();
        for (queue, steps) in part.queues.iter().enumerate() {
            for (index, step) in steps.iter().enumerate() {
                interrupt.poll()?;
                let (peers, layer): (SmallVec<[_; 4]>, _) = match &step.action {
                    Action::Transfer(it) => (it.places().map(|at| at.rank).collect(), it.layer),
                    Action::Signal(flag) => (smallvec![flag.peer], None),
                    Action::Wait(_) | Action::Launch => continue,
                };
                for peer in peers.into_iter().filter(|&it| it != rank && seen.insert((it, layer))) {
                    let Err(cause) = topology.aiv_channel(rank, peer, layer) else { continue };
                    tally.add((TITLE, [Site::of(Some(step)), Site::Unknown]), [rank, peer], || {
                        let here = LocatedStep { rank, queue, index, step };
                        Fault::new(FaultCode::MissingPath, TITLE)
                            .label(here.label(plan, &here.action(plan)))
                            .note(cause.to_string())
                            .help(HELP)
                    });
                }
            }
        }
    }
    Ok(tally.faults())
}
