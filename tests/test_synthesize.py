"""`hcclang synthesize`, as a user runs it."""

import json
import os
import pty
import select
import signal
import subprocess
import sys

import pytest

import hcclang
from conftest import needs_linux

CALL = ["--topology", "950:3+2", "--down", "0-1", "--size", "8M"]


def test_other_verbs_take_the_plan_and_agree_on_its_time(command, tmp_path):
    options = ["--target", "aicpu", "--html", "page.html", "--json"]
    found = command("synthesize", "ReduceScatter", *CALL, "-o", "plan.xml", *options)
    assert (found["name"], found["complete"]) == ("reducescatter/pairs", True)
    [predicted] = command("predict", "plan.xml", *CALL, "--json")["results"]
    assert (predicted["time_us"], predicted["bound_us"]) == (found["time_us"], found["bound_us"])
    assert command("simulate", "plan.xml", "--count", 1009, "--json")["verdict"] == "ok"
    command("generate", "plan.xml", "--target", "aicpu", "-o", "operator")
    assert "reducescatter/pairs" in (tmp_path / "page.html").read_text()


@needs_linux
def test_the_plan_runs_on_processes(tmp_path):
    cluster, path = hcclang.Topology.load("950:4", down="0-1"), tmp_path / "plan.json"
    found = hcclang.synthesize("allreduce", path, topology=cluster, size="1M", in_place=True)
    assert (found.name, found.to_json()) == ("allreduce/synthesized", path.read_text())
    assert hcclang.bench(path, size=4100).verdict == "ok"


def test_the_report_says_what_was_found():
    found = hcclang.synthesize("scatter", topology="a2:2x8", size="512M", root=9)
    [hccl] = hcclang.predict("scatter/hccl", topology="a2:2x8", size="512M", root=9).results
    assert (found.hccl, found.hccl_us) == (hccl.algorithm, hccl.time_us)
    assert found.time_us < hccl.time_us
    assert sum(found.layer_shares.values()) == pytest.approx(1)
    for words in ["% of the bound", "must leave rank 9", "relays", "on layer 1", "seed 0"]:
        assert words in str(found)


def test_a_budget_too_short_says_so_and_gives_a_correct_plan(command):
    text = command("synthesize", "all2all", *CALL, "--budget", "0ms", "-o", "plan.json")
    assert "The search was cut short" in text
    command("check", "plan.json", *CALL[:4])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"topology": None}, "give --topology"),
        ({"ranks": 3}, "has 4 ranks"),
        ({"size": "1M,2M"}, "one size"),
        ({"budget": "soon"}, "'soon' is not a time"),
        ({"budget": -1}, "-1 is not a time"),
        ({"seed": -1}, "out of range"),
        ({"collective": "allgatherv", "counts": [1, 1]}, "either --size or --counts"),
        ({"collective": "allgater"}, "unknown collective"),
        ({"output": "plan.txt"}, "must end in .xml or .json"),
        ({"output": "missing/plan.xml"}, "no such directory"),
        ({"output": "plan.xml", "html": "plan.xml"}, "a file each"),
        ({"output": "cluster.json", "topology": "cluster.json"}, "write to another file"),
        ({"topology": hcclang.Topology.load("950:3+1", down="3@1")}, "no link joins rank 3"),
    ],
)
def test_bad_input_is_refused_before_the_search(changes, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cluster = {"format": "hcclang-cluster", "version": 1, "name": "lab", "chip": "950"}
    (tmp_path / "cluster.json").write_text(json.dumps(cluster | {"servers": [4], "mesh": {}}))
    with pytest.raises(hcclang.UsageError, match=message):
        hcclang.synthesize(**{"collective": "gather", "topology": "950:4", "size": 64} | changes)


@needs_linux
def test_a_terminal_shows_progress_and_ctrl_c_keeps_the_best(command, tmp_path):
    ours, theirs = pty.openpty()
    call = ["--topology", "950:8x8", "--down", "0-1", "--size", "1G"]
    line = [sys.executable, "-m", "hcclang", "synthesize", "allreduce", *call, "-o", "plan.xml"]
    with subprocess.Popen(line, cwd=tmp_path, stdout=subprocess.PIPE, stderr=theirs) as search:
        try:
            shown = b""
            while b"best" not in shown:
                assert select.select([ours], [], [], 60)[0], shown
                shown += os.read(ours, 4096)
            search.send_signal(signal.SIGINT)
            assert b"The search was cut short" in search.communicate(timeout=60)[0]
        finally:
            search.kill()
            os.close(ours)
            os.close(theirs)
    assert search.returncode == 0
    command("check", "plan.xml", *call[:4])
