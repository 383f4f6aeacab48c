//! `hcclang.json`, which lists the calls that a generated project was made for. The same entries can
//! stand as comments in a C header.

use std::collections::{BTreeMap, HashSet};

use hcclang_ir::{Rank, near_miss};
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::ser::PrettyFormatter;

use crate::error::ReadError;

const FORMAT: &str = "hcclang-project";
/// The first version, and the one that adds groups. A file has the lowest that can hold it.
const VERSIONS: [u64; 2] = [1, 2];
const COMMENT_MARK: &str = "// hcclang.json entry: ";
const FILE_KEYS: &[&str] = &["format", "version", "note", "target", "entries"];
const ENTRY_KEYS: &[&str] = &[
    "collective",
    "ranks",
    "topology",
    "root",
    "topo_file",
    "chip",
    "down",
    "figures",
    "pod",
    "slow",
    "late",
    "routing",
    "members",
    "layout",
    "group",
];

/// One call, and the options that load its cluster. Files are named from the project's folder.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[expect(missing_docs, reason = "the fields are the command's options of those names")]
pub struct ManifestEntry {
    pub collective: String,
    pub ranks: u32,
    pub topology: Option<String>,
    pub root: Option<Rank>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topo_file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chip: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub down: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_object")]
    pub figures: Vec<(String, String)>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pod: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub slow: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub late: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub routing: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layout: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
}

fn as_object<S: Serializer>(pairs: &[(String, String)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().cloned())
}

/// JSON in ASCII, which is safe in a comment whatever encoding a C compiler assumes.
fn to_ascii_json(value: &impl Serialize, indent: &str) -> String {
    let (mut bytes, formatter) = (Vec::new(), PrettyFormatter::with_indent(indent.as_bytes()));
    let written =
        value.serialize(&mut serde_json::Serializer::with_formatter(&mut bytes, formatter));
    written.expect("all keys are strings");
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    String::from_utf8_lossy(&bytes).encode_utf16().map(escape).collect()
}

/// The text of `hcclang.json`.
pub fn manifest_to_json(note: &str, target: &str, entries: &[ManifestEntry]) -> String {
    #[derive(Serialize)]
    struct Manifest<'a> {
        format: &'a str,
        version: u64,
        note: &'a str,
        target: &'a str,
        entries: &'a [ManifestEntry],
    }
    let has_groups = entries.iter().any(|it| !it.members.is_empty() || it.layout.is_some());
    let version = VERSIONS[usize::from(has_groups)];
    to_ascii_json(&Manifest { format: FORMAT, version, note, target, entries }, "  ") + "\n"
}

/// The entries as comments, a line each, to append to a C header.
pub fn manifest_to_comments(entries: &[ManifestEntry]) -> String {
    let line = |entry| to_ascii_json(entry, "").replace(",\n", ", ").replace('\n', "");
    let mut seen = HashSet::new();
    let lines = entries.iter().map(line).filter(|line| seen.insert(line.clone()));
    let lines = String::from_iter(lines.map(|line| format!("{COMMENT_MARK}{line}\n")));
    format!("\n// clang-format off\n{lines}// clang-format on\n")
}

/// Reads `hcclang.json`. `name` is the file's path, for messages.
pub fn read_manifest(name: &str, text: &str) -> Result<Vec<ManifestEntry>, ReadError> {
    let file: Value = serde_json::from_str(text).map_err(|error| damaged(name, error))?;
    let keys = members(&file, FILE_KEYS, "").map_err(|cause| damaged(name, cause))?;
    let refuse = |cause| Err(ReadError::Unreadable(format!("{name}: {cause}")));
    if let Some(format) =
        keys.get("format").map(|it| plain(it)).filter(|it| !it.eq_ignore_ascii_case(FORMAT))
    {
        return refuse(format!("this is '{}', and not {FORMAT}", format.escape_debug()));
    }
    let required = |key| keys.get(key).ok_or_else(|| damaged(name, format!("it lacks '{key}'")));
    let version = required("version")?;
    if whole(version).is_none_or(|version| !VERSIONS.contains(&version)) {
        let (version, [first, last]) = (plain(version), VERSIONS);
        return refuse(format!(
            "version {version} is unknown, and this HCCLang reads only {first} and {last}"
        ));
    }
    entries(
        name,
        required("entries")?.as_array().ok_or_else(|| damaged(name, "entries is no list"))?,
    )
}

/// Reads the entries that stand as comments in a header. There may be none.
pub fn read_manifest_comments(name: &str, header: &str) -> Result<Vec<ManifestEntry>, ReadError> {
    let lines = header.split(['\n', '\r']).filter_map(|line| line.strip_prefix(COMMENT_MARK));
    let values = lines.map(serde_json::from_str).collect::<Result<Vec<Value>, _>>();
    entries(name, &values.map_err(|error| damaged(name, error))?)
}

fn damaged(name: &str, cause: impl std::fmt::Display) -> ReadError {
    ReadError::Unreadable(format!("{name}: not as `hcclang generate` wrote it: {cause}"))
}

fn entries(name: &str, values: &[Value]) -> Result<Vec<ManifestEntry>, ReadError> {
    let entries = values.iter().enumerate().map(|(nth, it)| entry(it, &format!("entries[{nth}].")));
    entries.collect::<Result<_, _>>().map_err(|cause| damaged(name, cause))
}

fn entry(value: &Value, place: &str) -> Result<ManifestEntry, String> {
    let keys = members(value, ENTRY_KEYS, place)?;
    let given = |key| keys.get(key).copied().filter(|value| !value.is_null() && *value != "");
    let required = |key| given(key).ok_or_else(|| format!("it lacks '{key}'"));
    let wrong = |key: &str, expected| format!("{place}{key} should be {expected}");
    let number = |key, value| {
        whole(value).and_then(|it| it.try_into().ok()).ok_or_else(|| wrong(key, "a whole number"))
    };
    let list = |key, expected| match given(key) {
        None => Ok(Vec::new()),
        Some(Value::Array(items)) => Ok(items.iter().map(plain).collect()),
        Some(Value::String(item)) => Ok(vec![item.clone()]),
        Some(_) => Err(wrong(key, expected)),
    };
    Ok(ManifestEntry {
        collective: required("collective")?
            .as_str()
            .ok_or_else(|| wrong("collective", "a name"))?
            .into(),
        ranks: number("ranks", required("ranks")?)?,
        topology: given("topology").map(plain),
        root: given("root").map(|root| number("root", root)).transpose()?,
        topo_file: given("topo_file").map(plain),
        chip: given("chip").map(plain),
        down: list("down", "a list of links")?,
        slow: list("slow", "a list of links and shares")?,
        late: list("late", "a list of ranks and times")?,
        routing: given("routing").map(plain),
        members: list("members", "a list of groups")?,
        layout: given("layout").map(plain),
        group: given("group").map(plain),
        figures: match given("figures") {
            None => Vec::new(),
            Some(Value::Object(all)) => {
                all.iter().map(|(key, it)| (key.clone(), plain(it))).collect()
            }
            Some(_) => return Err(wrong("figures", "an object")),
        },
        pod: given("pod").is_some_and(|pod| matches!(&*plain(pod).to_lowercase(), "true" | "1")),
    })
}

/// The known keys of an object, in any letter case. A key that is nearly known is an error.
fn members<'a>(
    object: &'a Value,
    known: &[&'static str],
    place: &str,
) -> Result<BTreeMap<&'static str, &'a Value>, String> {
    let mut members = BTreeMap::new();
    let whole = if place.is_empty() { "it" } else { place.trim_end_matches('.') };
    for (key, value) in object.as_object().ok_or_else(|| format!("{whole} should be an object"))? {
        if let Some(&name) = known.iter().find(|name| hcclang_ir::same_name(name, key)) {
            if members.insert(name, value).is_some_and(|other| other != value) {
                return Err(format!("{place}{name} is given twice"));
            }
        } else if let Some(meant) = near_miss(key, known.iter().copied()) {
            return Err(format!("{place}{key} is no known key; did you mean \"{meant}\"?"));
        }
    }
    Ok(members)
}

/// A string without its quotes, or any other value as JSON.
fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn whole(value: &Value) -> Option<u64> {
    crate::file::whole_number(plain(value).trim())
}
