"""The 8-bit floats are moved by every verb, and reduced by none."""

import ml_dtypes
import numpy as np
import pytest

import hcclang

TYPES = {
    "fp8e4m3": ml_dtypes.float8_e4m3fn,
    "fp8e5m2": ml_dtypes.float8_e5m2,
    "fp8e8m0": ml_dtypes.float8_e8m0fnu,
    "hif8": np.uint8,
}


@pytest.mark.parametrize("name", TYPES)
def test_every_bit_pattern_is_moved(name):
    bits = np.arange(512, dtype=np.uint8).reshape(2, 2, 128)
    inputs = list(bits.view(TYPES[name]))
    run = hcclang.simulate("all2all/mesh", ranks=2, inputs=inputs, dtype=name)
    assert run.verdict == "ok" and run.dtype == name
    assert np.array_equal(np.array(run.outputs).view(np.uint8).ravel(), bits.swapaxes(0, 1).ravel())


@pytest.mark.parametrize("name", TYPES)
def test_seeded_inputs_are_finite(name):
    run = hcclang.simulate("allgather/ring", ranks=3, count=2000, dtype=name)
    assert run.verdict == "ok" and run.outputs[0].dtype == TYPES[name]
    assert np.isfinite(run.outputs[0].astype(np.float64)).all()


def test_an_element_takes_one_byte():
    def time(dtype, count):
        call = {"topology": "a2:2", "counts": np.full((2, 2), count), "dtype": dtype}
        return hcclang.predict("all2allv/mesh", **call).results[0].time_us

    assert time("FP8_E4M3", 1 << 20) == time("bf16", 1 << 19)


def test_processes_move_them():
    assert hcclang.bench("all2all/mesh", ranks=2, size="1K", dtype="fp8e5m2").verdict == "ok"


@pytest.mark.parametrize(
    "call",
    [
        lambda **it: hcclang.simulate("allreduce/ring", ranks=2, **it),
        lambda **it: hcclang.predict("allreduce/ring", topology="950:2", size="1K", **it),
        lambda **it: hcclang.predict("allreduce", topology="950:2", size="1K", **it),
        lambda **it: hcclang.synthesize("allreduce", ranks=2, size="1K", **it),
        lambda **it: hcclang.tune("allreduce", ranks=2, **it),
        lambda **it: hcclang.bench("allreduce/ring", ranks=2, size="1K", **it),
        lambda **it: hcclang.generate("allreduce/ring", "unused", ranks=2, **it),
    ],
)
def test_a_reduction_is_refused_by_name(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(hcclang.UsageError, match="allreduce cannot reduce fp8e4m3"):
        call(dtype="fp8e4m3")


@pytest.mark.parametrize(("cluster", "lacks"), [("a2:4", True), ("a3:4", True), ("950:4", False)])
def test_a_chip_on_which_hccl_lacks_them_is_named(cluster, lacks):
    found = hcclang.predict("allgather/hccl", topology=cluster, size="1M", dtype="fp8e4m3")
    assert ("only on the 950" in "".join(found.warnings)) == lacks
