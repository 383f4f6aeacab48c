//! Times HCCL's own algorithms, and writes rules that make it pick the fastest.
//!
//! A rule can only prefer an algorithm or rule one out, and cannot name all of them. So the
//! candidates are the rules themselves, and having none: each is tried on the library at each size.

use std::path::Path;

use hcclang_formats::{MAX_TUNER_FILE_BYTES, TunerAction, TunerRule, TunerRules, TunerScope};
use hcclang_ir::{CollectiveKind, ExpansionMode, Operator, Target, show_size};
use hcclang_recording::Case;
use hcclang_runner::{CostTable, takes_operator};
use hcclang_topology::Cluster;
use hcclang_tuning::{choose, crossover, usual_sizes};

use super::result::RuledSize;
use crate::baseline::HcclCalls;
use crate::error::{Error, Result, refuse, usage};
use crate::options::Options;
use crate::text::{distinct, listed};
use crate::verbs::emulate::{HcclLibrary, RecordedCall, Selector};

/// The smallest gain that justifies another rule.
const MARGIN: f64 = 0.01;

pub struct RuleSearch<'a> {
    library: &'a HcclLibrary,
    kind: CollectiveKind,
    /// The rules' name for the collective.
    key: &'static str,
    mode: ExpansionMode,
    sizes: &'a [u64],
    options: &'a Options,
}

/// A rule, or having none, and what HCCL does under it at each size.
struct Candidate {
    action: Option<TunerAction>,
    /// `None` where the rule would change nothing, or may not be used.
    calls: Vec<Option<RecordedCall>>,
}

impl Candidate {
    /// Infinite unless the call is proved right.
    fn time(&self, nth: usize) -> f64 {
        let proved = self.calls[nth].as_ref().filter(|call| call.doubt.is_none());
        proved.and_then(|call| call.tasks.as_ref()).map_or(f64::INFINITY, |tasks| tasks.time_us)
    }

    fn algorithm(&self, nth: usize) -> Option<&str> {
        self.calls[nth].as_ref()?.algorithm.as_deref()
    }
}

fn fails(call: &RecordedCall) -> bool {
    call.is_faulty || call.tasks.is_none()
}

impl<'a> RuleSearch<'a> {
    pub fn new(
        library: &'a HcclLibrary,
        kind: CollectiveKind,
        target: Target,
        sizes: &'a [u64],
        options: &'a Options,
    ) -> Result<Self> {
        let Some(key) = TunerRules::key(kind) else {
            refuse!("HCCL reads rules only for allreduce, reducescatter and allgather, not {kind}")
        };
        let Some(mode) = ExpansionMode::of(target.engine).filter(|&it| it != ExpansionMode::Aiv)
        else {
            refuse!("no rules are written for target {target}; with --rules, use aicpu or ccu")
        };
        Ok(Self { library, kind, key, mode, sizes, options })
    }

    /// Adds the rules for each cluster to a file.
    pub fn write(
        &self,
        path: &Path,
        clusters: &[Cluster],
        remarks: &mut Vec<String>,
    ) -> Result<Vec<RuledSize>> {
        // A file that cannot be edited is refused before the work. It may change meanwhile.
        read_rules(path)?;
        let (mut found, mut results) = (Vec::<(&Cluster, TunerScope, _)>::new(), Vec::new());
        for cluster in clusters {
            let (scope, rules) = self.search(cluster, &mut results, remarks)?;
            if let Some((other, ..)) = found.iter().find(|(_, known, _)| *known == scope) {
                refuse!("HCCL's rules cannot tell {} from {}", cluster.name(), other.name());
            }
            found.push((cluster, scope, rules));
            found.extend(
                self.mend_others(cluster, remarks)?
                    .into_iter()
                    .map(|(scope, rules)| (cluster, scope, rules)),
            );
        }
        let mut file = read_rules(path)?;
        for (cluster, scope, rules) in found {
            let hiding = file.replace(&scope, &rules);
            remarks.extend((!hiding.is_empty()).then(|| {
                format!(
                    "{} has earlier rules for {} that match calls on {} too: number {}. They are \
                     kept, and HCCL obeys the first match",
                    path.display(),
                    scope.collective,
                    cluster.name(),
                    listed(hiding)
                )
            }));
        }
        let Some(text) = file.to_json() else {
            refuse!("{}: with the new rules, it has more than HCCL's plugin reads", path.display())
        };
        self.options.context.write(|| hcclang_files::write_text(path, &text))?;
        Ok(results)
    }

    fn search(
        &self,
        cluster: &Cluster,
        results: &mut Vec<RuledSize>,
        remarks: &mut Vec<String>,
    ) -> Result<(TunerScope, Vec<TunerRule>)> {
        let cases = self.cases(cluster, self.options)?;
        let each = |selector| Vec::from_iter(cases.iter().map(|case| (case.clone(), selector)));
        let unruled = self.record(&each(Selector::ByCost(None)), cluster)?;
        let Some(tables) = unruled.iter().map(|it| it.cost_tables.first().cloned()).collect()
        else {
            let doubt = unruled.iter().find_map(|call| call.doubt.as_ref());
            let cause = doubt.map(|doubt| format!(": its call is {doubt}")).unwrap_or_default();
            refuse!("this HCCL does not consult a tuner plugin on {}{cause}", cluster.name())
        };
        let (tables, scope): (Vec<CostTable>, _) = (tables, self.scope(&unruled[0].cost_tables));
        let mut candidates = self.try_rules(&cases, &tables, cluster)?;
        let fails_unruled = unruled.iter().any(fails);
        candidates.push(Candidate { action: None, calls: unruled.into_iter().map(Some).collect() });
        let chosen = self.choose_safely(&mut candidates, cluster, remarks)?;

        let defaults = self.record(&each(Selector::Default), cluster)?;
        let mut slower = Vec::new();
        for (nth, (&size, default)) in self.sizes.iter().zip(defaults).enumerate() {
            let (winner, hccl_us) = (&candidates[chosen[nth]], default.tasks.map(|it| it.time_us));
            let is_slower = hccl_us.is_some_and(|time| time * (1.0 + MARGIN) < winner.time(nth));
            slower.extend(is_slower.then(|| show_size(size)));
            results.push(RuledSize {
                topology: cluster.name().to_owned(),
                size,
                rule: winner.action.map(described),
                algorithm: winner.algorithm(nth).unwrap_or_default().to_owned(),
                time_us: winner.time(nth),
                hccl: default.algorithm.filter(|_| hccl_us.is_some()),
                hccl_us,
            });
        }
        remarks.extend((!slower.is_empty()).then(|| {
            format!(
                "on {} at {}, HCCL's default selector is faster than any rule can make the new one",
                cluster.name(),
                listed(slower)
            )
        }));
        let is_endless = self.options.sizes.is_empty() || fails_unruled;
        remarks.extend((!is_endless).then(|| {
            "outside these sizes the new selector has no rule, and may be slower than the default one; leave out --size to cover all".to_owned()
        }));
        Ok((scope, self.ranges(&candidates, &chosen, &tables, is_endless)))
    }

    /// The rules need the new selector, which then chooses for two more collectives. Returns rules for
    /// all sizes of each of those that fails under it at the smallest, a middle or the largest size.
    fn mend_others(
        &self,
        cluster: &Cluster,
        remarks: &mut Vec<String>,
    ) -> Result<Vec<(TunerScope, Vec<TunerRule>)>> {
        use CollectiveKind::{AllGather, AllReduce, ReduceScatter};
        let (sizes, options) =
            (&usual_sizes(false), &Options { sizes: Vec::new(), ..self.options.clone() });
        let mut found = Vec::new();
        for kind in [AllReduce, ReduceScatter, AllGather] {
            let Some(key) = TunerRules::key(kind).filter(|_| kind != self.kind) else { continue };
            let other = RuleSearch { kind, key, sizes, options, ..*self };
            let cases = other.cases(cluster, options)?.into_iter().step_by(sizes.len() / 2);
            let calls = Vec::from_iter(cases.map(|case| (case, Selector::ByCost(None))));
            let Some(call) = self.record(&calls, cluster)?.into_iter().find(fails) else {
                continue;
            };
            let outcome = match other.search(cluster, &mut Vec::new(), &mut Vec::new()) {
                Ok(rules) => {
                    found.push(rules);
                    "so it gets rules too".to_owned()
                }
                Err(Error::Usage(cause)) => {
                    format!("and {cause}; do not use these rules in a job that calls it")
                }
                Err(other) => return Err(other),
            };
            let (name, doubt) = (cluster.name(), call.doubt.unwrap_or_default());
            remarks.push(format!("for {kind} on {name}, the new selector's own choice is not proved right ({doubt}), {outcome}"));
        }
        Ok(found)
    }

    fn cases(&self, cluster: &Cluster, options: &Options) -> Result<Vec<Case>> {
        HcclCalls::new(self.kind, cluster, None, self.sizes, options)?.cases(options)
    }

    fn record(&self, calls: &[(Case, Selector)], cluster: &Cluster) -> Result<Vec<RecordedCall>> {
        self.library.record(calls, cluster, self.mode, self.options)
    }

    /// Servers may differ in size, and all ranks must match the same rule.
    fn scope(&self, of_ranks: &[CostTable]) -> TunerScope {
        let range = |nth: usize| {
            let values = || of_ranks.iter().map(|table| table.shape[nth]);
            values().min().unwrap_or(0)..=values().max().unwrap_or(0)
        };
        let shape = std::array::from_fn(range);
        // An AllGather only moves bytes.
        let dtype = takes_operator(self.kind).then_some(self.options.dtype);
        TunerScope { collective: self.key, dtype, shape }
    }

    /// Each rule that changes the table at some size, with its calls at those sizes.
    fn try_rules(
        &self,
        cases: &[Case],
        tables: &[CostTable],
        cluster: &Cluster,
    ) -> Result<Vec<Candidate>> {
        let tried = tables.iter().enumerate();
        let tried =
            Vec::from_iter(tried.flat_map(|(nth, it)| actions(it).map(move |it| (nth, it))));
        let call =
            |&(nth, action): &(usize, _)| (cases[nth].clone(), Selector::ByCost(Some(action)));
        let calls = self.record(&Vec::from_iter(tried.iter().map(call)), cluster)?;
        let mut all = distinct(tried.iter().map(|&(_, action)| action));
        // On a tie the first wins, and a preference leaves the least to HCCL's costs.
        all.sort_by_key(|action| -action.cost);
        let candidate = |action| {
            let call_at =
                |nth| Some(calls[tried.iter().position(|&it| it == (nth, action))?].clone());
            Candidate { action: Some(action), calls: (0..cases.len()).map(call_at).collect() }
        };
        Ok(all.into_iter().map(candidate).collect())
    }

    /// A candidate for each size. A rule holds for every placement and operator, and for the sizes
    /// between those that were tried. So one that leads to a fault in any call is not used at all.
    fn choose_safely(
        &self,
        candidates: &mut [Candidate],
        cluster: &Cluster,
        remarks: &mut Vec<String>,
    ) -> Result<Vec<usize>> {
        let (options, sizes) = (self.options, 0..self.sizes.len());
        let in_place = Some(options.in_place != Some(true));
        let mut variants = vec![self.cases(cluster, &Options { in_place, ..options.clone() })?];
        if takes_operator(self.kind) {
            let op = if options.op == Operator::Sum { Operator::Prod } else { Operator::Sum };
            variants.push(self.cases(cluster, &Options { op, ..options.clone() })?);
        }
        let mut ban = |candidate: &mut Candidate, others: &[RecordedCall]| {
            let mut calls = candidate.calls.iter().flatten().chain(others);
            let Some(call) = calls.find(|call| call.is_faulty) else { return false };
            let name = call.algorithm.as_deref().unwrap_or(self.kind.name());
            let doubt = call.doubt.as_deref().unwrap_or_default();
            remarks.push(format!("no rule picks {name} on {}, as it is {doubt}", cluster.name()));
            candidate.calls.fill(None);
            true
        };
        for candidate in candidates.iter_mut().filter(|it| it.action.is_some()) {
            ban(candidate, &[]);
        }
        loop {
            let row = |nth| Vec::from_iter(candidates.iter().map(|it| it.time(nth)));
            let times = Vec::from_iter(sizes.clone().map(row));
            let best = times.iter().map(|row| row.iter().copied().fold(f64::INFINITY, f64::min));
            let acceptable = Vec::from_iter(best.map(|best| best * (1.0 + MARGIN)));
            if let Some(nth) = acceptable.iter().position(|time| time.is_infinite()) {
                let (size, cluster) = (show_size(self.sizes[nth]), cluster.name());
                refuse!("no algorithm that a rule can pick is proved right at {size} on {cluster}");
            }
            let (chosen, mut is_safe) = (choose(&times, &acceptable), true);
            for winner in distinct(chosen.iter().copied()) {
                let Some(action) = candidates[winner].action else { continue };
                let served = sizes.clone().filter(|&nth| chosen[nth] == winner);
                let cases = served.flat_map(|nth| variants.iter().map(move |it| it[nth].clone()));
                let calls = Vec::from_iter(cases.map(|it| (it, Selector::ByCost(Some(action)))));
                is_safe &= !ban(&mut candidates[winner], &self.record(&calls, cluster)?);
            }
            if is_safe {
                return Ok(chosen);
            }
        }
    }

    /// The rules, by a rank's input bytes. They reach past the sizes only if `is_endless`.
    fn ranges(
        &self,
        candidates: &[Candidate],
        chosen: &[usize],
        tables: &[CostTable],
        is_endless: bool,
    ) -> Vec<TunerRule> {
        let (mut start, end) = match is_endless {
            true => (0, i64::MAX as u64),
            false => (tables[0].bytes, tables[tables.len() - 1].bytes),
        };
        let mut ranges = Vec::new();
        for nth in (1..chosen.len()).filter(|&nth| chosen[nth - 1] != chosen[nth]) {
            let (first, second) = (&candidates[chosen[nth - 1]], &candidates[chosen[nth]]);
            let point = |nth: usize| (tables[nth].bytes, first.time(nth), second.time(nth));
            let threshold = crossover(&[point(nth - 1), point(nth)]);
            ranges.extend(first.action.map(|action| (start..=threshold.saturating_sub(1), action)));
            start = threshold;
        }
        ranges.extend(candidates[chosen[chosen.len() - 1]].action.map(|it| (start..=end, it)));
        ranges.retain(|(bytes, _)| !bytes.is_empty());
        ranges
    }
}

/// To prefer each algorithm, and to rule out the cheapest, as far as rules can name them.
fn actions(table: &CostTable) -> impl Iterator<Item = TunerAction> {
    let preferences = table.algorithms.iter().filter_map(|it| TunerAction::new(&it.names, 0));
    let cheapest = table.algorithms.first().and_then(|it| TunerAction::new(&it.names, -1));
    distinct(preferences.chain(cheapest)).into_iter()
}

fn described(action: TunerAction) -> String {
    format!("{} {}", if action.cost < 0 { "avoid" } else { "prefer" }, action.names.join(" "))
}

fn read_rules(path: &Path) -> Result<TunerRules> {
    if !hcclang_files::exists(path) {
        return Ok(TunerRules::default());
    }
    let text = hcclang_files::read_text(path, MAX_TUNER_FILE_BYTES)?;
    TunerRules::read(&path.to_string_lossy(), &text).map_err(usage)
}
