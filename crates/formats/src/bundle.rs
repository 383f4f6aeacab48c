//! The Bundle file format: JSON, whose entries each hold a whole Plan file.

use std::sync::Arc;

use hcclang_ir::{Bundle, BundleEntry, ClusterShape, Interrupt, Interrupted, Scope, SymmetricPlan};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::error::ReadError;
use crate::file::{InputFile, quoted, whole_number};
use crate::json::{self, Unparsed};
use crate::loaded::unrolled;
use crate::plan;
use crate::unknown_keys::UnknownKeys;

const FORMAT: &str = "hcclang-bundle";
const VERSION: u64 = 1;

/// What every version of the format keeps. It is read first, as the rest may differ.
#[derive(Deserialize)]
struct BundleVersion {
    #[serde(default)]
    format: Value,
    #[serde(default)]
    version: Value,
}

#[derive(Deserialize)]
struct BundleRecord<'a> {
    #[serde(rename = "format")]
    _format: Value,
    #[serde(rename = "version")]
    _version: Value,
    name: Option<String>,
    #[serde(borrow)]
    entries: Vec<Unparsed<'a, EntryRecord<'a>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct EntryRecord<'a> {
    #[serde(borrow)]
    topology: Option<Unparsed<'a, TopologyRecord>>,
    min_bytes: Option<Value>,
    max_bytes: Option<Value>,
    round_bytes: Option<Value>,
    #[serde(borrow)]
    plan: &'a RawValue,
}

#[derive(Deserialize)]
struct TopologyRecord {
    name: String,
    layers: Vec<Vec<Value>>,
    #[serde(default)]
    down: Vec<String>,
    chip: Option<String>,
    server: Option<String>,
    #[serde(rename = "topo-file")]
    topo_file: Option<String>,
}

/// A Bundle of which some entries may be symmetric.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SymmetricBundle {
    /// The Plan of a symmetric entry lists no rank here. That is enough to select an entry.
    pub bundle: Bundle,
    /// By entry: its Plan, if that is symmetric.
    pub symmetric: Vec<Option<Arc<SymmetricPlan>>>,
}

/// Writes a Bundle as JSON. The same Bundle always gives the same bytes.
pub fn bundle_to_json(bundle: &Bundle, interrupt: &Interrupt) -> Result<String, Interrupted> {
    write(bundle, &[], interrupt)
}

/// The same for a Bundle with symmetric entries.
pub fn symmetric_bundle_to_json(
    bundle: &SymmetricBundle,
    interrupt: &Interrupt,
) -> Result<String, Interrupted> {
    write(&bundle.bundle, &bundle.symmetric, interrupt)
}

fn write(
    bundle: &Bundle,
    symmetric: &[Option<Arc<SymmetricPlan>>],
    interrupt: &Interrupt,
) -> Result<String, Interrupted> {
    let name = json!(bundle.name);
    let mut text = format!(
        "{{\"format\": \"{FORMAT}\", \"version\": {VERSION}, \"name\": {name}, \"entries\": ["
    );
    for (nth, BundleEntry { plan, scope }) in bundle.entries.iter().enumerate() {
        text += if nth == 0 { "\n{" } else { ",\n{" };
        if let Some(ClusterShape { name, layers, chip, server, topo_file }) = &scope.cluster {
            let (name, layers) = (json!(name), json!(layers));
            text += &format!("\"topology\": {{\"name\": {name}, \"layers\": {layers}");
            for (key, value) in [("chip", chip), ("server", server), ("topo-file", topo_file)] {
                text.extend(value.as_ref().map(|value| format!(", \"{key}\": {}", json!(value))));
            }
            if !scope.down.is_empty() {
                text += &format!(", \"down\": {}", json!(scope.down));
            }
            text += "}, ";
        }
        let limits = [
            ("min-bytes", Some(*scope.bytes.start())),
            ("max-bytes", Some(*scope.bytes.end()).filter(|&most| most < u64::MAX)),
            ("round-bytes", scope.round_bytes),
        ];
        for (key, bytes) in limits {
            text.extend(bytes.map(|bytes| format!("\"{key}\": {bytes}, ")));
        }
        text += "\"plan\":\n";
        text += &match symmetric.get(nth) {
            Some(Some(plan)) => plan::symmetric_to_json(plan, interrupt)?,
            _ => plan::to_json(plan, interrupt)?,
        };
        text += "}";
    }
    Ok(text + "\n]}\n")
}

/// Reads a Bundle with its warnings, or gives `None` for a text that does not claim to be one.
///
/// `name` is the file's path, for messages. Symmetric Plans are unrolled.
pub fn read_bundle(
    name: &str,
    text: &str,
    interrupt: &Interrupt,
) -> Result<Option<(Bundle, Vec<String>)>, ReadError> {
    let Some((SymmetricBundle { mut bundle, symmetric }, warnings)) =
        read_symmetric_bundle(name, text, interrupt)?
    else {
        return Ok(None);
    };
    for (entry, symmetric) in bundle.entries.iter_mut().zip(symmetric) {
        if let Some(plan) = symmetric {
            entry.plan = Arc::new(unrolled(&plan, InputFile::new(name, text)?, interrupt)?);
        }
    }
    Ok(Some((bundle, warnings)))
}

/// Like [`read_bundle`], but keeps symmetries.
pub fn read_symmetric_bundle(
    name: &str,
    text: &str,
    interrupt: &Interrupt,
) -> Result<Option<(SymmetricBundle, Vec<String>)>, ReadError> {
    let file = InputFile::new(name, text)?;
    let content = file.text.trim_start();
    if !content.starts_with('{') {
        return Ok(None);
    }
    let header: BundleVersion = json::record(file, file.text, &UnknownKeys::default())?;
    if !header.format.as_str().is_some_and(|format| format.eq_ignore_ascii_case(FORMAT)) {
        return Ok(None);
    }
    let at_start = |cause| file.error(file.offset_of(content), cause);
    let version = number("version", &header.version).map_err(at_start)?;
    if version != VERSION {
        return Err(at_start(format!(
            "this is {FORMAT} version {version}, and this HCCLang reads only version {VERSION}"
        )));
    }
    let unknown_keys = UnknownKeys::default();
    let record: BundleRecord = json::record(file, file.text, &unknown_keys)?;
    if record.entries.is_empty() {
        return Err(at_start("the Bundle has no entries".to_owned()));
    }
    let entry = |unparsed: &Unparsed<EntryRecord>| {
        let (record, offset) = unparsed.parse(file, &unknown_keys)?;
        let plan = plan::from_json(file.part(record.plan.get()), &unknown_keys, interrupt)?;
        let topology = record.topology.as_ref().map(|topology| topology.parse(file, &unknown_keys));
        let topology = topology.transpose()?.map(|(topology, _)| topology);
        let scope = scope(&record, topology, plan.base.collective.ranks())
            .map_err(|cause| file.error(offset, cause))?;
        let (plan, symmetric) = match plan.symmetry.axes() {
            [] => (plan.base, None),
            _ => (plan.with_ranks(Vec::new()), Some(Arc::new(plan))),
        };
        Ok((BundleEntry { plan: Arc::new(plan), scope }, symmetric))
    };
    let (entries, symmetric) =
        record.entries.iter().map(entry).collect::<Result<_, ReadError>>()?;
    let bundle = Bundle { name: record.name.unwrap_or_default(), entries };
    Ok(Some((SymmetricBundle { bundle, symmetric }, unknown_keys.into_warnings())))
}

fn number(key: &str, value: &Value) -> Result<u64, String> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    whole_number(&text)
        .ok_or_else(|| format!("`{key}` must be a whole number, not {}", quoted(&text)))
}

fn scope(
    record: &EntryRecord,
    topology: Option<TopologyRecord>,
    ranks: u32,
) -> Result<Scope, String> {
    let optional = |key, value: &Option<Value>| value.as_ref().map(|x| number(key, x)).transpose();
    let least = optional("min-bytes", &record.min_bytes)?.unwrap_or(0);
    let most = optional("max-bytes", &record.max_bytes)?.unwrap_or(u64::MAX);
    if least > most {
        return Err(format!("`min-bytes` is {least}, which is above `max-bytes`, {most}"));
    }
    let round_bytes = optional("round-bytes", &record.round_bytes)?;
    if round_bytes == Some(0) {
        return Err("`round-bytes` cannot be 0; leave it out for no limit".to_owned());
    }
    let cluster = topology.as_ref().map(|record| cluster(record, ranks)).transpose()?;
    let down = topology.map(|record| record.down).unwrap_or_default();
    Ok(Scope { cluster, down, bytes: least..=most, round_bytes })
}

fn cluster(record: &TopologyRecord, ranks: u32) -> Result<ClusterShape, String> {
    let misfit =
        || format!("`layers` must list layers whose groups add up to the Plan's {ranks} ranks");
    let layer = |sizes: &Vec<Value>| {
        let sizes = sizes.iter().map(|size| number("layers", size));
        let sizes = sizes.collect::<Result<Vec<_>, _>>()?;
        let sum = sizes.iter().copied().fold(0, u64::saturating_add);
        if sum != u64::from(ranks) || sizes.contains(&0) {
            return Err(misfit());
        }
        Ok(sizes.into_iter().map(|size| size as u32).collect())
    };
    if record.layers.is_empty() {
        return Err(misfit());
    }
    let layers = record.layers.iter().map(layer).collect::<Result<_, _>>()?;
    let [chip, server, topo_file] =
        [&record.chip, &record.server, &record.topo_file].map(Clone::clone);
    Ok(ClusterShape { name: record.name.clone(), layers, chip, server, topo_file })
}
