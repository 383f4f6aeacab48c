"""What is released stays: the public interface is as `interface.txt` lists it, and old files open.

After adding to the interface, run `HCCLANG_BLESS=1 .venv/bin/pytest tests/test_interface.py`.
A line of that file may gain an optional parameter, but must never be lost.
"""

import contextlib
import dataclasses
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from declarations import PACKAGE, declarations, exported
from emulating import open_manifest
from snapshots import require_listed

import hcclang
from conftest import ROOT, needs_linux
from hcclang import HCCLANG, Collective, SendRecv, UsageError, chunkCopy, chunkInit
from hcclang._cli.main import main
from hcclang._cli.parser import _parser

SNAPSHOT = ROOT / "tests" / "interface.txt"
TOOLKIT = ROOT / "toolkit"
# What `emulate` says to the toolkit, and what the toolkit's parts say to each other.
PRIVATE = re.compile(r"HCCLANG_(RECORD|LATE_READ|TUNER_RULE)|HcclangNote|hcclang\w+")
# `sdk`, `emulate` and `bench` are too slow for this. Their keys are their results' fields.
COMMANDS = [
    "check allreduce/ring --ranks 2",
    "check idle.xml",
    "check missing.xml",
    "compile allreduce/ring --ranks 2 -o plan.xml",
    "simulate plan.xml",
    "topo 950:2x2 --match mesh,nhr",
    "list",
    "predict plan.xml --ranks 2 --size 1M",
    "predict plan.xml --ranks 2 --size 1M --compute-before 50us --rows 256 --tiles 2x128",
    "predict job.json --ranks 2",
    "tune job.json --ranks 2",
    "calibrate run.log --topology 950:2 --collective broadcast -o mine.json",
    "synthesize broadcast --ranks 2 --size 8",
    "tune broadcast --ranks 2 --size 8 --target cpu --no-synthesis -o tuned.json",
    "generate plan.xml -o operator",
    "plugins broadcast --ranks 2 --size 8 --load tuned.json",
]


def options():
    parser = _parser()
    for name, verb in {"hcclang": parser, **parser._actions[-1].choices}.items():
        for action in verb._actions[1:]:
            if not action.option_strings:
                form = {None: "{}", "?": "[{}]", "*": "[{}...]"}.get(action.nargs, "{}...")
                yield f"{name} {form.format(action.metavar)}"
                continue
            said = " | ".join(action.option_strings) + " VALUE" * (action.nargs != 0)
            repeats = type(action).__name__ == "_AppendAction"
            yield f"{name} {said}" + ", required" * action.required + ", repeats" * repeats


def keys(value, path=""):
    """A line for each kind of object."""
    if isinstance(value, list):
        yield from (line for item in value for line in keys(item, f"{path}[]"))
    elif isinstance(value, dict):
        yield f"  {path or '.'}: {' '.join(sorted(value))}"
        yield from (line for key in sorted(value) for line in keys(value[key], f"{path}.{key}"))


def answers(monkeypatch):
    for line in COMMANDS:
        monkeypatch.setattr(sys, "argv", ["hcclang", *line.split(), "--json"])
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            status = main()
        # A plugin that others can write is refused.
        for path in Path().glob("*.json"):
            path.chmod(0o644)
        yield f"{line}: exit status {status}"
        yield from dict.fromkeys(keys(json.loads(printed.getvalue())))


def variables():
    files = [*ROOT.glob("crates/*/src/**/*.rs"), *PACKAGE.rglob("*.py")]
    pattern = r'"(HCCL(?:ANG)?_\w*[A-Z])"'
    names = {name for file in files for name in re.findall(pattern, file.read_text())}
    return sorted(name for name in names if not PRIVATE.fullmatch(name))


def symbols():
    line = ["nm", "--dynamic", "--defined-only", *PACKAGE.glob("_libhcomm*.so")]
    names = [row.split()[-1] for row in subprocess.check_output(line, text=True).splitlines()]
    # `sdk` builds libhccl.so from this file.
    names += re.findall(r"^BUILT_IN\((\w+)", (TOOLKIT / "src" / "hccl.c").read_text(), re.M)
    return sorted(name for name in names if not PRIVATE.fullmatch(name))


def layout(home):
    """What a build can include and link."""
    hcclang.sdk(home)
    paths = (path.relative_to(home).as_posix() for path in home.rglob("*"))
    listed = (path for path in paths if path.endswith((".h", ".hpp", ".so", "set_env.sh")))
    return sorted(path for path in listed if "libhcclang" not in path)


def code(header):
    """Its lines, without comments and layout."""
    text = re.sub(r"/\*.*?\*/|//[^\n]*", "", header.read_text(), flags=re.S)
    text = re.sub(r"\([^()]*\)", lambda found: "(" + " ".join(found[0][1:].split()), text)
    lines = filter(None, (" ".join(line.split()) for line in text.splitlines()))
    return [line for line in lines if not re.match(r'#(if|endif|include)|extern "C"|}$', line)]


def methods(header):
    """The classes of a C++ header, their public methods, and its macros."""
    text = re.sub(r"^private:.*?^};", "", header.read_text(), flags=re.S | re.M)
    method = r"(?:virtual )?\w+ [A-Z][a-z]\w*\(.*?\)"
    pattern = rf"^(?:    )?(using .*;|class \w+|#define \w+\(.*?\)|{method})"
    return re.findall(pattern, text, re.M)


def generated(folder):
    with HCCLANG("pair", SendRecv(2, [(0, 1)])) as pair:
        chunkCopy(chunkInit(0, "input"), chunkInit(1, "output"))
    with HCCLANG("own", Collective("own", [1, 0], [[], [[(0, 0)]]])) as own:
        chunkCopy(chunkInit(0, "input"), chunkInit(1, "output"))
    library = {one.collective: one.name for one in hcclang.list()[::-1]}
    hcclang.bundle([*library.values(), pair, own], folder / "all.json", ranks=2, target="aicpu")
    hcclang.generate(folder / "all.json", folder / "all")
    hcclang.generate(library["all2allv"], folder / "vc", ranks=2, symbol="HcclAlltoAllVC")
    lines = [*code(folder / "all/include/hccl.h"), *code(folder / "vc/include/hccl.h")]
    return sorted(line for line in lines if line.startswith("HcclResult"))


@needs_linux
def test_the_interface_is_as_listed(tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    with HCCLANG("idle", hcclang.AllReduce(2)):
        write("idle.xml", hcclang.toXML(check=False))
    job = hcclang.Job()
    job.call("allreduce", "1M", algorithm="tree")
    job.save("job.json")
    write("run.log", "1048576 | 50.00 | 20.97152 | success")
    headers = TOOLKIT / "include" / "hcclang"
    sections = {
        **{name: declarations(name) for name in ("hcclang", "hcclang.algorithms", "hcclang.torch")},
        "The command": options(),
        "Exit statuses and the keys of --json": answers(monkeypatch),
        "The library": sorted(one.name for one in hcclang.list()),
        "Environment variables": variables(),
        "hcclang/plugin.h": code(headers / "plugin.h"),
        "hcclang/plugin.hpp": methods(headers / "plugin.hpp"),
        "hcclang/reload.h": code(headers / "reload.h"),
        "What generated operators export": generated(tmp_path),
        "What the toolkit's libraries export": symbols(),
        "The toolkit's headers and libraries": layout(tmp_path / "cann"),
    }
    require_listed(SNAPSHOT, sections, __doc__)


def test_no_other_module_is_public():
    names = {path.stem for path in [*PACKAGE.glob("*.py"), *PACKAGE.glob("torch/*.py")]}
    names |= {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert {name for name in names if not name.startswith("_")} == {"algorithms", "torch"}


def test_every_class_in_a_result_can_be_imported():
    fields = [line.partition(": ")[2] for line in declarations("hcclang")]
    named = set(re.findall(r"\b[A-Z]\w+", " ".join(fields)))
    assert named - set(hcclang.__all__) == {
        "Any",
        "HcclBasis",
        "Literal",
        "NDArray",
        "None",
        "Path",
        "Verdict",
    }


def test_the_reference_covers_every_public_name_and_variable():
    reference = (ROOT / "docs" / "reference.md").read_text()
    names = [*exported("hcclang"), *exported("hcclang.torch"), *variables()]
    assert [name for name in names if not re.search(rf"`(with )?{name}\b", reference)] == []


def open_config(path):
    """The frozen one names plugins that are not there."""
    for warning in hcclang.plugins(config=path).warnings:
        if path.name in warning:
            raise UsageError(warning)


FROZEN = {
    "crates/formats/tests/formats/samples/custom.xml": hcclang.check,
    "crates/formats/tests/formats/samples/custom.json": hcclang.check,
    "crates/formats/tests/formats/samples/atomic-v3.xml": hcclang.check,
    "tests/operators/symmetric/allreduce-4.xml": hcclang.check,
    "crates/formats/tests/formats/samples/bundle.json": hcclang.check,
    "crates/topology/tests/samples/cluster-v1.json": hcclang.topo,
    "crates/topology/tests/samples/cluster-v2.json": hcclang.topo,
    "crates/formats/tests/formats/samples/job-v1.json": hcclang.predict,
    "tests/plugins/config-v1.json": open_config,
    "tests/operators/hcclang-v1.json": lambda path: open_manifest(path.parent, "reducescatter"),
    "tests/operators/hcclang-v2.json": lambda path: open_manifest(path.parent, "allreduce"),
}


@needs_linux
@pytest.mark.parametrize("sample", FROZEN)
def test_a_frozen_file_opens_and_a_later_version_is_refused(sample, tmp_path):
    path, text = tmp_path / "hcclang.json", (ROOT / sample).read_text()
    path.touch(0o644)
    path.write_text(text)
    FROZEN[sample](path)
    later = 5 if "hcclang-plan" in text[:40] else 3
    path.write_text(re.sub(r'(version(="|": ))[1-4]', rf"\g<1>{later}", text, count=1))
    refusal = rf"(?s)hcclang\.json.*version.*{later}.*(only|up to {later - 1})"
    with pytest.raises(UsageError, match=refusal):
        FROZEN[sample](path)


def test_a_frozen_checksum_still_tells_generated_files_from_edited_ones(tmp_path):
    path, frozen = tmp_path / "hcclang.json", ROOT / "tests" / "operators" / "hcclang-v1.json"
    path.write_text(frozen.read_text().replace("8+4", "4+8"))
    with pytest.raises(UsageError, match=r"(?s)were edited.*hcclang\.json"):
        hcclang.generate("allreduce/ring", tmp_path, ranks=2)
    path.write_text(frozen.read_text())
    hcclang.generate("allreduce/ring", tmp_path, ranks=2)
    assert "allreduce" in path.read_text()


@pytest.mark.parametrize(
    "text",
    [
        "[[3, 0], [5, 7]]",
        "3, 0  # rank 0\n5  7\n",
        '{"counts": [[3, 0], [5, 7]], "input_displacements": [[0, 3], [0, 5]]}',
        '{"sendcounts": [[3, 0], [5, 7]], "rdispls": [[0, 3], [0, 0]]}',
        "[[[3, 0], [5, 7]]]",
        '{"samples": [{"counts": [[3, 0], [5, 7]]}]}',
    ],
)
def test_every_form_of_the_counts_file_opens(write, text):
    found = hcclang.simulate("all2allv/pairwise", ranks=2, counts=write("counts", text))
    assert [[len(one) for one in side] for side in (found.inputs, found.outputs)] == [
        [3, 12],
        [8, 7],
    ]


def test_the_reference_names_every_field_of_a_result():
    reference = (ROOT / "docs" / "reference.md").read_text()
    classes = filter(dataclasses.is_dataclass, map(vars(hcclang).get, hcclang.__all__))
    fields = [(one.__name__, field.name) for one in classes for field in dataclasses.fields(one)]
    assert [pair for pair in fields if pair[1][0] != "_" and f"`{pair[1]}`" not in reference] == []
