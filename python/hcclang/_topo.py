"""The `topo` verb."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from hcclang._options import TOPOLOGY, NewVerb, add_cluster_options, add_options, require_in_range
from hcclang._result import Result
from hcclang._topology import Cluster, as_topology
from hcclang._words import as_warnings


@dataclass(frozen=True, kw_only=True)
class TopologyView(Result):
    """A cluster as one rank sees it.

    It is false if HCCL would refuse the table, there is no match, or an attribute rejects.
    """

    topology: str
    chip: str
    ranks: int
    servers: list[list[int]]
    #: For each net layer, the sizes of its groups; and each one's number.
    layers: list[list[int]]
    net_layers: list[int]
    #: How a server's ranks are joined.
    level0_shape: str
    down: list[str]
    pod: bool
    #: Each with name, value, unit and source.
    figures: list[dict[str, Any]] = field(repr=False)
    rank: int
    #: The rank's physical levels, innermost first.
    levels: list[dict[str, Any]]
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


def topo(
    topology: Cluster,
    *,
    match: str | None = None,
    rank: int = 0,
    engine: str | None = None,
    attributes: Mapping[str, object] | None = None,
    dtype: str | None = None,
    op: str | None = None,
    in_place: bool = False,
) -> TopologyView:
    """`hcclang topo`: a rank's levels and, with `match`, its groups.

    `match` is one to three algorithm types, as in "mesh,nhr", or "concurrent". Given `attributes`
    or a call, it also says whether HCCL would let an algorithm with them serve that call here.
    """
    require_in_range(rank=rank)
    cluster = as_topology(topology)._inner
    as_json, text = cluster.describe(rank, match, engine)
    found, rejection = json.loads(as_json), None
    if attributes is not None or dtype or op or in_place:
        given = [(name, _listed(value)) for name, value in (attributes or {}).items()]
        rejection = cluster.rejection(given, dtype or "fp32", op or "sum", bool(in_place))
        verdict = "{} rejects it: {}".format(*rejection) if rejection else "all admit it"
        text += f"\n\nthe algorithm's attributes: {verdict}"
    found["rejected_by"] = rejection[0] if rejection else None
    found |= {"warnings": as_warnings(found["warnings"]), "text": text}
    return TopologyView(**{one.name: found[one.name] for one in fields(TopologyView)})


def _listed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple | set) else str(value)


def register(verb: NewVerb) -> None:
    """Adds the verb to the command."""
    sub = verb(
        topo,
        "Show a cluster's levels, an algorithm's groups, and whether HCCL would accept a table.",
        "950:8+4 --match mesh,nhr --rank 5",
        TOPOLOGY,
    )
    add = sub.add_argument
    add("topology", metavar="TOPOLOGY")
    add("--match", metavar="TYPES", help="such as mesh,nhr; or concurrent")
    add("--rank", type=int, metavar="R", help="whose view to show; by default 0")
    add("--engine", metavar="E", help="such as aicpu_ts, ccu_sched, aiv or hostcpu")
    add_options(sub, attribute="one of HCCL's for the algorithm, such as level_counts=1-2")
    add_options(sub, "dtype", "op", "in_place")
    add_cluster_options(sub)
