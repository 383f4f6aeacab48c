"""Plugins: what loads, and what is refused."""

import os
import re
import shutil

import numpy as np
import pytest
from plugging import DEFAULT, MARKS, SOURCES, alike, chosen, helpers, total

import hcclang
from hcclang import Communicator

pytest_plugins = ["plugin_fixtures"]
pytestmark = MARKS


def test_without_a_plugin_no_helper_starts(job, monkeypatch, capfd):
    monkeypatch.setenv("HCCL_ALGO_PLUGINS", "")
    found = job(lambda comm: (total(comm), helpers(), comm.plugins().details))
    nothing = {"plugins": [], "algorithms": [], "warnings": [], "choice": None}
    assert alike(found) == (DEFAULT, [], nothing)
    assert capfd.readouterr().err == ""


def test_plugins_load_at_start_up_and_are_listed(job, library, monkeypatch, command):
    first, second = (
        library(NAME="A", TWIN="B", AT_LOAD='puts("no JSON")'),
        library(NAME="C", TOPOLOGIES='"CLOS, dgx1"'),
    )
    monkeypatch.setenv("HCCL_ALGO_PLUGINS", f"{first}::{second}:{first}")
    listing = alike(job(Communicator.plugins))
    assert [(one.name, one.plugin, one.topologies) for one in listing.algorithms] == [
        ("A", str(first), []),
        ("B", str(first), []),
        ("C", str(second), ["CLOS", "dgx1"]),
    ]
    assert not helpers()
    assert command("plugins", "--json") == listing.details
    assert "gone.so: set aside: cannot read it" in command("plugins", "--load=gone.so", status=1)


def test_the_config_names_plugins(library, tmp_path, monkeypatch):
    shutil.copy(library(NAME="A"), tmp_path / "a.so")
    monkeypatch.setenv("HCCL_ALGO_PLUGINS", str(library(NAME="B")))
    frozen = (SOURCES / "config-v1.json").read_text()
    saved = frozen.replace('"timeout": 5', '"Timeout": "5"').replace("memory-mib", "memory_MiB")
    for text in (frozen, "\ufeff" + saved.replace("\n", "\r\n")):
        (tmp_path / "config.json").write_text(text, newline="")
        listing = hcclang.plugins(config=tmp_path / "config.json")
        assert [(one.name, one.state) for one in listing.algorithms] == [
            ("A", "active"),
            ("B", "disabled"),
        ]
        (problem,) = listing.warnings
        assert "a.so is a library, which scores itself" in problem


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "it is not JSON: EOF while parsing an object at line 1"),
        ("[" * 999, "it is not JSON"),
        ('{"version": 2}', "reads only 1"),
        ('{"timeout": -1}', "`timeout`: -1 is not a number"),
        ('{"allow": [3]}', "3 is not a path"),
    ],
    ids=range(5),
)
def test_a_bad_config_loads_nothing(library, write, text, cause):
    listing = hcclang.plugins(config=write("config.json", text), load=library())
    (problem,) = listing.warnings
    assert "config.json: " in problem
    assert cause in problem
    assert not listing.plugins


def test_a_misspelt_allow_loads_nothing(library, configure):
    for key in ["allowed", "allow_list", "AllowList", "alow", "allwo", "pluginAllow", "whitelist"]:
        configure(**{key: ["/nowhere"]})
        listing = hcclang.plugins(load=library())
        assert not listing.plugins
        assert re.search(f"`{key}`: .* `allow`; no plugin is loaded", listing.warnings[0])
    configure(comment="ours", shallow=True, all=1)
    assert chosen(library()) == "Test"


def test_a_near_miss_loads_nothing_and_an_unrelated_key_changes_nothing(library, configure):
    for keys, words in [
        ({"disabled": "Test"}, "`disabled`: .* `disable`"),
        ({"time-uot": 1}, "`time-uot`: .* `timeout`"),
        ({"plugins": [{"path": "b.json", "scor": 1}]}, "`plugins`: item 0, `scor`: .* `score`"),
    ]:
        configure(**keys)
        listing = hcclang.plugins(load=library())
        assert not listing.plugins
        assert re.search(f"config.json: {words}", listing.warnings[0])
    configure(comment="ours", memoryMiB="512", plugins=[{"Path": library(), "owner": "me"}])
    assert hcclang.plugins()
    assert chosen() == "Test"


def test_a_score_on_a_library_gets_a_warning(library, configure):
    configure(plugins=[{"path": library(), "score": 100}, library(NAME="A")])
    (problem,) = hcclang.plugins().warnings
    assert problem.endswith(
        f"{library()} is a library, which scores itself; its `score` is ignored"
    )


def test_default_is_no_name_for_an_algorithm(library):
    (algorithm,) = hcclang.plugins(load=library(NAME="default")).algorithms
    assert algorithm.fault == "that name stands for the built-in choice"


def test_a_disabled_plugin_is_not_loaded(job, library, tmp_path, configure, capfd):
    path = library(DIARY=f'"{tmp_path / "diary"}"')
    for name in (path.name, path, "*"):
        configure(disable=[name, "Test"])
        algorithm, listing = alike(job(lambda comm: (total(comm), comm.plugins()), [path]))
        assert (algorithm, bool(listing)) == (DEFAULT, True)
        assert listing.text.startswith(f"{path}: disabled\n")
    assert not (tmp_path / "diary").exists()
    assert capfd.readouterr().err == ""


def test_the_allow_list_is_checked_on_the_resolved_path(library, tmp_path, configure, monkeypatch):
    diary, good, bad = tmp_path / "diary", tmp_path / "ok" / "sub", tmp_path / "okay"
    for folder in (good, bad):
        folder.mkdir(parents=True)
        shutil.copy(library(DIARY=f'"{diary}"'), folder / "lib.so")
    (good / "link.so").symlink_to(bad / "lib.so")
    configure(allow=["ok"])

    def fault(path):
        return hcclang.plugins(load=path).plugins[0].fault

    for path in (bad / "lib.so", good / "link.so", good / "../../okay/lib.so"):
        assert "is under no allowed folder" in fault(path)
    for path in (good / "lib.so", good, good.parent):
        for mode in (0o775, 0o757):
            path.chmod(mode)
            assert f"other users can write {path};" in fault(good / "lib.so")
        path.chmod(0o755)
        if os.geteuid() == 0:
            os.chown(path, 12345, -1)
            assert f"{path} belongs to user 12345" in fault(good / "lib.so")
            os.chown(path, 0, -1)
    monkeypatch.setenv("HCCLANG_PLUGIN_ALLOW", str(bad))
    assert all("no allowed folder" in fault(folder / "lib.so") for folder in (good, bad))
    assert not diary.exists()
    monkeypatch.setenv("HCCLANG_PLUGIN_ALLOW", f"{bad}:{good}")
    assert fault(good / "lib.so") is None
    (tmp_path / "config.json").chmod(0o666)
    assert "other users can write" in hcclang.plugins(load=good / "lib.so").warnings[0]


def test_a_duplicate_name_is_refused_unless_overridden(job, library, configure):
    both = library(NAME="A"), library(NAME="A", SCORE=5)
    first, second = hcclang.plugins(load=both).algorithms
    assert (first.state, second.state) == ("active", "set aside")
    assert f"{both[0]} has that name already" in second.fault
    configure(override=["A"])

    def score(comm):
        total(comm)
        return comm.plugins().choice.candidates[0].score

    def body(comm):
        return score(comm), comm.unload_plugin(both[1].name), score(comm)

    assert alike(job(body, both)) == (5, None, 10)


def test_a_plugin_of_a_later_header_loads(library):
    assert chosen(library(NEWER=1)) == "Test"


def test_a_bundle_is_a_plugin(job, library, tmp_path, configure):
    path = tmp_path / "tuned.json"
    choices = [{"1KiB": "allreduce/ring", "2KiB": "allreduce/nhr"}, {99: "allgatherv/ring"}]
    hcclang.bundle(choices, path, ranks=3, target="aicpu")

    def gathered(comm, count):
        counts = [count, 0, 1]
        result = comm.all_gather_v(np.full(counts[comm.rank], comm.rank, np.int8), counts=counts)
        assert result.tolist() == [0] * count + [2]
        return comm.last_algorithm

    def body(comm):
        return [total(comm, n) for n in (255, 256, 512)] + [gathered(comm, n) for n in (97, 98)]

    expected = ["Test", "allreduce/ring", "allreduce/nhr", "allgatherv/on-host", "allgatherv/ring"]
    assert alike(job(body, [library(), path])) == expected
    assert chosen(path, size=4096, ranks=4) == "default"
    configure(plugins=[{"path": "tuned.json", "score": 9}])
    assert chosen(library(), size=4096, ranks=3) == "Test"
