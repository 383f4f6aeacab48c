"""Recording a step of a torch.distributed run as a job."""

import time

import pytest
from torch_ranks import dist, on_ranks, torch

import hcclang
import hcclang.torch
from hcclang import Job, UsageError


def calls(job, *keys):
    return [tuple(map(task.get, keys)) for task in job.tasks if "call" in task]


def microseconds(job, name):
    (task,) = (task for task in job.tasks if task["name"] == name)
    times = task["compute"] if isinstance(task["compute"], list) else [task["compute"]]
    return [float(time[:-2]) * {"us": 1, "ms": 1000}[time[-2:]] for time in times]


def every_call(rank):
    pair, _ = dist.new_subgroups(2)
    data, blocks = torch.ones(256), [torch.ones(64) for _ in range(4)]
    with hcclang.torch.record("job.json") as job:
        dist.all_reduce(data, dist.ReduceOp.MAX, pair)
        dist.broadcast(data.bfloat16(), 3)
        dist.reduce(data, 2)
        dist.all_gather(blocks, torch.ones(64))
        dist.all_gather_into_tensor(data, torch.ones(128), pair)
        dist.reduce_scatter_tensor(torch.ones(64), data)
        dist.gather(torch.ones(64), blocks if rank == 1 else None, 1)
        dist.scatter(torch.ones(64), blocks if rank == 0 else None, 0)
        dist.all_to_all_single(torch.empty(256), data)
        sent, got = [1, 2, 3, 4], [rank + 1] * 4
        dist.all_to_all_single(torch.empty(sum(got), 5), torch.ones(10, 5), got, sent)
        dist.barrier()
    pairs = [[0, 1], [2, 3]]
    assert calls(job, "call", "members", "size", "root", "async") == [
        ("allreduce", pairs, "1KiB", None, None),
        ("broadcast", None, "512B", 3, None),
        ("reduce", None, "1KiB", 2, None),
        ("allgather", None, "1KiB", None, None),
        ("allgather", pairs, "1KiB", None, None),
        ("reducescatter", None, "1KiB", None, None),
        ("gather", None, "1KiB", 1, None),
        ("scatter", None, "1KiB", 0, None),
        ("all2all", None, "1KiB", None, None),
        ("all2allv", None, None, None, None),
        ("allreduce", None, "4B", None, None),
    ]
    assert calls(job, "dtype", "op")[:2] == [("fp32", "max"), ("bf16", None)]
    assert calls(job, "counts")[9] == ([[5, 10, 15, 20]] * 4,)
    if rank == 0:
        assert Job.load("job.json").to_json() == job.to_json()
        assert hcclang.predict("job.json", topology="a2:4").verdict == "ok"


@on_ranks(4, "gloo")
def test_every_call_is_recorded_on_gloo(rank):
    every_call(rank)


@on_ranks(4)
def test_every_call_is_recorded_on_our_backend(rank):
    every_call(rank)


@on_ranks(2, "gloo")
def test_gaps_become_compute_and_waiting_for_a_peer_does_not(rank):
    data, wait = torch.ones(8), vars(dist.Work)["wait"]
    with hcclang.torch.record(compute_scale=0.5) as job:
        time.sleep(2.0 * rank)
        work = dist.all_reduce(data, async_op=True)
        time.sleep(0.2)
        work.wait()
        dist.all_reduce(data, async_op=True).get_future().wait()
    assert data[0] == 4
    assert vars(dist.Work)["wait"] is wait
    assert [(task["name"], task.get("after"), task.get("async")) for task in job.tasks] == [
        ("before allreduce#1", None, None),
        ("allreduce#1", None, True),
        ("until allreduce#1", None, None),
        ("before allreduce#2", ["allreduce#1"], None),
        ("allreduce#2", None, True),
        ("until allreduce#2", None, None),
        ("end", ["allreduce#2"], None),
    ]
    early, late = microseconds(job, "before allreduce#1")
    assert early < 0.5e6 < 1e6 <= late
    assert all(0.1e6 <= time < 0.7e6 for time in microseconds(job, "until allreduce#1"))
    dist.all_reduce(data)
    assert len(calls(job)) == 2


@pytest.mark.parametrize("has_hook", [False, True])
@on_ranks(4, "gloo")
def test_the_buckets_of_ddp_overlap_its_backward_pass(rank, has_hook):
    from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

    replicas, _ = dist.new_subgroups_by_enumeration([[0, 2], [1, 3]])
    layers = [torch.nn.Linear(512, 512, bias=False) for _ in range(3)]
    model = torch.nn.Sequential(*layers, torch.nn.BatchNorm1d(512, affine=False))
    model = torch.nn.parallel.DistributedDataParallel(
        model, process_group=replicas, bucket_cap_mb=1
    )
    if has_hook:
        model.register_comm_hook(replicas, allreduce_hook)
    for _ in range(2):
        model(torch.rand(4, 512)).sum().backward()
    with hcclang.torch.record(layout="tp=2,dp=2") as job:
        model(torch.rand(4, 512)).sum().backward()
    found = calls(job, "call", "group", "async")
    assert {*found[:-3]} == {("broadcast", "dp", None)}
    assert found[-3:] == [("allreduce", "dp", True)] * 3
    assert calls(job, "size")[-3:] == [("1MiB",)] * 3
    assert job.tasks[-1]["after"] == [name for (name,) in calls(job, "name")[-3:]]
    job.layout = "tp=8,dp=2"
    assert hcclang.predict(job, topology="a2:2x8").exposed_us > 0


@on_ranks(4, "gloo")
def test_sends_are_matched_with_their_receives(rank):
    data = torch.ones(1024)
    with hcclang.torch.record() as job:
        for _ in range(2):
            if rank > 0:
                dist.recv(data, rank - 1 if rank < 3 else None)
            if rank < 3:
                dist.send(data, rank + 1)
        ring = [
            dist.P2POp(dist.isend, torch.ones(8), (rank + 1) % 4),
            dist.P2POp(dist.irecv, torch.ones(8), (rank - 1) % 4),
        ]
        for work in dist.batch_isend_irecv(ring):
            work.wait()
    sends = []
    for members, size, is_async in calls(job, "members", "size", "async"):
        pairs = members if isinstance(members[0], list) else [members]
        sends += [(*pair, size, bool(is_async)) for pair in pairs]
    chain = [(stage, stage + 1, "4KiB", False) for stage in range(3)]
    assert sorted(sends) == sorted(chain * 2 + [(r, (r + 1) % 4, "32B", True) for r in range(4)])
    assert hcclang.predict(job, topology="a2:4").time_us > 0


@on_ranks(2, "gloo")
def test_a_functional_collective_ends_where_its_result_is_used(rank):
    from torch.distributed import _functional_collectives as functional

    with hcclang.torch.record() as job:
        total = functional.all_reduce(torch.ones(8), "sum", dist.group.WORLD)
        assert (total + 1)[0] == 3
    assert calls(job, "call", "async") == [("allreduce", True)]
    assert job.tasks[-1]["after"] == ["allreduce#1"]


@on_ranks(2, "gloo")
def test_misuse_is_named_and_leaves_no_hook(rank):
    def record(body, **keys):
        with hcclang.torch.record(**keys):
            body()

    with pytest.raises(UsageError, match="multiplies to 4 ranks, but the run has 2"):
        record(dist.barrier, layout="tp=2,dp=2")
    with pytest.raises(UsageError, match="already being recorded"):
        record(lambda: record(dist.barrier))
    early = None if rank else dist.irecv(torch.ones(2), 1)
    with pytest.raises(UsageError, match="rank 0 has no match for rank 1's send of 8 bytes"):
        record(early.wait if early else lambda: dist.send(torch.ones(2), 0))
    record(dist.barrier)
