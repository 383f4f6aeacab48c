//! Runs the file tests in `tests/passes`, whose form `docs/compiler.md` describes.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use hcclang_compile::{CompileOptions, Pass, compile_for, compile_with};
use hcclang_ir::{Interrupt, Plan, Program, Target};
use hcclang_topology::Topology;

use crate::random::Writer;
use crate::semantics::seeds;

/// The Plan, and each name and text that the observer saw.
fn observe(
    program: &Program,
    target: Target,
    topology: Option<&Topology>,
) -> (Plan, Vec<(String, String)>) {
    let dumps = Mutex::new(Vec::new());
    let observer = |pass: &str, text: &str| dumps.lock().unwrap().push((pass.into(), text.into()));
    let options = CompileOptions { target, topology, dump: Some(&observer) };
    let plan = compile_with(program, &options, &Interrupt::default()).unwrap();
    (plan, dumps.into_inner().unwrap())
}

/// Returns the pass that the file tests, and a report if its dump is not the expected one.
fn run_file(path: &Path) -> (Pass, Option<String>) {
    let (name, text) = (path.display(), std::fs::read_to_string(path).unwrap());
    let Ok([header, program, expected]) =
        <[&str; 3]>::try_from(Vec::from_iter(text.split("---\n")))
    else {
        panic!("{name}: expected a header, a Program and a dump, with `---` between them")
    };
    let setting = |key: &str| header.lines().find_map(|line| line.strip_prefix(key));
    let required =
        |key| setting(key).unwrap_or_else(|| panic!("{name}: no line starts with {key}"));
    let pass: Pass = required("pass: ").parse().unwrap();
    let topology = setting("topology: ").map(|preset| Topology::preset(preset).unwrap());
    let topology =
        topology.or_else(|| Some(Topology::read("cluster", setting("cluster: ")?, None).unwrap()));
    // With these blank lines, a syntax error names the line of the file.
    let padded = "\n".repeat(header.lines().count() + 1) + program;
    let parsed: Program = padded.parse().unwrap_or_else(|error| panic!("{name}: {error}"));

    let (_, dumps) = observe(&parsed, required("target: ").parse().unwrap(), topology.as_ref());
    let Some((_, found)) = dumps.iter().find(|dump| dump.0 == pass.name()) else {
        panic!("{name}: pass {pass} does not run for this target and topology")
    };
    if found == expected {
        return (pass, None);
    }
    if std::env::var("HCCLANG_BLESS").is_ok_and(|value| value == "1") {
        std::fs::write(path, [header, program, found].join("---\n")).unwrap();
        return (pass, None);
    }
    (pass, Some(format!("{name}: expected\n{expected}but found\n{found}")))
}

#[test]
fn every_pass_has_a_file_and_leaves_the_state_that_it_shows() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes");
    let mut paths: Vec<PathBuf> = folder.read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    let (tested, reports): (Vec<_>, Vec<_>) = paths.iter().map(|path| run_file(path)).unzip();
    let reports = Vec::from_iter(reports.into_iter().flatten());
    assert!(reports.is_empty(), "{}\nHCCLANG_BLESS=1 rewrites the files", reports.join("\n"));
    let untested = Vec::from_iter(Pass::ALL.iter().filter(|pass| !tested.contains(pass)));
    assert!(untested.is_empty(), "these passes have no file test: {untested:?}");
}

#[test]
fn an_observer_sees_the_passes_in_order_and_changes_nothing() {
    let topology = Topology::preset("950:2x2").unwrap();
    for seed in seeds(20) {
        let mut writer = Writer::new(seed, 4..5, &[1, 2, 6]);
        writer.wander(20);
        // The rest are mostly wrong, and are compiled verbatim.
        if seed % 3 > 0 {
            writer.finish();
        }
        let program = &writer.program;
        for target in [Target::GENERIC, Target::AICPU, Target::CCU, Target::AIV, Target::CPU] {
            let (plan, dumps) = observe(program, target, Some(&topology));
            let unobserved = compile_for(program, target, Some(&topology), &Interrupt::default());
            assert_eq!(plan, unobserved.unwrap(), "seed {seed}");
            assert_eq!(dumps, observe(program, target, Some(&topology)).1, "seed {seed}");
            assert_eq!(dumps[0], ("program".to_owned(), program.to_string()));
            let passes = dumps[1..].iter().map(|dump| dump.0.parse::<Pass>().unwrap() as usize);
            assert!(passes.is_sorted_by(|earlier, later| earlier < later), "seed {seed}");
        }
    }
}
