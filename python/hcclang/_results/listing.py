"""What `list` and `topo` return."""

from dataclasses import dataclass, field
from typing import TypedDict

from hcclang._results.base import Result


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    """An algorithm of the library. Its name is a source for every verb."""

    name: str
    collective: str
    summary: str
    #: Whether it needs a topology to find its groups. Without one it runs as a flat family.
    needs_topology: bool


class Figure(TypedDict):
    """A bandwidth or a latency, and where its value comes from."""

    name: str
    value: float
    unit: str
    #: "measured", "fitted", "assumed" or "given", and the standard deviation of its logarithm.
    basis: str
    spread: float
    source: str


class _Ports(TypedDict, total=False):
    ports: list[int]


class Level(_Ports):
    """A physical level, in HCCL's terms. Only a level of a version 2.0 table has `ports`."""

    ranks: list[int]
    view: str
    inst_sizes: list[int]
    net_layer: int
    topo_instance: int | None
    type: str | None
    location: str | None
    protocols: list[str]


@dataclass(frozen=True, kw_only=True)
class TopologyView(Result):
    """A cluster as one rank sees it.

    It is false if HCCL would refuse the table, there is no match, or an attribute rejects.
    """

    topology: str
    chip: str
    ranks: int
    #: The groups that make a call, as ranks of the whole cluster. The rest describes one of them.
    members: list[list[int]]
    servers: list[list[int]]
    #: For each net layer, the sizes of its groups; and each one's number.
    layers: list[list[int]]
    net_layers: list[int]
    #: How a server's ranks are joined.
    level0_shape: str
    down: list[str]
    slow: list[str]
    late: list[str]
    routing: str
    pod: bool
    figures: list[Figure] = field(repr=False)
    rank: int
    #: The rank's physical levels, innermost first.
    levels: list[Level]
    #: None if no match was asked for.
    matched: bool | None
    #: For each algorithm level, the rank's group, and the indices into `levels` that it uses.
    groups: list[list[int]]
    physical: list[list[int]]
    #: Why there is no match, or why there are no levels.
    reason: str | None
    #: The attribute for which HCCL would pass the algorithm over, if any were given.
    rejected_by: str | None
    #: Whether HCCL would accept the rank table. None if it is none, or the files do not settle it.
    hccl_accepts: bool | None
    #: Why HCCL would refuse it.
    refusals: list[str]
    warnings: tuple[str, ...]
    text: str = field(repr=False)

    def __bool__(self) -> bool:
        return False not in (self.hccl_accepts, self.matched) and self.rejected_by is None
