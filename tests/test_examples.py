"""Every example is right at many sizes, on each target, and in both formats."""

import inspect
import json
import runpy

import jsonschema
import pytest

from conftest import ROOT, needs_linux
from hcclang import CHECK, simulate, toJSON, toXML

EXAMPLES = [
    path for path in sorted(ROOT.glob("examples/*.py")) if "def build(ranks" in path.read_text()
]


def programs(path, ranks):
    build = runpy.run_path(str(path))["build"]
    options = {"in_place": True, "root": ranks - 1, "pieces": 3}
    asked = {key: options[key] for key in inspect.signature(build).parameters if key in options}
    return [build(ranks), build(ranks, **asked)]


@pytest.mark.parametrize("target", ["generic", "aicpu", "ccu"])
@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_is_proved_and_gives_the_right_numbers(path, target):
    for ranks in (1, 2, 3, 8, 13):
        for program in programs(path, ranks):
            assert CHECK(program, target=target).safe_in_sequence
            for count in (0, 1, 523, None):
                assert simulate(program, target=target, count=count).verdict == "ok"


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_reads_back_without_loss_and_fits_the_schema(path):
    schema = json.loads((ROOT / "docs" / "plan.schema.json").read_text())
    for target in ("generic", "aicpu"):
        program = programs(path, 3)[1]
        xml, as_json = toXML(program, target=target), toJSON(program, target=target)
        assert (toXML(as_json), toJSON(xml)) == (xml, as_json)
        assert CHECK(xml) == CHECK(program, target=target)
        jsonschema.validate(json.loads(as_json), schema)


@pytest.mark.parametrize(
    ("name", "same_bits", "rank_order"),
    [("allreduce_ring", True, False), ("allreduce_mesh", True, True), ("custom_scan", True, False)],
)
def test_reports_on_floating_point(examples, name, same_bits, rank_order):
    report = CHECK(programs(examples / f"{name}.py", 5)[0])
    assert (report.same_bits, report.rank_order) == (same_bits, rank_order)


@needs_linux
def test_the_demo_runs_without_its_build(examples, tmp_path, monkeypatch, capfd):
    """The heavy tests take the whole tour, twice."""
    monkeypatch.chdir(tmp_path)
    demo = runpy.run_path(str(examples / "demo.py"))
    demo["tour"]([step for step in demo["STEPS"] if step.title != "Emulate"])
    shown = "".join(capfd.readouterr())
    assert "error[wrong-result]: an output lacks contributions\n  --> hasty.py:" in shown
    assert "ok: 'ring', measured on 2 processes" in shown
    assert "allreduce/hccl" in (tmp_path / "build/demo/times.html").read_text()
    assert (tmp_path / "build/demo/found/op_kernel_ccu/ccu_kernel.cc").is_file()
