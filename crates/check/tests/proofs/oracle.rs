//! Judges a small Plan by visiting every state that any interleaving reaches.
//!
//! It knows nothing of order: a race is two conflicting accesses that one state both allows.

use std::collections::{BTreeSet, HashMap, HashSet};

use hcclang_ir::{Action, BufferId, FlagKind, Place, Plan, Rank, Side, Transfer, Verdict};

/// What can go wrong in some interleaving.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Found {
    Deadlock,
    LostSignal,
    RivalWaits,
    Race,
    WrongResult,
    OutsideTheCall,
    /// No fault: two atomic reductions into one unit can come in either order.
    EitherOrder,
}

/// The verdicts that are right for a Plan for every count, none if it has no fault, and whether it
/// is repeatable. `None` if it has too many states.
pub fn verdicts(plan: &Plan) -> Option<(Vec<Verdict>, bool)> {
    if !plan.transfers().all(|(_, transfer)| fits(plan, transfer)) {
        return Some((vec![Verdict::Malformed], false));
    }
    let mut found = explore(plan, true)?;
    if !found.iter().any(|&found| found <= Found::RivalWaits)
        && plan.steps().any(|(_, step)| is_pacing(&step.action))
    {
        found.extend(explore(plan, false)?.into_iter().filter(|&found| found >= Found::Race));
    }
    // Faults of the flags cause one another, so any of them may be reported.
    let first = found.iter().take_while(|&&found| found <= Found::RivalWaits).count().max(1);
    let verdict = |found: &Found| match found {
        Found::Deadlock => Some(Verdict::Deadlock),
        Found::LostSignal => Some(Verdict::LostSignal),
        Found::RivalWaits | Found::Race | Found::OutsideTheCall => Some(Verdict::Race),
        Found::WrongResult => Some(Verdict::WrongResult),
        Found::EitherOrder => None,
    };
    let is_repeatable = !found.contains(&Found::EitherOrder);
    Some((found.iter().take(first).filter_map(verdict).collect(), is_repeatable))
}

fn is_pacing(action: &Action) -> bool {
    matches!(action, Action::Signal(flag) | Action::Wait(flag) if flag.kind == FlagKind::Pacing)
}

type Unit = (Rank, BufferId, u64);

fn units(plan: &Plan, transfer: &Transfer, place: Place) -> Vec<Unit> {
    let (piece, width) = (transfer.piece, plan.shape(place.rank, place.buffer).unwrap().width);
    let block = |block| {
        (0..piece.to - piece.from)
            .map(move |unit| (place.rank, place.buffer, place.at + block * width + unit))
    };
    (0..u64::from(piece.blocks)).flat_map(block).collect()
}

/// For a slot: the length and the fraction at which its tenant starts.
fn tenant(plan: &Plan, transfer: &Transfer, place: Place) -> Option<(u32, i64)> {
    let offset = place.at % plan.shape(place.rank, place.buffer)?.width;
    place
        .buffer
        .slot_index()
        .map(|_| (transfer.piece.length, transfer.piece.from as i64 - offset as i64))
}

fn fits(plan: &Plan, transfer: &Transfer) -> bool {
    let (piece, dst) = (transfer.piece, transfer.dst);
    let inside = |place: Place| {
        let Some(shape) = plan.shape(place.rank, place.buffer) else { return false };
        let (block, offset) = (place.at / shape.width, place.at % shape.width);
        let mut blocks = block as u32..block as u32 + piece.blocks;
        let in_range = blocks.end <= shape.blocks && offset + piece.to - piece.from <= shape.width;
        in_range
            && match place.buffer.side() {
                Some(side) => {
                    offset == piece.from
                        && blocks.all(|block| {
                            plan.collective.length_of(place.rank, side, block) == piece.length
                        })
                }
                None => offset <= piece.from,
            }
    };
    let clear = |&src: &Place| {
        let written = units(plan, transfer, dst);
        let elsewhere = src == dst || (src.rank, src.buffer) != (dst.rank, dst.buffer);
        elsewhere
            || (tenant(plan, transfer, src) == tenant(plan, transfer, dst)
                && units(plan, transfer, src).iter().all(|unit| !written.contains(unit)))
    };
    let is_reduction = matches!(transfer.sources[..], [own, other] if own == dst && other != dst);
    transfer.places().all(inside)
        && transfer.sources.iter().all(clear)
        && (is_reduction || !transfer.atomic)
}

/// Something that a queue does, or that a transfer with a done flag does beside it.
#[derive(Clone, Copy)]
enum Operation<'a> {
    Enter,
    Step(&'a Action),
    Exit,
}

struct Touch {
    unit: Unit,
    tenant: Option<(u32, i64)>,
    writes: bool,
    atomic: bool,
}

fn user_units(plan: &Plan, rank: Rank, side: Side) -> impl Iterator<Item = Unit> {
    let (buffer, first) = plan.collective.home(rank, side);
    (0..u64::from(plan.collective.blocks(rank, side)) * plan.grain)
        .map(move |unit| (rank, buffer, u64::from(first) * plan.grain + unit))
}

fn touches(plan: &Plan, rank: Rank, operation: Operation) -> Vec<Touch> {
    let write = |unit| Touch { unit, tenant: None, writes: true, atomic: false };
    let whole = |side| user_units(plan, rank, side).map(write);
    match operation {
        Operation::Enter => whole(Side::Input).collect(),
        Operation::Exit => whole(Side::Input).chain(whole(Side::Output)).collect(),
        Operation::Step(Action::Transfer(transfer)) => {
            let place = |place| {
                let (tenant, writes) = (tenant(plan, transfer, place), place == transfer.dst);
                units(plan, transfer, place).into_iter().map(move |unit| Touch {
                    unit,
                    tenant,
                    writes,
                    atomic: writes && transfer.atomic,
                })
            };
            transfer.places().flat_map(place).collect()
        }
        Operation::Step(_) => Vec::new(),
    }
}

/// What it means if one state allows both operations.
fn conflict(a: &[Touch], b: &[Touch]) -> Option<Found> {
    let clash = |a: &Touch, b: &Touch| match () {
        () if (a.unit.0, a.unit.1) != (b.unit.0, b.unit.1) => None,
        () if a.tenant != b.tenant => Some(Found::Race),
        () if a.unit != b.unit => None,
        () if a.atomic && b.atomic => Some(Found::EitherOrder),
        () => (a.writes || b.writes).then_some(Found::Race),
    };
    a.iter().flat_map(|a| b.iter().filter_map(move |b| clash(a, b))).min()
}

type FlagId = (Rank, Rank, u8, u32);

#[derive(Clone, PartialEq, Eq, Hash)]
struct State {
    /// By queue, its next operation.
    next: Vec<usize>,
    set: BTreeSet<FlagId>,
    in_flight: BTreeSet<usize>,
}

/// Without `pacing`, pacing flags neither block nor are set.
fn explore(plan: &Plan, pacing: bool) -> Option<BTreeSet<Found>> {
    const MAX_STATES: usize = 6000;
    let (mut operations, mut queues, mut streams) = (Vec::new(), Vec::new(), Vec::new());
    for (rank, part) in (0..).zip(&plan.ranks) {
        streams.push(queues.len());
        for (queue, steps) in part.queues.iter().enumerate() {
            let first = operations.len();
            operations.extend((queue == 0).then_some((rank, Operation::Enter)));
            operations.extend(steps.iter().map(|step| (rank, Operation::Step(&step.action))));
            operations.extend((queue == 0).then_some((rank, Operation::Exit)));
            queues.push(first..operations.len());
        }
    }
    let touched =
        Vec::from_iter(operations.iter().map(|&(rank, operation)| touches(plan, rank, operation)));
    let conflicts = Vec::from_iter(
        touched.iter().map(|a| Vec::from_iter(touched.iter().map(|b| conflict(a, b)))),
    );
    let awaited = |operation: usize| match operations[operation] {
        (rank, Operation::Step(Action::Wait(flag))) if pacing || flag.kind != FlagKind::Pacing => {
            Some((flag.peer, rank, flag.kind as u8, flag.index))
        }
        _ => None,
    };

    let start = State {
        next: queues.iter().map(|queue| queue.start).collect(),
        set: BTreeSet::new(),
        in_flight: BTreeSet::new(),
    };
    let (mut found, mut seen) = (BTreeSet::new(), HashSet::from([start.clone()]));
    let mut open = vec![(start, Vec::new())];
    while let Some((state, history)) = open.pop() {
        let heads = (0..queues.len())
            .map(|queue| (Some(queue), state.next[queue]))
            .filter(|&(queue, operation)| operation < queues[queue.unwrap()].end);
        let unblocked = heads.clone().filter(|&(_, operation)| {
            awaited(operation).is_none_or(|flag| state.set.contains(&flag))
        });
        let possible = Vec::from_iter(
            unblocked.chain(state.in_flight.iter().map(|&operation| (None, operation))),
        );
        if possible.is_empty() {
            found.extend(match () {
                () if heads.count() > 0 => Some(Found::Deadlock),
                () if !state.set.is_empty() => Some(Found::LostSignal),
                () => (!ends_right(plan, &history)).then_some(Found::WrongResult),
            });
        }
        let banked = plan.target.banked;
        let entered =
            |rank: Rank| state.next[streams[rank as usize]] > queues[streams[rank as usize]].start;
        let exited =
            |rank: Rank| state.next[streams[rank as usize]] == queues[streams[rank as usize]].end;
        for (nth, &(queue, operation)) in possible.iter().enumerate() {
            for &(_, other) in &possible[..nth] {
                found.extend(conflicts[operation][other]);
                found.extend(
                    (awaited(operation).is_some() && awaited(operation) == awaited(other))
                        .then_some(Found::RivalWaits),
                );
            }
            let (mut after, mut history) = (state.clone(), history.clone());
            match queue {
                Some(queue) => after.next[queue] += 1,
                None => drop(after.in_flight.remove(&operation)),
            }
            let (mut raised, mut outside) = (None, false);
            match operations[operation] {
                (rank, Operation::Step(Action::Signal(flag))) => {
                    raised = Some((rank, flag.peer, flag.kind as u8, flag.index))
                        .filter(|_| pacing || flag.kind != FlagKind::Pacing);
                    outside = !entered(if banked || flag.kind == FlagKind::Ready {
                        rank
                    } else {
                        flag.peer
                    });
                }
                (rank, Operation::Step(Action::Wait(flag))) => {
                    after.set.retain(|&flag| Some(flag) != awaited(operation));
                    outside = exited(rank)
                        || (!banked && flag.kind == FlagKind::Ready && exited(flag.peer));
                }
                (rank, Operation::Step(Action::Transfer(transfer))) => {
                    let mut owners = transfer
                        .places()
                        .map(|place| {
                            if banked && place.buffer.slot_index().is_some() {
                                rank
                            } else {
                                place.rank
                            }
                        })
                        .chain(transfer.done.map(|_| rank));
                    outside = owners.any(|owner| !entered(owner) || exited(owner));
                    if transfer.done.is_some() && queue.is_some() {
                        after.in_flight.insert(operation);
                    } else {
                        raised =
                            transfer.done.map(|index| (rank, rank, FlagKind::Plain as u8, index));
                        history.push(&**transfer);
                    }
                }
                _ => {}
            }
            found.extend(outside.then_some(Found::OutsideTheCall));
            found.extend(
                raised.is_some_and(|flag| !after.set.insert(flag)).then_some(Found::LostSignal),
            );
            if seen.insert(after.clone()) {
                open.push((after, history));
            }
        }
        if seen.len() > MAX_STATES {
            return None;
        }
    }
    Some(found)
}

/// Replays transfers on a list of contributions for each unit. `None` stands for undefined data.
fn ends_right(plan: &Plan, history: &[&Transfer]) -> bool {
    let (collective, grain) = (&plan.collective, plan.grain);
    let inputs = || {
        (0..collective.ranks()).flat_map(|rank| {
            user_units(plan, rank, Side::Input)
                .zip(0..)
                .map(move |(unit, at)| (unit, vec![Some((rank, at))]))
        })
    };
    let mut memory: HashMap<Unit, Vec<Option<(Rank, u64)>>> = inputs().collect();
    let mut tenants = HashMap::new();
    for transfer in history {
        let mut result = vec![Vec::new(); units(plan, transfer, transfer.dst).len()];
        for (nth, &place) in transfer.sources.iter().chain([&transfer.dst]).enumerate() {
            let now = tenant(plan, transfer, place);
            if tenants.insert((place.rank, place.buffer), now).is_some_and(|before| before != now) {
                memory.retain(|unit, _| (unit.0, unit.1) != (place.rank, place.buffer));
            }
            for (unit, sum) in units(plan, transfer, place).into_iter().zip(&mut result) {
                if nth < transfer.sources.len() {
                    sum.extend(memory.get(&unit).cloned().unwrap_or(vec![None]));
                } else {
                    sum.sort_unstable();
                    memory.insert(unit, sum.clone());
                }
            }
        }
    }
    let outputs = (0..collective.ranks()).flat_map(|rank| {
        user_units(plan, rank, Side::Output).zip(0..).map(move |(unit, at)| {
            let blocks = collective.contributions(rank, (at / grain) as u32).iter();
            (
                unit,
                blocks
                    .map(|block| Some((block.rank, u64::from(block.index) * grain + at % grain)))
                    .collect(),
            )
        })
    });
    outputs
        .chain(inputs().filter(|_| !collective.in_place()))
        .all(|(unit, expected)| memory.get(&unit) == Some(&expected))
}
