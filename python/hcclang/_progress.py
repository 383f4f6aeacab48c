"""A line on the terminal that says what is being done."""

import contextlib
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar

# Work that ends sooner shows nothing.
_PATIENCE = 0.5
_TICK = 0.1


class _Line:
    def __init__(self) -> None:
        #: What is being done, from the outermost task inwards.
        self.tasks: list[str] = []
        self.lock = threading.Lock()
        self.ended = threading.Event()
        self._is_drawn = False

    def tick(self) -> None:
        started = time.monotonic()
        while not self.ended.wait(_TICK):
            with self.lock:
                if self.tasks and (elapsed := time.monotonic() - started) >= _PATIENCE:
                    self.draw(f"{elapsed:.1f} s, {': '.join(self.tasks)}")

    def draw(self, text: str) -> None:
        if text or self._is_drawn:
            shown = "".join(filter(str.isprintable, text))[: shutil.get_terminal_size().columns - 1]
            print(f"\r{shown}\x1b[K", end="", file=sys.stderr, flush=True)
        self._is_drawn = bool(text)


_line: ContextVar[_Line | None] = ContextVar("line", default=None)


@contextlib.contextmanager
def status_line() -> Iterator[None]:
    """Shows what is `doing` in its body, if standard error is a terminal."""
    if _line.get() is not None or sys.stderr is None or not sys.stderr.isatty():
        yield
        return
    token = _line.set(line := _Line())
    threading.Thread(target=line.tick, daemon=True).start()
    try:
        yield
    finally:
        line.ended.set()
        _line.reset(token)


@contextlib.contextmanager
def doing(task: str) -> Iterator[Callable[[str], None]]:
    """Names the work of its body, and gives a function that renames it. Leaves the line clear."""
    line = _line.get() or _Line()
    depth = len(line.tasks)

    def rename(task: str) -> None:
        line.tasks[depth] = task

    line.tasks.append(task)
    try:
        yield rename
    finally:
        with line.lock:
            del line.tasks[depth:]
            if not depth:
                line.draw("")
