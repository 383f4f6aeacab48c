"""Generated operators give a token the same bits in batches of 1 to 32, on every engine."""

import sys

import generated
import numpy as np
import pytest
from emulating import shared_cache
from ml_dtypes import bfloat16
from operator_caller import Call

import hcclang
from conftest import ROOT, needs_linux
from hcclang import bundle, emulate, generate, tune

pytestmark = needs_linux
toolkit, run, operator = generated.toolkit, generated.run, generated.operator


@pytest.mark.parametrize(
    ("topology", "target", "invariant"),
    [
        ("a2:8", "aicpu", False),
        ("a2:8", "aicpu", True),
        ("950:2x3", "ccu", True),
        ("950:4", "aiv", True),
    ],
)
def test_every_place_of_every_batch(topology, target, invariant, tmp_path, tmp_path_factory):
    call = {"topology": topology, "target": target, "dtype": "bf16", "size": "14K,112K,448K"}
    tune("allreduce", output=tmp_path / "tuned.json", batch_invariant=invariant, **call)
    generate(tmp_path / "tuned.json", tmp_path / "project")
    ranks = {"a2:8": 8, "950:2x3": 6, "950:4": 4}[topology]
    token = np.random.default_rng(7).standard_normal((ranks, 7168)).astype(bfloat16)
    np.save(tmp_path / "token.npy", token.view(np.uint16))
    files = [tmp_path / "token.npy", tmp_path / "results.npy"]
    with shared_cache(tmp_path_factory):
        line = [sys.executable, ROOT / "tests/batch_caller.py", *files]
        ran = emulate(tmp_path / "project", command=line)
    assert ran.verdict == "ok" and all(call.library for call in ran.served), ran
    results = np.load(files[1]).reshape(-1, 7168)
    assert len(results) == ranks * sum(range(33))
    assert (results == results[0]).all() == invariant
    exact = token.astype(np.float64).sum(axis=0)
    assert np.abs(results[0].view(bfloat16).astype(np.float64) - exact).max() < 0.2


@pytest.mark.parametrize(("large", "declined"), [("mesh-strict", False), ("mesh", True)])
def test_an_operator_keeps_the_sizes_of_an_entry_that_cannot_run(
    large, declined, operator, tmp_path
):
    """Only the first entry is compiled for RoCE."""
    small, path = tmp_path / "small.json", tmp_path / "two.json"
    hcclang.compile("allreduce/mesh-oneshot", small, topology="a2:2x2", target="aicpu")
    bundle({0: small, "4K": f"allreduce/{large}"}, path, ranks=4, target="aicpu")
    calls = [Call("AllReduce", 4, 100), Call("AllReduce", 4, 5000, declined=declined)]
    operator(path)(calls, topology="a2:2x2")
