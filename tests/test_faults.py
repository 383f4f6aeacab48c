"""A fault names the user's line, the ranks and the evidence, and is told once."""

import json
import pickle
import re

import pytest

import hcclang
from hcclang import CHECK, CheckError, toJSON, toXML

MESH = """
from hcclang import *

def build(ranks):
    with HCCLANG("mesh", ReduceScatter(ranks)) as program:
        blocks = [chunkSlice(chunkInit(rank, "input"), ranks) for rank in range(ranks)]
        for owner in range(ranks):
            total, other = chunkInit(owner, "output"), (owner + 1) % ranks
            {first}
            {extra}
            for rank in range(ranks):
                if rank not in (owner, {skipped}):
                    chunkCopyReduce(blocks[rank][owner], total)
            {last}
    return program
"""
RIGHT = {
    "first": "chunkCopy(blocks[owner][owner], total)",
    "extra": "pass",
    "skipped": "None",
    "last": "pass",
}


@pytest.mark.parametrize("target", ["generic", "aicpu"])
@pytest.mark.parametrize(
    ("change", "line", "title", "evidence"),
    [
        (
            {"extra": "chunkCopyReduce(blocks[owner][owner], total)"},
            9,
            "counted more than once",
            "found input[0] of ranks 1-63 + 2 times input[0] of rank 0",
        ),
        ({"skipped": "other"}, 12, "lacks contributions", "found input[0] of ranks 0, 2-63"),
        (
            {"first": "chunkCopyReduce(blocks[owner][owner], total)"},
            8,
            "undefined data",
            "found input[0] of ranks 0-63 + undefined data",
        ),
        (
            {"extra": "chunkCopyReduce(blocks[other][other], total)"},
            9,
            "belongs elsewhere",
            "found input[0] of ranks 0-63 + input[1] of rank 1",
        ),
        (
            {"last": "chunkCopy(chunkSlice(total, 2)[0], chunkSlice(total, 2)[1])"},
            13,
            "belongs elsewhere",
            "found input[0][0..1/2] of ranks 0-63",
        ),
        (
            {"last": "chunkCopy(total, blocks[owner][owner])"},
            13,
            "input is changed",
            "expected input[0] of rank 0",
        ),
    ],
)
def test_wrong_results(write, change, line, title, evidence, target):
    path = write("mesh.py", MESH.format(**RIGHT | change))
    report = hcclang.check(path, ranks=64, target=target)
    (fault,) = report.faults
    assert (report.verdict, fault.ranks) == ("wrong-result", tuple(range(64)))
    assert fault.lines == (f"{path}:{line}",)
    assert title in fault.title
    assert fault.text.startswith("error[wrong-result]: ")
    assert evidence in fault.text
    assert path.read_text().splitlines()[line - 1].strip() in fault.text


@pytest.mark.parametrize(
    ("parts", "title"),
    [
        (0, "a block of an output is never written"),
        (1, "an output is only partly written"),
    ],
)
def test_what_is_left_unwritten_is_named_by_its_extent(parts, title):
    with hcclang.HCCLANG("gaps", hcclang.Gather(2)) as program:
        output = hcclang.chunkSlice(hcclang.chunkInit(0, "output"), 4)
        hcclang.chunkCopy(hcclang.chunkInit(0, "input"), output[:2])
        for nth in range(parts):
            half = hcclang.chunkSlice(hcclang.chunkInit(1, "input"), 2)[nth]
            hcclang.chunkCopy(half, output[2 + nth])
    assert [fault.title for fault in hcclang.check(program).faults] == [title]


def test_an_output_that_nothing_writes_is_laid_at_the_program():
    program = hcclang.HCCLANG("idle", hcclang.AllReduce(2))
    with pytest.raises(CheckError, match="never written") as raised:
        CHECK(program)
    assert raised.value.verdict == "wrong-result"
    assert 'program = hcclang.HCCLANG("idle"' in str(raised.value)
    assert pickle.loads(pickle.dumps(raised.value)).report == raised.value.report


@pytest.fixture
def ring(examples, tmp_path):
    hcclang.compile(examples / "allreduce_ring.py", tmp_path / "ring.xml", ranks=64)
    return (tmp_path / "ring.xml").read_text()


@pytest.mark.parametrize(
    ("pattern", "replacement", "verdict", "evidence"),
    [
        (r'<(wait|signal) \w+="\d+" flag="5"/>', "", "race", "one writes and the other reads"),
        (r'<(wait|signal) \w+="\d+" flag="ready"/>', "", "race", "before its rank has entered"),
        (r'<(wait|signal) \w+="\d+" flag="125"/>', "", "race", "after its rank has exited"),
        (r'<signal to="\d+" flag="5"/>', "", "deadlock", "no signal is left to come"),
        (r'(<signal .* flag="5"/>)\s*(<wait .*/>)', r"\2\1", "deadlock", "64 queues wait"),
        (r'<wait from="\d+" flag="5"/>', "", "lost-signal", "left set"),
        (r'flag="6"', 'flag="5"', "lost-signal", "set twice"),
        (r'dst="(\d+):input\[0\]"', r'dst="\1:input[1]"', "malformed", "runs out of its buffer"),
    ],
)
def test_a_fault_on_every_rank_of_a_saved_plan_is_told_once(
    ring, pattern, replacement, verdict, evidence
):
    edited = re.sub(pattern, replacement, ring)
    report = hcclang.check(edited)
    assert {fault.verdict for fault in report.faults} == {report.verdict} == {verdict}
    assert len({fault.title for fault in report.faults}) == len(report.faults) <= 2
    assert any(evidence in fault.text and len(fault.ranks) >= 63 for fault in report.faults), report
    file, line = report.faults[0].lines[0].split(":")
    assert file == "<text>"
    assert edited.splitlines()[int(line) - 1].strip() in str(report)
    assert len(str(report).splitlines()) < 40


def test_a_saved_plan_is_held_to_the_target_that_is_asked_for(ring):
    assert CHECK(ring).target == "generic"
    with pytest.raises(CheckError, match="may not address"):
        CHECK(ring, target="aicpu")


def test_a_wrong_program_is_written_only_on_request(write):
    path = write("mesh.py", MESH.format(**RIGHT | {"skipped": "other"}) + "build(3)\ndel build")
    for writer in (toXML, toJSON):
        with pytest.raises(CheckError):
            writer(path)
        assert hcclang.check(writer(path, check=False)).verdict == "wrong-result"
    assert json.loads(toJSON(path, check=False))["name"] == "mesh"


def test_a_fault_in_a_saved_plan_also_names_the_program_line(ring, write):
    for text in (ring, toJSON(ring)):
        path = write(
            "edited", text.replace("reduce piece", "copy piece").replace('"reduce"', '"copy"')
        )
        report = hcclang.check(path)
        assert report.faults[0].lines[0].startswith(f"{path}:")
        assert "allreduce_ring.py:14: copies" in str(report)


@pytest.mark.parametrize("collective", [hcclang.All2All, hcclang.All2AllV, hcclang.AllGather])
def test_a_quarter_of_a_billion_wrong_blocks_are_told_from_a_few(collective):
    report = hcclang.check(hcclang.HCCLANG("idle", collective(16_384)))
    assert [len(fault.ranks) for fault in report.faults] == [16_384]


def test_a_chain_inside_a_group_is_explained_without_the_compilers_scratch():
    with hcclang.HCCLANG("chain", hcclang.Broadcast(4, in_place=True)), hcclang.group():
        for rank in range(3):
            hcclang.chunkCopy(*(hcclang.chunkInit(r, "output") for r in (rank, rank + 1)))
        with pytest.raises(CheckError, match="not in the same group") as raised:
            CHECK()
    assert "'s scratch" not in str(raised.value)


@pytest.mark.parametrize("ranks", [2, 3, 8])
def test_a_copy_that_undoes_a_sum_is_blamed_first(write, ranks):
    source = """
from hcclang import *

def build(ranks):
    with HCCLANG("ring", AllReduce(ranks, in_place=True)) as program:
        parts = [chunkSlice(chunkInit(rank, "input"), ranks) for rank in range(ranks)]
        for lap in range(2):
            for step in range(ranks - 1):
                for rank in range(ranks):
                    src, dst = (parts[r % ranks][(rank - step) % ranks] for r in (rank, rank + 1))
                    if lap == 0:
                        chunkCopyReduce(src, dst)
                    else:
                        chunkCopy(src, dst)  # It starts one part too early.
    return program
"""
    fault = hcclang.check(write("ring.py", source), ranks=ranks).faults[0]
    assert fault.title == "an output lacks contributions"
    assert fault.lines[0].endswith("ring.py:13")
    assert "overwrites a sum of more contributions" in fault.text
