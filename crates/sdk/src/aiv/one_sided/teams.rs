//! Finds the channels and the addresses that a kernel names by team, member and window.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hcclang_recording::event::Pipe;

use crate::abi::{Address, Handle, HandleObject};
use crate::aiv::block::{Block, Step};
use crate::aiv::trap::{TrapResult, require};
use crate::comm::team::{SymmetricWindow, Team};

/// The channels that share one send queue.
pub struct MultiChannel(pub Vec<Handle>);

impl HandleObject for MultiChannel {
    const KIND: &str = "a multi-channel";
}

impl Block {
    /// The channel that a batch handle has selected.
    pub fn channel_among(&self, handle: Handle, index: u32) -> TrapResult<Handle> {
        let Ok(all) = self.launch.device.process.find::<MultiChannel>(handle) else {
            return self.route(handle).map(|_| handle);
        };
        let what = || format!("selects channel {index} among {}", all.0.len());
        all.0.get(index as usize).copied().ok_or_else(|| self.bad_operand(what()))
    }

    pub fn require_shared(&self, channel: Handle, other: Handle) -> TrapResult {
        let is_shared = self.route(channel)?.queue.id == self.route(other)?.queue.id;
        require!(
            self,
            is_shared,
            Operand,
            Pipe::S,
            "names a peer whose channel is not on this jetty's queue"
        );
        Ok(())
    }

    /// A team that has this member.
    fn team(&self, handle: Handle, member: u32) -> TrapResult<Arc<Team>> {
        let team = self.accepted(self.launch.device.process.find::<Team>(handle))?;
        let size = team.ranks.len();
        require!(
            self,
            (member as usize) < size,
            Operand,
            Pipe::S,
            "names peer {member} in a team of {size}"
        );
        Ok(team)
    }

    pub fn team_size(&self, team: Handle) -> TrapResult<u32> {
        Ok(self.team(team, 0)?.ranks.len() as u32)
    }

    pub fn team_member(&self, team: Handle) -> TrapResult<u32> {
        Ok(self.team(team, 0)?.own)
    }

    pub fn team_channel(&self, team: Handle, peer: u32, context: u32) -> TrapResult<Handle> {
        let team = self.team(team, peer)?;
        let what =
            || format!("uses context {context} of a team with channelCnt {}", team.channels.len());
        let channels =
            team.channels.get(context as usize).ok_or_else(|| self.bad_operand(what()))?;
        let what = || format!("names itself as peer {peer}, and has no channel to itself");
        channels[peer as usize].ok_or_else(|| self.bad_operand(what()))
    }

    /// The address that a member has for a range of its part of a window.
    pub fn window_address(
        &self,
        (team, member): (Handle, u32),
        window: Handle,
        offset: u64,
        bytes: u64,
    ) -> TrapResult<Address> {
        let team = self.team(team, member)?;
        let window = self.accepted(self.launch.device.process.find::<SymmetricWindow>(window))?;
        let is_own = window.comm.id == team.comm.id;
        require!(
            self,
            is_own,
            Operand,
            Pipe::S,
            "uses a window of another communicator than its team's"
        );
        let rank = team.ranks[member as usize];
        let span = &window.spans[rank as usize];
        require!(
            self,
            offset.checked_add(bytes).is_some_and(|end| end <= span.bytes),
            Range,
            Pipe::S,
            "uses {bytes} bytes at offset {offset} of rank {rank}'s window, which has {}",
            span.bytes
        );
        Ok(span.home() + offset)
    }

    /// The word in which `owner` counts how often `other` has entered a barrier.
    fn counter(&self, team: &Team, barrier: u32, owner: u32, other: u32) -> TrapResult<Address> {
        let count = team.entered.len();
        let exists = (barrier as usize) < count;
        require!(
            self,
            exists,
            Operand,
            Pipe::S,
            "uses barrier {barrier} of a team with barrierCount {count}"
        );
        let index = u64::from(barrier) * team.ranks.len() as u64 + u64::from(other);
        Ok(team.counters[owner as usize].home() + 8 * index)
    }

    /// Where a peer counts this member.
    pub fn barrier_counter(&self, team: Handle, barrier: u32, peer: u32) -> TrapResult<Address> {
        let team = self.team(team, peer)?;
        self.counter(&team, barrier, peer, team.own)
    }

    /// Returns how often this member has now entered the barrier.
    pub fn enter_barrier(&self, team: Handle, barrier: u32) -> TrapResult<u64> {
        let team = self.team(team, 0)?;
        self.counter(&team, barrier, team.own, team.own)?;
        Ok(team.entered[barrier as usize].fetch_add(1, Relaxed) + 1)
    }

    pub fn await_member(
        &mut self,
        team: Handle,
        barrier: u32,
        peer: u32,
        turn: u64,
    ) -> TrapResult<Step<()>> {
        let team = self.team(team, peer)?;
        let counter = self.counter(&team, barrier, team.own, peer)?;
        self.wait_for_signal(counter, turn, 64, Some(team.ranks[peer as usize]))
    }
}
