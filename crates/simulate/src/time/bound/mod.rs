//! The lower bound on a collective's time: the bytes that must cross a cut, divided by its
//! bandwidth.
//!
//! Every cut gives a valid bound, so the search affects only how tight the result is. It tries the
//! cluster's natural [`partitions`], then looks for a worse cut with max-flow, and last counts the
//! bytes that must cross all cuts of a partition together.

mod cuts;
mod demand;
mod joint;
mod maxflow;
mod partitions;

use hcclang_ir::{CallSizes, Collective, Engine, Interrupt, Interrupted, Rank, counted, rank_list};
use hcclang_topology::Topology;

use super::Bound;
use super::cores::CoreModel;
use super::error::{PredictError, check_ranks};
use crate::engine::runs_on_cores;
use cuts::{CutDirection, CutFinder, RankSet};
use demand::CutDemand;

/// Max-flow runs once for each rank, but only if ranks times links is at most this.
const MAX_FLOW_WORK: usize = 1 << 26;

/// A later cut must be worse by this factor, so that the simplest of equal cuts is reported.
const WORSE: f64 = 1.0 + 1e-12;

/// The lower bound on the time of a call, from bandwidth and late ranks alone. Ranks may relay and reduce for each
/// other; switches only forward.
///
/// The result is the worst of all cuts for the gathers, the scatters, Broadcast and Reduce up to
/// about 2,000 ranks, and for every collective up to 12 ranks. Otherwise it is the worst of the
/// cuts that were tried.
///
/// On a group's view it is the bound of all groups together, in the whole cluster's ranks and links.
pub fn bound(
    collective: &Collective,
    call: &CallSizes,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<Bound, PredictError> {
    with_gain(1.0, collective, call, topology, interrupt)
}

/// By how much an engine can exceed the links' bandwidths in a call. It is 1, but for vector cores
/// that serve the call from their cache.
pub fn link_gain(
    engine: Engine,
    collective: &Collective,
    call: &CallSizes,
    topology: &Topology,
) -> f64 {
    let cores = runs_on_cores(engine).then(|| CoreModel::new(collective, call, topology));
    cores.flatten().map_or(1.0, |cores| cores.link_gain())
}

/// The [`bound`] for one engine, with each link's bandwidth raised by the [`link_gain`].
pub fn bound_on(
    engine: Engine,
    collective: &Collective,
    call: &CallSizes,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<Bound, PredictError> {
    with_gain(link_gain(engine, collective, call, topology), collective, call, topology, interrupt)
}

fn with_gain(
    gain: f64,
    collective: &Collective,
    call: &CallSizes,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<Bound, PredictError> {
    let alone = |topology: &Topology| of_one_group(gain, collective, call, topology, interrupt);
    if topology.members().is_empty() {
        alone(topology)
    } else {
        joint::joint_bound(topology, gain, alone)
    }
}

/// For a group's view, the ranks and links are that group's own, and only the words name the
/// whole cluster's ranks.
fn of_one_group(
    gain: f64,
    collective: &Collective,
    call: &CallSizes,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<Bound, PredictError> {
    check_ranks(collective, topology)?;
    let (wanted, given) = (collective.lengths(), call.lengths.len());
    if wanted as usize != given {
        return Err(PredictError::Refused(format!(
            "{collective} takes {}, not {given}",
            counted(wanted, "count")
        )));
    }
    let demand = CutDemand::of(collective, call);
    let finders = CutDirection::BOTH.map(|direction| CutFinder::new(topology, direction));
    let mut search =
        CutSearch { topology, gain, demand: &demand, interrupt, finders, time: 0.0, worst: None };
    let partitions = partitions::partitions(topology);
    for ranks in partitions::groups(&partitions, topology.ranks())
        .into_iter()
        .chain(demand.senders_and_receivers())
    {
        search.consider(ranks)?;
    }
    if topology.ranks() as usize * topology.links().len() <= MAX_FLOW_WORK {
        search.ask_max_flow()?;
    }
    let mut bound = search.worst_cut()?;
    for (direction, sweeps, bytes) in demand.sweeps() {
        for parts in &partitions {
            let partition_bound = search.partition_bound(parts, direction, sweeps, bytes)?;
            if partition_bound.time > bound.time * WORSE {
                bound = partition_bound;
            }
        }
    }
    search.with_late_ranks(bound)
}

struct CutSearch<'a> {
    topology: &'a Topology,
    /// Applied only to the cuts that are described, as it does not change which one is the worst.
    gain: f64,
    demand: &'a CutDemand,
    interrupt: &'a Interrupt,
    /// Indexed by [`CutDirection`].
    finders: [CutFinder<'a>; 2],
    /// The time of the worst cut so far.
    time: f64,
    worst: Option<(RankSet, CutDirection)>,
}

impl CutSearch<'_> {
    fn group(&self, ranks: Vec<Rank>) -> RankSet {
        RankSet::new(ranks, self.topology.ranks())
    }

    /// The same ranks in the whole cluster, ascending.
    fn in_whole(&self, ranks: &[Rank]) -> Vec<Rank> {
        sorted(&Vec::from_iter(ranks.iter().map(|&rank| self.topology.rank_in_whole(rank))))
    }

    /// Tries the cut around a set in both directions.
    fn consider(&mut self, ranks: Vec<Rank>) -> Result<(), Interrupted> {
        self.interrupt.poll()?;
        if ranks.is_empty() || ranks.len() == self.topology.ranks() as usize {
            return Ok(());
        }
        let (group, mut worse) = (self.group(ranks), None);
        for direction in CutDirection::BOTH {
            let bytes = self.demand.across(&group, direction);
            let time = if bytes > 0.0 {
                bytes / self.finders[direction as usize].capacity(&group)
            } else {
                0.0
            };
            if time > self.time * WORSE {
                (self.time, worse) = (time, Some(direction));
            }
        }
        if let Some(direction) = worse {
            self.worst = Some((group, direction));
        }
        Ok(())
    }

    /// Finds the worst of all cuts for a weighted demand. For other demands it tries the worst cuts
    /// of a Broadcast, a Reduce and an AllGather, which reveal a bottleneck wherever it is.
    fn ask_max_flow(&mut self) -> Result<(), Interrupted> {
        let ranks = self.topology.ranks();
        if let CutDemand::Weighted { direction, weights, hub, .. } = self.demand {
            return self.consider_worst(*direction, weights, *hub, self.time);
        }
        let first = Vec::from_iter((0..ranks).map(|rank| f64::from(rank == 0)));
        self.consider_worst(CutDirection::Out, &first, None, 0.0)?;
        self.consider_worst(CutDirection::In, &first, None, 0.0)?;
        self.consider_worst(CutDirection::Out, &vec![1.0; ranks as usize], None, 0.0)
    }

    fn consider_worst(
        &mut self,
        direction: CutDirection,
        weights: &[f64],
        hub: Option<Rank>,
        known: f64,
    ) -> Result<(), Interrupted> {
        // No cut has more bandwidth than all links together.
        let widest: f64 = self.topology.links().iter().map(|link| link.bandwidth).sum();
        let least = weights.iter().copied().filter(|&weight| weight > 0.0).reduce(f64::min);
        let floor = known.max(least.unwrap_or(0.0) / (2.0 * widest));
        if !floor.is_normal() {
            return Ok(());
        }
        let sinks = hub.map_or(0..self.topology.ranks(), |hub| hub..hub + 1);
        match self.finders[direction as usize].worst_group(weights, sinks, floor, self.interrupt)? {
            Some(group) => self.consider(group.ranks().to_vec()),
            None => Ok(()),
        }
    }

    fn worst_cut(&mut self) -> Result<Bound, PredictError> {
        let Some((mut group, mut direction)) = self.worst.take() else {
            let (ranks, links) = (Vec::new(), Vec::new());
            let reason = "No data has to leave its rank.".to_owned();
            return Ok(Bound { time: 0.0, bytes: 0.0, capacity: 0.0, ranks, links, reason });
        };
        if 2 * group.ranks().len() > self.topology.ranks() as usize {
            (group, direction) = (self.group(group.others().collect()), direction.opposite());
        }
        let mut ranks = group.ranks().to_vec();
        ranks.sort_unstable();
        let links = self.finders[direction as usize].cut(&group);
        if links.is_empty() {
            return Err(PredictError::Unreachable { ranks: self.in_whole(&ranks) });
        }
        let verb = if direction == CutDirection::Out { "leave" } else { "reach" };
        let task = format!("{verb} {}", rank_list(&self.in_whole(&ranks)));
        Ok(self.describe(self.demand.across(&group, direction), &task, ranks, links))
    }

    /// The bound for a partition into m parts, where each element takes m - 1 messages in each of
    /// its [sweeps](CutDemand::sweeps).
    ///
    /// Each message crosses the cut around its sender and the cut around its receiver; `direction`
    /// says which is counted. Merging the parts with the widest cuts may tighten the bound, so
    /// every such merge is tried.
    fn partition_bound(
        &mut self,
        parts: &[Vec<Rank>],
        direction: CutDirection,
        sweeps: usize,
        bytes: f64,
    ) -> Result<Bound, Interrupted> {
        let all = self.topology.ranks();
        let finder = &mut self.finders[direction as usize];
        let mut widths = Vec::new();
        for part in parts {
            self.interrupt.poll()?;
            widths.push((finder.capacity(&RankSet::new(part.clone(), all)), &part[..]));
        }
        widths.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (widths, parts): (Vec<_>, Vec<_>) = widths.into_iter().unzip();
        let rest = |apart: usize| RankSet::new(parts[apart..].concat(), all);
        let (mut best, mut apart) = (0.0, 0);
        let steps = (1..parts.len() - 1).rev().filter(|&count| widths[count - 1] < widths[count]);
        for count in std::iter::once(parts.len() - 1).chain(steps) {
            self.interrupt.poll()?;
            let width = widths[..count].iter().sum::<f64>() + finder.capacity(&rest(count));
            if count as f64 / width > best * WORSE {
                (best, apart) = (count as f64 / width, count);
            }
        }
        let mut links = finder.cut(&rest(apart));
        for part in &parts[..apart] {
            self.interrupt.poll()?;
            links.extend(finder.cut(&RankSet::new(part.to_vec(), all)));
        }
        let merged = apart + 1 < parts.len();
        let mut ranks = parts[..apart + usize::from(!merged)].concat();
        ranks.sort_unstable();
        let between = match (merged, parts.len() == all as usize) {
            (false, true) => format!("the {all} ranks"),
            (false, false) => format!("{} groups of ranks", parts.len()),
            (true, true) => format!("each of {} and the rest", rank_list(&self.in_whole(&ranks))),
            (true, false) => {
                format!(
                    "{} in {} and the rest",
                    counted(apart, "group"),
                    rank_list(&self.in_whole(&ranks))
                )
            }
        };
        let task =
            format!("pass between {between} (each element {})", counted(sweeps * apart, "time"));
        Ok(self.describe((sweeps * apart) as f64 * bytes, &task, ranks, links))
    }

    /// Raises the bound for ranks that enter late: no byte of their inputs can leave them before they
    /// do. Each late rank is tried alone, and with all that enter after it.
    fn with_late_ranks(&mut self, mut bound: Bound) -> Result<Bound, PredictError> {
        let (topology, all) = (self.topology, self.topology.ranks() as usize);
        let mut late =
            Vec::from_iter((0..all as Rank).filter(|&rank| topology.entry_time(rank) > 0.0));
        late.sort_by(|&a, &b| topology.entry_time(b).total_cmp(&topology.entry_time(a)));
        let on_time = bound.clone();
        for (nth, &rank) in late.iter().enumerate() {
            self.interrupt.poll()?;
            let entry = topology.entry_time(rank);
            let is_last = late.get(nth + 1).is_none_or(|&next| topology.entry_time(next) < entry);
            for ranks in [&late[nth..=nth]].into_iter().chain(is_last.then_some(&late[..=nth])) {
                let mut after =
                    if ranks.len() == all { on_time.clone() } else { self.leaving(ranks) };
                after.time += entry;
                if after.time > bound.time * WORSE {
                    let (us, ranks) =
                        ((entry * 1e8).round() / 100.0, rank_list(&self.in_whole(ranks)));
                    after.reason = format!(
                        "{} That starts after {us} us, with the entry of {ranks}.",
                        after.reason
                    );
                    bound = after;
                }
            }
        }
        Ok(bound)
    }

    /// The bound from the data that must leave these ranks.
    fn leaving(&mut self, ranks: &[Rank]) -> Bound {
        let (group, ranks) = (self.group(ranks.to_vec()), sorted(ranks));
        let bytes = self.demand.across(&group, CutDirection::Out);
        let links = self.finders[CutDirection::Out as usize].cut(&group);
        if bytes > 0.0 && !links.is_empty() {
            return self.describe(
                bytes,
                &format!("leave {}", rank_list(&self.in_whole(&ranks))),
                ranks,
                links,
            );
        }
        let reason = "Every rank must make the call.".to_owned();
        Bound { time: 0.0, bytes: 0.0, capacity: 0.0, ranks, links: Vec::new(), reason }
    }

    fn describe(&self, bytes: f64, task: &str, ranks: Vec<Rank>, mut links: Vec<u32>) -> Bound {
        links.sort_unstable();
        links.dedup();
        let bandwidths = links.iter().map(|&id| self.topology.links()[id as usize].bandwidth);
        let capacity = self.gain * bandwidths.sum::<f64>();
        let over = over_links(links.len(), capacity);
        let reason = format!("{} must {task} over {over}.", in_units(bytes));
        Bound { time: bytes / capacity, bytes, capacity, ranks, links, reason }
    }
}

fn sorted(ranks: &[Rank]) -> Vec<Rank> {
    let mut ranks = ranks.to_vec();
    ranks.sort_unstable();
    ranks
}

fn over_links(links: usize, capacity: f64) -> String {
    match links {
        1 => format!("one link of {}/s", in_units(capacity)),
        _ => format!("{links} links of {}/s in all", in_units(capacity)),
    }
}

/// In decimal units, to a hundredth.
fn in_units(bytes: f64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    let (size, unit) = units.into_iter().find(|(size, _)| bytes >= *size).unwrap_or((1.0, "B"));
    format!("{} {unit}", (bytes / size * 100.0).round() / 100.0)
}
