"""The `predict` verb."""

from __future__ import annotations

import dataclasses
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hcclang import _core, _library
from hcclang._comparison import Comparison, Prediction
from hcclang._context import HCCLANG
from hcclang._errors import CheckError, UsageError
from hcclang._files import write_text
from hcclang._proof import require
from hcclang._sizes import Size, parse_sizes
from hcclang._subject import Source, Subject, is_library_name, load
from hcclang._topology import Cluster, as_topology

if TYPE_CHECKING:
    from hcclang._numbers import Counts, _Sizes

# The transfers that a page or a trace shows in timelines, all algorithms and sizes together.
_TIMELINE_TRANSFERS = 400_000
# Past this, mesh-chunk would take longer than all the rest of a comparison, unless asked for.
_MESH_CHUNK_RANKS = 32


class _Run(NamedTuple):
    source: Source
    result: Prediction
    inner: _core.Prediction
    lines: dict[tuple[str, int], str]


def predict(
    sources: Source | Iterable[Source],
    *,
    topology: Cluster,
    size: Size | Iterable[Size] | None = None,
    counts: Counts | None = None,
    dtype: str = "fp32",
    op: str = "sum",
    html: str | os.PathLike[str] | None = None,
    trace: str | os.PathLike[str] | None = None,
    target: str | None = None,
    ranks: int | None = None,
    root: int | None = None,
    in_place: bool | None = None,
    settings: Mapping[str, object] | None = None,
) -> Comparison:
    """`hcclang predict`: proves each source, and predicts its time on a cluster at each size.

    A collective's name stands for all of the library's algorithms that apply. `size` is the bytes
    of a rank's larger buffer; a V variant may take `counts` instead. Raises `CheckError` if a
    source is at fault or needs a path that the cluster lacks.
    """
    if (size is None) == (counts is None):
        raise UsageError("give exactly one of --size and, for a V variant, --counts")
    cluster = as_topology(topology)
    sizes = [None] if size is None else parse_sizes(size)[::-1]
    outputs = [Path(path) for path in (html, trace) if path is not None]
    warnings = [f"warning: {warning}" for warning in cluster.warnings]
    allowance = _TIMELINE_TRANSFERS if outputs else -1
    runs: list[_Run] = []
    targets: set[str] = set()
    for source, optional in _expand(sources):
        if optional and str(source).endswith("/mesh-chunk") and cluster.ranks > _MESH_CHUNK_RANKS:
            warnings.append(f"warning: {source} is left out: it has ranks cubed transfers")
            continue
        subject = None
        for asked in sizes:
            try:
                # A selector's choice depends on the size.
                if subject is None or (is_library_name(source) and "hccl" in str(source).lower()):
                    subject = load(
                        source,
                        target=target,
                        topology=cluster,
                        ranks=ranks,
                        root=root,
                        in_place=in_place,
                        settings=None if is_library_name(source) else settings,
                        call=(asked, dtype, op),
                    )
                    subject.require_apart(outputs, [cluster.name])
                    require(subject)
            except (CheckError, UsageError) as error:
                if not optional:
                    raise
                warnings.append(f"warning: {source} is left out: {_cause(error)}")
                break
            for chosen in _chosen(subject, asked, counts, dtype):
                targets.add(chosen.plans[0].target)
                transfers = chosen.plans[0].measure()[0]
                timeline = transfers <= allowance
                run = _run(source, chosen, cluster._inner, asked, counts, dtype, timeline)
                allowance -= timeline * transfers * run.result.rounds
                if outputs and not timeline:
                    name = run.result.name
                    warnings.append(f"warning: {name} has too many transfers for a timeline")
                runs.append(run)
    if not runs:
        raise UsageError("\n".join(["there is nothing to predict", *warnings]))
    if len(targets) > 1:
        names = " and ".join(sorted(targets))
        warnings.append(f"warning: these Plans are for different targets, {names}; give --target")

    runs = sorted(_named_apart(runs), key=lambda run: (run.result.size, run.result.time_us))
    for path, drawn_on in [(html, cluster._inner), (trace, None)]:
        if path is not None:
            write_text(Path(path), _core.draw([_entry(run) for run in runs], drawn_on))
    return Comparison(
        topology=cluster.name,
        ranks=cluster.ranks,
        results=tuple(run.result for run in runs),
        warnings=tuple(dict.fromkeys(warnings)),
    )


def _cause(error: CheckError | UsageError) -> str:
    """In one line. A library algorithm's only fault is a missing path, which a note names."""
    notes = re.findall(r"= note: (.* has no path .*)", str(error))
    return str(notes[0] if notes else error).partition("\n")[0]


def _expand(sources: Source | Iterable[Source]) -> Iterator[tuple[Source, bool]]:
    """Each source once, and whether it may be left out if it does not apply."""
    if isinstance(sources, HCCLANG | str | os.PathLike):
        sources = [sources]
    named: dict[Source, bool] = {}
    for source in sources:
        if isinstance(source, str) and _core.collective_name(source) and not Path(source).is_file():
            named = {entry.name: True for entry in _library.list(source)} | named
        else:
            named[source] = False
    return iter(named.items())


def _lengths(plan: _core.Plan, size: int | None, counts: Counts | None, dtype: str) -> _Sizes:
    if size is not None:
        return [plan.count_for(size, dtype)], None, None
    # NumPy takes longer to import than most predictions take.
    from hcclang._numbers import call_sizes

    return call_sizes(plan, None, counts, None)


def _chosen(subject: Subject, size: int | None, counts: Counts | None, dtype: str) -> list[Subject]:
    """The Subject, or of a Bundle, the Plan that each of its collectives runs at this size."""
    if subject.bundle is None:
        return [subject]
    served = subject.serving(lambda plan: plan.bytes_of(_lengths(plan, size, counts, dtype), dtype))
    firsts = {plan.collective.name: plan for plan in reversed(served.in_rounds().plans)}
    return [dataclasses.replace(subject, plans=[plan]) for plan in firsts.values()]


def _run(
    source: Source,
    subject: Subject,
    cluster: _core.Topology,
    size: int | None,
    counts: Counts | None,
    dtype: str,
    timeline: bool,
) -> _Run:
    plan = subject.plans[0]
    inner = plan.predict(_lengths(plan, size, counts, dtype), dtype, cluster, timeline)
    name = plan.name.partition(" (")[0] if is_library_name(source) else plan.name
    figures = inner.figures()
    result = Prediction(
        name=subject.bundle or name,
        algorithm=f"{subject.bundle} ({plan.name})" if subject.bundle else plan.name,
        collective=plan.collective.name,
        size=figures["bytes"] if size is None else size,
        **figures,
    )
    lines = {line: text for line in inner.lines() if (text := subject.excerpt(*line)[1])}
    return _Run(source, result, inner, lines)


def _named_apart(runs: list[_Run]) -> Iterator[_Run]:
    """Sources whose programs share a name go by their paths, or else get a number."""
    names = {run.source: run.result.name.partition(" (")[0] for run in runs}
    uses = Counter(names.values())
    for run in runs:
        name = names[run.source]
        if uses[name] > 1 and not is_library_name(run.source):
            is_path = not isinstance(run.source, HCCLANG) and "\n" not in str(run.source)
            name = str(run.source) if is_path else f"{name} #{[*names].index(run.source) + 1}"
            run = run._replace(result=dataclasses.replace(run.result, name=name, algorithm=name))
        yield run


def _entry(run: _Run) -> tuple[str, str, _core.Prediction, dict[tuple[str, int], str]]:
    return run.result.algorithm, run.result.collective, run.inner, run.lines
