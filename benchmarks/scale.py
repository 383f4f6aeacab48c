"""Times `check` and `predict` on clusters of up to 16,384 ranks.

usage: scale.py [WORD...]

Only the rows that have all of the words are run, such as `a3 predict`. Each row is one command in a
fresh process, with its start. Exits 1 if one fails, or misses its time or its memory.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import NamedTuple

SIZE = "1GiB"
COLLECTIVES = ["allreduce", "allgather", "reducescatter"]
FAMILIES = ["hccl", "ring", "nhr"]
MOST_MEBIBYTES = 2048
SLOW_LINKS = "77@1=10%,1030@1=50%,2049@1=25%,4000@1=10%"
# Clusters, the links that are slow in them, and the most seconds for a command.
TARGETS = [
    (["950:128x8", "a2:128x8", "a3:4x16x16"], "", 2),
    (["950:2048x8", "a2:2048x8", "a3:64x16x16"], "", 30),
    (["950:512x8", "a2:512x8", "a3:16x16x16"], SLOW_LINKS, 60),
]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    mebibytes: float
    status: int
    output: str


def measure(arguments: list[str]) -> Cost:
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output:
        line = [sys.executable, "-m", "hcclang", *arguments]
        process = subprocess.Popen(line, stdout=output, stderr=subprocess.STDOUT)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - start
        output.seek(0)
        mebibytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        cpu_seconds = usage.ru_utime + usage.ru_stime
        return Cost(seconds, cpu_seconds, mebibytes, process.returncode, output.read())


def commands() -> Iterator[tuple[list[str], int]]:
    """Each command, with the most seconds that it may take."""
    for clusters, slow, most in TARGETS:
        for cluster, collective, family in itertools.product(clusters, COLLECTIVES, FAMILIES):
            source = [f"{collective}/{family}", "--topology", cluster]
            if not slow:
                yield ["check", *source], most
            yield ["predict", *source, "--size", SIZE, *(["--slow", slow] if slow else [])], most


def main(words: list[str]) -> int:
    print(f"{'command':<48}{'seconds':>9}{'of CPU':>8}{'MiB':>7}{'target':>8}")
    missed = 0
    for arguments, most in commands():
        verb, source, _, cluster, *rest = arguments
        name = f"{verb} {source} {cluster}{' slow' if '--slow' in rest else ''}"
        if not all(word in name for word in words):
            continue
        cost = measure(arguments)
        is_met = cost.seconds <= most and cost.mebibytes <= MOST_MEBIBYTES
        note = cost.output.strip().splitlines()[-1] if cost.status else "" if is_met else "MISSED"
        missed += bool(note)
        figures = f"{cost.seconds:>9.2f}{cost.cpu_seconds:>8.2f}{cost.mebibytes:>7.0f}{most:>6} s"
        print(f"{name:<48}{figures}  {note}".rstrip(), flush=True)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
