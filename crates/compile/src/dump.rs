//! The state after a pass, as text. It is for reading and for tests, and nothing parses it.

use hcclang_ir::{
    Action, ChunkMap, FlagKind, Fraction, Piece, Place, Plan, Program, Rank, Step, Transfer,
};

use crate::dependencies::Dependencies;
use crate::emit::task_of_provisional_flag;
use crate::flags::EdgeFlag;
use crate::graph::NodeId;
use crate::lists::AdjacencyLists;
use crate::queues::{QueueId, QueueTable};
use crate::scratch::ScratchAllocation;
use crate::sync::{QueuePoint, SyncGraph};
use crate::task::{NONE, Task, TaskId, TaskList};
use crate::ungroup::{RankBuffer, Ungrouper, UnitOperation};

pub fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| line + "\n").collect()
}

/// A heading and then `t1 t4`, or nothing if there are no numbers.
pub fn listed(heading: &str, prefix: char, numbers: impl IntoIterator<Item = u32>) -> String {
    let names = String::from_iter(numbers.into_iter().map(|number| format!(" {prefix}{number}")));
    if names.is_empty() { names } else { format!("{heading}{names}") }
}

/// The text if the condition holds, and nothing otherwise.
fn only_if(condition: bool, text: String) -> String {
    if condition { text } else { String::new() }
}

/// Units as a range of blocks.
fn range(start: u64, units: u64, grain: u64) -> String {
    format!("{}..{}", Fraction(start, grain), Fraction(start + units, grain))
}

pub fn ungrouped(program: &Program, chunks: &ChunkMap) -> String {
    let (mut ungrouper, mut text) = (Ungrouper::new(chunks), String::new());
    let line =
        |&UnitOperation { kind, src, src_at, dst, dst_at, units, control, .. }: &UnitOperation| {
            let chunk = |(rank, buffer): RankBuffer, at| {
                let name =
                    buffer.slot_index().map_or(buffer.to_string(), |n| format!("scratch{n}"));
                format!("{rank}:{name}[{}]", range(at, units, chunks.motion.grain))
            };
            format!("{kind} {} -> {}{control}", chunk(src, src_at), chunk(dst, dst_at))
        };
    for group in program.operations().groups() {
        ungrouper.rewrite(&group);
        text += if group[0].opens_stage { "stage\n" } else { "" };
        text += &lines(ungrouper.first.iter().chain(&ungrouper.second).map(line));
    }
    text
}

/// The operation and its places, and whatever of the piece the destination does not show.
fn transfer(transfer: &Transfer, grain: u64) -> String {
    let Transfer { piece: piece @ Piece { length, from, blocks, .. }, dst, .. } = *transfer;
    let place = |&Place { rank, buffer, at }: &Place| {
        format!("{rank}:{buffer}[{}]", range(at, piece.width(), grain))
    };
    let (kind, sources) = match &transfer.sources[..] {
        all @ [_] => ("copy", all),
        [first, rest @ ..] if *first == dst && rest.len() == 1 => ("reduce", rest),
        all => ("fold", all),
    };
    let sources = Vec::from_iter(sources.iter().map(place)).join(" ");
    format!("{kind} {sources} -> {}", place(&dst))
        + &only_if(blocks > 1, format!(" blocks={blocks}"))
        + &only_if(from != dst.at % grain, format!(" piece={}", range(from, piece.width(), grain)))
        + &only_if(length > 0, format!(" length={length}"))
}

pub fn tasks(work: &TaskList, dependencies: Option<&Dependencies>) -> String {
    lines((0..).zip(&work.tasks).map(|(id, task): (TaskId, &Task)| {
        let what = if task.is_stage_end() {
            format!("end of stage on rank {}", task.dst.rank)
        } else {
            format!("{}{}", transfer(&task.transfer(), work.grain), task.control)
                + &only_if(task.die > 0, format!(" die={}", task.die))
                + if task.over_roce { " roce" } else { "" }
        };
        let before = dependencies.map_or(&[][..], |dependencies| dependencies.before(id));
        format!("t{id}: {what}{}", listed(" after", 't', before.iter().map(|edge| edge.on)))
    }))
}

/// Every queue with its name, rank by rank.
fn named_queues(queues: &QueueTable) -> impl Iterator<Item = (QueueId, String)> {
    (0..queues.ranks()).flat_map(|rank| {
        let own = queues.of(rank).iter().enumerate();
        own.map(move |(index, &queue)| (queue, format!("rank {rank} queue {index}:")))
    })
}

pub fn queues(
    queues: &QueueTable,
    queue_of: &[QueueId],
    order: impl Iterator<Item = TaskId> + Clone,
) -> String {
    let tasks =
        AdjacencyLists::group(queues.count(), order.map(|task| (queue_of[task as usize], task)));
    lines(
        named_queues(queues).map(|(queue, name)| name + &listed("", 't', tasks.of(queue).to_vec())),
    )
}

/// Each queue's nodes: what each waits for, on which flag if that is known, and its task.
pub fn graph(synced: &SyncGraph, flags: Option<&[EdgeFlag]>) -> String {
    let SyncGraph { graph, queues, ready_waits, completions, peer_flags, .. } = synced;
    let wait = |edge: usize| {
        let settled = || {
            let found = peer_flags.binary_search_by_key(&(edge as u32), |entry| entry.0);
            Some(EdgeFlag::new(peer_flags[found.ok()?].1))
        };
        let flag = flags.map(|flags| flags[edge]).or_else(settled);
        let flag = flag.map_or(String::new(), |EdgeFlag { index, released_by, .. }| {
            format!(" on flag {index}")
                + &only_if(released_by != NONE, format!(" (reused after ack {released_by})"))
        });
        format!("wait n{}{flag}", graph.edges[edge].from.id)
    };
    let line = |&node: &NodeId| {
        let ready = |after_task| {
            let point = QueuePoint { node, after_task };
            let from_here = &ready_waits[ready_waits.partition_point(|wait| wait.0 < point)..];
            let here = from_here.iter().take_while(move |wait| wait.0 == point);
            here.map(|(_, peer)| format!("ready {peer}"))
        };
        let task = graph.node(node).task;
        let parts = (graph.waits(node).map(wait).chain(ready(false)))
            .chain((task != NONE).then(|| format!("run t{task}")))
            .chain(completions.get(&node).map(|task| format!("await t{task}")))
            .chain(ready(true));
        let parts = Vec::from_iter(parts);
        format!("  n{node}{}", only_if(!parts.is_empty(), format!(": {}", parts.join(", "))))
    };
    let nodes =
        AdjacencyLists::group(queues.count(), graph.nodes.iter().map(|node| node.queue).zip(0..));
    lines(
        named_queues(queues).flat_map(|(queue, name)| {
            std::iter::once(name).chain(nodes.of(queue).iter().map(line))
        }),
    )
}

pub fn scratch(allocation: &ScratchAllocation, grain: u64) -> String {
    lines((0..).zip(&allocation.slots).flat_map(|(rank, slots): (Rank, _)| {
        (0..).zip(slots).map(move |(index, slot)| {
            let (blocks, width) = (slot.shape.blocks, Fraction(slot.shape.width, grain));
            let tenants = allocation.tenants_of(rank, index).map(|tenant| format!(" slot{tenant}"));
            let tenants = String::from_iter(tenants);
            format!("rank {rank} slot{index}: {blocks} x {width}, holds virtual{tenants}")
        })
    }))
}

pub fn plan(plan: &Plan) -> String {
    let flag = |index| match task_of_provisional_flag(index) {
        Some(task) => format!("t{task}"),
        None => index.to_string(),
    };
    let line = |step: &Step| match step.action {
        Action::Transfer(ref it) => {
            format!("  {}", transfer(it, plan.grain))
                + &it.layer.map_or(String::new(), |layer| format!(" layer={layer}"))
                + &it.done.map_or(String::new(), |done| format!(" done={}", flag(done)))
        }
        Action::Signal(it) | Action::Wait(it) => {
            let verb = if step.action == Action::Wait(it) { "wait from" } else { "signal to" };
            let name = if it.kind == FlagKind::Ready { "ready".to_owned() } else { flag(it.index) };
            format!("  {verb}={} flag={name}", it.peer)
        }
        Action::Launch => "  launch".to_owned(),
    };
    lines(plan.ranks.iter().enumerate().flat_map(|(rank, part)| {
        part.queues.iter().enumerate().flat_map(move |(queue, steps)| {
            std::iter::once(format!("rank {rank} queue {queue}:")).chain(steps.iter().map(line))
        })
    }))
}
