"""Calls on some of a cluster's ranks, and on several groups at once, through the verbs."""

import json
import random
import subprocess

import generated
import pytest
from emulating import shared_cache

import hcclang
from conftest import ROOT, needs_linux
from hcclang import (
    HCCLANG,
    CheckError,
    Topology,
    UsageError,
    chunkCopy,
    chunkCopyReduce,
    chunkInit,
    chunkSlice,
)

toolkit = generated.toolkit
SPINES = "a2:8x4,servers_per_leaf=2,oversubscription=4"
DP = {"layout": "tp=4,dp=8", "group": "dp"}


def rings(collective, groups):
    """Each group sums round its own ring."""
    with HCCLANG("rings", collective) as program:
        for members in groups:
            size = len(members)
            sums = [chunkCopy(chunkInit(r, "input"), chunkInit(r, "output")) for r in members]
            parts = [chunkSlice(chunk, size) for chunk in sums]
            for step in range(2 * (size - 1)):
                move = chunkCopyReduce if step < size - 1 else chunkCopy
                with hcclang.group():
                    for at in range(size):
                        part = (at - step) % size
                        move(parts[at][part], parts[(at + 1) % size][part])
    return program


def as_one_collective(groups, ranks):
    group_of = {rank: members for members in groups for rank in members}
    inputs = [int(rank in group_of) for rank in range(ranks)]
    outputs = [[[(m, 0) for m in group_of[r]]] if r in group_of else [] for r in range(ranks)]
    return hcclang.Collective("sums", inputs, outputs)


def timed(source, topology, **options):
    return hcclang.predict(source, topology=topology, **{"size": "24M"} | options).results[0]


def assert_as_one_collective(cluster, conditions, selection, target="generic"):
    whole, view = (Topology.load(cluster, **conditions, **more) for more in ({}, selection))
    one = rings(hcclang.AllReduce(view.ranks), [range(view.ranks)])
    every = rings(as_one_collective(view.members, whole.ranks), view.members)
    found, expected = timed(one, view, target=target), timed(every, whole, target=target)
    assert found.time_us == pytest.approx(expected.time_us, rel=1e-6), view
    for key in ("bytes", "busy"):
        loads, others = ([link[key] for link in it.links] for it in (found, expected))
        assert loads == pytest.approx(others, rel=1e-5)
    assert found.bound_us <= expected.time_us


@pytest.mark.parametrize(
    ("cluster", "conditions", "selection", "target"),
    [
        (SPINES, {}, DP, "generic"),
        (SPINES, {}, DP, "aicpu"),
        (SPINES, {"routing": "hash"}, DP, "generic"),
        (SPINES, {"slow": "6@1=20%", "late": "9=300us"}, DP, "aicpu"),
        (SPINES, {"down": "leaf-1-spine-0"}, DP, "generic"),
        (SPINES, {}, {"layout": "tp=2,pp=4,dp=4", "group": "pp+tp"}, "generic"),
        (SPINES, {}, {"members": [0, 8, 16, 24]}, "aicpu"),
        ("950:3x8,oversubscription=8", {}, {"layout": "tp=3,dp=8", "group": "tp"}, "generic"),
        ("950:4x4,oversubscription=4", {}, {"layout": "tp=4,dp=4", "group": "dp"}, "ccu"),
        ("torus:4x4", {}, {"layout": "tp=2,dp=8", "group": "dp"}, "generic"),
    ],
)
def test_groups_take_the_time_of_one_custom_collective(cluster, conditions, selection, target):
    assert_as_one_collective(cluster, conditions, selection, target)


@pytest.mark.parametrize("seed", range(20))
def test_scattered_groups_take_that_time_too(seed):
    pick = random.Random(seed)
    cluster = pick.choice(["950:4x4,oversubscription=8", "h100:4x4,oversubscription=4", SPINES])
    size, ranks = pick.randint(2, 4), pick.sample(range(16), 16)
    groups = [ranks[at * size : (at + 1) * size] for at in range(pick.randint(1, 4))]
    assert_as_one_collective(cluster, {}, {"members": groups})
    view = Topology.load(cluster, members=groups, slow=f"{ranks[0]}@1={pick.randint(5, 100)}%")
    kind = pick.choice(["allreduce", "allgather", "all2all", "scatter", "reduce"])
    for each in hcclang.predict(kind, topology=view, size="1G", target="generic").results:
        assert 0 < each.bound_us <= each.time_us


def test_the_bound_and_the_baseline_count_shared_links():
    together, alone = Topology.load(SPINES, **DP), Topology.load(SPINES, members="0-31:4")
    # An element passes 2 * 3 times between four leaves, each with 45 GB/s to the spines.
    joint_us = 4 * 6 * 24 * 2**20 / (4 * 45e3)
    found = timed("allreduce/hccl", together)
    assert found.bound_us == pytest.approx(joint_us)
    assert timed("allreduce/hccl", alone).time_us < joint_us < found.time_us
    # A slow port of one group sets the bound of all: 7 blocks of 3 MiB must reach it.
    slow = timed("allgather/ring", Topology.load(SPINES, slow="6@1=10%", **DP))
    assert slow.bound_us == pytest.approx(21 * 2**20 / 2.25e3)
    assert slow.cut_ranks == (6,)
    assert "rank 6" in slow.cut


@pytest.mark.parametrize("source", ["allreduce/hccl", "all2all/hccl", "allgather/sequence"])
@pytest.mark.parametrize(
    ("cluster", "selection", "shape"),
    [
        ("a2:4x8", {"members": "0,8,16,24"}, "a2:4x1"),
        ("a2:4x8", {"layout": {"tp": 8, "dp": 4}, "group": "tp"}, "a2:8"),
        ("950:4x8", {"layout": "tp=2,dp=8,pp=2", "group": "dp"}, "950:2x4"),
    ],
)
def test_groups_that_share_no_link_are_a_cluster_of_their_shape(source, cluster, selection, shape):
    found, expected = timed(source, Topology.load(cluster, **selection)), timed(source, shape)
    assert (found.algorithm, found.hccl_basis) == (expected.algorithm, expected.hccl_basis)
    assert found.time_us == pytest.approx(expected.time_us)


def test_a_search_keeps_traffic_inside_a_leaf(tmp_path):
    spines = "a2:4x4,servers_per_leaf=2,oversubscription=8"
    groups = Topology.load(spines, layout="tp=4,dp=4", group="dp")
    plan = tmp_path / "plan.xml"
    found = hcclang.synthesize("allreduce", topology=groups, size="256M", output=plan)
    assert 0.9 < found.bound_us / found.time_us <= 1
    assert timed(plan, groups, size="256M").time_us == pytest.approx(found.time_us)
    assert 1.2 * found.time_us < timed("allreduce", groups, size="256M").time_us


def test_a_bundle_remembers_the_members_and_their_links_that_are_down(tmp_path):
    group = Topology.load("a2:2x8", members="8-11", down=["0-1", "9-10"])
    hcclang.bundle(["allreduce/ring"], tmp_path / "bundle.json", topology=group, target="aicpu")
    hcclang.generate(tmp_path / "bundle.json", tmp_path / "operator")
    entry = json.loads((tmp_path / "operator/hcclang.json").read_text())["entries"][0]
    assert (entry["topology"], entry["members"], entry["down"]) == ("a2:2x8", ["8-11"], ["9-10"])


def test_times_of_all_groups_at_once_give_the_speed_of_a_port(tmp_path):
    log, fitted = tmp_path / "times.log", tmp_path / "fitted.json"
    real = Topology.load(SPINES, figures={"clos_bandwidth": 15}, **DP)
    runs = hcclang.predict("allreduce/hccl", topology=real, size="16M,64M,256M,1G").results
    rows = "".join(f"{it.size} | {it.time_us:.2f} | 1.0 | success\n" for it in runs)
    header = "data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:\n"
    log.write_text(header + rows)
    groups = Topology.load(SPINES, **DP)
    hcclang.calibrate([log], topology=groups, collective="allreduce", output=fitted)
    speeds = {it["name"]: it["value"] for it in hcclang.topo(fitted).figures}
    assert speeds["clos_bandwidth"] == pytest.approx(15, rel=0.05)
    assert not Topology.load(fitted).warnings


def test_an_algorithm_must_suit_every_group():
    groups = Topology.load("950:8", down=["0-1", "6-7"], layout="tp=4,dp=2", group="tp")
    assert "2 different shapes" in groups.warnings[0]
    with HCCLANG("pair", hcclang.SendRecv(4, [(2, 3)])) as program:
        chunkCopy(chunkInit(2, "input"), chunkInit(3, "output"))
    assert hcclang.check(program, topology=Topology.load("950:8", down="0-1", members="0-3"))
    with pytest.raises(CheckError, match=r"\[members 4-7\] has no path from rank 2 to rank 3"):
        hcclang.predict(program, topology=groups, size="1K")


@pytest.mark.parametrize(
    ("cluster", "target"), [("a2:3x4", "aicpu"), ("950:3x4", "aicpu"), ("950:3x4", "ccu")]
)
def test_one_plan_serves_groups_that_servers_split(cluster, target, tmp_path):
    groups = Topology.load(cluster, layout="tp=3,dp=4", group="tp")
    plan = tmp_path / "plan.xml"
    hcclang.compile("allreduce/mesh", plan, topology=groups, target=target)
    for members in groups.members:
        assert hcclang.check(plan, topology=Topology.load(cluster, members=members))
    assert timed("allreduce/hccl", groups, target=target).hccl_basis == "stand-in"


@pytest.mark.parametrize("target", ["aicpu", "aiv"])
def test_pictures_show_all_groups(tmp_path, target):
    page, trace = tmp_path / "page.html", tmp_path / "trace.json"
    groups = Topology.load("950:2x4,oversubscription=16", members=["1,5", "2,6"])
    found = timed("allreduce/ring", groups, target=target, html=page, trace=trace)
    assert found.time_us == pytest.approx(timed("allreduce/ring", groups, target=target).time_us)
    assert all(f"rank {rank}" in trace.read_text() for rank in (1, 2, 5, 6))
    assert "members 1,5 2,6" in page.read_text()


def test_the_command_takes_groups_and_names_bad_ones(command):
    cluster = ["--topology", "a2:2x8"]
    dp = [*cluster, "--layout", "tp=8,dp=2", "--group", "dp"]
    assert command("topo", *dp[1:], "--json")["members"] == [[n, n + 8] for n in range(8)]
    assert "2 ranks" in command("check", "allreduce/ring", *dp)
    assert command("simulate", "allgather/ring", *cluster, "--members", "0,8-9", "--json")
    for options, cause in [
        ([*cluster, "--members", "0-3", "--members", "3-6"], "overlap in rank 3"),
        ([*cluster, "--layout", "tp=8,dp=4", "--group", "dp"], "multiplies to 32 ranks"),
        (["--ranks", "8", "--members", "0,1"], "--members changes a cluster"),
    ]:
        assert cause in command("check", "allreduce/ring", *options, status=2)
    with pytest.raises(UsageError, match="neither a rank nor a range"):
        Topology.load("a2:8", members=[])


@needs_linux
def test_a_tuned_operator_serves_the_sub_communicators(tmp_path, tmp_path_factory, toolkit):
    cluster = "950:3x2,oversubscription=4"
    groups = Topology.load(cluster, layout="tp=2,dp=3", group="dp")
    bundle, project, job = tmp_path / "tuned.json", tmp_path / "operator", tmp_path / "job"
    tuned = hcclang.tune("allreduce", topology=groups, size="1M", synthesis=False, output=bundle)
    hcclang.generate(bundle, project)
    manifest = json.loads((project / "hcclang.json").read_text())
    assert (manifest["version"], manifest["entries"][0]["group"]) == (2, "dp")
    source = ROOT / "tests/operators/beside/groups.cc"
    folders = [f"-I{toolkit}/include", f"-I{toolkit}/include/hcomm", f"-L{toolkit}/lib64"]
    libraries = ["-lhccl", "-Wl,--no-as-needed", "-lhcomm"]
    subprocess.run(["g++", "-pthread", source, *folders, *libraries, "-o", job], check=True)
    with shared_cache(tmp_path_factory):
        alone = hcclang.emulate(project, size="1M")
        in_job = hcclang.emulate(project, command=[job, "2", "3"], topology=cluster)
    assert (alone.verdict, alone.topology) == ("ok", groups.name)
    assert alone.results[-1].time_us == pytest.approx(tuned.results[0].time_us, rel=0.05)
    assert in_job.verdict == "ok", in_job
    assert {call.library for call in in_job.served} == {"libhcclang_all_reduce.so"}
