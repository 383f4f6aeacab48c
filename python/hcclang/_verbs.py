"""The functions that judge and write programs: the language's three, and the command's verbs."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from hcclang import _core
from hcclang._context import open_context
from hcclang._errors import CheckError, UsageError
from hcclang._files import plan_writer
from hcclang._options import (
    ONE_SIZE,
    NewVerb,
    add_call_options,
    add_options,
    add_source_options,
)
from hcclang._proof import prove, require
from hcclang._report import Report, Simulation
from hcclang._sizes import Size, one_size
from hcclang._subject import Source, Subject, load
from hcclang._topology import Cluster, as_topology

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from hcclang._numbers import Counts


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
        return check(source, target=target, topology=topology)._or_raise()
    return simulate(source, target=target, topology=topology, count=count)._or_raise()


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
    subject = load(
        source,
        target=target,
        topology=topology,
        ranks=ranks,
        root=root,
        in_place=in_place,
        settings=settings,
    )
    report = prove(subject)
    if subject.needs_barrier():
        remark = "  it is right for a caller with a barrier between calls, and `predict` times it"
        return dataclasses.replace(report, text=f"{report.text}\n{remark}")
    return report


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

    Raises `CheckError`, and leaves the file alone, if the source is at fault. A Plan that is
    "unproved" is written.
    """
    save = plan_writer(output)
    subject = load(
        source,
        target=target,
        topology=topology,
        ranks=ranks,
        root=root,
        in_place=in_place,
        settings=settings,
    )
    subject.require_apart([Path(output)], as_topology(topology)._files if topology else [])
    plan = _only(subject)
    report = require(subject)
    save(plan)
    return report


def simulate(
    source: Source,
    *,
    size: Size | None = None,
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

    `size` is the bytes of a rank's larger buffer, and `count` the elements of one block; the V
    variants take `counts`. `inputs` has an array for each rank, and gives the count and the type;
    without it, inputs are drawn from `seed`.
    """
    # NumPy takes longer to import than most proofs take.
    from hcclang._numbers import run, type_name

    if size is not None and any(other is not None for other in (count, counts, inputs)):
        raise UsageError("give only one of --size, --count and --counts")
    asked = None if size is None else one_size(size)
    subject = load(
        source,
        target=target,
        topology=topology,
        ranks=ranks,
        root=root,
        in_place=in_place,
        settings=settings,
    )
    if asked is not None and subject.plans:
        name = type_name("fp32" if dtype is None else dtype)
        if len(found := {plan.count_for(asked, name) for plan in subject.plans}) > 1:
            raise UsageError("that size is another count for each of these Plans; give --count")
        count = found.pop()
    if subject.bundle is not None:
        from hcclang._bundle_numbers import run_bundle

        return run_bundle(subject, count, counts, dtype, op, inputs, seed)
    return run(subject, count=count, counts=counts, dtype=dtype, op=op, inputs=inputs, seed=seed)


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


def register(verb: NewVerb) -> None:
    """Adds the verbs to the command."""
    sub = verb(check, "Prove an algorithm right.", "allreduce/ring --ranks 8")
    sub.add_argument("source", metavar="SOURCE")
    add_source_options(sub)

    sub = verb(compile, "Prove it and write its Plan.", "allreduce/ring --ranks 8 -o ring.xml")
    sub.add_argument("source", metavar="SOURCE")
    sub.add_argument("-o", "--output", required=True, metavar="FILE", help="a .xml or .json file")
    add_source_options(sub)

    sub = verb(
        simulate,
        "Prove it, run it on numbers and compare with a reference.",
        "allreduce/ring --ranks 8 --count 1000 --dtype bf16",
    )
    sub.add_argument("source", metavar="SOURCE")
    add_options(sub, "size", "count", "seed", size=ONE_SIZE)
    add_call_options(sub)
    add_source_options(sub)
