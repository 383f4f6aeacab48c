//! Plans that are built without the compiler.

use hcclang_ir::{
    Action, Block, BufferId, BufferShape, Collective, CollectiveKind, Counts, Flag, FlagKind,
    Origin, Piece, Place, Plan, Rank, RankPlan, Side, Slot, SlotKind, Step, Target, Transfer,
};

pub fn collective(kind: CollectiveKind, ranks: u32, in_place: bool) -> Collective {
    Collective::new(kind, ranks, ranks / 2, in_place).unwrap()
}

/// One empty queue for each rank.
pub fn empty(collective: Collective, grain: u64) -> Plan {
    let part = RankPlan { slots: Vec::new(), queues: vec![Vec::new()] };
    Plan {
        name: "test".to_owned(),
        ranks: vec![part; collective.ranks() as usize],
        collective,
        target: Target::GENERIC,
        origin: Origin::Compiled,
        counts: Counts::Any,
        grain,
    }
}

pub fn push(plan: &mut Plan, rank: Rank, queue: usize, actions: impl IntoIterator<Item = Action>) {
    let queues = &mut plan.ranks[rank as usize].queues;
    queues.resize(queues.len().max(queue + 1), Vec::new());
    queues[queue].extend(actions.into_iter().map(|action| Step { action, source: None }));
}

pub fn signal(peer: Rank, index: u32) -> Action {
    Action::Signal(Flag { peer, kind: FlagKind::Plain, index })
}

pub fn wait(peer: Rank, index: u32) -> Action {
    Action::Wait(Flag { peer, kind: FlagKind::Plain, index })
}

pub fn piece(from: u64, to: u64) -> Piece {
    Piece { length: 0, from, to, blocks: 1 }
}

pub fn fold(piece: Piece, dst: Place, sources: &[Place]) -> Action {
    let transfer =
        Transfer { piece, dst, sources: sources.into(), layer: None, done: None, atomic: false };
    Action::Transfer(Box::new(transfer))
}

/// `at` units into a rank's input or output.
pub fn user(plan: &Plan, rank: Rank, side: Side, at: u64) -> Place {
    let (buffer, first) = plan.collective.home(rank, side);
    Place { rank, buffer, at: u64::from(first) * plan.grain + at }
}

pub fn new_slot(plan: &mut Plan, rank: Rank, blocks: u32, width: u64) -> Place {
    let slots = &mut plan.ranks[rank as usize].slots;
    slots.push(Slot { kind: SlotKind::Scratch, shape: BufferShape { blocks, width } });
    Place { rank, buffer: BufferId::slot(slots.len() as u32 - 1), at: 0 }
}

pub fn transfers(plan: &mut Plan) -> impl Iterator<Item = &mut Transfer> {
    let steps = plan.ranks.iter_mut().flat_map(|part| part.queues.iter_mut().flatten());
    steps.filter_map(|step| match &mut step.action {
        Action::Transfer(transfer) => Some(&mut **transfer),
        _ => None,
    })
}

/// A barrier through rank 0.
pub fn barrier(plan: &mut Plan) {
    let others = 1..plan.collective.ranks();
    push(plan, 0, 0, others.clone().map(|rank| wait(rank, 9)));
    for rank in others {
        push(plan, 0, 0, [signal(rank, 9)]);
        push(plan, rank, 0, [signal(0, 9), wait(0, 9)]);
    }
}

/// Any collective: each rank folds its results into scratch, and after a barrier copies them out.
pub fn mesh(collective: Collective) -> Plan {
    let mut plan = empty(collective.clone(), 1);
    let mut copies = Vec::new();
    for rank in 0..collective.ranks() {
        for index in 0..collective.blocks(rank, Side::Output) {
            let input = |block: Block| user(&plan, block.rank, Side::Input, block.index.into());
            let mut sources =
                Vec::from_iter(collective.contributions(rank, index).iter().map(input));
            if sources.is_empty() {
                continue;
            }
            // Each rank reduces in an order of its own.
            let first = rank as usize % sources.len();
            sources.rotate_left(first);
            let piece =
                Piece { length: collective.length_of(rank, Side::Output, index), ..piece(0, 1) };
            let slot = new_slot(&mut plan, rank, 1, 1);
            push(&mut plan, rank, 0, [fold(piece, slot, &sources)]);
            copies
                .push((rank, fold(piece, user(&plan, rank, Side::Output, index.into()), &[slot])));
        }
    }
    barrier(&mut plan);
    for (rank, copy) in copies {
        push(&mut plan, rank, 0, [copy]);
    }
    plan
}

/// AllReduce round a ring, in which ranks write only each other's scratch.
pub fn ring(ranks: u32, in_place: bool) -> Plan {
    let mut plan = empty(collective(CollectiveKind::AllReduce, ranks, in_place), ranks.into());
    let slots = Vec::from_iter((0..ranks).map(|rank| new_slot(&mut plan, rank, 1, 1)));
    for rank in 0..ranks {
        let (next, previous) = ((rank + 1) % ranks, (rank + ranks - 1) % ranks);
        let (input, output) =
            (user(&plan, rank, Side::Input, 0), user(&plan, rank, Side::Output, 0));
        if !in_place {
            push(&mut plan, rank, 0, [fold(piece(0, ranks.into()), output, &[input])]);
        }
        for step in 0..2 * (ranks - 1) {
            let part = |rank: u32| {
                let at = u64::from((rank + 2 * ranks - step) % ranks);
                (piece(at, at + 1), Place { at, ..output })
            };
            let ((sent, from), (received, to), inbox) =
                (part(rank), part(previous), slots[rank as usize]);
            let sources = if step < ranks - 1 { &[to, inbox][..] } else { &[inbox] };
            let send = [fold(sent, slots[next as usize], &[from]), signal(next, 0)];
            let receive = [wait(previous, 0), fold(received, to, sources), signal(previous, 1)];
            push(&mut plan, rank, 0, send.into_iter().chain(receive).chain([wait(next, 1)]));
        }
    }
    plan
}

/// Reduce, in one fold at the root.
pub fn star(ranks: u32) -> Plan {
    let mut plan = empty(collective(CollectiveKind::Reduce, ranks, false), 1);
    let sources = Vec::from_iter((0..ranks).map(|rank| user(&plan, rank, Side::Input, 0)));
    let dst = user(&plan, ranks / 2, Side::Output, 0);
    push(&mut plan, ranks / 2, 0, [fold(piece(0, 1), dst, &sources)]);
    plan
}

/// Reduce, as a random tree.
pub fn tree(ranks: u32, rng: &mut fastrand::Rng) -> Plan {
    let (mut plan, root) = (empty(collective(CollectiveKind::Reduce, ranks, false), 1), ranks / 2);
    let mut pool = Vec::from_iter((0..ranks).map(|rank| user(&plan, rank, Side::Input, 0)));
    while pool.len() > 1 {
        let pair = [(); 2].map(|()| pool.swap_remove(rng.usize(..pool.len())));
        let slot = new_slot(&mut plan, root, 1, 1);
        push(&mut plan, root, 0, [fold(piece(0, 1), slot, &pair)]);
        pool.push(slot);
    }
    let dst = user(&plan, root, Side::Output, 0);
    push(&mut plan, root, 0, [fold(piece(0, 1), dst, &pool)]);
    plan
}
