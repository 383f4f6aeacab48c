//! Projects for HCCL's AICPU engine.

mod family;
mod pairwise;
mod project;
mod rows;

use hcclang_check::Proved;
use hcclang_ir::{CollectiveKind, Counts, Interrupt, Scope, Target};

use crate::placement::{InPlace, place};
use crate::signature::Signature;
use crate::tidy::tidy;
use crate::{Error, Project, Request, prove, refuse};
use family::Family;

/// The rows of all tables together. A C++ compiler takes about a minute for so many.
const MOST_ROWS: usize = 400_000;

/// Whether [`aicpu`] takes a Plan as it is. For any other, compile [`to_program`](crate::to_program)
/// of it for [`Target::AICPU`].
pub fn suits_aicpu(proved: &Proved) -> bool {
    let plan = proved.plan();
    plan.target == Target::AICPU
        && plan.counts == Counts::Any
        && proved.report().warnings.is_empty()
        && (0..plan.collective.ranks()).all(|rank| rows::notifies(plan, rank).is_some())
}

/// A Plan in the form that the driver runs.
struct Prepared<'a> {
    proved: Proved,
    scope: &'a Scope,
    in_place: InPlace,
    signature: &'static Signature,
}

/// Generates an operator project for the AICPU engine.
pub fn aicpu(request: &Request, interrupt: &Interrupt) -> Result<Project, Error> {
    if request.plans.is_empty() {
        return refuse("there is no Plan to generate an operator from");
    }
    let mut prepared = Vec::new();
    for (proved, scope) in request.plans {
        let (name, kind) = (&proved.plan().name, proved.plan().collective.kind());
        if !suits_aicpu(proved) {
            return refuse(format!(
                "{name:?} must first be compiled for target aicpu, and for every count"
            ));
        }
        if scope.round_bytes.is_some_and(|bytes| bytes < Target::AICPU.alignment) {
            let least = Target::AICPU.alignment;
            return refuse(format!("the round size of {name:?} is below the least, {least} bytes"));
        }
        // HcclBroadcast has only one buffer.
        let wanted = request.in_place || kind == CollectiveKind::Broadcast;
        let tidied = prove(tidy(proved.plan()), interrupt)?;
        let (proved, in_place) = place(tidied.as_ref().unwrap_or(proved), wanted, interrupt)?;
        prepared.push(Prepared { proved, scope, in_place, signature: Signature::of(kind, false) });
    }
    let mut warnings =
        Vec::from_iter(choose_all_to_all_v(&mut prepared, request.symbol, interrupt)?);
    warnings.extend(alike_clusters(&prepared));

    let mut families = Vec::new();
    for roots in prepared.chunk_by(Family::continues) {
        families.push(Family::new(roots, interrupt)?);
    }
    family::check_notifies(&families)?;
    let rows: usize = families.iter().map(|family| family.steps.lines().count()).sum();
    if rows > MOST_ROWS {
        return refuse(format!(
            "the tables would have {rows} rows, and the limit is {MOST_ROWS}; use fewer ranks, one root, or an algorithm with fewer transfers"
        ));
    }
    if let Some(family) = families.iter().find(|family| family.doubles_channels) {
        warnings.push(format!(
            "{} may join two ranks on two layers, which takes two channels; the competition allows one for each peer",
            family.name
        ));
    }
    project::render(request, &prepared, &families, warnings)
}

/// Keeps `HcclAlltoAllV` if every All2AllV Plan can run on a rank's own counts. If not, they all
/// become `HcclAlltoAllVC`, and this says why.
fn choose_all_to_all_v(
    prepared: &mut [Prepared],
    symbol: Option<&str>,
    interrupt: &Interrupt,
) -> Result<Option<String>, Error> {
    let mut plans =
        Vec::from_iter(prepared.iter_mut().filter(|one| *one.signature == Signature::ALL_TO_ALL_V));
    let is_named = |signature: &Signature| symbol == Some(&signature.standard_symbol());
    let (mut separated, mut obstacle) = (Vec::new(), None);
    for one in plans.iter().filter(|_| !is_named(&Signature::ALL_TO_ALL_VC)) {
        let name = &one.proved.plan().name;
        if one.scope.bytes != Scope::default().bytes {
            obstacle = Some(format!("{name:?} is chosen by size"));
        } else if let Some(proved) = pairwise::separate_pairs(&one.proved, interrupt)? {
            separated.push(proved);
        } else {
            obstacle = Some(format!("in {name:?}, some ranks rely on a third"));
        }
    }
    if separated.len() == plans.len() {
        plans.iter_mut().zip(separated).for_each(|(one, proved)| one.proved = proved);
        return Ok(None);
    }
    plans.iter_mut().for_each(|one| one.signature = &Signature::ALL_TO_ALL_VC);
    let Some(obstacle) = obstacle else { return Ok(None) };
    let cause = format!(
        "{obstacle}, so each rank needs the counts of all, which HcclAlltoAllV does not give it"
    );
    if is_named(&Signature::ALL_TO_ALL_V) {
        return refuse(format!("{cause}; export it as HcclAlltoAllVC"));
    }
    Ok(Some(format!("{cause}; the operator has the parameters of HcclAlltoAllVC")))
}

/// A warning if the operator cannot tell two of the clusters apart.
fn alike_clusters(prepared: &[Prepared]) -> Option<String> {
    let mut seen = rustc_hash::FxHashMap::default();
    prepared.iter().find_map(|one| {
        let cluster = one.scope.cluster.as_ref()?;
        let first = *seen.entry((one.signature.form, cluster.shape())).or_insert(&cluster.name);
        (*first != cluster.name).then(|| {
            format!(
                "{first:?} and {:?} have groups of the same sizes, so the Plans for the first serve both; pick one with --topology",
                cluster.name
            )
        })
    })
}
