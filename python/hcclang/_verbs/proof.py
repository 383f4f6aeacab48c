"""The functions that judge and write programs: the language's three, and the command's verbs."""

from __future__ import annotations

import dataclasses
import operator
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from hcclang import _core
from hcclang._language.context import HCCLANG, open_context
from hcclang._language.topology import Cluster
from hcclang._results.base import from_json
from hcclang._results.proof import CheckError, Report, Simulation
from hcclang._sources.source import Source, native, natives
from hcclang._verbs.options import Size, options

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from hcclang._arrays.conversion import Counts

#: A source for all sizes, or sources by the size from which each one serves.
Choice = Source | Mapping[Size, Source]


def CHECK(
    program: Source | None = None,
    *,
    target: str | None = None,
    topology: Cluster | None = None,
    count: int | None = None,
) -> Report:
    """Compiles and proves a program or a saved Plan, and with `count` also runs it on numbers.

    Returns the report if its verdict is "ok", or raises `CheckError`. With no program, takes the
    open one.
    """
    source = open_context("CHECK") if program is None else program
    if count is None:
        report = check(source, target=target, topology=topology)
    else:
        report = simulate(source, target=target, topology=topology, count=count)
    if not report:
        raise CheckError(report)
    return report


def toXML(
    program: Source | None = None,
    *,
    target: str | None = None,
    topology: Cluster | None = None,
    check: bool = True,
) -> str:
    """The Plan as XML, rank by rank. With `check`, a wrong program raises `CheckError`."""
    source = open_context("toXML") if program is None else program
    return _core.plan_text(native(source), False, options(locals()))


def toJSON(
    program: Source | None = None,
    *,
    target: str | None = None,
    topology: Cluster | None = None,
    check: bool = True,
) -> str:
    """The Plan as JSON, rank by rank. With `check`, a wrong program raises `CheckError`."""
    source = open_context("toJSON") if program is None else program
    return _core.plan_text(native(source), True, options(locals()))


def check(
    source: Source,
    *,
    target: str | None = None,
    topology: Cluster | None = None,
    ranks: int | None = None,
    root: int | None = None,
    in_place: bool | None = None,
    settings: Mapping[str, object] | None = None,
) -> Report:
    """`hcclang check`: proves a source. A fault is a verdict in the report, not an exception."""
    return from_json(Report, _core.check(native(source, settings), options(locals())))


def compile(
    source: Source,
    output: str | os.PathLike[str],
    *,
    target: str | None = None,
    topology: Cluster | None = None,
    ranks: int | None = None,
    root: int | None = None,
    in_place: bool | None = None,
    settings: Mapping[str, object] | None = None,
    dump_passes: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> Report:
    """`hcclang compile`: proves a source and writes its Plan to a `.xml` or `.json` file.

    Raises `CheckError`, and leaves the file alone, if the source is at fault. A Plan that is
    "unproved" is written. `dump_passes` is a folder for the compiler's state after each pass,
    in which an edited file is overwritten only with `force`.
    """
    return from_json(Report, _core.compile(native(source, settings), options(locals())))


def simulate(
    source: Source,
    *,
    size: Size | None = None,
    count: int | None = None,
    counts: Counts | None = None,
    dtype: DTypeLike | None = None,
    op: str = "sum",
    accumulate: str | None = None,
    inputs: Iterable[ArrayLike | None] | None = None,
    seed: int = 0,
    target: str | None = None,
    topology: Cluster | None = None,
    ranks: int | None = None,
    root: int | None = None,
    in_place: bool | None = None,
    settings: Mapping[str, object] | None = None,
) -> Simulation:
    """`hcclang simulate`: proves a source, runs it on numbers and compares with a reference.

    `size` is the bytes of a rank's larger buffer, and `count` the elements of one block; the V
    variants take `counts`. `inputs` has an array for each rank, and gives the count and the type;
    without it, inputs are drawn from `seed`. With `accumulate="fp32"`, 16-bit floats are summed
    or multiplied in fp32, and rounded once.
    """
    # NumPy takes longer to import than most proofs take.
    from hcclang._arrays.conversion import as_arrays, from_buffers, type_name, whole

    count = None if count is None else whole("count", [operator.index(count)])[0]
    arrays = None if inputs is None else as_arrays(inputs, dtype)
    dtype = type_name(dtype if dtype is not None else arrays[0].dtype if arrays else "fp32")
    buffers = None if arrays is None else [array.tobytes() for array in arrays]
    given = options(locals(), seed=seed % 2**64)
    report, before, after = _core.simulate(native(source, settings), buffers, given)
    return dataclasses.replace(
        from_json(Simulation, report),
        inputs=from_buffers(before, dtype),
        outputs=from_buffers(after, dtype),
    )


def bundle(
    sources: Choice | Iterable[Choice],
    output: str | os.PathLike[str],
    *,
    target: str | None = None,
    topology: Cluster | Iterable[Cluster] | None = None,
    ranks: int | None = None,
    root: int | None = None,
    in_place: bool | None = None,
    settings: Mapping[str, object] | None = None,
    round_size: Size | None = None,
) -> Report:
    """Proves the sources, and writes them to one Bundle file.

    `{0: small, "1MiB": large}` serves each size with the source of the highest threshold that it
    reaches. A list joins several such choices, and a source may itself be a Bundle. Each is built
    for every `topology`, and for every root unless `root` is given. Raises `CheckError`, and leaves
    the file alone, if a source is at fault.
    """
    single = isinstance(sources, HCCLANG | str | os.PathLike | Mapping)
    given: list[Choice] = [sources] if single else [*sources]  # type: ignore[list-item, misc]
    by_size = [one if isinstance(one, Mapping) else {0: one} for one in given]
    converted = iter(natives([source for one in by_size for source in one.values()], settings))
    choices = [[(size, next(converted)) for size in one] for one in by_size]
    return from_json(Report, _core.bundle(choices, options(locals())))
