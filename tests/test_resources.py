"""Short memory is an error, and outputs are written whole or refused before the work."""

import resource
import subprocess
import sys

import pytest

import hcclang
from conftest import needs_linux

pytestmark = needs_linux
HCCLANG = [sys.executable, "-m", "hcclang"]
# It is not refused by its estimate, and runs out of memory as it is compiled for the AICPU.
LARGE = "allreduce/double-ring --topology a2:2048x8"


def limited(line, kind, limit, folder):
    return subprocess.run(
        line,
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(kind, (limit, limit)),
    )


@pytest.mark.parametrize(
    "line",
    [
        f"check {LARGE} --target aicpu",
        f"compile {LARGE} --target aicpu -o plan.xml",
        "simulate allgather/ring --ranks 8 --size 256M",
        f"predict {LARGE} --size 1G",
        f"generate {LARGE} -o project",
        "synthesize all2all --topology 950:256x8 --size 1G",
        "tune all2all --topology 950:256x8",
        "check endless.py",
    ],
)
def test_short_memory_is_an_error(line, write, tmp_path):
    write(
        "endless.py",
        """
        from hcclang import HCCLANG, AllReduce, chunkCopy, chunkInit
        with HCCLANG("endless", AllReduce(2)):
            source, destination = chunkInit(0, "input"), chunkInit(1, "output")
            while True:
                chunkCopy(source, destination)
        """,
    )
    done = limited([*HCCLANG, *line.split()], resource.RLIMIT_AS, 330 << 20, tmp_path)
    assert done.returncode == 2, done.stderr
    assert "memory" in done.stderr
    assert "panicked" not in done.stderr
    assert "hcclang/_" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["endless.py"]


def test_a_notebook_gets_its_memory_back(tmp_path):
    script = """if True:
        import hcclang
        for _ in range(3):
            try:
                hcclang.check("allreduce/double-ring", topology="a2:2048x8", target="aicpu")
            except MemoryError:
                print(len(bytearray(200 << 20)), hcclang.check("allreduce/rhd", ranks=64).verdict)
    """
    done = limited([sys.executable, "-c", script], resource.RLIMIT_AS, 600 << 20, tmp_path)
    assert done.stdout == f"{200 << 20} ok\n" * 3, done.stderr


def files_in(folder):
    return {
        path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()
    }


KINDS = [
    {"source": "allreduce/ring", "ranks": 4, "target": "aicpu"},
    {"source": "allgather/mesh", "ranks": 2, "target": "ccu"},
    {"source": "reducescatter/mesh", "ranks": 2, "target": "aicpu", "plugin": True},
]


def test_commands_that_race_leave_one_whole_project(tmp_path):
    """Each waits for a signal after its proof, so that all write at the same moment."""
    for nth, kind in enumerate(KINDS):
        hcclang.generate(output=tmp_path / f"alone{nth}", **kind)
    projects = [files_in(tmp_path / f"alone{nth}") for nth in range(len(KINDS))]
    script = """if True:
        import sys, hcclang
        for folder in sys.stdin:
            hcclang.generate(output=folder.strip(), **eval(sys.argv[1]))
            print(flush=True)
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    writers = [subprocess.Popen([sys.executable, "-c", script, str(it)], **pipes) for it in KINDS]
    for turn in range(15):
        for writer in writers:
            print(tmp_path / f"race{turn}", file=writer.stdin)
        assert all(writer.stdout.readline() for writer in writers)
        assert files_in(tmp_path / f"race{turn}") in projects
    for writer in writers:
        writer.communicate(timeout=60)


def test_a_full_disk_leaves_the_old_project_whole(tmp_path):
    hcclang.generate(output=tmp_path / "project", **KINDS[1])
    before = files_in(tmp_path / "project")
    line = [*HCCLANG, "generate", "allreduce/ring", "--ranks=4", "-o", "project"]
    hcclang.generate("allreduce/ring", tmp_path / "new", ranks=4)
    largest = max(map(len, files_in(tmp_path / "new").values()))
    done = limited(line, resource.RLIMIT_FSIZE, largest - 1, tmp_path)
    assert (done.returncode, "cannot write" in done.stderr) == (2, True), done.stderr
    assert files_in(tmp_path / "project") == before


@pytest.mark.parametrize(
    "line",
    [
        "compile SOURCE -o FOLDER/plan.xml",
        "generate SOURCE -o FOLDER/project",
        "predict SOURCE --ranks 2 --size 1K --html FOLDER/page.html",
        "predict SOURCE --ranks 2 --size 1K --trace FOLDER/trace.json",
        "tune allreduce SOURCE --ranks 2 -o FOLDER/bundle.json",
    ],
)
@pytest.mark.parametrize("folder", ["/proc", "work.py"])
def test_an_output_that_cannot_be_written_is_refused_before_the_work(
    line, folder, write, command, tmp_path
):
    write("work.py", "open('worked', 'w').close()")
    line = line.replace("SOURCE", "work.py").replace("FOLDER", folder)
    assert "cannot write" in command(*line.split(), status=2)
    assert not (tmp_path / "worked").exists()
