//! Reads a calibrated cluster file.

use std::path::Path;

use super::cluster::{FORMAT, read_figures};
use super::cluster_fields::quantity;
use super::fields::JsonField;
use super::json::{self, JsonValue};
use super::log::ReadLog;
use crate::calibration::VERSION;
use crate::{
    CalibrationData, ClusterSource, ClusterSpec, FigureBasis, FigureUnit, MeasuredCall, Topology,
    TopologyError, figures,
};

/// A calibrated file has few entries, so larger files are not examined.
const MAX_BYTES: usize = 8 << 20;
const MAX_ENTRIES: usize = 16_384;
const KEYS: &[&str] = &[
    "format",
    "version",
    "comment",
    "base",
    "figures",
    "spreads",
    "correlations",
    "measured_on",
    "library_times",
    "checksum",
];

/// The cluster of a calibrated file, or `None` for any other file. `load` loads its base, whose files
/// are named from the calibrated file's folder.
pub(crate) fn read_calibrated(
    path: &Path,
    text: &str,
    load: impl FnOnce(ClusterSpec) -> Result<Topology, TopologyError>,
) -> Result<Option<Topology>, TopologyError> {
    let (name, log) = (path.to_string_lossy(), ReadLog::default());
    if text.len() > MAX_BYTES || !text.to_ascii_lowercase().contains(FORMAT) {
        return Ok(None);
    }
    let text = json::clean(&name, text, &log)?;
    let root = json::parse(&name, &text, &mut |_, _| ())?;
    if root.get("base").is_none() {
        return Ok(None);
    }
    let root = JsonField::root(&name, &root, &log);
    root.version(&[VERSION.into()], "2, the only version with \"base\" that this HCCLang reads");
    root.check_keys(KEYS);
    let spec = base(&root.get("base"), path);
    log.check()?;
    let Some(spec) = spec else { return Ok(None) };
    let mut topology =
        load(spec).map_err(|error| TopologyError::Usage(format!("{name}: base: {error}")))?;
    read_figures(&root.get("figures"), &mut topology.figures);
    read_spreads(&root.get("spreads"), &mut topology);
    let (correlations, times) =
        (root.get("correlations").non_empty(), root.get("library_times").non_empty());
    let correlations = correlations.iter().flat_map(|list| list.items(0..=MAX_ENTRIES));
    let correlations = correlations.filter_map(|entry| {
        let mut key =
            |item: &JsonValue| Some(figures::find(&mut topology.figures, &item.text()?)?.key);
        let found = match entry.json.map(JsonValue::items) {
            Some([a, b, by]) => key(a).zip(key(b)).zip(by.number().filter(|by| by.abs() <= 1.0)),
            _ => None,
        };
        let ((a, b), by) =
            entry.expect(found, "the names of two figures, and a number from -1 to 1")?;
        Some((a, b, by))
    });
    let correlations = correlations.collect();
    let times = times.iter().flat_map(|list| list.objects(0..=MAX_ENTRIES));
    let mut library_times = Vec::from_iter(times.filter_map(|entry| measured_call(&entry)));
    let (measured_on, outline) = (root.get("measured_on").non_empty(), topology.outline());
    let measured_on = measured_on.as_ref().and_then(|field| field.text(MAX_BYTES));
    if let Some(other) = measured_on.filter(|other| *other != outline) {
        library_times.clear();
        topology.warnings.push(format!(
            "{name} was measured on {other:?}, and its base is now {outline:?}; its figures are \
             used, but not its measured times"
        ));
    }
    let data = CalibrationData { correlations, library_times };
    log.check()?;
    topology.warnings.extend(log.findings().0);
    topology.name = name.to_string();
    topology.with_calibration(data).derived().map(Some)
}

fn base(field: &JsonField, path: &Path) -> Option<ClusterSpec> {
    field.is_object().then(|| field.check_keys(&["topology", "topo_file", "chip", "pod"]))?;
    let text = |key| field.get(key).non_empty()?.text(4_096).map(String::from);
    let beside = |name: &str| path.with_file_name("").join(name);
    let name = field.get("topology").text(4_096)?;
    let source = match ClusterSource::from(&*name) {
        preset @ ClusterSource::Preset(_) if !beside(&name).is_file() => preset,
        _ => ClusterSource::File(beside(&name)),
    };
    Some(ClusterSpec {
        topo_file: text("topo_file").as_deref().map(beside),
        chip: text("chip"),
        pod: field.get("pod").non_empty().and_then(|pod| pod.flag()).unwrap_or(false),
        ..ClusterSpec::new(source)
    })
}

/// A figure that has both a value and a spread counts as fitted.
fn read_spreads(field: &JsonField, topology: &mut Topology) {
    let Some(field) = field.non_empty().filter(JsonField::is_object) else { return };
    for (name, _) in field.json.map_or(&[][..], JsonValue::members).iter().take(100) {
        let entry = field.get(name);
        let spread = entry.json.and_then(JsonValue::number).filter(|it| (0.0..=10.0).contains(it));
        let figure = entry
            .expect(figures::find(&mut topology.figures, name), "the name of a figure as its key");
        if let Some((figure, spread)) = figure.zip(entry.expect(spread, "a number from 0 to 10")) {
            figure.spread = spread;
            if figure.is_stated {
                (figure.basis, figure.source) =
                    (FigureBasis::Fitted, "this cluster's measurements".into());
            }
        }
    }
}

fn measured_call(entry: &JsonField) -> Option<MeasuredCall> {
    entry.check_keys(&["collective", "target", "bytes", "time_us"]);
    let bytes = entry.get("bytes");
    let count = bytes.json.and_then(JsonValue::number).filter(|it| it.fract() == 0.0 && *it >= 1.0);
    Some(MeasuredCall {
        collective: entry.get("collective").named()?,
        target: entry.get("target").named::<hcclang_ir::Target>()?.name.to_owned(),
        bytes: bytes.expect(count, "a whole number from 1")? as u64,
        time_us: quantity(&entry.get("time_us"), FigureUnit::Microseconds)?,
    })
}
