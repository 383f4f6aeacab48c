"""The `bench` verb."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hcclang import _core, _library
from hcclang._choices import cluster_for, entries_for
from hcclang._communicator import join, memory_bytes, require_runtime
from hcclang._errors import UsageError
from hcclang._options import NewVerb, add_call_options, add_options, add_source_options
from hcclang._plugins import setting
from hcclang._proof import require
from hcclang._ranks import TIMEOUT, run_ranks
from hcclang._report import not_proved
from hcclang._result import Result
from hcclang._sizes import Size, parse_sizes
from hcclang._subject import Source, Subject, load
from hcclang._table import table
from hcclang._topology import Cluster, as_topology
from hcclang._words import counted

if TYPE_CHECKING:
    from hcclang._numbers import Counts

_TARGETS = {"plain": "cpu", "window": "cpu-window"}


@dataclass(frozen=True, kw_only=True)
class Timing:
    """One size, measured."""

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
    #: The Plan that ran: the default's or a Bundle's for this size, or else the source.
    algorithm: str


@dataclass(frozen=True, kw_only=True)
class Benchmark(Result):
    """What `bench` measured. It is true if every result was right."""

    #: `ok`, `unproved` or `wrong-result`.
    verdict: str
    #: What could not be judged.
    unproved: tuple[str, ...]
    name: str
    collective: str
    ranks: int
    #: How many hosts the ranks ran on.
    hosts: int
    #: Which rank this process was, unless it started the ranks itself.
    rank: int | None
    dtype: str
    op: str
    buffers: str
    in_place: bool
    results: tuple[Timing, ...]
    warnings: tuple[str, ...]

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
        if any(one.algorithm != self.name for one in self.results):
            names = ["algorithm", *(one.algorithm for one in self.results)]
            rows = [[*row, name] for row, name in zip(rows, names, strict=True)]
        hosts = "this host" if self.hosts == 1 else f"{self.hosts} hosts"
        where = f"{counted(self.ranks, 'process', 'processes')} of {hosts}"
        form = f"{self.buffers} buffers, {'in' if self.in_place else 'out of'} place"
        head = f"{self.verdict}: {self.name!r}, measured on {where}; {form}"
        return "\n".join([*self.warnings, head, *not_proved(self.unproved), *table(rows, {8})])

    def __bool__(self) -> bool:
        return self.verdict == "ok"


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
    endpoint: str | None = None,
    rank: int | None = None,
) -> Benchmark:
    """`hcclang bench`: runs a source on real processes, verifies the result, and times it.

    A collective's name stands for the communicator's default. `size` is the bytes of a rank's
    larger buffer; a V variant may take `counts` instead. `collective` picks one of a Bundle's.
    It starts the ranks itself, unless this process is one: under mpirun, torchrun or srun, or given
    `endpoint`, `rank` and `ranks`. Raises `CheckError` for a faulty source.
    """
    # NumPy takes longer to import than most proofs take.
    from hcclang._numbers import type_name

    require_runtime()
    if (size is None) == (counts is None):
        raise UsageError("give --size, such as 8,64K,16M; a V variant may take --counts instead")
    if buffers not in _TARGETS:
        raise UsageError(f"unknown buffers {buffers!r}; use plain or window")
    if ranks is not None and ranks > _core.MAX_RANKS:
        raise UsageError(f"a job has from 1 to {_core.MAX_RANKS} ranks, not {ranks}")
    dtype, op = type_name(dtype), _core.operator(op)
    sizes: list[int | None] = [None] if size is None else [*parse_sizes(size)]
    default = (
        isinstance(source, str) and not os.path.lexists(source) and _core.collective_name(source)
    )
    if default and target is not None:
        raise UsageError(f"the default {default} picks its own target; name an algorithm")
    options = {"topology": topology, "root": root, "in_place": in_place, "settings": settings}
    options |= {"target": target or _TARGETS[buffers], "retarget": target is not None}
    # Any algorithm of the library tells the default's collective.
    source = _library.list(default)[0].name if default else source
    with contextlib.ExitStack() as stack:
        if job := _own_job(endpoint, rank, ranks, topology):
            stack.callback(job.close)
            ranks = len(job.hosts)
            options["topology"] = cluster_for(source, topology, job)
            if target is None and len({*job.hosts}) == ranks:
                options["target"] = _TARGETS["window"]
        subject = _one_collective(_load(source, ranks, options), collective)
        report = require(subject)
        manner = {"default": bool(default), "dtype": dtype, "op": op, "buffers": buffers}
        results = _timings(subject, sizes, counts, manner, job)
    measured_on = subject.plans[0].collective
    return Benchmark(
        verdict="wrong-result" if any(result.wrong for result in results) else report.verdict,
        unproved=report.unproved,
        name=default or subject.bundle or subject.plans[0].name,
        collective=measured_on.name,
        ranks=measured_on.ranks,
        hosts=len({*job.hosts}) if job else 1,
        rank=job.rank if job else None,
        dtype=dtype,
        op=op,
        buffers=buffers,
        in_place=measured_on.in_place and not measured_on.varied,
        results=results,
        warnings=report.warnings,
    )


def _own_job(
    endpoint: str | None, rank: int | None, ranks: int | None, topology: Cluster | None
) -> _core.Communicator | None:
    """The job that this process is a rank of. A launcher's only process is a shell, not a job."""
    if endpoint is None and rank is None and (_core.launcher_seat() or ("", 0, 1))[2] == 1:
        return None
    if rank is not None and ranks is None and topology is not None:
        ranks = as_topology(topology).ranks
    return join(endpoint, rank, ranks, TIMEOUT, setting(topology))


def _timings(
    subject: Subject,
    asked: list[int | None],
    counts: Counts | None,
    manner: dict[str, Any],
    job: _core.Communicator | None,
) -> tuple[Timing, ...]:
    from hcclang._measure import measure
    from hcclang._numbers import call_sizes

    dtype = manner["dtype"]

    def call_for(plan: _core.Plan, size: int | None) -> Any:
        return call_sizes(plan, None if size is None else plan.count_for(size, dtype), counts, None)

    calls = []
    for one in asked:
        served = subject.serving(lambda plan, at=one: plan.bytes_of(call_for(plan, at), dtype))  # type: ignore[misc]
        if (call := call_for(served.plans[0], one)) not in calls:
            calls.append(call)
    plan = subject.plans[0]
    sizes = [plan.bytes_of(call, dtype) for call in calls]
    here = job.hosts.count(job.hosts[job.rank]) if job else plan.collective.ranks
    # The buffers, the reference, and scratch or a copy that the Plan may need.
    if 4 * here * max(sizes) > (memory := memory_bytes()):
        raise UsageError(
            f"{here} ranks of {max(sizes):,} bytes need about four times that each, "
            f"and this host has {memory:,} bytes"
        )
    saved = plan if subject.bundle is None else _core.Bundle(subject.bundle, subject.entries())
    work = manner | {"plan": saved.to_json(), "calls": calls}
    measured = measure(work, job) if job else run_ranks(plan.collective.ranks, work)
    return tuple(
        Timing(
            bytes=size,
            count=max(call[0]),
            time_us=one.seconds * 1e6,
            algbw_gbps=size / one.seconds / 1e9,
            busbw_gbps=size / one.seconds / 1e9 * plan.collective.bus_factor,
            wrong=one.wrong,
            algorithm=one.algorithm,
        )
        for size, call, one in zip(sizes, calls, measured, strict=True)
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
        "allreduce/ring --ranks 2 --size 8,64K --buffers window",
    )
    add = sub.add_argument
    add("source", metavar="SOURCE", help="a collective's name stands for the default algorithm")
    add_options(sub, "size")
    add("--collective", metavar="COLLECTIVE", help="which of a Bundle's, if it has several")
    add("--buffers", metavar="KIND", help="plain (the default) or window")
    add_call_options(sub)
    add_source_options(sub)
    add = sub.add_argument_group("as one rank of a job, if no launcher says so").add_argument
    add("--endpoint", metavar="tcp://HOST:PORT", help="where rank 0 listens")
    add("--rank", type=int, metavar="R", help="which of the --ranks this process is")
