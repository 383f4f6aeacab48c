"""Times collectives between two network namespaces over TCP, beside Open MPI, on fp32.

usage: across_hosts.py [PREFIX...]

The PREFIX that is an Open MPI installation gives the peer. Its `mpirun` starts both contenders, one
rank on each host, and each rank has a core to itself. They take turns, and each keeps its median.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from against_mpi import Peer, row
from namespaces import ADDRESSES, Hosts, UnavailableError, is_mpich, two_hosts

SIZES = [8, 4 << 10, 64 << 10, 256 << 10, 1 << 20, 16 << 20]
HEADS = ["8 B", "4 KiB", "64 KiB", "256 KiB", "1 MiB", "16 MiB"]
TURNS = 7


def compare(hosts: Hosts, prefix: Path, folder: Path) -> None:
    cores = sorted(os.sched_getaffinity(0))
    pin = f'exec taskset -c $((OMPI_COMM_WORLD_RANK ? {cores[-1]} : {cores[0]})) "$@"'
    start = [
        *hosts.mpirun(prefix, folder, 1),
        "env",
        f"HCCLANG_ENDPOINT=tcp://{ADDRESSES[0]}:29500",
    ]
    start += ["sh", "-c", pin, "pin"]
    program, sizes = str(Peer(prefix, folder).program), [*map(str, SIZES)]

    def run(*line: str) -> str:
        return subprocess.check_output([*start, *line], text=True, timeout=600)

    def turn(collective: str) -> list[float]:
        bench = ["-m", "hcclang", "bench", collective, "--json", "--size", ",".join(sizes)]
        ours = json.loads(run(sys.executable, *bench))
        if ours["hosts"] != 2:
            sys.exit("the ranks did not run on two hosts")
        theirs = run(program, collective, *sizes).split()
        return [*(one["time_us"] for one in ours["results"]), *map(float, theirs)]

    for collective in ("allreduce", "allgather", "reducescatter", "all2all"):
        turns = [turn(collective) for _ in range(TURNS)]
        times = [statistics.median(each) for each in zip(*turns, strict=True)]
        ours, theirs = times[: len(SIZES)], times[len(SIZES) :]
        print(f"\n{collective} between two hosts, microseconds")
        row("", HEADS)
        row("hcclang", [f"{time:,.1f}" for time in ours])
        row("Open MPI", [f"{time:,.1f}" for time in theirs])
        row("times as fast", [f"{b / a:.2f}" for a, b in zip(ours, theirs, strict=True)])


def main() -> None:
    prefixes = [Path(prefix).resolve() for prefix in sys.argv[1:] if not is_mpich(Path(prefix))]
    if not prefixes:
        print("No Open MPI is given, so nothing is timed between hosts.")
        return
    try:
        with two_hosts() as hosts, tempfile.TemporaryDirectory() as folder:
            compare(hosts, prefixes[0], Path(folder))
    except UnavailableError as error:
        print(f"Nothing is timed between hosts: {error}")


if __name__ == "__main__":
    main()
