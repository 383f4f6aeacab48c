"""The command, run as a user runs it."""

import shutil
import signal
import subprocess
import sys

import pytest

BODY = """
with HCCLANG("copy", AllReduce(1)) as program:
    chunkCopy(chunkInit(0, "input"), chunkInit(0, "output"))
"""
IMPORT = "from hcclang import *\n"


def indented(text):
    return text.replace("\n", "\n    ")


def test_check_compile_and_simulate(command, examples, tmp_path):
    ring = examples / "allreduce_ring.py"
    report = command("check", ring, "--ranks", 8, "--json")
    assert (report["verdict"], report["ranks"], report["transfers"]) == ("ok", 8, 112)
    for name in ("ring.xml", "RING.JSON"):
        assert f"wrote {name}" in command(
            "compile", ring, "--ranks=8", "--target=aicpu", "-o", name
        )
        ran = command("simulate", name, "--count", 1009, "--dtype", "BF16", "--op", "max", "--json")
        assert [ran[key] for key in ("verdict", "target", "dtype")] == ["ok", "aicpu", "bf16"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["RING.JSON", "ring.xml"]


def test_output_does_not_depend_on_where_the_source_is(command, examples, tmp_path):
    shutil.copy(examples / "allreduce_mesh.py", tmp_path)
    command("compile", "allreduce_mesh.py", "--ranks", 6, "-o", "here.xml")
    command("compile", examples / "allreduce_mesh.py", "--ranks", 6, "-o", "there.xml")
    assert (tmp_path / "here.xml").read_bytes() == (tmp_path / "there.xml").read_bytes()


def test_options_reach_the_function_that_asks(command, examples):
    scatter = ("check", examples / "scatter_pipeline.py", "--ranks", 3, "--json")
    assert "root 2" in command(*scatter[:-1], "--root", 2)
    assert command(*scatter, "--set", "pieces=9")["transfers"] > command(*scatter)["transfers"]
    assert "in-place" in command("check", examples / "all2all_mesh.py", "--ranks", 3, "--in-place")


@pytest.mark.parametrize("text", ["[[1,0],[7,2]]", "\ufeff1,0\r\n7,2\r\n"])
def test_counts_file(command, write, examples, text):
    source = ("simulate", examples / "all2allv_pairwise.py", "--counts", write("counts", text))
    assert command(*source, "--ranks", 2, "--json")["verdict"] == "ok"
    assert "takes 9 counts, not 4" in command(*source, "--ranks", 3, status=2)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (BODY + "print(toXML(program))", "a.py"),
        ('if __name__ == "__main__":' + indented(BODY), "a.py"),
        (BODY + "raise SystemExit(0)", "a.py"),
        ("def other():" + indented(BODY + "return program"), "a.py:other"),
        ("from sibling import build", "a.py"),
        (
            "import dataclasses\n@dataclasses.dataclass\nclass Size:\n    n: 'int'\n"
            "def build():"
            + indented(BODY + "assert Size(1).n and IMPORTED\nreturn program")
            + "\nIMPORTED = True",
            "a.py",
        ),
    ],
)
def test_ways_to_offer_a_program(command, write, text, name):
    write("sibling.py", IMPORT + "def build():" + indented(BODY + "return program"))
    write("a.py", IMPORT + text)
    assert command("check", name, "--json")["verdict"] == "ok"


def test_a_script_that_fails_its_own_check_is_at_fault(command, write, tmp_path):
    write("a.py", IMPORT + 'with HCCLANG("idle", AllReduce(2)):\n    CHECK()')
    write("kept.xml", "precious")
    assert command("check", "a.py", "--json", status=1)["verdict"] == "wrong-result"
    assert "a.py:2" in command("compile", "a.py", "-o", "kept.xml", status=1)
    assert (tmp_path / "kept.xml").read_text() == "precious"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a.py: makes 0 programs"),
        (BODY + BODY, "a.py: makes 2 programs"),
        ("def build(: pass", "a.py:2: "),
        ("def build(ranks): pass", "give it with --ranks N"),
        ("def build(depth): pass", "give it with --set depth=VALUE"),
        ("def build(): pass", "end with `return program`"),
        ("def build():\n    1 / 0", "a.py:3: ZeroDivisionError"),
        ("def build():\n    build()", "a.py:3: RecursionError"),
        (BODY.replace("0, ", "1, "), "a.py:4: rank 1 is out of range"),
        ("raise SystemExit('no')", "a.py:2: SystemExit: no"),
    ],
)
def test_a_file_that_yields_no_program(command, write, text, message):
    write("a.py", IMPORT + text)
    assert message in command("check", "a.py", "--json", status=2)["error"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "VERB"),
        (["check", "missing.xml"], "missing.xml: No such file"),
        (["check", "."], "not a regular file"),
        (["check", "a.py", "--ranks", "2"], "on 1 rank, but ranks=2"),
        (["check", "a.py", "--in-place"], "but in_place=True"),
        (["check", "a.py", "--set", "x"], "NAME=VALUE"),
        (["check", "a.py:nothing"], "no function nothing()"),
        (["check", "a.py", "--target", "gpu"], "generic, aicpu"),
        (["compile", "a.py", "-o", "plan.txt"], ".xml or .json"),
        (["compile", "a.py", "-o", "no/plan.xml"], "no/plan.xml: cannot write"),
    ],
)
def test_bad_usage(command, write, arguments, message):
    write("a.py", IMPORT + BODY)
    assert message in command(*arguments, status=2)


@pytest.mark.parametrize("name", ["plan.xml", "plan.json"])
def test_files_as_saved_and_as_damaged(command, examples, tmp_path, name):
    command("compile", examples / "allgather_ring.py", "--ranks", 3, "-o", name)
    path = tmp_path / name
    clean, text = command("check", name), path.read_text()
    assert "this is the source" in command("compile", name, "-o", f"./{name}", status=2)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert command("check", name) == clean
    for damaged, message in [
        (text[: len(text) // 2].encode(), f"{name}:"),
        (text.encode("utf-16"), "save the file as UTF-8"),
        (b"", "empty"),
        (b"[" * 100_000, name),
    ]:
        path.write_bytes(damaged)
        assert message in command("check", name, status=2)


def test_names_that_the_terminal_cannot_show(command, write, monkeypatch):
    write("a.py", IMPORT + BODY.replace('"copy"', '"环"'))
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert "ok: '\\u73af'" in command("check", "a.py")


def test_ctrl_c_ends_work_inside_the_compiler(write):
    path = write(
        "long.py",
        """
        from hcclang import *

        def build():
            with HCCLANG("long", All2All(4096)) as program:
                for rank in range(4096):
                    chunkCopy(chunkInit(rank, "input"), chunkInit(rank, "output"))
            print("traced", flush=True)
            return program
        """,
    )
    line = [sys.executable, "-m", "hcclang", "check", path]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline() == "traced\n"
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.2)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait(60)) == ("interrupted\n", 130)


@pytest.mark.parametrize("line", ["from .helper import build", "from pkg.helper import build"])
def test_a_file_inside_a_package(tmp_path, write, line):
    (tmp_path / "pkg").mkdir()
    write("pkg/__init__.py", "")
    write("pkg/helper.py", IMPORT + "def build():" + indented(BODY + "return program"))
    run = [sys.executable, "-m", "hcclang", "check", write("pkg/a.py", line)]
    assert subprocess.run(run, capture_output=True, text=True, timeout=60).stdout.startswith("ok")


@pytest.mark.parametrize(
    "line",
    [
        "predict allreduce/ring --size 1M --topology 950:2 --topology 950:4",
        "check allreduce/ring --ranks 2 --ranks 3",
        "generate allreduce/ring --ranks 2 -o out --in-place --out-of-place",
        "generate allreduce/ring --ranks 2 -o out --out-of-place --in-place",
    ],
)
def test_options_that_contradict_each_other_are_refused(command, line):
    assert "contradicts an earlier option" in command(*line.split(), status=2)


@pytest.mark.parametrize("verb", ["predict", "synthesize"])
def test_a_result_names_the_links_that_are_down(command, verb):
    found = command(verb, "allgather", "--topology=950:2x2", "--down=0-1", "--size=1M", "--json")
    assert (found["verdict"], found["down"]) == ("ok", ["0-1"])
