//! An operator in HCCL's own plugin format: one implementation, and a selector for each collective.

use hcclang_check::ProvedForm;
use hcclang_ir::CollectiveKind::{self, *};
use hcclang_ir::{ClusterShape, Interrupt, Scope};
use minijinja::value::Serde;
use minijinja::{Value, context};
use serde::Serialize;

use crate::backend::Backend;
use crate::common::operator::most_blocks;
use crate::common::signature::Signature;
use crate::common::templates::{Template, TemplateSet, templates};
use crate::error::{Error, refuse};
use crate::front;
use crate::project::{File, Project, Request, STAMP};

/// The collectives that HCCL's broker can call, each with the name of its folder.
const OPERATORS: [(CollectiveKind, &str); 7] = [
    (AllReduce, "AllReduce"),
    (AllGather, "AllGather"),
    (ReduceScatter, "ReduceScatter"),
    (All2All, "AllToAll"),
    (Broadcast, "Broadcast"),
    (Reduce, "Reduce"),
    (Scatter, "Scatter"),
];
const TEMPLATES: &[Template] = templates![
    Other "plugin/CMakeLists.txt",
    Other "plugin/README.md",
    Script "plugin/build.sh",
    Cpp "plugin/selector.cc",
];
/// The operator's files that the first templates replace.
const REPLACED: [&str; 3] = ["CMakeLists.txt", "README.md", "build.sh"];
const SELECTOR: &Template = &TEMPLATES[REPLACED.len()];

#[derive(Serialize)]
struct PluginSelector {
    operator: &'static str,
    stem: &'static str,
    library: String,
    /// The function's name in the operator's source, and as it is exported.
    written: String,
    symbol: String,
    reduces: bool,
    rows: Vec<String>,
}

/// A plugin whose implementation is the back end's operator.
pub fn generate(
    backend: &dyn Backend,
    request: &Request,
    title: &str,
    interrupt: &Interrupt,
) -> Result<Project, Error> {
    if !request.in_place {
        return refuse("a plugin is a whole project, and must serve calls in place too");
    }
    let kind = |entry: &(ProvedForm, Scope)| entry.0.plan().collective.kind();
    let is_served = |entry: &_| OPERATORS.iter().any(|operator| operator.0 == kind(entry));
    let (plans, others): (Vec<_>, Vec<_>) = request.plans.iter().cloned().partition(is_served);
    let unserved =
        CollectiveKind::ALL.iter().filter(|&&one| others.iter().any(|it| kind(it) == one));
    let unserved = Vec::from_iter(unserved.map(|one| one.name())).join(", ");
    let unserved = (!others.is_empty()).then(|| format!("HCCL's plugin format has no {unserved}"));
    if let (Some(cause), []) = (&unserved, &plans[..]) {
        return refuse(format!("{cause}; a Bundle of it is a plugin for HCCLang itself"));
    }
    let mut clusters = plans.iter().filter_map(|entry| entry.1.cluster.as_ref());
    if let Some(ClusterShape { name, .. }) = clusters.find(|cluster| is_before_950(cluster)) {
        return refuse(format!(
            "HCCL asks for plugins only on an Ascend 950, and so never on {name}; generate an operator without --plugin, or use a Bundle as a plugin for HCCLang itself"
        ));
    }
    let served = Request { plans: &plans, ..*request };
    let mut project = front::emit(backend, &served, interrupt)?;
    project.warnings.extend(unserved.map(|cause| format!("{cause}, so that is left out")));

    if let Some((_, Scope { down, .. })) = plans.iter().find(|it| !it.1.down.is_empty()) {
        project.warnings.push(format!(
            "HCCL does not tell a plugin which links are down, so this one is picked only where all ranks have HCCLANG_DOWN={}",
            down.join(",")
        ));
    }

    let name = request.symbol.map_or_else(|| name_of(title), str::to_owned);
    let selector = |(own, operator): (CollectiveKind, &'static str)| {
        let mut rows = Vec::from_iter(plans.iter().filter(|it| kind(it) == own).map(row));
        rows.dedup();
        let signature = Signature::of(own);
        (!rows.is_empty()).then(|| PluginSelector {
            operator,
            stem: signature.stem,
            library: format!("hccl_plugin_{}_selector", operator.to_lowercase()),
            written: request.symbol.map_or_else(|| signature.standard_symbol(), str::to_owned),
            symbol: request
                .symbol
                .map_or_else(|| format!("HcclAlgoPlugin{operator}"), str::to_owned),
            reduces: signature.has_parameter("op"),
            rows,
        })
    };
    let selectors = Vec::from_iter(OPERATORS.into_iter().filter_map(selector));
    let front = project.files.iter().any(|file| file.path.starts_with(front::FOLDER));
    let templates = TemplateSet::new(backend.templates(), TEMPLATES)?;
    let fill = |template: &Template, path: String, one: Option<&PluginSelector>| {
        let (one, selectors) = (Value::from(Serde(one)), Value::from(Serde(&selectors)));
        let plans = Value::from(Serde(&project.plans));
        let context = context! { stamp => STAMP, front, tag => &project.tag, name => &name, plans, selectors, one };
        templates.fill(template, &context).map(|file| File { path, ..file })
    };
    let mut files = Vec::new();
    for (template, path) in TEMPLATES.iter().zip(REPLACED) {
        files.push(fill(template, path.to_owned(), None)?);
    }
    for one in &selectors {
        files.push(fill(SELECTOR, format!("selector/{}.cc", one.stem), Some(one))?);
    }
    let is_kept = |file: &File| !REPLACED.contains(&file.path.as_str());
    files.extend(project.files.into_iter().filter(is_kept));
    Ok(Project { files, symbols: selectors.into_iter().map(|one| one.symbol).collect(), ..project })
}

fn is_before_950(cluster: &ClusterShape) -> bool {
    matches!(cluster.chip.as_deref(), Some("910" | "a2" | "a3"))
}

/// `allreduce/ring` gives `AllreduceRing`.
fn name_of(title: &str) -> String {
    let words =
        title.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let mut name = String::from_iter(words.map(|word| word[..1].to_uppercase() + &word[1..]));
    name.truncate(80);
    if name.is_empty() { "Hcclang".to_owned() } else { name }
}

/// The calls that a Plan serves, as the selector's `Served`.
fn row((proved, scope): &(ProvedForm, Scope)) -> String {
    let plan = proved.plan();
    let any = |number: Option<usize>| number.map_or("ANY".to_owned(), |number| number.to_string());
    let servers = scope.cluster.as_ref().and_then(|cluster| cluster.layers.first());
    let is_uneven = |layer: &Vec<u32>| layer.iter().any(|&size| size != layer[0]);
    let uneven = scope.cluster.as_ref().map(|cluster| cluster.layers.iter().any(is_uneven).into());
    let byte = |byte: u8| match byte {
        b'-' | b'@' | b',' | b'0'..=b'9' | b'a'..=b'z' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    let down = format!("\"{}\"", String::from_iter(scope.down.join(",").bytes().map(byte)));
    format!(
        "{}, {}, {}, {}, {}, {}u, {}u, {}, {}",
        plan.collective.ranks(),
        any(plan.collective.root().map(|root| root as usize)),
        any(servers.map(Vec::len)),
        any(uneven),
        most_blocks(plan),
        scope.bytes.start(),
        scope.bytes.end(),
        if scope.cluster.is_some() { &down } else { "nullptr" },
        proved.report().rank_order
    )
}
