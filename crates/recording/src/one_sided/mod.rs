//! Judges a run of a program that uses asc-comm.
//!
//! Such a program has no calls whose results could be known, and so no Plan. Its logs and its hosts'
//! [`messages`] are [`replay`]ed in the order of their times. Each host, block and stream has a
//! vector [`clock`], which only synchronisation advances. [`requests`] have no clock: one is complete
//! for whoever follows a drain of it, or a wait for its [`signals`]. [`memory`] finds the accesses
//! that conflict, and that nothing orders. So the verdict does not depend on when a request has landed.

mod clock;
mod faults;
mod memory;
mod messages;
mod replay;
mod requests;
mod signals;
mod streams;

use hcclang_ir::{Fault, FaultCode, Interrupt, Interrupted};
use rustc_hash::FxHashSet;

use crate::ending::Ending;
use crate::event::{LogEvent, OneSidedEvent};
use crate::judgement::Judgement;
use crate::recording::Recording;
pub use messages::HostMessage;
use replay::Replay;

impl Recording {
    /// Whether some rank has a channel or a team of asc-comm.
    pub(crate) fn is_one_sided(&self) -> bool {
        let mut events = self.devices.iter().flat_map(|device| &device.timeline);
        events.any(|event| event.1 == LogEvent::OneSided(OneSidedEvent::Begin))
    }

    pub(crate) fn judge_one_sided(
        &self,
        ending: &Ending,
        interrupt: &Interrupt,
    ) -> Result<Judgement, Interrupted> {
        let mut judgement = self.runtime_failures(ending, Vec::new());
        if !judgement.unimplemented.is_empty() {
            return Ok(judgement);
        }
        let replay = Replay::of(self, interrupt)?;
        judgement.one_sided_requests = Some(replay.requests.count());
        judgement.unproved = self.unseen(&replay);
        judgement.tested = replay.trusted();
        // With some order unseen, what looks like a race may be none.
        let is_followed = replay.unfollowed.is_empty();
        let races = |with_frees| if is_followed { replay.races(with_frees) } else { Vec::new() };
        let stuck =
            ending.stop.map(|_| Fault::new(FaultCode::StreamStuck, "a stream never finishes"));
        let causes = [
            std::mem::take(&mut judgement.faults),
            self.stuck_blocks(),
            ending.stop.map(|stop| self.hangs(stop)).unwrap_or_default(),
            self.time_outs(),
            Vec::from_iter(stuck),
        ];
        // A run that was cut short had no chance to drain.
        let cause = causes.into_iter().find(|faults| !faults.is_empty());
        judgement.faults = Vec::from_iter(replay.shared_queue().filter(|_| is_followed));
        judgement.faults.extend(races(false));
        judgement.faults.extend(cause.unwrap_or_else(|| replay.undrained()));
        // Most other faults have these as their effects.
        if judgement.faults.is_empty() {
            judgement.faults = races(true);
        }
        if judgement.faults.is_empty() {
            judgement.faults = self.process_failures(ending, false);
        }
        if !judgement.faults.is_empty() {
            judgement.tested.clear();
        }
        Ok(judgement)
    }

    /// What the replay could not judge, a clause each.
    fn unseen(&self, replay: &Replay) -> Vec<String> {
        let (mut clauses, mut processes) = (replay.unfollowed.clone(), FxHashSet::default());
        clauses.extend(replay.ambiguous_waits());
        let mut ranks = self.devices.iter().filter(|device| device.rank.is_some());
        if !ranks.all(|device| processes.insert(device.process)) {
            clauses.push(
                "the order between the hosts of ranks that are threads of one process".into(),
            );
        }
        let incidents = self.devices.iter().flat_map(|device| &device.incidents);
        let mut by_hosts = incidents
            .filter(|it| matches!(it.event, LogEvent::DirectAccess { launch: None, .. }))
            .filter_map(|it| it.stack);
        clauses.extend(by_hosts.next().map(|stack| {
            format!("the host's own loads and stores of device memory{}", self.at_line(stack))
        }));
        clauses
    }
}
