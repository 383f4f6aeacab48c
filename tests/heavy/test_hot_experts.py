"""An All2AllV with hot experts: its share of the bound on 64 ranks, and its operator."""

import generated
import pytest
from operator_caller import Call

from conftest import needs_linux
from hcclang import UsageError, counts, generate, predict, synthesize

toolkit, run, operator = generated.toolkit, generated.run, generated.operator


def draw(seed):
    """256 MiB of bf16 a rank."""
    return counts(ranks=64, tokens=4096, experts=256, top_k=8, hidden=4096, skew=4, seed=seed)


@pytest.mark.parametrize("topology", ["a2:8x8", "a3:4x16"])
def test_it_stays_near_the_bound_when_other_experts_are_hot(topology):
    found = synthesize("all2allv", topology=topology, counts=draw(0), dtype="bf16")
    assert found.target == "aicpu" and found.bound_us / found.time_us > 0.9
    plan = found.to_xml()
    for seed in range(1, 5):
        (other,) = predict(plan, topology=topology, counts=draw(seed), dtype="bf16").results
        assert other.bound_us / other.time_us > 0.85


@needs_linux
def test_an_operator_with_relays_takes_only_the_call_that_has_all_counts(operator, tmp_path):
    with pytest.raises(UsageError, match="export it as HcclAlltoAllVC"):
        generate("all2allv/rail", tmp_path / "no", topology="a2:2x2", symbol="HcclAlltoAllV")
    lengths = counts(ranks=4, skew=3, tokens=1024, experts=64, top_k=4, hidden=67).samples[0]
    call = operator("all2allv/rail", topology="a2:2x2")
    call([Call("AlltoAllVC", 4, lengths)], topology="a2:2x2")
    (library,) = tmp_path.glob("project/build/lib64/libhcclang_*.so")
    assert b"HcclAlltoAllVC\0" in library.read_bytes()
    assert b"HcclAlltoAllV\0" not in library.read_bytes()
