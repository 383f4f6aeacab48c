"""Plugins: which algorithm a call gets."""

import itertools
import os
import re
import shutil

import numpy as np
import pytest
from plugging import DEFAULT, MARKS, alike, chosen, total

import hcclang
from conftest import ROOT
from hcclang import CommunicatorError, UsageError

pytest_plugins = ["plugin_fixtures"]
pytestmark = MARKS


def test_the_highest_score_wins_and_then_the_first_to_register(job, library):
    a, b, high = library(NAME="A"), library(NAME="B"), library(NAME="High", SCORE=11)
    assert [chosen(a, b), chosen(b, a), chosen(a, high, b)] == ["A", "B", "High"]
    assert chosen(library(SCORE=0)) == "Test"
    assert alike(job(total, [a, high, b])) == "High"


def test_what_no_plugin_serves_gets_the_default(job, library):
    picky = library(SCORE="call->bytes == 400 && call->dataType == 4 ? 1 : -1")
    declining = library(NAME="No", AT_EXECUTOR="return HCCLANG_NOT_SUPPORTED")

    def body(comm):
        names = [total(comm), total(comm, 101), total(comm, dtype=np.int32), total(comm, 0)]
        names.append(total(comm, in_place=comm.rank == 1))
        assert comm.all_gather(np.int8(comm.rank)).tolist() == [0, 1, 2]
        comm.all_reduce(np.ones(100, np.float32), algorithm="ring")
        return [*names, comm.last_algorithm, bool(comm.plugins())]

    expected = ["Test", DEFAULT, DEFAULT, DEFAULT, "Test", "allreduce/ring", True]
    assert alike(job(body, [picky, declining])) == expected


def test_a_plugin_applies_on_its_topologies(job, library, tmp_path):
    picky = library(TOPOLOGIES='"mesh_2d,a2,frozen"')
    own = shutil.copy(ROOT / "crates/topology/tests/samples/cluster-v1.json", tmp_path)
    clusters = ["a2:2x2", own, "950:2x2"]
    assert [chosen(picky, topology=one) for one in clusters] == ["Test", "Test", "default"]
    # It is scored on a 2D mesh too, but joins ranks that have no link there.
    on_grid = hcclang.plugins("allreduce", size=400, topology="mesh2d:2x2", load=picky).choice
    assert (on_grid.algorithm, on_grid.candidates[0].score) == ("default", 10)
    assert "which mesh2d:2x2 lacks" in on_grid.candidates[0].outcome
    sees = "call->servers == 2 && call->serverOf[1] == 0 && call->serverOf[2] == 1 ? 1 : -1"
    assert alike(job(total, [library(SCORE=sees)], topology="950:2+1")) == "Test"


def test_a_misspelt_topology_gets_a_warning(library):
    names = "mesh_1d,950:2x8,A3,my_lab,lab,MESH1D,mesh_2e,clso,950:2y8"
    warnings = hcclang.plugins(load=library(TOPOLOGIES=f'"{names}"')).warnings
    doubted = [re.search('topology "(.*?)"', warning)[1] for warning in warnings]
    assert doubted == ["MESH1D", "mesh_2e", "clso", "950:2y8"]
    assert warnings[0].endswith("the nearest is MESH_1D")


def test_force_and_disable(library, monkeypatch, configure):
    never = library(NAME="Never", SCORE=-1)
    plugins = library(NAME="A"), library(NAME="High", SCORE=11), never
    for variable, value, name in [
        ("FORCE", "Never, A", "A"),
        ("FORCE", "allgather/mesh,allreduce/nhr", "allreduce/nhr"),
        ("DISABLE", "High", "A"),
        ("DISABLE", plugins[1].name, "A"),
        ("DISABLE", "*", "default"),
    ]:
        with monkeypatch.context() as patch:
            patch.setenv(f"HCCLANG_PLUGIN_{variable}", value)
            assert chosen(*plugins) == name
    configure(force="A")
    assert chosen(*plugins) == "A"
    monkeypatch.setenv("HCCLANG_PLUGIN_FORCE", "Nobody")
    assert chosen(*plugins) == "High"
    assert '"Nobody" is forced' in hcclang.plugins().warnings[0]


@pytest.mark.parametrize(
    ("setting", "topology", "allreduce", "allgather"),
    [
        ("level0:NA;level1:ring", None, "ring", "ring"),
        ("level0:fullmesh;level1:ring", "a2:16", "sequence-ring", "sequence-ring"),
        ("level0:NA;level1:NA;level2:NB", "a3:2x2x2", "nb", "nb"),
        ("level0:NA; level1:H-D_R", "a2:2x2", "sequence-rhd", "sequence-rhd"),
        ("allreduce=level0:NA;level1:NHR/alltoall=level0:NA;level1:ring", None, "nhr", None),
        ("level0:NA;level1:pairwise", None, None, None),
        ("level0:NA;level1:ring", "a3:2x2/2", "sequence-ring", "sequence-ring"),
        ("level0:NA;level1:AHC", "a3:2x2/2", "ahc", "ahc"),
        ("allreduce=level1:ring/allgather=level1:AHC", "a3:2x2/2", "ahc", "ahc"),
        ("allreduce=level1:ring/allgather=level1:AHC", "a3:2x2x2", "sequence-ring", "ahc"),
        ("level0:null;level1:NHR", "a2:4+2", "nhr", "nhr"),
        ("level0:null;level1:ring", "a2:2x2", "ring", "ring"),
        ("level0:NA;level1:NB", "a2:16+8", "nb", "nb"),
        ("level0:NA;level1:NB", "a3:4+2", "nb", "nb"),
        ("nhr", "950:4", "nhr", "nhr"),
        ("nhr;allreduce:sole{mesh_one_shot}", "950:4", "mesh-oneshot", "nhr"),
        ("allreduce:mesh;parallel{level0=mesh,level1=nhr}", "950:2x2", "parallel", "parallel"),
        ("sequence{not(mesh),nhr}", "950:2x2", "sequence-concur", "sequence-concur"),
        ("meshchunk;nhr;allreduce:not(nhr)", "950:4", "mesh-chunk", "nhr"),
        ("not(sole{})", "950:2x2", "sequence-concur", "sequence-concur"),
        ("allreduce:strictordered{mesh}", "950:4", "mesh-strict", None),
    ],
)
def test_hccl_algo_picks_a_built_in(monkeypatch, setting, topology, allreduce, allgather):
    monkeypatch.setenv("HCCL_ALGO", setting)
    for collective, family in [("allreduce", allreduce), ("allgather", allgather)]:
        name = f"{collective}/{family}" if family else "default"
        assert chosen(collective=collective, **{"topology": topology} if topology else {}) == name


@pytest.mark.parametrize(
    ("setting", "collective", "topology", "why"),
    [
        ("level0:fullmesh", "allreduce", "a2:2x8", "level0:fullmesh is ignored"),
        ("level0:ring", "allgather", "a3:4", "within a server"),
        ("level0:NA;level1:ring", "allreduce", "a2:8", "only one"),
        ("level0:NA;level1:ring", "allreduce", "950:2x2", "chip 950 has no such"),
        ("level0:NA;level1:fullmesh", "allreduce", "a2:2x2", "chip a2 has no such"),
        ("level0:NA;level1:H-D_R", "allreduce", "a3:2x2", "chip a3 has no such"),
        ("level0:NA;level1:pipeline", "allreduce", "910:2x2", "chip 910 has no such"),
        ("level0:NA;level1:NHR", "reduce", "a2:2x2", "no such reduce"),
        ("level0:NA;level1:NHR", "allreduce", "a2:4+2", "differ in size"),
        ("level0:NA;level1:NHR", "allreduce", "a3:4+2/2", "differ in size"),
        ("allreduce=level0:null;level1:NHR", "allreduce", "a2:4+2", "differ in size"),
        ("allgather=level1:AHC/broadcast=level1:NB", "broadcast", "a3:2x2/2", "pods differ"),
        ("level0:null;level1:H-D_R", "allreduce", "a2:2x2", "with level0:null"),
        ("level0:null", "allreduce", "a2:2x2", "level1 names no algorithm"),
        ("level1:pairwise", "all2all", "a2:2x8", "only together with level0:NA"),
        ("level0:NA;level1:pipeline", "all2all", "a3:2x1x16", "the library has none"),
        ("level0:NA;level1:pipeline", "all2all", "a2:2x2", "the library has none"),
        ("level0:NA;level1:pipeline", "all2all", "a3:2x2x2", "only between two equal pods"),
        ("level2:ring", "allreduce", "a2:2x2", "between pods"),
        ("sole{nhr}", "allreduce", "a2:2x2", "takes only the form"),
    ],
)
def test_what_hccl_ignores_gives_the_default(monkeypatch, setting, collective, topology, why):
    monkeypatch.setenv("HCCL_ALGO", setting)
    listing = hcclang.plugins(collective, size="64M", topology=topology)
    assert (listing.choice.algorithm, bool(listing)) == ("default", True)
    assert re.search(f"note: HCCL_ALGO.*{why}", listing.text)


def test_pairwise_counts_beside_level0_na(monkeypatch):
    monkeypatch.setenv("HCCL_ALGO", "level0:NA;level1:pairwise")
    assert chosen(collective="all2all", topology="a2:2x8") == "all2all/pairwise"


@pytest.mark.parametrize(
    ("setting", "note"),
    [
        ("allgather=level0:NA;level1:AHC", "sets AHC for another collective"),
        ("allreduce=level0:null;level1:ring", "would refuse this HCCL_ALGO: level0:null"),
    ],
)
def test_a_surprise_in_hccl_algo_gets_a_note(monkeypatch, setting, note):
    monkeypatch.setenv("HCCL_ALGO", setting)
    assert note in hcclang.plugins("allreduce", size="64M", topology="a3:2x2/2").text


def test_a_job_notes_once_what_hccl_would_ignore_or_refuse(job, monkeypatch, capfd):
    monkeypatch.setenv("HCCL_ALGO", "level0:ring;level1:nhr")
    found = job(lambda comm: [total(comm), total(comm, 7)], ranks=4, topology="a2:2x2")
    assert alike(found) == ["allreduce/sequence"] * 2
    logged = capfd.readouterr().err
    assert (logged.count("level0:ring is ignored"), logged.count('spelling "nhr"')) == (1, 1)


def test_hccl_algo_comes_after_the_plugins(job, library, monkeypatch):
    monkeypatch.setenv("HCCL_ALGO", "level0:NA;level1:ring")
    picky = library(SCORE="call->count == 100 ? 1 : -1")
    found = job(lambda comm: [total(comm), total(comm, 7, in_place=True)], [picky])
    assert alike(found) == ["Test", "allreduce/ring"]
    for bad in [
        "level1:rung",
        "level1:NB;level1:NB",
        "level7:ring",
        "sole{",
        "sum:nhr",
        "sole{=}",
        "not(",
        "\u00e9{",
    ]:
        monkeypatch.setenv("HCCL_ALGO", bad)
        assert re.fullmatch("warning: HCCL_ALGO: .*; it is ignored", hcclang.plugins().warnings[0])


def test_strict_determinism_admits_only_rank_order(library, monkeypatch):
    shifted, ordered = library(NAME="Shifted", SCORE=11, FIRST=1), library()
    monkeypatch.setenv("HCCL_ALGO", "level0:NA;level1:ring")
    monkeypatch.setenv("HCCL_DETERMINISTIC", "true")
    assert [chosen(shifted, ordered), chosen()] == ["Shifted", "allreduce/ring"]
    monkeypatch.setenv("HCCL_DETERMINISTIC", "STRICT")
    assert [chosen(shifted, ordered), chosen()] == ["Test", "default"]
    assert chosen(shifted, dtype="int32") == chosen(shifted, op="max") == "Shifted"


def test_ranks_choose_alike_when_a_library_loads_on_only_some(job, library, tmp_path, capfd):
    common, high = library(), library(NAME="High", SCORE=11)
    elsewhere = shutil.copy(common, tmp_path / "same.so")
    for lists, name in [
        ([[common, high], [elsewhere], [high, common]], "Test"),
        ([[], [], [high]], DEFAULT),
        ([[high], [high], [library(NAME="High", SCORE=12)]], DEFAULT),
    ]:
        found = job(lambda comm: (total(comm), comm.plugins()), lists.__getitem__)
        assert alike(found)[0] == name
    logged = capfd.readouterr().err
    for rank, lacking in itertools.product(range(3), ["rank 1", "ranks 0-1", "rank 2"]):
        cause = f"it is not loaded there, or differs (on {lacking})"
        assert f"rank {rank}: plugin {high} is set aside: {cause}" in logged


def test_a_cached_call_does_not_enter_the_plugin(job, library, tmp_path):
    diary = tmp_path / "diary"

    def body(comm):
        window = comm.window(5000)
        total(comm), total(comm, 5000), comm.barrier()
        before = diary.read_text()
        for _ in range(50):
            total(comm), total(comm, 5000, in_place=True), comm.all_reduce(window, window)
        assert (comm.last_algorithm, diary.read_text()) == ("Test", before)

    job(body, [library(DIARY=f'"{diary}"')])
    entries = [line.split() for line in diary.read_text().splitlines()]
    assert str(os.getpid()) not in {process for _, process in entries}
    lives = [what for what, _ in entries if what not in ("load", "score")]
    assert lives == ["create", "describe", "destroy"] * 2


def test_ranks_that_disagree_fail_as_without_plugins(job, library):
    def body(comm):
        total(comm)
        with pytest.raises(CommunicatorError, match=r"rank 2 called allreduce\(count 7,"):
            total(comm, 7 if comm.rank == 2 else 100)
        with pytest.raises(CommunicatorError, match=r'rank 1 called unload_plugin\("1"\)'):
            comm.unload_plugin(str(comm.rank))
        with pytest.raises(UsageError, match='is called "Nobody"'):
            comm.unload_plugin("Nobody")
        return total(comm, 7)

    assert alike(job(body, [library()])) == "Test"
