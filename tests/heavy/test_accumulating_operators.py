"""`emulate --accumulate fp32` on generated operators."""

import functools

from emulating import shared_cache

from conftest import needs_linux
from hcclang import emulate, generate


@needs_linux
def test_emulate_tells_an_operator_that_rounds_once(tmp_path, tmp_path_factory):
    """The CCU sums a fold in fp32. In a ring, each of its hops rounds."""
    run = functools.partial(emulate, count=1009, dtype="bf16")
    with shared_cache(tmp_path_factory):
        for family in ("mesh", "ring"):
            generate(f"reducescatter/{family}", tmp_path / family, target="ccu", topology="950:4x1")
        assert run(tmp_path / "mesh", accumulate="fp32").verdict == "ok"
        assert run(tmp_path / "ring", accumulate="fp32").verdict == "wrong-result"
        assert run(tmp_path / "ring").verdict == "ok"
