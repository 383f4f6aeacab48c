"""One run of an operator: what is called, and what comes of it."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from functools import cached_property

from hcclang import _core
from hcclang._emulation.caller import takes_operator


@dataclass(frozen=True)
class Trial:
    """Some calls in a row, in fresh processes."""

    case: _core.Case
    calls: int
    data: bool
    #: The first call's case. If it is given, each call has buffers of its own.
    first: _core.Case | None = None
    #: Whether its time is predicted.
    timed: bool = True
    #: Whether the operator need not get it right.
    optional: bool = False
    #: The bytes of logs past which the run is given up, with no verdict.
    most_logged: int | None = None

    @property
    def count(self) -> int:
        return max(self.case.lengths, default=0)

    @property
    def dtype(self) -> str:
        return self.case.dtype

    @property
    def op(self) -> str:
        return self.case.op

    @cached_property
    def bytes(self) -> int:
        """A rank's larger buffer."""
        arrays = (one for own in self.case.arrays() for one in own)
        return max(sum(size for _, size in one["blocks"]) for one in arrays)

    @property
    def is_uneven(self) -> bool:
        return len(set(self.case.lengths)) > 1

    @property
    def key(self) -> tuple[object, ...]:
        called = self.case.collective
        shape = (called.root, called.in_place, self.first is None)
        return (*self.case.lengths, self.dtype, self.op, *shape)

    @property
    def options(self) -> str:
        """Those with which `emulate` makes this call."""
        called, lengths = self.case.collective, self.case.lengths
        words = [f"--count {self.count}", f"--dtype {self.dtype}"]
        if self.is_uneven:
            rows = [lengths[at : at + called.ranks] for at in range(0, len(lengths), called.ranks)]
            words[0] = f"--counts <a file with {json.dumps(rows if len(rows) > 1 else lengths)}>"
        words += [f"--op {self.op}"] * takes_operator(called.kind)
        words += [f"--root {called.root}"] * (called.root is not None)
        return " ".join(words + ["--in-place"] * called.in_place + ["--no-data"] * (not self.data))

    def changed(
        self,
        *,
        count: int | None = None,
        dtype: str | None = None,
        op: str | None = None,
        collective: _core.Collective | None = None,
    ) -> Trial:
        sizes = (self.case.lengths if count is None else [count], None, None)
        called = self.case.collective if collective is None else collective
        return replace(self, case=_core.Case(called, sizes, dtype or self.dtype, op or self.op))


@dataclass(frozen=True)
class Attempt:
    """A trial that has been made."""

    trial: Trial
    #: None if there is an obstacle.
    judgement: _core.Judgement | None
    #: What the first rank at fault has printed.
    printed: str = ""
    #: Why a generated operator has left the call to HCCL.
    reasons: tuple[str, ...] = ()
    #: The bytes of its logs.
    logged: int = 0
    #: Why it could not be judged.
    obstacle: str = ""

    @property
    def is_accepted(self) -> bool:
        return self.judgement is not None and not self.judgement["declined"]

    @property
    def is_faulty(self) -> bool:
        return self.is_accepted and bool(self.judgement and self.judgement["faults"])

    @property
    def outcome(self) -> str:
        """A verdict, `refused` or `handed-over`."""
        if self.judgement is None:
            return "unproved"
        if declined := self.judgement["declined"]:
            return "handed-over" if declined == "handed-over" else "refused"
        if faults := self.judgement["faults"]:
            return faults[0].verdict
        return "unproved" if self.judgement["unproved"] else "ok"
