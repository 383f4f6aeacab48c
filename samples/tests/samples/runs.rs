//! Every sample passes, prints what it should, and can fail.

use crate::{command, job, run};

const RUNS: &str = include_str!("../../runs.txt");

fn all_pass(strict: bool) {
    for ranks in [2, 3, 8] {
        let seed = if strict { ranks.to_string() } else { String::new() };
        let finished = run(command(&format!("run_all {ranks}")).env("HCCLANG_STRICT", seed));
        let passes = finished.lines.iter().filter(|line| line.ends_with("Status=PASS")).count();
        assert_eq!((finished.code, passes), (Some(0), RUNS.lines().count()), "{finished:#?}");
    }
}

#[test]
fn every_sample_passes() {
    all_pass(false);
}

#[test]
fn every_sample_passes_in_strict_mode() {
    all_pass(true);
}

/// Runs the samples in parallel, since they mostly sleep.
fn all_fail<'a>(lines: impl Iterator<Item = &'a str>, fault: &str) {
    std::thread::scope(|scope| {
        for (line, ranks) in lines.zip([2, 3].into_iter().cycle()) {
            scope.spawn(move || {
                let finished =
                    run(job(line, ranks).env("HCCLANG_STRICT", "1").env("HCCLANG_INJECT", fault));
                assert_eq!(finished.code, Some(1), "{line}: {finished:#?}");
                assert!(
                    finished.lines.last().unwrap().ends_with("Status=FAIL"),
                    "{line}: {finished:#?}"
                );
                assert!(finished.errors.contains("exit status 2"), "{line}: {finished:#?}");
            });
        }
    });
}

#[test]
fn without_its_drains_every_sample_fails_a_check() {
    // One posts no requests, and the other waits for events, so they have no drain.
    let drains = |line: &&str| !["one_multi_path", "ccu_direct_allgather"].contains(line);
    all_fail(RUNS.lines().filter(drains), "skip-drain");
}

#[test]
fn every_sample_notices_a_lost_byte_from_rank_0() {
    all_fail(RUNS.lines(), "lose-byte");
}

#[test]
fn the_lines_are_the_documented_ones() {
    let ring = |name: &str| {
        Vec::from_iter([(0, 1, 2), (1, 2, 0), (2, 0, 1)].map(|(rank, next, prev)| {
            format!("[rank {rank}] {name} | sent to rank {next}, received from rank {prev} | PASS")
        }))
    };
    let each = |detail: &str| Vec::from_iter((0..3).map(|r| format!("[rank {r}] {detail} | PASS")));
    let basic = [(0, 2, 3), (1, 0, 4), (2, 1, 5)].map(|(rank, p, q)| {
        format!("[rank {rank}] basic_ring | PUT recvBuf[{p}]={p}, GET recvBuf[{q}]={p} | PASS")
    });
    for (line, example, mut lines) in [
        ("basic_ring_demo", "basic_ring", basic.to_vec()),
        ("hcomm_single_batch", "hcomm_single_batch", ring("hcomm_single_batch")),
        ("one_multi_path", "one_multi_path", each("one_multi_path | dual-path validation")),
        ("simt_urma", "simt_urma Mode=single", ring("simt_urma single")),
        ("simt_urma faa", "simt_urma Mode=faa", ring("simt_urma faa")),
    ] {
        lines.push(format!("RESULT | Example={example} | Status=PASS"));
        assert_eq!(run(&mut job(line, 3)).lines, lines);
    }
}

#[test]
fn the_ccu_sample_prints_each_ranks_output() {
    let lines = run(&mut job("ccu_direct_allgather", 2)).lines;
    let numbers = "1 ".repeat(256) + &"2 ".repeat(256);
    for rank in 0..2 {
        assert!(lines.contains(&format!("rankId: {rank}, recvBuf: [ {numbers}]")), "{lines:?}");
    }
}

#[test]
fn the_perftest_reports_what_it_was_asked_for() {
    let line = "simt_urma_perftest write --iterations 5000 --warmup 0 --payload-bytes 130 --commit-mode last";
    let lines = run(&mut job(line, 3)).lines;
    let fields = Vec::from_iter(lines[0].split(" | "));
    assert_eq!(
        fields[..9].join(" "),
        "RESULT Path=SIMT-t1 API=write DataSize/B=130 WqeCount=5000 Warmup=0 CommitMode=Last \
         SqBlocksPerWqe=1 Slots=64"
    );
    let number = |index: usize, key| {
        let text = fields[index].strip_prefix(key).unwrap();
        assert_eq!(text.split_once('.').unwrap().1.len(), 6);
        text.parse::<f64>().unwrap()
    };
    let (issue, completion) = (number(9, "IssueTime/us="), number(11, "CompletionTime/us="));
    assert!((number(10, "AverageIssue/ns=") - issue / 5.0).abs() < 1e-5 && issue <= completion);
    assert!((number(12, "CompletionBandwidth/GB/s=") - 650.0 / completion).abs() < 1e-5);
    assert_eq!(fields[13..], ["DrainStatus=0", "Completed=5000"]);
    assert_eq!(
        lines[1..],
        [
            "SKIP | Rank=2 | only ranks 0 and 1 take part",
            "[rank 1] simt_urma_perftest write | received from rank 0 | PASS",
            "RESULT | Example=simt_urma_perftest API=write | Status=PASS",
        ]
    );
}
