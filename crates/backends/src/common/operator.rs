//! The operator's Plans after scheduling, and the decisions that all engines make alike.

use hcclang_check::{Proved, ProvedForm};
use hcclang_ir::{CollectiveKind, Plan, Rank, Scope, Side, Target, parallel_map};

use super::signature::Signature;
use crate::error::{Error, refuse};
use crate::project::Request;

/// The result of scheduling.
pub struct ScheduledOperator<'a> {
    pub plans: Vec<OperatorPlan<'a>>,
    pub warnings: Vec<String>,
    pub front: FrontOperator<'a>,
}

/// An operator for the AIV in the same library, which is offered each call first. It may be empty.
#[derive(Default)]
pub struct FrontOperator<'a> {
    pub plans: Vec<OperatorPlan<'a>>,
    /// A line for each algorithm.
    pub titles: Vec<String>,
}

/// A Plan in the form that the generated code runs. It is out of place.
#[derive(Clone)]
pub struct OperatorPlan<'a> {
    pub proved: ProvedForm,
    pub scope: &'a Scope,
    pub in_place: InPlaceMode,
    pub signature: &'static Signature,
}

/// How a rank serves a call in place with an out-of-place Plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InPlaceMode {
    /// It does not.
    Never,
    /// With the same steps, except that it skips copies onto themselves and fuses each
    /// [`fusable_copy`](hcclang_transform::placement::fusable_copy) with its reduction.
    Direct,
    /// With the same steps and further local flags, so that no input is overwritten before it is read.
    Guarded,
    /// It first copies the input that the output covers to scratch, and reads it there.
    Staged,
}

impl<'a> ScheduledOperator<'a> {
    pub fn new(plans: Vec<OperatorPlan<'a>>, warnings: Vec<String>) -> Self {
        Self { plans, warnings, front: FrontOperator::default() }
    }

    /// Whether any of its collectives is a V variant.
    pub fn has_varied_counts(&self) -> bool {
        self.plans.iter().any(|one| one.proved.plan().collective.kind().is_varied())
    }
}

impl OperatorPlan<'_> {
    /// The root, or 0 if the collective has none.
    pub fn root(&self) -> Rank {
        self.proved.plan().collective.root().unwrap_or(0)
    }

    /// Whether `next` is the same algorithm for the next root, so that the two can share tables.
    pub fn shares_tables_with(&self, next: &Self) -> bool {
        let (a, b) = (self.proved.plan(), next.proved.plan());
        self.root() + 1 == next.root()
            && (self.signature, self.scope) == (next.signature, next.scope)
            && (&a.name, a.grain, a.ranks.len()) == (&b.name, b.grain, b.ranks.len())
    }
}

pub fn not_legalized(Plan { name, .. }: &Plan, target: Target) -> Error {
    Error::Refused(format!(
        "{name:?} must first be compiled for target {target}, and for every count"
    ))
}

/// Gives a Plan's form out of place and, if asked, how that serves calls in place.
type Placer<'a, P> = &'a (dyn Fn(&P, bool) -> Result<(P, InPlaceMode), Error> + Sync);

/// As [`place_forms`], for an engine that takes only plain Plans.
pub fn place_all<'a>(
    request: &Request<'a>,
    target: Target,
    is_legal: fn(&Proved) -> bool,
    place: Placer<Proved>,
) -> Result<Vec<OperatorPlan<'a>>, Error> {
    place_forms(request, target, |form| form.plain().is_some_and(is_legal), &|form, in_place| {
        let (proved, mode) = place(form.plain().expect("a legal Plan is plain"), in_place)?;
        Ok((proved.into(), mode))
    })
}

/// Schedules the request's Plans, on all cores.
pub fn place_forms<'a>(
    request: &Request<'a>,
    target: Target,
    is_legal: impl Fn(&ProvedForm) -> bool + Sync,
    place: Placer<ProvedForm>,
) -> Result<Vec<OperatorPlan<'a>>, Error> {
    if request.plans.is_empty() {
        return refuse("there is no Plan to generate an operator from");
    }
    let placed = parallel_map(request.plans, |(proved, scope)| {
        let (name, kind) = (&proved.plan().name, proved.plan().collective.kind());
        if !is_legal(proved) {
            return Err(not_legalized(proved.plan(), target));
        }
        if scope.round_bytes.is_some_and(|bytes| bytes < target.alignment) {
            let least = target.alignment;
            return refuse(format!("the round size of {name:?} is below the least, {least} bytes"));
        }
        // HcclBroadcast has only one buffer.
        place(proved, request.in_place || kind == CollectiveKind::Broadcast)
    });
    let scheduled = placed.into_iter().zip(request.plans).map(|(placed, (_, scope))| {
        let (proved, in_place) = placed?;
        let signature = Signature::of(proved.plan().collective.kind());
        Ok(OperatorPlan { proved, scope, in_place, signature })
    });
    scheduled.collect()
}

/// Keeps `HcclAlltoAllV` if every All2AllV Plan can run on a rank's own counts. If not, they all
/// become `HcclAlltoAllVC`, and this says why.
pub fn choose_all_to_all_v(
    all: &mut [OperatorPlan],
    symbol: Option<&str>,
    on_own_counts: impl Fn(&Proved) -> Result<Option<Proved>, Error>,
) -> Result<Option<String>, Error> {
    let mut plans =
        Vec::from_iter(all.iter_mut().filter(|one| *one.signature == Signature::ALL_TO_ALL_V));
    let is_named = |signature: &Signature| symbol == Some(&signature.standard_symbol());
    let (mut separated, mut obstacle) = (Vec::new(), None);
    for one in plans.iter().filter(|_| !is_named(&Signature::ALL_TO_ALL_VC)) {
        let name = &one.proved.plan().name;
        if one.scope.bytes != Scope::default().bytes {
            obstacle = Some(format!("{name:?} is chosen by size"));
        } else if let Some(proved) =
            on_own_counts(one.proved.plain().expect("a V variant has no symmetry"))?
        {
            separated.push(proved);
        } else {
            obstacle = Some(format!("in {name:?}, some ranks rely on a third"));
        }
    }
    if separated.len() == plans.len() {
        plans.iter_mut().zip(separated).for_each(|(one, proved)| one.proved = proved.into());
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
    Ok(Some(format!(
        "{cause}; the operator has the parameters of HcclAlltoAllVC, and a job that calls HcclAlltoAllV gets HCCL's own"
    )))
}

/// Whether an All2AllV has a rank handle a block that it neither sends nor receives.
pub fn relays(plan: &Plan) -> bool {
    let ranks = plan.collective.ranks();
    plan.transfers().any(|(rank, transfer)| {
        let ends = [transfer.piece.length / ranks, transfer.piece.length % ranks];
        !ends.contains(&rank) || transfer.places().any(|place| !ends.contains(&place.rank))
    })
}

/// The most blocks in any user buffer.
pub fn most_blocks(plan: &Plan) -> u32 {
    let collective = &plan.collective;
    let both = |rank| [Side::Input, Side::Output].map(|side| collective.blocks(rank, side));
    (0..collective.ranks()).flat_map(both).fold(1, u32::max)
}
