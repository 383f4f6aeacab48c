//! The launcher's part of the command line and of the environment.

use std::time::Duration;

use hcclang_ir::Rank;

use crate::Endpoint;

#[derive(Debug)]
pub struct Job {
    pub endpoint: Endpoint,
    pub ranks: u32,
    /// The only rank to run, in the one-rank form.
    pub rank: Option<Rank>,
    pub rest: Vec<String>,
    pub wait_timeout: Duration,
    pub job_timeout: Option<Duration>,
}

impl Job {
    pub fn from_process() -> Result<Self, String> {
        let words = std::env::args_os().skip(1).map(|word| word.into_string());
        let words = words.collect::<Result<Vec<_>, _>>();
        let words = words.map_err(|word| format!("the argument {word:?} is not UTF-8"))?;
        let [endpoint, ranks, rest @ ..] = &words[..] else {
            return Err("an endpoint and a number of ranks are required".to_owned());
        };
        let endpoint: Endpoint = endpoint.parse().map_err(|error| format!("{error}"))?;
        if endpoint.port() == 0 {
            return Err(format!("{endpoint} needs a port from 1 to 65535"));
        }
        let ranks = number("nranks", ranks)?;
        let is_number = |word: &str| word.parse::<i128>().is_ok();
        let (rank, rest) = match rest {
            [rank, device, rest @ ..] if is_number(rank) && is_number(device) => {
                // There is no device to pick, but scripts that name one keep working.
                number("device", device)?;
                (Some(number("rank", rank)?), rest)
            }
            _ => (None, rest),
        };
        if let Some(rank) = rank.filter(|&rank| rank >= ranks) {
            return Err(format!("there is no rank {rank} among {ranks}"));
        }
        let wait_timeout = seconds("HCCLANG_TIMEOUT")?.unwrap_or(Duration::from_secs(60));
        let job_timeout = seconds("HCCLANG_JOB_TIMEOUT")?;
        Ok(Self { endpoint, ranks, rank, rest: rest.to_vec(), wait_timeout, job_timeout })
    }
}

fn number(name: &str, word: &str) -> Result<u32, String> {
    word.parse().map_err(|_| format!("{name} must be a whole number in range, not {word:?}"))
}

fn seconds(name: &str) -> Result<Option<Duration>, String> {
    let Some(text) = std::env::var_os(name).filter(|text| !text.is_empty()) else {
        return Ok(None);
    };
    let seconds = text.to_str().and_then(|text| text.trim().parse().ok());
    let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let refuse = || format!("{name} must be a positive number of seconds, not {text:?}");
    time.filter(|time| !time.is_zero()).map(Some).ok_or_else(refuse)
}
