"""Times an AllReduce from a plugin beside the same Plan built in, on two processes.

One communicator has no plugin, and another has one that describes the default. They take turns, in
many fresh pairs, since where a communicator's memory lies matters more than the two differ. The
calls are made from Rust, as Python's own time would hide the difference.
"""

import math
import multiprocessing
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hcclang
from hcclang import Communicator, _core

SIZES = {"8 B": 8, "4 KiB": 4 << 10, "64 KiB": 64 << 10, "1 MiB": 1 << 20, "16 MiB": 16 << 20}
PAIRS, TURNS, BATCH_SECONDS, TARGET = 24, 6, 0.004, 1.05


def seconds(comm: Communicator, size: int, repeats: int, arrays: np.ndarray) -> float:
    """The slower rank's time for one call."""
    data, out = arrays[:, : size // 4]
    comm.barrier()
    own = comm._inner.run(
        "allreduce", data, out, "fp32", "sum", 0, size // 4, None, None, None, repeats
    )
    assert own is not None
    return float(comm.all_gather([own]).max()) / repeats


def require_same_plan(comm: Communicator, size: int) -> float:
    """Ranks whose Plans differ cannot make a call together. Returns the first call's seconds."""
    data, start = np.ones(size // 4, np.float32), time.perf_counter()
    total = comm.all_reduce(data)
    first = time.perf_counter() - start
    assert comm.last_algorithm == "Twin"
    assert (total == 2).all()
    # Only the default's form for small calls can be named.
    if size <= 16 << 10:
        default = _core.Algorithm.default_for(_core.Collective.built_in("allreduce", 2, 0, False))
        named = default if comm.rank else None
        comm._inner.run("allreduce", data, total, "fp32", "sum", 0, data.size, None, named)
    return first


def measure(endpoint: str, rank: int, plugin: Path) -> None:
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[rank % len(cores)]])
    arrays = np.ones((2, max(SIZES.values()) // 4), np.float32)
    times: dict[int, list[list[float]]] = {size: [] for size in SIZES.values()}
    firsts = []
    for pair in range(PAIRS):
        order = [0, 1] if pair % 2 else [1, 0]
        comms = {n: Communicator(endpoint, rank, 2, plugins=[plugin] * n) for n in order}
        for size in SIZES.values():
            firsts.append(require_same_plan(comms[1], size))
            seconds(comms[0], size, 1, arrays)
            repeats = math.ceil(BATCH_SECONDS / seconds(comms[0], size, 3, arrays))
            turns = [
                {n: seconds(comms[n], size, repeats, arrays) for n in order} for _ in range(TURNS)
            ]
            times[size].append([min(turn[n] for turn in turns) for n in (0, 1)])
        for comm in comms.values():
            comm.close()
    if rank == 0:
        report(times, statistics.median(firsts[:: len(SIZES)]))


def report(times: dict[int, list[list[float]]], first: float) -> None:
    def row(name: str, cells: list[str]) -> None:
        print(f"  {name:<18}" + "".join(f"{cell:>11}" for cell in cells))

    print("allreduce, 2 ranks, microseconds")
    row("", [*SIZES])
    for nth, name in enumerate(["built in", "from a plugin"]):
        medians = (statistics.median(pair[nth] for pair in each) for each in times.values())
        row(name, [f"{median * 1e6:,.3f}" for median in medians])
    ratios = [statistics.median(b / a for a, b in each) for each in times.values()]
    row("ratio", [f"{ratio:.3f}" for ratio in ratios])
    print(f"  the target of {TARGET} is {'met' if max(ratios) <= TARGET else 'missed'}")
    print(f"  the first call takes {first * 1e3:.1f} ms")


def main() -> None:
    for name in [name for name in os.environ if name.startswith(("HCCL_", "HCCLANG_PLUGIN"))]:
        del os.environ[name]
    os.umask(0o022)
    with tempfile.TemporaryDirectory() as folder:
        plugin, source = Path(folder) / "libtwin.so", Path(__file__).with_name("plugin_twin.cc")
        headers = hcclang.sdk(Path(folder) / "cann").path / "include"
        line = ["g++", "-shared", "-fPIC", f"-I{headers}", str(source), "-o", str(plugin)]
        subprocess.run(line, check=True, timeout=120)
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            endpoint = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
        peer = multiprocessing.get_context("spawn").Process(
            target=measure, args=(endpoint, 1, plugin)
        )
        peer.start()
        measure(endpoint, 0, plugin)
        peer.join()
    sys.exit(peer.exitcode)


if __name__ == "__main__":
    main()
