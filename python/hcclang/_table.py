"""Columns of text."""

from collections.abc import Sequence


def table(rows: Sequence[Sequence[str]], left: set[int]) -> list[str]:
    """Indented lines. The columns in `left` are set flush left, and the others right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pad = [str.ljust if nth in left else str.rjust for nth in range(len(widths))]
    cells = ([pad[nth](cell, widths[nth]) for nth, cell in enumerate(row)] for row in rows)
    return ["  " + "  ".join(row).rstrip() for row in cells]
