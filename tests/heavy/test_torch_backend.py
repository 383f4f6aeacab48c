"""The backend's results, against Gloo's or the definition."""

import functools
import itertools
import time
from datetime import timedelta
from pathlib import Path

import pytest
from torch_ranks import await_file, dist, numbers, on_ranks, same, torch

from hcclang import CommunicatorError, UsageError

Op = dist.ReduceOp
INTEGERS = [torch.int8, torch.uint8, torch.int32, torch.int64]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
TYPES = [*INTEGERS, *FLOATS, torch.bool, torch.complex64, torch.complex128]


def strided(tensor):
    """The same values, with gaps and with the axes in the opposite order in memory."""
    wide = tensor.new_zeros((*tensor.shape[::-1], 2))[..., 0]
    return wide.permute([*range(tensor.dim())][::-1]).copy_(tensor)


def needing_grad(tensor):
    return tensor.requires_grad_(tensor.is_floating_point())


def every_collective(group, dtype, shape, form=lambda tensor: tensor, async_op=False):
    """What each collective leaves in its outputs, by name."""
    rank, ranks, seeds = group.rank(), group.size(), itertools.count(1000 * group.rank())
    root, results = dist.get_global_rank(group, ranks - 1), {}
    is_root = rank == ranks - 1

    def new(shape=shape):
        return form(numbers(next(seeds), shape, dtype))

    def row():
        return [new() for _ in range(ranks)]

    def call(function, out, *arguments, first=None):
        work = function(out if first is None else first, *arguments, group=group, async_op=async_op)
        if async_op:
            work.wait()
        results[function.__name__] = out

    rows, *rest = shape or (1,)
    whole = (rows * ranks, *rest)
    call(dist.broadcast, new(), root)
    call(dist.all_gather, row(), new())
    call(dist.all_gather_into_tensor, new(whole), new((rows, *rest)))
    call(dist.all_to_all_single, new(whole), new(whole))
    call(dist.scatter, new(), row() if is_root else None, root)
    if dtype != torch.bool:
        call(dist.all_reduce, new())
    if dtype != torch.bool and not dtype.is_complex:
        gathered = row() if is_root else []
        call(dist.gather, gathered, gathered, root, first=new())
        call(dist.reduce_scatter_tensor, new((rows, *rest)), new(whole))
        call(dist.reduce, new(), root)
        if not is_root:
            del results["reduce"]
    return results


@on_ranks(3)
def test_every_collective_and_type_agrees_with_gloo(rank):
    gloo = dist.new_group(backend="gloo")
    # The Gloo of older releases lacks some complex calls.
    cases = [(dtype, (5, 3)) for dtype in (TYPES if torch.__version__ >= "2.16" else TYPES[:-2])]
    cases += [(torch.float32, shape) for shape in [(), (1,), (70001, 3)]]
    for dtype, shape in cases:
        expected = every_collective(gloo, dtype, shape)
        for form, async_op in [(torch.clone, False), (strided, True), (needing_grad, False)]:
            same(every_collective(dist.group.WORLD, dtype, shape, form, async_op), expected)


@on_ranks(2)
def test_empty_tensors_and_a_group_of_one(rank):
    for shape in [(0,), (2, 0)]:
        assert len(every_collective(dist.group.WORLD, torch.float32, shape)) == 8 + rank
    ours, gloo = dist.new_group([1]), dist.new_group([1], backend="gloo")
    if rank == 1:
        same(*(every_collective(group, torch.int32, (4, 2)) for group in (ours, gloo)))


def definition(op, tensors):
    if op == Op.AVG:
        total = functools.reduce(torch.add, tensors)
        is_whole = not (total.is_floating_point() or total.is_complex())
        if total.is_complex():
            return torch.view_as_complex(torch.view_as_real(total) / len(tensors))
        return total.div(len(tensors), rounding_mode="trunc" if is_whole else None)
    folds = [torch.add, torch.mul, torch.minimum, torch.maximum]
    folds += [torch.bitwise_and, torch.bitwise_or, torch.bitwise_xor]
    ops = [Op.SUM, Op.PRODUCT, Op.MIN, Op.MAX, Op.BAND, Op.BOR, Op.BXOR]
    return functools.reduce(folds[ops.index(op)], tensors)


@on_ranks(3)
def test_every_operator_in_every_reduction(rank):
    arithmetic, bitwise = [Op.SUM, Op.PRODUCT, Op.MIN, Op.MAX], [Op.BAND, Op.BOR, Op.BXOR]
    cases = [*itertools.product([*INTEGERS, torch.int16, *FLOATS], [*arithmetic, Op.AVG])]
    cases += itertools.product([*INTEGERS, torch.bool], bitwise)
    cases += itertools.product([torch.bool], arithmetic)
    cases += itertools.product([torch.complex64], [Op.SUM, Op.AVG])
    for dtype, op in cases:
        inputs = [numbers(seed, (12, 2), dtype) for seed in range(3)]
        mine, total = inputs[rank], definition(op, inputs)
        dist.all_reduce(data := strided(mine), op)
        same(data, total)
        dist.reduce(data := mine.clone(), 1, op)
        same(data, total if rank == 1 else inputs[rank])
        dist.reduce_scatter_tensor(out := strided(mine[:4]), mine, op)
        same(out, total.split(4)[rank])
        for splits in [4, 4, 4], [5, 0, 7]:
            dist.reduce_scatter(out := mine[: splits[rank]].clone(), [*mine.split(splits)], op)
            same(out, total.split(splits)[rank])
    inputs = [numbers(seed, (800_001,), torch.int8) for seed in range(3)]
    dist.all_reduce(data := inputs[rank].clone(), Op.BXOR)
    same(data, definition(Op.BXOR, inputs))


@on_ranks(3)
def test_uneven_calls(rank):
    parts = [numbers(r, (size, 2)) for r, size in enumerate([3, 0, 5])]
    dist.all_gather(got := [torch.empty_like(part) for part in parts], parts[rank])
    same(got, parts)

    # In the second, rank 0 has equal parts, and does not say so.
    for rows in [[1, 0, 4], [2, 2, 0], [0, 7, 3]], [[2, 2, 2], [2, 1, 0], [2, 5, 3]]:
        blocks = [[numbers(3 * s + r, (rows[s][r], 2)) for r in range(3)] for s in range(3)]
        expected = [row[rank] for row in blocks]
        splits = [row[rank] for row in rows], rows[rank]
        splits = (None, None) if rows[rank] == [2, 2, 2] else splits
        out = strided(torch.zeros_like(torch.cat(expected)))
        dist.all_to_all_single(out, torch.cat(blocks[rank]), *splits)
        same(out, torch.cat(expected))
        dist.all_to_all(got := [torch.empty_like(block) for block in expected], blocks[rank])
        same(got, expected)


@on_ranks(3)
def test_tensors_that_overlap_or_are_resized(rank):
    whole = torch.zeros(3, 40_000)
    whole[rank] = rank + 1
    dist.all_gather_into_tensor(whole.view(-1), whole[rank])
    expected = torch.arange(1.0, 4)[:, None].expand_as(whole).clone()
    same(whole, expected)
    dist.reduce_scatter_tensor(whole[rank], whole.view(-1))
    expected[rank] *= 3
    same(whole, expected)

    data = torch.arange(3) + 10 * rank
    dist.all_to_all_single(data, data)
    same(data, torch.arange(3) * 10 + rank)
    dist.all_gather_into_tensor(data, data[1:2])
    same(data, torch.arange(3) + 10)
    whole.untyped_storage().resize_(0)
    with pytest.raises(UsageError, match="no memory"):
        dist.all_reduce(whole)

    with torch.inference_mode():
        data = strided(torch.full((2, 2), float(rank)))
        dist.all_reduce(data, Op.AVG, async_op=True).get_future().wait()
    same(data, torch.ones(2, 2))
    small = torch.full((3,), float(rank)).to(torch.float8_e4m3fn)
    dist.broadcast(small, 2)
    same(small.float(), torch.full((3,), 2.0))


@on_ranks(3)
def test_coalesced_and_object_collectives(rank):
    tensors = [torch.full((size,), rank + 1.0) for size in (2, 5)]
    lists = [[torch.empty_like(tensor) for tensor in tensors] for _ in range(3)]
    dist.all_gather_coalesced(lists, tensors)
    same(lists, [[torch.full((size,), r + 1.0) for size in (2, 5)] for r in range(3)])
    dist.all_reduce_coalesced(tensors, async_op=True).wait()
    same(tensors, [torch.full((size,), 6.0) for size in (2, 5)])
    wholes = [torch.empty(6), torch.empty(15)]
    with dist._coalescing_manager():
        for whole, tensor in zip(wholes, tensors, strict=True):
            dist.all_gather_into_tensor(whole, tensor)
    with dist._coalescing_manager(async_ops=True) as manager:
        for whole, tensor in zip(wholes, tensors, strict=True):
            dist.reduce_scatter_tensor(tensor, whole)
    manager.wait()
    same(tensors, [torch.full((size,), 18.0) for size in (2, 5)])

    objects = [{"rank": r, "text": "x" * 50_000 * r} for r in range(3)]
    dist.all_gather_object(got := [None] * 3, objects[rank])
    assert got == objects
    dist.gather_object(objects[rank], got := [None] * 3 if rank == 1 else None, 1)
    assert got == (objects if rank == 1 else None)
    dist.broadcast_object_list(got := [*objects] if rank == 2 else [None] * 3, 2)
    assert got == objects
    dist.scatter_object_list(got := [None], objects if rank == 0 else None, 0)
    assert got == [objects[rank]]
    dist.send_object_list([objects[rank]], (rank + 1) % 3)
    dist.recv_object_list(got := [None], (rank - 1) % 3)
    assert got == [objects[rank - 1]]
    if hasattr(dist, "gather_single"):
        dist.gather_single(torch.tensor([rank]), whole := torch.zeros(3, dtype=int), 1)
        same(whole, torch.arange(3) * (rank == 1))


@on_ranks(4)
def test_functional_collectives_meshes_and_dtensors(rank):
    from torch.distributed import _functional_collectives as functional
    from torch.distributed.tensor import Replicate, Shard, distribute_tensor

    world, inputs = dist.group.WORLD, [numbers(r, (8, 2)) for r in range(4)]
    mine, total = inputs[rank], sum(inputs)
    same(functional.all_reduce(mine, "avg", world) + 0, total / 4)
    same(functional.broadcast(mine, 2, world) + 0, inputs[2])
    same(functional.all_gather_tensor(mine, 0, world) + 0, torch.cat(inputs))
    same(functional.reduce_scatter_tensor(mine, "sum", 0, world) + 0, total.split(2)[rank])
    swapped = torch.cat([one.split(2)[rank] for one in inputs])
    same(functional.all_to_all_single(mine, None, None, world) + 0, swapped)
    same(
        [one + 0 for one in functional.all_reduce_coalesced([mine] * 2, "sum", world)], [total] * 2
    )

    mesh = dist.init_device_mesh("cpu", (2, 2), mesh_dim_names=("outer", "inner"))
    assert dist.get_backend(mesh.get_group("outer")) == "hcclang"
    dist.all_reduce(data := mine.clone(), group=mesh.get_group("outer"))
    same(data, inputs[rank % 2] + inputs[rank % 2 + 2])
    left = distribute_tensor(inputs[0].T, mesh, [Shard(0), Shard(1)])
    right = distribute_tensor(inputs[1], mesh, [Replicate(), Shard(0)])
    same((left @ right).full_tensor(), inputs[0].T @ inputs[1])


@on_ranks(3, backend="gloo")
def test_a_subgroup_beside_a_gloo_default(rank):
    ours, gloo = (dist.new_group([0, 2], backend=name) for name in ("hcclang", "gloo"))
    if rank != 1:
        same(*(every_collective(group, torch.float32, (3,)) for group in (ours, gloo)))
        dist.send(torch.tensor(rank), 2 - rank, ours)
        assert dist.recv(got := torch.tensor(9), group=ours) == 2 - rank == got
        dist.destroy_process_group(ours)
    dist.barrier()


@on_ranks(2, backend="cpu:hcclang")
def test_async_calls_return_early_and_keep_their_order(rank):
    data = torch.tensor([rank + 1.0])
    if rank == 1:
        await_file("called")
    first = dist.all_reduce(data, async_op=True)
    second = dist.all_reduce(data, Op.PRODUCT, async_op=True)
    doubled = first.get_future().then(lambda future: len(future.value()))
    if rank == 0:
        with pytest.raises(RuntimeError, match="has not ended"):
            first.wait(timedelta(seconds=0.05))
        assert not (first.is_completed() or second.is_completed() or doubled.done())
        Path("called").touch()
    dist.all_reduce(data)
    assert (data.item(), doubled.wait()) == (18, 1)
    assert first.is_completed() and second.wait()
    same(second.get_future().value(), [data])

    # Nobody waits, and still it ends.
    work = dist.barrier(async_op=True)
    while not work.is_completed():
        time.sleep(0.001)

    # A callback may make a call and wait for it, as PyTorch's own hooks do.
    def again(_):
        return dist.all_reduce(data, async_op=True).get_future().wait()[0].item()

    time.sleep(0.05 * rank)
    assert dist.all_reduce(data, async_op=True).get_future().then(again).wait() == 72

    tensors = [torch.tensor([n + rank]) for n in range(500)]
    works = [dist.all_reduce(one, async_op=(n + rank) % 7 > 0) for n, one in enumerate(tensors)]
    assert all(work.wait() for work in works[::-1] if work)
    same(torch.cat(tensors), torch.arange(500) * 2 + 1)


@on_ranks(3)
def test_sends_and_receives(rank):
    after, before = (rank + 1) % 3, (rank - 1) % 3
    for dtype, shape in [*itertools.product(TYPES, [(3, 2)]), (torch.int8, (3_000_001,))]:
        got = strided(torch.zeros(shape, dtype=dtype))
        batch = [dist.P2POp(dist.irecv, got, before)]
        batch += [dist.P2POp(dist.isend, strided(numbers(rank, shape, dtype)), after)]
        assert all(work.wait() for work in dist.batch_isend_irecv(batch))
        same(got, numbers(before, shape, dtype))

    # Tags overtake each other, but messages of one tag do not.
    for value, tag in enumerate([7, 7, 2**31 - 1, 0]):
        dist.send(torch.tensor(value), after, tag=tag)
    got = torch.zeros(4, dtype=int)
    dist.recv(got[3], before)
    dist.recv(got[2], before, tag=2**31 - 1)
    works = [dist.irecv(got[0], tag=7), dist.irecv(got[1], before, tag=7)]
    assert all(work.wait() for work in works[::-1])
    same(got, torch.arange(4))

    # A receive that is pending holds up nothing, and ends without a wait.
    pending = dist.irecv(late := torch.zeros(2), before, tag=1)
    dist.send(torch.empty(0), after)
    dist.recv(torch.empty(0), before)
    assert not pending.is_completed()
    dist.barrier()
    dist.isend(torch.ones(2, requires_grad=True), after, tag=1).wait()
    same(pending.get_future().wait(), [late])
    same(late, torch.ones(2))

    if rank:
        dist.send(torch.tensor(rank), 0, tag=3)
    else:
        heard = {dist.recv(got[0], tag=3): got[0].item() for _ in range(2)}
        assert heard == {1: 1, 2: 2}
    dist.send(torch.ones(3), after, tag=4)
    with pytest.raises(UsageError, match="sent 12 bytes, but the tensor has 8"):
        dist.recv(late, before, tag=4)


@on_ranks(2)
def test_what_is_refused_is_named_on_all_ranks_and_the_job_goes_on(rank):
    good = torch.ones(4)
    for words, call in [
        ("BAND is not supported for torch.float32", lambda: dist.all_reduce(good, Op.BAND)),
        ("AVG is not supported for torch.bool", lambda: dist.all_reduce(good.bool(), Op.AVG)),
        ("PREMUL_SUM", lambda: dist.all_reduce(good, dist._make_nccl_premul_sum(2.0))),
        ("float8_e5m2", lambda: dist.all_reduce(good.to(torch.float8_e5m2))),
        ("MAX is not supported", lambda: dist.reduce(good.cfloat(), 0, Op.MAX)),
        ("must have 8 elements, not 4", lambda: dist.all_gather_into_tensor(good, good)),
        ("2 entries, not 1", lambda: dist.all_gather([good], good)),
        ("cannot be split into", lambda: dist.all_to_all_single(good, good, [1, 2], [2, 2])),
    ]:
        with pytest.raises(UsageError if rank else CommunicatorError, match=words):
            call() if rank else dist.all_reduce(good)
    work = dist.all_reduce(torch.ones(1 + rank), async_op=True)
    for wait in work.wait, work.get_future().wait:
        with pytest.raises(RuntimeError, match=r"(?s)count 1.*count 2"):
            wait()
    with pytest.raises(UsageError, match="rank 0 sends rank 1 2 elements, but that expects 1"):
        dist.all_to_all_single(good.clone(), good, [2 - rank, 2 + rank], [2, 2])
    with pytest.raises(UsageError, match="a tag is from 0"):
        dist.send(good, 1 - rank, tag=-1)
    with pytest.raises(UsageError, match="sparse_coo tensors are not supported"):
        dist.all_reduce(good.to_sparse())
    dist.all_reduce(good)
    same(good, torch.full((4,), 2.0))
