//! asc-comm: the host's teams, windows and memory, and the calls of `hcclang/one_sided.h`.

use std::sync::Arc;

use hcclang_topology::Protocol;

use super::aiv::calls;
use crate::abi::{AbiHeader, Address, CommEngine, Handle, HcclChannelDesc, PROTOCOLS, engine};
use crate::aiv::{MultiChannel, PostParams, RawSite, Step, in_block};
use crate::call::host_call;
use crate::comm::Comm;
use crate::comm::team::{SymmetricWindow, Team, TeamTerms};
use crate::error::{ErrorCode, StatusCode, ensure, refuse};
use crate::pointers::{CText, In, Out};

#[repr(C)]
#[derive(Clone, Copy)]
struct HcclTeamCreateDesc {
    header: AbiHeader,
    ranks: In<u32>,
    rank_count: u32,
    own_rank: u32,
    layer: u32,
    protocol: u32,
    signals: u32,
    counters: u32,
    barriers: u32,
    reserved: [u32; 5],
    engine: i32,
    notifies: u32,
    channels: u32,
}

#[unsafe(no_mangle)]
extern "C" fn HcommMemAlloc(pointer: Out<Address>, size: u64) -> StatusCode {
    host_call("HcommMemAlloc", |process| super::memory::allocate(process, pointer, size))
}

#[unsafe(no_mangle)]
extern "C" fn HcommMemFree(address: Address) -> StatusCode {
    host_call("HcommMemFree", |process| super::memory::free(process, address))
}

// The headers give these two another symbol, since HCCL would take its algorithms for symmetric
// memory to be served if it found them.
#[unsafe(no_mangle)]
extern "C" fn HcclangSymWinRegister(
    comm: Handle,
    address: Address,
    size: u64,
    window: Out<Handle>,
    _flag: u32,
) -> StatusCode {
    host_call("HcclCommSymWinRegister", |process| {
        let comm = Comm::find(process, comm)?;
        window.require()?;
        ensure!(size > 0, Parameter, "the size is 0");
        window.set(comm.register_window(comm.device.heap.span("the window", address, size)?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclangSymWinDeregister(window: Handle) -> StatusCode {
    host_call("HcclCommSymWinDeregister", |process| {
        process.take::<SymmetricWindow>(window).map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclTeamCreate(
    comm: Handle,
    desc: In<HcclTeamCreateDesc>,
    team: Out<Handle>,
) -> StatusCode {
    host_call("HcclTeamCreate", |process| {
        let (comm, desc) = (Comm::find(process, comm)?, desc.get()?);
        team.require()?;
        let is_initialised = desc.header.magic == 0x0fcf_0f14;
        ensure!(is_initialised, Parameter, "it has not been through HcclTeamCreateDescInit");
        let is_urma = PROTOCOLS.get(desc.protocol as usize) == Some(&Protocol::UbCtp);
        let is_served = is_urma && engine(desc.engine)? == CommEngine::Aiv;
        ensure!(is_served, Unimplemented, "only teams of the AIV over UB_CTP are emulated");
        ensure!(
            desc.rank_count <= comm.ranks(),
            Parameter,
            "rankNum is past the communicator's ranks"
        );
        ensure!(
            desc.own_rank == comm.rank,
            Parameter,
            "selfRankId is {}, not this rank",
            desc.own_rank
        );
        let ranks = desc.ranks.array(desc.rank_count as usize)?;
        team.set(comm.create_team(TeamTerms {
            ranks,
            barriers: desc.barriers,
            channels: desc.channels,
        })?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclTeamDestroy(team: Handle) -> StatusCode {
    host_call("HcclTeamDestroy", |process| process.take::<Team>(team).map(|team| team.destroy()))
}

#[unsafe(no_mangle)]
extern "C" fn HcclangMakeMultiChannel(
    comm: Handle,
    tag: CText,
    descs: In<HcclChannelDesc>,
    count: u32,
    multi: Out<Handle>,
) -> StatusCode {
    host_call("make_multi_channel_handle", |process| {
        let (comm, tag, descs) =
            (Comm::find(process, comm)?, tag.get()?, descs.array(count as usize)?);
        multi.require()?;
        let is_one_end = descs.iter().all(|desc| desc.local.address == descs[0].local.address);
        ensure!(is_one_end, Parameter, "channels that share a queue need the same localEndpoint");
        let channels = comm.acquire_channels(CommEngine::Aiv, &descs)?;
        let Some(route) = comm.share_queue(tag, &channels) else {
            return refuse!(
                ErrorCode::Parameter,
                "it needs at least one channel, and each with queues"
            );
        };
        let handle = comm.register(Arc::new(MultiChannel(channels)));
        comm.device.aiv.one_sided.add_route(handle, route);
        multi.set(handle)
    })
}

calls! {
    fn HcclangCommPostRequest(block, post: &PostParams) -> i32 = block.post(post);
    fn HcclangCommCommit(block, channel: Handle) = block.commit(channel);
    fn HcclangCommDrain(block, channel: Handle) = block.drain(channel);
    fn HcclangCommUnlock(block, channel: Handle) = block.unlock_channel(channel);
    fn HcclangCommChannelAmong(block, handle: Handle, index: u32) -> Handle
        = block.channel_among(handle, index);
    fn HcclangCommRequireShared(block, channel: Handle, other: Handle) = block.require_shared(channel, other);
    fn HcclangCommBuffer(block, channel: Handle, index: u32, is_remote: u32) -> Address
        = block.channel_buffer(channel, index, is_remote != 0);

    fn HcclangTeamSize(block, team: Handle) -> u32 = block.team_size(team);
    fn HcclangTeamMember(block, team: Handle) -> u32 = block.team_member(team);
    fn HcclangTeamChannel(block, team: Handle, peer: u32, context: u32) -> Handle
        = block.team_channel(team, peer, context);
    fn HcclangTeamAddress(block, team: Handle, member: u32, window: Handle, offset: u64, bytes: u64) -> Address
        = block.window_address((team, member), window, offset, bytes);
    fn HcclangTeamEnter(block, team: Handle, barrier: u32) -> u64 = block.enter_barrier(team, barrier);
    fn HcclangTeamCounter(block, team: Handle, barrier: u32, peer: u32) -> Address
        = block.barrier_counter(team, barrier, peer);
}

#[unsafe(no_mangle)]
extern "C" fn HcclangCommLock(site: RawSite, channel: Handle) {
    in_block(Some(site), |block| block.lock_channel(channel))
}

#[unsafe(no_mangle)]
extern "C" fn HcclangCommWaitSignal(site: RawSite, word: Address, least: u64, bits: u32) {
    in_block(Some(site), |block| block.wait_for_signal(word, least, bits, None))
}

#[unsafe(no_mangle)]
extern "C" fn HcclangTeamAwait(site: RawSite, team: Handle, barrier: u32, peer: u32, turn: u64) {
    in_block(Some(site), |block| block.await_member(team, barrier, peer, turn))
}
