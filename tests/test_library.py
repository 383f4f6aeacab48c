"""The library, by name and as patterns inside a program."""

import numpy as np
import pytest

import hcclang
from hcclang import CHECK, HCCLANG, Topology, UsageError, algorithms, chunkInit, group, simulate


def test_list(command):
    names = [entry["name"] for entry in command("list", "--json")["algorithms"]]
    assert {"allreduce/ring", "allgather/mesh", "allreduce/hccl", "all2allv/hccl"} <= set(names)
    assert {entry.collective for entry in hcclang.list("Reduce_Scatter")} == {"reducescatter"}
    assert "use one of" in command("list", "scan", status=2)


@pytest.mark.parametrize("topology", ["950:2x4", "950:4+3", "a2:3x2"])
def test_every_name_is_a_source(topology):
    cluster = Topology.load(topology)
    for entry in hcclang.list():
        root = 1 if entry.collective in ("scatter", "gather", "broadcast", "reduce") else None
        result = simulate(entry.name, topology=cluster, target="aicpu", root=root)
        assert result.verdict == "ok", result


def test_a_name_needs_ranks_and_must_exist(command):
    assert command("check", "AllToAll/Pairwise", "--ranks", 5, "--json")["ranks"] == 5
    assert "--ranks N or --topology" in command("check", "allreduce/ring", status=2)
    assert "ring, nhr" in command("check", "allreduce/rnig", "--ranks", 4, status=2)
    assert 'line="allreduce/ring:1"' in hcclang.toXML("allreduce/ring", topology="950:2")


@pytest.mark.parametrize("topology", ["950:2x8", "950:8+4", "a2:4x8", "a3:2x16"])
def test_the_two_level_example(examples, topology):
    for target in ("generic", "aicpu"):
        result = simulate(examples / "allreduce_two_level.py", topology=topology, target=target)
        assert result.verdict == "ok"


def test_a_program_that_finds_no_groups_says_why(command, examples):
    two_level = examples / "allreduce_two_level.py"
    assert "give it with --topology" in command("check", two_level, "--ranks", 8, status=2)
    shown = command("check", two_level, "--topology", "950:8+3", status=2)
    assert "allreduce_two_level.py:8: no match" in shown


@pytest.mark.parametrize("family", ["mesh", "ring", "nhr"])
def test_a_root_is_a_rank_and_members_come_in_any_order(family):
    with HCCLANG("there and back", hcclang.AllReduce(5, in_place=True)) as program:
        chunks = [chunkInit(rank, "input") for rank in (3, 0, 4, 1, 2)]
        algorithms.reduce(chunks, family, root=4)
        parts = algorithms.scatter(iter(chunks), family, root=4)
        assert [part.rank for part in parts] == [3, 0, 4, 1, 2]
        algorithms.gather(chunks, family, root=1)
        algorithms.broadcast(chunks, family, root=1)
        for _ in range(2):
            algorithms.all2all(chunks, "pairwise")
    inputs = np.arange(35).reshape(5, 7)
    assert simulate(program, inputs=inputs).outputs[2].tolist() == inputs.sum(axis=0).tolist()


def test_a_fault_in_a_pattern_is_laid_at_the_users_line():
    with HCCLANG("twice", hcclang.AllReduce(3, in_place=True)):
        chunks = [chunkInit(rank, "input") for rank in range(3)]
        algorithms.all_reduce(chunks, "ring")
        algorithms.all_reduce(chunks[:2], "mesh")
        with pytest.raises(hcclang.CheckError, match=r'all_reduce\(chunks\[:2\], "mesh"\)'):
            CHECK()


def test_misuse_of_a_pattern_leaves_the_program_as_it_was():
    with HCCLANG("misused", hcclang.AllReduce(2, in_place=True)):
        chunks = [chunkInit(rank, "input") for rank in range(2)]
        algorithms.all_reduce(chunks, "mesh")
        with pytest.raises(UsageError, match="root=7"):
            algorithms.broadcast(chunks, "ring", root=7)
        with pytest.raises(UsageError, match="ring"):
            algorithms.all_reduce(chunks, "rnig")
        with pytest.raises(UsageError, match="group"), group():
            algorithms.all_reduce(chunks, "ring")
        assert CHECK().verdict == "ok"
    with pytest.raises(UsageError, match="all_reduce was called outside"):
        algorithms.all_reduce(chunks, "ring")
