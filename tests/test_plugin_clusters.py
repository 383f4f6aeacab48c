"""Plugins: the clusters on which a Bundle is chosen, and links that are down."""

import shutil
import subprocess

import numpy as np
import pytest
from plugging import DEFAULT, MARKS, STRICT, alike, chosen, compile_, total

import hcclang
from conftest import ROOT
from hcclang import CheckError, Topology, UsageError

pytest_plugins = ["plugin_fixtures"]
pytestmark = MARKS

RING, NHR = "allreduce/ring", "allreduce/nhr"


def cut(links, name="950:2x2"):
    return Topology.load(name, down=links)


@pytest.fixture
def made(tmp_path):
    def made(source, name="made", target="aicpu", **options):
        hcclang.bundle(source, tmp_path / f"{name}.json", target=target, **options)
        return tmp_path / f"{name}.json"

    return made


@pytest.fixture
def both(made):
    """A ring for the cluster with a link down, and then NHR for the healthy one."""
    return made([made(RING, "a", topology=cut("0-1")), made(NHR, "b", topology="950:2x2")])


def test_a_bundle_is_chosen_only_with_its_links_down(job, made):
    path = made(RING, topology=cut("0-1,2-3"))
    for links in ("0-1,2-3", ["3 - 2", "1-0"]):
        assert chosen(path, topology=cut(links)) == "made"
    for links in (None, "0-1", "2-3"):
        assert chosen(path, topology=cut(links)) == "default"
    assert alike(job(total, [path], 4, topology=cut("2-3,0-1"))) == RING
    assert alike(job(total, [path], 4, topology="950:2x2")) == DEFAULT
    assert chosen(made(RING, topology="950:2x2"), topology=cut("0-1")) == "default"


def test_a_bundle_is_chosen_only_on_its_chips_and_servers(made):
    clusters = ["950:4", "a2:4", "910:4", "mesh2d:2x2", "950:2x2", "a2:2x2"]
    for own in clusters:
        path = made(RING, topology=own, target="generic" if own == "910:4" else "aicpu")
        assert [one for one in clusters if chosen(path, topology=one) == "made"] == [own]


def test_a_cluster_file_is_known_by_what_it_holds(made, tmp_path):
    sample = ROOT / "crates/topology/tests/samples/cluster-v1.json"
    path, copy = made(RING, topology=sample), shutil.copy(sample, tmp_path / "renamed.json")
    assert chosen(path, topology=copy) == "made"


def test_without_a_topology_only_a_named_bundle_serves_another_cluster(job, both):
    def body(comm):
        name, result = total(comm), comm.all_reduce(np.ones(9), algorithm=both)
        return name, result.tolist(), comm.last_algorithm

    assert alike(job(body, [both], 4)) == (DEFAULT, [4] * 9, NHR)


@pytest.mark.parametrize(("links", "name"), [(None, NHR), ("1-0", RING)])
def test_each_state_of_a_cluster_gets_its_own_entries(job, both, tmp_path, links, name):
    def body(comm):
        comm.all_reduce(np.ones(9), algorithm=both)
        return comm.last_algorithm, total(comm)

    assert alike(job(body, [both], 4, topology=cut(links))) == (name, name)
    timed = hcclang.predict(both, topology=cut(links), size="1M")
    assert ([one.algorithm for one in timed.results], timed.warnings) == ([f"made ({name})"], ())
    (plan,) = hcclang.generate(both, tmp_path / "op", topology=cut(links)).plans
    assert name in plan


def test_a_state_without_entries_is_not_passed_over_in_silence(both, tmp_path):
    timed = hcclang.predict(both, topology=cut("2-3"), size="1M")
    assert timed.results[0].algorithm == f"made ({NHR})"
    assert "made for 950:2x2, and not for 950:2x2 with 2-3 down" in timed.warnings[0]
    with pytest.raises(UsageError, match="pick one with --topology and --down"):
        hcclang.generate(both, tmp_path / "op")


def test_no_plan_runs_over_a_dead_link(job, library, made, monkeypatch):
    broken, anywhere = cut("0-1", "950:4"), made(RING, ranks=4)
    monkeypatch.setenv("HCCL_ALGO", "nhr")
    choice = hcclang.plugins(
        "allreduce", count=8, topology=broken, load=[anywhere, library()]
    ).choice
    assert [one.name for one in choice.candidates] == ["made", "Test", NHR, "default"]
    for one in choice.candidates[:3]:
        assert one.outcome.count("which 950:4 with 0-1 down lacks") == 1

    def body(comm):
        for algorithm in ("nhr", anywhere):
            with pytest.raises((UsageError, CheckError), match="path"):
                comm.all_reduce(np.ones(9), algorithm=algorithm)
        return total(comm)

    assert alike(job(body, [anywhere], 4, topology=broken)) == DEFAULT


def test_the_toolkit_heeds_the_links_that_are_down(plugin_toolkit, examples, both, made, tmp_path):
    home, program = plugin_toolkit, tmp_path / "sum"
    paths = [f"-I{home}/include", f"-L{home}/lib64", f"-Wl,-rpath,{home}/lib64"]
    source = examples / "plugins" / "all_reduce.cc"
    compile_("g++", *STRICT, source, *paths, "-lhccl", "-lascendcl", "-pthread", "-o", program)
    for path, cluster, links, name in [
        (both, "950:2x2", "1-0", f"made ({RING})"),
        (both, "950:2x2", "", f"made ({NHR})"),
        (made(RING, "any", ranks=4), "950:4", "0-1", "default"),
    ]:
        variables = {"HCCL_ALGO_PLUGINS": str(path), "HCCLANG_PLUGIN_VERBOSE": "1"}
        variables |= {"HCCLANG_TOPOLOGY": cluster, "HCCLANG_DOWN": links}
        done = subprocess.run([program], env=variables, capture_output=True, text=True, timeout=60)
        assert (done.returncode, done.stderr.partition(" runs ")[2]) == (0, f"{name}\n")


def test_a_library_is_told_the_links_that_are_down(library):
    picky = library(SCORE='__builtin_strcmp(call->down, "0-1,2-3") ? -1 : 1')
    assert chosen(picky, topology=cut("3-2,1-0")) == "Test"
    assert chosen(picky, topology=cut(None)) == "default"


def test_the_listing_explains_a_bundle(both, command, monkeypatch):
    monkeypatch.setenv("HCCLANG_TOPOLOGY", "950:2x2")
    monkeypatch.setenv("HCCLANG_DOWN", "0-1")
    text = command("plugins", "allreduce", "--count", 5, "--load", both)
    assert "on 950:2x2 with 0-1 down or 950:2x2 " in text
    assert f"on 950:2x2 with 0-1 down:\nallreduce(count 5, fp32) runs made ({RING})" in text
    why = hcclang.plugins("allreduce", count=5, topology="a2:4", load=both).choice.candidates[-1]
    assert why.outcome == "made for 950:2x2 with 0-1 down or 950:2x2, and not for a2:4"
    for options, cause in [({}, "either --size"), ({"size": 0}, "above 0")]:
        with pytest.raises(UsageError, match=cause):
            hcclang.plugins("allreduce", **options)


def test_a_project_is_not_taken_for_its_plugin(tmp_path):
    made = hcclang.generate(RING, tmp_path / "op", topology=cut("0-1"), plugin=True)
    assert "HCCLANG_DOWN=0-1" in made.warnings[0]
    assert "run its build.sh" in hcclang.plugins(load=tmp_path / "op").plugins[0].fault
