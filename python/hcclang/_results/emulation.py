"""What `emulate` and `sdk` return."""

from dataclasses import dataclass, field
from pathlib import Path

from hcclang._results.base import Result
from hcclang._results.proof import Fault


@dataclass(frozen=True, kw_only=True)
class EmulatedCall:
    """A call that ran to its end, taken alone. It also stands for those that repeat it."""

    #: Which calls of the run, counted from 1.
    calls: tuple[int, ...]
    #: Whether it was proved right. If not, it is here for its time.
    proved: bool
    #: What its time is for: `aicpu`, `ccu`, `aicpu+ccu`, or `host` if it launches no kernel.
    engine: str
    #: The algorithm that the operator has named to the profiler, as HCCL does.
    algorithm: str | None
    collective: str
    ranks: int
    in_place: bool
    root: int | None
    #: A rank's larger buffer.
    bytes: int
    transfers: int
    #: Whether all ranks get the same bits in floating point, and whether they reduce in rank order.
    same_bits: bool
    rank_order: bool
    #: Whether equal inputs give the same bits in every run. Unordered atomic reductions do not.
    repeatable: bool
    #: The predicted time, and that which no algorithm can beat. None where there is none.
    time_us: float | None
    bound_us: float | None


@dataclass(frozen=True, kw_only=True)
class ServedCall:
    """One call of a collective, and the library that served it."""

    #: Its place among all of a rank's calls, from 1.
    position: int
    #: None if the library's symbols do not tell.
    function: str | None
    #: The file name of the operator's library, or None for the toolkit's own collectives.
    library: str | None
    #: The number by which `results` and the faults name it. A program's calls of the toolkit's own
    #: collectives have none.
    call: int | None
    #: The ranks whose call at that place this is.
    ranks: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class EmulatedCase:
    """One kind of call that was made of an operator, and what came of it."""

    #: The elements of a block, or of the longest; and a rank's larger buffer.
    count: int
    bytes: int
    dtype: str
    #: None for a collective that has none.
    op: str | None
    root: int | None
    in_place: bool
    #: Whether it was run on numbers.
    data: bool
    #: The type and the operator of the call before it, if that had others.
    after: str | None
    #: A verdict; or `refused` or `handed-over`, if the operator does not accept it.
    outcome: str
    #: Those with which `emulate` makes this call alone.
    options: str


@dataclass(frozen=True, kw_only=True)
class EmulatedRun:
    """One row of a table: a collective of one size, on one cluster, with one engine asked for."""

    collective: str
    topology: str
    size: int
    #: The engine that was asked for, and the one that ran the call.
    asked: str | None
    engine: str | None
    #: The algorithm that the operator has named to the profiler, as HCCL does.
    algorithm: str | None
    verdict: str
    #: The first fault's title, or what was not proved.
    reason: str | None
    time_us: float | None
    numbers_checked: bool
    #: Those with which `emulate` makes this run alone.
    options: str


@dataclass(frozen=True, kw_only=True)
class Emulation(Result):
    """The findings on an operator or a program. It is true if the verdict is `ok`."""

    #: That of a proof, which may be `unproved`; or `crash`, `hang` or `failed`.
    verdict: str
    #: The predicted time of the last of the results: for a project, one call at the largest size
    #: that was given, or else at 1 MiB.
    time_us: float | None
    topology: str
    down: tuple[str, ...]
    results: tuple[EmulatedCall, ...]
    #: Every call in order. For a project, those of the last size.
    served: tuple[ServedCall, ...]
    #: For a project, each kind of call that was made.
    covered: tuple[EmulatedCase, ...]
    #: The rows of a table, and otherwise nothing.
    runs: tuple[EmulatedRun, ...]
    #: Whether the outputs were compared with the reference, and agree.
    numbers_checked: bool
    #: What could not be judged, and why. It is empty if the verdict is `ok`.
    unproved: tuple[str, ...]
    #: What the proof of a vector kernel assumes, and a run has only tested.
    tested: tuple[str, ...]
    faults: tuple[Fault, ...]
    warnings: tuple[str, ...]
    #: Those of the warnings that have a code, as data.
    warning_details: tuple[Fault, ...]
    #: What the program printed, or the operator on a rank at fault.
    printed: str = field(repr=False)
    #: All of it, as the command prints it.
    text: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.verdict == "ok"


@dataclass(frozen=True, kw_only=True)
class Toolkit(Result):
    """An emulated toolkit on disk: its folder, and the edited files that were left as they were."""

    path: Path
    kept: tuple[str, ...]
    #: All of it, as the command prints it.
    text: str = field(repr=False)
