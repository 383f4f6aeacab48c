//! The launcher's command line, output and faults, with real processes and signals.

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::net::TcpListener;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::{Finished, command, endpoint, job, run};

/// A running launcher. Dropping it kills it and its ranks, also when a test fails.
struct Running {
    launcher: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    fn start(command: &mut Command) -> Self {
        let mut launcher = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        Self { lines: BufReader::new(launcher.stdout.take().unwrap()).lines(), launcher }
    }

    /// Starts ranks that all wait for ever, and returns their process ids too.
    fn hung(command: &mut Command, ranks: usize) -> (Self, Vec<u32>) {
        let mut running = Self::start(command);
        let mut lines = Vec::from_iter(running.lines.by_ref().take(ranks).map(Result::unwrap));
        lines.sort();
        let pids = lines.iter().map(|line| line.rsplit(' ').next().unwrap().parse().unwrap());
        (running, pids.collect())
    }

    fn finish(&mut self) -> (Option<i32>, Vec<String>) {
        let mut lines = Vec::from_iter(self.lines.by_ref().map(Result::unwrap));
        lines.split_last_mut().into_iter().for_each(|(_, ranks)| ranks.sort());
        (self.launcher.wait().unwrap().code(), lines)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.launcher.kill().and(self.launcher.wait());
    }
}

fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// Whether a process is running. A zombie holds no resources, and counts as ended.
fn is_alive(pid: &u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn bad_usage_exits_with_1_and_says_why() {
    for (line, cause) in [
        ("basic_ring_demo", "are required"),
        ("basic_ring_demo AT", "are required"),
        ("basic_ring_demo 127.0.0.1:1 2", "must start with tcp://"),
        ("basic_ring_demo tcp://127.0.0.1:0 2", "from 1 to 65535"),
        ("basic_ring_demo tcp://127.0.0.1:65536 2", "from 1 to 65535"),
        ("basic_ring_demo AT 1", "from 2 to 128, not 1"),
        ("basic_ring_demo AT -2", "whole number"),
        ("basic_ring_demo AT 2 1", "unexpected argument"),
        ("one_multi_path AT 2 2 0", "no rank 2 among 2"),
        ("one_multi_path AT 2 1 -1", "device"),
        ("ccu_direct_allgather AT 17", "from 2 to 16"),
        ("simt_urma AT 2 sngle", "unknown mode"),
        ("simt_urma_perftest AT 2", "API is required"),
        ("simt_urma_perftest AT 2 write --iterations 0", "--iterations must"),
        ("simt_urma_perftest AT 2 write --payload-bytes 1", "from 2"),
        ("simt_urma_perftest AT 2 write --warmup", "--warmup must"),
        ("simt_urma_perftest AT 2 faa --commit-mode first", "commit mode"),
    ] {
        let Finished { code, lines, errors } = run(&mut command(&line.replace("AT", &endpoint())));
        assert_eq!((code, lines.len()), (Some(1), 0), "{line}");
        assert!(errors.contains(cause) && errors.contains("usage: "), "{line}: {errors}");
    }
    for (name, value) in
        [("HCCLANG_STRICT", "yes"), ("HCCLANG_INJECT", "lose-byte"), ("HCCLANG_TIMEOUT", "0")]
    {
        let finished = run(job("simt_urma", 2).env(name, value));
        assert!(finished.code == Some(1) && format!("{finished:?}").contains(name), "{finished:?}");
    }
}

#[test]
fn the_one_rank_form_takes_a_mode_and_prints_no_result() {
    let at = endpoint();
    let mut ranks = [1, 0]
        .map(|rank| Running::start(&mut command(&format!("simt_urma {at} 2 {rank} {rank} cas"))));
    for (running, (rank, peer)) in ranks.iter_mut().zip([(1, 0), (0, 1)]) {
        let line = format!(
            "[rank {rank}] simt_urma cas | sent to rank {peer}, received from rank {peer} | PASS"
        );
        assert_eq!(running.finish(), (Some(0), vec![line]));
    }
}

#[test]
fn a_rank_that_never_comes_is_named() {
    let mut alone = command(&format!("one_multi_path {} 2 0 0", endpoint()));
    let finished = run(alone.env("HCCLANG_TIMEOUT", "0.2"));
    assert_eq!(finished.code, Some(1));
    let line = &finished.lines[0];
    assert!(line.starts_with("[rank 0] control channel setup failed") && line.ends_with("rank 1"));
}

#[test]
fn no_rank_starts_when_the_port_is_taken() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let finished =
        run(&mut command(&format!("simt_urma tcp://{} 3", holder.local_addr().unwrap())));
    assert!(finished.lines[0].starts_with("[rank 0] control channel setup failed: cannot listen"));
    assert_eq!(finished.lines[1..], ["RESULT | Example=simt_urma Mode=single | Status=FAIL"]);
    assert!(holder.set_nonblocking(true).and(holder.accept()).is_err());
}

#[test]
fn lines_stay_whole() {
    let Finished { code, lines, errors } = run(&mut job("launcher_probe chatter", 4));
    assert_eq!(code, Some(0));
    for rank in ["0", "1", "2", "3"] {
        assert_eq!(lines.iter().filter(|line| **line == rank.repeat(5000)).count(), 200);
        assert_eq!(errors.lines().filter(|line| *line == rank.repeat(50)).count(), 200);
    }
}

#[test]
fn a_rank_that_fails_is_named_with_its_exit_status() {
    for (act, cause, status) in [("panic", "panicked", 255), ("error", "on request", 1)] {
        let finished = run(&mut job(&format!("launcher_probe {act}"), 2));
        assert_eq!(finished.code, Some(1));
        assert_eq!(finished.lines[0], "[rank 0] probe | rank 1 gave up | FAIL");
        assert_eq!(finished.lines[1], format!("[rank 1] probe | {cause} | FAIL"));
        assert!(finished.errors.contains(&format!("[rank 1] exit status {status}\n")));
    }
}

#[test]
fn the_survivors_name_a_killed_rank_however_they_wait() {
    for seed in ["", "1"] {
        let (mut running, pids) =
            Running::hung(job("launcher_probe hang", 6).env("HCCLANG_STRICT", seed), 6);
        signal(pids[0], Signal::KILL);
        let (code, lines) = running.finish();
        let mut expected =
            vec!["[rank 0] probe | killed by a signal, exit status -9 | FAIL".to_owned()];
        expected.extend((1..6).map(|rank| format!("[rank {rank}] probe | rank 0 died | FAIL")));
        expected.push("RESULT | Example=probe | Status=FAIL".to_owned());
        assert_eq!((code, lines), (Some(1), expected));
    }
}

#[test]
#[ignore = "needs a kernel that lists a process's children"]
fn a_rank_that_dies_before_it_has_joined_is_found_by_proc_children_and_named() {
    // No rank has joined before the last is forked, so the second can be killed well before that.
    let mut running = Running::start(&mut job("launcher_probe wait", 48));
    let children = format!("/proc/{0}/task/{0}/children", running.launcher.id());
    let second = loop {
        let pids = fs::read_to_string(&children).unwrap();
        if let Some(pid) = pids.split_whitespace().nth(1) {
            break pid.parse().unwrap();
        }
    };
    signal(second, Signal::KILL);
    let (code, lines) = running.finish();
    let named = lines.iter().filter(|line| line.contains("rank 1 died")).count();
    assert_eq!((code, named), (Some(1), 47), "{lines:#?}");
}

#[test]
fn a_signal_is_passed_on_and_reported() {
    for sent in [Signal::INT, Signal::TERM] {
        let (mut running, pids) = Running::hung(&mut job("launcher_probe hang", 3), 3);
        signal(running.launcher.id(), sent);
        let (code, lines) = running.finish();
        assert_eq!((code, &*lines[3]), (Some(1), "RESULT | Example=probe | Status=INTERRUPTED"));
        assert!(!lines[0].contains("-9") && !pids.iter().any(is_alive), "{lines:?}");
    }
}

#[test]
fn a_rank_that_does_not_end_is_killed_after_the_grace() {
    let (mut running, pids) = Running::hung(&mut job("launcher_probe hang", 2), 2);
    signal(pids[0], Signal::STOP);
    while !fs::read_to_string(format!("/proc/{}/stat", pids[0])).unwrap().contains(") T ") {}
    let since = Instant::now();
    signal(running.launcher.id(), Signal::TERM);
    let (_, lines) = running.finish();
    assert!(since.elapsed() >= Duration::from_secs(5));
    assert!(lines[0].contains("-9") && lines[1].contains("-15"), "{lines:?}");
    assert!(lines[2].ends_with("Status=INTERRUPTED"));
}

#[test]
fn the_job_can_be_given_a_time_out() {
    let finished = run(job("launcher_probe hang", 2).env("HCCLANG_JOB_TIMEOUT", "0.3"));
    assert_eq!(finished.lines.last().unwrap(), "RESULT | Example=probe | Status=FAIL");
    assert!(finished.errors.contains("ran for over 0.3 s"));
}

#[test]
fn nothing_outlives_a_killed_launcher() {
    let (running, pids) = Running::hung(&mut job("launcher_probe hang", 3), 3);
    let maps = fs::read_to_string(format!("/proc/{}/maps", pids[0])).unwrap();
    let shared = Vec::from_iter(maps.lines().filter(|line| line.contains(" rw-s ")));
    assert!(!shared.is_empty() && shared.iter().all(|line| line.ends_with("(deleted)")));
    drop(running);
    let since = Instant::now();
    while pids.iter().any(is_alive) {
        assert!(since.elapsed() < Duration::from_secs(60), "the ranks live on");
        std::thread::sleep(Duration::from_millis(5));
    }
}
