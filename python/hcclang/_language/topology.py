"""Clusters."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import cast

from hcclang import _core

_Assignments = str | Iterable[str] | Mapping[str, str | float] | Mapping[int, str | float]
_Ranks = str | Iterable[int]


def _member_lists(given: _Ranks | Iterable[_Ranks] | None) -> list[str]:
    """Each group as text. `given` is one group, or several."""
    if given is None:
        return []
    items = [*given] if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if items and all(isinstance(item, Iterable) for item in items):
        groups = cast("list[_Ranks]", items)
        return [it if isinstance(it, str) else ",".join(map(str, it)) for it in groups]
    return [",".join(map(str, items))]


def _items(given: _Assignments | None) -> list[str]:
    if isinstance(given, Mapping):
        return [f"{name}={value}" for name, value in given.items()]
    return [given] if isinstance(given, str) else [*(given or ())]


class Topology:
    """A cluster: its ranks, its links, and the groups that an algorithm gets on it."""

    _inner: _core.Cluster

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
        slow: _Assignments | None = None,
        late: _Assignments | None = None,
        routing: str | None = None,
        alone: bool = False,
        members: _Ranks | Iterable[_Ranks] | None = None,
        layout: str | Mapping[str, int] | None = None,
        group: str | None = None,
    ) -> Topology:
        """A preset such as "950:2x8", a rank table, a root-info file or a cluster file.

        A version 2.0 table needs `topo_file`. `chip` is "a2", "a3" or "950", which no table says.
        `down` takes links out, as in "0-1" or "3@1". `figures` overrides bandwidths and latencies.
        `slow` leaves links a share of their speed, as in "3@1=10%". `late` has ranks enter late, as
        in "5=200us". `routing` is "spray" or "hash". With `alone`, each call finds the AICPU idle.

        With `members`, such as [0, 8, 16, 24] or "0-7", a call runs on those ranks; several lists
        are groups that make it at once. With `layout` and `group`, such as "tp=8,dp=64" and "dp",
        all groups of that kind make it at once. The topology then has the ranks of one group.
        """
        values = [(name, str(value)) for name, value in (figures or {}).items()]
        values += [("alone", "100%")] if alone else []
        chip = None if chip is None else str(chip)
        conditions = (_items(slow), _items(late), routing)
        grid = None if layout is None else ",".join(_items(layout))
        groups = (_member_lists(members), grid, group)
        links = _items(down)
        return wrap(
            _core.Cluster(source, topo_file, chip, links, values, bool(pod), conditions, groups)
        )

    @property
    def name(self) -> str:
        """The preset, or the file's name, followed by its groups in brackets if it has any."""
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
    def members(self) -> list[list[int]]:
        """The groups that make a call, as ranks of the whole cluster. Empty without groups."""
        return self._inner.members

    @property
    def down(self) -> list[str]:
        """The links that are down."""
        return self._inner.down

    @property
    def warnings(self) -> list[str]:
        """What was doubtful in the file, but left the shape clear, and why HCCL would refuse it."""
        return self._inner.warnings

    def groups(self, *types: str, engine: str | None = None) -> list[list[list[int]]]:
        """For each of one to three algorithm types, innermost first, all groups of ranks.

        Raises `UsageError`, which says why, if HCCL's matcher finds none.
        """
        return self._inner.groups(types, engine)

    def __repr__(self) -> str:
        return repr(self._inner)


Cluster = Topology | str | os.PathLike[str]


def wrap(cluster: _core.Cluster) -> Topology:
    topology = Topology.__new__(Topology)
    topology._inner = cluster
    return topology


def as_topology(cluster: Cluster) -> Topology:
    return cluster if isinstance(cluster, Topology) else Topology.load(cluster)


def unwrap(cluster: Cluster | None) -> _core.Cluster | None:
    return None if cluster is None else as_topology(cluster)._inner
