"""A token gets the same bits in every batch and at every place, and the proof says when it does."""

import re

import numpy as np
import pytest
from ml_dtypes import bfloat16

import hcclang
from hcclang import Topology, UsageError, bundle, check, simulate, tune


def any_token(ranks, hidden):
    return np.random.default_rng(7).standard_normal((ranks, hidden)).astype(bfloat16)


def results(source, token, batches, **options):
    """The distinct results of a token, over all batches, all places in them and all ranks."""
    found = set()
    for batch in batches:
        ran = simulate(source, inputs=[np.tile(row, batch) for row in token], **options)
        assert ran.verdict == "ok"
        found |= {row.tobytes() for row in np.concatenate(ran.outputs).reshape(-1, token.shape[1])}
    return found


def test_batches_of_1_to_32_give_the_bits_of_the_printed_tree(tmp_path):
    path, token = tmp_path / "tuned.json", any_token(8, 7168)
    call = {"topology": "a2:8", "dtype": "bf16", "size": "14K,448K"}
    usual = tune("allreduce", output=path, **call)
    assert usual.batch_invariant is False and check(path).batch_invariant is False
    assert "not batch-invariant" in usual.warnings[-1]
    assert len(results(path, token, [1, 2, 32])) > 1

    tuned = tune("allreduce", output=path, batch_invariant=True, **call)
    assert tuned.batch_invariant and check(path).batch_invariant and not tuned.warnings
    assert len({it.entry for it in tuned.results}) == 2
    tree = re.search(r"at every size, (.*)", tuned.text)[1]
    expected = eval(re.sub(r"\d", r"token[\g<0>]", tree).replace(" ", "+"), {"token": token})
    assert results(path, token, range(1, 33)) == {expected.tobytes()}


@pytest.mark.parametrize(
    ("kind", "topology", "options"),
    [
        ("allreduce", "a2:2x3", {}),
        ("allreduce", "950:3+2", {"target": "ccu", "in_place": True}),
        ("allreduce", "950:4", {"target": "aiv,aicpu"}),
        ("allreduce", "torus:3x3", {}),
        ("allreduce", Topology.load("a2:4", down="0-1"), {"in_place": True}),
        ("reduce", "a2:2x3", {"root": 4}),
        ("reducescatter", "a3:2x4", {"in_place": True}),
        ("reducescatter", "torus:3x3", {}),
    ],
)
def test_any_cluster_gets_one_tree_on_one_engine(kind, topology, options, tmp_path):
    path, ranks = tmp_path / "tuned.json", hcclang.topo(topology).ranks
    call = {"topology": topology, "size": "1K,64K,16M", "synthesis": False} | options
    tuned = tune(kind, output=path, batch_invariant=True, **call)
    assert tuned.batch_invariant and len({it.target for it in tuned.entries}) == 1
    batches = [ranks, 5 * ranks, 3000 * ranks]
    assert len(results(path, any_token(ranks, 48), batches)) == 1


@pytest.mark.parametrize("ranks", [3, 4, 6])
def test_the_proof_agrees_with_the_numbers_for_the_whole_library(ranks, tmp_path):
    path, token, verdicts = tmp_path / "one.json", any_token(ranks, 256), set()
    for algorithm in [*hcclang.list("allreduce"), *hcclang.list("reducescatter")]:
        bundle([algorithm.name], path, topology=f"950:{ranks - 2}+2", target="generic")
        proved = check(path).batch_invariant
        assert proved == (len(results(path, token, [ranks, 24 * ranks])) == 1), algorithm.name
        verdicts.add(proved)
    assert verdicts == {True, False}


@pytest.mark.parametrize(
    ("large", "holds"), [("mesh-strict", True), ("doubling", False), ("ring", False)]
)
def test_entries_must_share_their_tree(large, holds, tmp_path):
    path = tmp_path / "two.json"
    bundle({0: "allreduce/mesh-oneshot", "4K": f"allreduce/{large}"}, path, ranks=4)
    assert check(path).batch_invariant is holds
    assert (len(results(path, any_token(4, 256), [1, 32])) == 1) is holds


def test_a_source_without_one_tree_is_left_out():
    tuned = tune("allreduce", "allreduce/ring", ranks=4, size="1M", batch_invariant=True)
    assert re.search("left out .*allreduce/ring.*place in the buffer", tuned.warnings[0])


def test_what_is_only_moved_needs_no_tree():
    tuned = tune("allgather", ranks=4, size="1M", synthesis=False, batch_invariant=True)
    assert tuned.batch_invariant is None and "nothing is reduced" in tuned.text


def test_too_many_ranks_are_refused_at_once():
    with pytest.raises(UsageError, match="the limit for --batch-invariant is 1024"):
        tune("allreduce", topology="a2:129x8", batch_invariant=True)
