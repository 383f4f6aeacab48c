"""The samples in AscendC pass, and `emulate` fails them without any one drain, flush or barrier."""

import json
import re
import shutil
import socket
import sys

import pytest

from conftest import ROOT, needs_linux

pytestmark = needs_linux

PROJECT = ROOT / "samples" / "ascendc"
RUNS = (PROJECT / "runs.txt").read_text().splitlines()
EMULATE = [sys.executable, "-m", "hcclang", "emulate", "--json", "--"]
WAITS = re.compile(r"\.(drain|flush|sync|Barrier)\b")
# A sample, a wait that is taken out of it, the fault, and a statement that the fault must name.
MUTANTS = [
    ("basic_ring_demo", "ain.flush", "request-never-drained", "ain.put"),
    ("basic_ring_demo", ".sync(", "read-before-landing", 'Expect("the put"'),
    ("hcomm_write_read_nbi", "comm.drain", "request-never-drained", "comm.write_nbi"),
    ("hcomm_write_read_nbi", "// ready", "unordered-accesses", "Upload("),
    ("hcomm_write_read_nbi", "// sent", "read-before-landing", 'Expect("segment 1"'),
    ("hcomm_batch_write", "comm.drain", "request-never-drained", "comm.write_nbi"),
    ("hcomm_batch_write", "// sent", "read-before-landing", "Expect("),
    ("hcomm_jetty_write", "jetty.drain", "request-never-drained", "jetty.write_nbi"),
    ("hcomm_jetty_write", "// sent", "read-before-landing", 'Expect("a peer\'s data"'),
    ("one_multi_path", "// ready", "unordered-accesses", "Bytes(BYTES, rank.id)"),
    ("one_multi_path", "; // read\n", "unordered-accesses", "Bytes(BYTES, 0xFF)"),
    ("simt_urma", "comm.drain", "request-never-drained", "comm.write_with_notify_nbi"),
    ("simt_urma", "// ready", "unordered-accesses", "Upload("),
    ("simt_urma", "// sent", "read-before-landing", "Expect("),
]


def lines_of(name):
    return (PROJECT / f"{name}.asc").read_text().splitlines(keepends=True)


def line_with(name, text):
    [number] = [number for number, line in enumerate(lines_of(name), 1) if text in line]
    return number


@pytest.fixture(scope="module")
def built(shell, tmp_path_factory):
    """Builds a target of a copy of the project, which also has a source for each mutant."""
    folder = shutil.copytree(PROJECT, tmp_path_factory.mktemp("samples") / "ascendc")
    for index, (name, wait, *_) in enumerate(MUTANTS):
        lines = lines_of(name)
        lines[line_with(name, wait) - 1] = "\n"
        (folder / f"mutant{index}.asc").write_text("".join(lines))
    shell("cmake", "-S", folder, "-B", folder / "build", CXXFLAGS="-Wall", ASCFLAGS="-Wall")

    def built(target):
        program = folder / "build" / target
        if not program.exists():
            assert not shell("cmake", "--build", program.parent, "--target", target).stderr
        return program

    return built


def expected_lines(name, mode, ranks):
    def detail(rank):
        after, before = (rank + 1) % ranks, (rank - 1) % ranks
        return {
            "basic_ring": f"PUT recvBuf[{before}]={before}, GET recvBuf[{ranks + rank}]={before}",
            "hcomm_batch_write": rank and "received and verified data from rank 0",
            "hcomm_jetty_write": f"Write and WriteValue verified for {ranks - 1} peer(s)",
            "one_multi_path": "dual-path validation",
        }.get(name, f"sent to rank {after}, received from rank {before}")

    title, example = " ".join([name, *mode]), " Mode=".join([name, *mode])
    lines = [f"[rank {r}] {title} | {detail(r)} | PASS" for r in range(ranks) if detail(r)]
    return [*lines, f"RESULT | Example={example} | Status=PASS"]


@pytest.mark.parametrize("ranks", [2, 3, 8])
@pytest.mark.parametrize("run", RUNS)
def test_a_sample_passes(shell, built, endpoint, run, ranks):
    name, *mode = run.split()
    *lines, last = shell(built(name), endpoint, ranks, *mode).stdout.splitlines()
    assert [*sorted(lines), last] == expected_lines(name.removesuffix("_demo"), mode, ranks)


@pytest.mark.parametrize("run", RUNS[:5] + RUNS[-2:])
def test_emulate_finds_no_fault(shell, built, endpoint, run, ranks=3):
    name, *mode = run.split()
    done = shell(*EMULATE, built(name), endpoint, ranks, *mode)
    assert json.loads(done.stdout)["verdict"] == "ok"


@pytest.mark.parametrize("index", range(len(MUTANTS)), ids=[" ".join(m[:2]) for m in MUTANTS])
def test_emulate_finds_a_missing_wait(shell, built, endpoint, index, ranks=2):
    name, _, code, statement = MUTANTS[index]
    done = shell(*EMULATE, built(f"mutant{index}"), endpoint, ranks, status=1)
    faults = [fault for fault in json.loads(done.stdout)["faults"] if fault["code"] == code]
    named = {line.rpartition("/")[2] for fault in faults for line in fault["lines"]}
    assert f"mutant{index}.asc:{line_with(name, statement)}" in named, done.stdout


def test_every_wait_has_a_mutant():
    waits = {
        (source.stem, number)
        for source in PROJECT.glob("*.asc")
        for number, line in enumerate(lines_of(source.stem), 1)
        if WAITS.search(line)
    }
    assert waits == {(name, line_with(name, wait)) for name, wait, *_ in MUTANTS}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "wrong number of arguments"),
        ("127.0.0.1:1 2", "must be tcp://host:port"),
        ("tcp://127.0.0.1:65536 2", "from 1 to 65535"),
        ("AT 1", "NRANKS must be from 2 to 16"),
        ("AT 2 2 0", "RANK must be from 0 to 1"),
        ("AT 2 sngle", "unknown mode sngle"),
    ],
)
def test_bad_usage_is_explained(shell, built, endpoint, arguments, cause):
    said = shell(built("simt_urma"), *arguments.replace("AT", endpoint).split(), status=1).stderr
    assert cause in said
    assert "usage: " in said


def test_ranks_can_be_started_one_by_one(shell, built, endpoint):
    script = '"$0" $1 2 1 1 faa & "$0" $1 2 0 0 faa && wait $!'
    lines = shell("bash", "-c", script, built("simt_urma"), endpoint).stdout.splitlines()
    assert sorted(lines) == expected_lines("simt_urma", ["faa"], 2)[:-1]


def test_a_port_that_is_taken_ends_the_job(shell, built):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        endpoint = f"tcp://127.0.0.1:{holder.getsockname()[1]}"
        said = shell(built("simt_urma"), endpoint, 3, status=1).stdout
    assert said.startswith("[rank 0] control channel setup failed: cannot listen")
    assert said.endswith("Mode=single | Status=FAIL\n")
