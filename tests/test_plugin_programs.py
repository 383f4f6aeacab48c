"""Plugins: programs without Python, the examples and the guide."""

import re
import shutil
import subprocess

import numpy as np
import pytest
from plugging import MARKS, SOURCES, STRICT, alike, compile_

from conftest import ROOT

pytest_plugins = ["plugin_fixtures"]
pytestmark = MARKS


def test_a_c_program_changes_its_plugins(plugin_toolkit, library, tmp_path):
    program = tmp_path / "program"
    paths = [
        f"-I{plugin_toolkit}/include",
        f"-L{plugin_toolkit}/lib64",
        f"-Wl,-rpath,{plugin_toolkit}/lib64",
    ]
    compile_("gcc", *STRICT, SOURCES / "changes.c", *paths, "-lhccl", "-lascendcl", "-o", program)
    variables = {"HCCLANG_PLUGIN_VERBOSE": "1", "HCCL_ALGO": "nhr", "PATH": ""}
    for algo, level, names in [
        ("level0:NA;level1:ring", 0, ["allreduce/ring", "Test"] * 2),
        ("", 2, ["default"] * 3),
    ]:
        line = [program, library(RECORDED=1), algo, str(level)]
        done = subprocess.run(line, env=variables, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        assert re.findall(r"runs (\S+)", done.stderr) == names
        assert done.stderr.count('no plugin or algorithm is called "Nobody"') == 3

    # With nothing to load at the start, the config is read again only in another folder.
    (tmp_path / "config.json").write_text("{}")
    line, variables = (
        [program, library(RECORDED=1), "", "0"],
        {"HCCLANG_PLUGIN_CONFIG": "config.json"},
    )
    done = subprocess.run(line, env=variables, cwd=tmp_path, capture_output=True, timeout=120)
    assert (done.returncode, done.stderr.count(b"config.json")) == (0, 0), done.stderr


@pytest.mark.skipif(not shutil.which("rustc"), reason="there is no rustc")
def test_the_rust_example_moves_data(job, examples, tmp_path):
    source, plugin = examples / "plugins" / "direct.rs", tmp_path / "libdirect.so"
    compile_("rustc", "--edition=2021", "--crate-type=cdylib", "-Dwarnings", source, "-o", plugin)

    def body(comm):
        own, ranks = comm.rank, range(comm.ranks)
        assert comm.all_gather([own, 7]).tolist() == [0, 7, 1, 7, 2, 7]
        names = {comm.last_algorithm}
        assert comm.all2all([10 * own + to for to in ranks]).tolist() == [own, 10 + own, 20 + own]
        names.add(comm.last_algorithm)
        sent = np.repeat([10 * own + to for to in ranks], [0, 1, 2])
        got = comm.all2all_v(sent, send_counts=[0, 1, 2], receive_counts=[own] * 3)
        assert got.tolist() == np.repeat([own, 10 + own, 20 + own], own).tolist()
        return names | {comm.last_algorithm}

    assert alike(job(body, [plugin])) == {"Direct"}


def test_the_guide_names_real_tests():
    guide = (ROOT / "docs" / "plugins.md").read_text().partition("| Id |")[2]
    tests = "".join(path.read_text() for path in (ROOT / "tests").glob("test_plugin_*.py"))
    assert set(re.findall(r"`(\w+)`", guide)) <= set(re.findall(r"def test_(\w+)", tests))
