"""`hcclang generate`: its files, and its operators on the emulated toolkit, against NumPy."""

import json
import os
import random
import shutil
import subprocess
import sys

import pytest
from operator_caller import Call

import hcclang
import hcclang.algorithms
from conftest import ROOT
from hcclang import (
    HCCLANG,
    UsageError,
    bundle,
    chunkCopy,
    chunkCopyReduce,
    chunkInit,
    chunkSlice,
    emulate,
    generate,
    sdk,
)

SOAK = int(os.environ.get("HCCLANG_SOAK", "1"))
NOT_SUPPORT = 5
FORMS = {
    "AllReduce": hcclang.AllReduce,
    "Reduce": hcclang.Reduce,
    "ReduceScatter": hcclang.ReduceScatter,
    "AllGather": hcclang.AllGather,
    "Scatter": hcclang.Scatter,
    "Gather": hcclang.Gather,
    "Broadcast": hcclang.Broadcast,
    "AlltoAll": hcclang.All2All,
    "AllGatherV": hcclang.AllGatherV,
    "ReduceScatterV": hcclang.ReduceScatterV,
    "AlltoAllV": hcclang.All2AllV,
}
ROOTED = ("Reduce", "Scatter", "Gather", "Broadcast")
REDUCED = ["int8", "int16", "int32", "float16", "bfloat16", "float32"]
ENTRANT = ["include/custom.h", "op_host/reduce_scatter.cc", "op_kernel_aicpu/exec_op.cc"]


def library_name(form):
    return form.lower().replace("alltoall", "all2all").replace("vc", "v")


@pytest.fixture(scope="module")
def toolkit(tmp_path_factory):
    return sdk(tmp_path_factory.mktemp("toolkit")).path


@pytest.fixture
def run(toolkit, tmp_path):
    """Runs a program with the toolkit. Its HCCL buffers have 2 MiB, so that calls take rounds."""

    def run(*line, topology="950:16x1"):
        variables = {"ASCEND_HOME_PATH": str(toolkit), "LD_LIBRARY_PATH": str(toolkit / "lib64")}
        variables |= {"HCCL_BUFFSIZE": "1", "HCCLANG_TOPOLOGY": topology, "HCCLANG_TIMEOUT": "30"}
        done = subprocess.run(
            line,
            cwd=tmp_path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    return run


@pytest.fixture
def operator(run, toolkit, tmp_path):
    """Generates and builds a project, and returns a function that makes calls to it."""

    def operator(source, **options):
        project = tmp_path / "project"
        generate(source, project, **options)
        run("bash", project / "build.sh", "--debug")
        config = toolkit / "opp/vendors/cust/aicpu/config"
        config.mkdir(parents=True, exist_ok=True)
        shutil.copy(project / "build/config/aicpu_kernel.json", config)

        def call(calls, **where):
            (tmp_path / "calls.json").write_text(json.dumps([vars(call) for call in calls]))
            line = [ROOT / "tests/operator_caller.py", project / "build/lib64/libhccl.so"]
            assert (
                run(sys.executable, *line, "calls.json", **where)
                == f"{len(calls)} calls were right\n"
            )

        return call

    return operator


def awkward_calls(rng, form, ranks, counts=(0, 1, 1009, 200_003), **fixed):
    """Calls of any type, operator and root, with any of the ranks in place."""
    for most in counts:
        row = [rng.choice([0, most // 7, most // 2, most]) for _ in range(ranks * ranks)]
        count = row[:ranks] if form.endswith("V") else most
        if form.startswith("AlltoAllV"):
            count = [row[n::ranks] for n in range(ranks)]
        can_be_in_place = form in FORMS and form != "AlltoAllV"
        types = REDUCED + ["float64", "uint8"] * ("Reduce" not in form and form != "Custom")
        options = {
            "dtype": rng.choice(types) if most < 10_000 else "float32",
            "op": rng.choice(["sum", "sum", "max", "min"]),
            "root": rng.randrange(ranks) * (form in ROOTED),
            "in_place": [n for n in range(ranks) if can_be_in_place and rng.random() < 0.6],
        }
        yield Call(form, ranks, count, **options | fixed)


def random_program(rng, form, ranks):
    """Makes each piece of each output by a random tree, on random ranks. Also returns its root."""
    options = {"root": rng.randrange(ranks)} if form in ROOTED else {}
    in_place = form != "AlltoAllV" and rng.random() < 0.5
    collective = FORMS[form](ranks, **options, **({"in_place": True} if in_place else {}))
    counts = {"AlltoAllV": [[1] * ranks] * ranks}.get(form, [1] * ranks if "V" in form else 1)
    model = Call(form, ranks, counts, **options)
    weights = [rng.randint(1, 7) for _ in range(rng.randint(1, 3))]

    def piece(rank, side, blocks, index, nth):
        return chunkSlice(chunkSlice(chunkInit(rank, side), blocks)[index], weights)[nth]

    def by():
        return rng.choice([None, "src", "dst"])

    with HCCLANG("random", collective) as program:
        results = []
        for rank in range(ranks):
            for index, pairs in enumerate(sums := model.sums(rank)):
                for nth in range(len(weights)):
                    parts = [
                        piece(r, "input", len(model.input_counts(r)), b, nth) for r, b in pairs
                    ]
                    parts = [
                        chunkCopy(
                            part, chunkInit(rng.randrange(ranks), "scratch", like=part), by=by()
                        )
                        for part in parts
                    ]
                    while len(parts) > 1:
                        rng.shuffle(parts)
                        chunkCopyReduce(parts.pop(), parts[0], by=by())
                    results.append((parts[0], piece(rank, "output", len(sums), index, nth)))
        for result, output in results:
            chunkCopy(result, output, by=by())
    return program, options


def own_collectives():
    """A send/receive and a custom collective on three ranks, each with its form and its table."""
    with HCCLANG("shift", hcclang.SendRecv(3, [(0, 1), (0, 2)])) as shift:
        for rank, block in enumerate(chunkSlice(chunkInit(0, "input"), 2), 1):
            chunkCopy(block, chunkInit(rank, "output"))
    table = [[1, 1, 0], [[], [[(0, 0)]], [[(0, 0), (1, 0)]]]]
    with HCCLANG("prefix", hcclang.Collective("prefix", *table)) as prefix:
        chunkCopy(chunkInit(0, "input"), chunkInit(1, "output"))
        chunkCopy(chunkInit(0, "input"), chunkInit(2, "output"))
        chunkCopyReduce(chunkInit(1, "input"), chunkInit(2, "output"))
    pairs = [[2, 0, 0], [[], [[(0, 0)]], [[(0, 1)]]]]
    return [(shift, "SendRecv", pairs), (prefix, "Custom", table)]


def reducing_in_transfers():
    with HCCLANG("remote", hcclang.AllReduce(4)) as program:
        total = chunkInit(0, "scratch", like=chunkInit(0, "input"))
        chunkCopy(chunkInit(0, "input"), total)
        for rank in (1, 2, 3):
            chunkCopyReduce(chunkInit(rank, "input"), total, by="src")
        for rank in range(4):
            chunkCopy(total, chunkInit(rank, "output"))
    return program


@pytest.mark.parametrize("seed", range(SOAK))
def test_one_library_serves_every_collective(seed, operator, run, tmp_path):
    """Library algorithms and random programs, with all calls on a communicator back to back."""
    rng, files, calls = random.Random(seed), [], []

    def add(source, **options):
        files.append(tmp_path / f"{len(files)}.json")
        bundle(source, files[-1], target=rng.choice(["aicpu", "aicpu", None]), **options)

    # Only the first takes unsigned types, which shows where the choice changes.
    by_size = {0: reducing_in_transfers(), "4K": "allreduce/ring", "64K": "allreduce/sequence"}
    bundle(by_size, tmp_path / "sized.json", target="aicpu", topology="950:2x2", round_size="16K")
    sized_calls = [
        Call("AllReduce", 4, 1023, dtype="uint32"),
        Call("AllReduce", 4, 1024, dtype="uint32", status=NOT_SUPPORT),
        *awkward_calls(rng, "AllReduce", 4, (5, 100_000, 5000, 7, 100_001)),
    ]
    for form in FORMS:
        flat = ["mesh", "pairwise"]
        if not form.startswith("AlltoAll"):
            flat = ["mesh", "ring", "nhr", "nb", "rhd"] + ["mesh-strict"] * ("Reduce" in form)
        for ranks in (1, 4, 5 + seed % 9):
            in_place = form != "AlltoAllV" and rng.random() < 0.3
            add(f"{library_name(form)}/{rng.choice(flat)}", ranks=ranks, in_place=in_place)
            calls += awkward_calls(rng, form, ranks)
        if form != "AlltoAllV":
            program, options = random_program(rng, form, 3)
            add(program)
            calls += awkward_calls(rng, form, 3, **options)
        # For the project's own test program, which calls every function with root 0.
        if form in (*ROOTED, "AlltoAllV"):
            add(f"{library_name(form)}/mesh", ranks=3, root=0)
    for program, form, table in own_collectives():
        add(program)
        calls += awkward_calls(rng, form, 3, table=table)
    calls += [
        Call("AllReduce", 4, 9, op="prod", status=NOT_SUPPORT),
        Call("AllReduce", 4, 9, dtype="int64", status=NOT_SUPPORT),
        Call("AllReduce", 2, 9, status=NOT_SUPPORT),
        Call("AllReduce", 1, 9, dtype="float64", op="prod"),
    ]
    rng.shuffle(calls)
    bundle([tmp_path / "sized.json", *files], tmp_path / "all.json")
    call = operator(tmp_path / "all.json")
    call(calls)
    call(sized_calls, topology="950:2x2")
    assert run("project/build/bin/operator_test", "1009", "3").startswith("ok: 3 ranks")


def test_the_recording_is_proved_and_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    name = 'a "b" */ -->\n#error ${x} {{ 1 + 1 }} 环 ??/\n\\'
    with HCCLANG(name, hcclang.AllReduce(3, in_place=True)) as ring:
        hcclang.algorithms.all_reduce([chunkInit(rank, "input") for rank in range(3)], "ring")
    relay, _ = random_program(random.Random(0), "AlltoAllV", 3)
    bundle([ring, relay], tmp_path / "b.json", target="aicpu")
    project = tmp_path / "my project"
    made = generate(tmp_path / "b.json", project)
    assert made.symbols == ("HcclAllReduce", "HcclAlltoAllVC")
    assert "needs the counts of all" in made.warnings[0]
    for file in ("README.md", "op_host/collectives.cc"):
        assert '\\n#error ${x} {{ 1 + 1 }} 环 ??/\\n\\\\"' in (project / file).read_text()
    for call in [
        {"collective": "allreduce", "count": 1009},
        {"collective": "allreduce", "count": 1009, "in_place": True},
        {"collective": "all2allv", "counts": [[5, 0, 9001], [1, 2, 3], [0, 301, 7]]},
    ]:
        result = emulate(project, **call)
        assert (result.verdict, result.numbers_checked, result.unproved) == ("ok", True, ())


def test_a_chosen_symbol_replaces_the_standard_one(tmp_path):
    made = generate("allreduce/ring", tmp_path, ranks=2, symbol="my_sum")
    assert not any("HcclAllReduce" in path.read_text() for path in made.files)
    assert 'extern "C" HcclResult my_sum(' in (tmp_path / "op_host/all_reduce.cc").read_text()


def test_edited_files_are_kept_unless_forced(command, tmp_path):
    line = ["generate", "allreduce/ring", "--target", "aicpu", "-o", "op", "--ranks"]
    assert command(*line, 4, "--json")["symbols"] == ["HcclAllReduce"]
    assert os.access(tmp_path / "op/build.sh", os.X_OK)
    host, driver = tmp_path / "op/op_host/all_reduce.cc", tmp_path / "op" / ENTRANT[2]
    driver.write_bytes(b"\xef\xbb\xbf" + driver.read_bytes().replace(b"\n", b"\r\n"))
    generate("allreduce/ring", tmp_path / "op", ranks=5)
    assert "on 5 ranks" in host.read_text()

    driver.write_text(driver.read_text() + "// mine\n")
    assert "exec_op.cc" in command(*line, 6, status=2)
    assert "on 5 ranks" in host.read_text()
    assert "// mine" in driver.read_text()
    command(*line, 6, "--force")
    assert "// mine" not in driver.read_text()
    generate("allgather/ring", tmp_path / "op", ranks=5)
    assert not host.exists()


def test_into_writes_only_an_entrants_files(tmp_path):
    template = tmp_path / "template"
    generate("reducescatter/ring", template, ranks=2)

    def contents():
        return {path: path.read_text() for path in template.rglob("*") if path.is_file()}

    before = contents()
    made = generate("allgatherv/mesh", into=template, ranks=4)
    changed = sorted(path for path, text in contents().items() if before.get(path) != text)
    assert changed == sorted(made.files) == [template / name for name in ENTRANT]
    assert "does not declare HcclAllGatherV" in made.warnings[0]
    (template / ENTRANT[0]).write_text("// my own work\n")
    with pytest.raises(UsageError, match=r"custom\.h"):
        generate("reducescatter/mesh", into=template, ranks=4)
    with pytest.raises(UsageError, match="no copy of the AICPU template"):
        generate("reducescatter/mesh", into=tmp_path, ranks=4)


def test_roots_are_served_where_the_source_takes_one(write, tmp_path):
    script = """
        from hcclang import *
        def build(ranks%s):
            with HCCLANG("star", Broadcast(ranks, root=%s)) as program:
                for rank in range(ranks):
                    chunkCopy(chunkInit(%s, "input"), chunkInit(rank, "output"))
            return program
    """
    any_root = write("any.py", script % (", root", "root", "root"))
    for source, root, served in [
        (any_root, None, "any root"),
        (any_root, 2, "root 2"),
        (write("fixed.py", script % ("", 1, 1)), None, "root 1"),
    ]:
        [plan] = generate(source, tmp_path / "op", ranks=3, root=root).plans
        assert f"on 3 ranks, {served};" in plan


def test_msccl_files_become_operators(corpus, tmp_path):
    files = sorted(corpus.rglob("*.xml"), key=lambda path: path.stat().st_size)[:30]
    proved = [path for path in files if _is_right(path)]
    assert len(proved) >= 5
    for path in proved:
        assert generate(path, tmp_path / "op").symbols


def _is_right(path):
    try:
        return bool(hcclang.check(path))
    except UsageError:
        return False


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"symbol": "a; b"}, "no C name"),
        ({"symbol": "class"}, "has a meaning"),
        ({"symbol": "HcclGetRankId"}, "has a meaning"),
        ({"symbol": "HcclAllGather"}, "another collective"),
        ({"target": "generic"}, "use aicpu"),
        ({"output": None}, "give -o DIR"),
        ({"source": "all2allv/mesh2d", "topology": "mesh2d:2x2", "symbol": "HcclAlltoAllV"}, "VC"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(options, cause, tmp_path):
    with pytest.raises(UsageError, match=cause):
        generate(**{"source": "allreduce/ring", "output": tmp_path / "op", "ranks": 4} | options)
    assert not (tmp_path / "op").exists()


def test_a_wrong_program_gives_no_project(tmp_path):
    with HCCLANG("idle", hcclang.AllReduce(2)) as program:
        chunkCopy(chunkInit(0, "input"), chunkInit(0, "output"))
    with pytest.raises(hcclang.CheckError, match="wrong-result"):
        generate(program, tmp_path / "op")
    assert not (tmp_path / "op").exists()
