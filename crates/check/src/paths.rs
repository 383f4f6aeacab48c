//! Whether a cluster has the paths that a Plan needs.

use hcclang_ir::{Action, Fault, FaultCode, Interrupt, Interrupted, Rank, Step};
use hcclang_topology::Topology;
use smallvec::{SmallVec, smallvec};

use crate::orbits::{Orbits, Uses};
use crate::tally::{Site, Tally};

pub const TITLE: &str = "the Plan needs a path that the cluster lacks";
pub const HELP: &str = "relay the data through a rank that reaches both, or pick another algorithm";

/// The transfers, or failing those the signals, between ranks that the cluster does not join. The
/// Plan must be proved, and the cluster must have as many ranks.
pub fn missing_paths(
    orbits: Orbits,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<Vec<Fault>, Interrupted> {
    let (mut transfers, mut signals) = (Tally::default(), Tally::default());
    for (rank, steps) in orbits.listed() {
        let mut uses = Uses::default();
        for here in steps {
            interrupt.poll()?;
            let is_signal = matches!(here.step.action, Action::Signal(_));
            hops(rank, here.step).for_each(|hop| uses.add(hop, is_signal, here));
        }
        for shift in orbits.shifts() {
            interrupt.poll()?;
            let ends = |&(from, to, _): &Hop| [from, to].map(|end| orbits.apply(shift, end));
            let causes = Vec::from_iter(uses.subjects().iter().map(|hop| {
                let [from, to] = ends(hop);
                topology.route(from, to, hop.2).err()
            }));
            if causes.iter().all(Option::is_none) {
                continue;
            }
            for &(nth, is_signal, here) in uses.steps() {
                let Some(cause) = &causes[nth] else { continue };
                let tally = if is_signal { &mut signals } else { &mut transfers };
                let key = (TITLE, [Site::of(Some(here.step)), Site::Unknown]);
                tally.add(key, ends(&uses.subjects()[nth]), || {
                    Fault::new(FaultCode::MissingPath, TITLE)
                        .label(orbits.label(here, shift))
                        .note(cause.to_string())
                        .help(HELP)
                });
            }
        }
    }
    let faults = transfers.faults();
    Ok(if faults.is_empty() { signals.faults() } else { faults })
}

/// A sender, a receiver and a layer.
type Hop = (Rank, Rank, Option<u8>);

fn hops(rank: Rank, step: &Step) -> impl Iterator<Item = Hop> {
    let hops: SmallVec<[Hop; 4]> = match &step.action {
        Action::Transfer(transfer) => {
            let reads = transfer.sources.iter().map(|src| (src.rank, rank, transfer.layer));
            let reads = reads.filter(|hop| hop.0 != transfer.dst.rank);
            reads.chain([(rank, transfer.dst.rank, transfer.layer)]).collect()
        }
        Action::Signal(flag) => smallvec![(rank, flag.peer, None)],
        Action::Wait(_) | Action::Launch => smallvec![],
    };
    hops.into_iter().filter(|hop| hop.0 != hop.1)
}
