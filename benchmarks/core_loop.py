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


def median(runs: int, function: Callable[..., Cost], *arguments: object) -> Cost:
    costs = []
    for _ in range(runs):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            costs.append(pool.submit(function, *arguments).result())
    return statistics.median_low(costs)


def growth(example: str, sizes: list[int]) -> Cost:
    """Prints a table, with the least-squares exponents, and returns the last row."""
    print(f"\n{example}: trace + CHECK\n{'ranks':>7}{'transfers':>12}{'seconds':>10}{'MiB':>8}")
    costs = []
    for ranks in sizes:
        costs.append(cost := median(3, ours, example, ranks, False))
        print(f"{ranks:>7}{cost.transfers:>12,}{cost.seconds:>10.3f}{cost.mebibytes:>8.0f}")
    logs = [[math.log(max(figure, 1e-9)) for figure in column] for column in zip(*costs, strict=True)]
    seconds, memory = (statistics.linear_regression(logs[2], column).slope for column in logs[:2])
    print(f"time grows as transfers^{seconds:.2f}, memory as transfers^{memory:.2f}")
    return costs[-1]


def main() -> None:
    small = median(9, ours, "allreduce_ring", 64, True)
    print(f"64-rank ring, trace + CHECK + toXML: {small.seconds * 1000:.1f} ms")
    theirs = median(3, peer, 64) if importlib.util.find_spec("msccl") else None
    if theirs is None:
        print("MSCCLang cannot be imported, so there are no ratios: install msccl-tools into .venv")
    else:
        print(f"MSCCLang: {theirs.seconds:.2f} s, {theirs.seconds / small.seconds:.0f} times as long")
    large = growth("allreduce_ring", [64, 128, 256, 512, 1024])
    if theirs is not None:
        print(f"1,024 ranks take {large.seconds / theirs.seconds:.2f} of MSCCLang's time for 64")
    growth("all2all_mesh", [64, 128, 256, 512])


if __name__ == "__main__":
    main()
