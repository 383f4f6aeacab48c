//! The time before a call's first step.

use hcclang_topology::{Costs, FigureKey, Sensitivity};

use super::script::Script;
use crate::engine::handovers;

/// The launch of one call, and the enqueueing that its run does not hide. A kernel on the vector
/// cores has none, as its launches are among its steps.
#[derive(Clone, Copy)]
pub(super) struct Launch<'a> {
    script: &'a Script<'a>,
    costs: &'a Costs,
    /// The seconds that enqueueing takes, and the most of them that the run can hide.
    enqueueing: f64,
    hidden: f64,
}

impl<'a> Launch<'a> {
    /// That of a call whose busiest rank has so many tasks, and whose steps take so long.
    pub fn new(script: &'a Script<'a>, costs: &'a Costs, tasks: u64, running: f64) -> Option<Self> {
        let (enqueueing, hidden) =
            (script.queueing.enqueue * tasks as f64, script.queueing.hidden * running);
        script.cores.is_none().then_some(Self { script, costs, enqueueing, hidden })
    }

    pub fn seconds(&self) -> f64 {
        let (queueing, [tasks, flags]) = (self.script.queueing, self.handovers());
        let exposed = (self.enqueueing - self.hidden).max(0.0);
        self.costs.launch + queueing.launch + queueing.wake + exposed + tasks + flags
    }

    /// Adds it to the seconds of the call's steps for each figure.
    pub fn attribute(&self, seconds: &mut Sensitivity) {
        let (queueing, [tasks, flags]) = (self.script.queueing, self.handovers());
        if self.enqueueing > self.hidden {
            *seconds = seconds.scaled(1.0 - queueing.hidden);
            seconds[FigureKey::AicpuEnqueue] = self.enqueueing;
            seconds[FigureKey::AicpuHidden] = -self.hidden;
        }
        seconds[FigureKey::Launch] = self.costs.launch;
        seconds[FigureKey::AicpuLaunch] = queueing.launch;
        seconds[FigureKey::AicpuWake] = queueing.wake;
        seconds[FigureKey::AicpuTask] += tasks;
        seconds[FigureKey::Flag] += flags;
    }

    /// The seconds of the tasks, and of the flags, that pass the call to the engine and back.
    fn handovers(&self) -> [f64; 2] {
        [self.script.queueing.task, self.costs.flag].map(|each| each * handovers(self.script.plan))
    }
}
