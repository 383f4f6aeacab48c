"""Sends and receives between healthy ranks are never lost or reordered."""

import os
import resource
import subprocess
import sys
from pathlib import Path

import pytest
from jobs import output
from namespaces import ADDRESSES, DEVICE
from torch_ranks import await_file, dist, on_ranks, torch

from hcclang import CommunicatorError

pytest_plugins = ["host_fixtures"]


@on_ranks(3)
def test_numbered_messages_keep_their_order_for_each_sender_and_tag(rank):
    """Rank 0 answers each burst, and mixes receives from one rank and from any."""
    heard = {(sender, tag): 0 for sender in (1, 2) for tag in (0, 1)}
    for first in range(0, 2000, 20):
        if rank:
            for number in range(first, first + 20):
                dist.isend(torch.tensor([rank, number // 2]), 0, tag=number % 2)
            dist.recv(answer := torch.tensor(-1), 0)
            assert answer == first
            continue
        wanted = [(sender, tag) for tag in (1, 0) for sender in [2] * 4 + [None] * 16]
        got = torch.full((len(wanted), 2), -1)
        works = [dist.irecv(row, s, tag=tag) for row, (s, tag) in zip(got, wanted, strict=True)]
        assert all(work.wait() for work in reversed(works))
        for (sender, number), (_, tag) in zip(got.tolist(), wanted, strict=True):
            assert number == heard[sender, tag]
            heard[sender, tag] += 1
        for peer in 1, 2:
            dist.send(torch.tensor(first), peer)


@on_ranks(2)
def test_sends_outlive_a_sender_that_exits_at_once(rank):
    if rank == 1:
        for number in range(6000):
            dist.send(torch.tensor(number), 0)
        Path("sent").touch()
        os._exit(0)
    await_file("sent")
    for number in range(6000):
        dist.recv(got := torch.tensor(-1), 1)
        assert got == number
    with pytest.raises(CommunicatorError, match="rank 1 died"):
        dist.recv(got, 1)


@on_ranks(2)
def test_more_large_messages_wait_than_a_process_has_descriptors(rank):
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    data = torch.empty(20_000)
    for number in range(600 * rank):
        dist.send(data.fill_(number), 0)
    dist.barrier()
    for number in range(600 * (1 - rank)):
        dist.recv(data, 1)
        assert data.eq(number).all()


@on_ranks(3)
def test_a_receive_does_not_take_the_message_of_one_that_failed(rank):
    group = dist.new_group()
    if rank == 2:
        group.abort()
    elif rank == 1:
        await_file("failed")
        dist.send(torch.tensor(1), 0, group)
        Path("sent").touch()
    else:
        for _ in range(2):
            with pytest.raises(CommunicatorError, match="rank 2 gave up"):
                dist.recv(torch.tensor(0), 1, group)
            Path("failed").touch()
            await_file("sent")
    dist.barrier()


LEAVER = """
import sys, torch, torch.distributed as dist, hcclang.torch
rank, data = int(sys.argv[1]), torch.empty(1 << 18)
dist.init_process_group("hcclang", f"file://{sys.argv[2]}", world_size=2, rank=rank)
for number in range(32):
    if rank == 1:
        dist.send(data.fill_(number), 0)
    else:
        dist.recv(data, 1)
        assert data.eq(number).all()
"""


def test_a_rank_that_leaves_waits_for_a_slow_link(hosts, start, tmp_path):
    """Its messages take 17 s to cross."""
    slow = f"tc qdisc add dev {DEVICE} root tbf rate 16mbit burst 64k latency 100ms"
    if subprocess.run(hosts.on(1, *slow.split()), timeout=30).returncode:
        pytest.skip("needs tc, and the kernel's token bucket filter")
    ranks = [
        start(
            hosts.on(rank, sys.executable, "-c", LEAVER, rank, tmp_path / "store"),
            HCCLANG_ADDRESS=address,
        )
        for rank, address in enumerate(ADDRESSES)
    ]
    for rank in ranks:
        output(rank)
