//! What `tune` returns, and its text.

use std::fmt;

use hcclang_ir::{CollectiveKind, Rank, Target, show_size};
use serde::Serialize;

use crate::baseline::HcclBasis;
use crate::engine::described;
use crate::options::Options;
use crate::report::OverallVerdict;
use crate::scope::place_with;
use crate::text::{CUT_SHORT, as_map, counted, distinct, fixed, percent, row, table};

/// The cluster and the root that a result is for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TunedCase {
    /// The cluster's name.
    pub topology: String,
    /// Its links that are down.
    pub down: Vec<String>,
    /// Its slow links and late ranks, and its routing unless that is the default.
    pub conditions: Vec<String>,
    /// The root, if the collective has one.
    pub root: Option<Rank>,
}

/// Where a winner came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EntryOrigin {
    /// One of the caller's sources.
    Source,
    /// The library.
    Library,
    /// A search.
    Synthesis,
}

/// One Plan of the Bundle.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TunedEntry {
    /// What it is for.
    #[serde(flatten)]
    pub case: TunedCase,
    /// What the caller or the library calls it.
    pub name: String,
    /// What its Plan is compiled for.
    pub target: &'static str,
    /// Where it came from.
    pub origin: EntryOrigin,
    /// The size for which synthesis found it.
    pub synthesized_for: Option<u64>,
    /// The least bytes of a rank's larger buffer that it serves.
    pub min_bytes: u64,
    /// The most, if there is a limit.
    pub max_bytes: Option<u64>,
    /// The most bytes of one block that a transfer may move in a round.
    pub round_bytes: Option<u64>,
}

/// The times at one size, in microseconds.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TunedSize {
    /// What they are for.
    #[serde(flatten)]
    pub case: TunedCase,
    /// The bytes of a rank's larger buffer.
    pub size: u64,
    /// An index into the entries.
    pub entry: usize,
    /// That entry's time.
    pub time_us: f64,
    /// If the entry had to be batch-invariant: the least time of any candidate.
    pub unrestricted_us: Option<f64>,
    /// Nine measurements in ten should fall between these two times, unless times are measured.
    pub range_us: Option<[f64; 2]>,
    /// Whether that entry is faster than HCCL's choice over the whole range of the prediction.
    pub is_gain_sure: Option<bool>,
    /// What no algorithm can beat, unless times are measured.
    pub bound_us: Option<f64>,
    /// What HCCL's selector picks, unless that cannot run.
    pub hccl: Option<String>,
    /// The time of that choice.
    pub hccl_us: Option<f64>,
    /// What that time is predicted from.
    pub hccl_basis: Option<HcclBasis>,
    /// The time of each of the caller's sources that was not left out.
    #[serde(serialize_with = "as_map")]
    pub sources_us: Vec<(String, f64)>,
    #[serde(skip)]
    pub(super) hccl_algorithm: Option<String>,
}

/// What HCCL runs at one size, with the rules for its tuner plugin and without. Times are predicted,
/// and in microseconds.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct RuledSize {
    /// The cluster's name.
    pub topology: String,
    /// The bytes of a rank's larger buffer.
    pub size: u64,
    /// What the rule for this size says, if there is one.
    pub rule: Option<String>,
    /// What HCCL then runs.
    pub algorithm: String,
    /// Its time.
    pub time_us: f64,
    /// What HCCL runs by default, unless that fails.
    pub hccl: Option<String>,
    /// Its time.
    pub hccl_us: Option<f64>,
}

/// What won where.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tuning {
    /// Always `Ok`, as only proved Plans can win.
    pub verdict: OverallVerdict,
    /// The collective's name.
    pub collective: &'static str,
    /// What the Plans are compiled for. HCCL is asked for the same engine.
    pub target: &'static str,
    /// What some of them may be compiled for instead.
    pub other_targets: Vec<&'static str>,
    /// Whether times were measured on this host's CPU runtime. Otherwise they are predicted.
    pub measured: bool,
    /// The Bundle's, in its order.
    pub entries: Vec<TunedEntry>,
    /// For each cluster, root and size.
    pub results: Vec<TunedSize>,
    /// For each cluster and size, if rules were written.
    pub rules: Vec<RuledSize>,
    /// Whether one tree, on one engine, reduces every element at every size. `None` if nothing is
    /// reduced, or if there are too many ranks to tell.
    pub batch_invariant: Option<bool>,
    /// What the text says of that.
    #[serde(skip)]
    pub(super) invariance_lines: Vec<String>,
    /// How many algorithms were compared.
    pub candidates: usize,
    /// The seed that was used.
    pub seed: u64,
    /// How long it all took.
    pub search_seconds: f64,
    /// False if the budget or the caller cut the sweep short.
    pub complete: bool,
    /// What the user should know, as the command prints it.
    pub warnings: Vec<String>,
}

impl TunedSize {
    /// Whether a speed-up above 1 is shown that may be none.
    fn is_gain_in_doubt(&self) -> bool {
        let is_shown = self.hccl_basis.is_some_and(HcclBasis::is_trusted);
        is_shown && self.is_gain_sure == Some(false) && self.hccl_us > Some(self.time_us * 1.005)
    }
}

impl TunedEntry {
    /// Its name, with what tells it from others of that name.
    fn label(&self) -> String {
        let part =
            |words, size: Option<u64>| size.map(|size| format!(" {words} {}", show_size(size)));
        let parts = [part("for", self.synthesized_for), part("in rounds of", self.round_bytes)];
        parts.into_iter().flatten().fold(self.name.clone(), |label, part| label + &part)
    }
}

const WHERE_RULES_APPLY: [&str; 3] = [
    "The rules apply when HCCL_TUNER_PLUGIN names HCCL's tuner plugin, HCCL_TUNER_CONFIG_FILE",
    "names their file, and HCCL_USE_NEW_SELECTOR=1. That selector also chooses for every other",
    "AllReduce, ReduceScatter and AllGather, and for no other collective.",
];

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let on_one_cluster = |TunedSize { case: a, .. }: &_, TunedSize { case: b, .. }: &_| {
            (&a.topology, &a.down) == (&b.topology, &b.down)
        };
        let mut parts = Vec::from_iter((!self.warnings.is_empty()).then(|| self.warnings.clone()));
        parts.extend(
            self.results.chunk_by(on_one_cluster).flat_map(|results| self.section(results)),
        );
        let rules = self.rules.chunk_by(|a, b| a.topology == b.topology);
        parts.extend(rules.map(|sizes| self.rules_section(sizes)));
        if !self.rules.is_empty() {
            parts.push(WHERE_RULES_APPLY.map(str::to_owned).to_vec());
        }
        parts.extend((!self.invariance_lines.is_empty()).then(|| self.invariance_lines.clone()));
        let parts = Vec::from_iter(parts.iter().map(|lines| lines.join("\n")));
        f.write_str(&parts.join("\n\n"))?;
        if self.entries.is_empty() {
            return Ok(());
        }
        f.write_str("\n\n")?;
        let entries = counted(self.entries.len(), "entry");
        let (candidates, seconds) = (counted(self.candidates, "candidate"), self.search_seconds);
        let ending = if self.complete { "" } else { CUT_SHORT };
        write!(f, "{entries} from {candidates} in {seconds:.1} s, with seed {}.{ending}", self.seed)
    }
}

impl Tuning {
    /// With no results yet.
    pub(super) fn new(
        kind: CollectiveKind,
        (target, others): (Target, &[Target]),
        options: &Options,
    ) -> Self {
        Self {
            verdict: OverallVerdict::Ok,
            collective: kind.name(),
            target: target.name,
            other_targets: others.iter().map(|it| it.name).collect(),
            measured: options.measure.is_some(),
            entries: Vec::new(),
            results: Vec::new(),
            rules: Vec::new(),
            batch_invariant: None,
            invariance_lines: Vec::new(),
            candidates: 0,
            seed: options.seed,
            search_seconds: 0.0,
            complete: true,
            warnings: Vec::new(),
        }
    }

    fn rules_section(&self, sizes: &[RuledSize]) -> Vec<String> {
        let mut rows = vec![row!["size", "rule", "HCCL then runs", "time us"]];
        rows[0].extend(row!["by default", "time us", "speed-up"]);
        for it in sizes {
            let rule = it.rule.as_deref().unwrap_or("-");
            let mut cells = row![show_size(it.size), rule, it.algorithm, fixed(it.time_us, 1)];
            cells.extend(match it.hccl.as_ref().zip(it.hccl_us) {
                Some((name, time)) => row![name, fixed(time, 1), ratio(time, it.time_us)],
                None => row!["-", "-", "-"],
            });
            rows.push(cells);
        }
        let (collective, cluster, target) = (self.collective, &sizes[0].topology, self.target);
        let head =
            format!("HCCL's {collective} on {cluster}, asked for {target}; times are predicted");
        [vec![head], table(rows, &[1, 2, 4])].concat()
    }

    /// The paragraphs for one cluster. The first root stands for all.
    fn section(&self, results: &[TunedSize]) -> Vec<Vec<String>> {
        let case = &results[0].case;
        let mut head = format!(
            "{} on {}",
            self.collective,
            place_with(&case.topology, &case.down, &case.conditions)
        );
        head.extend(case.root.map(|root| format!(", root {root}")));
        if let others @ 1.. = distinct(results.iter().map(|it| it.case.root)).len() - 1 {
            head += &format!(" (and {others} more)");
        }
        let times = if self.measured { "measured on this host" } else { "predicted" };
        let all = [&[self.target], &self.other_targets[..]].concat();
        let (targets, is_mixed) = (all.join(" or "), all.len() > 1);
        head += &format!(", for target {}; times are {times}", described(&targets));
        let entries = self.entries.iter().filter(|entry| entry.case == *case);
        let entries = entries.map(|it| {
            let engine = if is_mixed { format!(" on {}", it.target) } else { String::new() };
            row![format!("from {}", show_size(it.min_bytes)), it.label() + &engine]
        });

        let results = Vec::from_iter(results.iter().filter(|it| it.case == *case));
        let mut winners = vec![row!["size", "engine", "winner", "time us", "of bound"]];
        winners[0].extend(row!["HCCL's choice", "time us"]);
        let bases = distinct(results.iter().filter_map(|it| it.hccl_basis));
        let has_speed_ups = bases.iter().any(|basis| basis.is_trusted());
        winners[0].extend(has_speed_ups.then(|| "speed-up".to_owned()));
        let mut sources =
            vec![row!["size", "engine", "your source", "time us", "times the winner's"]];
        for it in &results {
            let (size, winner) = (show_size(it.size), self.entries[it.entry].label());
            let share = it
                .bound_us
                .filter(|&bound| bound > 0.0)
                .map(|bound| percent(bound / it.time_us, 0));
            let mut cells = row![
                size,
                self.entries[it.entry].target,
                winner,
                fixed(it.time_us, 1),
                share.as_deref().unwrap_or("-")
            ];
            cells.extend(match (&it.hccl_algorithm, it.hccl_us, it.hccl_basis) {
                (Some(family), Some(time), Some(HcclBasis::StandIn)) => {
                    row![format!("{family}, a stand-in"), fixed(time, 1), "-"]
                }
                (Some(name), Some(time), _) => {
                    let doubt = if it.is_gain_in_doubt() { "?" } else { "" };
                    row![name, fixed(time, 1), format!("{doubt}{}", ratio(time, it.time_us))]
                }
                _ => row!["-", "-", "-"],
            });
            cells.truncate(winners[0].len());
            winners.push(cells);
            let own = it.sources_us.iter();
            sources.extend(own.map(|(name, time)| {
                row![size, targets, name, fixed(*time, 1), ratio(*time, it.time_us)]
            }));
        }
        let mut winners = table(winners, &[1, 2, 5]);
        winners.extend(
            bases
                .iter()
                .flat_map(|it| it.note(all.iter().copied()).lines())
                .map(|line| format!("  {line}")),
        );
        if results.iter().any(|it| it.is_gain_in_doubt()) {
            winners.push(
                "  A ? marks a gain that does not hold over the range of the prediction."
                    .to_owned(),
            );
        }
        let has_ring = results.iter().any(|it| it.hccl_algorithm.as_deref() == Some("ring"));
        if !case.down.is_empty() && has_ring {
            let note =
                "  HCCL knows of no failed link, so a ring that avoids it stands for its choice";
            winners.push(note.to_owned());
        }
        let mut parts = vec![[vec![head], table(entries.collect(), &[0, 1])].concat(), winners];
        parts.extend((sources.len() > 1).then(|| table(sources, &[1, 2])));
        parts
    }
}

fn ratio(time: f64, base: f64) -> String {
    if base > 0.0 { format!("{:.2}", time / base) } else { "-".to_owned() }
}
