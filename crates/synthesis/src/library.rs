//! The library's algorithms as candidates.

use hcclang_algorithms::{BuildRequest, catalog};
use hcclang_ir::{ExpansionMode, Interrupted};

use crate::evaluate::CandidateError;
use crate::forms::{AnyProgram, LibraryDesign};
use crate::grid;
use crate::problem::Problem;
use crate::request::SynthesisRequest;
use crate::search::{Candidate, Search};

/// Up to this many ranks the library is cheap to evaluate, and comes first. With more ranks it
/// comes last. By then the link loads prune most of it, and the rest is too slow to need a proof.
pub const FEW_RANKS: u32 = 64;

/// With many ranks, this only makes sure that there is a result, unless that takes long and no
/// budget asks for it.
pub fn early(search: &Search) -> Result<(), Interrupted> {
    let Problem { request, collective, .. } = &search.problem;
    match collective.ranks() {
        ..=FEW_RANKS => explore(search),
        _ if request.budget.is_none() && grid::is_slow_to_time(request.topology) => Ok(()),
        _ => first_result(search),
    }
}

/// If there is no result yet, tries the quickest algorithms until there is one.
pub fn first_result(search: &Search) -> Result<(), Interrupted> {
    if search.best().is_some() || search.problem.ranks() <= FEW_RANKS {
        return Ok(());
    }
    for design in designs(search, LibraryDesign::is_quick)? {
        if search.best().is_none() {
            search.submit_any(&[design], |design| candidate(search, design))?;
        }
    }
    Ok(())
}

pub fn late(search: &Search) -> Result<(), Interrupted> {
    let Problem { request, collective, .. } = &search.problem;
    if collective.ranks() > FEW_RANKS && request.use_whole_library {
        explore(search)
    } else {
        Ok(())
    }
}

fn explore(search: &Search) -> Result<(), Interrupted> {
    let hccl = design(search, &format!("{}/hccl", search.problem.request.kind));
    search.submit_baseline(|| {
        let design = hccl.as_ref().map_err(Clone::clone)?;
        Ok((candidate(search, design)?, design.family))
    })?;
    let designs =
        designs(search, |family| LibraryDesign::is_tried(family, search.problem.request.topology))?;
    // In small batches, each is pruned by the best of those before it.
    let batch = if search.problem.ranks() <= FEW_RANKS { usize::MAX } else { 4 };
    designs
        .chunks(batch)
        .try_for_each(|it| search.submit_any(it, |it| candidate(search, it)).map(drop))
}

/// The designs of the wanted families that suit the cluster. With many ranks, the cheapest are first.
fn designs(
    search: &Search,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<LibraryDesign>, Interrupted> {
    let (kind, ranks) = (search.problem.request.kind, search.problem.ranks());
    let mut entries = catalog();
    entries.retain(|entry| entry.kind == kind && !entry.is_selector && is_wanted(entry.family));
    entries.retain(|entry| ranks <= entry.max_compared_ranks.max(FEW_RANKS));
    let designs = search.map(&entries, |entry| Ok(design(search, &entry.name).ok()))?;
    let mut designs = Vec::from_iter(designs.into_iter().flatten());
    if ranks > FEW_RANKS {
        designs.sort_by_key(LibraryDesign::cost);
    }
    Ok(designs)
}

fn design(search: &Search, name: &str) -> Result<LibraryDesign, CandidateError> {
    let SynthesisRequest { topology, bytes, dtype, op, root, in_place, target, .. } =
        search.problem.request;
    let request = BuildRequest {
        root,
        in_place,
        bytes: Some(bytes),
        dtype,
        op,
        mode: ExpansionMode::of(target.engine),
        ..BuildRequest::on(topology)
    };
    Ok(LibraryDesign::new(name, &request, target)?)
}

fn candidate(
    search: &Search,
    design: &LibraryDesign,
) -> Result<Candidate<AnyProgram>, CandidateError> {
    design.require_worthwhile(search.is_led_by_symmetry())?;
    search.admit(design.operations())?;
    let program = design.program(&search.interrupt)?;
    let description = format!("It is the library's {}.", program.base().name());
    Ok(Candidate { program, description })
}
