"""Programs of asc-comm: kernels of our own on a ring, with seeded faults marked in their source."""

import pytest
from emulating import marked_in, shared_cache

from conftest import ROOT, needs_linux
from hcclang import emulate

pytestmark = needs_linux

SOURCES = ROOT / "tests" / "one_sided"
BISHENG = ["bisheng", "--npu-arch=dav-3510"]
KERNELS = ["channel", "notify", "flag", "batch", "cores", "simt", "jetty", "path", "ain"]


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with shared_cache(tmp_path_factory):
        yield


@pytest.fixture(scope="module")
def ring(shell, tmp_path_factory):
    program = tmp_path_factory.mktemp("ring") / "ring"
    shell(*BISHENG, SOURCES / "ring.asc", "-lhccl", "-lascendcl", "-o", program)
    return program


@pytest.fixture
def run(ring, monkeypatch):
    def run(kernel, seed="None", ranks=3, strict="1"):
        monkeypatch.setenv("HCCLANG_STRICT", strict)
        return emulate(command=[ring, str(ranks), kernel, seed])

    return run


def lines_of(seed):
    return {line.rpartition("/")[2] for line in marked_in(SOURCES, seed)}


def blamed_by(fault):
    return {line.rpartition("/")[2] for line in fault.lines}


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_right_program_is_proved_with_three_seeds(run, kernel):
    result = run(kernel, strict="")
    assert (result.verdict, result.warnings) == ("ok", ()), result
    assert "seeds 1 to 3" in result.text
    assert result.printed.count("has 0 errors") == 3
    assert bool(result.tested) == (kernel in ("notify", "flag", "cores")), result


@pytest.mark.parametrize(("kernel", "ranks"), [("channel", 2), ("ain", 2), ("ain", 8)])
def test_other_numbers_of_ranks(run, kernel, ranks):
    assert run(kernel, ranks=ranks).verdict == "ok"


@pytest.mark.parametrize("kernel", ["channel", "ain"])
def test_a_program_runs_on_the_toolkit_alone(ring, shell, kernel):
    assert shell(ring, 3, kernel, "None").stdout.count("has 0 errors") == 3


def test_strict_mode_alone_shows_old_bytes_before_a_drain(ring, shell):
    early = [ring, 2, "channel", "EarlyRead"]
    shell(*early)
    shell(*early, status=1, HCCLANG_STRICT="1")


@pytest.mark.parametrize(
    ("kernel", "seed", "code"),
    [
        ("channel", "NoSent", "read-before-landing"),
        ("channel", "NoDrain", "read-before-landing"),
        ("channel", "EarlyRead", "read-before-landing"),
        ("channel", "EarlyFetch", "read-before-landing"),
        ("channel", "NoReady", "unordered-accesses"),
        ("channel", "NoCqe", "request-never-drained"),
        ("notify", "NoPoll", "read-before-landing"),
        ("notify", "EarlyReuse", "source-reused-early"),
        ("flag", "Relaxed", "read-before-landing"),
        ("flag", "EarlyValue", "read-before-landing"),
        ("batch", "NoCommit", "request-never-drained"),
        ("cores", "NoSyncAll", "read-before-landing"),
        ("cores", "NoLock", "unordered-accesses"),
        ("path", "NoEvent", "unordered-accesses"),
        ("path", "NoLast", "unordered-accesses"),
        ("ain", "NoWait", "read-before-landing"),
        ("ain", "LowWait", "read-before-landing"),
        ("ain", "NoBarrier", "read-before-landing"),
        ("ain", "NoFlush", "request-never-drained"),
        ("ain", "NoSignal", "aiv-endless-poll"),
        ("channel", "PastTheEnd", "aiv-invalid-operand"),
        ("channel", "NoInit", "kernel-error"),
        ("ain", "Self", "aiv-invalid-operand"),
    ],
)
def test_a_fault_is_found_at_its_lines(run, kernel, seed, code):
    result = run(kernel, seed)
    found = [blamed_by(fault) for fault in result.faults if fault.code == code]
    assert any(lines >= lines_of(seed) != set() for lines in found), result


def test_a_race_is_found_though_the_numbers_are_right(run):
    result = run("notify", "EarlyReuse", ranks=2)
    assert (result.verdict, result.printed.count("has 0 errors")) == ("race", 2)


def test_a_drain_of_what_nothing_has_committed_does_not_hang(run):
    fault = run("jetty", "NoCommit").faults[0]
    assert (fault.code, blamed_by(fault) >= lines_of("Uncommitted")) == ("aiv-queue-misuse", True)


def test_a_barrier_of_the_toolkit_orders_hosts(run):
    assert run("channel", "StreamBarrier").verdict == "ok"


@pytest.mark.parametrize(("kernel", "seed"), [("ain", "AnySignal"), ("channel", "Broadcast")])
def test_what_cannot_be_judged_is_unproved(run, kernel, seed):
    result = run(kernel, seed)
    ((line,), (clause,)) = lines_of(seed), result.unproved
    assert (result.verdict, line in clause) == ("unproved", True), result


def test_wrong_numbers_fail_the_program(run):
    assert [fault.code for fault in run("channel", "WrongNumber").faults] == ["nonzero-exit"]


def test_a_call_that_is_not_served_is_named(shell, tmp_path):
    source = tmp_path / "kernel.asc"
    source.write_text(
        '#include "ain/ain.h"\n'
        "__global__ __aicore__ void Kernel(void *window) { asc::get_peer_pointer(1, window, 0); }\n"
    )
    built = shell(*BISHENG, "-c", source, "-o", tmp_path / "kernel.o", status=1)
    assert "get_peer_pointer is not emulated" in built.stderr
