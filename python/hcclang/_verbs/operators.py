"""The verbs that write C++ operators, and run them without an NPU."""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import sysconfig
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._language.collectives import Collective
from hcclang._language.topology import Cluster
from hcclang._results.base import from_json
from hcclang._results.emulation import Emulation, Toolkit
from hcclang._results.generation import Generation
from hcclang._sources.source import NativeSource, Source, native
from hcclang._verbs.options import (
    Size,
    each_item,
    options,
    require_linux,
    termination_as_exception,
    toolkit_library,
)

if TYPE_CHECKING:
    from hcclang._arrays.conversion import Counts


def generate(
    source: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    target: str | None = None,
    into: str | os.PathLike[str] | None = None,
    symbol: str | None = None,
    plugin: bool = False,
    force: bool = False,
    cann: str | None = None,
    size: Size | Iterable[Size] | None = None,
    dtype: str = "fp32",
    accumulate: str | None = None,
    topology: Cluster | None = None,
    ranks: int | None = None,
    root: int | None = None,
    in_place: bool | None = None,
    settings: Mapping[str, object] | None = None,
) -> Generation:
    """`hcclang generate`: proves a source, and writes a C++ operator project to `output`.

    `target` is "aicpu", "ccu" or "aiv": by default the template's, or the saved Plans', or else
    "aicpu". A Bundle may have Plans for "aiv" beside those of one other engine.
    `into` is a copy of the competition's template, which gets only the files that an entrant may
    change. With `plugin`, the project is in HCCL's own plugin format.
    The operator serves every root that the source can be built for, unless `root` is
    given, and calls in place too, unless `in_place` is False. `cann` holds it to the limits of
    version "9.1" or "9.2". The result has the predicted times of the Plans that were compiled
    anew, or of all if `size` is given. Raises `CheckError` if the source is at fault, and
    `UsageError` rather than overwrite an edited file without `force`.

    With `accumulate="fp32"`, an operator for "aiv" sums 16-bit floats in fp32, and rounds once.
    """
    return from_json(Generation, _core.generate(native(source, settings), options(locals())))


def emulate(
    project: str | os.PathLike[str] | None = None,
    *,
    command: Sequence[str | os.PathLike[str]] | None = None,
    collective: str | Collective | Iterable[str | Collective] | None = None,
    engine: str | Iterable[str] | None = None,
    size: Size | Iterable[Size] | None = None,
    count: int | None = None,
    counts: Counts | None = None,
    dtype: str | None = None,
    op: str | None = None,
    accumulate: str | None = None,
    root: int | None = None,
    in_place: bool = False,
    pairs: str | Iterable[tuple[int, int]] | None = None,
    symbol: str | None = None,
    topology: Cluster | Iterable[Cluster] | None = None,
    ranks: int | None = None,
    exclusive: bool = False,
    cann: str | None = None,
    data: bool = True,
    calls: int | None = None,
    timeout: float | str = 20.0,
    output: str | os.PathLike[str] | None = None,
) -> Emulation:
    """`hcclang emulate`: runs an operator without an NPU, proves it and predicts its time.

    Builds `project` and calls its operator on every rank or, given `command`, runs that program
    instead. A fault is a verdict in the result. A failed build raises `UsageError`.

    Without a size or a count, it tries awkward counts, large sizes, and each type, operator and
    root that is not given. The times are then those of 1 MiB.

    Several collectives, topologies or engines ("aicpu", "ccu", "ccu-ms") give a table in `runs`,
    and so does a `project` that is a folder of HCCL's built libraries.

    The operator is judged as if HCCL had used the communicator first, unless it is `exclusive`.
    `cann` holds it to the limits of version "9.1" or "9.2". With `accumulate="fp32"`, it must sum
    16-bit floats in fp32 and round once: the test data then shows any other rounding.
    """
    command = [command] if isinstance(command, str) else [os.fspath(it) for it in command or ()]
    given = options(locals(), engines=each_item(engine), **_tools())
    collectives = [*map(_collective, each_item(collective))]
    with termination_as_exception():
        return from_json(Emulation, _core.emulate(collectives, _pairs(pairs), given))


def sdk(directory: str | os.PathLike[str], *, force: bool = False) -> Toolkit:
    """Lays out the emulated toolkit, to use as ASCEND_HOME_PATH, or brings one up to date.

    Files that were edited there are kept, unless `force` is given.
    """
    with termination_as_exception():
        return from_json(Toolkit, _core.sdk(directory, options(locals(), **_tools())))


def _collective(given: str | Collective) -> _core.Collective | NativeSource:
    """A string stays one only if it is to name a built-in collective."""
    if isinstance(given, Collective):
        return given._inner
    is_file = re.search(r"\.(py|xml|json)(:\w+)?$", given, re.IGNORECASE)
    return native(Path(given)) if is_file else given


def _pairs(pairs: str | Iterable[tuple[int, int]] | None) -> list[tuple[int, int]] | None:
    if not isinstance(pairs, str):
        return None if pairs is None else [(sender, receiver) for sender, receiver in pairs]
    if not re.fullmatch(r"\d{1,9}-\d{1,9}(,\d{1,9}-\d{1,9})*", pairs):
        raise UsageError(f"{pairs!r} is not a list of pairs; write 0-1,2-3, each sender first")
    return [(int(a), int(b)) for a, b in re.findall(r"(\d+)-(\d+)", pairs)]


def _tools() -> dict[str, Path | None]:
    require_linux("the emulated toolkit")
    return {"toolkit_library": toolkit_library(), "cmake_folder": _packaged_cmake()}


def _packaged_cmake() -> Path | None:
    """The folder of PyPI's CMake, unless the user has another on the PATH."""
    found = shutil.which("cmake")
    # This environment's `cmake` is a script that starts Python, only to run the one in that folder.
    if found and Path(found).parent != Path(sysconfig.get_path("scripts")):
        return None
    spec = importlib.util.find_spec("cmake")
    folders = (Path(root, "data/bin") for root in (spec and spec.submodule_search_locations) or ())
    return next((folder for folder in folders if (folder / "cmake").is_file()), None)
