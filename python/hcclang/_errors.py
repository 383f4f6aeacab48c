"""The ways in which a call fails."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hcclang._report import Report


class UsageError(ValueError):
    """A misuse of the language or of a function, or a file that cannot be read or written."""


class CheckError(Exception):
    """The algorithm is at fault. The message has the evidence."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report
        self.verdict = report.verdict


class CommunicatorError(RuntimeError):
    """A rank is lost or silent, or the ranks' calls disagree. `ranks` are those lost or silent."""

    def __init__(self, message: str, ranks: Iterable[int] = ()) -> None:
        super().__init__(message)
        self.ranks = tuple(ranks)
