"""The `bench` verb."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hcclang import _core, _library
from hcclang._choices import refuse_bundle
from hcclang._communicator import require_runtime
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
        processes = f"{self.ranks} process{'es' * (self.ranks > 1)}"
        form = f"{self.buffers} buffers, {'in' if self.in_place else 'out of'} place"
        head = f"{self.verdict}: {self.name!r}, measured on {processes} of this host; {form}"
        return "\n".join([head, *table(rows, set())])

    def __bool__(self) -> bool:
        return self.verdict == "ok"

    def __str__(self) -> str:
        return self.text


def bench(
    source: Source,
    *,
    size: Size | Iterable[Size] | None = None,
    counts: Counts | None = None,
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
    larger buffer; a V variant may take `counts` instead. Raises `CheckError` for a faulty source.
    """
    # NumPy takes longer to import than most proofs take.
    from hcclang._numbers import call_sizes, type_name
    from hcclang._ranks import run_ranks

    require_runtime()
    if (size is None) == (counts is None):
        raise UsageError("give exactly one of --size and, for a V variant, --counts")
    if buffers not in _TARGETS:
        raise UsageError(f"unknown buffers {buffers!r}; use plain or window")
    if ranks is not None and ranks > _core.MAX_RANKS:
        raise UsageError(f"a job has from 1 to {_core.MAX_RANKS} ranks, not {ranks}")
    dtype, op = type_name(dtype), _core.operator(op)
    default = (
        isinstance(source, str) and not Path(source).is_file() and _core.collective_name(source)
    )
    if default and target is not None:
        raise UsageError(f"the default {default} picks its own target; name an algorithm")
    options = {"topology": topology, "root": root, "in_place": in_place, "settings": settings}
    # Any algorithm of the library tells the default's collective.
    subject = _load(_library.list(default)[0].name if default else source, ranks, target, options)
    refuse_bundle(subject)
    if subject.program is not None and target is None:
        compiled = subject.program.compile(_TARGETS[buffers], subject.topology)
        subject = dataclasses.replace(subject, plans=[compiled])
    require(subject)

    plan = subject.plans[0]
    collective = plan.collective
    asked = [None] if size is None else [plan.count_for(one, dtype) for one in parse_sizes(size)]
    calls = [call_sizes(plan, count, counts, None) for count in dict.fromkeys(asked)]
    sizes = [plan.bytes_of(call, dtype) for call in calls]
    # The buffers, the reference, and scratch or a copy that the Plan may need.
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if 4 * collective.ranks * max(sizes) > memory:
        raise UsageError(
            f"{collective.ranks} ranks of {max(sizes):,} bytes need about four times that each, "
            f"and this host has {memory:,} bytes"
        )
    job = {"plan": plan.to_json(), "default": bool(default), "calls": calls}
    measured = run_ranks(collective.ranks, job | {"dtype": dtype, "op": op, "buffers": buffers})
    results = (
        Timing(
            bytes=size,
            count=max(call[0]),
            time_us=seconds * 1e6,
            algbw_gbps=size / seconds / 1e9,
            busbw_gbps=size / seconds / 1e9 * collective.bus_factor,
            wrong=wrong,
        )
        for size, call, (seconds, wrong) in zip(sizes, calls, measured, strict=True)
    )
    return Benchmark(
        name=default or plan.name,
        collective=collective.name,
        ranks=collective.ranks,
        dtype=dtype,
        op=op,
        buffers=buffers,
        in_place=collective.in_place and not collective.varied,
        results=tuple(results),
    )


def _load(
    source: Source, ranks: int | None, target: str | None, options: dict[str, Any]
) -> Subject:
    """A source that leaves the number of ranks open gets two."""
    try:
        return load(source, ranks=ranks, target=target, **options)
    except UsageError:
        if ranks is not None or options["topology"] is not None:
            raise
    return load(source, ranks=2, target=target, **options)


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
    add("--buffers", metavar="KIND", help="plain (the default) or window")
    add_call_options(sub)
    add_source_options(sub)
