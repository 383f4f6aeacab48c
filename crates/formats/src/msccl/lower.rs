//! Turns a validated algorithm into a Plan that orders exactly what the MSCCL runtime orders.
//!
//! Each message has its own slot and flag, so a send never waits for its receiver and nothing is
//! ordered by reuse. The connection's bound comes back as pacing flags, which block but do not
//! count as order in the race proof. A rank's local flags are its forks, then its joins, then one
//! for each dependency.

use std::sync::Arc;

use hcclang_ir::{
    Action, BufferId, BufferShape, Counts, Flag, FlagKind, Interrupt, Interrupted, Origin, Piece,
    Place, Plan, Rank, RankPlan, Slot, SlotKind, Source, Step, Target, Transfer,
};
use rustc_hash::FxHashMap;

use super::buffers::BufferMap;
use super::connections::{Connections, MscclConnection};
use super::model::{Gpu, Instruction, MscclAlgorithm};

pub fn lower(
    algorithm: &MscclAlgorithm,
    connections: &Connections,
    buffers: BufferMap,
    interrupt: &Interrupt,
) -> Result<Plan, Interrupted> {
    let lowering = MscclLowering { algorithm, connections, buffers: &buffers, interrupt };
    let mut ranks = Vec::new();
    let mut first_block = 0;
    for (rank, gpu) in (0..).zip(&algorithm.gpus) {
        ranks.push(lowering.rank(rank, gpu, first_block)?);
        first_block += gpu.blocks.len();
    }
    Ok(Plan {
        name: algorithm.name.clone(),
        collective: buffers.collective,
        target: Target::GENERIC,
        origin: Origin::Imported,
        counts: Counts::Multiples,
        grain: buffers.grain,
        ranks,
    })
}

struct MscclLowering<'a> {
    algorithm: &'a MscclAlgorithm,
    connections: &'a Connections,
    buffers: &'a BufferMap,
    interrupt: &'a Interrupt,
}

/// The `nth` message of a connection.
#[derive(Clone, Copy)]
struct ConnectionMessage {
    connection: MscclConnection,
    nth: usize,
}

impl ConnectionMessage {
    /// The messages of a connection, if there is one.
    fn all(connection: Option<MscclConnection>) -> impl Iterator<Item = Self> {
        connection.into_iter().flat_map(|connection| {
            (0..connection.messages).map(move |nth| Self { connection, nth })
        })
    }

    /// Its plain flag says that it has arrived, and its pacing flag that there is room for it.
    fn flag(self, kind: FlagKind, peer: Rank) -> Flag {
        Flag { peer, kind, index: (self.connection.first_of_pair + self.nth) as u32 }
    }
}

fn emit(queue: &mut Vec<Step>, source: &Arc<Source>, actions: impl IntoIterator<Item = Action>) {
    queue.extend(actions.into_iter().map(|action| Step { action, source: Some(source.clone()) }));
}

impl MscclLowering<'_> {
    fn rank(&self, rank: Rank, gpu: &Gpu, first_block: usize) -> Result<RankPlan, Interrupted> {
        let local = |index: usize| Flag { peer: rank, kind: FlagKind::Plain, index: index as u32 };
        let dependencies =
            || (2 * gpu.blocks.len()..).zip(gpu.steps().filter_map(|s| s.dependency));
        let mut waiters: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (index, target) in dependencies() {
            waiters.entry(target).or_default().push(local(index));
        }
        let mut awaited = dependencies().map(|(index, _)| local(index));

        let mut slots = self.buffers.slots[rank as usize].clone();
        let (mut queues, mut joins) = (vec![Vec::new()], Vec::new());
        for (id, block) in gpu.blocks.iter().enumerate() {
            let (fork, join) = (local(id), local(gpu.blocks.len() + id));
            let whole = self.algorithm.block_source(block);
            emit(&mut queues[0], &whole, [Action::Signal(fork)]);
            emit(&mut joins, &whole, [Action::Wait(join)]);

            let mut incoming = ConnectionMessage::all(self.connections.incoming[first_block + id]);
            let mut outgoing = ConnectionMessage::all(self.connections.outgoing[first_block + id]);
            let mut queue = Vec::new();
            emit(&mut queue, &whole, [Action::Wait(fork)]);
            for step in &block.steps {
                self.interrupt.poll()?;
                let source = self.algorithm.step_source(block, step);
                let received = step.receives().then(|| incoming.next()).flatten();
                let sent = step.sends().then(|| outgoing.next()).flatten();
                let shape = BufferShape { blocks: 1, width: step.count as u64 };
                slots.extend(received.map(|_| Slot { kind: SlotKind::Message, shape }));
                let released = waiters.remove(&(block.id, step.position)).unwrap_or_default();
                let dependency = step.dependency.and_then(|_| awaited.next());

                let waits = dependency.into_iter().chain(self.waits(received, sent));
                emit(&mut queue, &source, waits.map(Action::Wait));
                emit(&mut queue, &source, self.transfers(rank, step, received, sent));
                let signals = self.signals(received, sent).chain(released);
                emit(&mut queue, &source, signals.map(Action::Signal));
            }
            emit(&mut queue, &whole, [Action::Signal(join)]);
            queues.push(queue);
        }
        queues[0].append(&mut joins);
        Ok(RankPlan { slots, queues })
    }

    /// A step needs its incoming message and its outgoing room together.
    fn waits(
        &self,
        received: Option<ConnectionMessage>,
        sent: Option<ConnectionMessage>,
    ) -> impl Iterator<Item = Flag> {
        let arrival = received.map(|it| it.flag(FlagKind::Plain, it.connection.sender));
        let paced = sent.filter(|it| it.nth >= self.algorithm.room());
        arrival.into_iter().chain(paced.map(|it| it.flag(FlagKind::Pacing, it.connection.receiver)))
    }

    fn signals(
        &self,
        received: Option<ConnectionMessage>,
        sent: Option<ConnectionMessage>,
    ) -> impl Iterator<Item = Flag> {
        let arrival = sent.map(|it| it.flag(FlagKind::Plain, it.connection.receiver));
        let admitted = received
            .map(|it| ConnectionMessage { nth: it.nth + self.algorithm.room(), ..it })
            .filter(|it| it.nth < it.connection.messages);
        arrival
            .into_iter()
            .chain(admitted.map(|it| it.flag(FlagKind::Pacing, it.connection.sender)))
    }

    fn slot_of(&self, ConnectionMessage { connection, nth }: ConnectionMessage) -> Place {
        let rank = connection.receiver;
        let index = self.buffers.slots[rank as usize].len() + connection.first_of_receiver + nth;
        Place { rank, buffer: BufferId::slot(index as u32), at: 0 }
    }

    fn transfers(
        &self,
        rank: Rank,
        step: &Instruction,
        received: Option<ConnectionMessage>,
        sent: Option<ConnectionMessage>,
    ) -> Vec<Action> {
        if !step.moves_data() {
            return Vec::new();
        }
        let piece = Piece { length: 0, from: 0, to: step.count as u64, blocks: 1 };
        let transfer = |dst, sources: [Option<Place>; 3]| {
            let sources = sources.into_iter().flatten().collect();
            Action::Transfer(Box::new(Transfer {
                piece,
                dst,
                sources,
                layer: None,
                done: None,
                atomic: false,
            }))
        };
        let [src, dst] = [step.src, step.dst].map(|it| it.map(|it| self.buffers.place(rank, it)));
        let [received, sent] = [received, sent].map(|it| it.map(|it| self.slot_of(it)));
        let operands = [dst.filter(|_| step.op.reads_dst), src, received];
        // Once dst is written, src may be gone: the two are often one.
        let result = if dst.is_some() { [dst, None, None] } else { operands };
        let write = dst.map(|dst| transfer(dst, operands));
        write.into_iter().chain(sent.map(|slot| transfer(slot, result))).collect()
    }
}
