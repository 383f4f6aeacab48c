"""Sizes in bytes and times, as users write and read them."""

import math
import operator
import re
from collections.abc import Iterable
from fractions import Fraction

from hcclang._errors import UsageError

Size = int | str
_PREFIXES = " KMGT"
_SECONDS = {"": 1, "ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600}


def parse_sizes(sizes: Size | Iterable[Size]) -> list[int]:
    """Ascending and distinct. K, M, G and T are powers of 1,024 however they are spelled."""
    items = sizes if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
    texts = [item if isinstance(item, str) else str(operator.index(item)) for item in items]
    if not texts:
        raise UsageError("give at least one size")
    return sorted({_parse(part) for text in texts for part in text.split(",")})


def one_size(size: Size | Iterable[Size], why: str = "") -> int:
    first, *others = parse_sizes(size)
    if others:
        raise UsageError(f"give one size, not {len(others) + 1}{why}")
    return first


def _parse(text: str) -> int:
    # A leading zero would be a thousands separator taken for a list.
    match = re.fullmatch(
        r"((?:0|[1-9]\d{0,18})(?:\.\d{1,18})?) *(?:([KMGT])I?)?B?", text.strip().upper()
    )
    size = match and math.ceil(Fraction(match[1]) * 1024 ** _PREFIXES.index(match[2] or " "))
    if size is None or size > 2**48:
        raise UsageError(f"{text!r} is not a size; write 512KiB, 512M or 419430404, up to 256T")
    return int(size)


def show_size(size: int) -> str:
    """Short where that is exact."""
    power = max(power for power in range(len(_PREFIXES)) if size % 1024**power == 0) if size else 0
    return f"{size // 1024**power:,} {_PREFIXES[power] + 'i' if power else ''}B"


def seconds(time: float | str) -> float:
    """A number of seconds, or such as "2m"."""
    if not isinstance(time, str) and time >= 0:
        return time
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([a-z]*)", str(time).strip().lower())
    if match is None or match[2] not in _SECONDS:
        raise UsageError(f"{time!r} is not a time; write 10, 500ms, 10s or 2m")
    return float(match[1]) * _SECONDS[match[2]]
