"""Chooses the calls that judge an operator when no size is given, and makes them."""

from __future__ import annotations

import os
import resource
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from hcclang import _core
from hcclang._emulation import caller
from hcclang._emulation.attempts import Attempt, Trial
from hcclang._emulation.processes import family
from hcclang._errors import UsageError
from hcclang._progress import doing

# A prime that fills no whole 32 bytes in any type. It comes first, since a dropped tail is a plain
# wrong result there, while a tiny count may only show as an empty transfer.
_AWKWARD = 1009
_ODD = 37
_SMALL = (_ODD, 3, 1)
# The types as wide as fp32 come first, for the same reason.
_TYPES = "fp32 int32 uint32 int64 uint64 fp64 fp16 bf16 int16 uint16 int8 uint8".split()  # noqa: SIM905
# An operator may take only the multiples of one of these counts, or of one of them times the ranks.
_ALIGNMENTS = (1, 2, 4, 8, 16, 32, 64, 128, 256, 1024)
# A loop over pieces of a block may go wrong only when the last piece is full.
_ROUND_BLOCK_BYTES = (2 << 20, 32 << 20)
_MOST_WITH_DATA = 4 << 20
_MIDDLE_BYTES = 24 << 20
_CCU_TRANSFER_BYTES = 256 << 20
# Both buffers must fit the 64 GiB of a device.
_MOST_BYTES = 16 << 30
# What a large call may log beyond that of a usual one: some hundred thousand tasks.
_LOG_BYTES = 16 << 20
# With more ranks, the types are tried with one operator and the operators with one type, and then
# the other pairs of those that were accepted.
_RANKS_FOR_ALL_PAIRS = 8
_ALL_ROOTS = 8
# The collectives that frameworks call in place.
_IN_PLACE = ("allreduce", "reducescatter", "allgather")


class _Stop(Exception):
    """A fault has been found."""


@dataclass(frozen=True)
class Freedom:
    """What the user has left open."""

    dtype: bool
    op: bool
    root: bool
    in_place: bool


def _buffer_bytes() -> int:
    halves = os.environ.get("HCCL_BUFFSIZE", "").strip()
    return 2 * (int(halves) if halves.isdecimal() else 200) << 20


def _workers(ranks: int) -> int:
    """A run mostly waits for its processes to start and to meet, so several overlap well."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    if limit != resource.RLIM_INFINITY and limit < 4 << 30:
        return 1
    return max(1, min(len(os.sched_getaffinity(0)) + 1, 8, 64 // ranks))


@dataclass
class Sweep:
    """Starts from the usual call, and changes one thing at a time. It ends at the first fault."""

    #: Makes a trial's calls, or gives up once the event is set.
    call: Callable[[Trial, threading.Event], Attempt]
    freedom: Freedom
    #: Whether a call in place is part of what the operator promises.
    must_serve_in_place: bool
    #: In the order of their choice, whatever the order in which they ran.
    attempts: list[Attempt] = field(default_factory=list)
    #: What was left out, and why.
    omitted: list[str] = field(default_factory=list)
    #: The operator seems to accept only the multiples of this count.
    alignment: int = 1

    def find_accepted(self, declined: Attempt) -> Trial | None:
        """A call to stand for the usual one, which the operator does not accept."""
        self.attempts.append(declined)
        usual = declined.trial
        counts = sorted(self._counts(usual), key=lambda trial: -trial.bytes)
        small = [trial for trial in counts if trial.bytes < usual.bytes]
        try:
            for trials in (
                small,
                self._pairs_alone(usual),
                self._aligned(usual),
                self._large(usual)[:1],
            ):
                if accepted := self._accepted(trials):
                    return accepted[0]
        except _Stop:
            return self.attempts[-1].trial
        return None

    def around(self, usual: Attempt) -> None:
        self.attempts = [one for one in self.attempts if one.trial.key != usual.trial.key]
        self.attempts.append(usual)
        try:
            self._around(replace(usual.trial, timed=False), usual.logged)
        except _Stop:
            return

    def _around(self, usual: Trial, logged: int) -> None:
        counts = self._accepted(self._counts(usual))
        if not any(one.count in (_AWKWARD, self._odd(usual.count + _ODD)) for one in counts):
            aligned = self._accepted(self._aligned(usual))
            self.alignment = min((one.count // _ODD for one in aligned), default=1)
            counts = self._accepted(self._counts(usual))
        awkward = next((one for one in counts if one.count == self._odd(_AWKWARD)), usual)
        self._accepted([usual.changed(count=0), *self._uneven(usual)])
        pairs = self._accepted_pairs(awkward)
        self._accepted([*self._roots(awkward), *self._in_place(awkward)])
        if any(one.judgement and one.judgement["untracked"] for one in self.attempts):
            self.omitted.append("large sizes, as code that moves data itself cannot run without it")
            return
        # An operator may set itself up for the type and the operator of its first call.
        other_types = [one for one in pairs if one.dtype != usual.dtype]
        others = other_types[-1:] + [one for one in pairs if one.op != usual.op][:1]
        followers = [replace(one, first=awkward.case, data=False) for one in others]
        roomy = replace(usual, most_logged=2 * _LOG_BYTES + 8 * logged)
        large = self._large(roomy)
        narrowest = min(pairs, key=lambda one: one.case.element_bytes, default=usual)
        large += self._large(roomy.changed(dtype=narrowest.dtype, op=narrowest.op))[1:2]
        large += [
            replace(roomy.changed(count=size // usual.case.element_bytes), data=False)
            for size in _ROUND_BLOCK_BYTES
        ]
        self._accepted([*large, *followers * (usual.calls > 1)])
        # Each rank's share of a buffer passes both limits too.
        ranks = usual.case.collective.ranks
        size = min(ranks * max(_buffer_bytes(), _CCU_TRANSFER_BYTES), _MOST_BYTES)
        if self._made(large[1]).logged * ranks <= _LOG_BYTES:
            self._accepted([self._sized(roomy, size, _ODD)])
        else:
            self.omitted.append("a block larger than the HCCL buffer, which takes too many tasks")

    def _odd(self, count: int) -> int:
        """The nearest count that the operator's alignment divides, but not twice that."""
        return (count // self.alignment | 1) * self.alignment

    def _aligned(self, usual: Trial) -> list[Trial]:
        factors = (1, usual.case.collective.ranks)
        steps = sorted({step * factor for step in _ALIGNMENTS for factor in factors})
        return [usual.changed(count=step * _ODD) for step in steps]

    def _sized(self, usual: Trial, size: int, more: int) -> Trial:
        """Without data, and with about `more` elements in a block than that size takes."""
        count = _core.Case.count_for(usual.case.collective, size, usual.dtype)
        count = (-(-count // self.alignment) + more) * self.alignment
        return replace(usual.changed(count=count), data=False)

    def _counts(self, usual: Trial) -> list[Trial]:
        counts = [self._odd(count) for count in (_AWKWARD, usual.count + _ODD, usual.count // 8)]
        counts += [count * self.alignment for count in _SMALL]
        trials = (usual.changed(count=count) for count in counts)
        return [replace(one, data=one.data and one.bytes <= _MOST_WITH_DATA) for one in trials]

    def _large(self, usual: Trial) -> list[Trial]:
        """A middle size, one whose last round is short, and one whose rounds may all be full."""
        buffer = min(_buffer_bytes(), _MOST_BYTES // 2)
        sizes = [(_MIDDLE_BYTES, _ODD), (max(buffer, _CCU_TRANSFER_BYTES), _ODD), (2 * buffer, 0)]
        return [self._sized(usual, *size) for size in sizes]

    def _uneven(self, usual: Trial) -> list[Trial]:
        collective = usual.case.collective
        if not collective.varied or collective.lengths < 2:
            return []
        cycle = (_AWKWARD, 0, _ODD, 1, 4 * _AWKWARD + 2, 3, 256)
        lengths = [cycle[nth % len(cycle)] for nth in range(collective.lengths)]
        case = _core.Case(collective, (lengths, None, None), usual.dtype, usual.op)
        return [replace(usual, case=case)]

    def _choices(self, usual: Trial) -> tuple[list[str], list[str]]:
        reduces = self.freedom.op and caller.takes_operator(usual.case.collective.kind)
        types = _TYPES if self.freedom.dtype else [usual.dtype]
        return types, [*caller.OPS] if reduces else [usual.op]

    def _pairs_alone(self, usual: Trial) -> list[Trial]:
        types, ops = self._choices(usual)
        return [*(usual.changed(op=op) for op in ops), *(usual.changed(dtype=one) for one in types)]

    def _accepted_pairs(self, usual: Trial) -> list[Trial]:
        types, ops = self._choices(usual)
        if usual.case.collective.ranks > _RANKS_FOR_ALL_PAIRS:
            alone = self._accepted(self._pairs_alone(usual))
            types = [dtype for dtype in types if any(one.dtype == dtype for one in alone)]
            ops = [op for op in ops if any(one.op == op for one in alone)]
        return self._accepted(usual.changed(dtype=dtype, op=op) for dtype in types for op in ops)

    def _roots(self, usual: Trial) -> list[Trial]:
        called = usual.case.collective
        if called.root is None or not self.freedom.root:
            return []
        ranks = called.ranks
        roots = range(ranks) if ranks <= _ALL_ROOTS else (0, 1, ranks // 2, ranks - 1)
        others = (_core.Collective.built_in(called.kind, ranks, n, called.in_place) for n in roots)
        return [usual.changed(collective=other) for other in others]

    def _in_place(self, usual: Trial) -> list[Trial]:
        called = usual.case.collective
        if called.kind not in _IN_PLACE or not self.freedom.in_place:
            return []
        other = _core.Collective.built_in(called.kind, called.ranks, 0, True)
        return [replace(usual.changed(collective=other), optional=not self.must_serve_in_place)]

    def _made(self, trial: Trial) -> Attempt:
        return next(one for one in self.attempts if one.trial.key == trial.key)

    def _accepted(self, trials: Iterable[Trial]) -> list[Trial]:
        """Makes those that have not been made."""
        wanted = {trial.key: replace(trial, timed=False) for trial in trials}
        known = {one.trial.key for one in self.attempts}
        fresh = [trial for key, trial in wanted.items() if key not in known]
        over = threading.Event()

        def attempt(trial: Trial) -> Attempt:
            try:
                return self.call(trial, over)
            except UsageError as error:
                return Attempt(trial, None, obstacle=str(error).partition("\n")[0])

        workers = _workers(fresh[0].case.collective.ranks) if fresh else 1
        # This family only turns a signal into an exception, after which the workers end theirs.
        with family(), doing("trying other calls") as rename, ThreadPoolExecutor(workers) as pool:
            try:
                for done in pool.map(attempt, fresh):
                    rename(f"tried {done.trial.options}")
                    self.attempts.append(done)
                    if done.is_faulty and not done.trial.optional:
                        raise _Stop
            finally:
                over.set()
                pool.shutdown(cancel_futures=True)
        return [trial for trial in wanted.values() if self._made(trial).is_accepted]
