"""`--accumulate fp32`: 16-bit floats are summed in fp32, and rounded once."""

import functools

import ml_dtypes
import numpy as np
import pytest
from test_communicator import on_ranks

import hcclang
from conftest import needs_linux
from hcclang import Collective, CommunicatorError, UsageError, bench, generate, simulate

HALVES = [np.float16, ml_dtypes.bfloat16]


def addends(ranks, count, dtype):
    """They use all digits of their type, and every sum of them is exact in fp32."""
    rng = np.random.default_rng(ranks)
    numbers = rng.uniform(0.25, 2, (ranks, count)) * rng.choice([-1, 1], (ranks, count))
    return [*numbers.astype(dtype)]


def any_numbers(ranks, count, dtype):
    """Their magnitudes differ so much that the order of a sum shows even after it is rounded."""
    rng = np.random.default_rng(ranks)
    numbers = rng.normal(size=(ranks, count)) / 64
    numbers[0] = 30_000
    numbers[-2] = -30_000
    return [*rng.permuted(numbers, axis=0).astype(dtype)]


def in_fp32(data, combine=np.add):
    wide = functools.reduce(combine, (row.astype(np.float32) for row in data))
    return wide.astype(data[0].dtype)


def same_bits(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert got.tobytes() == expected.tobytes()


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("kind", ["allreduce", "reducescatter", "reduce"])
def test_every_algorithm_rounds_once(kind, dtype):
    data = addends(6, 6 * 211, dtype)
    total = in_fp32(data)
    expected = {"allreduce": [total] * 6, "reducescatter": np.split(total, 6), "reduce": [total]}
    for algorithm in hcclang.list(kind):
        run = functools.partial(simulate, algorithm.name, topology="950:2x3", inputs=data)
        found = run(accumulate="fp32")
        assert (found.verdict, found.accumulate) == ("ok", "fp32"), found
        for got, wanted in zip(found.outputs, expected[kind], strict=False):
            same_bits(got, wanted)
        assert not np.array_equal(run().outputs[0], expected[kind][0])


@pytest.mark.parametrize("dtype", HALVES)
def test_partial_results_have_the_range_of_fp32(dtype):
    rows = [[60_000, 256], [60_000, 256], [60_000, 256], [-60_000, 2**-12], [-60_000, 2**-12]]
    data = [*np.array(rows, dtype)]
    for op, combine in [("sum", np.add), ("prod", np.multiply)]:
        found = simulate("reduce/star", ranks=5, inputs=data, op=op, accumulate="fp32")
        with np.errstate(over="ignore"):
            same_bits(found.outputs[0], in_fp32(data, combine))


@pytest.mark.parametrize("dtype", HALVES)
def test_every_value_is_rounded_as_numpy_rounds_it(dtype):
    every = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    data = [every, np.roll(every, 1), np.random.default_rng(0).permutation(every)]
    got = simulate("reduce/star", ranks=3, inputs=data, accumulate="fp32").outputs[0]
    with np.errstate(all="ignore"):
        expected = in_fp32(data)
        is_nan = np.isnan(expected.astype(np.float32))
        assert np.array_equal(np.isnan(got.astype(np.float32)), is_nan)
    same_bits(got[~is_nan], expected[~is_nan])


@pytest.mark.parametrize("dtype", ["fp16", "bf16"])
def test_seeded_inputs_tell_the_two_accumulations_apart(dtype, command):
    found = simulate("allreduce/ring", ranks=4, dtype=dtype, accumulate="fp32")
    same_bits(found.outputs[3], in_fp32(found.inputs))
    native = simulate("allreduce/ring", ranks=4, inputs=found.inputs)
    assert np.count_nonzero(native.outputs[3] != found.outputs[3]) > 100
    line = ["simulate", "allreduce/ring", "--ranks", 4, "--dtype", dtype, "--accumulate", "fp32"]
    assert f"ran {dtype} sum in fp32 with count 1009: the result agrees" in command(*line)


@pytest.mark.parametrize(
    ("source", "dtype", "op"),
    [
        ("allreduce/ring", "fp32", "sum"),
        ("allreduce/ring", "fp64", "sum"),
        ("allreduce/ring", "int16", "sum"),
        ("allreduce/ring", "bf16", "max"),
        ("allgather/ring", "fp16", "sum"),
    ],
)
def test_other_calls_are_not_changed(source, dtype, op):
    run = functools.partial(simulate, source, ranks=3, size="1M", dtype=dtype, op=op, target="cpu")
    native, found = run(), run(accumulate="fp32")
    assert (found.text, found.rounds) == (native.text, native.rounds)
    for got, expected in zip(found.outputs, native.outputs, strict=True):
        same_bits(got, expected)


@pytest.mark.parametrize("target", ["aicpu", "ccu"])
def test_engines_that_cannot_widen_are_refused_by_name(target, tmp_path):
    given = {"ranks": 2, "target": target, "accumulate": "fp32"}
    hcclang.compile("allreduce/ring", saved := tmp_path / "ring.xml", ranks=2, target=target)
    for call in (
        lambda: simulate("allreduce/ring", **given),
        lambda: simulate(saved, accumulate="fp32"),
        lambda: generate("allreduce/ring", tmp_path / "operator", **given),
    ):
        with pytest.raises(UsageError, match=f"--accumulate fp32 is not for target {target}"):
            call()
    assert not (tmp_path / "operator").exists()
    with pytest.raises(UsageError, match=r"fp64.*native, fp32"):
        simulate("allreduce/ring", ranks=2, accumulate="fp64")


@needs_linux
@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("count", [0, 1, 70_001])
def test_the_communicator_rounds_once(count, dtype, endpoint):
    data = addends(3, 3 * count, dtype)
    total, wide = in_fp32(data), {"accumulate": "fp32"}

    def body(comm):
        own, part = data[comm.rank], slice(comm.rank * count, (comm.rank + 1) * count)
        for algorithm in (None, "ring"):
            same_bits(comm.all_reduce(own, algorithm=algorithm, **wide), total)
            same_bits(comm.reduce_scatter(own, algorithm=algorithm, **wide), total[part])
            reduced = comm.reduce(own, root=1, algorithm=algorithm, **wide)
            assert reduced is None if comm.rank != 1 else reduced.tobytes() == total.tobytes()
            # The ranks may differ in their kinds of buffer.
            for both in (own.copy(), [comm.window(own.size, dtype), own.copy()][comm.rank == 0]):
                both[:] = own
                same_bits(comm.all_reduce(both, both, algorithm=algorithm, **wide), total)
                both[:] = own
                comm.reduce_scatter(both, both[part], algorithm=algorithm, **wide)
                same_bits(both[part], total[part])
        counts, starts = [count, 0, count // 2], [2 * count, 0, count // 3]
        got = comm.reduce_scatter_v(own, counts=counts, displacements=starts, **wide)
        same_bits(got, total[starts[comm.rank] :][: counts[comm.rank]])
        # The same call without the option is another call, which the cache must tell apart.
        same_bits(comm.all_reduce(own, **wide), total)
        same_bits(comm.all_reduce(own), data[0] + data[1] + data[2])

    on_ranks(3, body, endpoint)


@needs_linux
@pytest.mark.parametrize("target", ["generic", "cpu", "cpu-window"])
@pytest.mark.parametrize("dtype", HALVES)
def test_the_cpu_gives_the_bits_of_simulate(dtype, target, endpoint, tmp_path):
    data, plan = any_numbers(5, 200_003, dtype), tmp_path / "ring.xml"
    hcclang.compile("allreduce/ring", plan, ranks=5, target=target)
    expected = simulate(plan, inputs=data, accumulate="fp32").outputs
    assert not np.array_equal(expected[0], in_fp32(data))

    def body(comm):
        got = comm.all_reduce(data[comm.rank], algorithm=plan, accumulate="fp32")
        same_bits(got, expected[comm.rank])

    on_ranks(5, body, endpoint)


@needs_linux
@pytest.mark.parametrize("dtype", HALVES)
def test_blocks_that_are_only_copied_keep_their_bits(dtype, endpoint):
    every, data = np.arange(1 << 16, dtype=np.uint16).view(dtype), addends(3, 1 << 16, dtype)
    both = Collective("both", [2] * 3, [[[(0, 0), (1, 0), (2, 0)], [(2, 1)]]] * 3)

    def body(comm):
        got = comm.run(both, np.concatenate([data[comm.rank], every]), accumulate="fp32")
        same_bits(got, np.concatenate([in_fp32(data), every]))

    on_ranks(3, body, endpoint)


@needs_linux
def test_ranks_must_agree_where_it_matters(endpoint):
    def body(comm):
        own = ["fp32", None][comm.rank]
        for other in (np.float16, np.float32):
            data = np.ones(4, other if comm.rank else np.float16)
            with pytest.raises(CommunicatorError, match=r"rank 0 .*fp16, accumulate fp32"):
                comm.all_reduce(data, accumulate=own)
        with pytest.raises(CommunicatorError, match=r"fp16, accumulate.*bf16, accumulate"):
            comm.all_reduce(np.ones(4, HALVES[comm.rank]), accumulate="fp32")
        with pytest.raises(UsageError, match="the output has 3 elements, but the call needs 4"):
            comm.all_reduce(np.ones(4, np.float16), np.ones(3, np.float16), accumulate="fp32")
        with pytest.raises(UsageError, match="unknown accumulation"):
            comm.all_reduce(np.ones(4, np.float16), accumulate="double")
        same_bits(comm.all_reduce(np.ones(4), accumulate=own), np.full(4, 2.0))

    on_ranks(2, body, endpoint)


@needs_linux
def test_bench_verifies_the_rounded_sum():
    found = bench("allreduce/ring", ranks=3, size="8K", dtype="bf16", accumulate="fp32")
    assert (found.verdict, found.accumulate, found.results[0].wrong) == ("ok", "fp32", 0)
