"""Plugins: changes while the job runs."""

import itertools
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

from plugging import DEFAULT, MARKS, alike, eventually, helpers, total

pytest_plugins = ["plugin_fixtures"]
pytestmark = MARKS


def test_unloading_and_reloading_take_effect_at_one_call(job, library, tmp_path):
    path = shutil.copy(library(NAME="A"), tmp_path / "lib.so")

    def body(comm):
        names = [total(comm), comm.load_plugin(path) or total(comm)]
        comm.unload_plugin("A")
        names.append(total(comm))
        assert not helpers()
        comm.barrier()
        if comm.rank == 0:
            shutil.copy(library(NAME="B"), path)
        comm.reload_plugins()
        return [*names, total(comm)]

    assert alike(job(body)) == [DEFAULT, "A", DEFAULT, "B"]


def test_watching_outlasts_a_broken_config(job, library, tmp_path, configure):
    first, second = library(NAME="A"), library(NAME="B")
    configure(watch=True, plugins=[first])

    def body(comm):
        assert total(comm) == "A"
        for text in ("{", "[]"):
            (tmp_path / "config.json").write_text(text)
            cause = "not JSON" if text == "{" else "not a JSON object"
            eventually(lambda cause=cause: total(comm) == DEFAULT and cause in comm.plugins().text)
        configure(watch=True, plugins=[second])
        eventually(lambda: total(comm) == "B")

    job(body, ranks=1)


def test_relative_paths_outlast_a_change_of_folder(job, library, tmp_path, write, monkeypatch):
    (tmp_path / "ok").mkdir()
    for name in "AB":
        shutil.copy(library(NAME=name), tmp_path / "ok" / f"{name}.so")
    write("config.json", '{"plugins": ["ok/A.so"]}')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HCCLANG_PLUGIN_CONFIG", "config.json")
    monkeypatch.setenv("HCCL_ALGO_PLUGINS", "./ok/B.so")
    monkeypatch.setenv("HCCLANG_PLUGIN_ALLOW", "ok")

    def body(comm):
        before = comm.plugins()
        os.chdir("ok")
        comm.reload_plugins()
        assert comm.plugins() == before
        return [(one.name, one.state) for one in before.algorithms]

    assert job(body, ranks=1) == [[("A", "active"), ("B", "active")]]


def test_reloading_under_load_loses_no_call(job, library, tmp_path, configure):
    versions = {
        "A": library(NAME="A"),
        DEFAULT: library(NAME="Bad", SCORE=99, AT_SCORE="CRASH"),
        "B": library(NAME="B"),
    }
    path, seen, over = shutil.copy(versions["B"], tmp_path / "lib.so"), [""], threading.Event()
    configure(watch=True)

    def deploy():
        try:
            for name, version in versions.items():
                shutil.copy(version, tmp_path / "new.so").replace(path)
                eventually(lambda name=name: seen[0] == name)
        finally:
            over.set()

    def body(comm):
        names = []
        for turn in itertools.count():
            names.append(total(comm, 100 + turn % 3, in_place=turn % 5 == comm.rank))
            seen[0] = names[-1]
            if turn % 1000 == 999:
                comm.reload_plugins()
            stop = comm.all_gather_v([over.is_set() * 1], counts=[1] * comm.ranks)
            if stop.any():
                return names
        return None

    with ThreadPoolExecutor(1) as pool:
        deployed = pool.submit(deploy)
        names = alike(job(body, [path]))
        deployed.result()
    assert [name for name, _ in itertools.groupby(names)][-3:] == [*versions]
