//! Fills in the templates.

use std::hash::BuildHasher;

use hcclang_ir::{Collective, CollectiveKind, Side, ccu};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, Value, context};
use rustc_hash::FxBuildHasher;
use serde::Serialize;

use crate::family::{Family, most_blocks};
use crate::operator::{Prepared, alike_clusters};
use crate::signature::Signature;
use crate::{Error, File, Project, Request, STAMP, refuse};

/// Each template's path in a project, and its text.
macro_rules! templates {
    ($folder:literal: $($path:literal),+ $(,)?) => {
        &[$(($path, include_str!(concat!("../templates/", $folder, "/", $path)))),+]
    };
}

type Templates = &'static [(&'static str, &'static str)];

/// One folder of templates.
struct Folder {
    /// What an entrant may change in the competition's template.
    entrant: Templates,
    /// The other files of a whole project.
    frame: Templates,
    /// What those include.
    parts: Templates,
}

const HOST: &str = "op_host/operator.cc";
const COMMON: Folder = Folder {
    entrant: templates!["common": "op_host/operator.cc"],
    frame: templates![
        "common":
        "CMakeLists.txt",
        "build.sh",
        "include/common.h",
        "include/hccl.h",
        "include/log.h",
        "op_host/CMakeLists.txt",
        "test/CMakeLists.txt",
        "test/main.cc",
    ],
    parts: templates![
        "common":
        "include/sizes.inc",
        "library.cmake",
        "op_host/call.inc",
        "op_host/cluster.inc",
        "op_host/names.inc",
        "op_host/tables.inc",
    ],
};
const AICPU: Folder = Folder {
    entrant: templates!["aicpu": "include/custom.h", "op_kernel_aicpu/exec_op.cc"],
    frame: templates![
        "aicpu":
        "README.md",
        "op_host/launch_aicpu_kernel.cc",
        "op_host/launch_aicpu_kernel.h",
        "op_kernel_aicpu/CMakeLists.txt",
        "op_kernel_aicpu/aicpu_kernel.cc",
        "op_kernel_aicpu/aicpu_kernel.json",
        "op_kernel_aicpu/exec_op.h",
    ],
    parts: templates!["aicpu": "op_host/launch.inc", "op_host/resources.inc"],
};
const CCU: Folder = Folder {
    entrant: templates![
        "ccu":
        "include/custom.h",
        "op_host/exec_op.cc",
        "op_host/exec_op.h",
        "op_kernel_ccu/ccu_kernel.cc",
        "op_kernel_ccu/ccu_kernel.h",
    ],
    frame: templates!["ccu": "README.md", "op_kernel_ccu/CMakeLists.txt"],
    parts: templates!["ccu": "op_host/resources.inc"],
};
/// The words of C++ that are no names.
const KEYWORDS: &str = include_str!("../templates/keywords.txt");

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

fn check_symbol(
    symbol: &str,
    exported: &[&Prepared],
    sources: &[(&str, &str)],
) -> Result<(), Error> {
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
    mut warnings: Vec<String>,
) -> Result<Project, Error> {
    warnings.extend(alike_clusters(prepared)?);
    let exported = exported(prepared)?;
    let target = prepared[0].proved.plan().target;
    let own = if target.dies { CCU } else { AICPU };
    let entrant = [COMMON.entrant, own.entrant].concat();
    let whole = [&entrant, COMMON.frame, own.frame].concat();
    let sources = [&whole, COMMON.parts, own.parts].concat();
    request.symbol.map_or(Ok(()), |symbol| check_symbol(symbol, &exported, &sources))?;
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
        ccu => target.dies,
        launch_values => ccu::LAUNCH_VALUES,
        done_flags => ccu::DONE_FLAGS,
        fold_sources => ccu::FOLD_SOURCES,
        standalone => !request.for_template,
        varied,
        launcher => if varied && request.for_template { "LaunchWithSizes" } else { "LaunchAICPUKernel" },
        // Operators on one communicator find their contexts by tag, so different ones must differ in it.
        tag => format!("hcclang_{:016x}", FxBuildHasher.hash_one((format!("{families:?}"), &sources, request.for_template))),
        alignment => target.alignment,
        transfer_bytes => target.transfer_bytes,
        channel_notifies => target.peer_flags,
        plans => Value::from(Serde(families)),
        entries => Value::from(Serde(&entries)),
        stem,
        test,
    };
    let wanted = if request.for_template { entrant } else { whole };
    let files = fill(&wanted, &sources, &context)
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

pub fn fill(
    wanted: &[(&'static str, &'static str)],
    sources: &[(&'static str, &'static str)],
    context: &Value,
) -> Result<Vec<File>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment
        .set_syntax(SyntaxConfig::builder().trim_blocks(true).keep_trailing_newline(true).build()?);
    for (path, source) in sources {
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
