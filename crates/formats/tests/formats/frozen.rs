//! Files of each version, with every feature. They must be read the same for good: never regenerate
//! them.

use std::sync::Arc;

use hcclang_ir::{
    Action, Block, BlockLayout, BufferId, BufferShape, CallSizes, Collective, CollectiveKind,
    Counts, Flag, FlagKind, Origin, Piece, Place, Plan, RankPlan, Slot, SlotKind, Source, Step,
    Target, Transfer,
};

use crate::{only_plan, written};

pub const STEPS: [&str; 2] =
    [include_str!("samples/steps.xml"), include_str!("samples/steps.json")];
pub const PAIRS: [&str; 2] =
    [include_str!("samples/pairs.xml"), include_str!("samples/pairs.json")];
const UNEVEN: [&str; 2] = [include_str!("samples/uneven.xml"), include_str!("samples/uneven.json")];
pub const CUSTOM: [&str; 2] =
    [include_str!("samples/custom.xml"), include_str!("samples/custom.json")];

#[track_caller]
fn assert_frozen(files: [&str; 2], plan: &Plan) {
    for (file, text) in files.into_iter().zip(written(plan)) {
        assert_eq!(&only_plan(file), plan);
        assert_eq!(text, file);
    }
}

#[test]
fn every_kind_of_step() {
    let place = |rank, buffer, at| Place { rank, buffer, at };
    let (input, output) = (place(0, BufferId::INPUT, 2), place(1, BufferId::OUTPUT, 10));
    let (near, far) = (place(0, BufferId::slot(0), 0), place(1, BufferId::slot(1), 7));
    let piece = Piece { length: 0, from: 2, to: 4, blocks: 1 };
    let transfer = |dst, sources: &[Place]| Transfer {
        piece,
        dst,
        sources: sources.into(),
        layer: None,
        done: None,
        atomic: false,
    };
    let moves = |transfer| Action::Transfer(Box::new(transfer));
    let flag = |kind, index| Flag { peer: 1, kind, index };
    let plain = |action| Step { action, source: None };
    let from = |file: &str, step: Option<&str>, action| Step {
        action,
        source: Some(Arc::new(Source { file: file.into(), line: 10, step: step.map(Into::into) })),
    };
    let slot = |kind, blocks, width| Slot { kind, shape: BufferShape { blocks, width } };
    let wide = Piece { length: 3, from: 0, to: 8, blocks: 2 };
    let first = RankPlan {
        slots: vec![slot(SlotKind::Scratch, 1, 2)],
        queues: vec![
            vec![
                plain(Action::Signal(flag(FlagKind::Ready, 0))),
                plain(Action::Wait(flag(FlagKind::Plain, 3))),
                plain(Action::Wait(flag(FlagKind::Pacing, 2))),
                from("ring.py", None, moves(transfer(near, &[input]))),
                from(
                    "a:b.xml",
                    Some("tb 2 step 1 (rrc)"),
                    moves(transfer(output, &[output, near])),
                ),
                plain(moves(transfer(far, &[input, far, Place { at: 8, ..output }]))),
                plain(moves(Transfer {
                    piece: wide,
                    layer: Some(1),
                    done: Some(4),
                    ..transfer(near, &[Place { at: 0, ..input }])
                })),
            ],
            vec![],
        ],
    };
    let slots = vec![slot(SlotKind::OnChip, 1, 8), slot(SlotKind::Message, 3, 3)];
    let plan = Plan {
        name: "a \"b\" <c> & d\n\u{1b} \\u{41} 环".into(),
        collective: Collective::new(CollectiveKind::Gather, 2, 1, true).unwrap(),
        target: Target::AICPU_V1,
        origin: Origin::Compiled,
        counts: Counts::Any,
        grain: 8,
        ranks: vec![first, RankPlan { slots, queues: vec![] }],
    };
    assert_frozen(STEPS, &plan);
}

fn idle(collective: Collective, origin: Origin, counts: Counts) -> Plan {
    let ranks = vec![RankPlan::default(); 2];
    Plan {
        name: "idle".into(),
        collective,
        target: Target::GENERIC,
        origin,
        counts,
        grain: 4,
        ranks,
    }
}

#[test]
fn pairs_of_one_count() {
    let collective = Collective::send_recv(2, vec![(1, 0), (0, 1)]).unwrap();
    let counts = Counts::Exactly { count: 2, element_bytes: 2, layout: None };
    assert_frozen(PAIRS, &idle(collective, Origin::Recorded, counts));
}

#[test]
fn uneven_blocks_of_one_call() {
    let collective = Collective::new(CollectiveKind::All2AllV, 2, 0, false).unwrap();
    let call = CallSizes {
        element_bytes: 2,
        lengths: vec![1, 0, 2, 2],
        input_displacements: None,
        output_displacements: Some(vec![vec![4, 0], vec![0, 1]]),
    };
    let layout = Some(Arc::new(BlockLayout::new(collective.clone(), call).unwrap()));
    let counts = Counts::Exactly { count: 2, element_bytes: 2, layout };
    assert_frozen(UNEVEN, &idle(collective, Origin::Recorded, counts));
}

#[test]
fn a_custom_collective() {
    let both = vec![Block { rank: 0, index: 1 }, Block { rank: 1, index: 0 }];
    let collective =
        Collective::custom("mine".into(), vec![2, 1], vec![vec![], vec![both, vec![]]]);
    assert_frozen(CUSTOM, &idle(collective.unwrap(), Origin::Imported, Counts::Multiples));
}

#[test]
fn a_plan_for_the_ccu() {
    let files = [include_str!("samples/ccu.xml"), include_str!("samples/ccu.json")];
    let plan = only_plan(files[0]);
    assert_eq!(plan.target, Target::CCU);
    assert_eq!(Vec::from_iter(plan.ranks.iter().map(|part| part.queues.len())), [2, 2, 1]);
    assert_eq!(plan.ranks[2].queues[0][0].action, Action::Launch);
    assert_frozen(files, &plan);
}

#[test]
fn a_plan_for_the_aicpu_in_version_2() {
    let files = [include_str!("samples/aicpu-v2.xml"), include_str!("samples/aicpu-v2.json")];
    let plan = only_plan(files[0]);
    assert_eq!(plan.target, Target::AICPU);
    assert_eq!(plan.ranks.len(), 3);
    assert_frozen(files, &plan);
}

#[test]
fn atomic_reductions_of_the_aiv_in_version_3() {
    let files = [include_str!("samples/atomic-v3.xml"), include_str!("samples/atomic-v3.json")];
    let plan = only_plan(files[0]);
    assert_eq!(plan.target, Target::AIV_RECORDED);
    assert_eq!(Vec::from_iter(plan.transfers().map(|(_, it)| it.atomic)), [false, true, true]);
    assert_frozen(files, &plan);
}
