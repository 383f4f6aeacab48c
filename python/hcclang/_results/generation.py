"""What `generate` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from hcclang._results.base import Result


@dataclass(frozen=True, kw_only=True)
class ShippedTime:
    """The predicted time of a Plan in the form that the operator runs."""

    name: str
    target: str
    topology: str
    size: int
    time_us: float


@dataclass(frozen=True, kw_only=True)
class Generation(Result):
    """What `generate` wrote."""

    verdict: Literal["ok", "unproved"] = "ok"
    #: What could not be judged.
    unproved: tuple[str, ...] = ()
    target: str
    #: The functions that the library exports.
    symbols: tuple[str, ...]
    #: A line for each algorithm, with the calls that it serves.
    plans: tuple[str, ...]
    #: The names of the saved Plans that were compiled anew.
    compiled_anew: tuple[str, ...]
    predicted: tuple[ShippedTime, ...]
    files: tuple[Path, ...]
    warnings: tuple[str, ...]
    #: All of it, as the command prints it.
    text: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.verdict == "ok"
