"""`hcclang emulate`, on a hand-written operator that lives beside HCCL, and on its variants that
each break one rule of the hardware."""

import pytest
from emulating import blamed, marked_in, shared_cache

from conftest import ROOT, needs_linux
from hcclang import emulate

pytestmark = needs_linux

RULES = ROOT / "tests" / "operators" / "rules"
JOB = ["sh", "-c", '"$ASCEND_HOME_PATH/opp/job" "$@"', "sh"]


def run(symbol, topology="950:3", **options):
    options = {"collective": "allreduce", "count": 250} | options
    return emulate(RULES, symbol=symbol, topology=topology, **options)


def job(symbol, steps, topology="950:3", **options):
    return emulate(RULES, command=[*JOB, symbol, *steps.split()], topology=topology, **options)


def marked(name):
    (line,) = marked_in(RULES, name)
    return line


def assert_clean(result):
    assert (result.verdict, result.warnings) == ("ok", ()), result


def assert_caught(result, verdict, mark, words):
    assert result.verdict == verdict, result
    assert marked(mark) in blamed(result), result
    assert words in result.text, result


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with shared_cache(tmp_path_factory) as patch:
        patch.delenv("HCCL_EXEC_TIMEOUT", raising=False)
        yield


@pytest.mark.parametrize("topology", ["950:2+1", "a2:2+1", "a3:4"])
def test_an_operator_that_keeps_the_rules_is_proved_on_each_chip(topology):
    result = run("HcclAllReduce", topology)
    assert_clean(result)
    assert [(call.library, call.call) for call in result.served] == [
        ("librules.so", 1),
        ("librules.so", 2),
    ]


def test_a_call_that_is_handed_on_has_no_time():
    result = run("HcclAllReduce", op="max")
    assert (result.verdict, result.time_us, result.numbers_checked) == ("ok", None, True), result
    assert "handed to the toolkit's own HcclAllReduce; no predicted time" in result.text


def test_a_job_gets_the_operator_unasked_and_shows_who_served_each_call(command):
    steps = ["gather", "sum", "sum", "max", "sum", "check"]
    found = command("emulate", RULES, "--ranks", 3, "--json", "--", *JOB, "HcclAllReduce", *steps)
    assert (found["verdict"], found["warnings"]) == ("ok", []), found
    assert [(call["function"], call["library"], call["call"]) for call in found["served"]] == [
        ("HcclAllGather", None, None),
        ("HcclAllReduce", "librules.so", 1),
        ("HcclAllReduce", "librules.so", 2),
        ("HcclAllReduce", None, None),
        ("HcclAllReduce", "librules.so", 3),
    ]
    assert [call["calls"] for call in found["results"]] == [[1, 2, 3]]


def test_a_call_may_be_made_from_two_libraries():
    result = job("TwoLibraries", "sum sum check")
    assert_clean(result)
    assert [call.calls for call in result.results] == [(1, 2)]
    assert "served by librules.so: TwoLibraries (calls 1, 2)" in result.text


@pytest.mark.parametrize("topology", ["950:3", "a2:3"])
def test_each_replay_of_a_graph_is_proved(topology):
    steps = "capture sum max end replay check replay replay sum check"
    result = job("HcclAllReduce", steps, topology)
    assert_clean(result)
    assert [number for call in result.results for number in call.calls] == [1, 2, 3, 4]
    assert [call.library for call in result.served] == ["librules.so", None] * 3 + ["librules.so"]


def test_a_capture_gives_the_runtimes_errors_and_follows_events():
    result = job("Right", "refusals")
    assert result.verdict == "ok", result


def test_a_thread_that_is_not_in_the_model_is_refused():
    assert job("NotInModel", "sum check")
    result = job("NotInModel", "capture sum end replay check")
    assert_caught(result, "malformed", "NotInModel", "rtStreamAddToModel")


def test_a_kernel_waits_for_a_communicator_that_is_held():
    assert_caught(run("KeepsLock", timeout=0.5), "hang", "KeepsLock", "call 2")
