//! Several calls and compute phases that share one cluster.

use hcclang_ir::{CallSizes, Interrupt, Plan, Rank, SymmetricPlan};
use hcclang_topology::{LinkId, Sensitivity, Topology};

use super::simulation::{self, Detail};
use super::{CriticalPath, LinkUse, PredictError, TimelineSpan, WorkloadError};

/// A Plan in either form. It must be well formed, but need not be proved.
#[derive(Debug, Clone, Copy)]
pub enum PlanRef<'a> {
    /// It lists every rank.
    Plain(&'a Plan),
    /// It lists one rank of each orbit.
    Symmetric(&'a SymmetricPlan),
}

impl<'a> From<&'a Plan> for PlanRef<'a> {
    fn from(plan: &'a Plan) -> Self {
        Self::Plain(plan)
    }
}

impl<'a> From<&'a SymmetricPlan> for PlanRef<'a> {
    fn from(plan: &'a SymmetricPlan) -> Self {
        Self::Symmetric(plan)
    }
}

impl<'a> PlanRef<'a> {
    /// The Plan of the ranks that are listed.
    pub fn base(self) -> &'a Plan {
        match self {
            Self::Plain(plan) => plan,
            Self::Symmetric(plan) => &plan.base,
        }
    }
}

/// What an item of a workload does.
#[derive(Debug, Clone, Copy)]
pub enum Work<'a> {
    /// One call on each group.
    Call {
        /// The algorithm. Items that refer to the same Plan, with equal sizes, share its tables.
        plan: PlanRef<'a>,
        /// The sizes of each group's call.
        sizes: &'a CallSizes,
    },
    /// Work that uses neither links nor the memory's bandwidth.
    Compute {
        /// How long it takes on each rank.
        seconds: f64,
    },
}

/// A call or a compute phase, and where and when it runs.
#[derive(Debug, Clone)]
pub struct WorkItem<'a> {
    /// What it does.
    pub work: Work<'a>,
    /// It runs on all of these at once. They are disjoint, and each lists the cluster's rank for
    /// each rank of the Plan.
    pub groups: &'a [Vec<Rank>],
    /// Indices of earlier items. On each rank it starts when those that include the rank have ended
    /// on that rank. Nothing else orders items.
    pub after: Vec<usize>,
}

/// The predicted run of one item. Times are in seconds from the start of the workload.
#[derive(Debug, Clone, PartialEq)]
pub struct ItemRun {
    /// When its first rank starts.
    pub start: f64,
    /// When its last rank is done.
    pub end: f64,
    /// How often a call's Plan runs; 0 for a compute phase.
    pub rounds: u64,
    /// The start, before any launch, and the end on each rank of each group in turn.
    pub ranks: Vec<[f64; 2]>,
    /// The links that it uses, ascending, each with its bytes.
    pub links: Vec<(LinkId, u64)>,
    /// The link that limited its transfers for the longest time.
    pub bottleneck: Option<LinkId>,
}

/// The predicted run of a workload.
#[derive(Debug, Clone, PartialEq)]
pub struct WorkloadRun {
    /// When the last item is done.
    pub time: f64,
    /// One for each item.
    pub items: Vec<ItemRun>,
    /// The chain of steps that sets `time`.
    pub critical_path: CriticalPath,
    /// One for each of the topology's links, in their order.
    pub links: Vec<LinkUse>,
    /// How `time` depends on the cluster's figures.
    pub sensitivity: Sensitivity,
    /// As that of [one call](super::PredictedRun::timeline), with the compute phases too.
    pub timeline: Vec<TimelineSpan>,
}

/// Predicts calls and compute phases that share the cluster's links and memories. A workload of one
/// call takes exactly the time that [`time_of`](super::time_of) gives.
pub fn predict_workload(
    items: &[WorkItem],
    topology: &Topology,
    timeline: bool,
    interrupt: &Interrupt,
) -> Result<WorkloadRun, WorkloadError> {
    validate(items, topology)?;
    let detail = Detail { path: true, timeline, items: true };
    let result = simulation::simulate(items, topology, detail, interrupt)?;
    Ok(WorkloadRun {
        time: result.time,
        links: result.link_uses(topology, result.time),
        sensitivity: result.sensitivity(),
        items: result.items,
        critical_path: result.critical_path,
        timeline: result.timeline,
    })
}

/// The items of [`predict_workload`] alone, which takes less time and memory.
pub fn time_workload(
    items: &[WorkItem],
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<Vec<ItemRun>, WorkloadError> {
    validate(items, topology)?;
    let detail = Detail { path: false, timeline: false, items: true };
    Ok(simulation::simulate(items, topology, detail, interrupt)?.items)
}

pub(super) fn validate(items: &[WorkItem], topology: &Topology) -> Result<(), WorkloadError> {
    let mut last_item_on = vec![usize::MAX; topology.ranks() as usize];
    for (index, WorkItem { work, groups, after }) in items.iter().enumerate() {
        let refuse = |cause: String| Err(PredictError::Refused(cause).in_item(index));
        if let Some(later) = after.iter().find(|&&other| other >= index) {
            return refuse(format!("item {index} waits for item {later}, which is not before it"));
        }
        match *work {
            Work::Compute { seconds } if !(0.0..f64::INFINITY).contains(&seconds) => {
                return refuse(format!("a compute phase cannot take {seconds} seconds"));
            }
            Work::Compute { .. } => {}
            Work::Call { plan, .. } => {
                let collective = &plan.base().collective;
                let sizes = groups.iter().map(Vec::len);
                if let Some(size) = sizes.into_iter().find(|&it| it != collective.ranks() as usize)
                {
                    return refuse(format!("this is {collective}, but a group has {size}"));
                }
            }
        }
        if groups.iter().all(Vec::is_empty) {
            return refuse(format!("item {index} runs on no rank"));
        }
        for &rank in groups.iter().flatten() {
            let Some(last) = last_item_on.get_mut(rank as usize) else {
                let (name, last) = (topology.name(), topology.ranks() - 1);
                return refuse(format!("{name} has no rank {rank}; its ranks are 0 to {last}"));
            };
            if std::mem::replace(last, index) == index {
                return refuse(format!("rank {rank} is listed twice in the groups of one item"));
            }
        }
    }
    Ok(())
}
