//! The event loop's part for the vector cores: starting blocks, and the passes of a transfer.

use hcclang_ir::Transfer;

use super::{ActiveTransfer, EventLoop};
use crate::time::attribution::{StepPart, StepRun};
use crate::time::cores::{CoreModel, Pass};
use crate::time::phases::TransferModel;
use crate::time::sharing::{ResourcePath, ResourceUse};
use crate::time::{Breakdown, PredictError};

/// A pass that takes less than this factor over its core's time was limited by the core.
const CORE_BOUND: f64 = 1.02;

impl<'a> EventLoop<'a> {
    /// Charges a stream for starting so many blocks.
    pub(super) fn start_blocks(&mut self, cores: CoreModel, step_run: StepRun<'a>, blocks: f64) {
        let chain = &mut self.queues[step_run.queue as usize].chain;
        let spent = Breakdown { launch: blocks * cores.costs.block, ..Breakdown::default() };
        let issue = StepRun { part: StepPart::Issue, ..step_run };
        *chain = chain.then(issue, chain.time + spent.launch, spent);
    }

    /// Starts a transfer that is not empty.
    pub(super) fn issue_on_core(
        &mut self,
        cores: CoreModel,
        step_run: StepRun<'a>,
        transfer: &'a Transfer,
    ) -> Result<(), PredictError> {
        let queue = &self.queues[step_run.queue as usize];
        let (model, began) = (TransferModel { rank: queue.rank, transfer }, queue.chain.clone());
        self.ranks[model.rank as usize].running += usize::from(transfer.done.is_some());
        let token = self.new_token();
        self.next_pass(cores, token, ActiveTransfer::new(step_run, model, began))
    }

    /// Starts a transfer's next pass, or completes the transfer.
    fn next_pass(
        &mut self,
        cores: CoreModel,
        token: u32,
        mut active: ActiveTransfer<'a>,
    ) -> Result<(), PredictError> {
        let (TransferModel { rank, transfer }, bytes) =
            (active.model, active.step_run.bytes as f64);
        let Some(pass) = Pass::all(rank, transfer).nth(active.phases_started) else {
            return self.complete(token, &active, active.began.clone());
        };
        let (route, ratio) = (self.route(pass.ends(rank), &active)?, cores.link_ratio(pass).0);
        let mut path = ResourcePath::new();
        for (link, share) in route.loads() {
            self.pool_bytes[link] += share * bytes;
            path.push(ResourceUse::new(link as u32, share));
        }
        let (costs, memories) = (self.topology.costs(), self.topology.links().len() as u32);
        if let (Pass::Local { reduces }, false) = (pass, cores.is_cached) {
            let rate = if reduces { costs.reduce } else { costs.copy };
            path.push(ResourceUse::new(memories + rank, costs.copy.min(costs.reduce) / rate));
        }
        let core = memories + self.ranks.len() as u32 + active.step_run.queue;
        let share = cores.core_capacity() * ratio / cores.core_rate(&route).0;
        path.push(ResourceUse::new(core, share.min(1.0)));
        let latency = cores.pass_latency(pass, active.phases_started == 0, &route);
        active.spent = Breakdown { latency, ..Breakdown::default() };
        active.since = active.began.time + active.spent.latency;
        self.network.add(active.since, path, bytes / ratio, token);
        self.active[token as usize] = Some(active);
        Ok(())
    }

    /// Each pass is a step of the critical path.
    pub(super) fn end_pass(
        &mut self,
        cores: CoreModel,
        token: u32,
        now: f64,
    ) -> Result<(), PredictError> {
        let Some(mut active) = self.active[token as usize].take() else { return Ok(()) };
        let TransferModel { rank, transfer } = active.model;
        let Some(pass) = Pass::all(rank, transfer).nth(active.phases_started) else {
            return Ok(());
        };
        let (route, moving) = (self.route(pass.ends(rank), &active)?, now - active.since);
        let Breakdown { wire, local, .. } = &mut active.spent;
        *if route.links.is_empty() { local } else { wire } += moving;
        let on_core = active.step_run.bytes as f64 / cores.core_rate(&route).0;
        let (is_first, is_core_bound) = (active.phases_started == 0, moving < CORE_BOUND * on_core);
        let part = StepPart::Pass { pass, is_first, is_core_bound };
        active.began = active.began.then(StepRun { part, ..active.step_run }, now, active.spent);
        active.phases_started += 1;
        self.next_pass(cores, token, active)
    }
}
