"""The `tune` verb."""

from __future__ import annotations

import dataclasses
import os
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hcclang import _core
from hcclang._bundle import as_clusters, takes_settings
from hcclang._communicator import memory_bytes, require_runtime
from hcclang._context import HCCLANG
from hcclang._errors import CommunicatorError, UsageError
from hcclang._files import require_folder, write_text
from hcclang._options import SOURCE, TOPOLOGY, add_cluster_options, add_settings_option
from hcclang._progress import status_line
from hcclang._proof import require
from hcclang._sizes import Size, parse_sizes, show_size
from hcclang._subject import MismatchError, Source, Subject, is_library_name, load
from hcclang._synthesize import seconds
from hcclang._topology import Cluster, Topology, as_topology, require_engine
from hcclang._tuning import TunedEntry, TunedSize, Tuning

if TYPE_CHECKING:
    from hcclang._options import NewVerb

_Own = tuple[str, _core.Program | _core.Plan]
_BUFFERS = {"cpu": "plain", "cpu-window": "window"}
_ROOTED = ("scatter", "gather", "broadcast", "reduce")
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
    `measure`, on real processes. Raises `CheckError` if a source is at fault.
    """
    started = time.monotonic()
    if (kind := _core.collective_name(collective)) is None:
        raise UsageError(f"unknown collective {collective!r}; `hcclang list` shows them")
    clusters = _clusters(topology, ranks)
    for cluster in clusters:
        require_engine(cluster, target)
    target = (target or ("cpu" if measure else "generic")).lower()
    for what, number, limit in [("root", root or 0, 2**32), ("seed", seed, 2**64)]:
        if not 0 <= number < limit:
            raise UsageError(f"{what}={number} is out of range")
    paths = _writable(output, clusters)
    sizes = [] if size is None else parse_sizes(size)
    options: dict[str, object] = {"collective": kind, "sizes": sizes, "dtype": dtype, "op": op}
    options |= {"target": target, "in_place": bool(in_place)}
    options |= {"seed": seed, "budget": seconds(budget)}
    # What is found for a cluster that was only assumed says little about this host.
    is_assumed = measure and topology is None
    options["synthesis"] = not is_assumed if synthesis is None else bool(synthesis)
    timer = _timer(clusters, target, dtype, op) if measure else None

    cases = [(cluster, one) for cluster in clusters for one in _roots(kind, cluster, root)]
    given = [sources] if isinstance(sources, HCCLANG | str | os.PathLike) else [*sources]
    if settings and not any(map(takes_settings, given)):
        raise UsageError("settings are only for a Python file with a function that takes them")
    own: list[list[_Own]] = [[] for _ in cases]
    for source in given:
        for known, found in zip(
            own, _load(source, kind, cases, bool(in_place), settings, paths), strict=True
        ):
            known += found

    with status_line() as show:

        def watch(case: int, activity: str, size: int | None) -> None:
            cluster, root = cases[case]
            place = cluster.name + ("" if root is None else f", root {root}")
            at = "" if size is None else f" at {show_size(size)}"
            show(f"{case + 1} of {len(cases)}, {place}: {activity}{at}")

        asked = [(it._inner, at or 0, mine) for (it, at), mine in zip(cases, own, strict=True)]
        swept = _core.tune(asked, options, watch, timer)

    warnings = [warning for cluster in clusters for warning in cluster.warnings]
    entries: list[TunedEntry] = []
    results, saved = [], []
    for (cluster, at), (winners, samples, _, left_out, _) in zip(cases, swept, strict=True):
        where: dict[str, Any] = {"topology": cluster.name, "root": at}
        for sample in samples:
            results.append(TunedSize(**where, **sample | {"entry": len(entries) + sample["entry"]}))
        for winner in winners:
            plan = winner.pop("plan")
            entries.append(entry := TunedEntry(**where, **winner))
            meant = None if topology is None else cluster._inner
            scope = _core.Scope().narrowed(entry.least, entry.most, meant, entry.round_size)
            assert scope is not None
            saved.append((plan, scope))
        warnings += _remarks(cluster.name, left_out)
    for path in paths:
        write_text(path, _core.Bundle(path.stem, saved).to_json())
    return Tuning(
        collective=saved[0][0].collective.name,
        target=target,
        measured=bool(measure),
        entries=tuple(entries),
        results=tuple(results),
        candidates=sum(case[2] for case in swept),
        seed=seed,
        search_seconds=time.monotonic() - started,
        complete=all(case[4] for case in swept),
        warnings=tuple(f"warning: {warning}" for warning in dict.fromkeys(warnings)),
    )


def _clusters(topology: Cluster | Iterable[Cluster] | None, ranks: int | None) -> list[Topology]:
    clusters = as_clusters(topology)
    if not clusters and ranks is None:
        raise UsageError("give --topology TOPOLOGY, once or more, or --ranks N for a full mesh")
    names = [cluster.name for cluster in clusters]
    for cluster in clusters:
        if ranks not in (None, cluster.ranks):
            raise UsageError(f"{cluster.name} has {cluster.ranks} ranks, but ranks={ranks}")
        if names.count(cluster.name) > 1:
            raise UsageError(f"{cluster.name} is given twice, and a Bundle could not tell which")
    return clusters or [as_topology(f"950:{ranks}")]


def _writable(output: str | os.PathLike[str] | None, clusters: list[Topology]) -> list[Path]:
    """Refuses now what would otherwise be refused after the sweep."""
    paths = [] if output is None else [Path(output)]
    Subject([]).require_apart(paths, [cluster.name for cluster in clusters])
    for path in paths:
        if path.suffix.lower() != ".json":
            raise UsageError(f"{path}: a Bundle is JSON, so the name must end in .json")
        require_folder(path)
    return paths


def _roots(kind: str, cluster: Topology, root: int | None) -> list[int | None]:
    if kind not in _ROOTED:
        return [None]
    if root is not None and root >= cluster.ranks:
        raise UsageError(f"root={root} is not one of the {cluster.ranks} ranks of {cluster.name}")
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
) -> list[list[_Own]]:
    """What a source has for each case. It must be right, and must serve some case."""
    is_text = isinstance(source, str) and source.lstrip("\ufeff \t\r\n").startswith(("<", "{"))
    name = None if isinstance(source, HCCLANG) or is_text else os.fspath(source)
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


def _remarks(cluster: str, left_out: list[tuple[str, str]]) -> list[str]:
    """Those with one cause share a line."""
    names: dict[str, list[str]] = {}
    for name, cause in left_out:
        names.setdefault(cause, []).append(name)
    return [f"left out on {cluster}: {', '.join(names[cause])}: {cause}" for cause in names]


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
        if any(wrong for _, wrong in measured):
            raise CommunicatorError(f"{plan.name!r} is proved, yet gave a wrong result")
        return [seconds for seconds, _ in measured]

    return measure


def register(verb: NewVerb) -> None:
    """Adds the verb to the command."""
    sub = verb(
        tune,
        "Pick the fastest algorithm for each range of sizes, and write a Bundle.",
        "allreduce ring.py --in-place --topology 950:2x8 --topology 950:8+4 -o tuned.json",
        "The candidates are the sources, the library and synthesis. Ctrl-C ends a predicted sweep\n"
        f"with its best so far.\n{SOURCE}{TOPOLOGY}",
    )
    add = sub.add_argument
    add("collective", metavar="COLLECTIVE")
    add("sources", nargs="*", default=(), metavar="SOURCE", help="algorithms of your own")
    add("-o", "--output", metavar="FILE", help="a .json file for the Bundle")
    add("--topology", action="append", help="a cluster; may be repeated")
    add("--ranks", type=int, metavar="N", help="without a topology, a full mesh")
    add("--target", metavar="T", help="generic, aicpu, ccu, cpu or cpu-window")
    add("--size", action="append", metavar="S", help="the sizes to compare at, as a comma list")
    add("--measure", action="store_true", help="time on this host's CPU runtime")
    add("--no-synthesis", dest="synthesis", action="store_false", help="search for no new ones")
    add("--root", type=int, metavar="R", help="only this root; by default every one")
    add("--in-place", action="store_true", help="the in-place form")
    add("--dtype", help="int8 to int64, uint8 to uint64, fp16, bf16, fp32 (the default) or fp64")
    add("--op", help="sum (the default), prod, max or min")
    add("--seed", type=int, metavar="N", help="decides every random choice; by default 0")
    add("--budget", metavar="TIME", help="seek no more candidates after this long, such as 2m")
    add_settings_option(sub)
    add_cluster_options(sub)
