"""The simulator on users' own arrays, against NumPy."""

import functools
import runpy

import ml_dtypes
import numpy as np
import pytest

from hcclang import (
    HCCLANG,
    AllReduce,
    UsageError,
    chunkCopy,
    chunkInit,
    chunkSlice,
    simulate,
    toXML,
)

TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
TYPES += [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
OPERATORS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


@pytest.fixture
def mesh(examples):
    return runpy.run_path(str(examples / "allreduce_mesh.py"))["build"](5)


@pytest.mark.parametrize("op", OPERATORS)
@pytest.mark.parametrize("dtype", [np.dtype(name) for name in TYPES], ids=str)
def test_a_rank_order_reduction_has_the_bits_of_numpy(mesh, dtype, op):
    rng = np.random.default_rng(2)
    if dtype.kind in "iu":
        inputs = [np.frombuffer(rng.bytes(331 * dtype.itemsize), dtype) for _ in range(5)]
    else:
        inputs = [rng.normal(size=331).astype(dtype) for _ in range(5)]
    kept = [array.copy() for array in inputs]
    result = simulate(mesh, inputs=inputs, op=op)
    expected = functools.reduce(OPERATORS[op], inputs)
    assert result.verdict == "ok"
    assert all(out.dtype == dtype and out.tobytes() == expected.tobytes() for out in result.outputs)
    assert all(map(np.array_equal, inputs, kept))
    assert simulate(mesh, dtype=dtype, op=op, count=331).verdict == "ok"


def test_arrays_may_be_strided_shaped_or_byte_swapped(mesh):
    table = np.arange(60, dtype=">i4").reshape(2, 5, 6)
    result = simulate(mesh, inputs=[table[:, rank, ::2] for rank in range(5)])
    assert result.outputs[4].tolist() == table[:, :, ::2].sum(axis=1).ravel().tolist()


def test_the_seed_picks_the_inputs(mesh):
    first, again, other = (simulate(mesh, count=50, seed=seed).inputs[0] for seed in (1, 1, 2))
    assert first.tolist() == again.tolist() != other.tolist()


def test_a_wrong_plan_shows_its_numbers(mesh):
    dropped = 'src="0:output[0]" dst="4:output[0]"'
    lines = [line for line in toXML(mesh).splitlines() if dropped not in line]
    result = simulate("\n".join(lines), inputs=[[rank] * 5 for rank in range(5)])
    assert result.verdict == "wrong-result"
    assert result.outputs[0].tolist() == [10] * 5 != result.outputs[4].tolist()
    assert "differs from the reference" in str(result)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": -1}, "must be whole"),
        ({"count": 10**13}, "limit"),
        ({"count": 10**30}, "must be whole"),
        ({"dtype": "fp8"}, "unknown data type"),
        ({"dtype": np.complex64}, "unknown data type"),
        ({"inputs": [[300]] * 5, "dtype": "int8"}, "int8 cannot hold"),
        ({"inputs": [[np.nan]] * 5, "dtype": "int32"}, "int32 cannot hold"),
        ({"op": "avg"}, "unknown operator"),
        ({"counts": [1] * 5}, "V variants"),
        ({"inputs": [[1]] * 4}, "4"),
        ({"inputs": [[1]] * 4 + [[1, 2]]}, "rank 4"),
        ({"inputs": [[1]] * 4 + [[1.5]]}, "give dtype="),
    ],
)
def test_bad_arguments(mesh, arguments, message):
    with pytest.raises(UsageError, match=message):
        simulate(mesh, **arguments)


def test_a_wrong_program_keeps_its_verdict_at_a_count_that_it_cannot_run():
    with HCCLANG("shifted", AllReduce(1)) as program:
        chunkCopy(chunkSlice(chunkInit(0, "input"), 2)[0], chunkSlice(chunkInit(0, "output"), 2)[1])
    for count in (0, 3, 4, 10**13):
        assert simulate(program, count=count).verdict == "wrong-result"
