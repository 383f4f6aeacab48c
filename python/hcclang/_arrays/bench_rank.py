"""One rank of a benchmark: verifies each call against NumPy, and times it.

A rank that `bench` starts reads its job from standard input, and ends when that is closed. It
answers in lines of JSON.
"""

import functools
import itertools
import json
import math
import os
import statistics
import sys
import threading
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from hcclang import _core
from hcclang._arrays.calls import Array, Varied, as_bits
from hcclang._arrays.conversion import numpy_type
from hcclang._errors import CommunicatorError, UsageError
from hcclang._verbs.plugins import plugin_setup

#: The seconds that one wait of a rank may last.
TIMEOUT = 300
_BATCHES = 9
_BATCH_SECONDS = 0.02
#: The significant bits of each 16-bit float.
_DIGITS = {"bf16": 8, "fp16": 11}
_OPERATORS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


class Measured(NamedTuple):
    seconds: float
    #: Elements, on all ranks together.
    wrong: int
    algorithm: str


def main() -> None:
    job = json.loads(sys.stdin.readline() or sys.exit())
    orphaned = threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)))
    orphaned.start()
    try:
        results = measure(job, _join(job))
        if job["rank"] == 0:
            _answer(result=results)
    except (UsageError, CommunicatorError, MemoryError) as error:
        _answer(error=str(error) or "out of memory", ranks=getattr(error, "ranks", None))
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    orphaned.join()


def _answer(**answer: object) -> None:
    try:
        print(json.dumps(answer), flush=True)
    except BrokenPipeError:
        # The command that started this rank has gone.
        os._exit(0)


def _join(job: dict[str, Any]) -> _core.Communicator:
    rank, ranks = job["rank"], job["ranks"]
    processors = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [processors[rank % len(processors)]])
    # Only a call that names no algorithm heeds plugins.
    if rank == 0:
        return _core.Communicator.host(
            lambda at: _answer(result=at), ranks, TIMEOUT, plugin_setup()
        )
    return _core.Communicator(job["endpoint"], rank, ranks, TIMEOUT, plugin_setup())


def measure(job: dict[str, Any], inner: _core.Communicator) -> list[Measured]:
    """This rank's part in all calls of a job. Every rank gets the same answer."""
    rank = _Rank(job, inner)
    return [rank.measure(*call) for call in job["calls"]]


class _Rank:
    def __init__(self, job: dict[str, Any], inner: _core.Communicator) -> None:
        loaded = _core.LoadedSource(job["plan"], None, False, {})
        self.algorithm = None if job["default"] else _core.Algorithm.from_source(loaded)
        self.collective, self.inner, self.rank = loaded.collectives[0], inner, inner.rank
        self.dtype, self.op, self.in_windows = job["dtype"], job["op"], job["buffers"] == "window"
        self.accumulate = job["accumulate"]
        self.is_widened = self.accumulate == "fp32" and self.dtype in _DIGITS

    def measure(self, lengths: list[int], *tables: list[list[int]] | None) -> Measured:
        sides = self.collective.block_lengths(self.rank)
        counts = [[lengths[nth % len(lengths)] for nth in side] for side in sides]
        starts = [
            table[self.rank] if table else [0, *itertools.accumulate(row)][:-1]
            for row, table in zip(counts, tables, strict=True)
        ]
        blocks = [
            [slice(start, start + count) for start, count in zip(*side, strict=True)]
            for side in zip(starts, counts, strict=True)
        ]
        data, out = self._buffers(blocks)
        out[...] = self._numbers(-1, 0, out.size)
        for index, block in enumerate(blocks[0]):
            data[block] = self._numbers(self.rank, index, counts[0][index])
        varied: Varied | None = None
        if self.collective.varied:
            varied = (counts[0], starts[0]), (counts[1], starts[1])
        read, written = (
            as_bits(x) if side else None for x, side in [(data, sides[0]), (out, sides[1])]
        )
        kind, root = self.collective.kind, self.collective.root or 0
        call = functools.partial(
            self.inner.run,
            kind,
            read,
            written,
            self.dtype,
            self.op,
            root,
            lengths[0],
            varied,
            self.algorithm,
            self.accumulate,
        )

        def slowest(repeats: int) -> float:
            self.inner.barrier()
            seconds = call(repeats)
            assert seconds is not None
            return float(self._all(seconds / repeats, "max"))

        call(1)
        wrong, algorithm = 0, self.inner.last_algorithm() or ""
        for block, combined in zip(
            blocks[1], self.collective.contributions(self.rank), strict=True
        ):
            parts = (self._numbers(*source, block.stop - block.start) for source in combined)
            if combined:
                wrong += int(np.count_nonzero(out[block] != self._reduced(parts)))
        repeats = 1
        for _ in range(3):
            repeats = min(math.ceil(_BATCH_SECONDS / slowest(repeats)), 1000 * repeats)
        seconds = statistics.median(slowest(repeats) for _ in range(_BATCHES))
        return Measured(seconds, int(self._all(wrong, "sum")), algorithm)

    def _reduced(self, parts: Iterable[Array]) -> Array:
        if self.is_widened:
            parts = (part.astype(np.float32) for part in parts)
        total = functools.reduce(_OPERATORS[self.op], parts)
        return np.asarray(total).astype(numpy_type(self.dtype), copy=False)

    def _buffers(self, blocks: list[list[slice]]) -> tuple[Array, Array]:
        """The input and the output, one inside the other if the collective is in place."""
        sizes = [max((block.stop for block in side), default=0) for side in blocks]
        if not self.collective.in_place or self.collective.varied:
            return self._allocate(sizes[0]), self._allocate(sizes[1])
        both = self._allocate(max(sizes))
        larger = max(blocks, key=len)
        data, out = (
            both[larger[self.rank]] if 0 < len(side) < len(larger) else both for side in blocks
        )
        return data, out

    def _allocate(self, elements: int) -> Array:
        dtype = numpy_type(self.dtype)
        if self.in_windows:
            return np.asarray(self.inner.window(elements * dtype.itemsize)).view(dtype)
        return np.empty(elements, dtype)

    def _numbers(self, rank: int, block: int, elements: int) -> Array:
        """A block of an input, of numbers that give the same bits in any order of reduction."""
        dtype, ranks = numpy_type(self.dtype), self.collective.ranks
        random = np.random.default_rng([rank + 1, block])
        if dtype.kind in "iu":
            numbers = np.frombuffer(random.bytes(elements * dtype.itemsize), dtype)
            return np.asarray(numbers | dtype.type(self.op == "prod"))
        if dtype.itemsize == 1:
            # These bits are finite in every 8-bit float.
            return random.integers(1, 0x6F, elements, np.uint8).view(dtype)
        if self.op == "prod":
            factors = np.array([1, -1, 2, -2] if ranks < 15 else [1, -1], dtype)
            return factors[random.integers(len(factors), size=elements, dtype=np.uint8)]
        if self.is_widened:
            # These use all digits of their type, so a partial sum that is rounded to it shows.
            most = 2 ** _DIGITS[self.dtype]
            return np.asarray(random.integers(-most, most, elements) / most, dtype)
        most = max(1, (2 ** _DIGITS[self.dtype] if self.dtype in _DIGITS else 2**15 - 1) // ranks)
        return random.integers(-most, most, elements, np.int16, endpoint=True).astype(dtype)

    def _all(self, number: float, op: str) -> float:
        both = np.array([number], np.float64)
        self.inner.run("allreduce", both, both, "fp64", op, 0, 1, None, None)
        return float(both[0])
