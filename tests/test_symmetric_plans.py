"""Symmetric Plans in files, Bundles and operators. The operators' results are judged by NumPy."""

import random
import re

import generated
import pytest
from generated import awkward_calls

import hcclang
from conftest import ROOT
from hcclang import bundle, check, emulate, generate

toolkit, run, operator = generated.toolkit, generated.run, generated.operator

# Between them: several orbits and axes, slots that turn, reversed slices, and both placements.
SAMPLES = sorted((ROOT / "tests/operators/symmetric").glob("*.xml"))
FORMS = {
    "allreduce": "AllReduce",
    "allgather": "AllGather",
    "reducescatter": "ReduceScatter",
    "all2all": "AlltoAll",
}


@pytest.mark.parametrize("suffix", ["xml", "json"])
def test_a_ring_of_4096_ranks_is_a_short_file(suffix, tmp_path):
    path = tmp_path / f"ring.{suffix}"
    made = hcclang.compile("allreduce/ring", path, ranks=4096, target="aicpu")
    assert len(path.read_text().splitlines()) < 300
    assert (check(path).verdict, check(path).transfers) == ("ok", made.transfers)


def test_a_fault_in_an_edited_file_names_its_line_and_all_ranks(tmp_path):
    path = tmp_path / "ring.xml"
    hcclang.compile("allreduce/ring", path, ranks=4096, in_place=True)
    lines = path.read_text().splitlines()
    edited = next(nth for nth, line in enumerate(lines) if "<reduce" in line)
    lines.insert(edited, lines[edited])
    path.write_text("\n".join(line for line in lines if "<repeat" not in line))
    report = check(path)
    assert report.verdict != "ok"
    assert re.search(r"ring\.xml:\d+", str(report)) and "ranks 0-4095" in str(report)


def test_an_operator_for_4096_ranks_has_the_rows_of_one(tmp_path):
    bundle("allgather/ring", tmp_path / "b.json", ranks=4096, target="aicpu")
    assert (tmp_path / "b.json").stat().st_size < 30_000
    generate(tmp_path / "b.json", tmp_path / "project")
    source = (tmp_path / "project/op_host/all_gather.cc").read_text()
    assert "{AXIS, 1, 4096, 4096}" in source
    assert set(re.findall(r"\{RANKS, (\d+, \d+)", source)) == {"0, 1"}


def test_each_rank_shifts_the_steps_of_its_representative(operator, tmp_path):
    rng, calls = random.Random(0), []
    for sample in SAMPLES:
        kind, ranks = sample.stem.split("-")
        calls += awkward_calls(rng, FORMS[kind], int(ranks), counts=(1, 1009, 50_003))
    bundle(SAMPLES, tmp_path / "all.json")
    assert (tmp_path / "all.json").read_text().count('"symmetry"') == len(SAMPLES)
    operator(tmp_path / "all.json")(calls)


def test_the_recording_of_a_symmetric_operator_is_proved(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    source = ROOT / "examples/allreduce_two_level_symmetric.py"
    generate(source, tmp_path / "project", topology="950:2x8")
    assert "{AXIS, 8, 2, 16}" in (tmp_path / "project/op_host/all_reduce.cc").read_text()
    result = emulate(tmp_path / "project", count=1009)
    assert (result.verdict, result.numbers_checked) == ("ok", True)
