"""Programs to generate operators from, calls to make to them, and fixtures that build and run."""

import json
import os
import subprocess
import sys

import pytest
from operator_caller import Call

import hcclang
from conftest import ROOT
from hcclang import HCCLANG, chunkCopy, chunkCopyReduce, chunkInit, chunkSlice, generate, sdk

SOAK = int(os.environ.get("HCCLANG_SOAK", "1"))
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
def operator(run, tmp_path):
    """Generates and builds a project, and returns a function that makes calls to it."""

    def operator(source, **options):
        project = tmp_path / "project"
        generate(source, project, **options)
        run("bash", project / "build.sh", "--debug")

        def call(calls, **where):
            (tmp_path / "calls.json").write_text(json.dumps([vars(call) for call in calls]))
            line = [ROOT / "tests/operator_caller.py", *project.glob("build/lib64/libhcclang_*.so")]
            assert (
                run(sys.executable, *line, "calls.json", **where)
                == f"{len(calls)} calls were right\n"
            )

        return call

    return operator


def awkward_calls(rng, form, ranks, counts=(0, 1, 1009, 200_003), reduced=REDUCED, **fixed):
    """Calls of any type, operator and root, with any of the ranks in place."""
    for most in counts:
        row = [rng.choice([0, most // 7, most // 2, most]) for _ in range(ranks * ranks)]
        count = row[:ranks] if form.endswith("V") else most
        if form.startswith("AlltoAllV"):
            count = [row[n::ranks] for n in range(ranks)]
        can_be_in_place = form in FORMS and form != "AlltoAllV"
        types = reduced + ["float64", "uint8"] * ("Reduce" not in form and form != "Custom")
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
