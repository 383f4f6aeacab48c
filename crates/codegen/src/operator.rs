//! The steps from proved Plans to tables that all engines share.

use hcclang_check::Proved;
use hcclang_ir::{CollectiveKind, Interrupt, Plan, Rank, Scope, Target, with_down};

use crate::family::Family;
use crate::phases::Phases;
use crate::placement::InPlace;
use crate::rows::Lowering;
use crate::signature::Signature;
use crate::table::Row;
use crate::{Error, Request, refuse};

/// The rows of all tables together. A C++ compiler takes about a minute for so many.
const MAX_ROWS: usize = 400_000;

/// A Plan in the form that the driver runs.
pub struct Prepared<'a> {
    pub proved: Proved,
    pub scope: &'a Scope,
    pub in_place: InPlace,
    pub signature: &'static Signature,
    /// On the AICPU, the order of enqueueing.
    pub phases: Phases,
}

/// Gives a rank's steps as its engine writes them, if it can.
pub type Steps = fn(&Prepared, &Lowering, Rank) -> Option<Vec<Row>>;

pub fn unsuited(Plan { name, .. }: &Plan, Target { name: target, .. }: Target) -> Error {
    Error::Refused(format!(
        "{name:?} must first be compiled for target {target}, and for every count"
    ))
}

/// `place` gives a Plan's form out of place and, if asked, how that serves calls in place.
pub fn prepare<'a>(
    request: &Request<'a>,
    target: Target,
    suits: fn(&Proved) -> bool,
    place: impl Fn(&Proved, bool) -> Result<(Proved, InPlace), Error>,
) -> Result<Vec<Prepared<'a>>, Error> {
    if request.plans.is_empty() {
        return refuse("there is no Plan to generate an operator from");
    }
    let one = |(proved, scope): &'a (Proved, Scope)| {
        let (name, kind) = (&proved.plan().name, proved.plan().collective.kind());
        if !suits(proved) {
            return Err(unsuited(proved.plan(), target));
        }
        if scope.round_bytes.is_some_and(|bytes| bytes < target.alignment) {
            let least = target.alignment;
            return refuse(format!("the round size of {name:?} is below the least, {least} bytes"));
        }
        // HcclBroadcast has only one buffer.
        let (proved, in_place) =
            place(proved, request.in_place || kind == CollectiveKind::Broadcast)?;
        let signature = Signature::of(kind, false);
        Ok(Prepared { proved, scope, in_place, signature, phases: Phases::default() })
    };
    request.plans.iter().map(one).collect()
}

/// The tables.
pub fn families(
    prepared: &[Prepared],
    steps: Steps,
    interrupt: &Interrupt,
) -> Result<Vec<Family>, Error> {
    let runs = prepared.chunk_by(Family::continues);
    let families: Vec<_> =
        runs.map(|roots| Family::new(roots, steps, interrupt)).collect::<Result<_, _>>()?;
    let rows: usize = families.iter().map(|family| family.steps.lines().count()).sum();
    if rows > MAX_ROWS {
        return refuse(format!(
            "the tables would have {rows} rows, and the limit is {MAX_ROWS}; use fewer ranks, one root, or an algorithm with fewer transfers"
        ));
    }
    Ok(families)
}

/// Keeps `HcclAlltoAllV` if every All2AllV Plan can run on a rank's own counts. If not, they all
/// become `HcclAlltoAllVC`, and this says why.
pub fn choose_all_to_all_v(
    prepared: &mut [Prepared],
    symbol: Option<&str>,
    on_own_counts: impl Fn(&Proved) -> Result<Option<Proved>, Error>,
) -> Result<Option<String>, Error> {
    let mut plans =
        Vec::from_iter(prepared.iter_mut().filter(|one| *one.signature == Signature::ALL_TO_ALL_V));
    let is_named = |signature: &Signature| symbol == Some(&signature.standard_symbol());
    let (mut separated, mut obstacle) = (Vec::new(), None);
    for one in plans.iter().filter(|_| !is_named(&Signature::ALL_TO_ALL_VC)) {
        let name = &one.proved.plan().name;
        if one.scope.bytes != Scope::default().bytes {
            obstacle = Some(format!("{name:?} is chosen by size"));
        } else if let Some(proved) = on_own_counts(&one.proved)? {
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

/// A warning if the operator cannot tell two of the clusters apart. Where they differ in the links
/// that are down, the wrong Plan might use a dead one, so that is refused.
pub fn alike_clusters(prepared: &[Prepared]) -> Result<Option<String>, Error> {
    let (mut seen, mut warning) = (rustc_hash::FxHashMap::default(), None);
    for one in prepared {
        let Some(cluster) = &one.scope.cluster else { continue };
        let key = (one.signature.form, cluster.shape());
        let &mut (first, down) = seen.entry(key).or_insert((cluster, &one.scope.down));
        let [a, b] = [(first, down), (cluster, &one.scope.down)]
            .map(|(cluster, down)| with_down(format_args!("{:?}", cluster.name), down));
        if !one.scope.is_for(cluster, down) {
            return refuse(format!(
                "the Bundle is for {a} and for {b}, and an operator cannot see which links are down; pick one with --topology and --down"
            ));
        }
        if first.short_name() != cluster.short_name() {
            warning.get_or_insert(format!(
                "{a} and {b} have groups of the same sizes, so the Plans for the first serve both; pick one with --topology"
            ));
        }
    }
    Ok(warning)
}

/// Whether an All2AllV has a rank handle a block that it neither sends nor receives.
pub fn relays(plan: &Plan) -> bool {
    let ranks = plan.collective.ranks();
    plan.transfers().any(|(rank, transfer)| {
        let ends = [transfer.piece.length / ranks, transfer.piece.length % ranks];
        !ends.contains(&rank) || transfer.places().any(|place| !ends.contains(&place.rank))
    })
}
