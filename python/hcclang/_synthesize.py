"""The `synthesize` verb."""

from __future__ import annotations

import dataclasses
import os
import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._files import require_folder, write_text
from hcclang._options import TOPOLOGY, add_cluster_options
from hcclang._progress import status_line
from hcclang._sizes import Size, parse_sizes, show_size
from hcclang._subject import Subject
from hcclang._topology import Cluster, as_topology, require_engine

if TYPE_CHECKING:
    from hcclang._options import NewVerb

# The transfers that a page shows in a timeline.
_TIMELINE_TRANSFERS = 400_000
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600}
_ENDINGS = {
    "complete": "",
    "budget": " The budget cut the search short, so another run may find another algorithm.",
    "interrupted": " The search was interrupted, and this is its best so far.",
}


@dataclass(frozen=True, kw_only=True)
class Synthesis:
    """What a search found. Times are predicted."""

    __module__ = "hcclang"

    name: str
    collective: str
    topology: str
    ranks: int
    target: str
    #: The size that was asked for, and the bytes of a rank's larger buffer once that is rounded up.
    size: int
    bytes: int
    time_us: float
    #: No algorithm is faster than this, because of the cut.
    bound_us: float
    cut: str
    cut_ranks: list[int]
    #: How the data is split, and each net layer's share of the bytes that change rank.
    split: str
    layers: dict[int, float]
    transfers: int
    #: Whether all ranks get the same bits in floating point.
    same_bits: bool
    #: What HCCL's selector picks, and its time, unless that cannot run on the cluster.
    hccl: str | None
    hccl_us: float | None
    seed: int
    candidates: int
    search_seconds: float
    #: Only a complete search is repeatable.
    ending: Literal["complete", "budget", "interrupted"]
    warnings: tuple[str, ...]
    _plan: _core.Plan = field(repr=False, compare=False)

    def to_xml(self) -> str:
        """The Plan as text, which every verb takes as a source."""
        return self._plan.to_xml()

    def to_json(self) -> str:
        """The same in JSON."""
        return self._plan.to_json()

    @property
    def details(self) -> dict[str, object]:
        """What the command prints with `--json`."""
        return {key: value for key, value in vars(self).items() if key != "_plan"}

    @property
    def text(self) -> str:
        """What the command prints."""
        share = f", {self.bound_us / self.time_us:.1%} of the bound" if self.bound_us else ""
        layers = ", ".join(f"{part:.0%} on layer {layer}" for layer, part in self.layers.items())
        hccl = f"Its choice {'cannot run here' if self.ending == 'complete' else 'has no time'}."
        if self.hccl_us is not None:
            ratio = f", {self.hccl_us / self.time_us:.2f} times as long" if self.time_us else ""
            hccl = f"{self.hccl} takes {self.hccl_us:,.1f} us{ratio}."
        rows = {
            "bound": f"{self.bound_us:,.1f} us: {self.cut}",
            "split": self.split,
            "plan": f"{self.transfers:,} transfers for target {self.target}, proved"
            + (f"; traffic is {layers}." if layers else "."),
            "HCCL": hccl,
            "search": f"{self.candidates} candidates in {self.search_seconds:.1f} s, "
            f"with seed {self.seed}.{_ENDINGS[self.ending]}",
        }
        head = f"{self.collective} of {show_size(self.size)} on {self.topology}"
        lines = [f"{head}: {self.time_us:,.1f} us predicted{share}"]
        return "\n".join([*self.warnings, *lines, *(f"  {k:<7} {v}" for k, v in rows.items())])

    def __str__(self) -> str:
        return self.text


def synthesize(
    collective: str,
    output: str | os.PathLike[str] | None = None,
    *,
    topology: Cluster | None = None,
    size: Size,
    target: str | None = None,
    ranks: int | None = None,
    root: int = 0,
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
    """
    if topology is None and ranks is None:
        raise UsageError("give --topology TOPOLOGY, or --ranks N for a full mesh")
    cluster = as_topology(f"950:{ranks}" if topology is None else topology)
    if ranks not in (None, cluster.ranks):
        raise UsageError(f"{cluster.name} has {cluster.ranks} ranks, but ranks={ranks}")
    require_engine(cluster, target)
    asked, *others = parse_sizes(size)
    if others:
        raise UsageError("an algorithm is found for one size; `hcclang tune` takes several")
    for what, number, limit in [("root", root, 2**32), ("seed", seed, 2**64)]:
        if not 0 <= number < limit:
            raise UsageError(f"{what}={number} is out of range")
    files = [cluster._variables[key] for key in ("HCCLANG_TOPOLOGY", "HCCLANG_TOPO_FILE")]
    _require_writable(output, html, files)
    options = {"collective": collective, "size": asked, "dtype": dtype, "op": op, "root": root}
    options |= {"in_place": bool(in_place), "target": target or "generic", "seed": seed}

    started = time.monotonic()
    options |= {"budget": seconds(budget)}
    with status_line() as show:
        found = _core.synthesize(cluster._inner, options, lambda *state: show(_status(*state)))
    plan: _core.Plan = found.pop("plan")
    result = Synthesis(
        name=plan.name,
        collective=plan.collective.name,
        topology=cluster.name,
        ranks=cluster.ranks,
        target=plan.target,
        size=asked,
        layers=dict(found.pop("layers")),
        seed=seed,
        search_seconds=time.monotonic() - started,
        transfers=plan.measure()[0],
        warnings=tuple(f"warning: {warning}" for warning in cluster.warnings),
        _plan=plan,
        **found,
    )
    if output is not None:
        is_xml = Path(output).suffix.lower() == ".xml"
        write_text(Path(output), result.to_xml() if is_xml else result.to_json())
    if html is not None:
        timeline = result.transfers <= _TIMELINE_TRANSFERS
        sizes = [plan.count_for(asked, dtype)], None, None
        run = plan.predict(sizes, dtype, cluster._inner, timeline)
        write_text(
            Path(html), _core.draw([(plan.name, result.collective, run, {})], cluster._inner)
        )
        if not timeline:
            warning = f"warning: {plan.name} has too many transfers for a timeline"
            result = dataclasses.replace(result, warnings=(*result.warnings, warning))
    return result


def _require_writable(
    output: str | os.PathLike[str] | None, html: str | os.PathLike[str] | None, inputs: list[str]
) -> None:
    """Refuses now what would otherwise be refused after the search."""
    if output is not None and Path(output).suffix.lower() not in (".xml", ".json"):
        raise UsageError(f"{output}: the name must end in .xml or .json, which picks the format")
    paths = [Path(path) for path in (output, html) if path is not None]
    Subject([]).require_apart(paths, inputs)
    if len({os.path.realpath(path) for path in paths}) < len(paths):
        raise UsageError(f"{html}: the Plan and the page need a file each")
    for path in paths:
        require_folder(path)


def seconds(budget: float | str | None) -> float | None:
    """A time as users write it."""
    if budget is None or (not isinstance(budget, str) and budget >= 0):
        return budget
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([a-z]*)", str(budget).strip().lower())
    if match is None or match[2] not in _SECONDS:
        raise UsageError(f"{budget!r} is not a time; write 10, 500ms, 10s or 2m")
    return float(match[1]) * _SECONDS[match[2]]


def _status(family: str, candidates: int, best: float | None, bound: float) -> str:
    found = f", best {best:,.1f} us, {bound / best:.1%} of the bound" if best else ""
    return f"trying {family}: {candidates} candidates{found}"


def register(verb: NewVerb) -> None:
    """Adds the verb to the command."""
    sub = verb(
        synthesize,
        "Find a fast algorithm for a cluster and a size, and prove it.",
        "allgather --topology 950:8+4 --size 512M -o allgather.xml",
        "COLLECTIVE is allreduce, allgather, reducescatter, all2all, scatter, gather, broadcast\n"
        f"or reduce. Ctrl-C ends the search with its best so far.\n{TOPOLOGY}",
    )
    add = sub.add_argument
    add("collective", metavar="COLLECTIVE")
    add("-o", "--output", metavar="FILE", help="a .xml or .json file for the Plan")
    add("--size", required=True, metavar="S", help="the bytes of a rank's larger buffer")
    add("--topology", help="the cluster")
    add("--ranks", type=int, metavar="N", help="without a topology, a full mesh of 950s")
    add("--target", metavar="T", help="generic, aicpu, ccu, cpu or cpu-window")
    add("--root", type=int, metavar="R", help="the root of a rooted collective")
    add("--in-place", action="store_true", help="the in-place form")
    add("--dtype", help="int8 to int64, uint8 to uint64, fp16, bf16, fp32 (the default) or fp64")
    add("--op", help="sum (the default), prod, max or min")
    add("--seed", type=int, metavar="N", help="decides every random choice; by default 0")
    add("--budget", metavar="TIME", help="end the search after this long, such as 10s or 2m")
    add("--html", metavar="FILE", help="write a self-contained page")
    add_cluster_options(sub)
