//! What `bench` returns, and its table.

use std::fmt;

use hcclang_ir::{Accumulation, Rank, group_digits};
use serde::Serialize;

use crate::report::OverallVerdict;
use crate::text::{counted, fixed, not_proved, quoted, row, table};

/// One size, measured. `hcclang.Timing` in Python documents the fields.
#[derive(Debug, Serialize)]
pub struct Timing {
    pub bytes: u64,
    pub count: u64,
    pub time_us: f64,
    pub algbw_gbps: f64,
    pub busbw_gbps: f64,
    pub wrong: u64,
    pub algorithm: String,
}

/// What `bench` measured. `hcclang.Benchmark` in Python documents the fields.
#[derive(Debug, Serialize)]
pub struct Benchmark {
    pub(super) verdict: OverallVerdict,
    pub(super) unproved: Vec<String>,
    pub(super) name: String,
    pub(super) collective: String,
    pub(super) ranks: u32,
    pub(super) hosts: usize,
    pub(super) rank: Option<Rank>,
    pub(super) dtype: &'static str,
    pub(super) op: &'static str,
    pub(super) accumulate: &'static str,
    pub(super) buffers: String,
    pub(super) in_place: bool,
    pub(super) results: Vec<Timing>,
    pub(super) warnings: Vec<String>,
}

impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows =
            vec![row!["size B", "count", "type", "op", "time us", "algbw GB/s", "busbw GB/s"]];
        rows[0].extend(row!["wrong", "algorithm"]);
        for it in &self.results {
            let [bytes, count, wrong] = [it.bytes, it.count, it.wrong].map(group_digits);
            let [algbw, busbw] = [it.algbw_gbps, it.busbw_gbps].map(|rate| format!("{rate:.2}"));
            let time = fixed(it.time_us, 2);
            rows.push(row![
                bytes,
                count,
                self.dtype,
                self.op,
                time,
                algbw,
                busbw,
                wrong,
                it.algorithm
            ]);
        }
        if self.results.iter().all(|it| it.algorithm == self.name) {
            rows.iter_mut().for_each(|cells| drop(cells.pop()));
        }
        let hosts =
            if self.hosts == 1 { "this host".into() } else { format!("{} hosts", self.hosts) };
        let accumulated = match self.accumulate {
            native if native == Accumulation::Native.name() => String::new(),
            wide => format!("; 16-bit floats accumulate in {wide}"),
        };
        let mut lines = self.warnings.clone();
        lines.push(format!(
            "{}: {}, measured on {} of {hosts}; {} buffers, {} place{accumulated}",
            self.verdict,
            quoted(&self.name),
            counted(self.ranks, "process"),
            self.buffers,
            if self.in_place { "in" } else { "out of" },
        ));
        lines.extend(not_proved(&self.unproved).chain(table(rows, &[8])));
        f.write_str(&lines.join("\n"))
    }
}
