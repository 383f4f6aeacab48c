//! The checker, judged by a search of all interleavings and by Plans with known faults.

mod channels;
mod damage;
mod known;
mod launches;
mod long_paths;
mod oracle;
#[path = "../../../compile/tests/compile/random.rs"]
#[allow(dead_code, reason = "shared with the compiler's tests")]
mod random;
mod symmetric;

use std::sync::Arc;

use hcclang_check::{CheckError, ProofReport, check};
use hcclang_ir::{Action, Fault, Flag, FlagKind, Interrupt, Plan, Rank, Step};

fn judge(plan: &Plan) -> Result<ProofReport, Vec<Fault>> {
    match check(Arc::new(plan.clone()), &Interrupt::default()) {
        Ok(proved) => Ok(proved.report().clone()),
        Err(CheckError::Faults(faults)) => Err(faults),
        Err(error) => panic!("{error}"),
    }
}

fn signal(peer: Rank, index: u32) -> Step {
    Step { action: Action::Signal(Flag { peer, kind: FlagKind::Plain, index }), source: None }
}

fn wait(peer: Rank, index: u32) -> Step {
    Step { action: Action::Wait(Flag { peer, kind: FlagKind::Plain, index }), source: None }
}
