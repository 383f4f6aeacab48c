"""Plugins: executors that make the toolkit's calls, and HCCL's own format."""

import shutil

import numpy as np
import pytest
from plugging import DEFAULT, MARKS, SOAK, alike, compile_, total

import hcclang
from hcclang import UsageError

pytest_plugins = ["plugin_fixtures"]
pytestmark = MARKS


def test_a_recorded_executor_moves_data(job, library):
    def body(comm):
        names = [total(comm), total(comm, in_place=True), total(comm, 10_001)]
        return [*names, total(comm, dtype=np.int64), bool(comm.plugins())]

    assert alike(job(body, [library(RECORDED=1)])) == ["Test", "Test", "Test", DEFAULT, True]


def test_a_folder_in_hccls_format_loads(job, library, tmp_path, monkeypatch):
    folder = tmp_path / "AllReduce"
    folder.mkdir()
    monkeypatch.setenv("HCCL_PLUGIN_ALG_DIR", str(tmp_path))

    def install(**macros):
        macros = {"SELECTOR": "Sum", "IMPLEMENTATION": '"libimpl.so"'} | macros
        shutil.copy(library(**macros), folder / "libhccl_plugin_allreduce_selector.so")
        return hcclang.plugins("allreduce", size=400, ranks=2).text

    assert f"its implementation, {folder}/libimpl.so: cannot read it" in install()
    shutil.copy(library(RECORDED=1), folder / "libimpl.so")
    assert 'no extern "C" symbol Gone' in install(SELECTOR="Gone")
    assert "ABI version 2" in install(ABI=2)
    install()
    assert alike(job(lambda comm: [total(comm), total(comm, 99)])) == ["Test", DEFAULT]


@pytest.mark.parametrize("target", ["aicpu", "ccu"][: 1 + (SOAK > 1)])
def test_a_generated_plugin_loads(job, plugin_toolkit, tmp_path, monkeypatch, target):
    choices = [{"1KiB": "allreduce/ring"}, "broadcast/star", "gather/star"]
    hcclang.bundle(choices, tmp_path / "my algo.json", topology="950:3", target=target)
    made = hcclang.generate(tmp_path / "my algo.json", tmp_path / "project", plugin=True)
    assert made.symbols == ("HcclAlgoPluginAllReduce", "HcclAlgoPluginBroadcast")
    assert "has no gather, so that is left out" in made.text
    compile_(
        "env",
        f"ASCEND_HOME_PATH={plugin_toolkit}",
        "bash",
        tmp_path / "project/build.sh",
        "--debug",
    )
    moved = (tmp_path / "project/build/plugins").rename(tmp_path / "moved")
    monkeypatch.setenv("HCCL_PLUGIN_ALG_DIR", str(moved))

    def body(comm):
        names = [total(comm, 256), total(comm, 255), total(comm, 256, np.int64)]
        assert comm.broadcast(np.full(5, comm.rank), root=2).tolist() == [2] * 5
        return [*names, comm.last_algorithm, bool(comm.plugins())]

    assert alike(job(body)) == ["MyAlgo", DEFAULT, DEFAULT, "MyAlgo", True]
    elsewhere = hcclang.plugins("allreduce", size="1M", topology="950:2+1")
    assert elsewhere.choice.candidates[1].outcome == "not applicable"
    damaged = hcclang.Topology.load("950:3", down="0-1")
    elsewhere = hcclang.plugins("allreduce", size="1M", topology=damaged)
    assert elsewhere.choice.candidates[1].outcome == "not applicable"
    with pytest.raises(UsageError, match="plugin format has no all2allv"):
        hcclang.generate("all2allv/mesh", tmp_path / "other", ranks=2, plugin=True)


def test_a_selector_that_cannot_tell_two_clusters_apart_is_warned_of(plugin_toolkit, tmp_path):
    hcclang.generate("allreduce/ring", tmp_path, topology="950:3+2", plugin=True)
    compile_("env", f"ASCEND_HOME_PATH={plugin_toolkit}", "bash", tmp_path / "build.sh", "--debug")
    own, other = (
        hcclang.plugins("allreduce", size="1M", topology=cluster, load=tmp_path / "build/plugins")
        for cluster in ("950:3+2", "950:4+1")
    )
    assert own and own.choice.algorithm != "default"
    assert not other and other.choice.algorithm == "default"
    assert "fails under HCCL" in other.warnings[0]


def test_no_plugin_is_generated_for_a_chip_on_which_hccl_asks_for_none(tmp_path):
    with pytest.raises(hcclang.UsageError, match="only on an Ascend 950"):
        hcclang.generate("allreduce/ring", tmp_path, topology="a3:4x2", plugin=True)
