"""`hcclang.json`: the calls that a generated project was made for, which `emulate` makes.

A template takes no further file, so there the same entries are comments in `include/custom.h`.
"""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._files import read_text
from hcclang._topology import Topology, with_down

#: The entries as they are written, but with each file as a Path.
Served = list[dict[str, Any]]

_NAME = "hcclang.json"
_FORMAT = "hcclang-project"
_HEADER = "include/custom.h"
_MARK = "// hcclang.json entry: "
_OPTIONS: dict[str, Callable[[Any], object]] = {
    "topo_file": str,
    "chip": str,
    "down": lambda links: links if isinstance(links, str) else [*map(str, links)],
    "figures": dict,
    "pod": lambda pod: str(pod).lower() in ("true", "1"),
}
_FILE_KEYS = ("format", "version", "note", "target", "entries")
_ENTRY_KEYS = ("collective", "ranks", "topology", "root", *_OPTIONS)


def _members(found: dict[str, Any], known: tuple[str, ...], place: str) -> dict[str, Any]:
    """The known keys of an object, in any letter case. One that is nearly known is an error."""
    members: dict[str, Any] = {}
    for key, value in found.items():
        name = key.lower().replace("-", "_")
        if name not in known:
            if meant := _core.near_miss(key, known):
                raise ValueError(f'{place}{key} is no known key; did you mean "{meant}"?')
        elif name in members and members[name] != value:
            raise ValueError(f"{place}{name} is given twice")
        else:
            members[name] = value
    return members


def _kind(name: str) -> str:
    try:
        return _core.Case.kind_named(name)
    except UsageError:
        # A collective of the user's own is listed by its name.
        return "custom"


@dataclass(frozen=True)
class Entry:
    """A call that a generated project was made for."""

    collective: str
    ranks: int
    topology: str | None
    root: int | None
    #: The keywords of `Topology.load`. Files are named from the project's folder.
    options: dict[str, Any]

    @property
    def place(self) -> str:
        """Its cluster, in words."""
        down = self.options.get("down", ())
        name = self.topology or f"any {self.ranks} ranks"
        return with_down(name, [down] if isinstance(down, str) else down)

    def cluster(self, project: Path) -> Topology | None:
        """The one that it names, if any."""
        if self.topology is None:
            return None
        file = project / self.topology
        options = self.options | {
            key: project / self.options[key] for key in self.options.keys() & {"topo_file"}
        }
        # Path.is_file() raises for a name that is too long.
        is_file = os.path.isfile(file)  # noqa: PTH113
        try:
            return Topology.load(file if is_file else self.topology, **options)
        except UsageError as error:
            raise UsageError(
                f"{project}, made for {self.place}: {error}; give --topology"
            ) from None


def served(
    entries: list[tuple[_core.Plan, _core.Scope]], cluster: Topology | None, source: Path | None
) -> Served:
    """`cluster` stands for all that the entries name. Otherwise `source` is their Bundle's file."""
    return [
        {
            "collective": plan.collective.name,
            "ranks": plan.collective.ranks,
            "topology": scope.cluster,
            "root": plan.collective.root,
        }
        | (_options_of(scope, source) if cluster is None else cluster._options)
        for plan, scope in entries
    ]


def cluster_of_scope(scope: _core.Scope, ranks: int, source: Path | None) -> Topology | None:
    """The cluster that the Bundle in `source` names, if that can be found."""
    if scope.cluster is None:
        return None
    options = _options_of(scope, source)
    try:
        cluster = Topology.load(options.pop("topology", scope.cluster), **options)
    except UsageError:
        return None
    return cluster if cluster.ranks == ranks else None


def _options_of(scope: _core.Scope, source: Path | None) -> dict[str, Any]:
    """A Bundle names a file as its maker did, so it is sought here, and then beside the Bundle."""
    options: dict[str, Any] = {"down": scope.down} if scope.down else {}
    name, beside = Path(scope.cluster or ""), source.parent if source else Path()
    for table in (name, beside / name, beside / name.name):
        if os.path.isfile(table):  # noqa: PTH113 (a name may be too long for a file)
            unit = scope.topo_file and {"topo_file": table.resolve().parent / scope.topo_file}
            chip = {} if scope.chip in (None, "other") else {"chip": scope.chip}
            return {"topology": table} | (unit or {}) | chip | options
    return options


def manifest(project: Path, target: str, calls: Served) -> tuple[str, str]:
    """The file's name and text."""
    keys = {"format": _FORMAT, "version": 1, "note": _core.STAMP}
    keys |= {"target": target, "entries": _seen_from(project, calls)}
    return _NAME, json.dumps(keys, indent=2) + "\n"


def with_manifest(
    files: list[tuple[str, str]], project: Path, calls: Served
) -> list[tuple[str, str]]:
    """A template's files, whose header then ends with the entries."""
    lines = dict.fromkeys(_MARK + json.dumps(one) for one in _seen_from(project, calls))
    ending = "\n".join(["", "// clang-format off", *lines, "// clang-format on", ""])
    return [(name, text + ending * (name == _HEADER)) for name, text in files]


def _seen_from(project: Path, calls: Served) -> Served:
    def relative(value: object) -> object:
        is_path = isinstance(value, Path)
        return (
            os.path.relpath(os.path.realpath(str(value)), project.resolve()) if is_path else value
        )

    return [{key: relative(value) for key, value in call.items()} for call in calls]


def generated_for(project: Path) -> list[Entry]:
    """What the project's header lists, as that is then the newer, or else its `hcclang.json`."""
    marked = _marked_lines(project / _HEADER)
    path = project / (_HEADER if marked else _NAME)
    if not path.is_file():
        return []
    try:
        listed: dict[str, Any] = {"version": 1, "entries": [*map(json.loads, marked)]}
        keys = listed if marked else _members(json.loads(read_text(path)), _FILE_KEYS, "")
        if str(keys.get("format", _FORMAT)).lower() != _FORMAT:
            raise UsageError(f"{path}: this is {keys['format']!r}, and not {_FORMAT}")
        if str(keys["version"]) not in ("1", "1.0"):
            raise UsageError(
                f"{path}: version {keys['version']} is unknown, and this HCCLang reads only 1"
            )
        entries = [
            _members(entry, _ENTRY_KEYS, f"entries[{nth}].")
            for nth, entry in enumerate(keys["entries"])
        ]
        return [
            Entry(
                _kind(entry["collective"]),
                int(entry["ranks"]),
                str(entry["topology"]) if entry.get("topology") else None,
                None if entry.get("root") is None else int(entry["root"]),
                {key: read(entry[key]) for key, read in _OPTIONS.items() if entry.get(key)},
            )
            for entry in entries
        ]
    except UsageError:
        raise
    except (
        ValueError,
        TypeError,
        AttributeError,
        KeyError,
        OverflowError,
        RecursionError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"{path}: not as `hcclang generate` wrote it: {cause}") from None


def _marked_lines(header: Path) -> list[str]:
    """A header that a person wrote may be in any encoding."""
    if not header.is_file():
        return []
    try:
        lines = header.read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError as error:
        raise UsageError(f"{header}: {error.strerror}") from None
    return [line.removeprefix(_MARK) for line in lines if line.startswith(_MARK)]
