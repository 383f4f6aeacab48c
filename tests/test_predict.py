"""Predicted times, through `predict` and the command."""

import json

import pytest

import hcclang
from hcclang import CheckError, Topology, UsageError, predict

MIB = 2**20


def time_of(source, topology, size, target="generic", **options):
    """By default on the ideal engine, which is what the closed forms describe."""
    (result,) = predict(source, topology=topology, size=size, target=target, **options).results
    return result.time_us


def test_several_sources_and_sizes_give_one_ranked_table(command, examples):
    line = ["predict", "allreduce/ring", examples / "allreduce_two_level.py", "allreduce/hccl"]
    line += ["--topology", "950:2x8", "--size", "512M,64KiB"]
    results = command(*line, "--json")["results"]
    assert [result["bytes"] for result in results] == [64 * 1024] * 3 + [512 * MIB] * 3
    assert {result["name"] for result in results} == {
        "allreduce/ring",
        "two-level",
        "allreduce/hccl",
    }
    for size in (results[:3], results[3:]):
        assert size[0]["bound_us"] <= size[0]["time_us"] <= size[1]["time_us"] <= size[2]["time_us"]
    for result in results:
        assert sum(result["spent_us"].values()) == pytest.approx(result["time_us"])
        assert result["algbw_gbps"] == pytest.approx(result["bytes"] / result["time_us"] / 1000)
        assert result["busbw_gbps"] == pytest.approx(result["algbw_gbps"] * 2 * 15 / 16)
    assert command(*line).startswith("Predicted times on 950:2x8")


def test_a_ring_takes_what_its_closed_form_says():
    cluster = Topology.load("950:8", figures={"mesh_bandwidth": 10})
    wire = 7 / 8 * 512 * MIB / 10e3
    assert time_of("allgather/ring", cluster, "512M") == pytest.approx(wire, rel=0.002)


@pytest.mark.parametrize("target", ["generic", "aicpu"])
@pytest.mark.parametrize("topology", ["950:8", "950:2x8", "950:8+4", "950:4x1", "a2:2x8"])
def test_a_naive_reduce_scatter_is_as_fast_as_the_librarys(topology, target):
    ranks = Topology.load(topology).ranks
    with hcclang.HCCLANG("naive", hcclang.ReduceScatter(ranks)) as naive:
        blocks = [hcclang.chunkSlice(hcclang.chunkInit(r, "input"), ranks) for r in range(ranks)]
        totals = [
            hcclang.chunkCopy(blocks[r][r], hcclang.chunkInit(r, "output")) for r in range(ranks)
        ]
        for rank in range(ranks):
            for owner in set(range(ranks)) - {rank}:
                hcclang.chunkCopyReduce(blocks[rank][owner], totals[owner])
    for size in ("512K", "512M"):
        library = time_of("reducescatter/mesh", topology, size, target=target)
        assert time_of(naive, topology, size, target=target) == pytest.approx(library, rel=0.05)


@pytest.mark.parametrize("topology", ["950:4+2", "a2:2x4", "dgx1", "mesh2d:2x3"])
def test_no_prediction_is_below_its_bound(topology):
    collectives = {entry.collective for entry in hcclang.list()}
    results = predict(sorted(collectives), topology=topology, size=[4, "3M", "1G"]).results
    assert len(results) > 30
    assert all(0 < result.bound_us <= result.time_us for result in results)


def test_a_missing_path_names_the_two_ranks_and_the_line(command, examples):
    source = examples / "allgather_mesh.py"
    cluster = ["--topology", "950:4", "--down", "1-2"]
    for verb in (["check"], ["predict", "--size", "1M"]):
        (fault,) = command(*verb, source, *cluster, "--json", status=1)["faults"]
        assert (fault["ranks"], fault["lines"]) == ([1, 2], [f"{source}:10"])
    with pytest.raises(CheckError):
        hcclang.toXML("allgather/mesh", topology="dgx1")
    compared = predict("allgather", topology="dgx1", size="1M")
    assert any("mesh is left out: dgx1 has no path from rank" in text for text in compared.warnings)
    assert "allgather/ring" in [result.name for result in compared.results]


def test_a_selector_is_asked_at_each_size():
    small, large = predict("allreduce/hccl", topology="950:8", size="1K,1G").results
    assert small.name == large.name == "allreduce/hccl"
    assert small.algorithm != large.algorithm


@pytest.mark.parametrize(
    ("size", "rounded"),
    [("512KiB", 524_304), ("512 kb", 524_304), (419_430_404, 419_430_432), ("1.5K", 1536), (0, 0)],
)
def test_a_size_becomes_a_count_by_rounding_up(size, rounded):
    (result,) = predict("reducescatter/mesh", topology="950:8+4", size=size).results
    assert result.bytes == rounded


@pytest.mark.parametrize("size", ["", "-1", "12 parsecs", "1,000,000", "1e6", "999T", []])
def test_bad_sizes(size):
    with pytest.raises(UsageError, match="size"):
        predict("allreduce/ring", topology="950:2", size=size)


def test_uneven_counts():
    (result,) = predict("allgatherv/mesh", topology="950:2", counts=[0, 49_000_000]).results
    assert result.bound_us == pytest.approx(4000)


def test_programs_of_one_name_are_told_apart(examples):
    sources = [examples / "allreduce_mesh.py", examples / "allgather_mesh.py"]
    results = predict(sources, topology="950:4", size="1M").results
    assert {result.name for result in results} == set(map(str, sources))


def test_the_page_and_the_trace_show_the_source_line(command, examples, tmp_path):
    line = ["predict", examples / "allreduce_ring.py", "--topology", "950:4", "--size", "1M"]
    shown = command(*line, "--html", "page.html", "--trace", "trace.json")
    assert "Critical path" in shown
    assert "move(parts[rank][part]" in (tmp_path / "page.html").read_text()
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert "this is the source" in command(*line, "--html", line[1], status=2)


@pytest.mark.parametrize("topology", ["950:16x1", "950:8"])
@pytest.mark.parametrize("family", ["nhr", "nb", "rhd"])
@pytest.mark.parametrize("collective", ["reducescatter", "allgather"])
def test_logarithmic_algorithms_take_what_their_closed_forms_say(collective, family, topology):
    cluster, name = Topology.load(f"{topology},overlap=0"), f"{collective}/{family}"
    sent = (1 - 1 / cluster.ranks) * 2048 * MIB
    wire, reduce = sent / (0.91 * 196e3 if "x" in topology else 49e3), sent / 1150e3
    form = wire + reduce * (collective == "reducescatter")
    assert time_of(name, cluster, "2G", in_place=True) == pytest.approx(form, rel=0.01)
    # Out of place, one slice is reduced while the next travels.
    assert wire < time_of(name, cluster, "2G") < 1.01 * form


@pytest.mark.parametrize("family", ["nhr", "nb", "rhd"])
def test_their_latency_grows_with_the_steps_and_not_with_the_ranks(family):
    few, many = (Topology.load(f"a2:{ranks}x1,step=0") for ranks in (8, 64))
    source = f"allreduce/{family}"
    assert time_of(source, many, 256) < 2.1 * time_of(source, few, 256)


def test_a_saved_plan_is_told_apart_from_the_library_name_that_made_it(tmp_path):
    hcclang.compile("allreduce/hccl", tmp_path / "saved.json", topology="950:2x4")
    results = predict([tmp_path / "saved.json", "allreduce/hccl"], topology="950:2x4", size="64M")
    assert len({result.algorithm for result in results.results}) == 2
