//! Any Plan within the limits, however wrong, comes back from either syntax as it was.

use std::sync::Arc;

use fastrand::Rng;
use hcclang_formats::{ReadError, read, to_json, to_xml};
use hcclang_ir::{
    Action, Block, BufferId, BufferShape, Collective, CollectiveKind, Counts, Flag, FlagKind,
    Interrupt, Interrupted, Origin, Piece, Place, Plan, RankPlan, Slot, SlotKind, Source, Step,
    Target, Transfer, limits,
};

use crate::frozen::{CUSTOM, PAIRS, STEPS};
use crate::{edited, only_plan, written};

fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())].clone()
}

fn several<T>(rng: &mut Rng, most: usize, mut make: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(..=most)).map(|_| make(rng)).collect()
}

/// Mostly small, so that things coincide, and otherwise of any magnitude up to `most`.
fn number(rng: &mut Rng, most: u64) -> u64 {
    match rng.u8(..8) {
        0 => most,
        1 => rng.u64(..=most) >> rng.u32(..64),
        _ => rng.u64(..5),
    }
}

fn index(rng: &mut Rng) -> u32 {
    number(rng, u32::MAX.into()) as u32
}

fn text(rng: &mut Rng) -> String {
    let parts = [
        "a", " ", "\"", "'", "<", ">", "&", "&amp;", "]]>", "\n", "\r", "\t", "\0", "\u{1b}",
        "\u{7f}", "\u{85}", "\u{2028}", "\u{feff}", "\u{ffff}", "\\", "u{", "\\u{", "41", "}", ":",
        "环", "🙂",
    ];
    several(rng, 6, |rng| pick(rng, &parts)).concat()
}

fn collective(rng: &mut Rng) -> Collective {
    let ranks = rng.u32(1..5);
    match pick(rng, CollectiveKind::ALL) {
        CollectiveKind::SendRecv => Collective::send_recv(
            ranks,
            several(rng, 4, |rng| (rng.u32(..ranks), rng.u32(..ranks))),
        ),
        CollectiveKind::Custom => {
            let inputs = Vec::from_iter((0..ranks).map(|_| rng.u32(..3)));
            let blocks = (0..)
                .zip(&inputs)
                .flat_map(|(rank, &n)| (0..n).map(move |index| Block { rank, index }));
            let subset = |rng: &mut Rng| blocks.clone().filter(|_| rng.bool()).collect();
            let outputs = (0..ranks).map(|_| several(rng, 3, subset)).collect();
            Collective::custom(text(rng), inputs.clone(), outputs)
        }
        kind => {
            let in_place = rng.bool() && kind != CollectiveKind::All2AllV;
            Collective::new(kind, ranks, rng.u32(..ranks), in_place)
        }
    }
    .unwrap()
}

fn transfer(rng: &mut Rng) -> Transfer {
    let units = |rng: &mut Rng| number(rng, limits::BUFFER_UNITS);
    let place = |rng: &mut Rng| {
        let slot = BufferId::slot(index(rng));
        let buffer = pick(rng, &[BufferId::INPUT, BufferId::OUTPUT, slot]);
        Place { rank: index(rng), buffer, at: units(rng) }
    };
    let dst = place(rng);
    Transfer {
        piece: Piece { length: index(rng), from: units(rng), to: units(rng), blocks: rng.u32(..4) },
        dst,
        sources: several(rng, 3, |rng| if rng.bool() { dst } else { place(rng) }).into(),
        layer: rng.bool().then(|| rng.u8(..)),
        done: rng.bool().then(|| index(rng)),
        atomic: rng.u8(..16) == 0,
    }
}

fn step(rng: &mut Rng, sources: &[Arc<Source>]) -> Step {
    let kind = pick(rng, &[FlagKind::Plain, FlagKind::Ready, FlagKind::Pacing]);
    let flag = Flag { peer: index(rng), kind, index: index(rng) };
    let action = match rng.u8(..6) {
        0 => Action::Signal(flag),
        2 => Action::Launch,
        1 => Action::Wait(flag),
        _ => Action::Transfer(Box::new(transfer(rng))),
    };
    Step { action, source: sources.get(rng.usize(..=sources.len())).cloned() }
}

fn plan(rng: &mut Rng) -> Plan {
    let file = text(rng);
    let sources = several(rng, 3, |rng| {
        Arc::new(Source {
            file: file.clone(),
            line: index(rng),
            step: rng.bool().then(|| text(rng)),
        })
    });
    let slot = |rng: &mut Rng| Slot {
        kind: pick(rng, SlotKind::ALL),
        shape: BufferShape { blocks: rng.u32(..4), width: number(rng, limits::GRAIN) },
    };
    let exactly =
        Counts::Exactly { count: number(rng, 1 << 40), element_bytes: rng.u64(..9), layout: None };
    Plan {
        name: text(rng),
        collective: collective(rng),
        target: pick(rng, &[Target::GENERIC, Target::AICPU, Target::AIV, Target::AIV_RECORDED]),
        origin: pick(rng, Origin::ALL),
        counts: pick(rng, &[Counts::Any, Counts::Multiples, exactly]),
        grain: number(rng, limits::GRAIN).max(1),
        ranks: several(rng, 4, |rng| RankPlan {
            slots: several(rng, 4, slot),
            queues: several(rng, 3, |rng| several(rng, 5, |rng| step(rng, &sources))),
        }),
    }
}

#[test]
fn random_plans_come_back_unchanged() {
    for seed in 0..1500 {
        let plan = plan(&mut Rng::with_seed(seed));
        let [xml, json] = written(&plan);
        assert_eq!(only_plan(&xml), plan, "seed {seed}:\n{xml}");
        assert_eq!(only_plan(&json), plan, "seed {seed}:\n{json}");

        let allowed_in_xml = |c| c == '\n' || (c >= ' ' && c != '\u{fffe}' && c != '\u{ffff}');
        assert!(xml.chars().all(allowed_in_xml), "seed {seed}");
        let step_lines = json.lines().filter(|line| line.trim_start().starts_with("{\"op\""));
        assert_eq!(step_lines.count(), plan.steps().count(), "seed {seed}");
    }
}

#[test]
fn files_as_other_tools_save_them_read_the_same() {
    for [xml, json] in [STEPS, PAIRS, CUSTOM] {
        let value: serde_json::Value = serde_json::from_str(json).unwrap();
        let variants = [
            format!("\u{feff}{}", xml.replace('\n', "\r\n")),
            format!("\u{feff} {}", json.replace('\n', "\r\n")),
            format!("<?xml version=\"1.0\"?>\n<!-- a note -->\n{xml}<!-- another -->"),
            xml.replace('"', "'").replace(" id=", " note='x' steps='2' op='y' id="),
            edited(xml, "origin=\"", "ranks=\"9\" origin=\" "),
            value.to_string(),
            format!("{value:#}"),
            json.replace("\"id\": 0", "\"id\": \"0\", \"note\": {\"a\": [1]}"),
            json.replace("\"id\": 1", "\"id\": 1.0").replace("\"flag\": \"3\"", "\"flag\": 3"),
            json.replace("\"copy\"", "\"COPY\", \"to\": null").replace(":input", ":Input"),
            json.replace("in-place\": true", "in_place\": \"True\""),
        ];
        for variant in variants {
            assert_eq!(only_plan(&variant), only_plan(xml), "{variant}");
        }
    }
}

#[test]
fn an_interrupt_stops_reading_and_writing() {
    let interrupt = Interrupt::default();
    interrupt.raise();
    for text in STEPS {
        assert_eq!(read("file", text, 0, &interrupt), Err(ReadError::Interrupted));
    }
    for write in [to_xml, to_json] {
        assert_eq!(write(&only_plan(STEPS[0]), &interrupt), Err(Interrupted));
    }
}
