"""`hcclang.json`: the calls that a generated project was made for, which `emulate` makes."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._files import read_text
from hcclang._topology import Topology

_NAME = "hcclang.json"
_FORMAT = "hcclang-project"
_OPTIONS: dict[str, Callable[[Any], object]] = {
    "topo_file": str,
    "down": lambda links: links if isinstance(links, str) else [*map(str, links)],
    "figures": dict,
    "pod": lambda pod: str(pod).lower() in ("true", "1"),
}


def _kind(name: str) -> str:
    try:
        return _core.Case.kind_named(name)
    except UsageError as error:
        # As any other bad value, so that the message gets the file's name.
        raise ValueError(error) from None


@dataclass(frozen=True)
class Entry:
    """A call that a generated project was made for."""

    collective: str
    ranks: int
    topology: str | None
    root: int | None
    #: The keywords of `Topology.load`. Files are named from the project's folder.
    options: dict[str, Any]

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
            raise UsageError(f"{project / _NAME}: {error}; give --topology") from None


def manifest(
    project: Path,
    target: str,
    entries: list[tuple[_core.Plan, _core.Scope]],
    cluster: Topology | None,
) -> tuple[str, str]:
    """The file's name and text. `cluster` stands for all that the entries name."""
    given = {} if cluster is None else cluster._options.copy()
    for key in given.keys() & {"topology", "topo_file"}:
        if isinstance(given[key], Path):
            given[key] = os.path.relpath(given[key].resolve(), project.resolve())
    served = [
        {
            "collective": plan.collective.name,
            "ranks": plan.collective.ranks,
            "topology": scope.cluster,
            "root": plan.collective.root,
        }
        | (given or ({"down": scope.down} if scope.down else {}))
        for plan, scope in entries
    ]
    keys = {"format": _FORMAT, "version": 1, "note": _core.STAMP}
    keys |= {"target": target, "entries": served}
    return _NAME, json.dumps(keys, indent=2) + "\n"


def generated_for(project: Path) -> list[Entry]:
    """What the project's `hcclang.json` lists, if it has one."""
    path = project / _NAME
    if not path.is_file():
        return []
    try:
        keys = json.loads(read_text(path))
        if str(keys.get("format", _FORMAT)).lower() != _FORMAT:
            raise UsageError(f"{path}: this is {keys['format']!r}, and not {_FORMAT}")
        if str(keys["version"]) not in ("1", "1.0"):
            raise UsageError(
                f"{path}: version {keys['version']} is unknown, and this HCCLang reads only 1"
            )
        return [
            Entry(
                _kind(entry["collective"]),
                int(entry["ranks"]),
                str(entry["topology"]) if entry.get("topology") else None,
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
