"""The `tune` verb, and what the other verbs make of its Bundle."""

import pytest

import hcclang
from conftest import needs_linux
from hcclang import CheckError, UsageError, tune

SWAP = """
from hcclang import *

def build(ranks, forget=False):
    with HCCLANG("swap", AllGather(ranks)) as program:
        for rank in range(ranks - forget):
            for peer in range(ranks):
                block = chunkSlice(chunkInit(peer, "output"), ranks)[rank]
                chunkCopy(chunkInit(rank, "input"), block)
    return program
"""


def test_one_bundle_serves_every_cluster_at_the_times_shown(command, tmp_path):
    clusters = ["--topology", "950:2x2", "--topology", "950:3x1"]
    found = command("tune", "ReduceScatter", "--target", "ccu", *clusters, "-o", "t.json", "--json")
    assert {entry["topology"] for entry in found["entries"]} == {"950:2x2", "950:3x1"}
    assert any(entry["origin"] == "synthesis" for entry in found["entries"])
    for row in found["results"]:
        again = hcclang.predict(tmp_path / "t.json", topology=row["topology"], size=row["size"])
        assert again.results[0].time_us == pytest.approx(row["time_us"])
        assert row["bound_us"] <= row["time_us"] <= row["hccl_us"]
    assert "HcclReduceScatter, for target ccu" in command("generate", "t.json", "-o", "project")


def test_every_root_is_tuned_unless_one_is_named(tmp_path):
    options = {"topology": "950:2+1", "size": "1K,1M", "synthesis": False}
    assert {one.root for one in tune("reduce", (), tmp_path / "t.json", **options).entries} == {
        *range(3)
    }
    assert hcclang.check(tmp_path / "t.json", root=2)
    assert {one.root for one in tune("reduce", root=1, **options).entries} == {1}


def test_a_source_of_any_form_competes_and_keeps_a_tie(write, tmp_path):
    script = write("swap.py", SWAP)
    options = {"topology": ["950:2", "950:3"], "size": "1M", "synthesis": False}
    options["target"] = "generic"
    assert [one.name for one in tune("allgather", script, **options).entries] == [str(script)] * 2
    hcclang.compile(script, tmp_path / "swap.xml", ranks=3)
    found = tune("allgather", tmp_path / "swap.xml", **options)
    assert [one.origin for one in found.entries] == ["library", "source"]


def test_a_wrong_source_is_an_error_and_one_without_a_path_a_warning(write, command, tmp_path):
    script = write("swap.py", SWAP)
    with pytest.raises(CheckError):
        tune("allgather", script, tmp_path / "t.json", ranks=3, settings={"forget": True})
    assert not (tmp_path / "t.json").exists()
    line = ["tune", "allgather", "swap.py", "--topology", "950:3", "--down", "0-1", "--size", "1M"]
    assert "warning: left out on 950:3 with 0-1 down" in (text := command(*line))
    assert "swap.py" in text.partition("\n\n")[0]


def test_each_state_of_a_cluster_is_tuned_and_named(write):
    script = write("swap.py", SWAP)
    states = [hcclang.Topology.load("950:2x2", down=links) for links in (None, "0-1")]
    assert [state.down for state in states] == [[], ["0-1"]]
    found = tune("allgather", script, topology=states, size="64M", synthesis=False)
    assert [one.down for one in found.results] == [(), ("0-1",)]
    assert "allgather on 950:2x2 with 0-1 down, for" in found.text
    for state, row in zip(states, found.results, strict=True):
        (own,) = hcclang.predict(script, topology=state, size="64M", target=found.target).results
        assert row.sources_us == {str(script): pytest.approx(own.time_us)}
        assert f"{own.time_us:,.1f}" in found.text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"collective": "allsort"}, "unknown collective"),
        ({"ranks": None}, "give --topology"),
        ({"topology": ["950:2", "950:2"]}, "given twice"),
        ({"output": "t.xml"}, "must end in .json"),
        ({"output": "nowhere/t.json"}, "no such directory"),
        ({"sources": "allgather/ring"}, "serves none of the calls"),
        ({"collective": "reduce", "root": 2}, "root=2 is not one of"),
        ({"size": range(1, 300)}, "too many"),
        ({"budget": "soon"}, "is not a time"),
        ({"target": "gpu"}, "target"),
        ({"topology": hcclang.Topology.load("950:2", down="0-1")}, "cut in two"),
    ],
)
def test_bad_usage_names_its_cause(options, cause):
    with pytest.raises(UsageError, match=cause):
        tune(**{"collective": "allreduce", "ranks": 2} | options)


@needs_linux
def test_a_measured_bundle_runs(tmp_path):
    found = tune("allreduce", (), tmp_path / "t.json", ranks=2, size="1K", measure=True, budget=0)
    assert found.measured
    assert "measured on this host" in found.text
    assert hcclang.bench(tmp_path / "t.json", size="100").results[0].wrong == 0
    with pytest.raises(UsageError, match="can be measured"):
        tune("allreduce", ranks=2, target="ccu", measure=True)


def test_a_saved_plan_that_is_compiled_anew_says_so(tmp_path):
    hcclang.compile("allgather/ring", saved := tmp_path / "ring.xml", ranks=3, target="aicpu")
    for target, is_anew in [("aicpu", False), ("ccu", True)]:
        found = tune("allgather", saved, ranks=3, target=target, size="1M", synthesis=False)
        assert any("ring.xml is compiled anew" in line for line in found.warnings) == is_anew
