"""Times torch.distributed's send and recv through the backend "hcclang" and through Gloo.

usage: send_recv.py

Two processes of this host use both. The two take turns, and each keeps its median. A ping-pong
gives the time of one way; a stream, the time of each of many messages in a row. It needs PyTorch.
"""

import multiprocessing
import os
import statistics
import tempfile
import time

import torch
import torch.distributed as dist
from against_gloo import row

import hcclang.torch  # noqa: F401

SIZES = [8, 4 << 10, 64 << 10, 1 << 20, 16 << 20]
HEADS = ["8 B", "4 KiB", "64 KiB", "1 MiB", "16 MiB"]
TURNS = 9


def seconds(group: dist.ProcessGroup, data: torch.Tensor, burst: int) -> float:
    """The mean for a message, when the ranks take turns to send a burst."""
    rank, rounds = dist.get_rank(), max(min(100, (16 << 20) // data.nbytes) // burst, 1)
    dist.barrier(group)
    start = time.perf_counter()
    for sender in [0, 1] * rounds:
        for _ in range(burst):
            (dist.send if rank == sender else dist.recv)(data, 1 - rank, group)
    return (time.perf_counter() - start) / (2 * rounds * burst)


def measure(groups: list[dist.ProcessGroup], size: int, burst: int) -> list[float]:
    """Each group's microseconds."""
    data, burst = torch.zeros(size // 4), min(burst, (64 << 20) // size)
    turns = [[seconds(group, data, burst) for group in groups] for _ in range(TURNS)]
    return [statistics.median(times) * 1e6 for times in zip(*turns, strict=True)]


def run(rank: int, folder: str) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("hcclang", f"file://{folder}/store", world_size=2, rank=rank)
    groups = [dist.group.WORLD, dist.new_group(backend="gloo")]
    for name, burst in ("ping-pong", 1), ("stream", 100):
        ours, theirs = zip(*(measure(groups, size, burst) for size in SIZES), strict=True)
        if rank == 0:
            row(name, HEADS)
            row("hcclang, us", [f"{one:,.1f}" for one in ours])
            row("Gloo, us", [f"{one:,.1f}" for one in theirs])
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    multiprocessing.set_forkserver_preload(["hcclang.torch"])
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(run, (folder,), 2, start_method="forkserver")
