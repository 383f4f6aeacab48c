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

_NAME = "hcclang.json"
_FORMAT = "hcclang-project"
_HEADER = "include/custom.h"
_MARK = "// hcclang.json entry: "
_OPTIONS: dict[str, Callable[[Any], object]] = {
    "topo_file": str,
    "down": lambda links: links if isinstance(links, str) else [*map(str, links)],
    "figures": dict,
    "pod": lambda pod: str(pod).lower() in ("true", "1"),
}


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
        try:
            return Topology.load(file if file.is_file() else self.topology, **options)
        except UsageError as error:
            raise UsageError(
                f"{project}, made for {self.place}: {error}; give --topology"
            ) from None


def manifest(
    project: Path,
    target: str,
    entries: list[tuple[_core.Plan, _core.Scope]],
    cluster: Topology | None,
) -> tuple[str, str]:
    """The file's name and text."""
    keys = {"format": _FORMAT, "version": 1, "note": _core.STAMP}
    keys |= {"target": target, "entries": _served(project, entries, cluster)}
    return _NAME, json.dumps(keys, indent=2) + "\n"


def with_manifest(
    files: list[tuple[str, str]],
    project: Path,
    entries: list[tuple[_core.Plan, _core.Scope]],
    cluster: Topology | None,
) -> list[tuple[str, str]]:
    """A template's files, whose header then ends with the entries."""
    lines = dict.fromkeys(_MARK + json.dumps(one) for one in _served(project, entries, cluster))
    ending = "\n".join(["", "// clang-format off", *lines, "// clang-format on", ""])
    return [(name, text + ending * (name == _HEADER)) for name, text in files]


def _served(
    project: Path, entries: list[tuple[_core.Plan, _core.Scope]], cluster: Topology | None
) -> list[dict[str, Any]]:
    """`cluster` stands for all that the entries name."""
    given = {} if cluster is None else cluster._options.copy()
    for key in given.keys() & {"topology", "topo_file"}:
        if isinstance(given[key], Path):
            given[key] = os.path.relpath(given[key].resolve(), project.resolve())
    return [
        {
            "collective": plan.collective.name,
            "ranks": plan.collective.ranks,
            "topology": scope.cluster,
            "root": plan.collective.root,
        }
        | (given or ({"down": scope.down} if scope.down else {}))
        for plan, scope in entries
    ]


def generated_for(project: Path) -> list[Entry]:
    """What the project's `hcclang.json` lists or, without one, its header."""
    path = project / (_NAME if (project / _NAME).is_file() else _HEADER)
    if not path.is_file():
        return []
    try:
        keys = json.loads(read_text(path)) if path.name == _NAME else _comments(path)
        if str(keys.get("format", _FORMAT)).lower() != _FORMAT:
            raise UsageError(f"{path}: this is {keys['format']!r}, and not {_FORMAT}")
        if str(keys["version"]) != "1":
            raise UsageError(
                f"{path}: version {keys['version']} is unknown, and this HCCLang reads only 1"
            )
        return [
            Entry(
                _core.Case.kind_named(entry["collective"]),
                int(entry["ranks"]),
                entry.get("topology") and str(entry["topology"]),
                None if entry.get("root") is None else int(entry["root"]),
                {key: read(entry[key]) for key, read in _OPTIONS.items() if entry.get(key)},
            )
            for entry in keys["entries"]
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


def _comments(header: Path) -> dict[str, Any]:
    """A header that a person wrote may be in any encoding."""
    try:
        lines = header.read_text(encoding="utf-8", errors="replace").splitlines()
    except OSError as error:
        raise UsageError(f"{header}: {error.strerror}") from None
    marked = (line.removeprefix(_MARK) for line in lines if line.startswith(_MARK))
    return {"version": 1, "entries": [*map(json.loads, marked)]}
