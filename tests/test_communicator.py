"""The communicator on NumPy's arrays, with threads as ranks."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import hcclang
from conftest import needs_linux
from hcclang import CheckError, Collective, Communicator, CommunicatorError, SendRecv, UsageError

pytestmark = needs_linux


def on_ranks(ranks, body, endpoint, **options):
    def rank(number):
        with Communicator(endpoint, number, ranks, **{"timeout": 60} | options) as comm:
            return body(comm)

    with ThreadPoolExecutor(ranks) as pool:
        return list(pool.map(rank, range(ranks)))


def numbers(rank, *shape, dtype=np.float32):
    return np.random.default_rng(rank).integers(1, 4, shape).astype(dtype)


def same(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    assert np.array_equal(got, expected)


@pytest.mark.parametrize("ranks", [1, 2, 3])
@pytest.mark.parametrize("rows", [0, 1, 30_011])
def test_every_collective_agrees_with_numpy(ranks, rows, endpoint):
    data = [numbers(rank, ranks * rows, 2) for rank in range(ranks)]
    total, joined, root = sum(data), np.concatenate(data), ranks - 1

    def body(comm):
        own, part = data[comm.rank], slice(comm.rank * rows, (comm.rank + 1) * rows)
        same(comm.all_reduce(own), total)
        same(comm.all_gather(own), joined)
        same(comm.reduce_scatter(own), total[part])
        same(comm.all2all(own), np.concatenate([one[part] for one in data]))
        same(comm.broadcast(own.copy(), root=root), data[root])
        same(comm.scatter(own, root=root), data[root][part])
        given = own if comm.rank == root else None
        same(comm.scatter(given, np.empty_like(own[part]), root=root), data[root][part])
        results = comm.reduce(own, root=root), comm.gather(own, root=root)
        if comm.rank == root:
            same(results[0], total)
            same(results[1], joined)
        else:
            assert results == (None, None)
        same(own, numbers(comm.rank, ranks * rows, 2))

    on_ranks(ranks, body, endpoint)


def test_every_type_and_operator(endpoint):
    sizes = (8, 16, 32, 64)
    types = [f"{sign}int{bits}" for sign in ("", "u") for bits in sizes]
    types += ["float16", "float32", "float64", ml_dtypes.bfloat16]
    operators = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "MIN": np.minimum}

    def body(comm):
        for dtype in types:
            data = [numbers(rank, 5003, dtype=dtype) for rank in range(3)]
            for op, combine in operators.items():
                expected = combine(combine(data[0], data[1]), data[2])
                same(comm.all_reduce(data[comm.rank], op=op), expected)

    on_ranks(3, body, endpoint)


def test_in_place_calls_and_windows_use_the_arrays_own_memory(endpoint):
    def body(comm):
        for make in (np.zeros, comm.window):
            for dtype in (np.float32, np.float16):
                data = make((2, 50_000), dtype)
                data[comm.rank] = comm.rank + 1
                assert comm.all_gather(data[comm.rank], data) is data
                assert comm.all_reduce(data, data) is data
                comm.all2all(data, data)
                comm.reduce_scatter(data, data[comm.rank])
                assert (data[comm.rank] == 6).all()
        return data

    # A window outlives its communicator.
    assert [
        data[rank].sum(dtype=float) for rank, data in enumerate(on_ranks(2, body, endpoint))
    ] == [3e5] * 2


def test_a_window_takes_numpys_names_for_types_and_ours(endpoint):
    with Communicator(endpoint, 0, 1) as comm:
        names = [comm.window((), name).dtype.name for name in ("i8", "f4", float, "fp16", "bf16")]
    assert names == ["int64", "float32", "float64", "float16", "bfloat16"]


def test_arrays_of_any_layout(endpoint):
    def layouts(rank):
        data = numbers(rank, 6, 4)
        misaligned = np.frombuffer(bytearray(data.nbytes + 1), np.float32, offset=1).reshape(6, 4)
        misaligned[...] = data
        return [
            np.asfortranarray(data),
            np.repeat(data, 2, 1)[:, ::2],
            data.astype(">f4"),
            misaligned,
        ]

    def body(comm):
        total = numbers(0, 6, 4) + numbers(1, 6, 4)
        for nth in range(4):
            for data in layouts(comm.rank):
                out = layouts(7)[nth]
                assert comm.all_reduce(data, out) is out
                assert np.array_equal(out, total)
            both = layouts(comm.rank)[nth]
            assert np.array_equal(comm.all_reduce(both, both), total)
            assert np.array_equal(comm.broadcast(layouts(comm.rank)[nth]), numbers(0, 6, 4))
        shifted = np.arange(9.0)
        comm.all_reduce(shifted[:-1], shifted[1:])
        same(shifted[1:], 2 * np.arange(8.0))
        frozen = np.broadcast_to(np.float32(comm.rank + 1), (3,))
        assert comm.all_reduce(frozen).tolist() == [3] * 3
        assert comm.all_gather(comm.rank).tolist() == [0, 1]
        assert comm.all_reduce([[1.5, 2]]).tolist() == [[3, 4]]

    on_ranks(2, body, endpoint)


def test_the_v_variants(endpoint):
    counts = [3, 0, 2]

    def body(comm):
        rank = comm.rank
        own = np.full(counts[rank], rank + 1)
        assert comm.all_gather_v(own, counts=counts).tolist() == [1, 1, 1, 3, 3]
        out = comm.all_gather_v(own, np.full(7, 9), counts=counts, displacements=[4, 0, 1])
        assert out.tolist() == [9, 3, 3, 9, 1, 1, 1]
        part = comm.reduce_scatter_v(np.arange(5), counts=counts, algorithm="mesh")
        assert part.tolist() == [[0, 3, 6], [], [9, 12]][rank]
        # Rank r sends r elements to each.
        sent = np.repeat(10 * rank + np.arange(3), rank)
        got = comm.all2all_v(sent, send_counts=[rank] * 3, receive_counts=range(3))
        assert got.tolist() == [10 + rank, 20 + rank, 20 + rank]

    on_ranks(3, body, endpoint)


def test_a_users_algorithm_in_any_form(examples, tmp_path, endpoint):
    ring = examples / "allreduce_ring.py"
    once = examples / "allreduce_ring_symmetric.py"
    saved = [tmp_path / f"{target}.xml" for target in ("generic", "aicpu", "cpu", "cpu-window")]
    for path in saved:
        hcclang.compile(ring, path, ranks=3, target=path.stem)

    def body(comm):
        window = comm.window(40_001)
        for algorithm in ["nhr", "allreduce/ring", ring, f"{ring}:build", once, *saved]:
            window[:] = data = numbers(comm.rank, 40_001)
            total = sum(numbers(rank, 40_001) for rank in range(3))
            same(comm.all_reduce(data, algorithm=algorithm), total)
            same(comm.all_reduce(window, window, algorithm=algorithm), total)
        parts = comm.scatter(np.arange(6), root=2, algorithm=examples / "scatter_mesh.py")
        assert parts.tolist() == [2 * comm.rank, 2 * comm.rank + 1]

    on_ranks(3, body, endpoint)


def test_send_recv_and_collectives_of_ones_own(examples, endpoint):
    pairs = SendRecv(4, [(0, 1), (2, 1)])
    halves = Collective(
        "pairs", [1] * 4, [[[(r // 2 * 2, 0), (r // 2 * 2 + 1, 0)]] for r in range(4)]
    )

    def body(comm):
        data = np.full(2, comm.rank + 1)
        results = [comm.run(what, data) for what in (pairs, halves, examples / "custom_scan.py")]
        return [None if result is None else result.tolist() for result in results]

    assert on_ranks(4, body, endpoint) == [
        [None, [3, 3], [1, 1]],
        [[1, 1, 3, 3], [3, 3], [3, 3]],
        [None, [7, 7], [6, 6]],
        [None, [7, 7], [10, 10]],
    ]


FOUR = np.ones(4, np.float32)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda c: c.all_reduce(FOUR[:3]), CommunicatorError, r"allreduce\(count 3, fp32\)"),
        (lambda c: c.all_reduce(FOUR.astype("i4")), CommunicatorError, r"count 4, int32"),
        (lambda c: c.all_gather(FOUR), CommunicatorError, r"rank 1 called allgather"),
        (lambda c: c.all_reduce(FOUR, op="mean"), UsageError, "unknown operator"),
        (lambda c: c.all_reduce(FOUR.astype(complex)), UsageError, "complex128"),
        (lambda c: c.all_reduce(FOUR, np.ones(5, "f4")), UsageError, "output has 5 elements"),
        (lambda c: c.all_reduce(FOUR, np.ones(4)), UsageError, "output is float64"),
        (lambda c: c.all_reduce(FOUR, [0] * 4), TypeError, "must be a NumPy array"),
        (lambda c: c.all_reduce(FOUR, np.broadcast_to(FOUR, 4)), UsageError, "read-only"),
        (lambda c: c.reduce_scatter(FOUR[:3]), UsageError, r"cannot cut shape \(3,\) in 2"),
        (lambda c: c.all2all(np.ones((3, 2))), UsageError, "along its first axis"),
        (lambda c: c.all_reduce(FOUR, opp="max"), TypeError, "opp"),
        (lambda c: c.barrier(1), TypeError, "positional"),
        (lambda c: c.all_reduce(FOUR, op=np.add), TypeError, "op must be"),
        (lambda c: c.broadcast([1, 2]), TypeError, "broadcast's data must be"),
        (lambda c: c.window(2, np.dtype("f4").newbyteorder()), UsageError, "byte order"),
        (lambda c: c.window(2**44), UsageError, "no window of shape"),
        (lambda c: c.reduce(FOUR, root=2), UsageError, "root 2 is out of range"),
        (lambda c: c.scatter(None), UsageError, "needs `out`"),
        (lambda c: c.all_reduce(FOUR, algorithm="allgather/ring"), UsageError, "is allgather"),
        (lambda c: c.all_reduce(FOUR, algorithm="missing.py"), UsageError, "missing.py"),
        (lambda c: c.all_gather_v(FOUR, counts=[4]), UsageError, "each of 2 ranks"),
        (lambda c: c.all_gather_v(FOUR, counts=[4, 3]), UsageError, "is 3, but the data has 4"),
        (lambda c: c.window(-1), UsageError, "no window of shape"),
        (lambda c: c.run(SendRecv(3, [(0, 1)]), FOUR), UsageError, "a job of 2 ranks"),
    ],
)
def test_one_ranks_mistake_fails_the_call_on_all_and_the_job_goes_on(call, error, cause, endpoint):
    def body(comm):
        with pytest.raises(error if comm.rank else CommunicatorError, match=cause):
            call(comm) if comm.rank else comm.all_reduce(FOUR)
        same(comm.all_reduce(FOUR), 2 * FOUR)

    on_ranks(2, body, endpoint)


def test_a_wrong_algorithm_never_runs(examples, write, endpoint):
    text = (examples / "allreduce_ring.py").read_text().replace("2 * (ranks - 1)", "ranks - 1")
    path = write("half.py", text)

    def body(comm):
        with pytest.raises(CheckError, match=r"half\.py") as caught:
            comm.all_reduce(FOUR, algorithm=path)
        return caught.value.verdict

    assert on_ranks(2, body, endpoint) == ["wrong-result"] * 2


def test_bad_arguments_and_time_outs_of_joining(endpoint):
    for arguments, cause in [
        (("localhost:1", 0, 1), "tcp://"),
        (("tcp://127.0.0.1:0", 0, 1), "port from 1"),
        ((endpoint, 2, 2), "rank 2 is out of range"),
        ((endpoint, -1, 2), "out of range"),
        ((endpoint, 0, 513), "from 1 to 512"),
    ]:
        with pytest.raises(UsageError, match=cause):
            Communicator(*arguments)
    with pytest.raises(UsageError, match="positive"):
        Communicator(endpoint, 0, 1, timeout=float("nan"))
    for rank, missing in [(0, (1, 2)), (1, (0,))]:
        with pytest.raises(CommunicatorError, match=f"rank {rank} waited 0.1 s") as caught:
            Communicator(endpoint, rank, 3, timeout=0.1)
        assert caught.value.ranks == missing
    with Communicator(endpoint, 0, 1) as comm:
        pass
    with pytest.raises(UsageError, match="closed"):
        comm.barrier()


def test_a_bundle_serves_each_call_with_its_entry(tmp_path, endpoint):
    path, reductions = tmp_path / "tuned.json", {8: "allreduce/mesh", "1KiB": "allreduce/ring"}
    hcclang.bundle([reductions, "broadcast/ring"], path, ranks=4, target="aicpu", round_size=512)

    def noise(rank, count):
        return np.random.default_rng(rank).standard_normal(count, np.float32)

    def bits(source, count):
        return hcclang.simulate(source, inputs=[noise(rank, count) for rank in range(4)], ranks=4)

    # The order of reduction, and so the rounding, tells the entry and its rounds.
    alone = tmp_path / "alone.json"
    hcclang.bundle(reductions, alone, ranks=4, target="aicpu", round_size=512)
    expected = {count: bits(alone, count).outputs[0] for count in (255, 256, 5000)}
    assert not np.array_equal(expected[256], bits("allreduce/mesh", 256).outputs[0])
    hcclang.bundle(reductions, alone, ranks=4, target="aicpu")
    assert not np.array_equal(expected[5000], bits(alone, 5000).outputs[0])

    def body(comm):
        for count, result in expected.items():
            data = noise(comm.rank, count)
            same(comm.all_reduce(data, algorithm=path), result)
            same(comm.all_reduce(data, data, algorithm=path), result)
        same(comm.broadcast(noise(comm.rank, 9), root=2, algorithm=path), noise(2, 9))
        with pytest.raises(UsageError, match=r'Bundle "tuned" serves allreduce .* at 4 bytes'):
            comm.all_reduce(noise(0, 1), algorithm=path)
        with pytest.raises(UsageError, match="it has allreduce, broadcast"):
            comm.all_gather(noise(0, 1), algorithm=path)

    on_ranks(4, body, endpoint)
