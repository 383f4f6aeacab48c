"""Clusters."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._files import File, read_text
from hcclang._words import counted


def _text_of(file: File) -> str:
    return read_text(Path(file), _core.MAX_TOPOLOGY_BYTES)


def _read(
    name: str, topo_file: File | None, chip: str | None
) -> tuple[_core.Topology, File | None]:
    """A file's cluster, and the topo file that was given or that the file names."""
    text = _text_of(name)
    named = _core.Topology.topo_file_of(name, text) if topo_file is None else None
    topo_file = named or topo_file
    try:
        unit = None if topo_file is None else (os.fspath(topo_file), _text_of(topo_file))
    except UsageError as error:
        if named is None:
            raise
        raise UsageError(
            f"{name}: topo_file_path: {error}; copy that file from the host, and give it with "
            "--topo-file"
        ) from None
    return _core.Topology.read(name, text, unit, chip), topo_file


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
        chip: str | int | None = None,
        down: str | Iterable[str] | None = None,
        figures: Mapping[str, str | float] | None = None,
        pod: bool = False,
    ) -> Topology:
        """A preset such as "950:2x8", a rank table, a root-info file or a cluster file.

        A version 2.0 table needs `topo_file`. `chip` is "a2", "a3" or "950", which no table says.
        `down` takes links out, as in "0-1" or "3@1". `figures` overrides bandwidths and latencies.
        """
        name, chip = os.fspath(source), None if chip is None else str(chip)
        is_name = isinstance(source, str) and re.fullmatch(r"[\w\s-]+(:.*)?", name)
        if is_preset := is_name and not os.path.lexists(name):
            if topo_file is not None:
                raise UsageError(f"a topo file goes with a version 2.0 rank table, not with {name}")
            inner = _core.Topology.preset(name)
            if chip is not None:
                inner.require_chip(chip)
        else:
            inner, topo_file = _read(name, topo_file, chip)
        chip = None if is_preset or chip is None else inner.chip
        for figure, value in (figures or {}).items():
            inner = inner.with_figure(figure, str(value))
        links = [down] if isinstance(down, str) else list(down or ())
        for link in links:
            inner = inner.down(link)
        topology = cls.__new__(cls)
        topology._inner = inner.with_pod() if pod else inner
        topology._variables = {
            "HCCLANG_TOPOLOGY": name if is_preset else str(Path(name).absolute()),
            "HCCLANG_TOPO_FILE": "" if topo_file is None else str(Path(topo_file).absolute()),
            "HCCLANG_CHIP": chip or "",
            "HCCLANG_FIGURES": ",".join(f"{key}={x}" for key, x in (figures or {}).items()),
            "HCCLANG_DOWN": ",".join(links),
            "HCCLANG_POD": str(int(pod)),
        }
        options = {
            "topology": name if is_preset else Path(name).absolute(),
            "topo_file": topo_file and Path(topo_file).absolute(),
            "chip": chip,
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
    def chip(self) -> str:
        """One of "a2", "a3", "950", "910" and "other"."""
        return self._inner.chip

    @property
    def ranks(self) -> int:
        """How many ranks there are."""
        return self._inner.ranks

    @property
    def servers(self) -> list[list[int]]:
        """Each server's ranks."""
        return self._inner.servers

    @property
    def down(self) -> list[str]:
        """The links that are down."""
        return self._inner.links_down

    @property
    def warnings(self) -> list[str]:
        """What was doubtful in the file, but left the shape clear, and why HCCL would refuse it."""
        return self._inner.warnings

    def groups(self, *types: str, engine: str | None = None) -> list[list[list[int]]]:
        """For each of one to three algorithm types, innermost first, all groups of ranks.

        Raises `UsageError`, which says why, if HCCL's matcher finds none.
        """
        try:
            return self._inner.groups(types, engine)
        except UsageError as error:
            raise UsageError(f"{error} (the cluster is {self.name})") from None

    def __repr__(self) -> str:
        return f"<Topology {with_down(repr(self.name), self.down)}: {counted(self.ranks, 'rank')}>"


Cluster = Topology | str | os.PathLike[str]


def with_down(name: str, down: Sequence[str]) -> str:
    """`950:8`, or `950:8 with 2-3, 4@1 down`."""
    return f"{name} with {', '.join(down)} down" if down else name


def from_variables(ranks: int | None) -> Topology | None:
    """The cluster that the emulated toolkit's variables describe, if any is set."""
    keys = ("TOPOLOGY", "TOPO_FILE", "CHIP", "DOWN", "FIGURES", "POD")
    given = [os.getenv(f"HCCLANG_{key}") for key in keys]
    name, topo_file, chip, down, figures, pod = given
    if not any(given):
        return None
    pairs = [figure.partition("=")[::2] for figure in figures.split(",")] if figures else []
    try:
        cluster = Topology.load(
            name or f"950:{ranks or 8}",
            topo_file=topo_file or None,
            chip=chip or None,
            down=down or None,
            figures=dict(pairs),
            pod=pod == "1",
        )
        return cluster_of(cluster, ranks)
    except UsageError as error:
        names = ", ".join(f"HCCLANG_{key}" for key, x in zip(keys, given, strict=True) if x)
        raise UsageError(f"{names}: {error}") from None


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


def has_engine(cluster: Topology, target: str) -> bool:
    """Whether the cluster's chips can run what is compiled for a target."""
    engines = {"aicpu": cluster._inner.has_aicpu_channels, "ccu": cluster._inner.has_ccu}
    return engines.get(target, True)


def require_engine(cluster: Topology | None, target: str | None) -> None:
    """Refuses a target that the cluster's chips do not have."""
    if cluster is None or target is None or has_engine(cluster, target.lower()):
        return
    lacks = "AICPU channels" if target.lower() == "aicpu" else "CCU, which only the 950 has"
    other = "aicpu" if has_engine(cluster, "aicpu") else "generic, which has no operator"
    raise UsageError(f"{cluster.name} has no {lacks}; use target {other}")


def for_scope(cluster: Topology | None) -> tuple[_core.Topology | None, str | None]:
    """What a Bundle keeps: the cluster, and its topo file as seen from its rank table."""
    if cluster is None or "topo_file" not in cluster._options:
        return unwrap(cluster), None
    folder = cluster._options["topology"].resolve().parent
    return cluster._inner, os.path.relpath(cluster._options["topo_file"].resolve(), folder)


def unwrap(cluster: Cluster | None) -> _core.Topology | None:
    return None if cluster is None else as_topology(cluster)._inner
