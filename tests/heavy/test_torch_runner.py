"""Plans over Gloo's sends and receives, bit for bit against the simulator."""

import itertools
import re

import numpy as np
import pytest
from torch_ranks import EXAMPLES, MSCCL, dist, numbers, on_ranks, same, torch

import hcclang
from hcclang import CheckError, UsageError
from hcclang.torch import Runner

KINDS = sorted({algorithm.collective for algorithm in hcclang.list()})


def as_tensor(array):
    return torch.from_numpy(array.view(np.uint8).copy()).view(getattr(torch, array.dtype.name))


def agree(source, sizes, group=None, dtype="fp32", op="sum", in_place=None, **options):
    """On numbers whose sums depend on their order."""
    rank, ranks = dist.get_rank(group), dist.get_world_size(group)
    given = {"ranks": ranks, "dtype": dtype, "op": op, "in_place": in_place, **options}
    if in_place is not None:
        hcclang.compile(source, f"{rank}.json", ranks=ranks, in_place=in_place, **options)
        source = f"{rank}.json"
    runner, random = Runner(source, group, **options), np.random.default_rng(1)
    for size in sizes:
        size = {"count": size} if isinstance(size, int) else {"counts": size}
        inputs = hcclang.simulate(source, **given, **size).inputs
        inputs = [random.uniform(1, 9, one.size).astype(one.dtype) for one in inputs]
        simulated = hcclang.simulate(source, **given, **size, inputs=inputs)
        assert simulated, simulated
        like = numbers(0, (size.get("count", 0),), as_tensor(np.ones(1, inputs[0].dtype)).dtype)
        data = as_tensor(inputs[rank]) if inputs[rank].size else like
        before, expected = data.clone(), simulated.outputs[rank]
        out = runner(data, op=op, counts=size.get("counts"))
        assert (b"" if out is None else bits(out)) == expected.tobytes(), (source, size)
        assert bits(data) == bits(before)


def bits(tensor):
    return tensor.view(torch.uint8).numpy().tobytes() if tensor.numel() else b""


def sizes_for(kind, ranks):
    if kind.endswith("v"):
        return [[n * 5 % 7 * 11 for n in range(ranks**2 if kind == "all2allv" else ranks)]]
    return [1, 331]


@pytest.mark.parametrize("kind", KINDS)
@on_ranks(4, backend="gloo")
def test_the_library(rank, kind):
    three, ran = dist.new_group([0, 2, 3]), set()
    rooted = {"root": 1} if kind in ("broadcast", "reduce", "gather", "scatter") else {}
    for algorithm in hcclang.list(kind):
        for group, topology in (None, "950:2x2"), (None, "mesh2d:2x2"), (three, "950:3"):
            ranks = 4 if group is None else 3
            try:
                if not hcclang.check(algorithm.name, topology=topology, **rooted):
                    continue
            except UsageError:
                continue
            if group is None or rank != 1:
                agree(algorithm.name, sizes_for(kind, ranks), group, topology=topology, **rooted)
            ran.add(algorithm.name)
    assert len(ran) == len(hcclang.list(kind))


@on_ranks(3, backend="gloo")
def test_saved_plans_for_every_target_in_place_or_not(rank):
    for kind, target, in_place in itertools.product(
        KINDS, ["generic", "aicpu", "ccu", "cpu", "cpu-window"], [False, True]
    ):
        if not (kind == "all2allv" and in_place):
            agree(f"{kind}/mesh", sizes_for(kind, 3)[-1:], in_place=in_place, target=target)
    # In several rounds.
    agree("allreduce/ring", [0, 700_001], target="cpu")
    agree("reducescatter/mesh", [300_001], target="cpu")


@on_ranks(3, backend="gloo")
def test_types_operators_and_the_examples(rank):
    types = ["int8", "uint8", "int16", "int32", "int64", "fp16", "bf16", "fp32", "fp64"]
    for dtype, op in itertools.product(types, ["sum", "prod", "max", "min"]):
        agree("allreduce/nhr", [67], dtype=dtype, op=op)
    agree("allreduce/mesh", [67], dtype="uint32", op="prod")
    for path in sorted(EXAMPLES.glob("*.py")):
        if "def build(ranks" in path.read_text():
            agree(path, sizes_for(hcclang.check(path, ranks=3).collective, 3))
    counts = {"counts": [2, 0, 3], "output_displacements": [[5, 3, 0]] * 3}
    data, out = torch.full((counts["counts"][rank],), rank + 1), torch.full((8,), 9)
    Runner("allgatherv/ring")(data, out, counts=counts)
    assert out.tolist() == [3, 3, 3, 9, 9, 1, 1, 9]

    with hcclang.HCCLANG("relay", hcclang.SendRecv(3, [(0, 2)])) as program:
        first = hcclang.chunkInit(0, "input")
        middle = hcclang.chunkCopy(first, hcclang.chunkInit(1, "scratch", like=first))
        hcclang.chunkCopy(middle, hcclang.chunkInit(2, "output"))
    agree(program, [5])


@on_ranks(4, backend="gloo")
def test_other_peoples_msccl_files(rank, corpus):
    for path in corpus.glob("*-4n*.xml"):
        agree(path, [int(re.search(r'nchunksperloop="(\d+)"', path.read_text())[1]) * 3])


@on_ranks(2, backend="gloo")
def test_bundles_and_msccl(rank):
    choices = [{0: "allreduce/mesh", "1KiB": "allreduce/ring"}, "broadcast/tree"]
    hcclang.bundle(choices, path := f"{rank}.json", ranks=2, round_size="4KiB")
    with pytest.raises(UsageError, match="pick one with collective="):
        Runner(path)
    runner = Runner(path, collective="AllReduce")
    for count, name in (255, "allreduce/mesh"), (256, "allreduce/ring"), (5001, "allreduce/ring"):
        same(runner(numbers(rank, (count,))), numbers(0, (count,)) + numbers(1, (count,)))
        assert runner.last_algorithm == name
    same(Runner(path, collective="broadcast", root=1)(torch.tensor(rank)), torch.tensor(1))
    runner = Runner(MSCCL)
    for count in 6, 7:
        data = numbers(rank, (count,))
        same(runner(data, data), numbers(0, (count,)) + numbers(1, (count,)))


@on_ranks(3, backend="gloo")
def test_tensors_that_overlap_are_strided_or_need_grad(rank):
    inputs = [numbers(r, (6, 2)) for r in range(3)]
    for in_place in False, True:
        runners = {}
        for kind in "allreduce", "allgather", "reducescatter", "all2all":
            hcclang.compile(f"{kind}/mesh", f"{rank}.json", ranks=3, in_place=in_place)
            runners[kind] = Runner(f"{rank}.json")
        expected = {
            "allreduce": sum(inputs),
            "allgather": torch.cat(inputs),
            "reducescatter": sum(inputs).split(2)[rank],
            "all2all": torch.cat([one.split(2)[rank] for one in inputs]),
        }
        for kind, runner in runners.items():
            want = expected[kind]
            same(runner(inputs[rank].T.contiguous().T.requires_grad_()), want)
            out = torch.zeros(want.shape[::-1], requires_grad=True).T
            assert runner(inputs[rank], out) is out
            same(out, want)
            for start in 18, 18 + 6 * rank, 18 - 2 * rank, 17, 19:
                memory = torch.zeros(40, 2)
                data = memory[start : start + 6].copy_(inputs[rank])
                same(runner(data, memory[18 : 18 + len(want)]), want)


@on_ranks(2, backend="hcclang")
def test_it_needs_only_untagged_batches_and_no_data_on_the_host(rank):
    runner = Runner("ring", collective="allreduce")
    same(runner(torch.ones(5)), torch.full((5,), 2.0))

    # A tensor of this device has no values, so any look at them would fail.
    batches = []
    dist.batch_isend_irecv = lambda batch: batches.append(batch) or []
    assert runner(torch.empty(1000, device="meta")).is_meta
    assert [len(batch) for batch in batches] == [2, 2, 2]
    assert all(op.tensor.is_meta and op.tag == 0 for batch in batches for op in batch)


@on_ranks(2, backend="gloo")
def test_refusals(rank):
    data, gather = torch.ones(3), Runner("allgather/ring")
    for words, call in [
        ("the output has 3 elements, but the call needs 6", lambda: gather(data, data)),
        ("but the output is torch.int64", lambda: gather(data, torch.ones(6, dtype=int))),
        ("complex64 is not supported", lambda: gather(data.cfloat())),
        ("takes no counts=", lambda: gather(data, counts=[3, 3])),
        ("needs data", lambda: gather(None)),
        ("takes counts=", lambda: Runner("allgatherv/ring")(data)),
        ("takes 2 counts, not 1", lambda: Runner("allgatherv/ring")(data, counts=[3])),
        ("cannot cut 3 elements in 2", lambda: Runner("reducescatter/ring")(data)),
        ("not broadcast", lambda: Runner("allgather/ring", collective="broadcast")),
    ]:
        with pytest.raises(UsageError, match=re.escape(words)):
            call()
    with hcclang.HCCLANG("idle", hcclang.AllReduce(2, in_place=True)) as program:
        pass
    with pytest.raises(CheckError):
        Runner(program)
