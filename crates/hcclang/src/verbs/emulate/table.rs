//! Emulates a library for lists of collectives, clusters, sizes and engines, and writes one table.

use std::path::Path;

use hcclang_ir::{CollectiveKind, show_size};
use hcclang_runner::{Build, Tools};

use super::batch::{first_line, in_parallel};
use super::findings::{Findings, with_faults};
use super::judge::require_served;
use super::request::Request;
use super::result::{EmulatedRun, Emulation};
use super::trial::Trial;
use crate::error::{Result, refuse};
use crate::options::{CollectiveOption, Options};
use crate::report::OverallVerdict;
use crate::text::{counted, distinct, fixed, listed, row, shell_quoted, table};

const DEFAULT_SIZES: [u64; 3] = [4 << 10, 1 << 20, 64 << 20];
/// A run moves data only if the larger buffers of all ranks together are within this. Its proof
/// needs none.
const MAX_DATA_BYTES: u64 = 32 << 20;
const MAX_RUNS: usize = 100_000;
const WARNINGS_SHOWN: usize = 3;

pub fn emulate_table(
    project: &Path,
    tools: &Tools,
    build: &Build,
    options: &Options,
) -> Result<Emulation> {
    if options.output.is_some() {
        refuse!("-o saves one call's Plan; give one collective, topology, engine and size");
    }
    let requests = requests(project, build, options)?;
    let (context, done) = (&options.context, std::cell::Cell::new(0));
    let task = context.task(format_args!("0 of {}", counted(requests.len(), "run")));
    let count = |_: &_| {
        done.set(done.get() + 1);
        task.rename(format!("{} of {}", done.get(), counted(requests.len(), "run")));
        true
    };
    let ranks = requests.iter().map(|request| request.cluster.ranks()).max().unwrap_or(1);
    let run = |request: &Request, context: &_| request.run(tools, Some(build), context);
    let outcomes = in_parallel(&requests, ranks, &run, &count, context)?;
    Ok(merge(&requests, outcomes))
}

/// Each as a list of one, or else one empty list.
fn each_or_default<T: Clone>(given: &[T]) -> Vec<Vec<T>> {
    if given.is_empty() { vec![Vec::new()] } else { given.chunks(1).map(<[T]>::to_vec).collect() }
}

/// One for each row. All are checked before any runs.
fn requests<'a>(project: &'a Path, build: &Build, options: &Options) -> Result<Vec<Request<'a>>> {
    let mut collectives = options.collective.clone();
    if collectives.is_empty() {
        let named = build.exports.named_collectives().into_iter();
        collectives.extend(named.map(CollectiveOption::Kind));
    }
    if collectives.is_empty() {
        refuse!("give --collective, as no function of {} has a usual name", project.display());
    }
    let mut sizes = options.sorted_sizes();
    if sizes.is_empty() && options.count.is_none() && options.counts.is_none() {
        sizes = DEFAULT_SIZES.to_vec();
    }
    let (clusters, engines, sizes) = (
        each_or_default(&options.topology),
        each_or_default(&options.engine),
        each_or_default(&sizes),
    );
    if collectives.len() * clusters.len() * engines.len() * sizes.len() > MAX_RUNS {
        refuse!("these lists make more than {}", counted(MAX_RUNS, "run"));
    }
    let is_mixed = collectives.len() > 1;
    let mut requests = Vec::new();
    for collective in collectives {
        // Among several collectives, an option is for those that it suits.
        let takes =
            |suits: fn(CollectiveKind) -> bool| !is_mixed || collective.kind().is_none_or(suits);
        let root = options.root.filter(|_| takes(CollectiveKind::is_rooted));
        let pairs =
            options.pairs.clone().filter(|_| takes(|kind| kind == CollectiveKind::SendRecv));
        let in_place = options.in_place.filter(|_| {
            takes(|kind| !matches!(kind, CollectiveKind::SendRecv | CollectiveKind::All2AllV))
        });
        let shared =
            Options { collective: vec![collective], root, pairs, in_place, ..options.clone() };
        for topology in &clusters {
            for (engine, sizes) in
                engines.iter().flat_map(|it| sizes.iter().map(move |size| (it, size)))
            {
                let (topology, engine, sizes) = (topology.clone(), engine.clone(), sizes.clone());
                let own = Options { topology, engine, sizes, ..shared.clone() };
                let mut request = Request::new(Some(project), own)?;
                let trial = trial_of(&request);
                require_served(build, &request.cluster)?;
                build.exports.entry_point(trial.collective().kind(), options.symbol.as_deref())?;
                let bytes = trial.bytes().saturating_mul(request.cluster.ranks().into());
                request.options.data &= bytes <= MAX_DATA_BYTES;
                requests.push(request);
            }
        }
    }
    Ok(requests)
}

fn trial_of(request: &Request) -> Trial {
    let cases = request.cases.as_ref().expect("a row names its collective");
    Trial::new(cases[0].clone(), 1, request.options.data)
}

fn row_of(request: &Request, outcome: &Result<Emulation>) -> EmulatedRun {
    let (trial, cluster) = (trial_of(request), request.cluster.name());
    let (collective, asked) = (trial.collective().name(), request.options.engine.first());
    let engine = asked.map_or(String::new(), |mode| format!(" --engine {mode}"));
    let emulation = outcome.as_ref().ok();
    let call = emulation.and_then(|it| it.results.last());
    let reason = match outcome {
        Ok(it) => it.faults.first().map(|it| &it.fault.title).or(it.unproved.first()).cloned(),
        Err(error) => Some(first_line(error)),
    };
    EmulatedRun {
        collective: collective.to_owned(),
        topology: cluster.to_owned(),
        size: request.options.sizes.first().copied().unwrap_or_else(|| trial.bytes()),
        asked: asked.map(|mode| mode.name()),
        engine: call.map(|call| call.engine.clone()),
        algorithm: call
            .and_then(|call| call.algorithm.clone())
            .or_else(|| emulation?.algorithm.clone()),
        verdict: emulation.map_or(OverallVerdict::Unproved, |it| it.verdict),
        reason,
        time_us: call.and_then(|call| call.time_us),
        numbers_checked: emulation.is_some_and(|it| it.numbers_checked),
        options: format!(
            "--collective {collective} --topology {}{engine} {}",
            shell_quoted(cluster),
            trial.options()
        ),
    }
}

fn merge(requests: &[Request], outcomes: Vec<Result<Emulation>>) -> Emulation {
    let (mut all, mut runs) = (Findings::default(), Vec::new());
    for (request, outcome) in requests.iter().zip(outcomes) {
        let run = row_of(request, &outcome);
        if run.verdict == OverallVerdict::Unproved {
            all.unproved
                .extend(run.reason.iter().map(|why| format!("with {}, {why}", run.options)));
        }
        if let Ok(emulation) = outcome {
            for fault in emulation.faults {
                all.add_fault(fault.with_note(format!("to see it alone: {}", run.options)));
            }
            all.results.extend(emulation.results);
            all.covered.extend(emulation.covered);
            all.tested.extend(emulation.tested);
            let is_plain =
                |text: &String| emulation.warning_details.iter().all(|it| it.text != *text);
            all.warnings.extend(emulation.warnings.into_iter().filter(is_plain));
            emulation.warning_details.into_iter().for_each(|warning| all.add_warning(warning));
        }
        runs.push(run);
    }
    let (verdict, warnings) = (all.verdict(), distinct(all.warnings));
    let mut shown = Vec::from_iter(warnings.iter().take(WARNINGS_SHOWN).cloned());
    if let hidden @ 1.. = warnings.len() - shown.len() {
        shown.push(format!("and {}, which --json lists", counted(hidden, "more warning")));
    }
    let clusters = || requests.iter().map(|request| &request.cluster);
    Emulation {
        text: with_faults(&shown, &all.faults, &summary(verdict, &runs)),
        verdict,
        time_us: None,
        topology: listed(distinct(clusters().map(|cluster| cluster.name()))),
        down: distinct(clusters().flat_map(|cluster| cluster.whole().links_down().to_vec())),
        results: all.results,
        served: Vec::new(),
        covered: all.covered,
        numbers_checked: runs.iter().all(|run| run.numbers_checked),
        runs,
        unproved: all.unproved,
        tested: distinct(all.tested),
        faults: all.faults,
        warnings,
        warning_details: all.warning_details,
        printed: String::new(),
        algorithm: None,
    }
}

fn summary(verdict: OverallVerdict, runs: &[EmulatedRun]) -> String {
    let mut rows = vec![row!["collective", "cluster", "size", "asked", "engine", "algorithm"]];
    rows[0].extend(row!["predicted us", "verdict"]);
    for run in runs {
        let [asked, engine, algorithm] =
            [run.asked, run.engine.as_deref(), run.algorithm.as_deref()]
                .map(|it| it.unwrap_or("-"));
        let time = run.time_us.map_or("-".to_owned(), |time| fixed(time, 1));
        let mut cells = row![run.collective, run.topology, show_size(run.size), asked, engine];
        cells.extend(row![algorithm, time, run.verdict]);
        rows.push(cells);
    }
    let verdicts = distinct(runs.iter().map(|run| run.verdict.to_string()));
    let tally = verdicts.iter().map(|name| {
        format!("{} {name}", runs.iter().filter(|run| run.verdict.to_string() == *name).count())
    });
    let mut lines = table(rows, &[0, 1, 3, 4, 5, 7]);
    lines.push(format!("\n{verdict}: {}: {}", counted(runs.len(), "run"), listed(tally)));
    let with_numbers = runs.iter().filter(|run| run.numbers_checked).count();
    lines.push(format!("  {with_numbers} also ran on numbers, which agree with the reference"));
    let unproved = runs.iter().filter(|run| run.verdict == OverallVerdict::Unproved);
    let reasons = distinct(unproved.filter_map(|run| run.reason.as_ref()));
    lines.extend(reasons.iter().map(|why| format!("  not proved: {why}")));
    lines.join("\n")
}
