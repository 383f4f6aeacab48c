//! Runs every sample, in every mode, on free loopback ports. The samples lie beside this program.
//!
//! `run_all [nranks]`

use std::process::{Command, ExitCode};

use hcclang_runtime::{Endpoint, Listener};

/// One run on each line: a program and its own arguments.
const RUNS: &str = include_str!("../../runs.txt");

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    let ranks = match &arguments[..] {
        [] => Some(2),
        [ranks] => ranks.to_str().and_then(|ranks| ranks.parse().ok()),
        _ => None,
    };
    let Some(ranks @ 2..=16) = ranks else {
        eprintln!("usage: run_all [nranks], with nranks from 2 to 16");
        return ExitCode::FAILURE;
    };
    let mut failed = Vec::new();
    for line in RUNS.lines() {
        match run(line, ranks) {
            Ok(true) => {}
            Ok(false) => failed.push(line),
            Err(error) => {
                eprintln!(
                    "error: cannot run {line}: {error}; try `cargo build -p hcclang-samples`"
                );
                return ExitCode::FAILURE;
            }
        }
    }
    let runs = RUNS.lines().count();
    println!("{} of {runs} runs passed with {ranks} ranks", runs - failed.len());
    failed.iter().for_each(|line| println!("failed: {line}"));
    if failed.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(line: &str, ranks: u32) -> Result<bool, Box<dyn std::error::Error>> {
    let (program, arguments) = line.split_once(' ').unwrap_or((line, ""));
    let endpoint = Listener::bind(&Endpoint::loopback())?.endpoint().to_string();
    let mut command = Command::new(std::env::current_exe()?.with_file_name(program));
    command.args([endpoint, ranks.to_string()]).args(arguments.split_whitespace());
    Ok(command.status()?.success())
}
