"""Kernels on the vector cores: a hand-written operator, with seeded faults marked in its source."""

import re
import subprocess

import pytest
from emulating import blamed, built_environment, marked_in, shared_cache

import hcclang
from conftest import ROOT, needs_linux
from hcclang import emulate

pytestmark = needs_linux

SEEDED = ROOT / "tests" / "operators" / "aiv"
CLUSTER, RANKS, BLOCKS = "a2:3", 3, 2
# Each block has three tiles, of which the last is no multiple of 32 bytes; or only one.
TILES, ONE_TILE = 5001, 1001
CHECKERS_WORDS = re.compile(r"\b(slot\d|queue \d|flag \d|host memory)")


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with shared_cache(tmp_path_factory):
        yield


@pytest.fixture
def run(monkeypatch):
    def run(seed, **options):
        monkeypatch.setenv("SEED", seed)
        count = ONE_TILE if seed in ("Prefetch", "EarlyPrefetch", "Unordered") else TILES
        sizes = {} if "command" in options else {"count": count}
        return emulate(SEEDED, topology=CLUSTER, **sizes | options)

    return run


def line_of(seed):
    (line,) = marked_in(SEEDED, seed)
    return line.rpartition("/")[2]


@pytest.mark.parametrize(
    ("seed", "transfers"),
    [
        # A block sends to each rank and sums from each. Its tiles are merged.
        ("Plain", 2 * RANKS),
        ("Counter", 2 * RANKS),
        ("Handshake", 2 * RANKS),
        ("ScalarFlags", 2 * RANKS),
        ("SoftwareSync", 2 * RANKS),
        ("Payload", 2 * RANKS),
        # The sum is one fold.
        ("Vector", RANKS + 1),
        ("ZeroedFromContext", 2 * RANKS + 1),
        # A store for each tile of zeros.
        ("Zeroed", 2 * RANKS + 3),
    ],
)
def test_a_right_kernel_is_proved_over_four_calls_run_and_timed(run, seed, transfers):
    result = run(seed)
    assert (result.verdict, result.warnings, result.numbers_checked) == ("ok", (), True), result
    (call,) = result.results
    assert (call.calls, call.engine, result.tested) == ((1, 2, 3, 4), "aiv", ())
    assert (call.transfers, call.repeatable) == (RANKS * BLOCKS * transfers, True)
    assert call.bound_us < call.time_us


def test_zeros_from_the_host_and_data_that_waits_in_ub_are_followed(run):
    for seed in ("ZeroedByHost", "Prefetch"):
        result = run(seed)
        assert (result.verdict, result.numbers_checked) == ("ok", True), result


def test_a_sum_in_fp32_is_a_fold_of_the_calls_type(run):
    wide = {"dtype": "fp16", "accumulate": "fp32", "calls": 1}
    assert run("Widened", **wide).verdict == "ok"
    assert run("Vector", **wide).verdict == "wrong-result"


def test_atomic_stores_without_a_barrier_are_right_but_not_repeatable(run):
    result = run("Unordered")
    assert (result.verdict, result.results[0].repeatable) == ("ok", False), result
    assert "same bits in every call" not in result.text


@pytest.mark.parametrize("seed", ["Progress", "Together"])
def test_a_wait_whose_values_depend_on_timing_is_tested_and_not_proved(run, seed):
    result = run(seed)
    assert result.verdict == "ok", result
    (clause,) = result.tested
    assert line_of(seed) in clause
    assert f"tested, not proved: {clause}" in result.text


@pytest.mark.parametrize(
    ("seed", "words"), [("RawFlag", "through a plain pointer"), ("ReadsData", "which holds data")]
)
def test_what_the_recording_cannot_follow_is_unproved(run, seed, words):
    result = run(seed)
    assert (result.verdict, result.numbers_checked) == ("unproved", True), result
    (clause,) = result.unproved
    assert words in clause
    assert line_of(seed) in clause
    assert "proved: 4 calls" not in result.text


def test_a_wait_that_either_of_two_stores_may_end_is_unproved(run):
    result = run("SharedFlag", calls=1)
    assert result.verdict == "unproved", result
    assert "timing decides which stores end the wait" in result.unproved[0]


@pytest.mark.parametrize(
    ("seed", "code", "words"),
    [
        ("NoBarrier", "unordered-accesses", "pipe MTE3: stores 1 .* its copy may still be running"),
        ("NoQueue", "aiv-pipe-race", "pipe MTE2: may still be writing"),
        ("NoScalarSync", "aiv-pipe-race", "pipe S: may still be writing"),
        ("NoVectorSync", "aiv-pipe-race", r"core 0, pipe V: reads bytes \S+ of UB"),
        ("LoadsOwnZeros", "aiv-pipe-race", r"pipe MTE2: reads bytes \S+ of a context"),
        ("EarlyPrefetch", "unordered-accesses", "pipe MTE2: copies .* to UB"),
        ("StaleTag", "unordered-accesses", "call 3, .* reads 1 .* which is an old value"),
        ("AllButOne", "unordered-accesses", r"one writes and the other reads .* context"),
        ("OneBank", "unordered-accesses", "each call alone is right"),
        ("ClearedEarly", "aiv-missed-value", "stores 0 .* before the last value is read"),
        ("ClearedLate", "aiv-unordered-stores", "stores 0"),
        ("EqualProgress", "aiv-missed-value", "in a run in which it comes too late"),
        ("EarlyCount", "aiv-missed-value", "core 1, pipe S: reads 0"),
        ("SkipsSync", "aiv-missed-barrier", "waits for core 1, which has ended"),
        ("LostTail", "unwritten-output", "copies only 1792 of 1812 bytes"),
        ("AtomicLeftOn", "undefined-data", "reduces"),
        ("WrongTag", "aiv-endless-poll", "rank 1, call 1, .* pipe S: keeps reading 1 from"),
        ("StaleCache", "aiv-endless-poll", "through the scalar cache"),
        ("Spins", "no-progress", "rank 1, call 1, kernel SumFloat, core 1, pipe S: is still here"),
        ("Crashes", "fatal-signal", "core 1, pipe S: dies of a segmentation fault"),
        ("PastBuffer", "aiv-invalid-operand", "bytes 0..96 of a buffer in UB, which has 64"),
        ("PastUb", "aiv-invalid-operand", "of UB, which has 196608"),
        ("PastContext", "aiv-invalid-operand", 'pipe MTE3: .* of rank 0\'s memory "seeded"'),
        ("PastOutput", "out-of-bounds", "output, which has 20004"),
        ("Misaligned", "aiv-invalid-operand", "no multiple of 32"),
        ("TooManyBlocks", "hardware-limit", "49 blocks, and the chip has 48 vector cores"),
        ("NoFree", "aiv-queue-misuse", "has no free buffer"),
        ("EventTwice", "flag-set-twice", "pipe MTE2: sets event 1 for pipe V"),
        ("EventUnset", "unsignalled-wait", "pipe V: waits for event 1 of pipe MTE2"),
    ],
)
def test_a_seeded_fault_is_caught_at_its_line(run, seed, code, words):
    result = run(seed, **{"timeout": "2s"} if seed == "Spins" else {})
    assert [fault.code for fault in result.faults[:1]] == [code], result
    lines = marked_in(SEEDED, seed)
    assert lines
    assert set(lines) <= set(blamed(result)), result
    assert re.search(words, result.text), result
    assert not CHECKERS_WORDS.search(result.text), result


def test_running_from_one_plain_buffer_into_the_next_is_a_warning(run):
    result = run("IntoNextBuffer", calls=1)
    assert result.verdict == "ok", result
    (warning,) = result.warnings
    assert line_of("IntoNextBuffer") in warning


def test_a_host_that_clears_the_flags_of_a_running_peer_is_at_fault(run):
    # The peer's flag may have come before the clearing, in which case it is gone.
    result = run("ClearedByHost")
    assert result.verdict in ("lost-signal", "deadlock"), result
    assert re.search("writes that memory|the host or a copy has overwritten", result.text), result


def test_a_saved_recording_is_proved_and_timed_again(run, tmp_path):
    result = run("Prefetch", data=False, calls=1, output=tmp_path / "plan.json")
    assert hcclang.check(tmp_path / "plan.json")
    (again,) = hcclang.predict(tmp_path / "plan.json", topology=CLUSTER, size=4 * ONE_TILE).results
    assert again.time_us == result.time_us


def test_a_test_program_is_judged_but_not_run_again(run):
    program = {"command": ["sh", "-c", "$ASCEND_HOME_PATH/opp/program"]}
    result = run("Plain", **program)
    assert (result.verdict, result.printed.split()) == ("ok", ["6"] * RANKS), result
    assert [call.calls for call in result.results] == [(1,), (2,), (3,)]
    assert run("StaleTag", **program).verdict == "race"
    assert run("WrongTag", **program).verdict == "deadlock"
    (clause,) = run("Progress", **program).unproved
    assert line_of("Progress") in clause


def test_the_toolkit_alone_runs_kernels_and_stops_at_their_faults(tmp_path):
    built = built_environment(SEEDED, tmp_path) | {"HCCLANG_TOPOLOGY": CLUSTER}

    def unrecorded(seed):
        line = [f"{built['ASCEND_HOME_PATH']}/opp/program"]
        variables = built | {"SEED": seed}
        return subprocess.run(line, env=variables, capture_output=True, text=True, timeout=60)

    for seed in ("Plain", "Counter", "ScalarFlags", "RawFlag"):
        done = unrecorded(seed)
        assert (done.returncode, done.stdout.split()) == (0, ["6"] * RANKS), done.stderr
    for seed, words in [("NoQueue", "may still be writing"), ("WrongTag", "keeps reading")]:
        done = unrecorded(seed)
        assert done.returncode == 1
        assert words in done.stderr
