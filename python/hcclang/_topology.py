"""Clusters."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._files import File, read_text
from hcclang._words import counted


def _text_of(file: File) -> str:
    return read_text(Path(file), _core.MAX_TOPOLOGY_BYTES)


class Topology:
    """A cluster: its ranks, its links, and the groups that an algorithm gets on it."""

    _inner: _core.Topology
    #: The environment variables from which the emulated toolkit makes the same cluster.
    _variables: dict[str, str]
    #: What it was loaded from, and the keywords that were given. Files are absolute Paths.
    _options: dict[str, Any]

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
            unit = None if topo_file is None else (os.fspath(topo_file), _text_of(topo_file))
            inner = _core.Topology.read(name, _text_of(name), unit)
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
        options = {
            "topology": name if is_preset else Path(name).absolute(),
            "topo_file": topo_file and Path(topo_file).absolute(),
            "down": links,
            "figures": {key: str(value) for key, value in (figures or {}).items()},
            "pod": bool(pod),
        }
        topology._options = {key: value for key, value in options.items() if value}
        return topology

    @property
    def _files(self) -> list[str]:
        """Those that it was read from."""
        return [str(option) for option in self._options.values() if isinstance(option, Path)]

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
        return f"<Topology {self.name!r}: {counted(self.ranks, 'rank')}>"


Cluster = Topology | str | os.PathLike[str]


def as_topology(cluster: Cluster) -> Topology:
    return cluster if isinstance(cluster, Topology) else Topology.load(cluster)


def as_clusters(topology: Cluster | Iterable[Cluster] | None) -> list[Topology]:
    if isinstance(topology, Topology | str | os.PathLike):
        return [as_topology(topology)]
    return [as_topology(cluster) for cluster in topology or ()]


def cluster_of(topology: Cluster | None, ranks: int | None) -> Topology:
    """The cluster that is given, which must have those ranks, or else a full mesh of them."""
    if topology is None and ranks is None:
        raise UsageError("give --topology TOPOLOGY, or --ranks N for a full mesh")
    cluster = as_topology(f"950:{ranks}" if topology is None else topology)
    if ranks not in (None, cluster.ranks):
        raise UsageError(f"{cluster.name} has {counted(cluster.ranks, 'rank')}, but ranks={ranks}")
    return cluster


def require_engine(cluster: Topology | None, target: str | None) -> None:
    """Refuses a target that the cluster's chips do not have."""
    if cluster is not None and (target or "").lower() == "ccu" and not cluster._inner.has_ccu:
        raise UsageError(f"{cluster.name} has no CCU, which only the 950 has; use target aicpu")


def unwrap(cluster: Cluster | None) -> _core.Topology | None:
    return None if cluster is None else as_topology(cluster)._inner
