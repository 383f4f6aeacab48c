//! Emulates a user's test program, which makes its own calls.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::path::Path;

use hcclang_ir::group_digits;
use hcclang_recording::{Hints, Settings, judge_program};

use super::findings::{Findings, LINES_SHOWN, ordering_line, timing_line};
use super::judge::Judge;
use super::result::{Emulation, ServedCall};
use super::trial::JudgedRun;
use crate::error::{Error, Result, usage};
use crate::options::Options;
use crate::text::{counted, listed, shell_quoted};

/// How much is shown of what a program prints.
const PRINTED_BYTES: u64 = 1 << 20;

/// A program of asc-comm is run with so many seeds of strict mode.
const SEEDS: u64 = 3;

/// The seed that the user asks for, or else all.
fn seeds() -> Result<RangeInclusive<u64>> {
    let Some(text) = std::env::var(Settings::STRICT).ok().filter(|text| !text.is_empty()) else {
        return Ok(1..=SEEDS);
    };
    let refusal = |_| usage(format!("{} is a seed such as 1, not {text:?}", Settings::STRICT));
    text.trim().parse().map(|seed| seed..=seed).map_err(refusal)
}

/// Returns the judged run, and what the program has printed.
fn run_once(
    hints: &Hints,
    seed: u64,
    judge: &Judge,
    options: &Options,
) -> Result<(JudgedRun, String)> {
    let (context, program, arguments) =
        (&options.context, &options.command[0], &options.command[1..]);
    let _task = context.task("running");
    let run =
        judge.runner.run_program(program, arguments, options.data, seed, context.interrupt())?;
    let printed = run.printed(0, PRINTED_BYTES);
    let judge_calls = |recording| judge_program(recording, hints, &run.ending, context.interrupt());
    let judged = judge
        .read_run(&run, &judge_calls, context)
        .and_then(|it| judge.time_calls(it, true, context))
        .map_err(|error| match error {
            Error::Usage(cause) => usage(format!("{cause}\n{printed}").trim_end()),
            other => other,
        })?;
    Ok((judged, printed))
}

/// `hints` are what the user says of the program's calls.
pub fn emulate_program(hints: &Hints, judge: &Judge, options: &Options) -> Result<Emulation> {
    let (mut findings, (first, last)) = (Findings::default(), seeds()?.into_inner());
    let mut seed = first;
    let judged = loop {
        let judged;
        (judged, findings.printed) = run_once(hints, seed, judge, options)?;
        findings.add_run(&judged, judge);
        if judged.judgement.one_sided_requests.is_none()
            || !findings.faults.is_empty()
            || seed == last
        {
            break judged;
        }
        seed += 1;
    };
    findings.results = judged.calls.iter().flatten().cloned().collect();
    findings.lines = if let Some(requests) = judged.judgement.one_sided_requests {
        one_sided_lines(requests, first..=seed, &findings, options.data)
    } else if findings.faults.is_empty() {
        summary_lines(&judged, &findings, options.data)
    } else {
        let shown = findings.results.iter().take(LINES_SHOWN);
        shown.map(|it| format!("{}: {}", numbered("call", &it.calls), timing_line(it))).collect()
    };
    let name = Path::new(&options.command[0]).file_name().unwrap_or_default().display().to_string();
    findings.save_plan(&judged.judgement, name, None, options)?;
    let words = options.command.iter().map(|word| shell_quoted(&word.to_string_lossy()));
    Ok(findings.finish(&Vec::from_iter(words).join(" "), judge))
}

/// For a run without a fault.
fn summary_lines(run: &JudgedRun, findings: &Findings, data: bool) -> Vec<String> {
    let made = run.judgement.ordered_calls;
    let mut lines = vec![match made {
        0 if findings.served.iter().any(|call| call.library.is_some()) => {
            "no call is proved".to_owned()
        }
        0 => "the program calls no custom operator".to_owned(),
        _ => ordering_line(made),
    }];
    let mut served = served_lines(&findings.served);
    if served.len() > LINES_SHOWN {
        served.splice(LINES_SHOWN.., ["served: more calls, which --json lists".to_owned()]);
    }
    lines.extend(served);
    let calls = run.calls.iter().zip(&run.judgement.calls);
    for (call, judged) in calls.filter_map(|(a, b)| Some((a.as_ref()?, b))).take(LINES_SHOWN) {
        let (which, collective) = (numbered("call", &call.calls), judged.layout.collective());
        lines.push(match call.proved {
            true => format!("proved: the result of {which} is that of {collective}"),
            false => format!("{which}, with no proved result"),
        });
        lines.push(format!("  {}", timing_line(call)));
    }
    if let more @ 1.. = findings.results.len().saturating_sub(LINES_SHOWN) {
        lines.push(format!("{} more, which --json lists", group_digits(more as u64)));
    }
    if made == 1 {
        lines.push(
            "not covered: calls that follow one another, as the program makes only one".into(),
        );
    }
    lines.push(numbers_line(data));
    lines
}

fn numbers_line(data: bool) -> String {
    let numbers = if data { "left to the program, which exits with 0" } else { "not moved" };
    format!("the numbers are {numbers}")
}

/// For a program of asc-comm, which has been run with these seeds.
fn one_sided_lines(
    requests: usize,
    seeds: RangeInclusive<u64>,
    findings: &Findings,
    data: bool,
) -> Vec<String> {
    let (first, last) = seeds.into_inner();
    if !findings.faults.is_empty() {
        return vec![format!("{}={last} repeats this run", Settings::STRICT)];
    }
    let seeds =
        if first == last { format!("seed {last}") } else { format!("seeds {first} to {last}") };
    let mut lines =
        vec![format!("ran in strict mode with {seeds}: {} in a run", counted(requests, "request"))];
    if findings.unproved.is_empty() {
        lines.push(
            "proved: each request is drained, and no access races, whenever the requests land"
                .into(),
        );
    }
    lines.push(numbers_line(data));
    lines
}

/// `served by libring.so: HcclAllReduce (calls 1, 2)`, for each run of like calls.
fn served_lines(calls: &[ServedCall]) -> Vec<String> {
    let all_ranks = HashSet::<_>::from_iter(calls.iter().flat_map(|call| &call.ranks)).len();
    let is_like = |a: &ServedCall, b: &ServedCall| {
        (&a.library, &a.function, &a.ranks) == (&b.library, &b.function, &b.ranks)
    };
    let line = |like: &[ServedCall]| {
        let ServedCall { library, function, ranks, .. } = &like[0];
        let library = library.as_deref().unwrap_or("the toolkit");
        let mut line =
            format!("served by {library}: {}", function.as_deref().unwrap_or("an operator"));
        match like.iter().map(|call| call.call).collect::<Option<Vec<_>>>() {
            Some(numbers) => line += &format!(" ({})", numbered("call", &numbers)),
            None if like.len() > 1 => {
                line += &format!(", {} times", group_digits(like.len() as u64))
            }
            None => {}
        }
        if ranks.len() < all_ranks {
            line += &format!(", on {}", numbered("rank", ranks));
        }
        line
    };
    calls.chunk_by(is_like).map(line).collect()
}

/// `call 1`, `calls 1, 2`, `calls 1, 2, 3 and 97 more`.
fn numbered(noun: &str, numbers: &[u32]) -> String {
    match numbers.len() {
        ..=1 => format!("{noun} {}", listed(numbers)),
        2..=3 => format!("{noun}s {}", listed(numbers)),
        all => {
            format!("{noun}s {} and {} more", listed(&numbers[..3]), group_digits(all as u64 - 3))
        }
    }
}
