//! Reads the logs, and pairs each measured time with what the model times for it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use hcclang_calibration::{Observed, Sample};
use hcclang_files::read_text;
use hcclang_formats::{MAX_MEASUREMENT_BYTES, MeasuredTable, read_measurements};
use hcclang_ir::{Collective, CollectiveKind, DataType, Operator, Target};
use hcclang_simulate::bus_factor;
use hcclang_topology::{Chip, Cluster, FigureKey, MeasuredCall};

use crate::baseline::is_usual_call;
use crate::error::{Result, refuse, usage};
use crate::options::Options;
use crate::source::AlgorithmSource;
use crate::text::{MICRO, counted};
use crate::verbs::predict::{TimedCall, timed_calls};

/// The most different calls in one fit. Each is timed dozens of times.
const MAX_CALLS: usize = 1_024;

/// A sample, with the name and the size under which it is shown.
pub struct Measured<'a> {
    pub name: String,
    pub bytes: u64,
    pub sample: Sample<'a>,
}

/// The calls of one algorithm with one type of element, and the seconds measured at each size.
struct Series {
    /// `None` for the user's own algorithm.
    library: Option<CollectiveKind>,
    dtype: DataType,
    seconds: BTreeMap<u64, Vec<f64>>,
    calls: Vec<TimedCall>,
}

pub struct MeasuredInputs {
    target: Target,
    series: Vec<Series>,
    /// By transport, its two figures, and bytes.
    transfers: BTreeMap<(String, [FigureKey; 2], u64), Vec<f64>>,
}

impl MeasuredInputs {
    pub fn read(
        logs: &[PathBuf],
        algorithm: Option<&AlgorithmSource>,
        target: Target,
        remarks: &mut Vec<String>,
        options: &Options,
    ) -> Result<Self> {
        let cluster = &options.topology[0];
        let mut inputs = Self { target, series: Vec::new(), transfers: BTreeMap::new() };
        let mut left_out = Vec::new();
        for path in logs {
            let name = path.to_string_lossy();
            let found = read_measurements(&name, &read_text(path, MAX_MEASUREMENT_BYTES)?)
                .map_err(usage)?;
            remarks.extend(found.remarks);
            for table in &found.tables {
                let place = format!("{name}:{}", table.line);
                let cause = inputs.add_table(table, &place, algorithm.is_some(), options)?;
                left_out.extend(cause.map(|cause| format!("{place}: {cause}")));
            }
            for it in found.transfers {
                match figures_of(&it.transport, cluster) {
                    Some(keys) => inputs
                        .transfers
                        .entry((it.transport, keys, it.bytes))
                        .or_default()
                        .push(it.seconds),
                    None => left_out.push(format!(
                        "{name}: {} has no link of the kind {:?}",
                        cluster.name(),
                        it.transport
                    )),
                }
            }
        }
        if inputs.series.is_empty() && inputs.transfers.is_empty() {
            refuse!("{}", left_out.first().map_or("there are no times to fit", String::as_str));
        }
        remarks.extend(left_out.iter().map(|cause| format!("left out: {cause}")));
        let calls: usize = inputs.series.iter().map(|series| series.seconds.len()).sum();
        if calls > MAX_CALLS {
            refuse!(
                "the logs have {}, and the limit is {MAX_CALLS}",
                counted(calls, "different call")
            );
        }
        inputs.compile(algorithm, remarks, options)?;
        Ok(inputs)
    }

    /// Makes each call's Plan for the options' cluster, and returns whether any has changed. The
    /// compiler orders the steps of the user's algorithm by the figures. HCCL's do not depend on them.
    pub fn compile(
        &mut self,
        algorithm: Option<&AlgorithmSource>,
        remarks: &mut Vec<String>,
        options: &Options,
    ) -> Result<bool> {
        let is_hccls = |call: &TimedCall| call.figures.hccl_basis.is_some();
        let mut has_changed = false;
        for series in self
            .series
            .iter_mut()
            .filter(|it| it.calls.is_empty() || !it.calls.iter().all(is_hccls))
        {
            let library =
                series.library.map(|kind| AlgorithmSource::Library(format!("{kind}/hccl")));
            let Some(source) = library.as_ref().or(algorithm) else { continue };
            let options = Options {
                sizes: series.seconds.keys().copied().collect(),
                dtype: series.dtype,
                target: options.target.or(library.is_some().then_some(self.target)),
                root: options.root.filter(|_| series.library.is_none_or(CollectiveKind::is_rooted)),
                html: None,
                ..options.clone()
            };
            let mut calls = timed_calls(source, remarks, &options)?;
            for call in &mut calls {
                call.plan = call.plan.unrolled(&options.context)?;
            }
            calls.sort_by_key(|call| call.figures.size);
            if !calls.iter().map(|call| call.figures.size).eq(series.seconds.keys().copied()) {
                refuse!(
                    "--algorithm must be one algorithm for one collective, which serves every size of the logs"
                );
            }
            has_changed |=
                calls.iter().zip(&series.calls).any(|(new, old)| new.plan.ranks != old.plan.ranks);
            series.calls = calls;
        }
        Ok(has_changed)
    }

    /// Returns why the table is left out, if it is.
    fn add_table(
        &mut self,
        table: &MeasuredTable,
        place: &str,
        has_algorithm: bool,
        options: &Options,
    ) -> Result<Option<String>> {
        let cluster = &options.topology[0];
        if let Some(ranks) = table.ranks.filter(|&ranks| ranks != cluster.ranks()) {
            let (theirs, own) = (counted(ranks, "rank"), cluster.ranks());
            return Ok(Some(format!("this run had {theirs}, and {} has {own}", cluster.name())));
        }
        if table.is_on_vector_cores && self.target != Target::AIV {
            return Ok(Some("this run asked for the AIV engine; give --target aiv".to_owned()));
        }
        let given = options.collective.first().and_then(|it| it.kind());
        if let Some((own, given)) = table.collective.zip(given).filter(|(own, given)| own != given)
        {
            return Ok(Some(format!("this run is of {own}, and --collective is {given}")));
        }
        let kind = table.collective.or(given);
        if let Some((kind, [least, most])) = kind.zip(table.bus_factor)
            && let Ok(collective) = Collective::new(kind, cluster.ranks(), 0, false)
            && !(least * 0.999..=most * 1.001).contains(&bus_factor(&collective))
        {
            let (found, ranks) = ((least + most) / 2.0, counted(cluster.ranks(), "rank"));
            return Ok(Some(format!(
                "busbw is {found:.3} times algbw here, but {:.3} times for {kind} on {ranks}",
                bus_factor(&collective)
            )));
        }
        let library = match (table.is_by_operator.unwrap_or(has_algorithm), kind) {
            (true, _) if has_algorithm => None,
            (true, _) => {
                return Ok(Some(
                    "a generated operator ran here; name its source with --algorithm".to_owned(),
                ));
            }
            (false, Some(kind)) => Some(kind),
            (false, None) => {
                refuse!("{place}: the log does not say which collective ran; give --collective")
            }
        };
        for row in &table.rows {
            let dtype = row.dtype.unwrap_or(options.dtype);
            let at = self.series.iter().position(|it| (it.library, it.dtype) == (library, dtype));
            let at = at.unwrap_or_else(|| {
                self.series.push(Series {
                    library,
                    dtype,
                    seconds: BTreeMap::new(),
                    calls: Vec::new(),
                });
                self.series.len() - 1
            });
            let seconds = row.seconds[usize::from(options.in_place == Some(true))];
            self.series[at].seconds.entry(row.bytes).or_default().push(seconds);
        }
        Ok(None)
    }

    pub fn measured(&self) -> Vec<Measured<'_>> {
        let sample = |observed, seconds: &Vec<f64>| Sample {
            observed,
            topology: 0,
            seconds: seconds.clone(),
        };
        let calls = self.series.iter().flat_map(|series| series.calls.iter().zip(&series.seconds));
        let calls = calls.map(|(call, (&bytes, seconds))| Measured {
            name: call.figures.name.clone(),
            bytes,
            sample: sample(Observed::Call(&call.plan, &call.sizes), seconds),
        });
        let transfers = self.transfers.iter().map(
            |(&(ref transport, [bandwidth, latency], bytes), seconds)| Measured {
                name: format!("{transport} transfer"),
                bytes,
                sample: sample(Observed::Transfer { bytes, bandwidth, latency }, seconds),
            },
        );
        calls.chain(transfers).collect()
    }

    /// The median time of each of the library's own calls, and those that the cluster had before. Only
    /// [usual calls](is_usual_call) are a baseline.
    pub fn library_times(&self, cluster: &Cluster, op: Operator) -> Vec<MeasuredCall> {
        let mut times = cluster.library_times().to_vec();
        let series = self.series.iter().filter(|it| is_usual_call(cluster, it.dtype, op));
        for (collective, series) in series.filter_map(|series| Some((series.library?, series))) {
            for (&bytes, seconds) in &series.seconds {
                let mut sorted = seconds.clone();
                sorted.sort_by(f64::total_cmp);
                let median = (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0;
                let (target, time_us) =
                    (self.target.name.to_owned(), (median * MICRO * 1e3).round() / 1e3);
                times.retain(|it| {
                    (it.collective, &it.target, it.bytes) != (collective, &target, bytes)
                });
                times.push(MeasuredCall { collective, target, bytes, time_us });
            }
        }
        times
    }
}

/// The bandwidth and the latency of what msprof calls a transport.
fn figures_of(transport: &str, cluster: &Cluster) -> Option<[FigureKey; 2]> {
    use FigureKey::*;
    let keys = match (transport, cluster.chip()) {
        ("LOCAL", _) => [Copy, MemoryLatency],
        ("PCIE", _) => [PcieBandwidth, PcieLatency],
        ("SIO", Chip::A3) | ("HCCS", Chip::A2 | Chip::Ascend910 | Chip::Other) => {
            [MeshBandwidth, MeshLatency]
        }
        ("HCCS", Chip::A3) | ("RDMA", Chip::A2 | Chip::Ascend910 | Chip::Other) => {
            [ClosBandwidth, ClosLatency]
        }
        ("RDMA", Chip::A3 | Chip::Ascend950) => [RoceBandwidth, RoceLatency],
        _ => return None,
    };
    cluster.figure(keys[0]).map(|_| keys)
}
