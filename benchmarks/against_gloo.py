"""Times torch.distributed.all_reduce on fp32 through the backend "hcclang" and through Gloo.

usage: against_gloo.py [RANKS...]

The same processes of this host use both. The two take turns, and each keeps its median: the time
of a turn is the slowest rank's mean over calls in a row. It needs PyTorch.
"""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time

import torch
import torch.distributed as dist

import hcclang.torch  # noqa: F401

SIZES = [8, 4 << 10, 64 << 10, 256 << 10, 1 << 20, 16 << 20, 64 << 20]
HEADS = ["8 B", "4 KiB", "64 KiB", "256 KiB", "1 MiB", "16 MiB", "64 MiB"]
TARGETS = [3 if size <= 64 << 10 else 1.5 for size in SIZES]
TURNS = 7
TURN_SECONDS = 0.05


def seconds(group: dist.ProcessGroup, data: torch.Tensor, calls: int) -> float:
    dist.barrier(group)
    start = time.perf_counter()
    for _ in range(calls):
        dist.all_reduce(data, group=group)
    mean = torch.tensor((time.perf_counter() - start) / calls)
    dist.all_reduce(mean, dist.ReduceOp.MAX, group)
    return float(mean)


def measure(groups: list[dist.ProcessGroup], size: int) -> list[float]:
    """Each group's microseconds."""
    data, ranks, calls = torch.empty(size // 4), dist.get_world_size(), []
    for group in groups:
        dist.all_reduce(data.fill_(dist.get_rank() + 1), group=group)
        if not data.eq(ranks * (ranks + 1) // 2).all():
            sys.exit(f"{dist.get_backend(group)} gave a wrong sum at {size} bytes")
        calls.append(max(int(TURN_SECONDS / seconds(group, data.zero_(), 3)), 2))
    turns = [
        [seconds(group, data, count) for group, count in zip(groups, calls, strict=True)]
        for _ in range(TURNS)
    ]
    return [statistics.median(times) * 1e6 for times in zip(*turns, strict=True)]


def row(name: str, cells: list[str]) -> None:
    print(f"  {name:<16}" + "".join(f"{cell:>11}" for cell in cells), flush=True)


def run(rank: int, ranks: int, folder: str) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("hcclang", f"file://{folder}/store", world_size=ranks, rank=rank)
    groups = [dist.group.WORLD, dist.new_group(backend="gloo")]
    ours, theirs = zip(*(measure(groups, size) for size in SIZES), strict=True)
    if rank == 0:
        cores = len(os.sched_getaffinity(0))
        print(f"all_reduce, {ranks} ranks on {cores} cores, PyTorch {torch.__version__}")
        row("", HEADS)
        row("hcclang, us", [f"{one:,.1f}" for one in ours])
        row("Gloo, us", [f"{one:,.1f}" for one in theirs])
        row("times as fast", [f"{b / a:.1f}" for a, b in zip(ours, theirs, strict=True)])
        row("target", [*map(str, TARGETS)])
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    multiprocessing.set_forkserver_preload(["hcclang.torch"])
    for ranks in [*map(int, sys.argv[1:])] or [2, 4]:
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.start_processes(
                run, (ranks, folder), ranks, start_method="forkserver"
            )
