"""Sizes in bytes, as users write and read them."""

import math
import operator
import re
from collections.abc import Iterable
from fractions import Fraction

from hcclang._errors import UsageError

Size = int | str
_PREFIXES = " KMGT"


def parse_sizes(sizes: Size | Iterable[Size]) -> list[int]:
    """Ascending and distinct. K, M, G and T are powers of 1,024 however they are spelled."""
    items = sizes if isinstance(sizes, Iterable) and not isinstance(sizes, str) else [sizes]
    texts = [item if isinstance(item, str) else str(operator.index(item)) for item in items]
    if not texts:
        raise UsageError("give at least one size")
    return sorted({_parse(part) for text in texts for part in text.split(",")})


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
