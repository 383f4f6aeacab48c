"""A call that fails on one rank, at any point, is never matched with that rank's next call."""

import itertools
import logging
from datetime import timedelta
from pathlib import Path

import pytest
from raising import Raising, outcome
from torch_ranks import await_file, dist, on_ranks, same, torch

from hcclang import CommunicatorError, UsageError
from hcclang.torch import Runner

functional = pytest.importorskip("torch.distributed._functional_collectives")
differentiable = pytest.importorskip("torch.distributed.nn.functional")
# As a program has it that imports it by name, before any group is made.
isend = dist.isend

Op = dist.ReduceOp


def all_reduce(group, value, op=Op.SUM, dtype=torch.float32, scale=1):
    dist.all_reduce(data := torch.full((4,), value * scale, dtype=dtype)[::2], op, group)
    return round(data[0].item() / scale)


def asynchronous(group, value):
    work = dist.all_reduce(data := torch.tensor(value), group=group, async_op=True)
    work.get_future()
    try:
        work.wait()
    except (MemoryError, KeyboardInterrupt):
        # However the wait was cut short, the Work and its future still end.
        outcome(work.wait)
        assert work.get_future().done()
        raise
    return data.item()


def coalesced(group, value):
    dist.all_reduce_coalesced(data := [torch.tensor(value) for _ in range(2)], group=group)
    return sum(data).item()


def all_gather(group, value):
    dist.all_gather(got := [torch.tensor(0), torch.tensor(0)], torch.tensor(value), group)
    return sum(got).item()


def all_to_all(group, value):
    dist.all_to_all_single(got := torch.zeros(2, dtype=int), torch.full((2,), value), group=group)
    return got.sum().item()


# Each with its result for the value 1.
CALLS = {
    "all_reduce": (all_reduce, 2),
    "async": (asynchronous, 2),
    "coalesced": (coalesced, 4),
    "all_gather": (all_gather, 2),
    "all_to_all": (all_to_all, 2),
    "average": (
        lambda group, v: all_reduce(group, v, Op.AVG, scale=3e38 / (1 if v == 1 else 200)),
        1,
    ),
    "integer average": (lambda group, v: all_reduce(group, v, Op.AVG, torch.int64), 1),
    "bitwise": (lambda group, v: all_reduce(group, v, Op.BOR, torch.int32), 1),
    "timed barrier": (
        lambda group, v: group.barrier(timeout=timedelta(seconds=25)).wait() and v,
        1,
    ),
}


def at_every_point(rank, error, call, right, backend="hcclang"):
    """Rank 1 raises in a first call, at one point after another. The default group is Gloo's.

    Returns the points after which the second call failed, and those after which it worked."""
    points, group = ([], []), None
    for nth in itertools.count():
        if group is None:
            group = dist.new_group(backend=backend, timeout=timedelta(seconds=60))
            prepared = call(group)
            assert prepared(1) == right
        raising = Raising(error, nth if rank else 10**9)
        with raising:
            first = outcome(lambda: prepared(1))  # noqa: B023
        # Rank 0 must come without waiting for another call of rank 1.
        dist.all_reduce(raised := torch.tensor(int(raising.where is not None)))
        second = outcome(lambda: prepared(100))  # noqa: B023
        kinds = error if rank else RuntimeError
        assert isinstance(first, kinds) or first == right, (nth, raising.where, first)
        assert isinstance(second, RuntimeError) or second == 100 * right, (raising.where, second)
        if not raised:
            break
        dist.all_reduce(works := torch.tensor(int(second == 100 * right)), Op.MIN)
        points[works].append(raising.where)
        if not works:
            dist.destroy_process_group(group)
            group = None
    return points


@pytest.mark.parametrize("name", CALLS)
@on_ranks(2, backend="gloo")
def test_an_error_at_any_point_of_a_collective_leaves_the_group_in_step(rank, name):
    call, right = CALLS[name]
    failed, worked = at_every_point(rank, MemoryError, lambda it: lambda v: call(it, v), right)
    assert len(worked) > 20
    # Between PyTorch's frames and ours, an error passes for one of PyTorch's own.
    assert rank == 0 or not any(where.endswith("(line)") for where in failed), failed


@pytest.mark.parametrize("name", ["all_reduce", "async"])
@on_ranks(2, backend="gloo")
def test_an_interrupt_at_any_point_of_a_collective(rank, name):
    call, right = CALLS[name]
    assert all(at_every_point(rank, KeyboardInterrupt, lambda it: lambda v: call(it, v), right))


@pytest.mark.parametrize("sender", [0, 1])
@on_ranks(2, backend="gloo")
def test_an_error_at_any_point_of_a_send_or_a_receive(rank, sender):
    def message(group, value):
        data = torch.tensor(value if rank == sender else 0)
        (dist.send if rank == sender else dist.recv)(data, 1 - rank, group)
        return data.item()

    failed, _ = at_every_point(rank, MemoryError, lambda it: lambda v: message(it, v), 1)
    assert len(failed) > 10


@pytest.mark.parametrize(
    ("over", "error"),
    [("gloo", MemoryError), ("gloo", KeyboardInterrupt), ("hcclang", MemoryError)],
)
@on_ranks(2, backend="gloo")
def test_an_error_at_any_point_of_a_runner(rank, over, error):
    def prepare(group):
        runner = Runner("allreduce/mesh", group)
        return lambda value: runner(torch.tensor([value])).item()

    assert all(at_every_point(rank, error, prepare, 2, over))


@on_ranks(2, backend="gloo")
def test_wrong_arguments_of_a_runner_on_one_rank(rank):
    runner, data = Runner("allreduce/ring"), torch.ones(2)
    for error, call in [
        (TypeError, lambda: runner(data, opp=1)),
        (UsageError, lambda: runner(None)),
    ]:
        with pytest.raises(
            error if rank else CommunicatorError, match=None if rank else "1 refused"
        ):
            call() if rank else runner(data)
        same(runner(100 * data), 200 * data)

    unchecked = Runner("allreduce/ring", dist.new_group(), check_calls=False)
    same(unchecked(data), 2 * data)
    with pytest.raises(UsageError if rank else RuntimeError):
        unchecked(None if rank else data)
    with pytest.raises(CommunicatorError, match="broke off an earlier call"):
        unchecked(data)


class Unpicklable:
    def __reduce__(self):
        raise ValueError("it cannot be pickled")


@on_ranks(2)
def test_a_call_that_fails_in_pytorchs_own_code(rank):
    def objects(group, value):
        dist.all_gather_object(got := [None, None], value, group)
        return sum(got)

    # No setting of the logs may hide a failure.
    logging.disable()
    for right, wrong in [
        (all_reduce, lambda group: group.allreduce([None])),
        (all_reduce, lambda group: functional.all_reduce(torch.ones(2), "sum", group, opp=1)),
        (all_reduce, lambda group: differentiable.all_reduce(torch.ones(2), group=group, opp=1)),
        (all_reduce, lambda group: dist.all_reduce(torch.ones(2), group=group, opp=1)),
        (all_reduce, lambda group: dist.all_reduce([1.0, 1.0], Op.SUM, group)),
        (all_reduce, lambda group: dist.all_reduce(torch.ones(1).cfloat(), Op.MAX, group)),
        (objects, lambda group: objects(group, Unpicklable())),
    ]:
        # The same mistake on all ranks does no harm, nor does it touch the calls before it.
        group = dist.new_group()
        earlier = dist.barrier(group, async_op=True)
        with pytest.raises((TypeError, ValueError)):
            wrong(group)
        assert earlier.wait() and right(group, 1) == 2
        if rank:
            with pytest.raises((TypeError, ValueError)):
                wrong(group)
        for value in 1, 100:
            with pytest.raises(CommunicatorError, match=r"rank.*1 called .* had raised"):
                right(group, value)

    for send in dist.send, isend:
        group = dist.new_group()
        with pytest.raises(TypeError if rank else CommunicatorError):
            send([1.0], 0, group) if rank else dist.recv(torch.ones(1), 1, group)
    assert all_reduce(None, 1) == 2


@on_ranks(2)
def test_pytorch_still_recognises_its_own_functions(rank):
    def step(data):
        dist.all_reduce(data := data + 1)
        return functional.all_reduce(data, "sum", dist.group.WORLD) * 2

    compiled = torch.compile(step, backend="aot_eager", fullgraph=True)
    same(compiled(torch.ones(2)), torch.full((2,), 16.0))
    got = torch.zeros(1)
    both = [dist.P2POp(isend, torch.ones(1), 1 - rank), dist.P2POp(dist.irecv, got, 1 - rank)]
    assert all(work.wait() for work in dist.batch_isend_irecv(both))
    same(got, torch.ones(1))


@on_ranks(2)
def test_a_message_that_comes_too_late_goes_to_no_other_receive(rank):
    group = dist.new_group(timeout=timedelta(seconds=1.5))
    if rank == 0:
        with pytest.raises(CommunicatorError, match=r"waited 1\.5 s"):
            dist.recv(torch.zeros(1), 1, group)
        Path("late").touch()
        dist.barrier()
        with pytest.raises(CommunicatorError, match="gave up"):
            dist.recv(torch.zeros(1), 1, group)
    else:
        await_file("late")
        outcome(lambda: dist.send(torch.ones(1), 0, group))
        dist.barrier()
