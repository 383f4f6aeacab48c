//! The logs of one run, and how their devices belong together.

use std::io;
use std::path::Path;

use hcclang_ir::{Interrupt, Rank};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::aiv::Cells;
use crate::caller_note::{CallerNote, NoteKind};
use crate::device::{ChannelInfo, DeviceTrace};
use crate::error::JudgeError;
use crate::event::{ChannelId, CommId, CoreEvent, CoreEventKind, LogEvent, MemoryKind};
use crate::log::read_events;
use crate::one_sided::HostMessage;
use crate::stacks::{DebugInfo, Stacks};

/// An index into a recording's devices.
pub type DeviceId = usize;

/// Everything that the toolkit logged in one run.
#[derive(Debug)]
pub struct Recording {
    pub(crate) devices: Vec<DeviceTrace>,
    pub(crate) stacks: Stacks,
    /// The devices that communicators connect, by the ranks that messages give them. A script that
    /// runs several programs has a job for each.
    pub(crate) jobs: Vec<Vec<Option<DeviceId>>>,
    pub(crate) cells: Cells,
    pub(crate) messages: Vec<HostMessage>,
    members: FxHashMap<(CommId, Rank), DeviceId>,
}

/// Each log's process and bytes, in the order of the processes and their devices.
fn logs(folder: &Path) -> io::Result<impl Iterator<Item = io::Result<(u32, Vec<u8>)>>> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        let name =
            path.file_name().and_then(|name| name.to_str()?.strip_suffix(".log")?.split_once('-'));
        if let Some((Ok(process), device)) =
            name.map(|(a, b)| (a.parse::<u32>(), b.parse::<u32>().ok()))
        {
            found.push((process, device, path));
        }
    }
    found.sort_unstable();
    Ok(found.into_iter().map(|(process, _, path)| Ok((process, std::fs::read(path)?))))
}

impl Recording {
    /// Reads a folder of logs.
    pub fn read(
        folder: &Path,
        debug_info: &DebugInfo,
        interrupt: &Interrupt,
    ) -> Result<Self, JudgeError> {
        let (mut devices, mut stacks, mut members) =
            (Vec::new(), Stacks::default(), FxHashMap::default());
        for log in logs(folder)? {
            let (process, bytes) = log?;
            let device = DeviceTrace::new(process, read_events(&bytes), &mut stacks, interrupt)?;
            members
                .extend(device.memberships.iter().map(|own| ((own.comm, own.rank), devices.len())));
            devices.push(device);
        }
        stacks.resolve(debug_info);
        let messages = HostMessage::read_all(folder)?;
        let mut recording =
            Self { devices, stacks, jobs: Vec::new(), cells: Cells::default(), messages, members };
        recording.find_jobs();
        recording.cells = Cells::find(&recording, interrupt)?;
        Ok(recording)
    }

    fn find_jobs(&mut self) {
        let mut met = FxHashSet::default();
        for first in 0..self.devices.len() {
            if self.devices[first].memberships.is_empty() || self.devices[first].rank.is_some() {
                continue;
            }
            let (mut job, mut next) = (vec![first], 0);
            while let Some(&id) = job.get(next) {
                for own in self.devices[id].memberships.iter().filter(|own| met.insert(own.comm)) {
                    let members = (0..own.ranks).filter_map(|rank| self.member(own.comm, rank));
                    job.extend(Vec::from_iter(members.filter(|member| !job.contains(member))));
                }
                next += 1;
            }
            let mut rank_calls = Vec::new();
            for (&id, rank) in job.iter().zip(self.names(&job)) {
                rank_calls.resize(rank_calls.len().max(rank as usize + 1), None);
                (rank_calls[rank as usize], self.devices[id].rank) = (Some(id), Some(rank));
            }
            self.jobs.push(rank_calls);
        }
    }

    /// Numbers a job's devices uniquely: by rank if possible, else by rank in the topology, else by
    /// position.
    fn names(&self, job: &[DeviceId]) -> Vec<Rank> {
        let firsts = job.iter().map(|&id| self.devices[id].memberships[0]);
        let ways = [
            Vec::from_iter(firsts.clone().map(|own| own.rank)),
            firsts.map(|own| own.topology_rank).collect(),
        ];
        let distinct = |names: &Vec<Rank>| FxHashSet::from_iter(names).len() == job.len();
        ways.into_iter().find(distinct).unwrap_or_else(|| (0..job.len() as Rank).collect())
    }

    pub(crate) fn member(&self, comm: CommId, rank: Rank) -> Option<DeviceId> {
        self.members.get(&(comm, rank)).copied()
    }

    /// A device's channel, and the device at its far end.
    pub(crate) fn far_end(
        &self,
        device: DeviceId,
        channel: ChannelId,
    ) -> Option<(ChannelInfo, DeviceId)> {
        let channel = *self.devices[device].channels.get(&channel)?;
        Some((channel, self.member(channel.comm, channel.peer)?))
    }

    /// The device and the allocation at an address that one of a device's entries names.
    pub(crate) fn owner(
        &self,
        device: DeviceId,
        entry: usize,
        place: crate::event::DeviceAddress,
    ) -> Option<(DeviceId, usize)> {
        let entry = &self.devices[device].entries[entry];
        let Some(channel) = place.channel else {
            return Some((device, self.devices[device].holder(place.address, entry.position)?));
        };
        let (channel, peer) = self.far_end(device, channel)?;
        Some((peer, self.devices[peer].holder_for_peer(place.address, channel.comm, entry.call)?))
    }
}

/// The state of a run, from which its supervisor decides whether to stop it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Survey {
    /// A kernel or a process has failed, so its peers may wait in vain.
    pub failed: bool,
    /// Some hosts wait for their streams or for channels, and the others are done. If nothing moves either, nothing
    /// ever will.
    pub waiting: bool,
    /// The process and the system's thread of each kernel whose code is running.
    pub kernels: Vec<(u32, u32)>,
}

/// Reads a folder of logs that may still be growing.
pub fn survey(folder: &Path) -> io::Result<Survey> {
    let (mut survey, mut busy) = (Survey::default(), false);
    for log in logs(folder)? {
        let (process, bytes) = log?;
        let (mut syncs, mut scratches, mut kernels) =
            (0, FxHashSet::default(), FxHashMap::default());
        for event in read_events(&bytes) {
            match event {
                LogEvent::SyncBegin { .. } | LogEvent::Acquiring { .. } => syncs += 1,
                LogEvent::SyncEnd { .. } | LogEvent::Acquired => syncs -= 1,
                LogEvent::KernelBegin { launch, os_thread } => {
                    kernels.insert(launch, os_thread);
                }
                LogEvent::KernelEnd { launch, status } => {
                    kernels.remove(&launch);
                    survey.failed |= status != 0;
                }
                LogEvent::KernelPaused { launch } => drop(kernels.remove(&launch)),
                LogEvent::Crashed { .. }
                | LogEvent::KernelFault { .. }
                | LogEvent::Core(CoreEvent { kind: CoreEventKind::Fault(_), .. }) => {
                    survey.failed = true
                }
                // A device is at work for as long as it has a communicator, and so its scratch.
                LogEvent::Allocate { address, kind: MemoryKind::Scratch(_), .. } => {
                    scratches.insert(address);
                }
                LogEvent::Free { address, .. } => drop(scratches.remove(&address)),
                LogEvent::Note(text) if CallerNote::parse(&text).kind == NoteKind::Finished => {
                    scratches.clear()
                }
                _ => {}
            }
        }
        survey.waiting |= syncs > 0;
        busy |= !kernels.is_empty() || (syncs == 0 && !scratches.is_empty());
        survey.kernels.extend(kernels.into_values().map(|thread| (process, thread)));
    }
    survey.waiting &= !busy;
    Ok(survey)
}
