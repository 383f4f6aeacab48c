"""Reaches each limit of docs/reference.md, in a process that may map at most 8 GB.

usage: limits.py [WORD...]

Only the rows that have all of the words are run. Exits 1 if one fails.
"""

import multiprocessing
import resource
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import hcclang
from hcclang import HCCLANG, AllReduce, Collective, chunkCopy, chunkInit, chunkSlice

CAP_BYTES = 8 * 10**9
RANKS = BLOCKS = 16_384
JOB_RANKS = 512


def ranks_and_blocks() -> None:
    assert hcclang.check("allgather/ring", ranks=RANKS).verdict == "ok"


def wide_copies(count: int) -> HCCLANG:
    """A program that copies a buffer of the most blocks, again and again."""
    outputs = [[(0, block)] for block in range(BLOCKS)]
    with HCCLANG("wide", Collective("copy", [BLOCKS], [outputs])) as program:
        for _ in range(count):
            chunkCopy(chunkInit(0, "input"), chunkInit(0, "output"))
    return program


def operations() -> None:
    assert hcclang.check(wide_copies(2**26 // BLOCKS)).verdict == "ok"


def steps() -> None:
    """The checker counts two more for each transfer."""
    count = 2**29 // (BLOCKS + 2)
    lines = hcclang.toXML(wide_copies(1)).splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "plan.xml")
        path.write_text("".join(line * count if "<copy" in line else line for line in lines))
        report = hcclang.check(path)
    assert (report.verdict, report.transfers) == ("ok", count)


def denominator() -> None:
    with HCCLANG("fine", AllReduce(1)) as program:
        buffers = [chunkInit(0, "input"), chunkInit(0, "output")]
        for pair in zip(*(chunkSlice(it, [1, 2**48 - 1]) for it in buffers), strict=True):
            chunkCopy(*pair)
    assert hcclang.check(program).verdict == "ok"


def simulation() -> None:
    """Each rank has an input, a copy of it and an output. The whole limit is past the cap."""
    assert hcclang.simulate("allreduce/ring", ranks=8, size="256M").verdict == "ok"


def one_rank_of_a_job(endpoint: str, rank: int) -> None:
    with hcclang.Communicator(endpoint, rank, JOB_RANKS) as communicator:
        assert communicator.all_reduce(np.ones(2, np.int32)).tolist() == [JOB_RANKS] * 2


def job() -> None:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        endpoint = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    fork = multiprocessing.get_context("fork")
    ranks = [fork.Process(target=one_rank_of_a_job, args=(endpoint, it)) for it in range(JOB_RANKS)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
    assert not any(rank.exitcode for rank in ranks)


LIMITS = {
    "16,384 ranks and blocks": ranks_and_blocks,
    "2^26 copies and reductions": operations,
    "2^29 steps": steps,
    "a denominator of 2^48": denominator,
    "a simulation of 6 of its 8 GiB": simulation,
    "a job of 512 processes": job,
}


def capped(name: str, reach: Callable[[], None]) -> None:
    start = time.perf_counter()
    reach()
    mebibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
    print(f"{name:<32}{time.perf_counter() - start:>9.1f}{mebibytes:>7.0f}", flush=True)


def main(words: list[str]) -> int:
    resource.setrlimit(resource.RLIMIT_AS, (CAP_BYTES, CAP_BYTES))
    print(f"{'limit':<32}{'seconds':>9}{'MiB':>7}", flush=True)
    failed = False
    for name, reach in LIMITS.items():
        if all(word in name for word in words):
            process = multiprocessing.get_context("spawn").Process(
                target=capped, args=(name, reach)
            )
            process.start()
            process.join()
            failed |= process.exitcode != 0
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
