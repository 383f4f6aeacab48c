"""Times the communicator's collectives beside Open MPI and MPICH, on fp32.

usage: against_mpi.py [PREFIX...]

Each PREFIX is an MPI installation, with bin/mpiexec, include/ and lib/. The contenders take turns,
several times, and each keeps its best. A virtual machine's cores come to share a cache, or cease
to, from one second to the next, which changes all times by more than the contenders differ.
"""

import functools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import hcclang

SIZES = [8, 4 << 10, 64 << 10, 1 << 20, 16 << 20, 64 << 20]
HEADS = ["8 B", "4 KiB", "64 KiB", "1 MiB", "16 MiB", "64 MiB"]
TURNS = 5
CORES = len(os.sched_getaffinity(0))
# The peers move their data through shared memory, as we do.
LOCAL = {"UCX_TLS": "self,sm", "FI_TCP_IFACE": "lo"}

Contender = Callable[[str, int], list[float]]


class Peer:
    def __init__(self, prefix: Path, folder: Path) -> None:
        self.launcher, self.program = prefix / "bin" / "mpiexec", folder / prefix.name
        version = subprocess.check_output([self.launcher, "--version"], text=True, timeout=60)
        self.name = "MPICH" if "HYDRA" in version else "Open MPI"
        source, library = Path(__file__).with_name("mpi_peer.c"), prefix / "lib"
        flags = [f"-I{prefix / 'include'}", f"-L{library}", f"-Wl,-rpath,{library}", "-lmpi"]
        subprocess.run(["cc", "-O2", source, "-o", self.program, *flags], check=True, timeout=120)

    def __call__(self, collective: str, ranks: int) -> list[float]:
        if self.name == "MPICH":
            options = ["-hosts", "127.0.0.1", "-localhost", "127.0.0.1", "-bind-to", "core"]
        else:
            options = ["--allow-run-as-root", "--mca", "pml", "ob1", "--mca", "btl", "self,sm"]
            options += ["--oversubscribe"] if ranks > CORES else ["--bind-to", "core"]
        line = [str(self.launcher), *options, "-n", str(ranks), str(self.program), collective]
        line += map(str, SIZES)
        text = subprocess.check_output(line, text=True, env=os.environ | LOCAL, timeout=900)
        return [float(word) for word in text.split()]


def ours(buffers: str, collective: str, ranks: int) -> list[float]:
    measured = hcclang.bench(collective, size=SIZES, ranks=ranks, buffers=buffers)
    if not measured:
        sys.exit(str(measured))
    return [result.time_us for result in measured.results]


def row(name: str, cells: list[str]) -> None:
    print(f"  {name:<22}" + "".join(f"{cell:>11}" for cell in cells), flush=True)


def compare(collective: str, ranks: int, peers: list[Peer]) -> None:
    contenders: dict[str, Contender] = {peer.name: peer for peer in peers}
    contenders |= {buffers: functools.partial(ours, buffers) for buffers in ("plain", "window")}
    turns = [
        {name: run(collective, ranks) for name, run in contenders.items()} for _ in range(TURNS)
    ]
    times = {
        name: [min(size) for size in zip(*(turn[name] for turn in turns), strict=True)]
        for name in contenders
    }
    print(f"\n{collective}, {ranks} ranks on {CORES} cores, microseconds")
    row("", HEADS)
    for name, each in times.items():
        row(name, [f"{time:,.2f}" if time < 100 else f"{time:,.0f}" for time in each])
    if peers:
        best = [min(size) for size in zip(*(times[peer.name] for peer in peers), strict=True)]
        for name in ("plain", "window"):
            ratios = [theirs / own for theirs, own in zip(best, times[name], strict=True)]
            mean = f"mean {statistics.geometric_mean(ratios):.2f}"
            row(f"{name}, times as fast", [*(f"{ratio:.2f}" for ratio in ratios), mean])


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        peers = [Peer(Path(prefix).resolve(), Path(folder)) for prefix in sys.argv[1:]]
        if not peers:
            print("No MPI is given, so there are no ratios.")
        for collective in ("allreduce", "allgather", "reducescatter", "all2all"):
            compare(collective, 2, peers)
        # MPICH spins without yielding, and takes milliseconds a call once ranks outnumber cores.
        for ranks in (4, 8):
            compare("allreduce", ranks, [p for p in peers if ranks <= CORES or p.name != "MPICH"])


if __name__ == "__main__":
    main()
