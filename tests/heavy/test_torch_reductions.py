"""Averages against exact fractions, and ranks that ask for different reductions."""

import itertools
import math
from fractions import Fraction

import pytest
from torch_ranks import dist, on_ranks, same, torch

from hcclang import CommunicatorError, UsageError
from hcclang.torch import Options, Runner, all_reduce_hook

Op = dist.ReduceOp
INTEGERS = [getattr(torch, f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def averages(rows, dtype, group=None):
    """For each form of reduction: which of the rows this rank gets the averages of, and those."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    assert len(rows) % ranks == 0

    def mine():
        return torch.tensor([row[rank] for row in rows], dtype=dtype)

    dist.all_reduce(data := mine(), Op.AVG, group)
    yield rows, data
    dist.all_reduce(data := mine().repeat_interleave(2)[::2], Op.AVG, group, async_op=True).wait()
    yield rows, data
    dist.all_reduce_coalesced([data := mine(), lone := mine()[-1]], Op.AVG, group)
    yield rows + rows[-1:], torch.cat([data, lone[None]])
    dist.reduce(data := mine(), ranks - 1, Op.AVG, group)
    if rank == ranks - 1:
        yield rows, data
    else:
        assert data.view(torch.uint8).equal(mine().view(torch.uint8))
    size = len(rows) // ranks
    dist.reduce_scatter_tensor(out := mine()[:size], mine(), Op.AVG, group)
    yield rows[rank * size :][:size], out
    splits = [0] * (ranks - 2) + [1, len(rows) - 1]
    dist.reduce_scatter(out := mine()[: splits[rank]], [*mine().split(splits)], Op.AVG, group)
    yield rows[sum(splits[:rank]) :][: splits[rank]], out


def check_integers(ranks, group=None):
    for dtype in INTEGERS:
        least, most = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        values = [least, least + 1, -1 if least else 2, 0, most - 1, most]
        for rows, got in averages([*itertools.product(values, repeat=ranks)], dtype, group):
            assert got.tolist() == [int(Fraction(sum(row), ranks)) for row in rows], dtype


def check_floats(ranks, group=None):
    for dtype in FLOATS:
        info = torch.finfo(dtype)
        step = info.tiny * info.eps
        small = [step, 3 * step, -step, info.tiny, 1.0, 1 + info.eps]
        large = [info.max, -info.max, info.max / 2, step, math.inf, math.nan]
        for values in small, large:
            for rows, got in averages([*itertools.product(values, repeat=ranks)], dtype, group):
                for row, mean in zip(rows, got.tolist(), strict=True):
                    if not all(map(math.isfinite, row)):
                        assert str(mean) == ("nan" if any(map(math.isnan, row)) else "inf"), row
                        continue
                    exact = sum(map(Fraction, row)) / ranks
                    # One rounding to the type, after those of a sum in fp32 or more.
                    rounding = max(abs(exact) * Fraction(info.eps), Fraction(step)) / 2
                    summing = sum(abs(Fraction(x)) for x in row) * Fraction(min(info.eps, 2**-23))
                    assert math.isfinite(mean), (dtype, row)
                    assert abs(Fraction(mean) - exact) <= rounding + summing / 2, (dtype, row)


@on_ranks(2)
def test_averages_of_two_ranks(rank):
    check_integers(2)
    check_floats(2)
    dist.all_reduce(data := torch.tensor([3e38 - 3e38j]), Op.AVG)
    same(data, torch.tensor([3e38 - 3e38j]))
    for dtype in torch.int64, torch.bfloat16:
        dist.all_reduce(torch.empty(0, dtype=dtype), Op.AVG)


@on_ranks(3)
def test_averages_of_three_ranks_by_any_algorithm(rank):
    rings = dict.fromkeys(["allreduce", "reduce", "reducescatter", "reducescatterv"], "ring")
    for group in None, dist.new_group(pg_options=Options(algorithms=rings)):
        check_integers(3, group)
        check_floats(3, group)


@on_ranks(2)
def test_ranks_that_mix_operators_or_types_are_refused(rank):
    ops = [Op.SUM, Op.AVG, Op.PRODUCT, Op.MIN, Op.MAX, Op.BAND, Op.BOR, Op.BXOR]
    types = [torch.bool, torch.uint8, torch.int8, torch.int32, *FLOATS[:3]]
    cases = [(op, dtype) for op in [*ops, dist._make_nccl_premul_sum(2.0)] for dtype in types]
    forms = [
        lambda data, op: dist.all_reduce(data, op),
        lambda data, op: dist.reduce(data, 0, op),
        lambda data, op: dist.reduce_scatter_tensor(data[:1], data, op),
    ]
    for pair, form in zip(itertools.combinations(cases, 2), itertools.cycle(forms)):
        op, dtype = pair[rank]
        with pytest.raises((CommunicatorError, UsageError), match=r"disagree|not supported"):
            form(data := torch.ones(2, dtype=dtype), op)
        same(data, torch.ones(2, dtype=dtype))
    with pytest.raises(CommunicatorError, match=r"SUM of torch\.float32.*AVG of torch\.float32"):
        dist.all_reduce(torch.ones(1), ops[rank])

    bits = torch.ones(2, dtype=torch.int32)
    for calls in [
        [lambda: dist.reduce(bits, rank, Op.BOR)] * 2,
        [lambda: forms[0](bits, Op.BOR), lambda: forms[2](bits, Op.BOR)],
        [lambda: dist.all_reduce_coalesced([bits] * (1 + rank))] * 2,
    ]:
        with pytest.raises(CommunicatorError, match="disagree"):
            calls[rank]()
    dist.all_reduce(bits)
    assert bits.tolist() == [2, 2]


@on_ranks(3, backend="gloo")
def test_a_runner_refuses_ranks_that_differ(rank):
    ring, mesh, data = Runner("allreduce/ring"), Runner("allreduce/mesh"), torch.ones(6)
    for odd in [
        lambda: ring(data, op="max"),
        lambda: ring(data.int()),
        lambda: ring(data[:3]),
        lambda: mesh(data),
    ]:
        with pytest.raises(CommunicatorError, match=f"disagree: global rank {rank} called"):
            odd() if rank == 2 else ring(data)
        same(ring(data), 3 * data)


@on_ranks(10, backend="gloo")
def test_a_difference_reaches_ranks_that_get_no_message_from_the_odd_one(rank):
    runner = Runner("allreduce/ring")
    with pytest.raises(CommunicatorError, match="disagree"):
        runner(torch.ones(1), op="sum" if rank else "max")
    assert runner(torch.ones(1)) == 10


@on_ranks(2, backend="gloo")
def test_the_hook_keeps_large_and_small_fp16_gradients(rank):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1, bias=False).half())
    model.register_comm_hook(Runner("allreduce/ring"), all_reduce_hook)
    model(data := torch.tensor([[60000, 2**-24]], dtype=torch.half)).sum().backward()
    same(model.module.weight.grad, data)


@on_ranks(3)
def test_a_group_may_accumulate_in_fp32(rank):
    options = Options(algorithms={"allreduce": "ring"}, accumulate="fp32")
    group = dist.new_group(pg_options=options)
    for dtype in FLOATS[:2]:
        rows = (torch.rand(3, 999, generator=torch.Generator().manual_seed(0)) + 1).to(dtype)
        total = rows.float().sum(0).to(dtype)
        dist.all_reduce(data := rows[rank].clone(), group=group)
        same(data, total)
        dist.reduce_scatter_tensor(part := rows.new_empty(333), rows[rank].clone(), group=group)
        same(part, total.chunk(3)[rank])
        dist.all_reduce(data := rows[rank].clone())
        assert not torch.equal(data, total)
    with pytest.raises(UsageError, match="unknown accumulation"):
        dist.new_group(pg_options=Options(accumulate="fp64"))
