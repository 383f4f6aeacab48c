//! What imported algorithms mean.

use std::fmt::Write;

use hcclang_formats::read;
use hcclang_ir::{Action, CollectiveKind, Counts, Interrupt, Origin, Side};

use crate::machine::{Outcome, run};
use crate::{edited, load, only_plan};

/// Writes an MSCCL file, one element a line, from `[send, recv]` and steps for each thread block.
///
/// A step is `type src dst cnt`, as in `rrc i0 o2 1`, then `after=tb,step` or `hasdep` if it needs them.
pub fn file(header: &str, scratch: u32, gpus: &[Vec<([i32; 2], Vec<String>)>]) -> String {
    let mut text =
        format!("<algo name=\"test\" nchannels=\"2\" ngpus=\"{}\" {header}>\n", gpus.len());
    for (id, blocks) in gpus.iter().enumerate() {
        writeln!(text, r#"<gpu id="{id}" i_chunks="0" o_chunks="0" s_chunks="{scratch}">"#)
            .unwrap();
        for (id, ([send, recv], steps)) in blocks.iter().enumerate() {
            writeln!(text, r#"<tb id="{id}" send="{send}" recv="{recv}" chan="0">"#).unwrap();
            for (s, step) in steps.iter().enumerate() {
                let words = Vec::from_iter(step.split(' '));
                let (op, (srcbuf, srcoff), (dstbuf, dstoff), cnt) =
                    (words[0], words[1].split_at(1), words[2].split_at(1), words[3]);
                let after =
                    words.iter().find_map(|word| word.strip_prefix("after=")?.split_once(','));
                let ((depid, deps), hasdep) =
                    (after.unwrap_or(("-1", "-1")), u8::from(words.contains(&"hasdep")));
                writeln!(text, r#"<step s="{s}" type="{op}" srcbuf="{srcbuf}" srcoff="{srcoff}" dstbuf="{dstbuf}" dstoff="{dstoff}" cnt="{cnt}" depid="{depid}" deps="{deps}" hasdep="{hasdep}"/>"#).unwrap();
            }
            text += "</tb>\n";
        }
        text += "</gpu>\n";
    }
    text + "</algo>\n"
}

pub fn steps(list: &str) -> Vec<String> {
    list.split("; ").map(str::to_owned).collect()
}

/// Uses every fused step, and is right in place and out of place.
pub fn ring_all_reduce(ranks: i32, ways: &str) -> String {
    let gpu = |rank: i32| {
        let step = |n: i32| {
            let op = match n {
                0 => "s",
                _ if n < ranks - 1 => "rrs",
                _ if n == ranks - 1 => "rrcs",
                _ if n < 2 * ranks - 2 => "rcs",
                _ => "r",
            };
            format!("{op} i{0} o{0} 1", (rank - n).rem_euclid(ranks))
        };
        vec![(
            [(rank + 1) % ranks, (rank + ranks - 1) % ranks],
            (0..2 * ranks - 1).map(step).collect(),
        )]
    };
    let header = format!(r#"proto="Simple" coll="allreduce" nchunksperloop="{ranks}" {ways}"#);
    file(&header, 0, &Vec::from_iter((0..ranks).map(gpu)))
}

/// An in-place AllGather in which both ranks send all their messages before they receive any.
fn exchange(proto: &str, messages: i32, chunks: i32) -> String {
    let gpu = |rank: i32| {
        let sends = (0..messages).map(|n| format!("s i{} o-1 {chunks}", n * chunks));
        let receives = (0..messages)
            .map(|n| format!("r i-1 o{} {chunks}", ((1 - rank) * messages + n) * chunks));
        vec![([1 - rank; 2], sends.chain(receives).collect())]
    };
    let all = 2 * messages * chunks;
    let header = format!(r#"proto="{proto}" coll="allgather" nchunksperloop="{all}" inplace="1""#);
    file(&header, 0, &[gpu(0), gpu(1)])
}

/// An out-of-place ReduceScatter through scratch, whose last thread block waits for the two others.
pub fn reduce_scatter() -> String {
    let gpu = |rank: i32| {
        let (own, other) = (2 * rank, 2 - 2 * rank);
        vec![
            ([-1; 2], steps("nop i-1 o-1 0 after=2,0; re s1 o0 2 after=1,1")),
            ([1 - rank; 2], steps(&format!("s i{other} s1 2; r i{own} s1 2 hasdep"))),
            ([-1; 2], steps(&format!("cpy i{own} o0 2 hasdep"))),
        ]
    };
    file(r#"proto="LL" coll="reduce_scatter" nchunksperloop="4" inplace="0""#, 3, &[gpu(0), gpu(1)])
}

#[test]
fn a_file_that_claims_both_ways_gives_two_right_plans() {
    for ranks in 2..7 {
        let plans = load(&ring_all_reduce(ranks, "inplace=\"1\" outofplace=\"1\"")).unwrap().plans;
        assert_eq!(
            Vec::from_iter(plans.iter().map(|plan| plan.collective.in_place())),
            [false, true]
        );
        for plan in plans {
            assert_eq!((plan.origin, &plan.counts), (Origin::Imported, &Counts::Multiples));
            assert_eq!((plan.grain, run(&plan)), (ranks as u64, Outcome::Right));
        }
    }
}

#[test]
fn dependencies_order_thread_blocks() {
    let text = reduce_scatter();
    assert_eq!(run(&only_plan(&text)), Outcome::Right);
    let hasty = edited(&text, "depid=\"1\" deps=\"1\"", "depid=\"-1\" deps=\"-1\"");
    assert_eq!(run(&only_plan(&hasty)), Outcome::Wrong);
    let selfish = edited(&text, "depid=\"-1\" deps=\"-1\"", "depid=\"1\" deps=\"1\"");
    assert_eq!(run(&only_plan(&selfish)), Outcome::Stuck);
}

#[test]
fn every_step_names_its_line() {
    let text = reduce_scatter();
    let lines = Vec::from_iter(text.lines());
    let plan = only_plan(&text.replace('\n', "\r\n"));
    for (_, step) in plan.steps() {
        let source = step.source.as_ref().unwrap();
        let words = Vec::from_iter(source.step.as_ref().unwrap().split([' ', '(', ')']));
        let start = match words[..] {
            ["tb", id] => format!("<tb id=\"{id}\""),
            ["tb", _, "step", s, "", op, ""] => format!("<step s=\"{s}\" type=\"{op}\""),
            _ => panic!("{source:?}"),
        };
        assert!(source.file == "file" && lines[source.line as usize - 1].starts_with(&start));
    }
    let caller = Vec::from_iter(plan.ranks[0].queues[0].iter().map(|step| &step.action));
    use Action::{Signal, Wait};
    assert!(matches!(caller[..], [Signal(_), Signal(_), Signal(_), Wait(_), Wait(_), Wait(_)]));
}

#[test]
fn a_connection_holds_two_or_eight_messages() {
    for (proto, room) in [("Simple", 2), ("LL", 8), ("LL128", 8)] {
        assert_eq!(run(&only_plan(&exchange(proto, room, 1))), Outcome::Right);
        assert_eq!(run(&only_plan(&exchange(proto, room + 1, 1))), Outcome::Stuck);
    }
}

#[test]
fn a_deadlock_at_large_sizes_only_is_a_warning() {
    for (proto, room) in [("Simple", 2), ("LL", 8)] {
        for (messages, chunks) in (1..11).flat_map(|m| (1..11).map(move |c| (m, c))) {
            let warnings = load(&exchange(proto, messages, chunks)).unwrap().runtime_warnings;
            let warned = warnings.iter().any(|warning| warning.contains("maxBytes"));
            assert_eq!(
                warned,
                messages <= room && messages * chunks > room,
                "{messages} x {chunks}"
            );
        }
    }
    for (max_bytes, advice) in
        [(0, "at most 4194304"), (4194304, "small enough"), (4194305, "at most")]
    {
        let bounded = format!("maxBytes=\"{max_bytes}\" inplace");
        let loaded = load(&edited(&exchange("Simple", 1, 4), "inplace", &bounded)).unwrap();
        assert!(loaded.runtime_warnings[0].contains(advice), "{:?}", loaded.runtime_warnings);
    }
    assert!(load(&exchange("LL", 1, 1 << 28)).unwrap().runtime_warnings[0].contains("not judged"));
}

#[test]
fn runtime_limits_are_a_warning() {
    assert_eq!(load(&exchange("LL", 32, 1)).unwrap().runtime_warnings, [""; 0]);
    let [warning] = load(&exchange("LL", 33, 72)).unwrap().runtime_warnings.try_into().unwrap();
    assert!(
        warning.ends_with("66 steps in a thread block (limit 64); 72 chunks in a step (limit 71)")
    );
}

#[test]
fn the_caller_names_the_root() {
    let gpus =
        [vec![([-1, 1], steps("r i0 o0 2"))], vec![([0, -1], steps("s i0 o0 2; cpy i0 o0 2"))]];
    let header = r#"proto="Simple" coll="broadcast" nchunksperloop="2" inplace="1" outofplace="1""#;
    let import = |root| read("file", &file(header, 0, &gpus), root, &Interrupt::default());
    let (right, wrong) = (import(1).unwrap(), import(0).unwrap());
    assert!(
        right.plans.iter().all(|plan| run(plan) == Outcome::Right) && right.warnings.is_empty()
    );
    assert!(wrong.plans.iter().all(|plan| run(plan) == Outcome::Wrong));
    assert!(wrong.warnings[0].contains("used by rank 1"), "{:?}", wrong.warnings);
    assert!(import(2).unwrap_err().to_string().contains("root 2 is out of range"));
}

#[test]
fn gather_and_scatter_alias_at_the_root() {
    for (coll, root, other) in [
        ("gather", ([-1, 1], "r i0 o1 1"), ([0, -1], "s i0 o1 1")),
        ("scatter", ([1, -1], "s i1 o0 1"), ([-1, 0], "r i1 o0 1")),
    ] {
        let gpus = [root, other].map(|(peers, list)| vec![(peers, steps(list))]);
        let header =
            format!(r#"proto="LL" coll="{coll}" nchunksperloop="2" inplace="1" outofplace="1""#);
        let plans = load(&file(&header, 0, &gpus)).unwrap().plans;
        assert_eq!(Vec::from_iter(plans.iter().map(run)), [Outcome::Wrong, Outcome::Right]);
    }
}

#[test]
fn a_collective_without_a_postcondition_takes_its_sizes_from_the_steps() {
    for (offset, grain, blocks) in [(5, 1, 7), (39_998, 3, 13_334)] {
        let receive = steps(&format!("r i0 o{offset} 2"));
        let gpus = [vec![([1, -1], steps("s i1 o0 2"))], vec![([-1, 0], receive)]];
        let loaded =
            load(&file(r#"proto="LL" coll="custom" nchunksperloop="0" inplace="0""#, 0, &gpus));
        let loaded = loaded.unwrap();
        let plan = &loaded.plans[0];
        assert_eq!(plan.collective.kind(), CollectiveKind::Custom);
        assert_eq!((plan.grain, plan.collective.blocks(1, Side::Output)), (grain, blocks));
        assert_eq!(run(plan), Outcome::Right);
        assert!(plan.collective.states_no_result());
    }
}

#[test]
fn what_runtimes_and_scripts_add_is_passed_over() {
    let text = reduce_scatter();
    for (old, new, warning) in [
        ("<algo", "<!-- a -- b --><algo maxcount=\"1\" minBytes=\"0\" outofplace=\"1\"", None),
        ("reduce_scatter", "ReduceScatter", None),
        ("srcbuf=\"i\" srcoff=\"-1\"", "srcbuf=\"?\" srcoff=\"-7\"", None),
        ("<tb", "<extra><more/></extra><tb", Some("<extra> on line 3")),
        ("</algo>", "</algo>\nRank 0 chunk 0 is incorrect: <x>", Some("after </algo>")),
        ("inplace", "outofplace=\"0\" inplace", Some("both 0")),
    ] {
        let loaded = load(&edited(&text, old, new)).unwrap();
        assert_eq!(loaded.plans, [only_plan(&text)]);
        assert_eq!(loaded.warnings.len(), usize::from(warning.is_some()));
        assert!(warning.is_none_or(|warning| loaded.warnings[0].contains(warning)));
    }
}
