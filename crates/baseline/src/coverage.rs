//! The calls for which a modelled algorithm's tasks would not be HCCL's.

use hcclang_ir::{Action, CollectiveKind, Engine, SymmetricPlan, ccu};
use hcclang_topology::Topology;

use crate::select::{Selection, UNREGISTERED, reduces_in_software};
use crate::shape::ClusterShape;
use crate::{HcclCall, ModelError, not_covered};

/// The largest cluster on which the CCU's algorithms have been compared with recordings. On larger
/// ones, HCCL may run out of the CCU's resources, and fall back to the AICPU.
const COMPARED_CCU_RANKS: u32 = 128;

pub fn require_covered(
    call: &HcclCall,
    shape: &ClusterShape,
    selection: Selection,
) -> Result<(), ModelError> {
    let (collective, sizes, name) = (call.collective, call.sizes, selection.algorithm);
    require_data(call)?;
    if let Some(cause) = cause_of_failure(call.topology, shape, name) {
        not_covered!("HCCL picks {name}, and fails because {cause}");
    }
    if name == "CcuSchedReduceScatterVSoleMesh" && sizes.lengths.contains(&0) {
        not_covered!("HCCL picks {name}, and fails because it gets no token for an empty output");
    }
    if reduces_in_software(call) {
        not_covered!(
            "HCCL reduces products and 64-bit types on the AICPU's own cores, whose time is not modelled"
        );
    }
    if collective.in_place()
        && (collective.kind() == CollectiveKind::Scatter || name == "CcuSchedReduceSoleNHR")
    {
        not_covered!("{name} is not modelled in place");
    }
    if selection.engine == Engine::Ccu && shape.ranks > COMPARED_CCU_RANKS {
        not_covered!("{name} is not modelled for more than {COMPARED_CCU_RANKS} ranks");
    }
    let has_large_server = call.topology.servers().iter().any(|it| it.len() > ccu::FOLD_SOURCES);
    if selection.engine == Engine::Ccu && has_large_server {
        not_covered!("{name} is not modelled for servers of more than {} ranks", ccu::FOLD_SOURCES);
    }
    Ok(())
}

/// Fails for a call that no engine runs.
pub fn require_data(call: &HcclCall) -> Result<(), ModelError> {
    let (collective, sizes) = (call.collective, call.sizes);
    if sizes.element_bytes != call.dtype.bytes() as u64 {
        not_covered!("the sizes are not of {} elements", call.dtype);
    }
    if sizes.lengths.iter().all(|&length| length == 0) {
        not_covered!("the call moves no data");
    }
    if collective.in_place() && collective.kind() == CollectiveKind::All2All {
        not_covered!("HCCL refuses an All2All in place");
    }
    Ok(())
}

/// Why HCCL returns an error for the algorithm that it has picked, if it does.
fn cause_of_failure(topology: &Topology, shape: &ClusterShape, name: &str) -> Option<&'static str> {
    let has_one_die = |server: &Vec<_>| {
        let die_to = |peer| topology.die(server[0], peer, None);
        let stranger = (server[server.len() - 1] + 1) % shape.ranks;
        server.get(1).is_none_or(|&neighbour| die_to(neighbour) == die_to(stranger))
    };
    let needs_two_dies = name.ends_with("SoleMeshMultiLink") || name.ends_with("2Die");
    Some(match () {
        _ if shape.needs_roce => "it has no channel over RoCE",
        _ if name == UNREGISTERED => "it has no algorithm of that name",
        _ if name.ends_with("NHRNHR") && !shape.is_symmetric => {
            "the servers or the pods differ in size"
        }
        _ if needs_two_dies && topology.servers().iter().any(has_one_die) => {
            "a rank has links on only one die"
        }
        _ => return None,
    })
}

/// Fails if the cluster lacks a path that a transfer needs.
pub fn require_paths(plan: &SymmetricPlan, topology: &Topology) -> Result<(), ModelError> {
    let mut last = None;
    for (rank, step) in plan.steps() {
        let Action::Transfer(transfer) = &step.action else { continue };
        let Some(peer) = transfer.peer(rank) else { continue };
        let ends = Some((rank, peer, transfer.layer));
        if std::mem::replace(&mut last, ends) != ends
            && let Err(cause) = topology.route(rank, peer, transfer.layer)
        {
            not_covered!("HCCL picks {}, and fails because {cause}", plan.base.name);
        }
    }
    Ok(())
}
