"""`hcclang emulate` with no size, on a copy of the CCU example that has a choice of flaws."""

import shutil
import subprocess
import sys

import pytest
from emulating import shared_cache

import hcclang
from conftest import ROOT, needs_linux
from hcclang import emulate

pytestmark = needs_linux

EXAMPLE = ROOT / "examples" / "pull_ccu"
CLUSTER = "950:2x1"
CHANGES = {
    "#include <vector>": """#include <cstdlib>
#include <cstring>
#include <vector>
static bool Has(const char *flaw) { return std::strstr(std::getenv("FLAW"), flaw); }
static int reduced;""",
    "HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, moved": "HcclDataType(reduced), HCCL_REDUCE_SUM, moved",
    "type != HCCL_DATA_TYPE_FP32 || op != HCCL_REDUCE_SUM || count > MAX_BYTES / sizeof(float)": """
        reduced = Has("first-type") || Has("int32-only") ? type : HCCL_DATA_TYPE_FP32,
        (type != (Has("int32-only") ? HCCL_DATA_TYPE_INT32 : HCCL_DATA_TYPE_FP32) &&
         !Has("any-type") &&
         !(Has("first-type") && (type == HCCL_DATA_TYPE_INT32 || type == HCCL_DATA_TYPE_INT64))) ||
        (op != HCCL_REDUCE_SUM && !Has("any-op")) ||
        (count > MAX_BYTES / sizeof(float) && !Has("any-size"))""",
    "    void *context;\n": """
    if (Has("lone-refusal") && count == 3 && rank == 1) return HCCL_E_NOT_SUPPORT;
    if (Has("aligned") && count % 8) return HCCL_E_PARA;
    if (Has("full-piece") && count > 1 << 18 && count % (1 << 18) == 0) count -= 1 << 18;
    if (Has("in-place") && output == (float *)input + rank * count) return HCCL_SUCCESS;
    void *context;\n""",
    "bytes = count * sizeof(float);": 'bytes = count * sizeof(float) & (Has("tail") ? ~511 : ~0);',
}


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with shared_cache(tmp_path_factory):
        yield


@pytest.fixture(scope="module")
def flawed(tmp_path_factory):
    project = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("flawed") / "pull")
    text = (project / "reduce_scatter.cc").read_text()
    for old, new in CHANGES.items():
        assert text.count(old) == 1
        text = text.replace(old, new)
    (project / "reduce_scatter.cc").write_text(text)
    return project


@pytest.fixture
def run(flawed, monkeypatch):
    def run(flaw, **options):
        monkeypatch.setenv("FLAW", flaw)
        return emulate(flawed, topology=CLUSTER, **options)

    return run


def limited(limit, *arguments):
    line = ["sh", "-c", f'ulimit -v {limit >> 10}; exec "$@"', "sh", sys.executable, "-m"]
    line += ["hcclang", "emulate", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=300)


def test_a_right_operator_is_ok_and_the_verdict_says_for_what(command):
    found = command("emulate", EXAMPLE, "--topology", CLUSTER, "--json")
    assert (found["verdict"], found["unproved"], found["warnings"]) == ("ok", [], [])
    (usual,) = found["results"]
    assert (usual["bytes"], usual["time_us"]) == (1 << 20, found["time_us"])
    right = [case for case in found["covered"] if case["outcome"] == "ok"]
    assert {(case["dtype"], case["op"]) for case in right} == {("fp32", "sum")}
    assert {0, 1, 1009} < {case["count"] for case in right}
    assert any(case["in_place"] for case in right)
    assert max(case["bytes"] for case in right) > 400 << 20
    assert len({(case["dtype"], case["op"]) for case in found["covered"]}) == 12 * 4
    assert {case["outcome"] for case in found["covered"]} == {"ok", "refused"}


@pytest.mark.parametrize(
    ("flaw", "given", "verdict", "culprit"),
    [
        ("tail any-type any-op", {}, "wrong-result", "--count 1009 --dtype fp32 --op sum"),
        ("tail aligned", {}, "wrong-result", "--count 296 "),
        ("full-piece", {}, "wrong-result", "--count 524288 "),
        ("any-op", {}, "wrong-result", "--op prod"),
        ("any-type", {}, "wrong-result", "--dtype int32"),
        ("any-size", {"dtype": "fp32", "op": "sum"}, "malformed", "--no-data"),
        ("lone-refusal", {}, "failed", "--count 3 "),
    ],
)
def test_a_flaw_that_the_usual_call_hides_is_found_and_can_be_repeated(
    run, flawed, command, flaw, given, verdict, culprit
):
    assert run(flaw, size="1M").verdict == "ok"
    result = run(flaw, **given)
    options = result.covered[-1].options
    assert (result.verdict, culprit in options) == (verdict, True), result
    assert options in result.faults[0].text
    again = command("emulate", flawed, "--topology", CLUSTER, *options.split(), "--json", status=1)
    assert again["verdict"] == verdict


def test_the_saved_plan_is_that_of_the_call_at_fault(run, tmp_path):
    result = run("tail", output=tmp_path / "plan.xml")
    assert hcclang.check(tmp_path / "plan.xml").verdict == result.verdict == "wrong-result"


def test_what_is_given_is_not_varied(run):
    result = run("any-type any-op", dtype="fp32", op="sum")
    assert result.verdict == "ok", result
    assert "covered: fp32 by sum; out of place and in place" in result.text


def test_a_fault_in_place_is_told_and_not_covered(run):
    result = run("in-place", dtype="fp32", op="sum")
    assert (result.verdict, "must not be called in place" in result.warnings[0]) == ("ok", True)
    assert "covered: fp32 by sum; out of place\n" in result.text


def test_an_operator_that_keeps_its_first_calls_type_is_wrong(run):
    result = run("first-type", op="sum")
    assert (result.verdict, result.covered[-1].after) == ("wrong-result", "fp32 by sum"), result
    # The toolkit refuses this one, and the operator passes that on.
    assert [case.outcome for case in result.covered if case.dtype == "int64"] == ["refused"]


def test_an_operator_that_refuses_the_usual_call_is_judged_by_one_that_it_accepts(run):
    result = run("int32-only", op="sum")
    assert (result.verdict, result.time_us > 0) == ("ok", True), result
    assert {case.dtype for case in result.covered if case.outcome == "ok"} == {"int32"}
    assert run("int32-only", dtype="fp32", op="sum").verdict == "failed"


def test_it_runs_in_little_address_space_and_says_when_that_is_too_little():
    options = [EXAMPLE, "--topology", "950:2x8"]
    assert emulate(EXAMPLE, topology=CLUSTER, count=1)
    for more in (["--size", "1M"], ["--size", "4G", "--no-data"]):
        done = limited(600 << 20, *options, *more)
        assert (done.returncode, done.stdout[:3]) == (0, "ok:"), done.stdout + done.stderr
    # The buffers do not fit; or they do, but not with the part of the peer's that a rank reads.
    for size in ("640M", "330M"):
        done = limited(600 << 20, EXAMPLE, "--topology", CLUSTER, "--size", size)
        assert (done.returncode, "ulimit -v" in done.stderr) == (2, True), done.stdout + done.stderr


def test_a_project_for_a_collective_of_ones_own_gets_the_verdict_of_its_source(examples, tmp_path):
    source, partly = examples / "custom_scan.py", tmp_path / "partly.xml"
    hcclang.generate(source, tmp_path / "scan", ranks=2)
    assert emulate(tmp_path / "scan", collective=str(source), size="1K").verdict == "ok"
    hcclang.compile(source, partly, ranks=2)
    partly.write_text(partly.read_text().replace('combines="0:input[0]"', "", 1))
    assert emulate(tmp_path / "scan", collective=str(partly), size="1K").verdict == "unproved"
