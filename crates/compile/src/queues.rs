//! Gives each rank a queue for its local work, for each link and direction, and for each lane.
//! Given a map of channels, all transfers through one channel share a queue.

use hcclang_ir::aicpu::ChannelMap;
use hcclang_ir::{Rank, Target};
use rustc_hash::FxHashMap;

use crate::orbits::Orbits;
use crate::task::{Task, TaskList};

/// A queue of any rank. Rank `r`'s first queue, the caller's stream, is number `r`.
pub type QueueId = u32;

/// What a queue is for. Transfers with the same role share a resource, so running them serially
/// loses nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum QueueRole {
    /// The caller's stream, where it takes no task.
    Stream,
    Local,
    Lane(u16),
    Link {
        peer: Rank,
        inbound: bool,
        layer: Option<u8>,
    },
    Channel {
        peer: Rank,
        number: u32,
    },
    Inbox {
        peer: Rank,
        number: u32,
    },
}

impl QueueRole {
    pub fn of(task: &Task, channels: Option<&ChannelMap>, orbits: &Orbits) -> Self {
        let (rank, peer) = task.ranks();
        match task.control.lane {
            Some(lane) if rank == peer || channels.is_none() => Self::Lane(lane),
            _ if rank == peer => Self::Local,
            _ => Self::link(task, rank, channels, orbits),
        }
    }

    /// The role for the link of a transfer between two ranks, in the frame of one of its ends.
    pub fn link(task: &Task, rank: Rank, channels: Option<&ChannelMap>, orbits: &Orbits) -> Self {
        let (inbound, layer) = (task.dst.rank == rank, task.control.layer);
        let (rank, peer) = orbits.pair(rank, if inbound { task.src().rank } else { task.dst.rank });
        match channels {
            Some(known) => Self::Channel { peer, number: known.of_transfer(rank, peer, layer) },
            None => Self::Link { peer, inbound, layer },
        }
    }
}

/// The queues of all ranks.
#[derive(Debug)]
pub struct QueueTable {
    limit: u32,
    /// Whether both directions of a link have one queue.
    is_duplex: bool,
    owners: Vec<Rank>,
    by_rank: Vec<Vec<QueueId>>,
    by_role: Vec<FxHashMap<QueueRole, QueueId>>,
}

/// The queues, and each task's.
pub fn assign(
    work: &TaskList,
    target: &Target,
    channels: Option<&ChannelMap>,
) -> (QueueTable, Vec<QueueId>) {
    let mut queues = QueueTable::new(work.ranks(), target.queues.unwrap_or(u32::MAX));
    let role = |task: &Task| QueueRole::of(task, channels, &work.orbits);
    // The first role gets the caller's stream. That is local work, if there is any.
    for task in
        work.tasks.iter().filter(|task| !task.is_stage_end() && role(task) == QueueRole::Local)
    {
        queues.get(task.dst.rank, QueueRole::Local);
    }
    let queue_of = work.tasks.iter().map(|task| match task.ranks().0 {
        rank if task.is_stage_end() => rank,
        rank => queues.get(rank, role(task)),
    });
    let queue_of = queue_of.collect();
    (queues, queue_of)
}

impl QueueTable {
    /// Each rank has the caller's stream, and may get up to `limit` queues in all.
    pub fn new(ranks: u32, limit: u32) -> Self {
        Self {
            limit,
            is_duplex: false,
            owners: (0..ranks).collect(),
            by_rank: (0..ranks).map(|rank| vec![rank]).collect(),
            by_role: (0..ranks).map(|_| FxHashMap::default()).collect(),
        }
    }

    /// Each rank's stream takes no role. It has up to `blocks` other queues, of which one serves both
    /// directions of a link.
    pub fn of_blocks(ranks: u32, blocks: u32) -> Self {
        let mut queues = Self { is_duplex: true, ..Self::new(ranks, blocks + 1) };
        for rank in 0..ranks {
            queues.get(rank, QueueRole::Stream);
        }
        queues
    }

    /// The rank's queue for a role. Past the Target's limit, roles share the queues round-robin.
    pub fn get(&mut self, rank: Rank, mut role: QueueRole) -> QueueId {
        if let QueueRole::Link { inbound, .. } = &mut role {
            *inbound &= !self.is_duplex;
        }
        let (known, own) = (&mut self.by_role[rank as usize], &mut self.by_rank[rank as usize]);
        let nth = known.len() as u32;
        *known.entry(role).or_insert_with(|| {
            if nth >= self.limit {
                return own[(self.limit - 1 - nth % (self.limit - 1).max(1)) as usize];
            }
            if nth > 0 {
                own.push(self.owners.len() as QueueId);
                self.owners.push(rank);
            }
            own[nth as usize]
        })
    }

    /// Like `get`, but `None` if the role is new and would have to share a queue.
    pub fn get_own(&mut self, rank: Rank, role: QueueRole) -> Option<QueueId> {
        let known = &self.by_role[rank as usize];
        (known.contains_key(&role) || known.len() < self.limit as usize)
            .then(|| self.get(rank, role))
    }

    pub fn ranks(&self) -> u32 {
        self.by_rank.len() as u32
    }

    pub fn count(&self) -> usize {
        self.owners.len()
    }

    pub fn owner(&self, queue: QueueId) -> Rank {
        self.owners[queue as usize]
    }

    /// A rank's queues, in the Plan's order.
    pub fn of(&self, rank: Rank) -> &[QueueId] {
        &self.by_rank[rank as usize]
    }
}
