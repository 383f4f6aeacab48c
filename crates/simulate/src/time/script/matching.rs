//! Pairs each wait with its signal, and gives the pair a channel.
//!
//! In a proved Plan the pairs do not depend on timing, so one run without a clock finds them. The
//! signals from one queue to another usually arrive in the order of their waits. They then share one
//! channel, however many flags they use.

use std::collections::hash_map::Entry;

use hcclang_ir::{Action, Flag, FlagKind, Interrupt, Interrupted, Rank};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Op, Script, SignalWay};

/// A pair may join one of this many channels that its two queues opened last.
const CHANNELS_TRIED: usize = 8;

#[derive(Clone, Copy)]
struct OpPosition {
    orbit: u32,
    queue: u32,
    op: u32,
}

/// The steps that have reached a flag, and need their counterparts.
struct Arrivals {
    are_waits: bool,
    steps: SmallVec<[OpPosition; 1]>,
}

/// The waiting queue, the sender's rank and queue, and for a done flag its number. Transfers may end
/// in any order, so only the uses of one done flag share a channel.
type ChannelEnds = (u32, Rank, u32, Option<u32>);

#[derive(Default)]
struct Receiver {
    flags: FxHashMap<Flag, Arrivals>,
    /// Each channel, with the index of its last signal.
    channels: FxHashMap<ChannelEnds, SmallVec<[(u32, u32); 1]>>,
}

pub(super) fn pair_signals(script: &mut Script, interrupt: &Interrupt) -> Result<(), Interrupted> {
    let mut receivers = Vec::from_iter(script.ranks.iter().map(|_| Receiver::default()));
    let starts = (0..).zip(&script.ranks).flat_map(|(orbit, own)| {
        (0..own.queues.len() as u32).map(move |queue| OpPosition { orbit, queue, op: 0 })
    });
    let mut runnable = Vec::from_iter(starts);
    runnable.reverse();
    while let Some(start) = runnable.pop() {
        interrupt.poll()?;
        let own = &script.ranks[start.orbit as usize];
        let (rank, steps) = (own.rank, own.queues[start.queue as usize].steps);
        for (op, step) in (start.op..).zip(&steps[start.op as usize..]) {
            let (flag, is_wait) = match step.action {
                Action::Wait(flag) => (flag, true),
                Action::Signal(flag) => (flag, false),
                Action::Transfer(ref transfer) => match transfer.done {
                    Some(index) => (Flag { peer: rank, kind: FlagKind::Plain, index }, false),
                    None => continue,
                },
                Action::Launch => continue,
            };
            let (orbit, flag) = if is_wait || flag.peer == rank {
                (start.orbit, flag)
            } else {
                let (receiver, sender) = script.symmetry.seen_from(flag.peer, rank);
                (script.symmetry.locate(receiver).0, Flag { peer: sender, ..flag })
            };
            let (receiver, here) = (&mut receivers[orbit as usize], OpPosition { op, ..start });
            match receiver.arrive(flag, is_wait, here) {
                Some(signal) if is_wait => receiver.connect(script, flag, signal, here),
                Some(wait) => {
                    receiver.connect(script, flag, here, wait);
                    runnable.push(OpPosition { op: wait.op + 1, ..wait });
                }
                None if is_wait => break,
                None => {}
            }
        }
    }
    Ok(())
}

impl Receiver {
    /// Posts a signal or a wait at a flag, unless its counterpart is there.
    fn arrive(&mut self, flag: Flag, is_wait: bool, step: OpPosition) -> Option<OpPosition> {
        let mut present = match self.flags.entry(flag) {
            Entry::Occupied(present) => present,
            Entry::Vacant(flag) => {
                flag.insert(Arrivals { are_waits: is_wait, steps: SmallVec::from_buf([step]) });
                return None;
            }
        };
        let Arrivals { are_waits, steps } = present.get_mut();
        if *are_waits == is_wait {
            steps.push(step);
            return None;
        }
        let counterpart = steps.remove(0);
        if steps.is_empty() {
            present.remove();
        }
        Some(counterpart)
    }

    fn connect(&mut self, script: &mut Script, flag: Flag, signal: OpPosition, wait: OpPosition) {
        let is_done = matches!(op_at(script, signal), Op::Transfer { .. });
        let ends = (wait.queue, flag.peer, signal.queue, is_done.then_some(flag.index));
        let (open, own) =
            (self.channels.entry(ends).or_default(), &mut script.ranks[wait.orbit as usize]);
        let in_order = open.iter_mut().rev().take(CHANNELS_TRIED).find(|it| it.1 < signal.op);
        let number = if let Some((number, last)) = in_order {
            *last = signal.op;
            *number
        } else {
            let number = own.senders.len() as u32;
            own.senders.push((flag.peer, signal.queue));
            open.push((number, signal.op));
            number
        };
        // No flag in memory tells the stream of the end of a block, or of its arrival at a meeting of all blocks.
        let is_on_cores = script.cores.is_some();
        let is_end = is_on_cores && wait.queue == 0 && flag.peer == own.rank;
        let mut polls = false;
        match op_at(script, signal) {
            Op::Signal { way, channel, .. } => {
                (*way, *channel) = (if is_end { SignalWay::DIRECT } else { *way }, number);
                polls = is_on_cores && *way != SignalWay::DIRECT;
            }
            Op::Transfer { done, .. } => *done = number,
            Op::Wait { .. } | Op::Launch => {}
        }
        *op_at(script, wait) = Op::Wait { channel: number, sent_by: signal.op, polls };
    }
}

fn op_at<'s>(script: &'s mut Script, at: OpPosition) -> &'s mut Op {
    &mut script.ranks[at.orbit as usize].queues[at.queue as usize].ops[at.op as usize]
}
