"""The programs that the tests of jobs run."""

import os
import sys
from pathlib import Path

import pytest
from namespaces import ADDRESSES

from conftest import ROOT

ENDPOINT = f"tcp://{ADDRESSES[0]}:29500"
SAMPLES = ROOT / "target" / "debug"
RANK = [sys.executable, Path(__file__).with_name("rank.py")]
MPI = [Path(prefix).resolve() for prefix in os.environ.get("MPI", "").split()]
for_each_mpi = pytest.mark.parametrize(
    "mpi",
    [pytest.param(prefix, id=prefix.name) for prefix in MPI]
    or [pytest.param(None, marks=pytest.mark.skip(reason='needs MPI="PREFIX..."'))],
)
needs_samples = pytest.mark.skipif(
    not (SAMPLES / "run_all").exists(), reason="needs `cargo build -p hcclang-samples`"
)


def output(process, status=0, seconds=240):
    text, _ = process.communicate(timeout=seconds)
    assert process.returncode == status, text
    return text
