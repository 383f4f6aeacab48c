"""`hcclang emulate`, on a hand-written operator whose seeded faults are marked in its source."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from emulating import blamed, marked_in, shared_cache

import hcclang
from conftest import ROOT, needs_linux
from hcclang import UsageError, emulate

pytestmark = needs_linux

SEEDED = ROOT / "tests" / "operators" / "seeded"
RANKS = 3
COUNTS = {"counts": [5, 0, 9], "output_displacements": [[20, 0, 3]] * RANKS}


def run(symbol, **options):
    defaults = {"collective": "allreduce", "ranks": RANKS, "count": 250}
    return emulate(SEEDED, symbol=symbol, **defaults | options)


def gather(symbol, **options):
    return run(symbol, collective="allgatherv", count=None, counts=COUNTS, **options)


def program(*words, **options):
    line = ["sh", "-c", '"$ASCEND_HOME_PATH/opp/program" "$@"', "sh", *map(str, words)]
    return emulate(SEEDED, command=line, **{"ranks": RANKS} | options)


def marked(name):
    (line,) = marked_in(SEEDED, name)
    return line


def descendants():
    """The living processes that carry this test's mark in their environment."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if f"MARK={os.getpid()}\0".encode() in (entry / "environ").read_bytes():
                found.append((entry / "cmdline").read_bytes())
        except OSError:
            continue
    return found


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with shared_cache(tmp_path_factory) as patch:
        patch.setenv("MARK", str(os.getpid()))
        before = sorted(SEEDED.rglob("*"))
        yield
        assert sorted(SEEDED.rglob("*")) == before


@pytest.fixture(autouse=True)
def leaves_no_process():
    yield
    assert descendants() == []


def test_a_right_operator_is_proved_run_and_timed_at_each_size(command):
    options = ["--collective", "allreduce", "--symbol", "Right", "--topology", "950:2+1"]
    found = command("emulate", SEEDED, *options, "--size", "4,300001", "--op", "max", "--json")
    assert (found["verdict"], found["numbers_checked"], found["unproved"]) == ("ok", True, [])
    small, large = found["results"]
    assert (small["bytes"], large["bytes"]) == (4, 300004)
    assert large["bound_us"] < large["time_us"] == found["time_us"]
    assert small["time_us"] < large["time_us"]
    # An offer, two fetches and three steps of the sum on each rank, of one call.
    assert large["transfers"] == RANKS * 6
    assert (large["same_bits"], large["rank_order"]) == (True, True)


@pytest.mark.parametrize(("symbol", "calls"), [("Tokens", 4), ("Banks", 4), ("Sliced", 2)])
def test_what_an_operator_may_keep_between_calls_is_no_fault(symbol, calls):
    result = run(symbol, dtype="int32")
    assert (result.verdict, result.warnings) == ("ok", ()), result
    assert len(result.results[0].calls) == calls


def test_an_operator_that_keeps_its_first_calls_buffer_is_wrong():
    result = run("KeptOutput")
    assert result.verdict == "wrong-result"
    assert "this is call 2" in result.text
    assert "but not with others" in result.text


def test_in_place_and_with_nothing_to_move():
    assert run("Right", in_place=True).results[0].in_place
    assert run("Right", count=0).results[0].bytes == 0


@pytest.mark.parametrize(
    ("symbol", "verdict", "words"),
    [
        ("MissingWait", "lost-signal", "records notify 0 of its channel to rank"),
        ("MissingJoin", "race", "HCCL buffer"),
        ("DoubleRecord", "lost-signal", "recorded twice"),
        ("ExtraRecord", "lost-signal", "is left set"),
        ("WrongOffset", "wrong-result", "2 times input bytes 0..1000 of rank 1"),
        ("ScratchReuse", "race", r"call 2, thread \d: copies bytes 0..1000 of rank \d's input"),
        ("BankReuse", "race", "call 3"),
        ("Deadlock", "deadlock", "waits for notify 2 of its channel"),
        ("ChangedInput", "wrong-result", "input is changed"),
        ("AlwaysSums", "wrong-result", "reduces fp32 by sum, but the call is for fp32 and min"),
        ("PastOutput", "malformed", "writes bytes 4..1004 of rank 0's output, which has 1000"),
        ("PastScratch", "malformed", "HcommReadOnThread is refused"),
    ],
)
def test_a_seeded_fault_is_caught_at_its_line(symbol, verdict, words):
    result = run(symbol, op="min")
    assert result.verdict == verdict, result
    assert marked(symbol) in blamed(result), result
    assert "// line: " in result.text
    assert re.search(words, result.text), result
    assert not re.search(r"\b(slot\d|queue \d|flag \d)", result.text), result


@pytest.mark.parametrize("symbol", ["Deadlock", "WrongOffset", "ScratchReuse", "PastScratch"])
def test_faults_are_caught_without_data_too(symbol):
    assert marked(symbol) in blamed(run(symbol, data=False))


def test_a_fault_between_calls_needs_two():
    alone, in_a_row = run("ScratchReuse", calls=1), run("ScratchReuse")
    assert (alone.verdict, in_a_row.verdict) == ("ok", "race")
    assert in_a_row.time_us == alone.time_us > 0
    assert "each call alone is right" in in_a_row.text


@pytest.mark.parametrize("symbol", ["MissingJoin", "ExtraRecord", "WrongOffset", "AlwaysSums"])
def test_a_faulty_operator_that_ran_to_its_end_has_a_time(symbol):
    result = run(symbol, op="min")
    (call,) = result.results
    assert (call.proved, call.engine, call.time_us) == (False, "aicpu", result.time_us), result
    assert re.search(rf"predicted [\d.]+ us on aicpu .*; {result.verdict}$", result.text, re.M)


def test_only_what_ran_to_its_end_has_a_time():
    assert run("Deadlock").time_us is None
    assert program("MissingJoin", 2, "threads", collective="allreduce").time_us > 0


def test_calls_must_round_alike():
    assert "another order than call 1" in run("Unsteady").faults[0].text
    assert run("Unsteady", dtype="int32")


def test_the_numbers_show_what_no_task_does():
    result = run("StrayStore")
    assert result.verdict == "wrong-result"
    assert "byte -1 of rank 1's output has changed" in result.text


@pytest.mark.parametrize(
    ("symbol", "verdict", "words"),
    [
        ("KernelCrash", "crash", "rank 1, call 1, kernel SeededKernel: dies of a segmentation"),
        ("HostCrash", "crash", "rank 1, call 1, the host: dies of an abort"),
        ("KernelHang", "hang", "rank 1, call 1, kernel SeededKernel"),
        ("HostHang", "hang", "rank 1, call 1, the host"),
        ("KernelError", "failed", "rank 1, call 1, kernel SeededKernel: returns 1"),
    ],
)
def test_code_that_goes_astray_is_named_with_its_rank_and_call(symbol, verdict, words):
    result = run(symbol, timeout=1 if verdict == "hang" else 20)
    assert (result.verdict, result.faults[0].ranks) == (verdict, (1,)), result
    assert result.faults[0].lines[0] == marked(symbol), result
    assert words in result.text


def test_code_that_enqueues_without_end_is_stopped():
    result = run("Flood", data=False)
    assert (result.verdict, result.faults[0].ranks) == ("hang", (1,)), result


def test_an_operator_that_gives_up():
    result = run("HostError")
    assert "HCCL_E_NOT_SUPPORT" in result.faults[0].title, result
    assert "this rank has had enough" in result.printed
    assert "exits with status 7" in run("HostExit").faults[0].title


def test_no_data_takes_no_memory():
    result = run("Right", count=None, size="64MiB", data=False)
    assert (result.verdict, result.numbers_checked) == ("ok", False)
    with pytest.raises(UsageError, match="--no-data"):
        run("Right", count=None, size="1T")


def test_a_saved_recording_has_the_same_proof_and_time(tmp_path):
    for name, record, symbol in [("plan.xml", run, "Right"), ("plan.json", gather, "GatherV")]:
        result = record(symbol, output=tmp_path / name)
        assert result, result
        assert hcclang.check(tmp_path / name)
        assert hcclang.simulate(tmp_path / name)
        (again,) = hcclang.predict(tmp_path / name, topology=f"950:{RANKS}", size=1000).results
        assert again.time_us == result.time_us
    moved = (tmp_path / name).read_text().replace("20 0 3", "20 0 4", 1)
    assert hcclang.check(moved).verdict == "wrong-result"


@pytest.mark.parametrize("data", [True, False])
@pytest.mark.parametrize(
    "symbol", ["KernelCopy", "KernelStore", "PeerLoad", "HostRoundTrip", "HostFill", "HostCopyLast"]
)
def test_data_that_no_task_moves_leaves_the_output_unproved(symbol, data):
    result = run(symbol, data=data)
    assert (result.verdict, bool(result), result.faults) == ("unproved", False, ()), result
    assert marked(symbol).rpartition("/")[2] in result.unproved[0]
    assert result.numbers_checked == data
    assert (result.results[0].proved, result.time_us > 0) == (False, True)


@pytest.mark.parametrize("symbol", ["KernelCopy", "HostFill", "HostCopyLast"])
def test_so_it_does_under_a_program(symbol):
    result = program(symbol, 2, "threads", collective="allreduce")
    assert (result.verdict, result.time_us > 0) == ("unproved", True), result


def test_a_program_whose_call_passes_for_a_smaller_one_is_not_ok():
    options = {"collective": "allreduce", "data": False}
    assert program("DroppedTail", 2, "threads", **options).verdict == "unproved"
    assert program("DroppedTail", 2, "threads", size=1000, **options).verdict == "wrong-result"


def test_such_data_is_still_judged_by_its_numbers():
    short = run("ShortKernelCopy")
    assert (short.verdict, blamed(short)[0]) == ("wrong-result", marked("KernelCopy")), short
    assert "element 249 of block 0" in short.text
    assert run("HostFill", dtype="int32").verdict == "wrong-result"


def test_a_kernel_may_access_memory_that_carries_no_data():
    assert run("Steering").verdict == "ok"


@pytest.mark.parametrize("in_place", [False, True])
def test_an_unproved_call_is_saved_with_no_claim_and_keeps_its_time(tmp_path, in_place):
    result = run("KernelCopy", output=tmp_path / "plan.xml", in_place=in_place)
    (again,) = hcclang.predict(tmp_path / "plan.xml", topology=f"950:{RANKS}", size=1000).results
    assert again.time_us == result.time_us
    assert hcclang.check(tmp_path / "plan.xml").verdict == result.verdict == "unproved"


def test_outputs_that_nothing_specifies_are_unproved(tmp_path):
    run("KernelCopy", output=tmp_path / "open.xml")
    result = run("Right", collective=str(tmp_path / "open.xml"))
    assert (result.verdict, result.faults) == ("unproved", ()), result
    assert "3 output blocks" in result.unproved[0]


def test_without_a_size_other_roots_are_tried():
    options = {"collective": "broadcast", "dtype": "fp32"}
    assert run("FromRankZero", **options)
    result = run("FromRankZero", count=None, **options)
    assert (result.verdict, result.covered[-1].root) == ("wrong-result", 1), result


def test_without_a_size_a_call_that_outgrows_the_hccl_buffer_is_tried():
    result = run("Right", count=None, dtype="fp32")
    assert (result.verdict, result.covered[-1].data) == ("malformed", False), result
    assert result.covered[-1].bytes > 400 << 20
    assert [case.outcome for case in result.covered if case.op == "prod"] == ["refused"]
    assert "its kernel then fails" in result.warnings[0]
    assert result.time_us == run("Right", count=None, size="1M").time_us


def test_uneven_blocks():
    assert gather("GatherV", in_place=True)
    assert "runs out of its buffer" in gather("GatherVPastBlock").text
    gaps = {"counts": [5, 1, 9], "output_displacements": [[0, 8, 10]] * RANKS}
    result = run("GatherVPastBlock", collective="allgatherv", count=None, counts=gaps)
    assert "a gap between" in result.text
    assert blamed(result)[0] == marked("GatherVPastBlock")


@pytest.mark.parametrize("ranks_as", ["threads", "processes"])
def test_a_program_has_its_calls_found_and_named(ranks_as):
    result = program("Right", 3, ranks_as)
    (call,) = result.results
    assert (call.calls, call.collective, call.bytes) == ((1, 2, 3), "allreduce", 1000), result
    assert result.time_us == run("Right").time_us
    assert "rank 2 has 3" in result.printed


def test_other_shapes_of_call_in_a_program():
    (sliced,) = program("Sliced", 2, "threads").results
    assert (sliced.calls, sliced.bytes) == ((1, 2), 1000)
    assert [call.collective for call in program("GatherV", 1, "threads").results] == ["allgatherv"]
    assert program("Right", 1, "threads", ranks=8).time_us > 0
    tokens = program("Tokens", 3, "threads")
    assert (tokens.verdict, tokens.warnings) == ("ok", ()), tokens


def test_kernels_on_two_streams_need_an_order_to_share_a_thread():
    # Its calls start on notifies of their own, so that only their order on the thread is open.
    assert program("TwoStarts", 2, "threads", 3, "ordered")
    result = program("TwoStarts", 2, "threads", 3, "unordered")
    assert result.verdict == "race", result
    assert "launches a kernel that adds tasks to a thread" in result.text


def test_a_program_is_told_what_is_not_proved():
    served, unknown = program("HcclAllReduce", 1, "threads"), program("WrongOffset", 2, "threads")
    assert (served.verdict, unknown.verdict) == ("unproved", "unproved")
    assert "HcclAllReduce, which the toolkit" in served.unproved[0]
    assert "no built-in collective" in unknown.unproved[0]
    assert unknown.time_us > 0
    once = program("ScratchReuse", 1, "threads")
    assert (once.verdict, once.unproved) == ("ok", ())
    assert "not covered: calls that follow one another" in once.text


@pytest.mark.parametrize(
    ("symbol", "verdict"),
    [
        ("ScratchReuse", "race"),
        ("Deadlock", "deadlock"),
        ("WrongOffset", "wrong-result"),
        ("KernelCrash", "crash"),
    ],
)
def test_a_fault_under_a_program_is_caught_at_its_line(symbol, verdict):
    result = program(symbol, 2, "threads", collective="allreduce")
    assert result.verdict == verdict, result
    assert marked(symbol) in blamed(result), result


def test_commands_that_are_no_test_programs(command):
    assert "nothing to judge" in command("emulate", "--", "true", status=2)
    assert "cannot run it" in command("emulate", "--", "./absent", status=2)
    assert command("emulate", "--json", "--", "false", status=1)["verdict"] == "failed"
    assert "hang" in command("emulate", "--timeout", 0.3, "--", "sh", "-c", "sleep 99", status=1)


def test_being_terminated_leaves_no_process():
    line = [sys.executable, "-m", "hcclang", "emulate", SEEDED, "--collective", "allreduce"]
    with subprocess.Popen([*line, "--symbol", "HostHang", "--ranks", "2"]) as started:
        while len(descendants()) < 3 and started.poll() is None:
            time.sleep(0.02)
        started.terminate()
    assert started.returncode == 128 + signal.SIGTERM


@pytest.fixture
def tiny(tmp_path, write):
    """A project in the layout of HCCL's examples, for one rank, that counts its builds."""
    (tmp_path / "tiny").mkdir()
    write(
        "tiny/CMakeLists.txt",
        f"""
        find_package(ASC REQUIRED)
        project(tiny LANGUAGES CXX ASC)
        add_library(tiny SHARED)
        target_sources(tiny PRIVATE tiny.cc)
        target_include_directories(tiny PRIVATE . ${{ASCEND_CANN_PACKAGE_PATH}}/include)
        file(APPEND "{tmp_path}/builds" x)
        """,
    )
    return lambda body: (
        write(
            "tiny/tiny.cc",
            f"""
        #include <acl/acl.h>
        extern "C" int HcclAllGatherCustom(void *in, void *out, size_t n, int, void *, void *stream)
        {{
            {body}
        }}
        static void *sent;
        extern "C" int HcclSend(void *in) {{ sent = in; return 0; }}
        extern "C" int HcclRecv(void *out, size_t n, int, int, void *, void *stream)
        {{
            return HcclAllGatherCustom(sent, out, n, 0, nullptr, stream);
        }}
        """,
        ).parent
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"version": 3}', "version 3 is unknown"),
        ('{"version": 1, "entries": [{"collective": "allreduce"}]}', "it lacks 'ranks'"),
        ('{"version": 1, "entries": [', "hcclang.json: not as .* line 1"),
        ('\ufeff{"version": 1, "entries": [{"collective": "AllReduce", "ranks": "0"}]}', "not 0"),
    ],
)
def test_a_generated_projects_list_of_calls_is_read_with_care(tmp_path, write, text, words):
    write("hcclang.json", text)
    with pytest.raises(UsageError, match=words):
        emulate(tmp_path)


def test_a_project_is_built_when_it_has_changed_and_only_then(tiny, command, tmp_path, monkeypatch):
    monkeypatch.setenv("MAKEFLAGS", "-i")
    project = tiny("return aclrtMemcpyAsync(out, 4 * n, in, 4 * n, ACL_MEMCPY_DEFAULT, stream);")
    assert emulate(project, ranks=1, collective="allgather", count=9)
    assert emulate(project, ranks=1, collective="sendrecv", pairs="0-0", count=9)
    assert (tmp_path / "builds").read_text() == "x"
    tiny("return oops;")
    assert re.search(r"tiny/tiny.cc:4:\d+: error: .oops", command("emulate", project, status=2))
    tiny('extern int HcclNovelty() asm("HcclNovelty"); return HcclNovelty();')
    with pytest.raises(UsageError, match="not implement HcclNovelty"):
        emulate(project, ranks=1, collective="allgather")
    assert len([*project.iterdir()]) == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"symbol": "Rite"}, "does not export Rite; it exports .*Right"),
        ({"symbol": None, "collective": None}, "give --collective"),
        ({"collective": "allredcue"}, "unknown collective"),
        ({"size": "1K"}, "only one of"),
        ({"root": 1}, "--root does not suit"),
        ({"ranks": 0}, "from 1 to"),
        ({"topology": "950:8"}, "has 8 ranks"),
        ({"output": "plan.txt"}, "must end in"),
        ({"output": "absent/plan.xml", "symbol": "Rite"}, "cannot write"),
        ({"count": None, "counts": [1, 2, 3]}, "V variants"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(UsageError, match=words):
        run(options.pop("symbol", "Right"), **options)
