"""Clusters, and the `topo` verb."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._files import read_text


class Topology:
    """A cluster: its ranks, its links, and the groups that an algorithm gets on it."""

    __module__ = "hcclang"
    _inner: _core.Topology
    #: The environment variables from which the emulated toolkit makes the same cluster.
    _variables: dict[str, str]

    def __init__(self, *_: object) -> None:
        raise TypeError('make a topology with Topology.load("950:2x8")')

    @classmethod
    def load(
        cls,
        source: str | os.PathLike[str],
        *,
        topo_file: str | os.PathLike[str] | None = None,
        down: str | Iterable[str] = (),
        figures: Mapping[str, str | float] | None = None,
        pod: bool = False,
    ) -> Topology:
        """A preset such as "950:2x8", a rank table (2.0 needs `topo_file`) or a cluster file.

        `down` takes links out, as in "0-1" or "3@1". `figures` overrides bandwidths and latencies.
        """
        name = os.fspath(source)
        is_name = isinstance(source, str) and re.fullmatch(r"[\w\s-]+(:.*)?", name)
        if is_preset := is_name and not os.path.lexists(name):
            if topo_file is not None:
                raise UsageError(f"a topo file goes with a version 2.0 rank table, not with {name}")
            inner = _core.Topology.preset(name)
        else:
            unit = None if topo_file is None else (os.fspath(topo_file), read_text(Path(topo_file)))
            inner = _core.Topology.read(name, read_text(Path(name)), unit)
        for figure, value in (figures or {}).items():
            inner = inner.with_figure(figure, str(value))
        links = [down] if isinstance(down, str) else list(down)
        for link in links:
            inner = inner.down(link)
        topology = cls.__new__(cls)
        topology._inner = inner.with_pod() if pod else inner
        topology._variables = {
            "HCCLANG_TOPOLOGY": name if is_preset else str(Path(name).absolute()),
            "HCCLANG_TOPO_FILE": "" if topo_file is None else str(Path(topo_file).absolute()),
            "HCCLANG_FIGURES": ",".join(f"{key}={x}" for key, x in (figures or {}).items()),
            "HCCLANG_DOWN": ",".join(links),
            "HCCLANG_POD": str(int(pod)),
        }
        return topology

    @property
    def name(self) -> str:
        """The preset, or the file's name."""
        return self._inner.name

    @property
    def ranks(self) -> int:
        """How many ranks there are."""
        return self._inner.ranks

    @property
    def servers(self) -> list[list[int]]:
        """Each server's ranks."""
        return self._inner.servers

    @property
    def warnings(self) -> list[str]:
        """What was doubtful in the file, but left the shape clear."""
        return self._inner.warnings

    def groups(self, *types: str, engine: str | None = None) -> list[list[list[int]]]:
        """For each of one to three algorithm types, innermost first, all groups of ranks.

        Raises `UsageError`, which says why, if HCCL's matcher finds none.
        """
        return self._inner.groups(types, engine)

    def __repr__(self) -> str:
        return f"<Topology {self.name!r}: {self.ranks} ranks>"


Cluster = Topology | str | os.PathLike[str]


def as_topology(cluster: Cluster) -> Topology:
    return cluster if isinstance(cluster, Topology) else Topology.load(cluster)


def require_engine(cluster: Topology | None, target: str | None) -> None:
    """Refuses a target that the cluster's chips do not have."""
    if cluster is not None and (target or "").lower() == "ccu" and not cluster._inner.has_ccu:
        raise UsageError(f"{cluster.name} has no CCU, which only the 950 has; use target aicpu")


def unwrap(cluster: Cluster | None) -> _core.Topology | None:
    return None if cluster is None else as_topology(cluster)._inner


@dataclass(frozen=True, kw_only=True)
class Description:
    """A cluster as one rank sees it. It is false if a match was asked for and there is none."""

    ranks: int
    #: For each net layer, the sizes of its groups.
    layers: list[list[int]]
    #: The rank's physical levels, innermost first.
    levels: list[dict[str, Any]]
    #: For each algorithm level, the rank's group.
    groups: list[list[int]]
    #: None if no match was asked for.
    matched: bool | None
    #: All that `--json` prints.
    details: dict[str, Any] = field(repr=False)
    text: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.matched is not False

    def __str__(self) -> str:
        return self.text


def topo(
    topology: Cluster,
    *,
    match: str | None = None,
    rank: int = 0,
    engine: str | None = None,
) -> Description:
    """`hcclang topo`: a rank's levels and, with `match`, its groups.

    `match` is one to three algorithm types, as in "mesh,nhr", or "concurrent".
    """
    if not 0 <= rank < 2**32:
        raise UsageError(f"{rank} is not a rank")
    as_json, text = as_topology(topology)._inner.describe(rank, match, engine)
    details = json.loads(as_json)
    lists = {key: details[key] for key in ("layers", "levels", "groups")}
    return Description(
        ranks=details["ranks"], matched=details["matched"], details=details, text=text, **lists
    )
