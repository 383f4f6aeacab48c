//! Fills in the templates.

use std::hash::BuildHasher;

use hcclang_ir::{Collective, CollectiveKind, Side, Target};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, Value, context};
use rustc_hash::FxBuildHasher;
use serde::Serialize;

use super::Prepared;
use super::family::{Family, most_blocks};
use crate::signature::Signature;
use crate::{Error, File, Project, Request, STAMP, refuse};

macro_rules! templates {
    ($($path:literal),+ $(,)?) => {
        &[$(($path, include_str!(concat!("../../templates/aicpu/", $path)))),+]
    };
}

type Templates = &'static [(&'static str, &'static str)];

const HOST: &str = "op_host/operator.cc";
/// What an entrant may change in the competition's template.
const ENTRANT: Templates =
    templates!["include/custom.h", "op_host/operator.cc", "op_kernel_aicpu/exec_op.cc"];
const FRAME: Templates = templates![
    "CMakeLists.txt",
    "README.md",
    "build.sh",
    "include/common.h",
    "include/hccl.h",
    "include/log.h",
    "op_host/CMakeLists.txt",
    "op_host/launch_aicpu_kernel.cc",
    "op_host/launch_aicpu_kernel.h",
    "op_kernel_aicpu/CMakeLists.txt",
    "op_kernel_aicpu/aicpu_kernel.cc",
    "op_kernel_aicpu/aicpu_kernel.json",
    "op_kernel_aicpu/exec_op.h",
    "test/CMakeLists.txt",
    "test/main.cc",
];
const PARTS: Templates = templates![
    "library.cmake",
    "op_host/call.inc",
    "op_host/launch.inc",
    "op_host/resources.inc",
    "op_host/tables.inc",
];
/// The words of C++ that are no names.
const KEYWORDS: &str = include_str!("../../templates/keywords.txt");

/// One exported function.
#[derive(Serialize)]
struct Export {
    symbol: String,
    form: &'static str,
    command: &'static str,
    names: Vec<&'static str>,
    /// The parameter that has the elements of a block.
    count: Option<&'static str>,
    declaration: String,
    definition: String,
    /// For the test program: each rank's blocks, if no rule gives them.
    table: Vec<String>,
}

impl Export {
    fn new(one: &Prepared, symbol: Option<&str>) -> Self {
        let (signature, collective) = (one.signature, &one.proved.plan().collective);
        let symbol = symbol.map_or_else(|| signature.standard_symbol(), str::to_owned);
        let tabled = matches!(collective.kind(), CollectiveKind::SendRecv | CollectiveKind::Custom);
        Self {
            form: signature.form,
            command: signature.command,
            names: signature.names().collect(),
            count: signature.names().find(|name| name.ends_with("ount")),
            declaration: signature.prototype("", &symbol, ";"),
            definition: signature.prototype("extern \"C\" ", &symbol, ""),
            table: if tabled { expectations(collective) } else { Vec::new() },
            symbol,
        }
    }
}

fn expectations(collective: &Collective) -> Vec<String> {
    let list = |items: Vec<String>| format!("{{{}}}", items.join(", "));
    let rank = |rank| {
        let sum = |index| {
            let blocks = collective.contributions(rank, index).iter();
            list(blocks.map(|block| format!("Block{{{}, {}}}", block.rank, block.index)).collect())
        };
        let sums =
            (0..collective.blocks(rank, Side::Output)).map(|index| format!("Sum{}", sum(index)));
        format!("{{{}, {}}}", collective.blocks(rank, Side::Input), list(sums.collect()))
    };
    (0..collective.ranks()).map(rank).collect()
}

/// One Plan for each function that is exported.
fn exported<'a>(prepared: &'a [Prepared]) -> Result<Vec<&'a Prepared<'a>>, Error> {
    let mut firsts = Vec::<&Prepared>::new();
    let mut tabled = Vec::<&Collective>::new();
    for one in prepared {
        let collective = &one.proved.plan().collective;
        if matches!(collective.kind(), CollectiveKind::SendRecv | CollectiveKind::Custom) {
            let clashes = |other: &&Collective| {
                (other.kind(), other.ranks()) == (collective.kind(), collective.ranks())
                    && *other != collective
            };
            if tabled.iter().any(clashes) {
                return refuse(format!(
                    "one function cannot serve two different {} collectives on {} ranks; generate a project for each",
                    collective.kind(),
                    collective.ranks()
                ));
            }
            tabled.push(collective);
        }
        if firsts.iter().all(|first| first.signature != one.signature) {
            firsts.push(one);
        }
    }
    Ok(firsts)
}

fn check_symbol(symbol: &str, exported: &[&Prepared]) -> Result<(), Error> {
    let [one] = exported else {
        return refuse("a symbol names one function, and these Plans are of several collectives");
    };
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    if !symbol.starts_with(|c: char| c.is_ascii_alphabetic())
        || !symbol.chars().all(in_name)
        || symbol.len() > 80
    {
        return refuse(format!(
            "the symbol {symbol:?} is no C name: use up to 80 letters, digits and underscores, with a letter first"
        ));
    }
    if symbol == one.signature.standard_symbol() {
        return Ok(());
    }
    if Signature::ALL.iter().any(|other| other.standard_symbol() == symbol) {
        let kind = one.proved.plan().collective.kind();
        return refuse(format!("{symbol} is the name of another collective than {kind}"));
    }
    let sources = [ENTRANT, FRAME, PARTS].concat();
    let sources =
        sources.iter().filter(|file| [".cc", ".h", ".inc"].iter().any(|end| file.0.ends_with(end)));
    let code =
        sources.flat_map(|file| file.1.lines()).map(|line| line.split("//").next().unwrap_or(line));
    if code
        .chain([KEYWORDS])
        .flat_map(|line| line.split(|c| !in_name(c)))
        .any(|word| word == symbol)
    {
        return refuse(format!(
            "the symbol {symbol} has a meaning in the operator's C++ already; choose another"
        ));
    }
    Ok(())
}

pub fn render(
    request: &Request,
    prepared: &[Prepared],
    families: &[Family],
    warnings: Vec<String>,
) -> Result<Project, Error> {
    let exported = exported(prepared)?;
    request.symbol.map_or(Ok(()), |symbol| check_symbol(symbol, &exported))?;
    let entries = Vec::from_iter(exported.iter().map(|one| Export::new(one, request.symbol)));
    let stem = if let [one] = exported[..] { one.signature.stem } else { "collectives" };

    // The test program's defaults are a call that the first Plan serves.
    let (plan, bytes) = (prepared[0].proved.plan(), &prepared[0].scope.bytes);
    let row = 4 * u64::from(most_blocks(plan));
    let count = 1009.min(bytes.end() / row).max(bytes.start().div_ceil(row));
    let test = context! { count, ranks => plan.collective.ranks(), root => plan.collective.root().unwrap_or(0) };
    let varied = prepared.iter().any(|one| one.proved.plan().collective.kind().is_varied());
    let context = context! {
        stamp => STAMP,
        standalone => !request.for_template,
        varied,
        launcher => if varied && request.for_template { "LaunchWithSizes" } else { "LaunchAICPUKernel" },
        // Operators on one communicator find their contexts by tag, so different ones must differ in it.
        tag => format!("hcclang_{:016x}", FxBuildHasher.hash_one((format!("{families:?}"), ENTRANT, request.for_template))),
        alignment => Target::AICPU.alignment,
        transfer_bytes => Target::AICPU.transfer_bytes,
        channel_notifies => Target::AICPU.peer_flags,
        plans => Value::from(Serde(families)),
        entries => Value::from(Serde(&entries)),
        stem,
        test,
    };
    let wanted = if request.for_template { ENTRANT.to_vec() } else { [ENTRANT, FRAME].concat() };
    let files = fill(&wanted, &context)
        .map_err(|error| Error::Refused(format!("internal error in a template: {error}")))?;
    let named = |File { path, text }| File {
        path: if path == HOST { format!("op_host/{stem}.cc") } else { path },
        text,
    };
    Ok(Project {
        files: files.into_iter().map(named).collect(),
        symbols: entries.into_iter().map(|entry| entry.symbol).collect(),
        plans: families.iter().map(|family| family.title.clone()).collect(),
        warnings,
    })
}

fn fill(
    wanted: &[(&'static str, &'static str)],
    context: &Value,
) -> Result<Vec<File>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment
        .set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
    for (path, source) in PARTS.iter().chain(wanted) {
        environment.add_template(path, source)?;
    }
    let file = |&(path, _): &(&str, _)| {
        Ok(File {
            path: path.to_owned(),
            text: environment.get_template(path)?.render(context.clone())?,
        })
    };
    wanted.iter().map(file).collect()
}
