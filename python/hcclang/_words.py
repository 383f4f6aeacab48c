"""Phrases that messages share."""

from collections.abc import Iterable

CUT_SHORT = " The search was cut short; a longer one may do better."


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """`1 rank`, `1,024 ranks`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def as_warnings(remarks: Iterable[str]) -> tuple[str, ...]:
    """Each once, as the command prints it."""
    return tuple(f"warning: {remark}" for remark in dict.fromkeys(remarks))
