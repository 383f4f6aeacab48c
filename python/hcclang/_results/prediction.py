"""What `predict` returns."""

from dataclasses import dataclass, field
from typing import Literal, TypedDict

from hcclang._results.base import Result
from hcclang._results.proof import Verdict

#: Where a time of HCCL's comes from: the user's measurement, its library's tasks, a model of those,
#: or our own version of its choice, which is only a guess.
HcclBasis = Literal["measured", "recorded", "modelled", "stand-in"]


class TimeSpent(TypedDict):
    """Microseconds, by what they are spent on."""

    launch: float
    latency: float
    wire: float
    local: float


class PathStep(TypedDict):
    """A step of the critical path."""

    rank: int
    queue: int
    kind: str
    peer: int | None
    bytes: int
    start_us: float
    end_us: float
    line: str | None


#: The traffic on a directed link. `busy` is a share of the time.
LinkLoad = TypedDict(
    "LinkLoad", {"from": str, "to": str, "layer": int, "bytes": int, "busy": float}
)


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """The predicted run of one algorithm at one size. Bandwidths are in GB/s."""

    name: str
    #: The same, with the family that a selector picked.
    algorithm: str
    collective: str
    #: The engine that the time is for, or "recording".
    target: str
    #: For HCCL's own choice, what its time is predicted from.
    hccl_basis: HcclBasis | None = None
    #: The size that was asked for, and the bytes of a rank's larger buffer once that is rounded up.
    size: int
    bytes: int
    time_us: float
    #: Nine measurements in ten should fall between these two times.
    range_us: tuple[float, float]
    #: Whether it is surely slower than the fastest of its collective and size.
    is_surely_slower: bool
    #: For HCCL's own choice, its time as the user measured it.
    measured_us: float | None
    #: No algorithm is faster than this, because of the cut.
    bound_us: float
    cut: str
    cut_ranks: tuple[int, ...]
    algbw_gbps: float
    busbw_gbps: float
    rounds: int
    #: The critical path's time by kind.
    spent_us: TimeSpent
    #: Of more than 10,000 steps, only the first and the last 5,000.
    critical_path: list[PathStep] = field(repr=False)
    critical_steps: int = field(repr=False)
    #: Each directed link.
    links: list[LinkLoad] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Tiling:
    """A way to cut a matrix product and a collective."""

    #: Each tile's rows, unless the product's are unknown, and the size of its call.
    rows: tuple[int, ...]
    sizes: tuple[int, ...]
    time_us: float
    #: The serial time over this one.
    gain: float
    limited_by: Literal["product", "collective"]


@dataclass(frozen=True, kw_only=True)
class Overlap:
    """One algorithm at one size, overlapped with a matrix product."""

    name: str
    collective: str
    size: int
    #: When the product runs.
    side: Literal["before", "after"]
    product_us: float
    collective_us: float
    slowdown: float
    #: The sum of the two, and the longer of them.
    serial_us: float
    floor_us: float
    best: Tiling
    #: The tiling that was asked about.
    given: Tiling | None


@dataclass(frozen=True, kw_only=True)
class Comparison(Result):
    """Predictions by size, the fastest first."""

    #: As `check` gives it: "ok", "unproved", or "race" for a recording that needs a barrier.
    verdict: Verdict = "ok"
    #: What could not be judged, by algorithm.
    unproved: tuple[str, ...] = ()
    topology: str
    down: tuple[str, ...]
    #: Its slow links and late ranks, and its routing unless that is the default.
    conditions: tuple[str, ...]
    ranks: int
    results: tuple[Prediction, ...]
    #: With a matrix product: one for each result, by size, the fastest first.
    overlaps: tuple[Overlap, ...] = ()
    warnings: tuple[str, ...]
    #: All of it, as the command prints it.
    text: str = field(repr=False)
