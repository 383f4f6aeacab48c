//! Runs a workload with its launches, and gathers the results for all ranks.

use hcclang_ir::Interrupt;
use hcclang_topology::{LinkId, Sensitivity, Topology};

use super::attribution::StepPart;
use super::launch::Launch;
use super::run::{Entries, Outcome, Recorded, RunOptions, run};
use super::script::Script;
use super::setup::{BoundCalls, Setup};
use super::trace::{TimedPath, Trail, entry_span};
use super::{
    CriticalPath, CriticalStep, ItemRun, LinkUse, TimelineSpan, Work, WorkItem, WorkloadError,
    loads,
};

/// What is wanted besides the time.
#[derive(Clone, Copy)]
pub(super) struct Detail {
    pub path: bool,
    pub timeline: bool,
    /// Whether an [`ItemRun`] lists its ranks and links.
    pub items: bool,
}

#[derive(Clone, Default)]
pub(super) struct SimulationResult {
    pub time: f64,
    pub critical_path: CriticalPath,
    /// For each link that stands for a pool: the bytes of the whole pool.
    pub pool_bytes: Vec<f64>,
    pub timeline: Vec<TimelineSpan>,
    /// The seconds of the critical path for each figure.
    pub seconds: Sensitivity,
    pub items: Vec<ItemRun>,
}

pub(super) fn simulate(
    items: &[WorkItem],
    topology: &Topology,
    detail: Detail,
    interrupt: &Interrupt,
) -> Result<SimulationResult, WorkloadError> {
    let calls = BoundCalls::new(items)?;
    let setup = Setup::new(items, &calls, topology, detail.timeline, interrupt)?;
    let simulator = Simulator { setup: &setup, detail, interrupt };
    match (items.len() == 1).then(|| setup.script(0)).flatten() {
        Some(script) => simulator.one_call(script),
        None => simulator.workload(),
    }
}

struct Simulator<'a> {
    setup: &'a Setup<'a>,
    detail: Detail,
    interrupt: &'a Interrupt,
}

impl<'a> Simulator<'a> {
    /// A launch delays all ranks of a single call alike, so it is added afterwards.
    fn one_call(&self, script: &Script) -> Result<SimulationResult, WorkloadError> {
        let (launches, is_on_cores) = (script.sizes.launches(), script.cores.is_some());
        let options = RunOptions {
            most_launches: if is_on_cores { 1 } else { launches },
            ..self.options(&[0.0])
        };
        let mut outcome = self.run(options)?;
        let mut result = self.gather(&mut outcome, options, &[])?;
        let running = result.time;
        if let Some(launch) = self.launch(0, Some(&outcome), running) {
            launch.attribute(&mut result.seconds);
            result.delay(launch.seconds());
        } else if launches > 1 {
            // No rank ends a launch before all have begun it, so each takes about as long as the first.
            let together = RunOptions { entries: Entries::Together, ..options };
            let next = match self.setup.topology.last_entry_time() > 0.0 {
                true => self.gather(&mut self.run(together)?, together, &[])?,
                false => result.clone(),
            };
            result.append(&next, launches - 1);
        }
        let time = result.time;
        self.add_items(&mut result, &outcome, if is_on_cores { launches } else { 1 }, |end| {
            time - (running - end)
        });
        Ok(result)
    }

    /// How much of its enqueueing a call hides depends on how long it runs. A first run finds that out.
    fn workload(&self) -> Result<SimulationResult, WorkloadError> {
        let items = 0..self.setup.items.len();
        let first_delays =
            self.delays(&Vec::from_iter(items.clone().map(|item| self.launch(item, None, 0.0))));
        let mut outcome = self.run(self.options(&first_delays))?;
        let launches = Vec::from_iter(items.map(|item| {
            let [start, end] = extent(&outcome, item);
            self.launch(item, Some(&outcome), end - start - first_delays[item])
        }));
        let delays = self.delays(&launches);
        if delays != first_delays {
            drop(outcome);
            outcome = self.run(self.options(&delays))?;
        }
        let mut result = self.gather(&mut outcome, self.options(&delays), &launches)?;
        self.add_items(&mut result, &outcome, 1, |end| end);
        Ok(result)
    }

    /// Without an outcome, no enqueueing is counted.
    fn launch(&self, item: usize, outcome: Option<&Outcome>, running: f64) -> Option<Launch<'a>> {
        let members = outcome.iter().flat_map(|it| it.members.of_item(item));
        let tasks = members.map(|member| member.tasks).max().unwrap_or(0);
        Launch::new(self.setup.script(item)?, self.setup.topology.costs(), tasks, running)
    }

    fn delays(&self, launches: &[Option<Launch>]) -> Vec<f64> {
        let delay = |(item, launch): (&WorkItem, &Option<Launch>)| match item.work {
            Work::Compute { seconds } => seconds,
            Work::Call { .. } => launch.map_or(0.0, |launch| launch.seconds()),
        };
        self.setup.items.iter().zip(launches).map(delay).collect()
    }

    fn options<'o>(&self, delays: &'o [f64]) -> RunOptions<'o> {
        RunOptions {
            delays,
            entries: Entries::AsGiven,
            most_launches: u32::MAX,
            timeline: self.detail.timeline,
        }
    }

    fn run(&self, options: RunOptions) -> Result<Outcome<'a>, WorkloadError> {
        let recorded = if self.detail.path { Recorded::All } else { Recorded::None };
        run(self.setup, options, recorded, self.interrupt)
    }

    /// The time, the critical path and the timeline. `launches` are those that the run includes.
    fn gather(
        &self,
        outcome: &mut Outcome<'a>,
        options: RunOptions,
        launches: &[Option<Launch>],
    ) -> Result<SimulationResult, WorkloadError> {
        let path =
            if self.detail.path { self.trace(outcome, options)? } else { TimedPath::default() };
        let mut seconds = Sensitivity::default();
        for (item, mut own) in path.seconds {
            launches.get(item).into_iter().flatten().for_each(|launch| launch.attribute(&mut own));
            seconds = seconds.over(&own.scaled(-1.0));
        }
        Ok(SimulationResult {
            time: outcome.members.all.iter().map(|member| member.end).fold(0.0, f64::max),
            critical_path: path.critical_path,
            timeline: if options.timeline { self.timeline(outcome, options) } else { Vec::new() },
            seconds,
            ..SimulationResult::default()
        })
    }

    fn trace(
        &self,
        outcome: &mut Outcome<'a>,
        options: RunOptions,
    ) -> Result<TimedPath, WorkloadError> {
        let trail = Trail::new(self.setup, outcome);
        if matches!(outcome.journal.recorded, Recorded::None) {
            let (again, steps) = (RunOptions { timeline: false, ..options }, trail.steps(outcome));
            outcome.journal =
                run(self.setup, again, Recorded::Steps(steps), self.interrupt)?.journal;
        }
        Ok(trail.timed(self.setup, outcome, options.delays))
    }

    fn timeline(&self, outcome: &Outcome, options: RunOptions) -> Vec<TimelineSpan> {
        let (ranks, mut spans) = (&self.setup.orbits().ranks, Vec::new());
        for shift in ranks.shifts() {
            for member in
                outcome.members.all.iter().filter(|it| options.delays[it.item as usize] > 0.0)
            {
                let (rank, delay) =
                    (ranks.apply(shift, member.seat.rank), options.delays[member.item as usize]);
                spans.push(entry_span(member, rank, delay));
            }
            spans.extend(outcome.timeline.iter().filter_map(|step| {
                let run = outcome.members.queue(step.member, step.round, step.queue)?;
                Some(run.span((step.op, StepPart::Whole, step.bytes), step.times, (ranks, shift)))
            }));
        }
        spans.sort_by_key(TimelineSpan::sort_key);
        spans
    }

    /// Adds the items and the links' bytes of a run that repeats so many times. `true_end` corrects the
    /// time of an end.
    fn add_items(
        &self,
        result: &mut SimulationResult,
        outcome: &Outcome,
        times: u32,
        true_end: impl Fn(f64) -> f64,
    ) {
        let Setup { topology, resources, .. } = self.setup;
        let links =
            if self.detail.items { loads::links_by_resource(self.setup) } else { Vec::new() };
        let mut bytes = vec![0.0; resources.paths.resources.len()];
        for (index, item) in self.setup.items.iter().enumerate() {
            let loads = loads::of_item(self.setup, outcome, index, times.into());
            loads.iter().for_each(|(resource, load)| bytes[*resource as usize] += load.bytes);
            let mut used = Vec::from_iter(loads.iter().flat_map(|(resource, load)| {
                let links = links.get(*resource as usize).into_iter().flatten();
                links.map(|&link| (link, loads::share_of_pool(topology, link, load.bytes).1))
            }));
            used.sort_unstable();
            let longest = loads.iter().rev().max_by(|a, b| a.1.seconds.total_cmp(&b.1.seconds));
            let on_rank = |&rank| {
                let member = outcome.members.find(
                    self.setup,
                    index,
                    resources.orbits.ranks.locate(rank).0,
                )?;
                let member = &outcome.members.all[member as usize];
                Some([member.start, true_end(member.end)])
            };
            let [start, end] = extent(outcome, index);
            result.items.push(ItemRun {
                start,
                end: true_end(end),
                rounds: self.setup.script(index).map_or(0, |script| script.sizes.launches().into()),
                ranks: item
                    .groups
                    .iter()
                    .flatten()
                    .take_while(|_| self.detail.items)
                    .filter_map(on_rank)
                    .collect(),
                links: used,
                bottleneck: longest.and_then(|(resource, _)| resources.first_link(*resource)),
            });
        }
        let of_pool =
            |link| resources.of_link(link).map_or(0.0, |resource| bytes[resource as usize]);
        result.pool_bytes = (0..topology.links().len() as LinkId).map(of_pool).collect();
    }
}

/// The first start and the last end of an item's ranks.
fn extent(outcome: &Outcome, item: usize) -> [f64; 2] {
    let members = outcome.members.of_item(item).iter();
    members.fold([f64::INFINITY, 0.0], |[start, end], it| [start.min(it.start), end.max(it.end)])
}

impl SimulationResult {
    pub fn sensitivity(&self) -> Sensitivity {
        self.seconds.scaled(if self.time > 0.0 { self.time.recip() } else { 0.0 })
    }

    /// The use of each link during so many seconds.
    pub fn link_uses(&self, topology: &Topology, time: f64) -> Vec<LinkUse> {
        let link_use = |link| {
            let pool_bytes = self.pool_bytes[topology.pool(link) as usize];
            let (seconds, bytes) = loads::share_of_pool(topology, link, pool_bytes);
            LinkUse { bytes, busy: if time > 0.0 { (seconds / time).min(1.0) } else { 0.0 } }
        };
        (0..topology.links().len() as LinkId).map(link_use).collect()
    }

    /// Puts a launch before all steps.
    fn delay(&mut self, launch: f64) {
        self.time += launch;
        self.critical_path.summary.launch += launch;
        let critical = self.critical_path.steps.iter_mut().map(|step| &mut step.span);
        for span in critical.chain(&mut self.timeline) {
            span.start += launch;
            span.end += launch;
        }
    }

    /// Appends so many more launches of a kernel, each of which runs like `next`.
    fn append(&mut self, next: &Self, launches: u32) {
        for _ in 0..launches {
            let later = |span: &TimelineSpan| TimelineSpan {
                start: span.start + self.time,
                end: span.end + self.time,
                ..span.clone()
            };
            let steps = next.critical_path.steps.iter();
            self.critical_path
                .steps
                .extend(steps.map(|it| CriticalStep { span: later(&it.span), ..*it }));
            self.timeline.extend(next.timeline.iter().map(later));
            self.time += next.time;
        }
        self.critical_path.summary.add(&next.critical_path.summary, launches.into());
        self.seconds = self.seconds.over(&next.seconds.scaled(-f64::from(launches)));
        self.timeline.sort_by_key(TimelineSpan::sort_key);
    }
}
