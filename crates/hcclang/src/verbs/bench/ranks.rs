//! Has real processes verify and time a Plan. Each rank is a Python process, as its reference is NumPy.

use std::ffi::OsString;
use std::sync::Arc;

use hcclang_ir::{Bundle, BundleEntry, CallSizes, Rank, Scope, Target, group_digits};
use serde::Deserialize;
use serde_json::{Map, json};

use crate::call::call_of_size;
use crate::error::{Error, Result, refuse, usage};
use crate::options::{Options, Timer};
use crate::text::{counted, quoted};
use crate::verbs::plugins::require_job_size;

/// Each kind of buffer, and the target that is compiled for it.
pub const BUFFERS: [(&str, Target); 2] = [("plain", Target::CPU), ("window", Target::CPU_WINDOW)];

/// Where the ranks of a benchmark come from.
pub enum BenchRanks {
    /// This command is started once for each.
    Started(Vec<OsString>),
    /// This process is one of them.
    Joined {
        /// Which one.
        rank: Rank,
        /// Each rank's host.
        hosts: Vec<u32>,
        /// Does this rank's part. It is given the job, and returns the measurements, both as JSON.
        measure: Box<dyn Fn(String) -> Result<String> + Send + Sync>,
    },
}

/// What to measure.
pub struct Job<'a> {
    /// A Plan or a Bundle, as JSON.
    pub text: String,
    pub ranks: u32,
    pub calls: &'a [CallSizes],
    /// The bytes of the largest buffer of any call.
    pub largest: u64,
    pub buffers: &'a str,
    /// Whether to run the communicator's default instead. The Plan then only gives the collective.
    pub is_default: bool,
}

/// One call's measurement.
#[derive(Deserialize)]
pub struct Measured {
    pub seconds: f64,
    /// Elements, on all ranks together.
    pub wrong: u64,
    pub algorithm: String,
}

impl BenchRanks {
    /// `advice` ends the message that refuses buffers too large for this host.
    pub(super) fn measure(
        &self,
        job: Job,
        advice: &str,
        options: &Options,
    ) -> Result<Vec<Measured>> {
        require_job_size(job.ranks)?;
        let here = match self {
            Self::Started(_) => job.ranks as u64,
            Self::Joined { rank, hosts, .. } => {
                hosts.iter().filter(|&&host| host == hosts[*rank as usize]).count() as u64
            }
        };
        // The buffers, the reference, and scratch or a copy that the Plan may need.
        let system = rustix::system::sysinfo();
        let memory = system.totalram * u64::from(system.mem_unit);
        if job.largest.saturating_mul(4 * here) > memory {
            let [size, memory] = [job.largest, memory].map(group_digits);
            refuse!(
                "{here} ranks of {size} bytes need about four times that each, and this host has \
                 {memory} bytes{advice}"
            );
        }
        let calls = job
            .calls
            .iter()
            .map(|it| json!([it.lengths, it.input_displacements, it.output_displacements]));
        let keys = [
            ("plan", job.text.into()),
            ("calls", calls.collect()),
            ("dtype", options.dtype.name().into()),
            ("op", options.op.name().into()),
            ("accumulate", options.accumulate.name().into()),
            ("buffers", job.buffers.into()),
            ("default", job.is_default.into()),
        ];
        let keys = Map::from_iter(keys.map(|(key, value)| (key.to_owned(), value)));
        let answer = match self {
            Self::Started(command) => {
                let (context, (program, arguments)) =
                    (&options.context, (&command[0], &command[1..]));
                let _task =
                    context.task(format_args!("measuring on {}", counted(job.ranks, "process")));
                hcclang_runner::run_benchmark(
                    program,
                    arguments,
                    job.ranks,
                    keys,
                    context.interrupt(),
                )?
            }
            Self::Joined { measure, .. } => {
                measure(json!(keys).to_string())?.parse().map_err(usage)?
            }
        };
        serde_json::from_value(answer).map_err(usage)
    }
}

/// For `tune`: times each candidate on ranks that this command starts.
pub fn process_timer(command: Vec<OsString>, options: &Options) -> Timer {
    let (ranks, options) = (BenchRanks::Started(command), options.clone());
    Timer(Arc::new(move |entry, sizes| {
        let plan = entry.limited_plan();
        let calls =
            Vec::from_iter(sizes.iter().map(|&size| call_of_size(&plan, size, options.dtype)));
        let entries = vec![BundleEntry { plan: Arc::clone(&plan), scope: entry.scope.clone() }];
        let bundle = Bundle { name: plan.name.clone(), entries };
        let job = Job {
            text: hcclang_formats::bundle_to_json(&bundle, options.context.interrupt())?,
            ranks: plan.collective.ranks(),
            calls: &calls,
            largest: calls
                .iter()
                .map(|call| Scope::bytes_of(&plan.collective, call))
                .max()
                .unwrap_or(0),
            buffers: BUFFERS
                .iter()
                .find(|(_, it)| it.name == plan.target.name)
                .unwrap_or(&BUFFERS[0])
                .0,
            is_default: false,
        };
        let measured = ranks.measure(job, "; name smaller sizes with --size", &options)?;
        if measured.iter().any(|it| it.wrong > 0) {
            let message = format!("{} is proved, yet gave a wrong result", quoted(&plan.name));
            return Err(Error::Communication { message, ranks: Vec::new() });
        }
        Ok(measured.iter().map(|it| it.seconds).collect())
    }))
}
