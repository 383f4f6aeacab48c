"""The `bench` verb."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hcclang import _core, _library
from hcclang._choices import entries_for
from hcclang._communicator import memory_bytes, require_runtime
from hcclang._errors import UsageError
from hcclang._options import NewVerb, add_call_options, add_source_options
from hcclang._proof import require
from hcclang._sizes import Size, parse_sizes
from hcclang._subject import Source, Subject, load
from hcclang._table import table
from hcclang._topology import Cluster

if TYPE_CHECKING:
    from hcclang._numbers import Counts

_TARGETS = {"plain": "cpu", "window": "cpu-window"}


@dataclass(frozen=True, kw_only=True)
class Timing:
    """One size, measured."""

    __module__ = "hcclang"

    #: The bytes of a rank's larger buffer, after rounding up.
    bytes: int
    #: The elements of one block; the longest, for a V variant.
    count: int
    #: The median, over batches of calls in a row, of the slowest rank's time for one call.
    time_us: float
    algbw_gbps: float
    busbw_gbps: float
    #: The elements that differed from the reference, on all ranks together.
    wrong: int
    #: The entry of a Bundle that served this size.
    entry: str | None = None


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """What `bench` measured on this host. It is true if every result was right."""

    __module__ = "hcclang"

    name: str
    collective: str
    ranks: int
    dtype: str
    op: str
    buffers: str
    in_place: bool
    results: tuple[Timing, ...]

    @property
    def verdict(self) -> str:
        """`ok` or `wrong-result`."""
        return "wrong-result" if any(result.wrong for result in self.results) else "ok"

    @property
    def details(self) -> dict[str, object]:
        """What `--json` prints."""
        return dataclasses.asdict(self) | {"verdict": self.verdict}

    @property
    def text(self) -> str:
        """The table."""
        rows = [["size B", "count", "type", "op", "time us", "algbw GB/s", "busbw GB/s", "wrong"]]
        rows += [
            [
                f"{one.bytes:,}",
                f"{one.count:,}",
                self.dtype,
                self.op,
                f"{one.time_us:,.2f}",
                f"{one.algbw_gbps:.2f}",
                f"{one.busbw_gbps:.2f}",
                f"{one.wrong:,}",
            ]
            for one in self.results
        ]
        if any(one.entry for one in self.results):
            for row, entry in zip(
                rows, ["entry", *(one.entry for one in self.results)], strict=True
            ):
                row.append(entry or "")
        processes = f"{self.ranks} process{'es' * (self.ranks > 1)}"
        form = f"{self.buffers} buffers, {'in' if self.in_place else 'out of'} place"
        head = f"{self.verdict}: {self.name!r}, measured on {processes} of this host; {form}"
        return "\n".join([head, *table(rows, {8})])

    def __bool__(self) -> bool:
        return self.verdict == "ok"

    def __str__(self) -> str:
        return self.text


def bench(
    source: Source,
    *,
    size: Size | Iterable[Size] | None = None,
    counts: Counts | None = None,
    collective: str | None = None,
    buffers: str = "plain",
    dtype: str = "fp32",
    op: str = "sum",
    target: str | None = None,
    topology: Cluster | None = None,
    ranks: int | None = None,
    root: int | None = None,
    in_place: bool | None = None,
    settings: Mapping[str, object] | None = None,
) -> Benchmark:
    """`hcclang bench`: runs a source on real processes, verifies the result, and times it.

    A collective's name stands for the communicator's default. `size` is the bytes of a rank's
    larger buffer; a V variant may take `counts` instead. `collective` picks one of a Bundle's.
    Raises `CheckError` for a faulty source.
    """
    # NumPy takes longer to import than most proofs take.
    from hcclang._numbers import call_sizes, type_name
    from hcclang._ranks import run_ranks

    require_runtime()
    if (size is None) == (counts is None):
        raise UsageError("give --size, such as 8,64K,16M; a V variant may take --counts instead")
    if buffers not in _TARGETS:
        raise UsageError(f"unknown buffers {buffers!r}; use plain or window")
    if ranks is not None and ranks > _core.MAX_RANKS:
        raise UsageError(f"a job has from 1 to {_core.MAX_RANKS} ranks, not {ranks}")
    dtype, op = type_name(dtype), _core.operator(op)
    default = (
        isinstance(source, str) and not os.path.lexists(source) and _core.collective_name(source)
    )
    if default and target is not None:
        raise UsageError(f"the default {default} picks its own target; name an algorithm")
    options = {"topology": topology, "root": root, "in_place": in_place, "settings": settings}
    options |= {"target": target or _TARGETS[buffers], "retarget": target is not None}
    # Any algorithm of the library tells the default's collective.
    subject = _load(_library.list(default)[0].name if default else source, ranks, options)
    subject = _one_collective(subject, collective)
    require(subject)

    def call_for(plan: _core.Plan, size: int | None) -> Any:
        return call_sizes(plan, None if size is None else plan.count_for(size, dtype), counts, None)

    calls, entries = [], []
    asked: list[int | None] = [None] if size is None else [*parse_sizes(size)]
    for one in asked:
        served = subject.serving(lambda plan, at=one: plan.bytes_of(call_for(plan, at), dtype))  # type: ignore[misc]
        if (call := call_for(served.plans[0], one)) not in calls:
            calls.append(call)
            entries.append(None if subject.bundle is None else served.plans[0].name)
    plan = subject.plans[0]
    measured_on = plan.collective
    sizes = [plan.bytes_of(call, dtype) for call in calls]
    # The buffers, the reference, and scratch or a copy that the Plan may need.
    memory = memory_bytes()
    if 4 * measured_on.ranks * max(sizes) > memory:
        raise UsageError(
            f"{measured_on.ranks} ranks of {max(sizes):,} bytes need about four times that each, "
            f"and this host has {memory:,} bytes"
        )
    saved = plan if subject.bundle is None else _core.Bundle(subject.bundle, subject.entries())
    job = {"plan": saved.to_json(), "default": bool(default), "calls": calls}
    measured = run_ranks(measured_on.ranks, job | {"dtype": dtype, "op": op, "buffers": buffers})
    results = (
        Timing(
            bytes=size,
            count=max(call[0]),
            time_us=seconds * 1e6,
            algbw_gbps=size / seconds / 1e9,
            busbw_gbps=size / seconds / 1e9 * measured_on.bus_factor,
            wrong=wrong,
            entry=entry,
        )
        for size, call, entry, (seconds, wrong) in zip(sizes, calls, entries, measured, strict=True)
    )
    return Benchmark(
        name=default or subject.bundle or plan.name,
        collective=measured_on.name,
        ranks=measured_on.ranks,
        dtype=dtype,
        op=op,
        buffers=buffers,
        in_place=measured_on.in_place and not measured_on.varied,
        results=tuple(results),
    )


def _one_collective(subject: Subject, collective: str | None) -> Subject:
    """Of a Bundle, the entries for one collective and number of ranks, and for its first root."""
    kind = None if collective is None else _core.collective_name(collective)
    if collective is not None and kind is None:
        raise UsageError(f"unknown collective {collective!r}")
    if subject.bundle is None:
        if subject.plans and kind not in (None, subject.plans[0].collective.kind):
            raise UsageError(f"the source is {subject.plans[0].collective}, and no {kind}")
        return subject
    subject = entries_for(subject, kind) if kind else subject
    for option, what in [("--collective", "name"), ("--ranks", "ranks")]:
        held = dict.fromkeys(str(getattr(plan.collective, what)) for plan in subject.plans)
        if len(held) > 1:
            raise UsageError(
                f"{subject.path or subject.bundle}: pick with {option} one of {', '.join(held)}"
            )
    root = subject.plans[0].collective.root
    plans, scopes = zip(
        *(e for e in subject.entries() if e[0].collective.root == root), strict=True
    )
    return dataclasses.replace(subject, plans=[*plans], scopes=[*scopes])


def _load(source: Source, ranks: int | None, options: dict[str, Any]) -> Subject:
    """A source that leaves the number of ranks open gets two."""
    try:
        return load(source, ranks=ranks, **options)
    except UsageError:
        if ranks is not None or options["topology"] is not None:
            raise
    return load(source, ranks=2, **options)


def register(verb: NewVerb) -> None:
    """Adds the verb to the command."""
    sub = verb(
        bench,
        "Run it on real processes, verify the result and time it.",
        "ring.py --ranks 4 --size 8,64K,16M --buffers window",
    )
    add = sub.add_argument
    add("source", metavar="SOURCE", help="a collective's name stands for the default algorithm")
    add(
        "--size",
        action="append",
        metavar="S",
        help="the bytes of a rank's larger buffer, or a comma list",
    )
    add("--collective", metavar="COLLECTIVE", help="which of a Bundle's, if it has several")
    add("--buffers", metavar="KIND", help="plain (the default) or window")
    add_call_options(sub)
    add_source_options(sub)
