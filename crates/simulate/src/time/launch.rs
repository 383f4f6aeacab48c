//! The time before a call's first step, and a kernel's launches after its first.

use hcclang_ir::Plan;
use hcclang_topology::{FigureKey, Topology};

use super::run::SimulationResult;
use super::{CriticalStep, TimelineSpan};
use crate::engine::{handovers, queueing_costs};

/// Puts the launch before a simulated run, and the enqueueing that the run does not hide.
pub(super) fn prepend(result: &mut SimulationResult, plan: &Plan, topology: &Topology) {
    let queueing = queueing_costs(plan, topology.costs());
    let (enqueueing, hidden) =
        (queueing.enqueue * result.tasks as f64, queueing.hidden * result.time);
    let exposed = (enqueueing - hidden).max(0.0);
    if exposed > 0.0 {
        result.seconds = result.seconds.scaled(1.0 - queueing.hidden);
        result.seconds[FigureKey::AicpuEnqueue] = enqueueing;
        result.seconds[FigureKey::AicpuHidden] = -hidden;
    }
    result.seconds[FigureKey::Launch] = topology.costs().launch;
    result.seconds[FigureKey::AicpuLaunch] = queueing.launch;
    result.seconds[FigureKey::AicpuWake] = queueing.wake;
    let [tasks, flags] = [queueing.task, topology.costs().flag].map(|each| each * handovers(plan));
    result.seconds[FigureKey::AicpuTask] += tasks;
    result.seconds[FigureKey::Flag] += flags;
    let launch =
        topology.costs().launch + queueing.launch + queueing.wake + exposed + tasks + flags;
    result.time += launch;
    result.critical_path.summary.launch += launch;
    let critical = result.critical_path.steps.iter_mut().map(|step| &mut step.span);
    for span in critical.chain(&mut result.timeline) {
        span.start += launch;
        span.end += launch;
    }
}

/// Appends so many more launches of a kernel, each of which runs like `next`.
pub(super) fn append(result: &mut SimulationResult, next: &SimulationResult, launches: u64) {
    for _ in 0..launches {
        let later = |span: &TimelineSpan| TimelineSpan {
            start: span.start + result.time,
            end: span.end + result.time,
            ..span.clone()
        };
        let steps = next.critical_path.steps.iter();
        result
            .critical_path
            .steps
            .extend(steps.map(|it| CriticalStep { span: later(&it.span), ..*it }));
        result.timeline.extend(next.timeline.iter().map(later));
        result.time += next.time;
    }
    let (times, sum, each) =
        (launches as f64, &mut result.critical_path.summary, next.critical_path.summary);
    sum.launch += times * each.launch;
    sum.latency += times * each.latency;
    sum.wire += times * each.wire;
    sum.local += times * each.local;
    result.pool_bytes.iter_mut().zip(&next.pool_bytes).for_each(|(sum, each)| *sum += times * each);
    result.seconds = result.seconds.over(&next.seconds.scaled(-times));
    result.timeline.sort_by_key(TimelineSpan::sort_key);
}
