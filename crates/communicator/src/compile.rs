//! From the algorithm that a call names to the proved Plan that it runs.

use hcclang_algorithms::{BuildRequest, HostProtocol};
use hcclang_check::Proved;
use hcclang_ir::{Collective, Interrupt, Program, Target};
use hcclang_plugins::Placement;
use hcclang_runtime::Error;
use hcclang_transform::{ProofError, compile_and_prove, prove};

use crate::algorithm::{Algorithm, AlgorithmOrigin, require_same};
use crate::error::usage;

/// Below this many bytes in a rank's larger buffer, copying through scratch beats addressing
/// windows, which takes one more exchange.
const WINDOW_BYTES: u64 = 4 << 10;
/// Up to this many bytes from all peers on_all_ranks, it is faster that each rank reduces everything.
const ONE_SHOT_BYTES: u64 = 16 << 10;

/// All that tells the Plans of one algorithm and one collective apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct PlanVariant {
    target: Target,
    /// Only a default algorithm depends on it.
    protocol: Option<HostProtocol>,
}

/// The protocol for a call whose larger buffer has this many bytes.
pub fn host_protocol(
    algorithm: Option<&Algorithm>,
    ranks: u32,
    bytes: u64,
    in_windows: bool,
) -> HostProtocol {
    let windows = in_windows && bytes >= WINDOW_BYTES;
    match algorithm.map(|algorithm| &*algorithm.source) {
        None => HostProtocol {
            windows,
            two_shot: windows || bytes.saturating_mul(u64::from(ranks - 1)) > ONE_SHOT_BYTES,
        },
        Some(AlgorithmOrigin::Plan(_) | AlgorithmOrigin::LimitedPlan(..)) => {
            HostProtocol { windows: false, two_shot: false }
        }
        Some(_) => HostProtocol { windows, two_shot: false },
    }
}

impl PlanVariant {
    /// A message can use any buffer, so only a peer on the same host needs a copy in scratch. The
    /// default algorithm for several hosts makes those copies itself.
    pub fn new(algorithm: Option<&Algorithm>, hosts: &[u32], protocol: HostProtocol) -> Self {
        let is_default =
            algorithm.is_none_or(|it| matches!(*it.source, AlgorithmOrigin::Default(_)));
        let host_count = hosts.iter().max().map_or(1, |last| *last as usize + 1);
        let is_direct = host_count > 1 && (is_default || host_count == hosts.len());
        let target = if protocol.windows || is_direct { Target::CPU_WINDOW } else { Target::CPU };
        Self { target, protocol: is_default.then_some(protocol) }
    }
}

/// The proved Plan for a collective. It may differ from the collective in being in place or not.
pub fn proved_plan(
    algorithm: Option<&Algorithm>,
    collective: &Collective,
    PlanVariant { target, protocol }: PlanVariant,
    (hosts, placement): (&[u32], &Placement),
    interrupt: &Interrupt,
) -> Result<Proved, Error> {
    if let Some(selected) = algorithm.and_then(|it| it.selected_plan.as_ref())
        && (selected.plan().target, &selected.plan().collective) == (target, collective)
    {
        return Ok(selected.clone());
    }
    match algorithm.map(|algorithm| &*algorithm.source) {
        Some(AlgorithmOrigin::Plan(proved)) => Ok(proved.clone()),
        Some(AlgorithmOrigin::LimitedPlan(bundle, plan)) => prove(plan.clone(), None, interrupt)
            .map_err(|error| usage(format_args!("Bundle {bundle:?}: {error}"))),
        Some(AlgorithmOrigin::Bundle(..)) => unreachable!("an entry was chosen before"),
        Some(AlgorithmOrigin::Program(program, topology)) => {
            // A cluster is given by the caller, and the checker relies on its size.
            let ranks = collective.ranks();
            if let Some(other) = topology.as_ref().filter(|topology| topology.ranks() != ranks) {
                let (name, its_ranks) = (other.name(), other.ranks());
                return Err(usage(format_args!(
                    "{name} has {its_ranks} ranks, and the job {ranks}"
                )));
            }
            compile_and_prove(program, target, topology.as_deref(), interrupt).map_err(|error| {
                match error {
                    ProofError::Faults { plan, faults, .. } => Error::WrongProgram { plan, faults },
                    error => not_proved(program, error),
                }
            })
        }
        Some(AlgorithmOrigin::Library(name)) => {
            library_plan(name, collective, target, placement, interrupt)?
                .map_err(|missing_path| usage(format_args!("algorithm {name:?}: {missing_path}")))
        }
        None | Some(AlgorithmOrigin::Default(_)) => {
            let protocol = protocol.expect("the variant of a default has a protocol");
            let program =
                hcclang_algorithms::build_default(collective.clone(), hosts, protocol, interrupt)
                    .map_err(usage)?;
            compile_and_prove(&program, target, None, interrupt)
                .map_err(|error| not_proved(&program, error))
        }
    }
}

/// The Plan of a library algorithm. The inner error names a path that the cluster lacks.
pub fn library_plan(
    name: &str,
    collective: &Collective,
    target: Target,
    placement: &Placement,
    interrupt: &Interrupt,
) -> Result<Result<Proved, String>, Error> {
    let (ranks, root, in_place) = (collective.ranks(), collective.root(), collective.in_place());
    let (topology, flat) = (placement.whole.as_ref(), BuildRequest::new(ranks));
    let request = BuildRequest { root: root.unwrap_or(0), in_place, topology, ..flat };
    let program = hcclang_algorithms::build(name, &request, interrupt).map_err(usage)?;
    require_same(name, program.collective(), collective.kind(), ranks, root)?;
    // The links of a cluster that only stands for the job's hosts are made up.
    let topology = topology.filter(|_| !placement.is_assumed());
    match compile_and_prove(&program, target, topology, interrupt) {
        // The ranks may be only a part of the cluster, which the proof does not cover.
        Ok(proved) if topology.is_none() => {
            Ok(placement.check_paths(proved.plan()).map(|()| proved))
        }
        Ok(proved) => Ok(Ok(proved)),
        Err(error) => {
            if let ProofError::Faults { plan, on_cluster: true, .. } = &error
                && let Err(missing_path) = placement.check_paths(plan)
            {
                return Ok(Err(missing_path));
            }
            Err(not_proved(&program, error))
        }
    }
}

fn not_proved(program: &Program, error: ProofError) -> Error {
    match error {
        ProofError::Program(_) => usage(error),
        _ => usage(format_args!("algorithm {:?} is not proved: {error}", program.name())),
    }
}
