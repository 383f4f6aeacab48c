//! The library's algorithms as candidates.

use hcclang_algorithms::{Request, build, catalog};
use hcclang_ir::Interrupted;

use crate::judge::Refusal;
use crate::search::{Candidate, Search};

/// Up to this many ranks the library costs little, and comes first. Beyond, it comes last, when
/// the loads on the links rule out most of it and the rest needs no proof.
const FEW: u32 = 64;

pub fn early(search: &Search) -> Result<(), Interrupted> {
    if search.problem.ranks() <= FEW { explore(search) } else { Ok(()) }
}

pub fn late(search: &Search) -> Result<(), Interrupted> {
    if search.problem.ranks() > FEW { explore(search) } else { Ok(()) }
}

fn explore(search: &Search) -> Result<(), Interrupted> {
    search
        .offer_baseline(|| candidate(search, &format!("{}/hccl", search.problem.request.kind)))?;
    let mut entries = catalog();
    entries.retain(|entry| entry.kind == search.problem.request.kind && !entry.is_selector);
    entries.retain(|entry| search.problem.ranks() <= entry.compared_up_to.max(FEW));
    search.offer(&entries, |entry| candidate(search, &entry.name)).map(drop)
}

fn candidate(search: &Search, name: &str) -> Result<Candidate, Refusal> {
    let crate::Request { topology, bytes, dtype, op, root, in_place, .. } = search.problem.request;
    let request =
        Request { root, in_place, bytes: Some(bytes), dtype, op, ..Request::on(topology) };
    let program = build(name, &request, &search.interrupt)?;
    Ok(Candidate { account: format!("It is the library's {}.", program.name()), program })
}
