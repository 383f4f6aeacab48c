"""What the verbs make of a Plan whose atomic reductions are unordered."""

import pytest

import hcclang
from conftest import ROOT, needs_linux

SAMPLE = ROOT / "crates/formats/tests/formats/samples/atomic-v3.xml"


def test_the_proof_says_that_the_bits_may_vary(command):
    report = command("check", SAMPLE, "--json")
    keys = ["verdict", "same_bits", "rank_order", "repeatable"]
    assert [report[key] for key in keys] == ["ok", False, False, False]
    assert "bits may vary" in command("check", SAMPLE)
    assert hcclang.check("reduce/mesh", ranks=3).repeatable


@pytest.mark.parametrize(
    ("old", "new", "verdict", "words"),
    [
        (' atomic="true"', "", "race", "rank 2"),
        ('"aiv-recorded"', '"cpu-window"', "malformed", "the target has no atomic reductions"),
        ("<reduce", "<copy", "malformed", "an atomic transfer is not a reduction"),
    ],
)
def test_only_two_atomic_reductions_need_no_order(write, old, new, verdict, words):
    report = hcclang.check(write("plan.xml", SAMPLE.read_text().replace(old, new, 1)))
    assert report.verdict == verdict
    assert words in str(report)


def test_simulate_and_generate_take_one_order(command):
    assert "agrees with the reference" in command("simulate", SAMPLE)
    command("generate", SAMPLE, "--target", "aicpu", "-o", "project")


@needs_linux
def test_processes_refuse_it(command):
    assert "unordered atomic reductions" in command("bench", SAMPLE, "--size", "4K", status=2)
