"""The functions that judge and write programs: the language's three, and the command's verbs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from hcclang import _core
from hcclang._context import open_context
from hcclang._errors import CheckError, UsageError
from hcclang._files import write_text
from hcclang._proof import prove
from hcclang._report import Report, Simulation
from hcclang._subject import Source, Subject, load
from hcclang._topology import Cluster

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from hcclang._numbers import Counts

_R = TypeVar("_R", bound=Report)


def CHECK(
    program: Source | None = None,
    *,
    target: str | None = None,
    topology: Cluster | None = None,
    count: int | None = None,
) -> Report:
    """Compiles and proves a program or a saved Plan, and with `count` also runs it on numbers.

    Returns the report, or raises `CheckError`. With no program, takes the open one.
    """
    source = open_context("CHECK") if program is None else program
    if count is None:
        return _require(check(source, target=target, topology=topology))
    return _require(simulate(source, target=target, topology=topology, count=count))


def toXML(
    program: Source | None = None,
    *,
    target: str | None = None,
    topology: Cluster | None = None,
    check: bool = True,
) -> str:
    """The Plan as XML, rank by rank. With `check`, a wrong program raises `CheckError`."""
    source = open_context("toXML") if program is None else program
    return _plan(load(source, target=target, topology=topology), check).to_xml()


def toJSON(
    program: Source | None = None,
    *,
    target: str | None = None,
    topology: Cluster | None = None,
    check: bool = True,
) -> str:
    """The Plan as JSON, rank by rank. With `check`, a wrong program raises `CheckError`."""
    source = open_context("toJSON") if program is None else program
    return _plan(load(source, target=target, topology=topology), check).to_json()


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
    return prove(
        load(
            source,
            target=target,
            topology=topology,
            ranks=ranks,
            root=root,
            in_place=in_place,
            settings=settings,
        )
    )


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
) -> Report:
    """`hcclang compile`: proves a source and writes its Plan to a `.xml` or `.json` file.

    Raises `CheckError`, and leaves the file alone, if the source is at fault.
    """
    path = Path(output)
    writer = {".xml": _core.Plan.to_xml, ".json": _core.Plan.to_json}.get(path.suffix.lower())
    if writer is None:
        raise UsageError(f"{path}: the name must end in .xml or .json, which picks the format")
    subject = load(
        source,
        target=target,
        topology=topology,
        ranks=ranks,
        root=root,
        in_place=in_place,
        settings=settings,
    )
    subject.require_apart([path])
    plan = _only(subject)
    report = _require(prove(subject))
    write_text(path, writer(plan))
    return report


def simulate(
    source: Source,
    *,
    count: int | None = None,
    counts: Counts | None = None,
    dtype: DTypeLike | None = None,
    op: str = "sum",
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

    `count` is the elements of one block; the V variants take `counts`. `inputs` has an array for
    each rank, and gives the count and the type; without it, inputs are drawn from `seed`.
    """
    # NumPy takes longer to import than most proofs take.
    from hcclang._numbers import run

    subject = load(
        source,
        target=target,
        topology=topology,
        ranks=ranks,
        root=root,
        in_place=in_place,
        settings=settings,
    )
    if subject.bundle is not None:
        from hcclang._bundle_numbers import run_bundle

        return run_bundle(subject, count, counts, dtype, op, inputs, seed)
    return run(subject, count=count, counts=counts, dtype=dtype, op=op, inputs=inputs, seed=seed)


def _require(report: _R) -> _R:
    if not report:
        raise CheckError(report)
    return report


def _plan(subject: Subject, proved: bool) -> _core.Plan:
    if not subject.plans or (
        proved and any(plan.prove(subject.topology).faults for plan in subject.plans)
    ):
        raise CheckError(prove(subject))
    return _only(subject)


def _only(subject: Subject) -> _core.Plan:
    if not subject.plans:
        raise CheckError(prove(subject))
    if len(subject.scopes) > 1:
        raise UsageError(
            f"Bundle {subject.bundle!r} has {len(subject.plans)} Plans for this call, "
            "and a Plan file holds one"
        )
    return subject.plans[0]
