"""Times tracing, proving and writing, beside MSCCLang if `msccl` can be imported.

Each run is a fresh process. Its time leaves out imports, and its memory is the growth of the peak
resident set over the same span.
"""

import importlib
import importlib.util
import io
import math
import multiprocessing
import resource
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

from hcclang import CHECK, toXML

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
RUNS = 5


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    transfers: int


def peak_mebibytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 2**20


def measure(work: Callable[[], int]) -> Cost:
    before, start = peak_mebibytes(), time.perf_counter()
    transfers = work()
    return Cost(time.perf_counter() - start, peak_mebibytes() - before, transfers)


def ours(example: str, ranks: int, write: bool) -> Cost:
    build = runpy.run_path(str(EXAMPLES / f"{example}.py"))["build"]
    kept: list[object] = []

    def work() -> int:
        program = build(ranks)
        report = CHECK(program)
        kept.extend([program, toXML(program) if write else ""])
        return report.transfers

    return measure(work)


def peer(ranks: int) -> Cost:
    """The same ring as examples/allreduce_ring.py, in MSCCLang."""
    language = importlib.import_module("msccl.language")
    topology = importlib.import_module("msccl.topologies").fully_connected(ranks)
    collective = importlib.import_module("msccl.language.collectives").AllReduce(ranks, ranks, True)

    def work() -> int:
        with language.MSCCLProgram("ring", topology, collective, 1), redirect_stdout(io.StringIO()):
            for step in range(2 * (ranks - 1)):
                for rank in range(ranks):
                    part, to = (rank - step) % ranks, (rank + 1) % ranks
                    src = language.chunk(rank, language.Buffer.input, part)
                    if step < ranks - 1:
                        language.chunk(to, language.Buffer.input, part).reduce(src)
                    else:
                        src.copy(to, language.Buffer.input, part)
            if not language.Check():
                raise RuntimeError("MSCCLang refuses the ring")
            language.XML()
        return 2 * (ranks - 1) * ranks

    return measure(work)


def fresh(function: Callable[..., Cost], *arguments: object) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def compare() -> None:
    """Takes turns with the peer, so that a slow spell of the machine hits both alike."""
    has_peer = importlib.util.find_spec("msccl") is not None
    small, large, theirs = [], [], []
    for _ in range(RUNS):
        small += [fresh(ours, "allreduce_ring", 64, True) for _ in range(3)]
        theirs += [fresh(peer, 64)] if has_peer else []
        large += [fresh(ours, "allreduce_ring", 1024, False)]
    at_64, at_1024 = statistics.median_low(small), statistics.median_low(large)
    print(f"ring, 64 ranks, trace + CHECK + toXML: {at_64.seconds * 1000:.1f} ms")
    print(f"ring, 1,024 ranks, trace + CHECK: {at_1024.seconds:.2f} s, {at_1024.mebibytes:.0f} MiB")
    if not has_peer:
        print("MSCCLang cannot be imported, so there are no ratios: install msccl-tools into .venv")
        return
    seconds = statistics.median_low(theirs).seconds
    print(f"MSCCLang, 64 ranks: {seconds:.2f} s")
    print(f"at 64 ranks we are {seconds / at_64.seconds:.0f} times as fast")
    print(f"at 1,024 ranks we take {at_1024.seconds / seconds:.2f} of its time for 64")


def growth(example: str, sizes: list[int]) -> None:
    """Prints a table, with the least-squares exponents."""
    print(f"\n{example}: trace + CHECK\n{'ranks':>7}{'transfers':>12}{'seconds':>10}{'MiB':>8}")
    costs = []
    for ranks in sizes:
        cost = statistics.median_low(fresh(ours, example, ranks, False) for _ in range(RUNS))
        print(f"{ranks:>7}{cost.transfers:>12,}{cost.seconds:>10.3f}{cost.mebibytes:>8.0f}")
        costs.append(cost)
    logs = [
        [math.log(max(figure, 1e-9)) for figure in column] for column in zip(*costs, strict=True)
    ]
    seconds, memory = (statistics.linear_regression(logs[2], column).slope for column in logs[:2])
    print(f"time grows as transfers^{seconds:.2f}, memory as transfers^{memory:.2f}")


def main() -> None:
    compare()
    growth("allreduce_ring", [128, 256, 512, 1024])
    growth("all2all_mesh", [64, 128, 256, 512])


if __name__ == "__main__":
    main()
