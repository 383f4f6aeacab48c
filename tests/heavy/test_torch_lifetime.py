"""How groups of the backend start and end, and what a lost rank does to them."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from datetime import timedelta
from pathlib import Path

import pytest
from torch_ranks import LOOPBACK, PATIENCE, await_file, dist, free_port, on_ranks, same, torch

from hcclang import CommunicatorError, UsageError

SHORT = timedelta(seconds=1.5)
CALLS = {
    "blocking": lambda group: dist.all_reduce(torch.ones(9), group=group),
    "async": lambda group: dist.barrier(group, async_op=True).wait(),
    "recv": lambda group: dist.recv(torch.ones(9), 3, group),
    "any": lambda group: dist.recv(torch.ones(9), None, group),
}


@pytest.fixture
def port():
    return free_port()


@pytest.mark.parametrize("call", CALLS)
@on_ranks(4, statuses=[0, 0, 0, -signal.SIGKILL])
def test_a_dead_rank_is_named_by_its_global_number(rank, call):
    group = dist.new_group([1, 3])
    dist.barrier()
    if rank == 3:
        time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGKILL)
    with pytest.raises(CommunicatorError, match=r"global rank 3 is missing.* died") as caught:
        CALLS[call](group) if rank == 1 else CALLS["blocking"](None)
    assert caught.value.ranks == (3,)


@on_ranks(4)
def test_a_silent_rank_is_named_at_the_timeout(rank):
    groups = {call: dist.new_group([rank, 3], SHORT) for rank, call in enumerate([*CALLS][:3])}
    if rank == 3:
        return [await_file(str(other)) for other in range(3)]
    call, start = [*CALLS][rank], time.monotonic()
    with pytest.raises(CommunicatorError, match=r"global rank 3 is missing.*waited 1.5 s"):
        CALLS[call](groups[call])
    assert 1.5 <= time.monotonic() - start < 10
    return Path(str(rank)).touch()


@on_ranks(3)
def test_a_monitored_barrier_names_all_who_are_absent(rank):
    if torch.__version__ < "2.16":
        barrier = dist.group.WORLD.monitored_barrier
    else:
        barrier = lambda timeout: dist.monitored_barrier(timeout=timeout)  # noqa: E731
    barrier(PATIENCE)
    if rank:
        return await_file("over")
    time.sleep(0.2)
    with pytest.raises(CommunicatorError, match=r"global ranks \[1, 2\] are missing"):
        barrier(timedelta(seconds=0.1))
    return Path("over").touch()


@on_ranks(2)
def test_a_lost_rank_fails_the_backward_pass(rank):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
    if rank == 0:
        with pytest.raises(RuntimeError, match="global rank 1 is missing"):
            model(torch.ones(2)).sum().backward()


@pytest.mark.parametrize("absent", [0, 1])
@on_ranks(2, backend="gloo")
def test_a_rank_that_does_not_join_is_named(rank, absent):
    if rank != absent:
        with pytest.raises(CommunicatorError, match=f"global rank {absent} is missing"):
            dist.new_group(backend="hcclang", timeout=timedelta(seconds=0.3))
        Path("over").touch()
    await_file("over")


@on_ranks(3, backend=None)
def test_one_store_serves_one_group_after_another(rank, port):
    listener = socket.create_server(("127.0.0.1", port)).detach() if rank == 0 else None
    if rank == 0:
        Path("listening").touch()
    await_file("listening")
    given = {"master_listen_fd": listener, "use_libuv": False}
    store = dist.TCPStore("127.0.0.1", port, 3, rank == 0, PATIENCE, **given)
    for attempt in range(6):
        time.sleep(0.05 * (attempt % 3 == rank))
        dist.init_process_group("hcclang", None, PATIENCE, 3, rank, store)
        work = dist.all_reduce(data := torch.ones(2), async_op=True)
        pending, group = dist.irecv(torch.ones(1), tag=1), dist.group.WORLD
        dist.destroy_process_group()
        assert work.is_completed()
        same(data, torch.full((2,), 3.0))
        with pytest.raises(CommunicatorError, match=r"destroyed|has left"):
            pending.wait()
        with pytest.raises(UsageError, match="was destroyed"):
            group.allreduce([data])
        assert [one.name for one in threading.enumerate() if "hcclang" in one.name] == []


@on_ranks(1, backend=None)
def test_the_address_is_one_of_this_host(rank):
    def start(address):
        os.environ["HCCLANG_ADDRESS"] = address
        dist.init_process_group("hcclang", None, PATIENCE, 1, 0, dist.HashStore())

    for address, words in [("0.0.0.0", "one address"), ("::", "one address"), ("lo", "no IP")]:
        with pytest.raises(UsageError, match=words):
            start(address)
    start("127.0.0.2")


@on_ranks(2)
def test_aborting_and_interrupting_end_the_waits_of_all(rank):
    first, second = dist.new_group(), dist.new_group()
    if rank == 0:
        work = dist.barrier(first, async_op=True)
        first.abort()
        with pytest.raises(CommunicatorError, match="gave up"):
            work.wait()
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            dist.all_reduce(torch.ones(1), group=second)
        Path("over").touch()
    else:
        await_file("over")
        for group in first, second:
            with pytest.raises(CommunicatorError, match="rank 0 gave up"):
                dist.recv(torch.ones(1), 0, group)
    dist.barrier()


class Refused(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        with pytest.raises(UsageError, match="forked from"):
            dist.all_reduce(torch.ones(1))
        return index


@on_ranks(2)
def test_forked_workers_leave_the_group_alone(rank):
    loader = torch.utils.data.DataLoader(Refused(), num_workers=1, multiprocessing_context="fork")
    if rank == 1:
        await_file("forked")
    work = dist.all_reduce(total := torch.ones(1), async_op=True)
    for index, batch in enumerate(loader):
        Path("forked").touch()
        dist.all_reduce(batch)
        assert batch.item() == 2 * index
    dist.barrier()
    assert work.is_completed() and total.item() == 2


EXITING = """
import os, sys, time, torch, torch.distributed as dist, hcclang.torch
child = os.fork()
rank = int(child == 0)
dist.init_process_group("hcclang", f"file://{sys.argv[1]}", rank=rank, world_size=2)
data, other = torch.ones(1), dist.new_group()
dist.irecv(torch.ones(1), 1 - rank)
if rank == 1:
    dist.all_reduce(data, async_op=True).get_future().then(lambda _: print(data.item()))
    if sys.argv[2] == "failing":
        raise SystemError("on purpose")
elif sys.argv[2] == "failing":
    print(os.waitstatus_to_exitcode(os.wait()[1]))
else:
    time.sleep(0.3)
    dist.all_reduce(data)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.parametrize("how", ["plain", "failing"])
def test_an_exit_without_destroying_is_clean(how, tmp_path):
    line = [sys.executable, "-c", EXITING, tmp_path / "store", how]
    env = os.environ | LOOPBACK
    done = subprocess.run(line, capture_output=True, text=True, timeout=60, env=env)
    assert done.returncode == 0, done.stderr
    if how == "plain":
        assert (done.stdout, done.stderr) == ("2.0\n0\n", "")
    else:
        assert done.stdout.endswith("1\n") and done.stderr.endswith("SystemError: on purpose\n")
