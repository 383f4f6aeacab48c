"""Turns whatever a verb is given into Plans, and finds their source lines again."""

import dataclasses
import itertools
import linecache
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from hcclang import _core
from hcclang._context import HCCLANG
from hcclang._errors import UsageError
from hcclang._files import read_text, require_apart
from hcclang._options import require_in_range, require_rooted
from hcclang._progress import doing
from hcclang._script import load_program
from hcclang._topology import Cluster, cluster_of, require_engine, with_down
from hcclang._words import counted

Source = HCCLANG | str | os.PathLike[str]
# What messages call a Plan that was given as text.
_TEXT = "<text>"
# The entries of a Bundle that a message lists.
_LISTED = 12
_STEPS_OF_ALL_ROOTS = 2**25


class MismatchError(UsageError):
    """The source is not what the options say that it is."""


@dataclass(frozen=True)
class Subject:
    """What is to be judged: one Plan, two for a file both in and out of place, or a Bundle's."""

    plans: list[_core.Plan]
    program: _core.Program | None = None
    #: Where a user's program was opened.
    line: tuple[str, int] | None = None
    #: The cluster that must have the Plans' paths.
    topology: _core.Topology | None = None
    #: The file that it came from, and the text of that file if it holds the Plans.
    path: Path | None = None
    text: str = ""
    #: Whether the Plans' steps name their lines in that text.
    has_own_lines: bool = False
    #: Whether it is a library selector's pick, which another call may change.
    is_selected: bool = False
    #: Doubts about its file and its cluster; and about running an MSCCL file on its own runtimes.
    warnings: list[str] = field(default_factory=list)
    runtime_warnings: list[str] = field(default_factory=list)
    #: Those for which the importer made no Plan.
    faults: list[_core.Fault] = field(default_factory=list)
    #: A Bundle's name, and the scope of each Plan.
    bundle: str | None = None
    scopes: list[_core.Scope] = field(default_factory=list)

    def entries(self) -> list[tuple[_core.Plan, _core.Scope]]:
        """A Bundle's Plans with their scopes, or else the first Plan, for any call."""
        return [*zip(self.plans, self.scopes or [_core.Scope()], strict=False)]

    def serving(self, bytes_of: Callable[[_core.Plan], int]) -> "Subject":
        """Of a Bundle, the Plan that a call of that size runs, for each collective and cluster."""
        chosen: dict[tuple[object, ...], tuple[_core.Plan, _core.Scope]] = {}
        for plan, scope in self.entries():
            if scope.serves(bytes_of(plan)):
                key = plan.collective.name, plan.collective.ranks, plan.collective.root
                place = self.topology or (scope.cluster, *scope.down)
                chosen.setdefault((*key, place), (plan, scope))
        if not chosen:
            size = counted(bytes_of(self.plans[0]), "byte")
            raise UsageError(f"{self.path or _TEXT}: no Plan of the Bundle serves {size}")
        plans, scopes = zip(*chosen.values(), strict=True)
        return dataclasses.replace(self, plans=[*plans], scopes=[*scopes])

    def needs_barrier(self) -> bool:
        """Whether it is a recording that is right only with a barrier between calls."""
        return self.bundle is None and len(self.plans) == 1 and self.plans[0].needs_barrier()

    def in_rounds(self) -> "Subject":
        """With Plans that keep to the round sizes of their scopes when they run."""
        plans = [scope.limit(plan) for plan, scope in self.entries()]
        return dataclasses.replace(self, plans=plans)

    def as_written(self, plan: _core.Plan, verdict: str) -> _core.Plan | None:
        """Another Plan with the same fault, in the user's own terms, if this one is not."""
        if self.program is not None:
            # Merged and staged transfers would blur which line is wrong.
            return self.program.compile_verbatim() if verdict == "wrong-result" else None
        if self.bundle is not None or self.has_own_lines:
            return None
        root = plan.collective.root or 0
        plans, _, _ = _core.read_plans(str(self.path or _TEXT), self.text, root, True)
        in_place = plan.collective.in_place
        return next(p for p in plans if p.collective.in_place == in_place).for_target(plan.target)

    def require_apart(self, outputs: Iterable[Path], others: Iterable[str] = ()) -> None:
        """Refuses outputs that would overwrite the source, or one of the other inputs."""
        require_apart(outputs, filter(None, [self.path, *others]))

    def excerpt(self, file: str, line: int) -> tuple[str, str | None]:
        """The path to show for a line that a Plan names, and its text if that can be trusted."""
        if self.program is not None:
            is_path = self.line is not None and file == self.line[0]
            path = file if is_path else str(self.program.directory / file)
            if self.line is None:
                return path, None
            linecache.checkcache(path)
            return path, linecache.getline(path, line) or None
        # A saved Plan names lines of other files, which may have changed or be someone else's.
        own = self.path or Path(_TEXT)
        if file != own.name:
            return file, None
        return str(own), self._lines[line - 1] if 0 < line <= len(self._lines) else None

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")


def is_library_name(source: Source) -> bool:
    """Whether it names an algorithm, as "allreduce/ring" does, and no file."""
    return isinstance(source, str) and _core.is_library_name(source) and not os.path.lexists(source)


def is_text(source: Source) -> bool:
    """Whether it is the text of a Plan or a Bundle."""
    return isinstance(source, str) and source.lstrip("\ufeff \t\r\n").startswith(("<", "{"))


def takes_settings(source: Source) -> bool:
    """Whether it names a Python file."""
    is_path = isinstance(source, str | os.PathLike)
    return is_path and re.search(r"\.py(:[^/:]*)?\Z", str(source), re.IGNORECASE) is not None


def as_sources(sources: Source | Iterable[Source]) -> list[Source]:
    return [sources] if isinstance(sources, HCCLANG | str | os.PathLike) else [*sources]


def require_takers(sources: Iterable[Source], settings: Mapping[str, object] | None) -> None:
    """Refuses settings that none of the sources could take."""
    if settings and not any(map(takes_settings, sources)):
        raise UsageError("settings are only for a Python file with a function that takes them")


def root_for(source: Source, root: int | None, sources: Iterable[Source]) -> int | None:
    """Among several sources, the root is not for library algorithms without one, unless all are."""

    def lacks_root(one: Source) -> bool:
        return is_library_name(one) and not _core.is_rooted(str(one).partition("/")[0])

    return None if lacks_root(source) and not all(map(lacks_root, sources)) else root


def load(
    source: Source,
    *,
    target: str | None = None,
    topology: Cluster | None = None,
    ranks: int | None = None,
    root: int | None = None,
    in_place: bool | None = None,
    settings: Mapping[str, object] | None = None,
    call: tuple[int | None, str, str] = (None, "fp32", "sum"),
    retarget: bool = True,
) -> Subject:
    """Loads and compiles. What the options say is passed to a function that asks, and must hold.

    `call` has the bytes, the type and the operator that the library's selectors go by.
    Without `retarget`, a saved Plan keeps its own target. Of a Bundle, the options pick entries.
    """
    cluster = None if topology is None else cluster_of(topology, ranks)
    require_engine(cluster, target)
    ranks = ranks if cluster is None else cluster.ranks
    require_in_range(ranks=ranks, root=root)
    given = {"ranks": ranks, "root": root, "in_place": in_place, "topology": cluster}
    options = {key: value for key, value in given.items() if value is not None}
    inner = None if cluster is None else cluster._inner
    target_name = target or "generic"
    doubts = [] if cluster is None else cluster.warnings

    program, path = _find_program(source, options, settings or {})
    if program is not None:
        with doing("compiling"):
            plan = program._program.compile(target_name, inner)
        subject = Subject([plan], program._program, program._line, inner, path, warnings=doubts)
    elif is_library_name(source):
        if ranks is None:
            raise UsageError(f"{source} needs --ranks N or --topology TOPOLOGY")
        name, is_selected, _ = _core.library_entry(str(source))
        require_rooted(name.partition("/")[0], root)
        with doing("compiling"):
            built = _core.build_algorithm(name, ranks, root or 0, bool(in_place), inner, call)
            plan = built.compile(target_name, inner)
        subject = Subject([plan], built, None, inner, is_selected=is_selected, warnings=doubts)
    else:
        if path and not os.path.lexists(path) and (kind := _core.collective_name(str(source))):
            raise UsageError(f"{source} is a collective; pick one of `hcclang list {kind}`")
        if path and path.is_dir():
            raise UsageError(
                f"{path}: not a regular file; `hcclang emulate {path}` proves and times an "
                "operator's project, and its -o FILE saves a Plan for the other verbs"
            )
        target, name = target if retarget else None, str(path or _TEXT)
        with doing(f"reading {name}"):
            text = str(source) if path is None else read_text(path)
            if bundle := _core.Bundle.read(name, text):
                return _from_bundle(bundle, path, target, inner, ranks, root, in_place)
            plans, remarks, faults = _core.read_plans(name, text, root or 0, False)
        plans = [plan.for_target(target) if target else plan for plan in plans]
        plans = [plan for plan in plans if plan.collective.in_place == in_place] or plans
        remarks["warnings"] += doubts
        subject = Subject(plans, None, None, inner, path, text, faults=faults, **remarks)

    options.pop("topology", None)
    for plan, (key, value) in itertools.product(subject.plans, options.items()):
        if getattr(plan.collective, key) == value:
            continue
        said = f"{path}: " * bool(path) + f"{plan.name!r} is {plan.collective}"
        if cluster is not None and key == "ranks":
            raise UsageError(f"{said}, but {cluster.name} has {counted(cluster.ranks, 'rank')}")
        advice = "add --in-place" if value is False else "leave that out"
        hint = f"; {advice}, or give build() a parameter `{key}`" if program else ""
        raise MismatchError(f"{said}, but {key}={value}{hint}")
    return subject


def _from_bundle(
    bundle: _core.Bundle,
    path: Path | None,
    target: str | None,
    topology: _core.Topology | None,
    ranks: int | None,
    root: int | None,
    in_place: bool | None,
) -> Subject:
    entries = bundle.matching(ranks, root, in_place, topology)
    if not entries:
        asked = {"ranks": ranks, "root": root, "in_place": in_place}
        words = [f"{key}={value}" for key, value in asked.items() if value is not None]
        words += [f"topology {topology.name}"] if topology else []
        held = dict.fromkeys(f"{plan.collective}; {scope}" for plan, scope in bundle.matching())
        raise UsageError(
            f"{path or _TEXT}: no Plan of the Bundle serves {', '.join(words)}; it has:\n  "
            + "\n  ".join([*held][:_LISTED] + ["..."] * (len(held) > _LISTED))
        )
    plans = [plan.for_target(target) if target else plan for plan, _ in entries]
    scopes = [scope for _, scope in entries]
    doubts = bundle.warnings + (topology.warnings if topology else [])
    if topology and (other := next((one for one in scopes if not one.is_for(topology)), None)):
        doubts.append(
            f"{path or _TEXT} was made for {with_down(other.cluster or '', other.down)}, "
            f"and not for {with_down(topology.name, topology.links_down)}"
        )
    return Subject(
        plans, None, None, topology, path, warnings=doubts, bundle=bundle.name, scopes=scopes
    )


def load_roots(load_one: Callable[[int | None], Subject], root: int | None) -> list[Subject]:
    """A Subject for each root, if none is asked for and the source can be built for any."""
    first = load_one(root)
    if root is not None or first.program is None or first.plans[0].collective.root is None:
        return [first]
    collective = first.plans[0].collective
    transfers, waits, _, _ = first.plans[0].measure()
    subjects = []
    for other in range(collective.ranks):
        try:
            subjects.append(first if other == collective.root else load_one(other))
        except MismatchError:
            return [first]
        if len(subjects) > 1 and (transfers + 2 * waits) * collective.ranks > _STEPS_OF_ALL_ROOTS:
            raise UsageError(
                f"the Plans for all {collective.ranks} roots would have more than "
                f"{_STEPS_OF_ALL_ROOTS:,} steps; pick one with --root"
            )
    return subjects


def _find_program(
    source: Source, options: Mapping[str, object], settings: Mapping[str, object]
) -> tuple[HCCLANG | None, Path | None]:
    """The program, unless the source is a Plan; and the file, unless it is an object or text."""
    if not isinstance(source, HCCLANG | str | os.PathLike):
        raise TypeError(f"expected a program, a path or the text of a Plan, not {source!r}")
    program, path = None, None
    if isinstance(source, HCCLANG):
        program = source
    elif not is_text(source):
        name, colon, function = os.fspath(source).rpartition(":")
        if colon and name.lower().endswith(".py"):
            return load_program(Path(name), function, options, settings), Path(name)
        path = Path(source)
        if path.suffix.lower() == ".py":
            return load_program(path, None, options, settings), path
    require_takers([], settings)
    return program, path
