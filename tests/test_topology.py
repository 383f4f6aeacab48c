"""Clusters, through `Topology` and `hcclang topo`."""

import json

import pytest

from conftest import ROOT
from hcclang import Topology, UsageError, topo


@pytest.fixture
def tables():
    folder = ROOT.parent / "shared" / "data" / "topologies"
    if not folder.is_dir():
        pytest.skip("other people's rank tables are kept in ../shared, which is absent")
    return folder


def test_a_preset():
    cluster = Topology.load("950:4+2")
    assert (cluster.ranks, cluster.servers) == (6, [[0, 1, 2, 3], [4, 5]])
    assert cluster.groups("mesh", "nhr") == [[[0, 1], [2, 3], [4, 5]], [[0, 2, 4], [1, 3, 5]]]
    assert topo(cluster).layers == [[4, 2], [6]]


def test_a_match_and_no_match(command):
    found = command("topo", "950:8+4", "--match", "mesh,nhr", "--rank", 5, "--json")
    assert (found["ranks"], found["groups"]) == (12, [[4, 5, 6, 7], [1, 5, 9]])
    assert [level["ranks"] for level in found["levels"]] == [[*range(8)], [*range(12)]]
    assert command("topo", "950:8+3", "--match", "mesh,nhr", "--json", status=1)["groups"] == []
    assert "no match" in command("topo", "950:8+3", "--match", "mesh,nhr", status=1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["951:8"], "950"),
        (["missing.json"], "no such file"),
        (["950:8", "--rank", "8"], "no rank 8"),
        (["950:8", "--down", "0-9"], "0 to 7"),
        (["950:8", "--figure", "speed=1"], "mesh_bandwidth"),
        (["950:8", "--match", "tree"], "mesh"),
        (["950:8", "--topo-file", "x"], "version 2.0"),
    ],
)
def test_bad_usage(command, arguments, message):
    assert message in command("topo", *arguments, status=2).lower()


def test_other_peoples_tables(tables):
    for name, layers in [
        ("v1.0-1x8.json", [[8]]),
        ("v1.0-2x8-masked.json", [[8, 8], [16]]),
        ("group-form-2x8.json", [[8, 8], [16]]),
        ("v1.2-superpod-2x2x4.json", [[4, 4, 4, 4], [8, 8], [16]]),
    ]:
        assert topo(tables / name).layers == layers
    pair = tables / "v2.0-1x2.ranktable.json"
    assert Topology.load(pair, topo_file=tables / "v2.0-1x2.topo.json").ranks == 2
    for name in ("asymmetric-2+4.yaml", "v2.0-old-draft.ranktable.json", "atlas850-8p.topo.json"):
        with pytest.raises(UsageError, match=name.replace("+", r"\+")):
            Topology.load(tables / name)


def test_the_match_cases(tables, write):
    known = json.loads((tables / "match-cases.json").read_text())
    for case in known["cases"]:
        path = write("cluster.json", json.dumps(known["topologies"][case["topology"]]))
        match = "concurrent" if case["matcher"] == "concurrent" else ",".join(case["algo_types"])
        found = topo(path, match=match, rank=case["rank"], engine=case["engine"])
        expected = case["expected"]
        assert found.matched == (expected["result"] == "match"), case["name"]
        assert found.groups == [group for level in expected.get("groups", []) for group in level]
        assert [level["ranks"] for level in found.levels] == [
            x["ranks"] for x in expected["levels"]
        ]
