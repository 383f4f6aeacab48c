//! Writes the graph out as steps.

use std::path::Path;
use std::sync::Arc;

use hcclang_ir::{
    Action, Counts, Flag, FlagKind, Interrupt, Interrupted, Origin, Plan, Program, Rank, RankPlan,
    Source, Step, Target,
};

use rustc_hash::FxHashSet;

use crate::flags::EdgeFlag;
use crate::graph::{NodeId, QueueNode, Reachability, SignalEdge};
use crate::lists::AdjacencyLists;
use crate::queues::QueueId;
use crate::scratch::ScratchAllocation;
use crate::sync::{QueuePoint, SyncGraph};
use crate::task::{NONE, TaskId, TaskList};

/// The flag numbers from here on are provisional.
const FIRST_PROVISIONAL_FLAG: u32 = 1 << 31;

/// Stands for a task's done flag, until the engine's last pass gives it a real number.
fn provisional_flag(task: TaskId) -> u32 {
    FIRST_PROVISIONAL_FLAG + task
}

/// The task whose done flag this number stands for, if it is provisional.
pub fn task_of_provisional_flag(index: u32) -> Option<TaskId> {
    index.checked_sub(FIRST_PROVISIONAL_FLAG)
}

/// By queue: its transfers, last first.
pub struct TransferSteps(Vec<Vec<Step>>);

/// Allocates the transfers queue by queue, so that they lie in memory in the order in which readers
/// of a Plan visit them.
pub fn transfers(
    program: &Program,
    work: &TaskList,
    queue_of: &[QueueId],
    order: &[TaskId],
    interrupt: &Interrupt,
) -> Result<TransferSteps, Interrupted> {
    let sources = relative_sources(program);
    let queues = queue_of.iter().max().map_or(0, |last| last + 1);
    let tasks = AdjacencyLists::group(
        queues as usize,
        order.iter().map(|&task| (queue_of[task as usize], task)),
    );
    let step = |&task: &TaskId| {
        let task = Some(&work.tasks[task as usize]).filter(|task| !task.is_stage_end())?;
        let source = sources.get(task.source.0 as usize).cloned();
        Some(Step { action: Action::Transfer(Box::new(task.transfer())), source })
    };
    let queue = |queue| {
        interrupt.poll()?;
        let mut steps = Vec::with_capacity(tasks.of(queue).len());
        steps.extend(tasks.of(queue).iter().filter_map(step));
        steps.reverse();
        Ok(steps)
    };
    (0..queues).map(queue).collect::<Result<_, _>>().map(TransferSteps)
}

pub fn ranks(
    synced: &SyncGraph,
    work: &TaskList,
    TransferSteps(mut transfers): TransferSteps,
    flags: Vec<EdgeFlag>,
    mut allocation: ScratchAllocation,
    interrupt: &Interrupt,
) -> Result<Vec<RankPlan>, Interrupted> {
    let SyncGraph { graph, queues, ready_waits, completions, .. } = synced;
    // Queue by queue, as they lie in memory.
    for step in transfers.iter_mut().flat_map(|steps| steps.iter_mut().rev()) {
        if let Action::Transfer(transfer) = &mut step.action {
            allocation.relocate(work, transfer);
        }
    }
    let awaited = FxHashSet::from_iter(completions.values());
    let signals = AdjacencyLists::group(
        graph.nodes.len(),
        graph.edges.iter().map(|edge| edge.from.id).zip(0..),
    );
    let held = flags.iter().map(|flag| flag.released_by != NONE).collect();
    // Growing the queues step by step would touch twice the memory.
    let mut lengths = vec![2; queues.count()];
    for (id, node) in (0..).zip(&graph.nodes) {
        lengths[node.queue as usize] += graph.waits(id).len() + 1 + signals.of(id).len();
    }
    let steps = lengths.into_iter().map(Vec::with_capacity).collect();
    let mut writer = StepWriter { graph, flags, held, steps };
    for &(point, peer) in ready_waits {
        let (peer, waiter) = graph.orbits.pair(peer, graph.node(point.node).ranks[0]);
        // Node `peer` is the start of that rank.
        writer.flag(peer, Action::Signal, waiter, FlagKind::Ready, 0);
    }
    let mut ready_waits = ready_waits.iter().peekable();
    for (node, &QueueNode { queue, task, ranks, .. }) in (0..).zip(&graph.nodes) {
        interrupt.poll()?;
        let mut await_ready = |writer: &mut StepWriter, after_task| {
            while let Some(&(_, peer)) =
                ready_waits.next_if(|wait| wait.0 == QueuePoint { node, after_task })
            {
                writer.flag(node, Action::Wait, peer, FlagKind::Ready, 0);
            }
        };
        graph.waits(node).for_each(|edge| writer.wait(edge));
        await_ready(&mut writer, false);
        if task != NONE {
            let mut step = transfers[queue as usize].pop().expect("a transfer for each task");
            if let (true, Action::Transfer(transfer)) = (awaited.contains(&task), &mut step.action)
            {
                transfer.done = Some(provisional_flag(task));
            }
            writer.push(node, step);
        } else if let Some(&task) = completions.get(&node) {
            writer.flag(node, Action::Wait, ranks[0], FlagKind::Plain, provisional_flag(task));
        }
        await_ready(&mut writer, true);
        signals.of(node).iter().for_each(|&edge| writer.signal_unless_held(edge as usize));
    }
    let ranks = graph.orbits.representatives().map(|rank| RankPlan {
        slots: std::mem::take(&mut allocation.slots[rank as usize]),
        queues: queues
            .of(rank)
            .iter()
            .map(|&queue| std::mem::take(&mut writer.steps[queue as usize]))
            .enumerate()
            .filter_map(|(index, steps)| (index == 0 || !steps.is_empty()).then_some(steps))
            .collect(),
    });
    Ok(ranks.collect())
}

pub fn plan(program: &Program, target: Target, work: &TaskList, ranks: Vec<RankPlan>) -> Plan {
    Plan {
        name: program.name().to_owned(),
        collective: program.collective().clone(),
        target,
        origin: Origin::Compiled,
        counts: if work.verbatim { Counts::Multiples } else { Counts::Any },
        grain: work.grain,
        ranks,
    }
}

fn relative_sources(program: &Program) -> Vec<Arc<Source>> {
    let directory = program.directory();
    let relative = |source: &Source| {
        let path = Path::new(&source.file);
        let file = path.strip_prefix(&directory).unwrap_or(path).display().to_string();
        Arc::new(Source { file, ..source.clone() })
    };
    program.sources().iter().map(relative).collect()
}

struct StepWriter<'a> {
    graph: &'a Reachability,
    flags: Vec<EdgeFlag>,
    /// By edge: whether its signal is waiting for both its node and the release of its flag. The
    /// first of the two clears this, and the second writes the signal.
    held: Vec<bool>,
    /// By queue.
    steps: Vec<Vec<Step>>,
}

impl StepWriter<'_> {
    /// Appends to the node's queue.
    fn push(&mut self, node: NodeId, step: Step) {
        self.steps[self.graph.node(node).queue as usize].push(step);
    }

    fn flag(
        &mut self,
        node: NodeId,
        action: fn(Flag) -> Action,
        peer: Rank,
        kind: FlagKind,
        index: u32,
    ) {
        self.push(node, Step { action: action(Flag { peer, kind, index }), source: None });
    }

    /// Appends to the queue that waits for an edge a signal to, or wait for, the other end.
    fn at_receiver(&mut self, edge: SignalEdge, action: fn(Flag) -> Action, index: u32) {
        self.flag(edge.to, action, self.graph.ranks(edge.from)[0], FlagKind::Plain, index);
    }

    /// The same for the queue that signals.
    fn at_sender(&mut self, edge: SignalEdge, action: fn(Flag) -> Action, index: u32) {
        self.flag(edge.from.id, action, self.graph.receiver(edge), FlagKind::Plain, index);
    }

    fn wait(&mut self, edge: usize) {
        let (ends, flag) = (self.graph.edges[edge], self.flags[edge]);
        self.at_receiver(ends, Action::Wait, flag.index);
        if let Some(next) = self.flags.get(flag.releases as usize) {
            self.at_receiver(ends, Action::Signal, next.released_by);
            self.signal_unless_held(flag.releases as usize);
        }
    }

    /// Writes an edge's signal, unless it is still held. Every wait is thus written after its
    /// signal, which is why the Plan cannot deadlock.
    fn signal_unless_held(&mut self, edge: usize) {
        if std::mem::take(&mut self.held[edge]) {
            return;
        }
        let (ends, flag) = (self.graph.edges[edge], self.flags[edge]);
        if flag.released_by != NONE {
            self.at_sender(ends, Action::Wait, flag.released_by);
        }
        self.at_sender(ends, Action::Signal, flag.index);
    }
}
