"""Algorithm plugins, with real libraries. docs/plugins.md maps each requirement to its test."""

import functools
import itertools
import json
import os
import re
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import hcclang
from conftest import ROOT, needs_linux
from hcclang import Communicator, CommunicatorError, UsageError

pytestmark = needs_linux

SOURCES = ROOT / "tests" / "plugins"
DEFAULT = "allreduce/one-shot"
SOAK = int(os.environ.get("HCCLANG_SOAK", "1"))
STRICT = ["-Wall", "-Wextra", "-Werror"]


@pytest.fixture(autouse=True, scope="module")
def private_files():
    """Plugins that others can write are refused."""
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("HCCL", "ASCEND"))]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return hcclang.sdk(tmp_path_factory.mktemp("sdk")).path


def compile_(*line):
    done = subprocess.run([*map(str, line)], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def library(home, tmp_path_factory):
    """Builds tests/plugins/plugin.c with some macros, once."""
    folder, numbers = tmp_path_factory.mktemp("plugins"), itertools.count()

    @functools.cache
    def library(**macros):
        path = folder / f"lib{macros.get('NAME', 'test')}{next(numbers)}.so"
        throws = any("throw" in str(value) for value in macros.values())
        line = ["g++", "-xc++"] if throws else ["gcc", "-std=gnu11"]
        line += [f"-D{name}={value}" for name, value in macros.items()]
        line += ["-shared", "-fPIC", *STRICT, f"-I{home}/include", SOURCES / "plugin.c", "-o", path]
        compile_(*line, *[f"-L{home}/lib64", "-lhcomm"] * ("RECORDED" in macros))
        return path

    return library


@pytest.fixture
def job(endpoint):
    """Runs a function on each rank. `plugins` may be a function of the rank."""

    def job(body, plugins=(), ranks=3, **options):
        def rank(number):
            own = plugins(number) if callable(plugins) else plugins
            with Communicator(endpoint, number, ranks, timeout=60, plugins=own, **options) as comm:
                return body(comm)

        with ThreadPoolExecutor(ranks) as pool:
            return list(pool.map(rank, range(ranks)))

    return job


def total(comm, count=100, dtype=np.float32, in_place=False):
    """Makes an AllReduce, checks it, and returns the name of its algorithm."""
    data = np.arange(count, dtype=dtype) + comm.rank
    result = comm.all_reduce(data, data if in_place else None)
    assert np.array_equal(result, np.arange(count) * comm.ranks + sum(range(comm.ranks)))
    return comm.last_algorithm


def alike(results):
    assert all(result == results[0] for result in results), results
    return results[0]


def chosen(*plugins, collective="allreduce", **options):
    options = {"size": 400} | ({} if "topology" in options else {"ranks": 4}) | options
    return hcclang.plugins(collective, load=plugins, **options).choice.algorithm


def helpers(parent="self"):
    tasks = Path(f"/proc/{parent}/task").glob("*/children")
    children = [child for task in tasks for child in task.read_text().split()]
    return [n for n in children if Path(f"/proc/{n}/comm").read_text() == "hcclang-plugin\n"]


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def configure(**keys):
        (tmp_path / "config.json").write_text(json.dumps(keys, default=str))
        monkeypatch.setenv("HCCLANG_PLUGIN_CONFIG", str(tmp_path / "config.json"))

    return configure


# Loading


def test_without_a_plugin_no_helper_starts(job, monkeypatch, capfd):
    monkeypatch.setenv("HCCL_ALGO_PLUGINS", "")
    found = job(lambda comm: (total(comm), helpers(), comm.plugins().details))
    nothing = {"plugins": (), "algorithms": (), "problems": (), "choice": None}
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
    assert command("plugins", "--json") == json.loads(json.dumps(listing.details))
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
        (problem,) = listing.problems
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
    (problem,) = listing.problems
    assert "config.json: " in problem
    assert cause in problem
    assert not listing.plugins


def test_a_misspelt_allow_loads_nothing(library, configure):
    for key in ["allowed", "allow_list", "AllowList", "alow", "allwo", "pluginAllow", "whitelist"]:
        configure(**{key: ["/nowhere"]})
        listing = hcclang.plugins(load=library())
        assert not listing.plugins
        assert re.search(f"`{key}`: .* `allow`; no plugin is loaded", listing.problems[0])
    configure(comment="ours", shallow=True, all=1)
    assert chosen(library()) == "Test"


def test_a_score_on_a_library_gets_a_warning(library, configure):
    configure(plugins=[{"path": library(), "score": 100}, library(NAME="A")])
    (problem,) = hcclang.plugins().problems
    assert problem == f"{library()} is a library, which scores itself; its `score` is ignored"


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
    assert "other users can write" in hcclang.plugins(load=good / "lib.so").problems[0]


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

    expected = ["Test", "allreduce/ring", "allreduce/nhr", "allgatherv/one-shot", "allgatherv/ring"]
    assert alike(job(body, [library(), path])) == expected
    assert chosen(path, size=4096, ranks=4) == "default"
    configure(plugins=[{"path": "tuned.json", "score": 9}])
    assert chosen(library(), size=4096, ranks=3) == "Test"


# Selection


def test_the_highest_score_wins_and_then_the_first_to_register(job, library):
    a, b, high = library(NAME="A"), library(NAME="B"), library(NAME="High", SCORE=11)
    assert [chosen(a, b), chosen(b, a), chosen(a, high, b)] == ["A", "B", "High"]
    assert chosen(library(SCORE=0)) == "Test"
    assert alike(job(total, [a, high, b])) == "High"


def test_what_no_plugin_serves_gets_the_default(job, library):
    picky = library(SCORE="call->bytes == 400 && call->dataType == 4 ? 1 : -1")
    declining = library(NAME="No", AT_EXECUTOR="return HCCLANG_NOT_SUPPORTED")

    def body(comm):
        names = [total(comm), total(comm, 101), total(comm, dtype=np.int32), total(comm, 0)]
        names.append(total(comm, in_place=comm.rank == 1))
        assert comm.all_gather(np.int8(comm.rank)).tolist() == [0, 1, 2]
        comm.all_reduce(np.ones(100, np.float32), algorithm="ring")
        return [*names, comm.last_algorithm, bool(comm.plugins())]

    expected = ["Test", DEFAULT, DEFAULT, DEFAULT, "Test", "allreduce/ring", True]
    assert alike(job(body, [picky, declining])) == expected


def test_a_plugin_applies_on_its_topologies(job, library, tmp_path):
    picky = library(TOPOLOGIES='"mesh_2d,a2,frozen"')
    own = shutil.copy(ROOT / "crates/topology/tests/samples/cluster-v1.json", tmp_path)
    clusters = ["mesh2d:2x2", "a2:2x2", own, "950:2x2"]
    assert [chosen(picky, topology=one) for one in clusters] == ["Test"] * 3 + ["default"]
    sees = "call->servers == 2 && call->serverOf[1] == 0 && call->serverOf[2] == 1 ? 1 : -1"
    assert alike(job(total, [library(SCORE=sees)], topology="950:2+1")) == "Test"


def test_force_and_disable(library, monkeypatch, configure):
    never = library(NAME="Never", SCORE=-1)
    plugins = library(NAME="A"), library(NAME="High", SCORE=11), never
    for variable, value, name in [
        ("FORCE", "Never, A", "A"),
        ("FORCE", "allgather/mesh,allreduce/nhr", "allreduce/nhr"),
        ("DISABLE", "High", "A"),
        ("DISABLE", plugins[1].name, "A"),
        ("DISABLE", "*", "default"),
    ]:
        with monkeypatch.context() as patch:
            patch.setenv(f"HCCLANG_PLUGIN_{variable}", value)
            assert chosen(*plugins) == name
    configure(force="A")
    assert chosen(*plugins) == "A"
    monkeypatch.setenv("HCCLANG_PLUGIN_FORCE", "Nobody")
    assert chosen(*plugins) == "High"
    assert '"Nobody" is forced' in hcclang.plugins().problems[0]


@pytest.mark.parametrize(
    ("setting", "topology", "allreduce", "allgather"),
    [
        ("level0:NA;level1:ring", "950:4", "ring", "ring"),
        ("level0:NA; level1:H-D_R", "a2:2x2", "sequence-rhd", "sequence-rhd"),
        ("allreduce=level0:NA;level1:NHR/alltoall=level0:NA;level1:ring", "950:4", "nhr", None),
        ("level0:NA;level1:pairwise", "950:4", None, None),
        ("nhr", "950:4", "nhr", "nhr"),
        ("nhr;allreduce:sole{mesh_one_shot}", "950:4", "mesh-oneshot", "nhr"),
        ("allreduce:mesh;parallel{level0=mesh,level1=nhr}", "950:2x2", "parallel", "parallel"),
        ("sequence{not(mesh),nhr}", "950:2x2", "sequence-concur", "sequence-concur"),
        ("meshchunk;nhr;allreduce:not(nhr)", "950:4", "mesh-chunk", "nhr"),
        ("not(sole{})", "950:2x2", "sequence-concur", "sequence-concur"),
        ("allreduce:strictordered{mesh}", "950:4", "mesh-strict", None),
    ],
)
def test_hccl_algo_picks_a_built_in(monkeypatch, setting, topology, allreduce, allgather):
    monkeypatch.setenv("HCCL_ALGO", setting)
    for collective, family in [("allreduce", allreduce), ("allgather", allgather)]:
        name = f"{collective}/{family}" if family else "default"
        assert chosen(collective=collective, topology=topology) == name


def test_hccl_algo_comes_after_the_plugins(job, library, monkeypatch):
    monkeypatch.setenv("HCCL_ALGO", "level0:NA;level1:ring")
    picky = library(SCORE="call->count == 100 ? 1 : -1")
    found = job(lambda comm: [total(comm), total(comm, 7, in_place=True)], [picky])
    assert alike(found) == ["Test", "allreduce/ring"]
    for bad in ["level1:rung", "level7:ring", "sole{", "sum:nhr", "sole{=}", "not(", "\u00e9{"]:
        monkeypatch.setenv("HCCL_ALGO", bad)
        assert re.fullmatch("HCCL_ALGO: .*; it is ignored", hcclang.plugins().problems[0])


def test_strict_determinism_admits_only_rank_order(library, monkeypatch):
    shifted, ordered = library(NAME="Shifted", SCORE=11, FIRST=1), library()
    monkeypatch.setenv("HCCL_ALGO", "level0:NA;level1:ring")
    monkeypatch.setenv("HCCL_DETERMINISTIC", "true")
    assert [chosen(shifted, ordered), chosen()] == ["Shifted", "allreduce/ring"]
    monkeypatch.setenv("HCCL_DETERMINISTIC", "STRICT")
    assert [chosen(shifted, ordered), chosen()] == ["Test", "default"]
    assert chosen(shifted, dtype="int32") == chosen(shifted, op="max") == "Shifted"


def test_ranks_choose_alike_when_a_library_loads_on_only_some(job, library, tmp_path, capfd):
    common, high = library(), library(NAME="High", SCORE=11)
    elsewhere = shutil.copy(common, tmp_path / "same.so")
    for lists, name in [
        ([[common, high], [elsewhere], [high, common]], "Test"),
        ([[], [], [high]], DEFAULT),
        ([[high], [high], [library(NAME="High", SCORE=12)]], DEFAULT),
    ]:
        found = job(lambda comm: (total(comm), comm.plugins()), lists.__getitem__)
        assert alike(found)[0] == name
    logged = capfd.readouterr().err
    for rank, lacking in itertools.product(range(3), ["rank 1", "ranks 0-1", "rank 2"]):
        cause = f"it is not loaded there, or differs (on {lacking})"
        assert f"rank {rank}: plugin {high} is set aside: {cause}" in logged


def test_a_cached_call_does_not_enter_the_plugin(job, library, tmp_path):
    diary = tmp_path / "diary"

    def body(comm):
        window = comm.window(5000)
        total(comm), total(comm, 5000), comm.barrier()
        before = diary.read_text()
        for _ in range(50):
            total(comm), total(comm, 5000, in_place=True), comm.all_reduce(window, window)
        assert (comm.last_algorithm, diary.read_text()) == ("Test", before)

    job(body, [library(DIARY=f'"{diary}"')])
    entries = [line.split() for line in diary.read_text().splitlines()]
    assert str(os.getpid()) not in {process for _, process in entries}
    lives = [what for what, _ in entries if what not in ("load", "score")]
    assert lives == ["create", "describe", "destroy"] * 2


def test_ranks_that_disagree_fail_as_without_plugins(job, library):
    def body(comm):
        total(comm)
        with pytest.raises(CommunicatorError, match=r"rank 2 called allreduce\(count 7,"):
            total(comm, 7 if comm.rank == 2 else 100)
        with pytest.raises(CommunicatorError, match=r'rank 1 called unload_plugin\("1"\)'):
            comm.unload_plugin(str(comm.rank))
        with pytest.raises(UsageError, match='is called "Nobody"'):
            comm.unload_plugin("Nobody")
        return total(comm, 7)

    assert alike(job(body, [library()])) == "Test"


# Faults

MISDEEDS = {
    "crash": ("CRASH", "it crashed with a segmentation fault"),
    "exit": ("exit(0)", "it exited with status 0"),
    "exception": ("[] { throw 1; }()", "it aborted, as after an uncaught exception"),
    "loop": ("SPIN", "it did not return within 0.5 s"),
    "memory": ("GROW", "it took more than 32 MiB of memory"),
}
PLACES = {"AT_LOAD": "while loading", "AT_SCORE": "in scoring", "AT_EXECUTOR": "in its executor"}
FAULTS = {
    **{
        f"{name} {place}": ({place: code}, f"{words}, {cause}")
        for name, (code, cause) in MISDEEDS.items()
        for place, words in PLACES.items()
    },
    "no symbol": (
        {"HcclangPluginRegister": "Misspelt"},
        'it has no extern "C" symbol HcclangPluginRegister',
    ),
    "undefined symbol": ({"AT_SCORE": "int Gone(void); Gone()"}, "undefined symbol: Gone"),
    "abi": ({"ABI": 2}, "it has ABI version 2, and this HCCLang serves 1"),
    "fickle score": ({"SCORE": "++counter"}, "its score changes for equal input: 1, then 2"),
    "score by rank": ({"SCORE": "getpid()"}, "its score changes for equal input: "),
    "error": ({"AT_EXECUTOR": "return 4"}, "in its executor, it returned error 4"),
    "misuse": ({"AT_EXECUTOR": "builder->buffer(builder, 9, 0)"}, "rank 9 is out of range"),
    "wrong": ({"SKIP": 1}, "wrong-result: "),
    "recorded wrong": ({"RECORDED": 1, "SKIP": 1}, "wrong-result: "),
    "recorded deadlock": ({"RECORDED": 1, "DEADLOCK": 1}, "deadlock: "),
    "recorded crash": ({"RECORDED": 1, "AT_EXECUTOR": "CRASH"}, "segmentation fault"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_library_is_logged_and_set_aside(job, library, fault, configure, capfd):
    macros, cause = FAULTS[fault]
    faulty = library(NAME="Bad", **{"SCORE": 99} | macros)
    # Under a tight limit, a slow machine might fail a sound library too.
    limits = {"loop": {"timeout": 0.5}, "memory": {"memory-mib": 32}}.get(fault.split()[0], {})
    configure(**limits)
    plugins, name = ([faulty], DEFAULT) if limits else ([faulty, library()], "Test")
    found = job(lambda comm: ([total(comm), total(comm, 9)], comm.plugins()), plugins)
    assert alike(found)[0] == [name, name]
    assert not alike(found)[1]
    lines = [line for line in capfd.readouterr().err.splitlines() if "is set aside" in line]
    assert sorted(line.split(": ")[1] for line in lines) == ["rank 0", "rank 1", "rank 2"]
    assert all(f"plugin {faulty}" in line and cause in line for line in lines), lines
    assert not helpers()


def test_a_missing_or_damaged_file_is_logged_and_set_aside(job, library, tmp_path, write, capfd):
    (tmp_path / "cut.so").write_bytes(library().read_bytes()[:100])
    os.mkfifo(tmp_path / "pipe.so")
    hcclang.bundle("allreduce/ring", tmp_path / "stuck.json", ranks=3)
    text = (tmp_path / "stuck.json").read_text()
    write("stuck.json", text.replace('"op": "signal", "to"', '"op": "wait", "from"', 1))
    causes = {
        tmp_path / "gone.so": "cannot read it: No such file",
        tmp_path / "cut.so": "cannot load it: ",
        tmp_path / "pipe.so": "it is not a regular file",
        write("notes.txt", "hello"): "it is neither a shared library nor a Bundle",
        tmp_path / "stuck.json": 'its entry "allreduce/ring", for any size: deadlock: ',
    }
    assert alike(job(total, [*causes, library()])) == "Test"
    logged = capfd.readouterr().err
    for path, cause in causes.items():
        assert logged.count(f"plugin {path} is set aside: {cause}") == 3, logged


def test_a_crash_spares_the_other_algorithms_of_its_library(job, library):
    late = library(TWIN="Twin", AT_SCORE="if (call->count == 9) CRASH")
    found = job(lambda comm: [total(comm), total(comm, 9), total(comm)], [late])
    assert alike(found) == ["Test", "Twin", "Twin"]


def test_what_a_plugin_prints_outlives_its_crash(library, capfd):
    assert chosen(library(AT_SCORE='printf("last words"); CRASH')) == "default"
    assert "last words" in capfd.readouterr().err


def test_a_score_that_drifts_is_found_at_a_later_call(job, library):
    drifting = library(SCORE="++counter > 2")
    assert alike(job(lambda comm: [total(comm), total(comm, 9)], [drifting])) == ["Test", DEFAULT]


def test_the_base_class_reports_exceptions(home, tmp_path):
    line = ["g++", "-std=c++14", "-shared", "-fPIC", *STRICT, f"-I{home}/include"]
    compile_(*line, SOURCES / "throwing.cc", "-o", tmp_path / "lib.so")
    listing = hcclang.plugins("allreduce", size=8, ranks=2, load=tmp_path / "lib.so")
    assert [one.fault for one in listing.algorithms] == [
        "in scoring, it threw an exception: no score",
        "in its executor, it threw an exception: no plan",
    ]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_helper_ends_with_its_job(library, endpoint, tmp_path, number):
    diary = tmp_path / "diary"
    stuck = library(AT_SCORE="SPIN", DIARY=f'"{diary}"')
    code = f"import hcclang; hcclang.Communicator({endpoint!r}, 0, 1).all_reduce([1.0])"
    variables = os.environ | {"HCCL_ALGO_PLUGINS": str(stuck), "HCCLANG_PLUGIN_TIMEOUT": "70"}
    with subprocess.Popen([sys.executable, "-c", code], env=variables) as rank:
        try:
            eventually(lambda: diary.exists() and "score" in diary.read_text())
            helper = os.pidfd_open(int(*helpers(rank.pid)))
            rank.send_signal(number)
            assert rank.wait(60) == -number
        finally:
            rank.kill()
    assert select.select([helper], [], [], 60)[0]
    os.close(helper)


# Changes while the job runs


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


# Executors that make the toolkit's calls, and HCCL's own format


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
def test_a_generated_plugin_loads(job, home, tmp_path, monkeypatch, target):
    choices = [{"1KiB": "allreduce/ring"}, "broadcast/star", "gather/star"]
    hcclang.bundle(choices, tmp_path / "my algo.json", topology="950:3", target=target)
    made = hcclang.generate(tmp_path / "my algo.json", tmp_path / "project", plugin=True)
    assert made.symbols == ("HcclAlgoPluginAllReduce", "HcclAlgoPluginBroadcast")
    assert "has no gather, so that is left out" in made.text
    compile_("env", f"ASCEND_HOME_PATH={home}", "bash", tmp_path / "project/build.sh", "--debug")
    moved = (tmp_path / "project/build/plugins").rename(tmp_path / "moved")
    monkeypatch.setenv("HCCL_PLUGIN_ALG_DIR", str(moved))

    def body(comm):
        names = [total(comm, 256), total(comm, 255), total(comm, 256, np.int64)]
        assert comm.broadcast(np.full(5, comm.rank), root=2).tolist() == [2] * 5
        return [*names, comm.last_algorithm, bool(comm.plugins())]

    assert alike(job(body)) == ["MyAlgo", DEFAULT, DEFAULT, "MyAlgo", True]
    elsewhere = hcclang.plugins("allreduce", size="1M", topology="950:2+1")
    assert elsewhere.choice.candidates[1].outcome == "not applicable"
    with pytest.raises(UsageError, match="plugin format has no all2allv"):
        hcclang.generate("all2allv/mesh", tmp_path / "other", ranks=2, plugin=True)


# Programs without Python, and the examples


def test_a_c_program_changes_its_plugins(home, library, tmp_path):
    program = tmp_path / "program"
    paths = [f"-I{home}/include", f"-L{home}/lib64", f"-Wl,-rpath,{home}/lib64"]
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
    assert {f"test_{name}" for name in re.findall(r"`(\w+)`", guide)} <= set(globals())
