//! `HCCL_ALGO`, in both of its grammars, as families of the library.

use hcclang_ir::CollectiveKind::{self, *};

use crate::Cause;

/// A family of the library, or `None` for the communicator's default.
type Family = Option<&'static str>;

/// The names of the grammar by levels, each with its family on one server and on several.
const BY_LEVELS: [(&str, &str, &str); 10] = [
    ("ring", "ring", "sequence-ring"),
    ("hdr", "rhd", "sequence-rhd"),
    ("nhr", "nhr", "sequence"),
    ("nhrv1", "nhr", "sequence"),
    ("nb", "nb", "nb"),
    ("ahc", "ahc", "ahc"),
    ("ahcbroke", "ahc", "ahc"),
    ("pipeline", "pipeline", "pipeline"),
    ("pairwise", "pairwise", "pairwise"),
    ("fullmesh", "mesh", "mesh"),
];

const MESH: &[&str] = &["mesh", "meshtwoshot", "mesh2die", "meshmultilink"];
const CHUNK: &[&str] = &["meshchunk", "meshchunktwoshot"];
const NHR: &[&str] = &["nhr", "nhrmultilink", "nhraicpureduce"];
const ANY_MESH: &[&str] = &[
    "mesh",
    "meshtwoshot",
    "mesh2die",
    "meshmultilink",
    "meshoneshot",
    "meshchunk",
    "meshchunktwoshot",
    "meshconcur",
];

/// What stands in for the cost selector's algorithms: an executor, the templates of each level, and
/// the family. Where a setting only excludes, the first row that is left serves.
const STAND_INS: [(&str, &[&[&str]], Family); 13] = [
    ("sole", &[&["mesh", "meshoneshot", "meshtwoshot"]], None),
    ("sole", &[MESH], Some("mesh")),
    ("sole", &[&["meshoneshot"]], Some("mesh-oneshot")),
    ("sole", &[NHR], Some("nhr")),
    ("sole", &[CHUNK], Some("mesh-chunk")),
    ("sole", &[&["meshconcur"]], Some("mesh-concur")),
    ("sequence", &[&["meshconcur"], NHR], Some("sequence-concur")),
    ("sequence", &[ANY_MESH, NHR], Some("sequence")),
    ("sequence", &[NHR], Some("nhr")),
    ("parallel", &[ANY_MESH, NHR], Some("parallel")),
    ("pipeline", &[ANY_MESH, NHR], Some("pipeline")),
    ("concur", &[ANY_MESH, NHR], Some("concurrent")),
    ("strictordered", &[ANY_MESH], Some("mesh-strict")),
];

/// Which built-in algorithms a user prefers.
#[derive(Debug, Clone, Default)]
pub struct Preference(Vec<(Option<CollectiveKind>, Rule)>);

#[derive(Debug, Clone)]
enum Rule {
    /// A row of [`BY_LEVELS`] for each level, unless it is `NA`.
    Levels([Option<usize>; 3]),
    /// The rows of [`STAND_INS`] that are asked for, or excluded.
    Rows { rows: Vec<usize>, excluded: bool },
}

fn plain(name: &str) -> String {
    name.replace(['-', '_'], "")
}

fn negated(text: &str) -> (&str, bool) {
    let inner = text.strip_prefix("not(").and_then(|rest| rest.strip_suffix(')'));
    inner.map_or((text, false), |inner| (inner, true))
}

fn level(name: &str) -> Result<usize, Cause> {
    let number = name.strip_prefix("level").and_then(|digit| digit.parse().ok());
    number.filter(|&number| number < 3).ok_or_else(|| format!("{name:?} is not level0, 1 or 2"))
}

fn operator(name: &str) -> Result<CollectiveKind, Cause> {
    let name = if plain(name) == "alltoallvc" { "all2allv" } else { name };
    name.parse().map_err(|error: hcclang_ir::UnknownName| error.to_string())
}

impl Preference {
    /// Letter case and white space do not matter.
    pub fn parse(text: &str) -> Result<Self, Cause> {
        let text = String::from_iter(text.to_lowercase().split_whitespace());
        let by_levels = (0..10).any(|number| text.contains(&format!("level{number}:")));
        let parts = text.split(if by_levels { '/' } else { ';' }).filter(|part| !part.is_empty());
        let rule = |part: &str| {
            let (kind, rest) = match part.split_once(if by_levels { '=' } else { ':' }) {
                Some(("others", rest)) => (None, rest),
                Some((name, rest)) => (Some(operator(name)?), rest),
                None => (None, part),
            };
            Ok((kind, if by_levels { levels(rest)? } else { rows(rest)? }))
        };
        parts.map(rule).collect::<Result<_, _>>().map(Self)
    }

    /// The families to try for a collective, best first. `None` is the default.
    pub fn families(&self, kind: CollectiveKind, servers: u32) -> Vec<Family> {
        let sibling = match kind {
            AllGatherV => AllGather,
            ReduceScatterV => ReduceScatter,
            All2AllV => All2All,
            kind => kind,
        };
        let applies = |own: &Option<_>| own.is_none_or(|own| own == kind || own == sibling);
        let mut rules = Vec::from_iter(self.0.iter().filter(|rule| applies(&rule.0)));
        // By levels, a collective's own part wins wherever it stands. Otherwise later parts win.
        rules.sort_by_key(|(own, rule)| matches!(rule, Rule::Levels(_)) && own.is_some());
        let (mut open, mut families) = (Vec::from_iter(0..STAND_INS.len()), Vec::new());
        for (_, rule) in rules.into_iter().rev() {
            match rule {
                Rule::Levels([inner, between, above]) => {
                    let order = if servers > 1 { [between, above] } else { [inner, between] };
                    let row = order.into_iter().chain([above, inner]).flatten().next();
                    let row = row.map(|&row| BY_LEVELS[row]);
                    return vec![row.map(|row| if servers > 1 { row.2 } else { row.1 })];
                }
                Rule::Rows { rows, excluded } => {
                    let asked = rows.iter().filter(|row| !excluded && open.contains(row));
                    families.extend(asked.map(|&row| STAND_INS[row].2).filter(Option::is_some));
                    open.retain(|row| !excluded || !rows.contains(row));
                }
            }
        }
        families.extend(open.into_iter().map(|row| STAND_INS[row].2));
        families
    }
}

fn levels(text: &str) -> Result<Rule, Cause> {
    let mut rows = [None; 3];
    for part in text.split(';').filter(|part| !part.is_empty()) {
        let (name, algorithm) =
            part.split_once(':').ok_or_else(|| format!("{part:?} is not levelN:ALGORITHM"))?;
        let row = BY_LEVELS.iter().position(|row| row.0 == plain(algorithm));
        if row.is_none() && !matches!(algorithm, "na" | "null") {
            return Err(format!(
                "{algorithm:?} is not NA, ring, H-D_R, NHR, NHR_V1, NB, AHC, pipeline, pairwise or fullmesh"
            ));
        }
        rows[level(name)?] = row;
    }
    Ok(Rule::Levels(rows))
}

fn rows(text: &str) -> Result<Rule, Cause> {
    let (text, excluded) = negated(text);
    let is_executor = |name: &str| STAND_INS.iter().any(|row| row.0 == plain(name));
    let (executor, list) = match text.split_once('{') {
        Some((name, rest)) => {
            (name, rest.strip_suffix('}').ok_or_else(|| format!("{text:?} lacks its `}}`"))?)
        }
        None if is_executor(text) => (text, ""),
        None => ("sole", text),
    };
    if !is_executor(executor) {
        return Err(format!(
            "{executor:?} is not sole, sequence, parallel, pipeline, concur or strictordered"
        ));
    }
    let mut wanted = Vec::new();
    for (nth, item) in list.split(',').filter(|item| !item.is_empty()).enumerate() {
        let (at, item) = match item.split_once('=') {
            Some((name, item)) => (level(name)?, item),
            None => (nth, item),
        };
        let (template, is_negated) = negated(item);
        let template = plain(template);
        if !ANY_MESH.iter().chain(NHR).any(|known| *known == template) {
            let known = [ANY_MESH, NHR].concat().join(", ");
            return Err(format!("{template:?} is no executor, and none of the templates {known}"));
        }
        wanted.push((at, template, is_negated));
    }
    let matches = |&row: &usize| {
        let (own, levels, _) = STAND_INS[row];
        let has = |(at, name, is_negated): &(usize, String, bool)| {
            let names = levels[(*at).min(levels.len() - 1)];
            if *is_negated { names[0] != name } else { names.contains(&&**name) }
        };
        own == plain(executor) && wanted.iter().all(has)
    };
    let mut rows = Vec::from_iter((0..STAND_INS.len()).filter(matches));
    if wanted.is_empty() {
        // A bare executor means its plain form first.
        rows.sort_by_key(|&row| STAND_INS[row].2 != Some(STAND_INS[row].0));
    }
    Ok(Rule::Rows { rows, excluded })
}
