"""`ok` means that all was judged, and every verb gives a file the same verdict."""

import json
import subprocess
import sys

import numpy as np
import pytest

import hcclang
from conftest import needs_linux
from hcclang import HCCLANG, Collective, chunkCopy, chunkInit

SWAP = """
from hcclang import HCCLANG, Collective, chunkCopy, chunkInit

with HCCLANG("swap", Collective("swap", [1, 1], [[[(1, 0)]], [[(0, 0)]]])):
    for rank in range(2):
        chunkCopy(chunkInit(rank, "input"), chunkInit(1 - rank, "output"))
"""
STEP = (
    '<step s="{}" type="{}" srcbuf="i" srcoff="0" dstbuf="{}" dstoff="0" cnt="1" '
    'depid="-1" deps="-1" hasdep="0"/>'
)
CALL = ["--topology", "950:2", "--size", "4K"]


def msccl(collective, steps):
    steps = "".join(STEP.format(nth, *step) for nth, step in enumerate(steps))
    gpus = "".join(
        f'<gpu id="{rank}" i_chunks="1" o_chunks="1" s_chunks="0">'
        f'<tb id="0" send="{1 - rank}" recv="{1 - rank}" chan="0">{steps}</tb></gpu>'
        for rank in range(2)
    )
    return (
        f'<algo name="pair" proto="Simple" nchannels="1" nchunksperloop="1" ngpus="2" '
        f'coll="{collective}" inplace="0" outofplace="1">{gpus}</algo>'
    )


def without_rank_1s_result():
    with HCCLANG("swap", Collective("swap", [1, 1], [[[(1, 0)]], [[(0, 0)]]])) as program:
        for rank in range(2):
            chunkCopy(chunkInit(rank, "input"), chunkInit(1 - rank, "output"))
    return hcclang.toXML(program).replace('combines="0:input[0]"', "")


FILES = {
    "whole.py": ("ok", 0, SWAP),
    "partly.xml": ("unproved", 3, without_rank_1s_result()),
    "sum.xml": ("ok", 0, msccl("allreduce", ["si", ("rrc", "o")])),
    "custom.xml": ("unproved", 3, msccl("custom", ["si", ("rrc", "o")])),
    "clobber.xml": ("wrong-result", 1, msccl("allreduce", ["si", ("rrc", "i"), ("cpy", "o")])),
}


@pytest.mark.parametrize("name", FILES)
def test_every_verb_gives_the_same_verdict(name, write, command, tmp_path):
    verdict, status, text = FILES[name]
    write(name, text)
    verbs = [
        ["check"],
        ["compile", "-o", "saved.json"],
        ["simulate"],
        ["predict", *CALL],
        ["generate", "-o", "project", "--symbol", "Pair"],
        ["generate", "-o", "project", "--symbol", "Pair", "--target", "ccu"],
    ]
    for verb, *options in verbs + [["bench", "--size", "4K"]] * (sys.platform == "linux"):
        found = command(verb, name, *options, "--json", status=status)
        assert found["verdict"] == verdict, verb
        assert bool(found["unproved"]) == (verdict == "unproved"), verb
    assert (tmp_path / "saved.json").exists() == (status != 1)
    if status != 1:
        assert command("check", "saved.json", "--json", status=status)["verdict"] == verdict
        assert hcclang.bundle(tmp_path / name, tmp_path / "bundle.json").verdict == verdict
        assert command("check", "bundle.json", status=status).count(f"{verdict}: Bundle") == 1


@pytest.mark.parametrize("origin", ["compiled", "imported", "recorded"])
def test_a_changed_input_is_a_fault_wherever_the_plan_came_from(origin):
    plan = json.loads(hcclang.toJSON(FILES["clobber.xml"][2], check=False)) | {"origin": origin}
    for verb in hcclang.check, hcclang.simulate:
        report = verb(json.dumps(plan))
        assert report.verdict == "wrong-result"
        assert report.faults[0].title == "an out-of-place input is changed"


def test_a_file_that_states_no_result_may_leave_it_in_the_input():
    assert hcclang.check(msccl("custom", ["si", ("rrc", "i")])).verdict == "unproved"


def test_an_unproved_plan_says_what_is_open_and_still_runs(write):
    path = write("partly.xml", FILES["partly.xml"][2])
    run = hcclang.simulate(path, inputs=[[1, 2], [3, 4]])
    assert not run
    assert not run.faults
    assert np.array_equal(run.outputs, [[3, 4], [1, 2]])
    assert "rank 1's block 0" in run.unproved[0]
    assert "agrees with the reference" not in run.text
    with pytest.raises(hcclang.CheckError) as raised:
        hcclang.CHECK(path)
    assert raised.value.verdict == "unproved"


def test_a_fault_in_what_is_specified_comes_first(write):
    path = write("partly.xml", FILES["partly.xml"][2].replace('combines="1', 'combines="0'))
    assert hcclang.check(path).verdict == "wrong-result"


def each_key(value, path=()):
    """The first place of each key in a JSON file."""
    items = value.items() if isinstance(value, dict) else enumerate(value)
    for key, inner in items:
        if isinstance(key, str):
            yield key, path
        if isinstance(inner, dict | list):
            yield from each_key(inner, (*path, key))


def renamed(text, path, old, new):
    record = whole = json.loads(text)
    for step in path:
        record = record[step]
    record[new] = record.pop(old)
    return json.dumps(whole, indent=1)


def test_a_misspelt_key_of_a_plan_or_bundle_is_an_error_and_case_is_not(write, tmp_path):
    path = tmp_path / "bundle.json"
    source = write("whole.py", FILES["whole.py"][2])
    hcclang.bundle({"1K": source}, path, topology="950:2", round_size="1M")
    text = path.read_text()
    right = hcclang.check(text)
    places = {(key, len(place)): place for key, place in each_key(json.loads(text))}
    assert len(places) > 25
    for (key, _), place in places.items():
        assert hcclang.check(renamed(text, place, key, key.upper().replace("-", "_"))) == right
        if len(key) > 3:
            for typo in key[:-1], key[0] + key[2] + key[1] + key[3:], key + "z":
                if typo not in (key, "count"):
                    write("typo.json", renamed(text, place, key, typo))
                    with pytest.raises(hcclang.UsageError, match=rf'typo.json:\d+:.*"{typo}"'):
                        hcclang.check(tmp_path / "typo.json")


def test_a_misspelt_attribute_is_an_error_and_an_unrelated_one_is_not(write):
    text = hcclang.toXML(write("whole.py", FILES["whole.py"][2]))
    with pytest.raises(hcclang.UsageError, match='"combine"; did you mean `combines`'):
        hcclang.check(text.replace("combines=", "combine="))
    for extra in "author", "comment", "_counts":
        report = hcclang.check(text.replace("<plan ", f'<plan {extra}="x" '))
        assert report.verdict == "ok"
        assert extra in report.warnings[0]


@pytest.mark.parametrize(
    "key",
    [
        "output_displacement",
        "output_displs",
        "displacements",
        "rdispl",
        "out_displacements",
        "recvOffsets",
    ],
)
def test_a_misspelt_key_of_the_counts_is_an_error(key, write, command):
    write("counts.json", json.dumps({"counts": [[3, 0], [5, 7]], key: [[8, 0], [0, 0]]}))
    shown = command("simulate", "all2allv/mesh", "--ranks=2", "--counts=counts.json", status=2)
    assert "counts.json:1:" in shown
    assert f'"{key}"; did you mean' in shown


@needs_linux
def test_an_unproved_plan_runs_on_real_processes(write, endpoint):
    path = write("partly.xml", FILES["partly.xml"][2])
    script = write(
        "job.py",
        f"""
        import sys, numpy as np
        from hcclang import Communicator
        with Communicator({endpoint!r}, int(sys.argv[1]), 2) as comm:
            print(comm.run({str(path)!r}, np.array([comm.rank + 5])))
        """,
    )
    ranks = [
        subprocess.Popen([sys.executable, script, rank], stdout=subprocess.PIPE, text=True)
        for rank in "01"
    ]
    assert [rank.communicate(timeout=60)[0] for rank in ranks] == ["[6]\n", "[5]\n"]
