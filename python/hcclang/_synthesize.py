"""The `synthesize` verb."""

from __future__ import annotations

import dataclasses
import os
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from hcclang import _core
from hcclang._comparison import engine_name
from hcclang._engines import (
    choose_target,
    hccl_time_us,
    is_reshaped,
    remarks_on_placement,
    shipped_plan,
    time_us,
)
from hcclang._errors import UsageError
from hcclang._files import plan_writer, require_apart, writable, write_text
from hcclang._options import (
    FULL_MESH,
    ONE_SIZE,
    TIMED_TARGET,
    TOPOLOGY,
    add_cluster_options,
    add_options,
    require_in_range,
    require_rooted,
)
from hcclang._predict import TIMELINE_TRANSFERS
from hcclang._progress import doing, status_line
from hcclang._result import Result
from hcclang._sizes import Size, one_size, seconds, show_size
from hcclang._topology import Cluster, cluster_of, require_engine, with_down
from hcclang._words import CUT_SHORT, as_warnings, counted

if TYPE_CHECKING:
    from hcclang._options import NewVerb


@dataclass(frozen=True, kw_only=True)
class Synthesis(Result):
    """What a search found. Times are predicted."""

    _UNLISTED = ("_plan",)

    verdict: Literal["ok"] = "ok"
    name: str
    collective: str
    topology: str
    down: tuple[str, ...]
    ranks: int
    target: str
    #: The size that was asked for, and the bytes of a rank's larger buffer once that is rounded up.
    size: int
    bytes: int
    time_us: float
    #: No algorithm is faster than this, because of the cut.
    bound_us: float
    cut: str
    cut_ranks: tuple[int, ...]
    #: How the data is split, and each net layer's share of the bytes that change rank.
    split: str
    layer_shares: dict[int, float]
    transfers: int
    #: Whether all ranks get the same bits in floating point.
    same_bits: bool
    #: What HCCL's selector picks, and its time, unless that cannot run on the cluster.
    hccl: str | None
    hccl_us: float | None
    seed: int
    candidates: int
    search_seconds: float
    #: False if the budget or Ctrl-C cut the search short. Only a complete one is repeatable.
    complete: bool
    warnings: tuple[str, ...]
    _plan: _core.Plan = field(repr=False, compare=False)

    def to_xml(self) -> str:
        """The Plan as text, which every verb takes as a source."""
        return self._plan.to_xml()

    def to_json(self) -> str:
        """The same in JSON."""
        return self._plan.to_json()

    @property
    def text(self) -> str:
        """What the command prints."""
        share = f", {self.bound_us / self.time_us:.1%} of the bound" if self.bound_us else ""
        layers = ", ".join(f"{part:.0%} on layer {n}" for n, part in self.layer_shares.items())
        hccl = f"Its choice {'cannot run here' if self.complete else 'has no time'}."
        if self.hccl_us is not None:
            ratio = f", {self.hccl_us / self.time_us:.2f} times as long" if self.time_us else ""
            hccl = f"{self.hccl} takes {self.hccl_us:,.1f} us on {self.target}{ratio}."
        rows = {
            "bound": f"{self.bound_us:,.1f} us: {self.cut}",
            "split": self.split,
            "plan": f"{counted(self.transfers, 'transfer')} for target {self.target}, proved"
            + (f"; traffic is {layers}." if layers else "."),
            "HCCL": hccl,
            "search": f"{counted(self.candidates, 'candidate')} in {self.search_seconds:.1f} s, "
            f"with seed {self.seed}." + CUT_SHORT * (not self.complete),
        }
        place = with_down(self.topology, self.down)
        head = f"{self.collective} of {show_size(self.size)} on {place}"
        lines = [f"{head}: {self.time_us:,.1f} us predicted for {engine_name(self.target)}{share}"]
        return "\n".join([*self.warnings, *lines, *(f"  {k:<7} {v}" for k, v in rows.items())])


def synthesize(
    collective: str,
    output: str | os.PathLike[str] | None = None,
    *,
    topology: Cluster | None = None,
    size: Size | None = None,
    target: str | None = None,
    ranks: int | None = None,
    root: int | None = None,
    in_place: bool = False,
    dtype: str = "fp32",
    op: str = "sum",
    seed: int = 0,
    budget: float | str | None = None,
    html: str | os.PathLike[str] | None = None,
) -> Synthesis:
    """`hcclang synthesize`: finds a fast algorithm for a cluster and a size, and proves it.

    `output` is a `.xml` or `.json` file for the Plan. `budget` is in seconds, or such as "2m".
    Ctrl-C ends the search with its best so far. `ranks` alone stands for a full mesh of 950s.
    `target` is by default "aicpu" on an Ascend cluster, and "generic" on any other.
    """
    if size is None:
        raise UsageError("give --size, such as 512M")
    kind = _core.Case.kind_named(collective)
    cluster = cluster_of(topology, ranks)
    require_engine(cluster, target)
    target, remarks = choose_target(target, [cluster])
    asked = one_size(size, "; `hcclang tune` takes several")
    require_in_range(root=root, seed=seed)
    require_rooted(kind, root)
    save = None if output is None else plan_writer(output)
    require_apart(writable(output, html), cluster._files)
    options = {"collective": kind, "size": asked, "dtype": dtype, "op": op, "root": root or 0}
    options |= {"in_place": bool(in_place), "target": target, "seed": seed}
    options |= {"budget": None if budget is None else seconds(budget)}

    started = time.monotonic()
    with status_line(), doing("searching") as show:
        found = _core.synthesize(cluster._inner, options, lambda *state: show(_status(*state)))
    plan: _core.Plan = found.pop("plan")
    shipped = plan
    if is_reshaped(target, bool(in_place)):
        remarks += remarks_on_placement(target, True)
        shipped = shipped_plan(plan, cluster)
        found["time_us"] = time_us(shipped, cluster, asked, dtype)
        if found["hccl"] is not None:
            found["hccl_us"] = hccl_time_us(plan, cluster, asked, dtype, op)
    result = Synthesis(
        name=plan.name,
        collective=plan.collective.name,
        topology=cluster.name,
        down=tuple(cluster.down),
        ranks=cluster.ranks,
        target=plan.target,
        size=asked,
        cut_ranks=tuple(found.pop("cut_ranks")),
        layer_shares=dict(found.pop("layers")),
        seed=seed,
        search_seconds=time.monotonic() - started,
        transfers=plan.measure()[0],
        warnings=as_warnings(cluster.warnings + remarks),
        _plan=plan,
        **found,
    )
    if save is not None:
        save(plan)
    if html is not None:
        timeline = result.transfers <= TIMELINE_TRANSFERS
        sizes = [shipped.count_for(asked, dtype)], None, None
        run = shipped.predict(sizes, dtype, cluster._inner, timeline)
        shown = plan.name, result.collective, engine_name(plan.target), run
        write_text(Path(html), _core.draw([(*shown, {})], cluster._inner))
        if not timeline:
            warning = f"warning: {plan.name} has too many transfers for a timeline"
            result = dataclasses.replace(result, warnings=(*result.warnings, warning))
    return result


def _status(family: str, candidates: int, best: float | None, bound: float) -> str:
    found = f", best {best:,.1f} us, {bound / best:.1%} of the bound" if best else ""
    return f"trying {family}: {counted(candidates, 'candidate')}{found}"


def register(verb: NewVerb) -> None:
    """Adds the verb to the command."""
    sub = verb(
        synthesize,
        "Find a fast algorithm for a cluster and a size, and prove it.",
        "allgather --topology 950:4+2 --size 512M -o allgather.xml",
        "COLLECTIVE is allreduce, allgather, reducescatter, all2all, scatter, gather, broadcast\n"
        f"or reduce. Ctrl-C ends the search with its best so far.\n{TOPOLOGY}",
    )
    add = sub.add_argument
    add("collective", metavar="COLLECTIVE")
    add("-o", "--output", metavar="FILE", help="a .xml or .json file for the Plan")
    add_options(sub, "size", "ranks", "topology", size=ONE_SIZE, ranks=FULL_MESH)
    add_options(
        sub,
        "target",
        "root",
        "in_place",
        "dtype",
        "op",
        "seed",
        "budget",
        "html",
        target=TIMED_TARGET,
    )
    add_cluster_options(sub)
