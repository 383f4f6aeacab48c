//! Fills in an operator's templates.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::mem::discriminant;

use hcclang_ir::Target;
use minijinja::value::Serde;
use minijinja::{Value, context};
use rustc_hash::FxBuildHasher;

use super::cluster::check_distinguishable;
use super::exports::{ExportedFunction, one_plan_per_function};
use super::operator::{OperatorPlan, ScheduledOperator, most_blocks};
use super::symbol::check_symbol;
use super::tables::PlanTables;
use super::templates::{COMMON, EngineTemplates, TOOLS, Template, TemplateSet, all_templates};
use crate::error::Error;
use crate::project::{FileKind, Frame, Project, Request, STAMP};

/// The files that a [part](Frame::Part) leaves to the project around it.
const OUTSIDE_A_PART: [&str; 5] =
    ["CMakeLists.txt", "README.md", "build.sh", "include/hccl.h", "op_host/CMakeLists.txt"];

/// The counts that the test program tries by default: some awkward ones, and one for each Plan that
/// has as many ranks as the first. Only the first Plan's count may be large.
fn test_counts(plans: &[OperatorPlan]) -> Vec<u64> {
    const AWKWARD: [u64; 4] = [1, 7, 1009, 65_537];
    const MOST_BYTES: u64 = 64 << 20;
    let ranks = |one: &OperatorPlan| one.proved.plan().collective.ranks();
    let served = plans.iter().filter(|one| ranks(one) == ranks(&plans[0])).map(|one| {
        let (row, bytes) = (4 * u64::from(most_blocks(one.proved.plan())), &one.scope.bytes);
        (1009.min(bytes.end() / row).max(bytes.start().div_ceil(row) | 1), row)
    });
    let fitting =
        served.enumerate().filter(|&(nth, (count, row))| nth == 0 || count <= MOST_BYTES / row);
    BTreeSet::from_iter(fitting.map(|(_, (count, _))| count).chain(AWKWARD)).into_iter().collect()
}

/// `engine_context` has the values that only the engine's own templates use.
pub fn render(
    request: &Request,
    operator: ScheduledOperator,
    tables: &[PlanTables],
    engine: &'static EngineTemplates,
    engine_context: Value,
) -> Result<Project, Error> {
    let varied = operator.has_varied_counts();
    let symmetric = operator.plans.iter().any(|one| one.proved.symmetric().is_some());
    let plans = [&operator.front.plans[..], &operator.plans].concat();
    let exported = one_plan_per_function(&plans)?;
    request.symbol.map_or(Ok(()), |symbol| check_symbol(symbol, &exported, engine))?;
    let entries = exported.iter().map(|one| ExportedFunction::new(one, request.symbol, &operator));
    let entries = Vec::from_iter(entries);
    let stem = if let [one] = exported[..] { one.signature.stem } else { "collectives" };

    let Target { alignment, transfer_bytes, .. } = operator.plans[0].proved.plan().target;
    let (ranks, root) = (plans[0].proved.plan().collective.ranks(), plans[0].root());
    let ScheduledOperator { mut warnings, front, .. } = operator;
    if request.frame != Frame::Part {
        warnings.extend(check_distinguishable(&plans)?);
    }
    let mut titles =
        Vec::from_iter(front.titles.iter().map(|title| format!("{title}; on the AIV")));
    titles.extend(tables.iter().map(|tables| tables.title.clone()));
    let content = (
        tables,
        Vec::from_iter(all_templates(engine)),
        discriminant(&request.frame),
        request.accumulate,
    );
    let tag = format!("hcclang_{:016x}", FxBuildHasher.hash_one(content));
    let context = context! {
        stamp => STAMP,
        in_template => request.frame == Frame::Template,
        in_project => request.frame == Frame::Project,
        in_part => request.frame == Frame::Part,
        front => !front.plans.is_empty(),
        space => engine.namespace,
        titles => &titles,
        varied,
        symmetric,
        tag => &tag,
        alignment,
        transfer_bytes,
        plans => Value::from(Serde(tables)),
        entries => Value::from(Serde(&entries)),
        stem,
        test => context! { counts => test_counts(&plans), ranks, root },
        ..engine_context
    };
    let groups = [COMMON.entrant, engine.entrant, COMMON.library, engine.library, TOOLS];
    let wanted = match request.frame {
        Frame::Template => &groups[..2],
        Frame::Plugin { .. } | Frame::Part => &groups[..4],
        Frame::Project => &groups,
    };
    let templates = TemplateSet::new(engine, &[])?;
    let mut files = Vec::new();
    let is_wanted =
        |it: &&Template| request.frame != Frame::Part || !OUTSIDE_A_PART.contains(&it.path);
    for template in wanted.iter().copied().flatten().filter(is_wanted) {
        let mut file = templates.fill(template, &context)?;
        if file.kind == FileKind::HostSource {
            file.path = format!("op_host/{stem}.cc");
        }
        files.push(file);
    }
    Ok(Project {
        files,
        symbols: entries.into_iter().map(|entry| entry.symbol).collect(),
        plans: titles,
        tag,
        warnings,
    })
}
