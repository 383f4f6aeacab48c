"""The `predict` verb."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hcclang import _core, _library
from hcclang._comparison import RECORDING, Comparison, Prediction, engine_name
from hcclang._context import HCCLANG
from hcclang._engines import (
    NPU_ENGINES,
    as_called,
    choose_target,
    operator_plan,
    remarks_on_placement,
    require_source,
)
from hcclang._errors import CheckError, UsageError
from hcclang._files import writable, write_text
from hcclang._options import (
    FULL_MESH,
    TIMED_TARGET,
    NewVerb,
    add_call_options,
    add_options,
    add_source_options,
    require_rooted,
)
from hcclang._progress import doing
from hcclang._proof import require
from hcclang._report import verdict_of
from hcclang._sizes import Size, parse_sizes, show_size
from hcclang._subject import (
    Source,
    Subject,
    as_sources,
    is_library_name,
    load,
    require_takers,
    root_for,
    takes_settings,
)
from hcclang._topology import Cluster, Topology, cluster_of, has_engine, require_engine
from hcclang._words import as_warnings

if TYPE_CHECKING:
    from hcclang._numbers import Counts, _Sizes

# The transfers that a page or a trace shows in timelines, all algorithms and sizes together.
TIMELINE_TRANSFERS = 400_000
# A recording keeps only the width of its elements, which is all that a time depends on.
_TYPES_BY_BYTES = {1: "int8", 2: "fp16", 4: "fp32", 8: "int64"}


class _Run(NamedTuple):
    source: Source
    result: Prediction
    inner: _core.Prediction
    lines: dict[tuple[str, int], str]


def predict(
    sources: Source | Iterable[Source],
    *,
    topology: Cluster | None = None,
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
    of a rank's larger buffer; a V variant may take `counts` instead, and a recorded Plan has its
    own. `ranks` alone stands for a full mesh of 950s. Without a `target`, saved Plans keep their
    own, and the other sources take the one that those share, or else "aicpu" on an Ascend cluster.
    Raises `CheckError` if a source is at fault or needs a missing path.
    """
    outputs = writable(html, trace)
    named = _expand(sources)
    is_open = size is None and counts is None
    if is_open:
        size = _recorded_sizes(named) or None
    if (size is None) == (counts is None):
        raise UsageError("give exactly one of --size and, for a V variant, --counts")
    cluster = cluster_of(topology, ranks)
    require_engine(cluster, target)
    sizes = [None] if size is None else parse_sizes(size)[::-1]
    require_takers(named, settings)
    for source in filter(is_library_name, named):
        require_rooted(str(source).partition("/")[0], root_for(source, root, named))

    def load_one(source: Source, target: str | None, size: int | None) -> Subject:
        return load(
            source,
            target=target,
            topology=cluster,
            root=root_for(source, root, named),
            in_place=in_place,
            settings=settings if takes_settings(source) else None,
            call=(size, dtype, op),
            retarget=target not in NPU_ENGINES,
        )

    target = target and target.lower()
    saved = {source: load_one(source, target, None) for source in filter(_is_saved, named)}
    warnings: list[str] = []
    built_for = None
    if len(saved) < len(named):
        shared = target or _shared_target(saved.values(), cluster)
        built_for, warnings = choose_target(shared, [cluster])
    allowance = TIMELINE_TRANSFERS if outputs else -1
    runs: list[_Run] = []
    engines: set[str] = set()
    unproved: dict[str, None] = {}
    races = False
    for nth, (source, optional) in enumerate(named.items(), 1):
        if optional and cluster.ranks > (most := _core.library_entry(str(source))[2]):
            warnings.append(f"{source} is left out: past {most} ranks, only its name asks for it")
            continue
        subject, task = None, f"{nth} of {len(named)}"
        for asked in sizes:
            try:
                if subject is None or subject.is_selected:
                    subject = saved.pop(source, None) or load_one(source, built_for, asked)
                    subject.require_apart(outputs, cluster._files)
                    subject = _to_time(subject, target, cluster)
            except (CheckError, UsageError) as error:
                if not optional:
                    raise
                warnings.append(f"{source} is left out: {_cause(error)}")
                break
            warnings += subject.warnings
            if subject.needs_barrier():
                races = True
                warnings.append(
                    f"{subject.plans[0].name} lets a rank finish while peers still use its "
                    "buffers; it is timed without the barrier that its caller then needs"
                )
            if (own := _recorded_size(subject)) is not None:
                if asked != sizes[0]:
                    break
                if not is_open and sizes not in ([own], [None]):
                    warnings.append(
                        f"{subject.plans[0].name} was recorded at {show_size(own)}, and serves no "
                        "other size; leave out --size to compare all at that one"
                    )
                asked = own
            for chosen in _chosen(subject, asked, counts, dtype):
                engines.add(_engine_of(chosen.plans[0]))
                transfers = chosen.plans[0].measure()[0]
                timeline = transfers <= allowance
                with doing(f"{task}: timing {chosen.plans[0].name}"):
                    run = _run(source, chosen, cluster._inner, asked, counts, dtype, timeline)
                allowance -= timeline * transfers * run.result.rounds
                if outputs and not timeline:
                    warnings.append(f"{run.result.name} has too many transfers for a timeline")
                if what := chosen.plans[0].prove().unproved:
                    unproved[f"in {run.result.name}, {what}"] = None
                runs.append(run)
    if not runs:
        raise UsageError("\n".join(["there is nothing to predict", *as_warnings(warnings)]))
    if len(engines) > 1:
        warnings.append(
            f"these times are for different targets, {' and '.join(sorted(engines))}, so they "
            "compare engines as well as algorithms; --target gives one to all but recordings"
        )

    runs = sorted(_named_apart(runs), key=lambda run: (run.result.size, run.result.time_us))
    for path, drawn_on in [(html, cluster._inner), (trace, None)]:
        if path is not None:
            with doing(f"writing {path}"):
                write_text(Path(path), _core.draw([_entry(run) for run in runs], drawn_on))
    return Comparison(
        verdict="race" if races else verdict_of([*unproved]),
        unproved=tuple(unproved),
        topology=cluster.name,
        down=tuple(cluster.down),
        ranks=cluster.ranks,
        results=tuple(run.result for run in runs),
        warnings=as_warnings(warnings),
    )


def _is_saved(source: Source) -> bool:
    """Whether it holds Plans, as opposed to a program that is still to be compiled."""
    return not (isinstance(source, HCCLANG) or takes_settings(source) or is_library_name(source))


def _engine_of(plan: _core.Plan) -> str:
    """Its target or, for a recording, the engine that the operator ran on."""
    if not _core.is_recording(plan):
        return plan.target
    return "ccu" if _core.launches_kernels(plan) else "aicpu"


def _shared_target(saved: Iterable[Subject], cluster: Topology) -> str | None:
    """The engine that all these Plans are for, if there is one and the cluster has it."""
    engines = [*{_engine_of(plan) for subject in saved for plan in subject.plans}]
    return engines[0] if len(engines) == 1 and has_engine(cluster, engines[0]) else None


def _to_time(subject: Subject, target: str | None, cluster: Topology) -> Subject:
    """The Subject, proved, and in the form that would be shipped. A recording keeps its steps."""
    if subject.bundle is None and any(map(_core.is_recording, subject.plans)):
        plans = [plan.for_target(target or plan.target) for plan in subject.plans]
        recording = dataclasses.replace(subject, plans=plans)
        if not recording.needs_barrier():
            require(recording)
        return recording
    require_source(subject, target)
    if subject.bundle is None:
        subject = dataclasses.replace(subject, plans=subject.plans[:1])
    plans, remarks = [], []
    for before in subject.plans:
        after = operator_plan(subject, before, target or before.target)
        plans.append(as_called(after))
        name = subject.bundle or before.name
        if not has_engine(cluster, after.target):
            remarks.append(f"{name} is for target {after.target}, which {cluster.name} cannot run")
        if after is not before and subject.program is None:
            remarks.append(
                f"{name} is compiled anew for target {after.target}, as `generate` would "
                "compile it, and is timed in that form"
            )
        remarks += remarks_on_placement(after.target, before.collective.in_place)
    return dataclasses.replace(subject, plans=plans, warnings=subject.warnings + remarks)


def _cause(error: CheckError | UsageError) -> str:
    """In one line. A library algorithm can only miss a path or a limit, which a note names."""
    if isinstance(error, UsageError):
        return str(error)
    fault = error.report.faults[0]
    return fault.notes[0] if fault.notes else fault.title


def _expand(sources: Source | Iterable[Source]) -> dict[Source, bool]:
    """Each source once, and whether it may be left out if it does not apply."""
    named: dict[Source, bool] = {}
    for source in as_sources(sources):
        if isinstance(source, str) and _core.collective_name(source) and not Path(source).is_file():
            named = {entry.name: True for entry in _library.list(source)} | named
        else:
            named[source] = False
    return named


def _recorded_size(subject: Subject) -> int | None:
    """The only size that a Plan serves, if it is bound to one."""
    if subject.bundle is not None or (call := subject.plans[0].only_call) is None:
        return None
    return subject.plans[0].bytes_of(call[0], "int8") * call[1]


def _recorded_sizes(sources: Iterable[Source]) -> list[int]:
    subjects = map(load, filter(_is_saved, sources))
    return [size for one in subjects if one.plans and (size := _recorded_size(one)) is not None]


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
    if counts is None and (call := plan.only_call):
        lengths, dtype = call[0], _TYPES_BY_BYTES.get(call[1], dtype)
    else:
        lengths = _lengths(plan, size, counts, dtype)
    inner = plan.predict(lengths, dtype, cluster, timeline)
    name = _core.library_entry(str(source))[0] if is_library_name(source) else plan.name
    figures = inner.figures()
    result = Prediction(
        name=subject.bundle or name,
        algorithm=f"{subject.bundle} ({plan.name})" if subject.bundle else plan.name,
        collective=plan.collective.name,
        target=RECORDING if _core.is_recording(plan) else plan.target,
        size=figures["bytes"] if size is None else size,
        cut_ranks=tuple(figures.pop("cut_ranks")),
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


def _entry(run: _Run) -> tuple[str, str, str, _core.Prediction, dict[tuple[str, int], str]]:
    result = run.result
    return result.algorithm, result.collective, engine_name(result.target), run.inner, run.lines


def register(verb: NewVerb) -> None:
    """Adds the verb to the command."""
    sub = verb(
        predict,
        "Predict and compare times on a cluster.",
        "allreduce --topology 950:2x4 --size 64K,512M --html page.html",
    )
    add = sub.add_argument
    add("sources", nargs="+", metavar="SOURCE", help="a collective stands for all its algorithms")
    add_options(sub, "size", "html")
    add("--trace", metavar="FILE", help="write a trace for Perfetto")
    add_call_options(sub)
    add_source_options(sub, ranks=FULL_MESH, target=TIMED_TARGET)
