"""The outcome of a proof, and the exception that carries it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from hcclang._results.base import Result, from_json

if TYPE_CHECKING:
    from numpy.typing import NDArray

Verdict = Literal["ok", "unproved", "malformed", "deadlock", "lost-signal", "race", "wrong-result"]


@dataclass(frozen=True, kw_only=True)
class Fault:
    """One fault, however many ranks have it."""

    verdict: Verdict
    #: Names the kind of fault, in every release. docs/faults.md explains each.
    code: str
    title: str
    ranks: tuple[int, ...]
    #: The lines involved, as `file:line`, the most relevant first.
    lines: tuple[str, ...]
    #: Further evidence, a line each.
    notes: tuple[str, ...]
    #: All of it with its evidence, as the command prints it.
    text: str = field(repr=False)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, kw_only=True)
class Report(Result):
    """The outcome of a proof. A file too malformed to give a Plan leaves the figures at 0.

    For a Bundle, each figure is the largest of any Plan, and each property must hold for all.
    """

    verdict: Verdict
    name: str = ""
    collective: str = ""
    ranks: int = 0
    in_place: bool = False
    target: str = ""
    #: Over all ranks.
    transfers: int = 0
    waits: int = 0
    #: The most of any rank.
    queues: int = 0
    scratch_blocks: float = 0.0
    #: Whether all ranks get the same bits in floating point.
    same_bits: bool = False
    #: Whether every reduction runs from the lowest rank to the highest.
    rank_order: bool = False
    #: Whether equal inputs give the same bits in every run. Unordered atomic reductions do not.
    repeatable: bool = False
    #: For `check` of a Bundle that reduces: whether one tree reduces every element at every size.
    batch_invariant: bool | None = None
    #: Whether calls may follow one another without a barrier, the input unchanged.
    safe_in_sequence: bool = False
    #: What could not be judged. The verdict is then "unproved", unless there is a fault.
    unproved: tuple[str, ...] = ()
    faults: tuple[Fault, ...] = ()
    warnings: tuple[str, ...] = ()
    #: Those of the warnings that have a code, as data.
    warning_details: tuple[Fault, ...] = ()
    #: All of it, as the command prints it.
    text: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.verdict == "ok"


@dataclass(frozen=True, kw_only=True, eq=False)
class Simulation(Report):
    """A Report with a run on numbers. There are no arrays if a fault kept the Plan from running."""

    _UNLISTED = ("inputs", "outputs")

    dtype: str
    op: str
    #: The type of partial results that was asked for: `native` or `fp32`.
    accumulate: str = "native"
    #: How many times the Plan ran, each time on a slice of the data that fits the target.
    rounds: int = 0
    #: One flat array for each rank, empty if it has no such buffer.
    inputs: "tuple[NDArray[Any], ...]" = field(default=(), repr=False)
    outputs: "tuple[NDArray[Any], ...]" = field(default=(), repr=False)


class CheckError(Exception):
    """The algorithm is at fault. The message has the evidence."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
        self.verdict = report.verdict


def check_error(report: str) -> CheckError:
    """For the extension module, which has the report as JSON."""
    return CheckError(from_json(Report, report))
