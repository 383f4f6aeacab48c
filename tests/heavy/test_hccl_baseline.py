"""HCCL's own libraries as the baseline, and the rules that its own tuner plugin reads."""

import json

import pytest
import test_docs

import hcclang
from conftest import ROOT


@pytest.fixture
def plugin(hccl):
    found = next(hccl.rglob("hccl_tuner_example.so"), None)
    if found is None:
        pytest.skip("HCCL's tuner plugin is not built beside its libraries")
    return found


def emulated(hccl, collective, topology, size, **more):
    run = hcclang.emulate(
        hccl, collective=collective, topology=topology, size=size, data=False, calls=1, **more
    )
    assert run, run.text
    return run.results[-1]


def test_the_page(hccl, examples, tmp_path, monkeypatch, endpoint):
    (tmp_path / "hccl").symlink_to(hccl)
    test_docs.test_examples_run_and_links_lead_somewhere(
        ROOT / "docs" / "hccl.md", examples, tmp_path, monkeypatch, endpoint, heavy=True
    )


@pytest.mark.parametrize("target", ["aicpu", "ccu"])
def test_each_verb_has_the_recorded_time(hccl, target):
    call = {"topology": "950:2x2", "size": "4M", "target": target, "hccl": hccl}
    real = emulated(hccl, "allgather", "950:2x2", "4M", engine=target)
    expected = (f"allgather/hccl ({real.algorithm})", pytest.approx(real.time_us), "recorded")

    (row,) = (it for it in hcclang.predict("allgather/ring", **call).results if it.hccl_basis)
    assert (row.algorithm, row.time_us, row.hccl_basis) == expected
    found = hcclang.synthesize("allgather", **call)
    assert (found.hccl, found.hccl_us, found.hccl_basis) == expected
    (tuned,) = hcclang.tune("allgather", **call).results
    assert (tuned.hccl, tuned.hccl_us, tuned.hccl_basis) == expected
    assert tuned.time_us <= real.time_us


def test_what_hccl_does_not_serve_is_refused_or_named(hccl, tmp_path):
    call = {"size": "1M", "hccl": hccl}
    with pytest.raises(hcclang.UsageError, match="only the 950"):
        hcclang.predict("allreduce/ring", topology="a2:8", **call)
    with pytest.raises(hcclang.UsageError, match="use aicpu, ccu or aiv"):
        hcclang.synthesize("allreduce", topology="950:4", target="generic", **call)
    with pytest.raises(hcclang.UsageError, match="only for allreduce, reducescatter and allgather"):
        hcclang.tune("broadcast", topology="950:4", rules=tmp_path / "rules.json", **call)
    found = hcclang.synthesize("gather", topology="950:4", **call)
    assert found.hccl_basis == "stand-in"
    assert "times as long" not in found.text
    assert any("has no time" in warning for warning in found.warnings)


@pytest.mark.parametrize(
    ("collective", "topology", "target"),
    [
        ("allreduce", "950:2x2", "aicpu"),
        ("allgather", "950:4+2", "aicpu"),
        ("reducescatter", "950:2x2", "ccu"),
    ],
)
def test_hccl_obeys_the_rules(hccl, plugin, tmp_path, monkeypatch, collective, topology, target):
    path = tmp_path / "rules.json"
    tuning = hcclang.tune(
        collective, topology=topology, target=target, size="24K,3M,96M", hccl=hccl, rules=path
    )
    assert len(tuning.rules) == 3
    assert any(it.rule for it in tuning.rules)
    assert json.loads(path.read_text())["version"] == 1

    monkeypatch.setenv("HCCL_USE_NEW_SELECTOR", "1")
    monkeypatch.setenv("HCCL_TUNER_PLUGIN", str(plugin))
    monkeypatch.setenv("HCCL_TUNER_CONFIG_FILE", str(path))
    for ruled in tuning.rules:
        call = emulated(hccl, collective, topology, ruled.size, engine=target)
        assert (call.algorithm, call.time_us) == (ruled.algorithm, pytest.approx(ruled.time_us))


def test_a_collective_that_the_new_selector_breaks_gets_rules_too(
    hccl, plugin, tmp_path, monkeypatch
):
    path = tmp_path / "rules.json"
    tuning = hcclang.tune("allreduce", topology="950:8", size="1M", hccl=hccl, rules=path)
    assert any("for allgather on 950:8" in warning for warning in tuning.warnings)
    monkeypatch.setenv("HCCL_USE_NEW_SELECTOR", "1")
    assert not hcclang.emulate(hccl, collective="allgather", topology="950:8", size="64K")
    monkeypatch.setenv("HCCL_TUNER_PLUGIN", str(plugin))
    monkeypatch.setenv("HCCL_TUNER_CONFIG_FILE", str(path))
    assert emulated(hccl, "allgather", "950:8", "64K").proved
