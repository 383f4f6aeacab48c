//! What `hccl` builds: the algorithm that HCCL picks for a call. `docs/library.md` has the rules,
//! with their sources.

mod a2;
mod a3;
mod ascend950;

use hcclang_baseline::{AivSelection, HcclCall, ModelError, select_aiv};
use hcclang_ir::{
    CallSizes, Collective, CollectiveKind as Kind, DataType, ExpansionMode, Operator,
};
use hcclang_topology::{Chip, Topology};

use crate::cluster::MemberCluster;
use crate::design::Recipe;
use crate::family::Family;
use crate::pattern::Pattern;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
/// The default of `HCCL_BUFFSIZE`.
const HCCL_BUFFER: u64 = 200 * MIB;

/// What HCCL picks for a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct HcclChoice {
    /// HCCL's own name for it, such as `AllReduceMeshExecutor` or `AicpuAllReduceSoleNHR`. `None`
    /// if we know of no rule for the call.
    pub algorithm: Option<&'static str>,
    /// A clause that says why the Program is our guess. `None` if the Program sends the data along
    /// the routes of HCCL's algorithm.
    pub guess: Option<&'static str>,
}

/// HCCL's choice, and how to build it.
pub struct Selection {
    pub choice: HcclChoice,
    pub recipe: Recipe,
}

impl Selection {
    fn new(algorithm: &'static str, recipe: impl Into<Recipe>) -> Self {
        let choice = HcclChoice { algorithm: Some(algorithm), guess: None };
        Self { choice, recipe: recipe.into() }
    }

    /// Our own choice, for a call that HCCL's rules do not cover.
    fn ours(recipe: impl Into<Recipe>, why: &'static str) -> Self {
        Self { choice: HcclChoice { algorithm: None, guess: Some(why) }, recipe: recipe.into() }
    }

    fn guessed(mut self, why: &'static str) -> Self {
        self.choice.guess = Some(why);
        self
    }
}

/// What the selector knows of a call.
#[derive(Debug, Clone, Copy)]
pub struct SelectorCall {
    /// The size of a rank's larger buffer.
    pub bytes: Option<u64>,
    pub dtype: DataType,
    pub op: Operator,
    pub in_place: bool,
    pub mode: Option<ExpansionMode>,
}

impl SelectorCall {
    /// The defaults for a call about which nothing is known.
    pub const UNKNOWN: Self =
        Self { bytes: None, dtype: DataType::Fp32, op: Operator::Sum, in_place: false, mode: None };

    fn bytes(self) -> u64 {
        self.bytes.unwrap_or(64 * MIB)
    }

    /// What one of HCCL's selectors answers for this call, if it covers it.
    fn ask_hccl<T>(
        self,
        kind: Kind,
        topology: &Topology,
        selector: impl Fn(&HcclCall) -> Result<T, ModelError>,
    ) -> Option<T> {
        let Self { dtype, op, in_place, .. } = self;
        let mode = self.mode.unwrap_or(ExpansionMode::Aicpu);
        let collective = &Collective::new(kind, topology.ranks(), 0, in_place).ok()?;
        let is_one_block = matches!(kind, Kind::AllReduce | Kind::Broadcast | Kind::Reduce);
        let blocks = if is_one_block { 1 } else { topology.ranks().into() };
        let element = dtype.bytes() as u64;
        let sizes =
            &CallSizes::uniform(collective, self.bytes().div_ceil(blocks * element), element);
        selector(&HcclCall { collective, sizes, dtype, op, topology, mode }).ok()
    }

    /// Whether the transfer engines of an A2 or an A3 can do the reduction.
    fn reduces_inline(self) -> bool {
        use DataType::{Bf16, Fp16, Fp32, Int8, Int16, Int32};
        self.op != Operator::Prod && matches!(self.dtype, Int8 | Int16 | Int32 | Fp16 | Bf16 | Fp32)
    }
}

pub fn select(kind: Kind, cluster: &MemberCluster, call: SelectorCall) -> Selection {
    if cluster.size() == 1 {
        return Selection::ours(Family::Mesh, "one rank only copies its data");
    }
    if kind == Kind::Gather {
        let scatter = select(Kind::Scatter, cluster, call);
        return Selection::ours(scatter.recipe, "HCCL has no Gather");
    }
    if cluster.mesh_2d().is_some() {
        return Selection::ours(Family::Mesh2d, "HCCL has no rule for a 2D mesh");
    }
    if cluster.is_sparse() && !is_all_to_all(kind) {
        return Selection::ours(Family::Ring, "HCCL has no rule for a cluster with missing links");
    }
    if call.mode == Some(ExpansionMode::Aiv) {
        let on_aicpu = SelectorCall { mode: Some(ExpansionMode::Aicpu), ..call };
        return on_vector_cores(kind, cluster, call)
            .unwrap_or_else(|| select(kind, cluster, on_aicpu));
    }
    match cluster.chip() {
        Chip::A2 => a2::select(kind, cluster, call),
        Chip::A3 => a3::select(kind, cluster, call),
        Chip::Ascend910 => {
            Selection::ours(on_910(kind, cluster), "HCCL's rules for the 910 are not applied")
        }
        Chip::Ascend950 | Chip::Other => ascend950::select(kind, cluster, call),
    }
}

/// HCCL's choice in its AIV mode, unless it falls back to the AICPU. All its kernels use direct paths.
fn on_vector_cores(kind: Kind, cluster: &MemberCluster, call: SelectorCall) -> Option<Selection> {
    let preset = cluster.is_full_mesh_by_default().then(|| cluster.as_950_preset()).flatten();
    let topology = cluster.whole_topology().or(preset.as_ref())?;
    let AivSelection { algorithm, is_one_shot } = call.ask_hccl(kind, topology, select_aiv)??;
    Some(Selection::new(
        algorithm,
        match kind {
            Kind::AllReduce if is_one_shot => Family::MeshOneShot,
            _ if is_one_shot => Family::Star,
            _ => Family::Mesh,
        },
    ))
}

fn on_910(kind: Kind, cluster: &MemberCluster) -> Family {
    match cluster.servers().len() {
        _ if cluster.two_levels().sizes()[0] == cluster.size() => Family::Mesh,
        _ if is_all_to_all(kind) => Family::Pairwise,
        1 => Family::Ring,
        servers if servers.is_power_of_two() => Family::SequenceRhd,
        _ => Family::SequenceRing,
    }
}

fn is_all_to_all(kind: Kind) -> bool {
    matches!(kind, Kind::All2All | Kind::All2AllV)
}

/// The pattern between the servers of an A2 or an A3, unless an operator chooses its own: a ring
/// for 3, 5, 6 or 7 of them, else `logarithmic`.
fn default_between(servers: usize, logarithmic: Pattern) -> Pattern {
    if servers >= 8 || servers.is_power_of_two() { logarithmic } else { Pattern::Ring }
}
