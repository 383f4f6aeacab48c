"""Generated operators on clusters that are large enough to reach the hardware's limits."""

import pytest

from hcclang import emulate, generate


@pytest.mark.parametrize(
    ("source", "topology", "options"),
    [
        # A round has more tasks than a thread holds.
        ("allreduce/ring", "a2:32x8", {}),
        ("allreduce/mesh-chunk", "950:4x8", {}),
        # The whole matrix of counts would not fit a kernel's arguments.
        ("all2allv/pairwise", "950:12x8", {"symbol": "HcclAlltoAllVC"}),
    ],
)
def test_a_large_operator_is_proved(source, topology, options, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    generate(source, tmp_path / "op", topology=topology, **options)
    result = emulate(tmp_path / "op", size="1M", data=False, timeout=120)
    assert (result.verdict, result.unproved, result.warnings) == ("ok", (), ()), result
