"""Turns a verb's keywords into the driver's options, which have the same names."""

from __future__ import annotations

import importlib.util
import os
import re
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._language.collectives import Collective
from hcclang._language.topology import unwrap

Size = int | str
File = str | os.PathLike[str]

#: Whether every verb shows its progress on a terminal. A search always does.
shows_progress = ContextVar("shows_progress", default=False)
# It imports the package that is running, whatever the working directory holds.
_START_RANK = (
    "import sys; sys.path[0] = sys.argv[1]; import hcclang._arrays.bench_rank as r; r.main()"
)


def options(keywords: Mapping[str, Any], **others: object) -> dict[str, object]:
    """`keywords` are a verb's `locals()`. The extension module picks the options out of them."""
    found = {"progress": shows_progress.get(), **keywords, **others}
    given = found.get("topology")
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    clusters: Any = given if is_list else [] if given is None else [given]
    found["topology"] = [*map(unwrap, clusters)]
    if not isinstance(counts := found.get("counts"), str | os.PathLike | None):
        # NumPy takes longer to import than most verbs take, so only arrays bring it in.
        from hcclang._arrays.conversion import read_samples

        rows = found.get("is_sampled") and _core.collective_name(found["collective"]) != "all2allv"
        found["counts"] = read_samples(counts, are_rows=bool(rows))
    return found


def comma_list(text: str) -> list[str]:
    """Its items, unless it is the name of a file. A preset keeps its `,NAME=VALUE` overrides."""
    if os.path.exists(text):  # noqa: PTH110
        return [text]
    return [item.strip() for item in re.split(r",(?![\w\s-]+=)", text)]


def each_item(given: Any) -> list[Any]:
    """The items of a list, or of a comma list."""
    items = [given] if isinstance(given, str | Collective) else given or ()
    return [
        part for item in items for part in (comma_list(item) if isinstance(item, str) else [item])
    ]


@contextmanager
def termination_as_exception() -> Iterator[None]:
    """Makes SIGTERM and SIGHUP stop the work as Ctrl-C does, so that its processes are killed."""

    def leave(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGHUP) if is_main else ()
    caught = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    try:
        for number in caught:
            signal.signal(number, leave)
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def require_linux(what: str = "running on real processes") -> None:
    if not hasattr(_core, "Communicator"):
        raise UsageError(f"{what} needs Linux")


def toolkit_library() -> Path | None:
    """The emulated toolkit's C library, which the wheel carries as if it were a module."""
    spec = importlib.util.find_spec("hcclang._libhcomm")
    return Path(spec.origin) if spec and spec.origin else None


def rank_command() -> list[str]:
    """What starts one rank of a benchmark."""
    require_linux()
    return [sys.executable, "-c", _START_RANK, str(Path(__file__).parents[2])]
