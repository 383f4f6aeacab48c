"""The parts of the demo and of the manual that build C++, or need PyTorch or UCX."""

import subprocess
import sys

import pytest
import test_docs
from host_fixtures import needs_ucx
from test_torch_training import torchrun  # noqa: F401

from conftest import ROOT


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_the_demo_runs_again_after_an_edit(examples, tmp_path):
    for _ in range(2):
        line = [sys.executable, examples / "demo.py"]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        assert done.stdout.count("ok: HcclAllReduce, allreduce on 8 ranks") == 2
        assert "ran on numbers: they agree with the reference" in done.stdout
        (tmp_path / "build/demo/found/op_host/exec_op.cc").write_text("#error edited\n")


@pytest.mark.usefixtures("torchrun")
@pytest.mark.parametrize("page", ["guides.md", "training-step.md"])
def test_the_guides(page, examples, tmp_path, monkeypatch, endpoint):
    test_docs.test_examples_run_and_links_lead_somewhere(
        ROOT / "docs" / page, examples, tmp_path, monkeypatch, endpoint, heavy=True
    )


@needs_ucx
def test_the_page_on_hosts(examples, tmp_path, monkeypatch, endpoint):
    test_docs.test_examples_run_and_links_lead_somewhere(
        ROOT / "docs" / "hosts.md", examples, tmp_path, monkeypatch, endpoint, heavy=True
    )
