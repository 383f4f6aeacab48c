"""The `tune` verb."""

from __future__ import annotations

import dataclasses
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hcclang import _core
from hcclang._communicator import memory_bytes, require_runtime
from hcclang._context import HCCLANG
from hcclang._engines import (
    choose_target,
    hccl_time_us,
    is_reshaped,
    remarks_on_placement,
    shipped_plan,
    time_us,
)
from hcclang._errors import CommunicatorError, UsageError
from hcclang._files import require_apart, writable, write_text
from hcclang._options import (
    COLLECTIVE,
    FULL_MESH,
    SOURCE,
    TIMED_TARGET,
    TOPOLOGY,
    add_cluster_options,
    add_options,
    require_in_range,
    require_rooted,
)
from hcclang._progress import doing, status_line
from hcclang._proof import require
from hcclang._sizes import Size, parse_sizes, seconds, show_size
from hcclang._subject import (
    MismatchError,
    Source,
    as_sources,
    is_library_name,
    is_text,
    load,
    require_takers,
    takes_settings,
)
from hcclang._topology import (
    Cluster,
    Topology,
    as_clusters,
    cluster_of,
    for_scope,
    require_engine,
    with_down,
)
from hcclang._tuning import TunedEntry, TunedSize, Tuning
from hcclang._words import as_warnings

if TYPE_CHECKING:
    from hcclang._options import NewVerb

_Own = tuple[str, _core.Program | _core.Plan]
_BUFFERS = {"cpu": "plain", "cpu-window": "window"}
# Past this, a Plan for each root would take too long, and too much room.
_ALL_ROOTS = 64


def tune(
    collective: str,
    sources: Source | Iterable[Source] = (),
    output: str | os.PathLike[str] | None = None,
    *,
    topology: Cluster | Iterable[Cluster] | None = None,
    ranks: int | None = None,
    target: str | None = None,
    size: Size | Iterable[Size] | None = None,
    measure: bool = False,
    synthesis: bool | None = None,
    root: int | None = None,
    in_place: bool = False,
    dtype: str = "fp32",
    op: str = "sum",
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    budget: float | str | None = None,
) -> Tuning:
    """`hcclang tune`: picks the fastest algorithm for each range of sizes, and writes a Bundle.

    The candidates are `sources`, the library and synthesis, on every `topology` and for every
    root unless `root` is given. They are compared at each `size` by the time model or, with
    `measure`, on real processes. `target` is by default "cpu" with `measure`, "aicpu" if that
    serves all the clusters, and otherwise "generic". Raises `CheckError` if a source is at fault.
    """
    started = time.monotonic()
    kind = _core.Case.kind_named(collective)
    clusters = _clusters(topology, ranks)
    for cluster in clusters:
        require_engine(cluster, target)
    target, warnings = choose_target(target or ("cpu" if measure else None), clusters)
    require_in_range(root=root, seed=seed)
    require_rooted(kind, root)
    paths = _writable(output, clusters)
    sizes = [] if size is None else parse_sizes(size)
    options: dict[str, object] = {"collective": kind, "sizes": sizes, "dtype": dtype, "op": op}
    options |= {"target": target, "in_place": bool(in_place)}
    options |= {"seed": seed, "budget": None if budget is None else seconds(budget)}
    # What is found for a cluster that was only assumed says little about this host.
    is_assumed = measure and topology is None
    options["synthesis"] = not is_assumed if synthesis is None else bool(synthesis)
    timer = _timer(clusters, target, dtype, op) if measure else None

    cases = [(cluster, one) for cluster in clusters for one in _roots(kind, cluster, root)]
    given = as_sources(sources)
    require_takers(given, settings)
    warnings += [warning for cluster in clusters for warning in cluster.warnings]
    own: list[list[_Own]] = [[] for _ in cases]
    for source in given:
        for known, found in zip(
            own, _load(source, kind, cases, bool(in_place), settings, paths, warnings), strict=True
        ):
            known += found

    with status_line(), doing("tuning") as show:

        def watch(case: int, activity: str, size: int | None) -> None:
            cluster, root = cases[case]
            place = cluster.name + ("" if root is None else f", root {root}")
            at = "" if size is None else f" at {show_size(size)}"
            show(f"{case + 1} of {len(cases)}, {place}: {activity}{at}")

        asked = [(it._inner, at or 0, mine) for (it, at), mine in zip(cases, own, strict=True)]
        swept = _core.tune(asked, options, watch, timer)

    warnings += [
        f"{name} is compiled anew for target {target} and every size, and is timed in that form"
        for case in swept
        for name in case["compiled_anew"]
    ]
    if is_reshaped(target, bool(in_place)):
        warnings += remarks_on_placement(target, True)
        for (cluster, _), mine, case in zip(cases, own, swept, strict=True):
            _time_as_shipped(case, cluster, mine, dtype, op)

    entries: list[TunedEntry] = []
    results, saved = [], []
    for (cluster, at), case in zip(cases, swept, strict=True):
        where: dict[str, Any] = {"topology": cluster.name, "down": tuple(cluster.down), "root": at}
        for sample in case["samples"]:
            sample["entry"] += len(entries)
            sample["sources_us"] = dict(sample["sources_us"])
            results.append(TunedSize(**where, **sample))
        for winner in case["winners"]:
            plan = winner.pop("plan")
            entries.append(entry := TunedEntry(**where, **winner))
            meant = for_scope(None if topology is None else cluster)
            scope = _core.Scope().narrowed(
                entry.min_bytes, entry.max_bytes, *meant, entry.round_bytes
            )
            assert scope is not None
            saved.append((plan, scope))
    warnings += _remarks(cases, [case["left_out"] for case in swept])
    for path in paths:
        write_text(path, _core.Bundle(path.stem, saved).to_json())
    return Tuning(
        collective=saved[0][0].collective.name,
        target=target,
        measured=bool(measure),
        entries=tuple(entries),
        results=tuple(results),
        candidates=sum(case["candidates"] for case in swept),
        seed=seed,
        search_seconds=time.monotonic() - started,
        complete=all(case["complete"] for case in swept),
        warnings=as_warnings(warnings),
    )


def _clusters(topology: Cluster | Iterable[Cluster] | None, ranks: int | None) -> list[Topology]:
    clusters = [cluster_of(one, ranks) for one in as_clusters(topology)]
    names = [with_down(cluster.name, cluster.down) for cluster in clusters]
    for name in names:
        if names.count(name) > 1:
            raise UsageError(f"{name} is given twice, and a Bundle could not tell which")
    return clusters or [cluster_of(None, ranks)]


def _writable(output: str | os.PathLike[str] | None, clusters: list[Topology]) -> list[Path]:
    """Refuses now what would otherwise be refused after the sweep."""
    if output is not None and Path(output).suffix.lower() != ".json":
        raise UsageError(f"{output}: a Bundle is JSON, so the name must end in .json")
    paths = writable(output)
    require_apart(paths, [file for cluster in clusters for file in cluster._files])
    return paths


def _roots(kind: str, cluster: Topology, root: int | None) -> list[int | None]:
    if not _core.is_rooted(kind):
        return [None]
    if root is not None and root >= cluster.ranks:
        raise UsageError(
            f"root={root} is not one of the ranks of {cluster.name}, which has {cluster.ranks}"
        )
    if root is None and cluster.ranks > _ALL_ROOTS:
        raise UsageError(f"every root is tuned on up to {_ALL_ROOTS} ranks; pick one with --root")
    return [*range(cluster.ranks)] if root is None else [root]


def _load(
    source: Source,
    kind: str,
    cases: list[tuple[Topology, int | None]],
    in_place: bool,
    settings: Mapping[str, object] | None,
    outputs: list[Path],
    warnings: list[str],
) -> list[list[_Own]]:
    """What a source has for each case. It must be right, and must serve some case."""
    name = None if isinstance(source, HCCLANG) or is_text(source) else os.fspath(source)
    is_built = takes_settings(source) or is_library_name(source)
    found: list[list[_Own]] = []
    held, subject = "", None
    for cluster, root in cases:
        try:
            if is_built:
                given = settings if takes_settings(source) else None
                subject = load(
                    source, topology=cluster, root=root, in_place=in_place, settings=given
                )
            elif subject is None:
                subject = load(source)
        except MismatchError as error:
            held = str(error)
            found.append([])
            continue
        subject.require_apart(outputs)
        warnings += subject.warnings
        # A missing path is no fault of the source's.
        require(dataclasses.replace(subject, topology=None))
        held = f"{name or 'the source'} is {subject.plans[0].collective}"
        wanted = kind, cluster.ranks, root, in_place
        found.append(
            [
                (name if name and subject.bundle is None else plan.name, subject.program or plan)
                for plan in subject.plans
                if ((it := plan.collective).kind, it.ranks, it.root, it.in_place) == wanted
            ]
        )
    if not any(found):
        raise UsageError(f"{held}; it serves none of the calls that are being tuned")
    return found


def _time_as_shipped(
    case: dict[str, Any], cluster: Topology, own: list[_Own], dtype: str, op: str
) -> None:
    """Replaces the times of a sweep with those of the Plans that `generate` would make."""
    like = case["winners"][0]["plan"]
    winners = [shipped_plan(winner["plan"], cluster) for winner in case["winners"]]
    timed = {name for sample in case["samples"] for name, _ in sample["sources_us"]}
    sources = {
        name: shipped_plan(
            it if isinstance(it, _core.Plan) else it.compile(like.target, cluster._inner),
            cluster,
            like.target,
        )
        for name, it in own
        if name in timed
    }
    for sample in case["samples"]:
        size = sample["size"]
        sample["time_us"] = time_us(winners[sample["entry"]], cluster, size, dtype)
        sample["sources_us"] = [
            (name, time_us(sources[name], cluster, size, dtype)) for name, _ in sample["sources_us"]
        ]
        if sample["hccl"] is not None:
            sample["hccl_us"] = hccl_time_us(like, cluster, size, dtype, op)


def _remarks(
    cases: list[tuple[Topology, int | None]], left_out: list[list[tuple[str, str]]]
) -> Iterator[str]:
    """Algorithms with one cause share a line, and so do the roots for which that line holds."""
    roots: dict[tuple[str, str], list[int]] = {}
    for (cluster, root), pairs in zip(cases, left_out, strict=True):
        for cause in dict.fromkeys(cause for _, cause in pairs):
            names = ", ".join(dict.fromkeys(name for name, own in pairs if own == cause))
            known = roots.setdefault(
                (with_down(cluster.name, cluster.down), f"{names}: {cause}"), []
            )
            known += [] if root is None else [root]
    for (name, remark), own in roots.items():
        which = f", root{'s' * (len(own) > 1)} {', '.join(map(str, own))}" if own else ""
        yield f"left out on {name}{which}: {remark}"


def _timer(
    clusters: list[Topology], target: str, dtype: str, op: str
) -> Callable[[_core.Plan, _core.Scope, list[int]], list[float]]:
    """What times a Plan on real processes."""
    # NumPy takes longer to import than a small sweep takes.
    from hcclang._numbers import call_sizes, type_name
    from hcclang._ranks import run_ranks

    require_runtime()
    if target not in _BUFFERS:
        raise UsageError(f"only the targets cpu and cpu-window can be measured, not {target}")
    if (ranks := max(cluster.ranks for cluster in clusters)) > _core.MAX_RANKS:
        raise UsageError(f"a job has from 1 to {_core.MAX_RANKS} ranks, not {ranks}")
    job = {"dtype": type_name(dtype), "op": _core.operator(op), "buffers": _BUFFERS[target]}

    def measure(plan: _core.Plan, scope: _core.Scope, sizes: list[int]) -> list[float]:
        ranks = plan.collective.ranks
        if 4 * ranks * max(sizes) > (memory := memory_bytes()):
            raise UsageError(
                f"{ranks} ranks of {max(sizes):,} bytes need about four times that each, "
                f"and this host has {memory:,} bytes; name smaller sizes with --size"
            )
        calls = [call_sizes(plan, plan.count_for(size, dtype), None, None) for size in sizes]
        text = _core.Bundle(plan.name, [(scope.limit(plan), scope)]).to_json()
        measured = run_ranks(ranks, job | {"plan": text, "calls": calls})
        if any(one.wrong for one in measured):
            raise CommunicatorError(f"{plan.name!r} is proved, yet gave a wrong result")
        return [one.seconds for one in measured]

    return measure


def register(verb: NewVerb) -> None:
    """Adds the verb to the command."""
    sub = verb(
        tune,
        "Pick the fastest algorithm for each range of sizes, and write a Bundle.",
        "allreduce --topology 950:4 --topology 950:2x2 --size 64K,64M -o tuned.json",
        "The candidates are the sources, the library and synthesis. Ctrl-C ends a predicted sweep\n"
        f"with its best so far.\n{COLLECTIVE}{SOURCE}{TOPOLOGY}",
    )
    add = sub.add_argument
    add("collective", metavar="COLLECTIVE")
    add("sources", nargs="*", default=(), metavar="SOURCE", help="algorithms of your own")
    add("-o", "--output", metavar="FILE", help="a .json file for the Bundle")
    add("--topology", action="append", help="a cluster; may be repeated")
    add_options(sub, ranks=FULL_MESH, size="the sizes to compare at, as a comma list")
    add("--measure", action="store_true", help="time on this host's CPU runtime")
    add("--no-synthesis", dest="synthesis", action="store_false", help="search for no new ones")
    add_options(sub, root="only this root; by default every one")
    add_options(
        sub, "target", "in_place", "dtype", "op", "seed", "budget", "set", target=TIMED_TARGET
    )
    add_cluster_options(sub)
