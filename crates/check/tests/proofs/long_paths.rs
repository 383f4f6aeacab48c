//! Order by paths too long and too tangled for any short cut, against a plain search of the graph.

use fastrand::Rng;
use hcclang_ir::{
    Action, BufferId, BufferShape, Collective, CollectiveKind, Counts, Origin, Piece, Place, Plan,
    RankPlan, Slot, SlotKind, Step, Target, Transfer, Verdict,
};

use crate::{judge, signal, wait};

/// Queues that signal one another at random, and pairs of steps that write one slot each.
fn tangle(rng: &mut Rng, queues: usize, signals: u32, pairs: u32) -> (Plan, bool) {
    let mut steps = vec![Vec::new(); queues];
    // For each queue, the pairs whose first write it follows.
    let mut knows = vec![vec![false; pairs as usize]; queues];
    let write = |slot| {
        let at = |buffer| Place { rank: 0, buffer, at: 0 };
        let piece = Piece { length: 0, from: 0, to: 1, blocks: 1 };
        let sources = [at(BufferId::slot(pairs))].into_iter().collect();
        let transfer = Transfer {
            piece,
            dst: at(BufferId::slot(slot)),
            sources,
            layer: None,
            done: None,
            atomic: false,
        };
        Step { action: Action::Transfer(Box::new(transfer)), source: None }
    };
    for pair in 0..pairs {
        let queue = rng.usize(..queues);
        steps[queue].push(write(pair));
        knows[queue][pair as usize] = true;
    }
    for flag in 0..signals {
        // Neighbours only, so that paths are long.
        let from = rng.usize(..queues);
        let to = (from + rng.usize(1..4)) % queues;
        steps[from].push(signal(0, flag));
        steps[to].push(wait(0, flag));
        knows[to] = knows[to].iter().zip(&knows[from]).map(|(own, heard)| own | heard).collect();
    }
    // All pairs are ordered, but perhaps the last.
    let mut ordered = true;
    for pair in 0..pairs {
        ordered = pair + 1 < pairs || rng.bool();
        let fitting =
            Vec::from_iter((0..queues).filter(|&queue| knows[queue][pair as usize] == ordered));
        let queue = rng.choice(fitting).unwrap_or_else(|| {
            ordered = true;
            0
        });
        steps[queue].push(write(pair));
    }
    let slots = vec![
        Slot { kind: SlotKind::Scratch, shape: BufferShape { blocks: 1, width: 1 } };
        pairs as usize + 1
    ];
    let plan = Plan {
        name: "tangle".to_owned(),
        collective: Collective::new(CollectiveKind::AllReduce, 1, 0, true).unwrap(),
        target: Target::GENERIC,
        origin: Origin::Imported,
        counts: Counts::Multiples,
        grain: 1,
        ranks: vec![RankPlan { slots, queues: steps }],
    };
    (plan, ordered)
}

#[test]
fn one_unordered_pair_is_found_among_many_ordered_ones() {
    let mut races = 0;
    for seed in 0..120 {
        let mut rng = Rng::with_seed(seed);
        // Some have more queues than the clocks have columns.
        let (queues, pairs) = if seed < 6 { (2500, 2500) } else { (rng.usize(20..120), 30) };
        let signals = queues as u32 * rng.u32(12..30);
        let (plan, ordered) = tangle(&mut rng, queues, signals, pairs);
        let verdict = judge(&plan).err().map(|faults| faults[0].verdict());
        assert_eq!(verdict, (!ordered).then_some(Verdict::Race), "seed {seed}");
        races += usize::from(!ordered);
    }
    assert!((20..100).contains(&races), "{races} races");
}
