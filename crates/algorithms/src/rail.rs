//! The rail-aligned All2AllV, in two stages.
//!
//! A *rail* joins the ranks that have the same position in their groups. A block crosses between
//! groups only on a rail, and a *relay* moves it the rest of the way within a group. With the relay
//! in the receiver's group, all ports of that group share the data for a hot receiver, whichever
//! rank that is. With the relay in the sender's group, the same holds for a hot sender.

use hcclang_ir::{
    Chunk, Collective, CollectiveKind, Initiator, Interrupt, OpControl, OpKind, Program,
    ProgramError, Rank, Side, Source, SourceId,
};
use hcclang_topology::{Chip, Topology};

use crate::cluster::MemberCluster;
use crate::error::{AlgorithmError, BuildResult};
use crate::family::Family;

/// The transfers on its rail that a rank keeps in flight. With fewer, its port idles while peers are
/// busy. With more, they all end late, and the last of them are forwarded after the port is done.
const USUAL_LANES: u16 = 6;

/// Each lane may take one of a rank's few queues.
const MAX_LANES: usize = 16;

/// The end of a block in whose group it is relayed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RelaySide {
    /// First the rail, then the group. This suits hot receivers, as in an MoE layer's dispatch.
    Receiver,
    /// First the group, then the rail. This suits hot senders, as in its combine.
    Sender,
}

/// A rail-aligned All2AllV, with the choices that decide its speed.
#[derive(Debug, Clone, PartialEq)]
pub struct Rails {
    /// A partition of the ranks.
    pub groups: Vec<Vec<Rank>>,
    /// Where blocks are relayed.
    pub side: RelaySide,
    /// Who performs the transfers on the rails.
    pub across: Initiator,
    /// Who performs those within a group.
    pub within: Initiator,
    /// For each rank: the most transfers on the rails that it performs at a time. With none, or 0,
    /// it serves all its peers at once.
    pub lanes: Vec<u16>,
    /// For each rank: how many times earlier than others its blocks take their turn at a relay. With
    /// none, all are alike.
    pub urgency: Vec<f64>,
    /// How many ranks further on every relay starts its turns.
    pub rotation: usize,
    /// A relayed block goes in slices of these weights.
    pub slices: &'static [u64],
}

impl Rails {
    /// The usual choices for each way to group a cluster's ranks, the most promising first. There
    /// are none if the ranks form no groups.
    pub fn choices(topology: &Topology, side: RelaySide) -> Vec<Self> {
        Self::on(&MemberCluster::new(Some(topology), (0..topology.ranks()).collect()), side)
    }

    /// The library's algorithm of this family, if it is a rail-aligned one and the ranks form groups.
    pub(crate) fn of_family(family: Family, cluster: &MemberCluster) -> Option<Self> {
        let side = match family {
            Family::Rail => RelaySide::Receiver,
            Family::RailCombine => RelaySide::Sender,
            _ => return None,
        };
        Self::on(cluster, side).into_iter().next()
    }

    fn on(cluster: &MemberCluster, side: RelaySide) -> Vec<Self> {
        let (pods, size) = (cluster.pods(), cluster.size());
        let crosses_roce = pods.len() > 1;
        let mut partitions = [pods, cluster.meshes(), cluster.servers()];
        // The two meshes of a large A2 server have no channel between them.
        if cluster.chip() == Chip::A2 {
            partitions.swap(0, 1);
        }
        // A hot receiver that reads needs no scratch for what it gets. RoCE only writes, so there
        // the receiver's lanes take the data out of scratch, and no rail waits for another's.
        let (across, within) = match (side, crosses_roce) {
            (RelaySide::Receiver, true) => (Initiator::Dst, Initiator::Dst),
            (RelaySide::Receiver, false) | (RelaySide::Sender, true) => {
                (Initiator::Dst, Initiator::Src)
            }
            (RelaySide::Sender, false) => (Initiator::Src, Initiator::Src),
        };
        let mut all = Vec::<Self>::new();
        for groups in partitions.iter().filter(|groups| (2..size).contains(&groups.len())) {
            let ranks = |group: &Vec<usize>| group.iter().map(|&member| member as Rank).collect();
            let groups = Vec::from_iter(groups.iter().map(ranks));
            if all.iter().all(|known| known.groups != groups) {
                let rails = (groups.len() - 1).min(MAX_LANES) as u16;
                let lanes = if crosses_roce { rails } else { USUAL_LANES };
                let (lanes, urgency) = (vec![lanes; size], Vec::new());
                all.push(Self {
                    groups,
                    side,
                    across,
                    within,
                    lanes,
                    urgency,
                    rotation: 0,
                    slices: &[1],
                });
            }
        }
        all
    }

    /// Writes it as a Program. In its source locations, the file is `name`, and the line is 1 for a
    /// block that stays in its group, 2 for a rail, and 3 for a relay's transfer within its group.
    pub fn program(&self, name: &str, interrupt: &Interrupt) -> Result<Program, AlgorithmError> {
        let ranks = self.groups.iter().map(Vec::len).sum::<usize>();
        AlgorithmError::check_operation_count(2 * ranks * ranks * self.slices.len())?;
        let collective = Collective::new(CollectiveKind::All2AllV, ranks as u32, 0, false)
            .expect("the groups hold the ranks of a cluster");
        let mut program = Program::new(name, collective);
        let sources = [1, 2, 3]
            .map(|line| program.add_source(Source { file: name.to_owned(), line, step: None }));
        let mut writer =
            RailWriter { rails: self, program, sources, turns: vec![0; ranks], interrupt };
        // What needs no relay keeps the links busy while the first or the last block is relayed.
        match self.side {
            RelaySide::Receiver => {
                writer.within_groups()?;
                writer.relayed()?;
                writer.along_rails()?;
            }
            RelaySide::Sender => {
                writer.along_rails()?;
                writer.relayed()?;
                writer.within_groups()?;
            }
        }
        Ok(writer.program)
    }

    /// Each rank's rail to each other group, the nearest group first.
    fn rails(&self) -> impl Iterator<Item = Rail<'_>> {
        let count = self.groups.len();
        (1..count).flat_map(move |distance| {
            let ranks = self.groups.iter().enumerate();
            let ranks = ranks.flat_map(|(own, group)| group.iter().map(move |&rank| (own, rank)));
            ranks.enumerate().map(move |(position, (own, far))| {
                let group = &self.groups[(own + distance) % count][..];
                Rail { far, group, relay: position % group.len(), distance }
            })
        })
    }

    /// The ranks for which a rail's relay forwards, in turn. Each of its rails starts at another
    /// rank, so that the blocks of a hot one are spread over the whole call.
    fn served(&self, &Rail { group, relay, distance, .. }: &Rail) -> Vec<Rank> {
        let (others, first) = (group.len() - 1, distance + self.rotation);
        let rank = |turn: usize| group[(relay + 1 + (first + turn) % others) % group.len()];
        let due = |turn: usize| {
            (turn as f64 + 0.5) / self.urgency.get(rank(turn) as usize).copied().unwrap_or(1.0)
        };
        let mut turns = Vec::from_iter(0..others);
        turns.sort_by(|&a, &b| due(a).total_cmp(&due(b)));
        turns.into_iter().map(rank).collect()
    }
}

/// The connection between one rank and another group.
struct Rail<'a> {
    far: Rank,
    group: &'a [Rank],
    /// The position in the group of the rank at which it ends.
    relay: usize,
    /// How many groups on from the far rank's own that group is.
    distance: usize,
}

struct RailWriter<'a> {
    rails: &'a Rails,
    program: Program,
    sources: [SourceId; 3],
    /// For each rank: the transfers on the rails that it has performed.
    turns: Vec<u32>,
    interrupt: &'a Interrupt,
}

impl RailWriter<'_> {
    /// The source and the destination of the block between a rank of a relay's group and another.
    fn block(&self, near: Rank, far: Rank) -> Result<[Chunk; 2], ProgramError> {
        let (from, to) = match self.rails.side {
            RelaySide::Receiver => (far, near),
            RelaySide::Sender => (near, far),
        };
        let nth = |rank, side, index: Rank| {
            let blocks = self.program.buffer(rank, side)?.split(self.turns.len() as u64)?;
            blocks.join(index.into()..u64::from(index) + 1).ok_or(ProgramError::EmptyPart)
        };
        Ok([nth(from, Side::Input, to)?, nth(to, Side::Output, from)?])
    }

    fn copy_within(&mut self, src: Chunk, dst: Chunk, source: SourceId) -> BuildResult {
        self.interrupt.poll()?;
        let by = (src.rank() != dst.rank()).then_some(self.rails.within);
        let control = OpControl { by, ..OpControl::default() };
        Ok(self.program.push(OpKind::Copy, src, dst, control, source)?)
    }

    fn copy_across(&mut self, src: Chunk, dst: Chunk) -> BuildResult {
        self.interrupt.poll()?;
        let by = self.rails.across;
        let performer = if by == Initiator::Src { src.rank() } else { dst.rank() } as usize;
        let lanes = self.rails.lanes.get(performer).copied().unwrap_or(0);
        self.turns[performer] += 1;
        let lane = self.turns[performer].checked_rem(lanes.into()).map(|lane| lane as u16);
        let control = OpControl { by: Some(by), lane, layer: None };
        Ok(self.program.push(OpKind::Copy, src, dst, control, self.sources[1])?)
    }

    fn within_groups(&mut self) -> BuildResult {
        for group in &self.rails.groups {
            for (position, &far) in group.iter().enumerate() {
                for &near in group[position..].iter().chain(&group[..position]) {
                    let [src, dst] = self.block(near, far)?;
                    self.copy_within(src, dst, self.sources[0])?;
                }
            }
        }
        Ok(())
    }

    /// The blocks whose two ends are on one rail.
    fn along_rails(&mut self) -> BuildResult {
        for Rail { far, group, relay, .. } in self.rails.rails() {
            let [src, dst] = self.block(group[relay], far)?;
            self.copy_across(src, dst)?;
        }
        Ok(())
    }

    fn relayed(&mut self) -> BuildResult {
        let rails = self.rails;
        let all = Vec::from_iter(rails.rails().map(|rail| (rails.served(&rail), rail)));
        let turns = all.iter().map(|(served, _)| served.len()).max().unwrap_or(0);
        for slice in 0..rails.slices.len() as u64 {
            let part = |block: Chunk| {
                block.split_by(rails.slices)?.join(slice..slice + 1).ok_or(ProgramError::EmptyPart)
            };
            for turn in 0..turns {
                for (served, rail) in all.iter().filter(|(served, _)| turn < served.len()) {
                    let [src, dst] = self.block(served[turn], rail.far)?;
                    self.relay(part(src)?, rail.group[rail.relay], part(dst)?)?;
                }
            }
        }
        Ok(())
    }

    fn relay(&mut self, src: Chunk, relay: Rank, dst: Chunk) -> BuildResult {
        let kept = self.program.scratch(relay, src)?;
        match self.rails.side {
            RelaySide::Receiver => {
                self.copy_across(src, kept)?;
                self.copy_within(kept, dst, self.sources[2])
            }
            RelaySide::Sender => {
                self.copy_within(src, kept, self.sources[2])?;
                self.copy_across(kept, dst)
            }
        }
    }
}
