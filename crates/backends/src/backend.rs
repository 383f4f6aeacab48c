//! What an engine must provide.

use hcclang_check::Proved;
use hcclang_ir::{Interrupt, Plan, Program, Target};
use hcclang_topology::Topology;

use crate::common::operator::ScheduledOperator;
use crate::common::templates::EngineTemplates;
use crate::error::Error;
use crate::project::{Project, Request};

/// Generates operators for one engine. [`legalize`](crate::legalize()) and
/// [`generate`](crate::generate) run its stages.
pub trait Backend: Sync {
    /// What its Plans are compiled for.
    fn target(&self) -> Target;

    /// Stage 1. `None` if an operator can run the Plan as it is. Otherwise a Program with the Plan's
    /// transfers, to compile for [`target`](Self::target) and ask about again.
    ///
    /// `unchecked` is a cluster on which the Plan has not been proved. It counts only on an engine
    /// whose Plans depend on the kinds of link, where compiling again can help.
    fn legalize(
        &self,
        proved: &Proved,
        unchecked: Option<&Topology>,
        interrupt: &Interrupt,
    ) -> Result<Option<Program>, Error>;

    /// Stage 2. Decides how each legal Plan runs: its final steps, how it serves calls in place, and
    /// which function exports it.
    fn schedule<'a>(
        &self,
        request: &Request<'a>,
        interrupt: &Interrupt,
    ) -> Result<ScheduledOperator<'a>, Error>;

    /// Stage 3. Writes the steps as tables, and fills in the templates.
    fn emit(
        &self,
        request: &Request,
        operator: ScheduledOperator,
        interrupt: &Interrupt,
    ) -> Result<Project, Error>;

    /// The templates in its folder.
    fn templates(&self) -> &'static EngineTemplates;

    /// How to recognize a copy of the competition's template for this engine, if there is one.
    fn competition_template(&self) -> Option<CompetitionTemplate>;

    /// Whether a Plan in place can be legal. If not, an algorithm in place is shipped and timed as a
    /// Plan out of place, and the time of a call in place is not exact.
    fn keeps_plans_in_place(&self) -> bool;

    /// The steps that a call runs, for a legal Plan. They differ from the Plan's own only if that is
    /// in place.
    fn called_in_place(&self, proved: &Proved, interrupt: &Interrupt) -> Result<Proved, Error>;

    /// Refuses a legal Plan if the cluster cannot give it its channels, for a reason that the proof
    /// on that cluster does not cover.
    fn check_channels(&self, plan: &Plan, topology: &Topology) -> Result<(), Error>;
}

/// The competition's template for one engine. Paths start at its folder.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CompetitionTemplate {
    /// Files that every copy has. The first is in no other engine's template.
    pub marks: &'static [&'static str],
    /// The C++ sources in `op_host` that are not the [operator's own](crate::FileKind::HostSource).
    pub host_helpers: &'static [&'static str],
}
