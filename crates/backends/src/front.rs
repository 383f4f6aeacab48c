//! One library for two engines: the AIV, and another for the calls that the AIV's Plans leave.

use hcclang_check::ProvedForm;
use hcclang_ir::{Engine, Interrupt, Scope};

use crate::aiv::AivBackend;
use crate::backend::Backend;
use crate::common::operator::FrontOperator;
use crate::error::{Error, refuse};
use crate::project::{File, Frame, Project, Request};

/// The folder of the AIV's files.
pub const FOLDER: &str = "op_aiv";

/// Schedules and emits an operator. Plans for the AIV among those of another back end become an
/// operator of their own in the same library, which is offered each call first.
pub fn emit(
    backend: &dyn Backend,
    request: &Request,
    interrupt: &Interrupt,
) -> Result<Project, Error> {
    let is_front = |(proved, _): &(ProvedForm, Scope)| {
        proved.plan().target.engine == Engine::Aiv && backend.target().engine != Engine::Aiv
    };
    let (front, rest): (Vec<_>, Vec<_>) = request.plans.iter().cloned().partition(is_front);
    if front.is_empty() {
        return backend.emit(request, backend.schedule(request, interrupt)?, interrupt);
    }
    for (nth, later) in request.plans.iter().enumerate().filter(|(_, it)| is_front(it)) {
        let mut earlier = request.plans[..nth].iter().filter(|it| !is_front(it));
        if let Some((hiding, _)) = earlier.find(|it| share_calls(it, later)) {
            return refuse(format!(
                "{:?} precedes {:?} and serves some of the same calls, but an operator tries its AIV Plans first; give them separate sizes, or put the AIV's first",
                hiding.plan().name,
                later.0.plan().name
            ));
        }
    }

    let for_front = Request { plans: &front, frame: Frame::Part, ..*request };
    let scheduled = AivBackend.schedule(&for_front, interrupt)?;
    let plans = scheduled.plans.clone();
    let part = AivBackend.emit(&for_front, scheduled, interrupt)?;

    let for_rest = Request { plans: &rest, ..*request };
    let mut scheduled = backend.schedule(&for_rest, interrupt)?;
    scheduled.front = FrontOperator { plans, titles: part.plans };
    let mut project = backend.emit(&for_rest, scheduled, interrupt)?;
    project.warnings.extend(part.warnings);
    project.files.extend(part.files.into_iter().map(|file| {
        let name = file.path.rsplit('/').next().unwrap_or_default();
        File { path: format!("{FOLDER}/{name}"), ..file }
    }));
    Ok(project)
}

fn share_calls((a, of_a): &(ProvedForm, Scope), (b, of_b): &(ProvedForm, Scope)) -> bool {
    let (a, b) = (&a.plan().collective, &b.plan().collective);
    let clusters = of_a.cluster.as_ref().zip(of_b.cluster.as_ref());
    (a.kind(), a.ranks(), a.root()) == (b.kind(), b.ranks(), b.root())
        && clusters.is_none_or(|(a, b)| a.shape() == b.shape())
        && of_a.bytes.start() <= of_b.bytes.end()
        && of_b.bytes.start() <= of_a.bytes.end()
}
