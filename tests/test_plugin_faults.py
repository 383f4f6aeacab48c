"""Plugins: real libraries, each with one fault."""

import os
import select
import signal
import subprocess
import sys

import pytest
from plugging import (
    DEFAULT,
    MARKS,
    SOURCES,
    STRICT,
    alike,
    chosen,
    compile_,
    eventually,
    helpers,
    total,
)

import hcclang

pytest_plugins = ["plugin_fixtures"]
pytestmark = MARKS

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


def test_the_base_class_reports_exceptions(plugin_toolkit, tmp_path):
    line = ["g++", "-std=c++14", "-shared", "-fPIC", *STRICT, f"-I{plugin_toolkit}/include"]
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
