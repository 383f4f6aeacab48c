"""A line of progress."""

import contextlib
import shutil
import sys
import time
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Keeps one line up to date, if standard error is a terminal, and clears it at the end."""
    shown = sys.stderr is not None and sys.stderr.isatty()
    started = time.monotonic()

    def show(text: str) -> None:
        if shown:
            line = f"{time.monotonic() - started:.1f} s, {text}"
            line = line[: shutil.get_terminal_size().columns - 1]
            print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
