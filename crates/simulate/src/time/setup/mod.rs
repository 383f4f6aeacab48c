//! All that the event loop needs to know of a workload on a cluster, before its clock starts.

mod exclusive;
mod orbits;
mod placement;
mod resources;
mod used_links;

use hcclang_ir::{Binding, CallSizes, Interrupt, Rank};
use hcclang_topology::Topology;
use rustc_hash::FxHashMap;

use super::script::Script;
use super::{PlanRef, PredictError, Work, WorkItem, WorkloadError};
pub(super) use orbits::Orbits;
pub(super) use placement::{PlacedLeg, Placement, Seat};
pub(super) use resources::Resources;

/// The most rounds of one call.
const MAX_ROUNDS: u64 = 1 << 16;

/// The most steps that are simulated, in all rounds together. Each takes one bit.
const MAX_STEPS: u64 = 1 << 33;

/// The most steps of all ranks that a timeline shows.
const MAX_TIMELINE_STEPS: u64 = 1 << 26;

/// The distinct calls of a workload, each with its Plan bound to its sizes.
pub(super) struct BoundCalls<'a> {
    /// Each also has the first item that makes it.
    calls: Vec<(PlanRef<'a>, &'a CallSizes, Binding<'a>, usize)>,
    of_item: Vec<Option<usize>>,
}

impl<'a> BoundCalls<'a> {
    pub fn new(items: &[WorkItem<'a>]) -> Result<Self, WorkloadError> {
        let mut bound = Self { calls: Vec::new(), of_item: Vec::new() };
        for (index, item) in items.iter().enumerate() {
            let call = match item.work {
                Work::Call { plan, sizes } => Some(bound.bind(plan, sizes, index)),
                Work::Compute { .. } => None,
            };
            bound.of_item.push(call.transpose().map_err(|cause| cause.in_item(index))?);
        }
        Ok(bound)
    }

    fn bind(
        &mut self,
        plan: PlanRef<'a>,
        sizes: &'a CallSizes,
        item: usize,
    ) -> Result<usize, PredictError> {
        let sizes = plan.base().resolve_sizes(sizes);
        let mut known = self.calls.iter();
        if let Some(call) =
            known.position(|it| std::ptr::eq(it.0.base(), plan.base()) && it.1 == sizes)
        {
            return Ok(call);
        }
        let binding = match plan {
            PlanRef::Plain(plan) => Binding::new(plan, sizes),
            PlanRef::Symmetric(plan) => Binding::symmetric(plan, sizes),
        };
        let binding = binding.map_err(|cause| PredictError::Refused(cause.to_string()))?;
        let rounds = binding.rounds().size_hint().0 as u64;
        if rounds > MAX_ROUNDS {
            return Err(PredictError::Refused(format!(
                "this call takes {rounds} rounds; the limit for a prediction is {MAX_ROUNDS} rounds"
            )));
        }
        self.calls.push((plan, sizes, binding, item));
        Ok(self.calls.len() - 1)
    }
}

/// A script, or compute phases, and the groups that run it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Assignment<'a> {
    pub script: Option<usize>,
    pub groups: &'a [Vec<Rank>],
}

pub(super) struct Setup<'a> {
    pub items: &'a [WorkItem<'a>],
    pub topology: &'a Topology,
    pub scripts: Vec<Script<'a>>,
    pub resources: Resources<'a>,
    placements: Vec<Placement<'a>>,
    /// For each item: an index into `placements`.
    placement_of: Vec<usize>,
}

impl<'a> Setup<'a> {
    pub fn new(
        items: &'a [WorkItem<'a>],
        calls: &'a BoundCalls<'a>,
        topology: &'a Topology,
        has_timeline: bool,
        interrupt: &Interrupt,
    ) -> Result<Self, WorkloadError> {
        let mut scripts = Vec::new();
        for (plan, sizes, binding, item) in &calls.calls {
            let script = Script::new(*plan, sizes, binding, topology, interrupt);
            scripts.push(script.map_err(|cause| cause.in_item(*item))?);
        }
        let (mut assignments, mut numbers) = (Vec::new(), FxHashMap::default());
        let (mut placement_of, mut steps) = (Vec::new(), 0_u64);
        for (item, &script) in items.iter().zip(&calls.of_item) {
            let assignment = Assignment { script, groups: item.groups };
            placement_of.push(*numbers.entry(assignment).or_insert_with(|| {
                assignments.push(assignment);
                assignments.len() - 1
            }));
            if let Some(script) = script.map(|index| &scripts[index]) {
                let runs = script.symmetry.order() as u64 * item.groups.len() as u64;
                let rounds = u64::from(script.sizes.launches() * script.sizes.copies);
                steps = steps.saturating_add(script.steps().saturating_mul(runs * rounds));
            }
        }
        let orbits = Orbits::find(&assignments, &mut scripts, steps, topology);
        check_steps(steps, &orbits, has_timeline)
            .map_err(|cause| WorkloadError { item: None, cause })?;
        let (mut resources, mut placements) = (Resources::new(topology, orbits), Vec::new());
        for assignment in assignments {
            placements.push(Placement::new(assignment, &scripts, &mut resources, interrupt)?);
        }
        let mut setup = Self { items, topology, scripts, resources, placements, placement_of };
        exclusive::mark_exclusive_shapes(&mut setup);
        Ok(setup)
    }

    pub fn orbits(&self) -> &Orbits {
        &self.resources.orbits
    }

    #[inline]
    pub fn placement(&self, item: usize) -> &Placement<'a> {
        &self.placements[self.placement_of[item]]
    }

    /// An item's script, unless it is a compute phase.
    pub fn script(&self, item: usize) -> Option<&Script<'a>> {
        self.placement(item).assignment.script.map(|index| &self.scripts[index])
    }
}

fn check_steps(steps: u64, orbits: &Orbits, has_timeline: bool) -> Result<(), PredictError> {
    let simulated = steps / u64::from(orbits.ranks.order());
    let message = if has_timeline && steps > MAX_TIMELINE_STEPS {
        format!(
            "this takes {steps} steps in all rounds; the limit for a timeline is {MAX_TIMELINE_STEPS}"
        )
    } else if simulated > MAX_STEPS {
        format!(
            "this takes {simulated} steps in all rounds, on the ranks that differ; the limit for a prediction is {MAX_STEPS}"
        )
    } else {
        return Ok(());
    };
    Err(PredictError::Refused(message))
}
