"""What `synthesize` and `tune` return."""

from dataclasses import dataclass, field
from typing import Literal

from hcclang import _core
from hcclang._results.base import Result
from hcclang._results.prediction import HcclBasis


@dataclass(frozen=True, kw_only=True)
class SampleTime:
    """The predicted times for one sample of counts."""

    #: The largest input or output of any rank.
    bytes: int
    time_us: float
    bound_us: float
    hccl_us: float | None


@dataclass(frozen=True, kw_only=True)
class Synthesis(Result):
    """What a search found. Times are predicted."""

    _UNLISTED = ("_plan",)

    verdict: Literal["ok"] = "ok"
    name: str
    collective: str
    topology: str
    down: tuple[str, ...]
    #: Its slow links and late ranks, and its routing unless that is the default.
    conditions: tuple[str, ...]
    ranks: int
    target: str
    #: The size that was asked for, and the bytes of a rank's larger buffer once that is rounded up.
    size: int
    bytes: int
    time_us: float
    #: Nine measurements in ten should fall between these two times.
    range_us: tuple[float, float]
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
    hccl_basis: HcclBasis | None = None
    #: With counts: each sample's times. The times above are then their means.
    samples: tuple[SampleTime, ...] = ()
    seed: int
    candidates: int
    search_seconds: float
    #: False if the budget or Ctrl-C cut the search short. Only a complete one is repeatable.
    complete: bool
    warnings: tuple[str, ...]
    #: All of it, as the command prints it.
    text: str = field(repr=False)
    _plan: _core.Plan = field(repr=False, compare=False)

    def to_xml(self) -> str:
        """The Plan as text, which every verb takes as a source."""
        return self._plan.text(as_json=False)

    def to_json(self) -> str:
        """The same in JSON."""
        return self._plan.text(as_json=True)


@dataclass(frozen=True, kw_only=True)
class TunedEntry:
    """One Plan of the Bundle."""

    topology: str
    down: tuple[str, ...]
    root: int | None
    name: str
    #: What its Plan is compiled for.
    target: str = ""
    origin: Literal["source", "library", "synthesis"]
    #: The size for which synthesis found it.
    synthesized_for: int | None
    #: The bytes of a rank's larger buffer that it serves, both ends included.
    min_bytes: int
    max_bytes: int | None
    round_bytes: int | None


@dataclass(frozen=True, kw_only=True)
class TunedSize:
    """The times at one size."""

    topology: str
    down: tuple[str, ...]
    #: Its slow links and late ranks, and its routing unless that is the default.
    conditions: tuple[str, ...]
    root: int | None
    size: int
    #: An index into the entries, and that entry's time.
    entry: int
    time_us: float
    #: If the entry had to be batch-invariant: the least time of any candidate.
    unrestricted_us: float | None = None
    #: Its 90% range, and whether it is faster than HCCL's choice over that range. Like the
    #: bound, they are None if times are measured.
    range_us: tuple[float, float] | None
    is_gain_sure: bool | None
    bound_us: float | None
    #: What HCCL's selector picks, and its time, unless that cannot run.
    hccl: str | None
    hccl_us: float | None
    hccl_basis: HcclBasis | None = None
    #: The time of each of the user's sources that was not left out.
    sources_us: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class RuledSize:
    """What HCCL runs at one size, with the rules for its tuner plugin and without."""

    topology: str
    size: int
    #: What the rule for this size says, what HCCL then runs, and its predicted time.
    rule: str | None
    algorithm: str
    time_us: float
    #: What HCCL runs by default, and its time, unless that fails.
    hccl: str | None
    hccl_us: float | None


@dataclass(frozen=True, kw_only=True)
class Tuning(Result):
    """What won where."""

    verdict: Literal["ok"] = "ok"
    collective: str
    target: str
    #: What some of the Plans may be compiled for instead.
    other_targets: tuple[str, ...] = ()
    #: Whether times were measured on this host's CPU runtime. Otherwise they are predicted.
    measured: bool
    entries: tuple[TunedEntry, ...]
    results: tuple[TunedSize, ...]
    #: Empty unless rules were written.
    rules: tuple[RuledSize, ...] = ()
    #: Whether one tree, on one engine, reduces every element at every size. None if nothing is
    #: reduced, or if there are too many ranks to tell.
    batch_invariant: bool | None = None
    candidates: int
    seed: int
    search_seconds: float
    #: False if the budget or Ctrl-C cut the sweep short.
    complete: bool
    warnings: tuple[str, ...]
    #: All of it, as the command prints it.
    text: str = field(repr=False)
