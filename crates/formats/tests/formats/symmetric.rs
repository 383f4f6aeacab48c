//! Symmetric Plans in files, and the repeats that keep them short.

#[path = "../../../check/tests/proofs/symmetric/build.rs"]
#[allow(dead_code, reason = "shared with the checker's tests")]
mod build;
#[path = "../../../check/tests/proofs/symmetric/damage.rs"]
mod damage;

use std::sync::Arc;

use fastrand::Rng;
use hcclang_formats::{
    SymmetricBundle, read_bundle, read_symmetric, read_symmetric_bundle, read_with_own_lines,
    symmetric_bundle_to_json, symmetric_to_json, symmetric_to_xml,
};
use hcclang_ir::{
    Action, Axis, BufferId, Bundle, BundleEntry, CollectiveKind, Interrupt, Scope, SlotRotation,
    SymmetricPlan,
};

use self::build::{Pattern, Recipe};
use crate::{assert_unreadable, edited, only_plan};

/// These must be read the same for good: never regenerate them.
const FROZEN: [&str; 2] =
    [include_str!("samples/symmetric-v4.xml"), include_str!("samples/symmetric-v4.json")];

fn load(text: &str) -> SymmetricPlan {
    read_symmetric("dir/file", text, 0, &Interrupt::default()).unwrap().plans.remove(0)
}

fn written(plan: &SymmetricPlan) -> [String; 2] {
    [symmetric_to_xml, symmetric_to_json].map(|write| write(plan, &Interrupt::default()).unwrap())
}

/// The same Plan with a rotation for every slot.
fn tidied(mut plan: SymmetricPlan) -> SymmetricPlan {
    plan.slots.resize(plan.base.ranks.len(), Vec::new());
    for (part, rotations) in plan.base.ranks.iter().zip(&mut plan.slots) {
        rotations.resize(part.slots.len(), SlotRotation::NONE);
    }
    plan
}

#[test]
fn a_symmetry_and_a_repeat_in_version_4() {
    let plan = load(FROZEN[0]);
    assert_eq!(load(FROZEN[1]), plan);
    assert_eq!(written(&plan), FROZEN);
    assert_eq!(plan.symmetry.axes(), [Axis { stride: 2, length: 8 }]);
    assert_eq!(Vec::from_iter(plan.slices.stripes.iter().map(|it| it.reversed)), [0, 1]);
    assert_eq!(plan.slots[0][4..], [SlotRotation::NONE, SlotRotation { tenant: 8, blocks: 1 }]);
    let copies = plan.base.transfers().map(|(_, it)| (it.piece.from, it.dst.buffer, it.dst.at));
    assert!(copies.eq((0..5).map(|turn| (u64::from(turn), BufferId::slot(4 - turn), 1))));
    let signals = plan.steps().filter_map(|(_, step)| match step.action {
        Action::Signal(flag) => Some((flag.peer, flag.index)),
        _ => None,
    });
    assert_eq!(Vec::from_iter(signals), [(2, 0), (4, 3), (6, 6), (8, 9)]);
}

#[test]
fn right_and_damaged_plans_are_read_as_they_were_written() {
    let mut repeats = 0;
    for seed in 0..400 {
        let rng = &mut Rng::with_seed(seed);
        let mut plan = Recipe::random(rng).build((seed % 2 == 0).then_some(&mut *rng));
        (0..seed % 3).for_each(|_| damage::damage(&mut plan, rng));
        let plan = tidied(plan);
        for text in written(&plan) {
            repeats += text.matches("repeat").count();
            assert_eq!(tidied(load(&text)), plan, "seed {seed}");
        }
    }
    assert!(repeats > 400, "{repeats}");
}

#[test]
fn a_ring_of_16384_ranks_takes_no_more_lines_than_one_of_64() {
    let lines = [64, 16_384].map(|ranks| {
        let mut recipe = Recipe::new(CollectiveKind::AllGather, &[(ranks, Pattern::Ring)]);
        recipe.landing = ranks;
        let plan = tidied(recipe.build(None));
        let text = symmetric_to_xml(&plan, &Interrupt::default()).unwrap();
        assert!(tidied(load(&text)) == plan);
        text.lines().count()
    });
    assert!(lines[1] <= lines[0] && lines[0] < 60, "{lines:?}");
}

#[test]
fn a_reader_of_all_ranks_unrolls_a_file_or_a_bundle() {
    let interrupt = Interrupt::default();
    let plan = tidied(Recipe::new(CollectiveKind::AllGather, &[(5, Pattern::Ring)]).build(None));
    let unrolled = plan.unroll(&interrupt).unwrap();
    assert_eq!(only_plan(&written(&plan)[0]), unrolled);

    let entry = |plan| BundleEntry { plan: Arc::new(plan), scope: Scope::default() };
    let entries = vec![entry(unrolled.clone()), entry(plan.with_ranks(Vec::new()))];
    let bundle = Bundle { name: "both".to_owned(), entries };
    let both = SymmetricBundle { bundle, symmetric: vec![None, Some(Arc::new(plan))] };
    let text = symmetric_bundle_to_json(&both, &interrupt).unwrap();
    assert_eq!(read_symmetric_bundle("b", &text, &interrupt).unwrap().unwrap().0, both);
    let plain = read_bundle("b", &text, &interrupt).unwrap().unwrap().0;
    assert_eq!(plain.entries, [entry(unrolled.clone()), entry(unrolled)]);
}

#[test]
fn a_repeated_step_has_the_line_of_its_repeat() {
    let plans = read_with_own_lines("f.xml", FROZEN[0], 0, &Interrupt::default()).unwrap().plans;
    let lines = plans[0].steps().map(|(_, step)| step.source.as_ref().unwrap().line);
    assert_eq!(Vec::from_iter(lines), [12, 13, 14, 15, 16, 16, 16, 16, 16, 17]);
}

#[test]
fn bad_symmetries_and_repeats_are_refused_at_their_lines() {
    for (old, new, line, cause) in [
        ("length=\"8\"", "length=\"3\"", 3, "an axis of 3 steps of 2 does not fit 16 ranks"),
        ("stride=\"2\"", "stride=\"0\"", 3, "does not fit"),
        ("reversed=\"0\"", "reversed=\"40\"", 6, "`reversed` names axis 40"),
        ("copies=\"5\"", "copies=\"0\"", 9, "`copies` must be at least 1"),
        ("copies=\"5\"", "copies=\"4000000000\"", 9, "may add at most 8388608"),
        ("steps=\"5\"", "steps=\"4000000000\"", 16, "may add at most 8388608"),
        ("steps=\"5\"", "steps=\"7\"", 16, "takes a number of step 10 out of its range"),
        ("period=\"2\"", "period=\"3\"", 16, "needs two periods"),
        ("period=\"2\"", "period=\"0\"", 16, "needs two periods"),
        ("period=\"2\"", "period=\"1\"", 16, "steps 2 and 3 differ"),
        ("<rank id=\"1\"", "<rank id=\"2\"", 20, "lists the lowest rank of each orbit"),
        ("<rank id=\"1\"", "<symmetry", 20, "expected <rank>"),
    ] {
        assert_unreadable(&edited(FROZEN[0], old, new), line, cause);
    }
}
