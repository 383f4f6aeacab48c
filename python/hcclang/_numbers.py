"""Runs a Subject on numbers, and converts between NumPy's arrays and the simulator's bytes."""

from __future__ import annotations

import dataclasses
import operator
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._files import read_text
from hcclang._progress import doing
from hcclang._proof import locate, page, prove
from hcclang._report import Simulation
from hcclang._subject import Subject
from hcclang._words import counted

Counts = ArrayLike | Mapping[str, ArrayLike] | os.PathLike[str]
_Sizes = tuple[list[int], list[list[int]] | None, list[list[int]] | None]

# A prime, so that pieces come out uneven.
_DEFAULT_COUNT = 1009
_MAX_LENGTHS = 2**24


def run(
    subject: Subject,
    *,
    count: int | None,
    counts: Counts | None = None,
    dtype: DTypeLike | None = None,
    op: str = "sum",
    inputs: Iterable[ArrayLike | None] | None = None,
    seed: int = 0,
) -> Simulation:
    """Proves the Plans, and runs those that numbers can say anything about."""
    arrays = None if inputs is None else as_arrays(inputs, dtype)
    typed = [array for array in arrays or () if array.size] or arrays
    name = type_name(typed[0].dtype if typed else "fp32" if dtype is None else dtype)
    report = prove(subject)
    result = Simulation(**vars(report), dtype=name, op=_core.operator(op))
    if report.verdict not in ("ok", "unproved", "wrong-result"):
        return result

    buffers = None if arrays is None else [array.tobytes() for array in arrays]
    for plan in subject.plans:
        try:
            sizes = call_sizes(plan, count, counts, arrays)
            with doing("running on numbers"):
                ins, outs, rounds, found = plan.run(sizes, name, op, seed % 2**64, buffers)
        except UsageError:
            # The proof's verdict matters more. A program that misplaces data even compiles to a
            # Plan that serves only some counts.
            if not report.faults:
                raise
            return result
        faults = tuple(locate(subject, fault) for fault in found)
        size = f"count {sizes[0][0]}" if len(sizes[0]) == 1 else "uneven counts"
        outcome = f"the result {'differs from' if faults else 'agrees with'} the reference"
        if report.unproved and not faults:
            outcome = "what is not proved has no reference, and nothing else differs from it"
        summary = f"ran {name} {result.op} with {size}: {outcome}"
        result = dataclasses.replace(
            result,
            verdict=faults[0].verdict if faults else report.verdict,
            faults=report.faults + faults,
            rounds=rounds,
            inputs=tuple(np.frombuffer(data, numpy_type(name)) for data in ins),
            outputs=tuple(np.frombuffer(data, numpy_type(name)) for data in outs),
            text=f"{report.text}\n{chr(10) if faults else ''}{page(faults, (), [summary])}",
        )
        if faults:
            break
    return result


def type_name(dtype: DTypeLike) -> str:
    return _core.data_type(dtype if isinstance(dtype, str) else np.dtype(dtype).name)


def numpy_type(name: str) -> np.dtype[Any]:
    element: DTypeLike = name.replace("fp", "float")
    if name == "bf16":
        # It takes several times as long to import as NumPy does.
        import ml_dtypes

        element = ml_dtypes.bfloat16
    return np.dtype(element)


def as_arrays(inputs: Iterable[ArrayLike | None], dtype: DTypeLike | None) -> list[NDArray[Any]]:
    """Flat arrays of one native type: `dtype`, or else the one that they all have."""
    if isinstance(inputs, Mapping):
        raise TypeError("inputs must be a list with an array for each rank, in rank order")
    given = [np.ravel([] if array is None else array) for array in inputs]
    found = {array.dtype.name for array in given if array.size} or {"fp32"}
    if dtype is None and len(found) > 1:
        raise UsageError(f"the inputs are of types {sorted(found)}; give dtype= to convert them")
    wanted = numpy_type(type_name(found.pop() if dtype is None else dtype))
    with np.errstate(all="ignore"):
        arrays: list[NDArray[Any]] = [array.astype(wanted) for array in given]
    for rank, (array, converted) in enumerate(zip(given, arrays, strict=True)):
        if wanted.kind in "iu" and not np.array_equal(array, converted):
            raise UsageError(f"rank {rank}'s input has values that {wanted.name} cannot hold")
    return arrays


def call_sizes(
    plan: _core.Plan, count: int | None, counts: Counts | None, arrays: list[NDArray[Any]] | None
) -> _Sizes:
    collective = plan.collective
    if counts is not None:
        if count is not None:
            raise UsageError("give either count or counts, not both")
        if not collective.varied:
            raise UsageError(f"{collective} takes one count; counts are for the V variants")
        sizes = read_counts(counts)
        if len(sizes[0]) != collective.lengths:
            where = f"{counts}: " if isinstance(counts, str | os.PathLike) else ""
            raise UsageError(
                f"{where}{collective} takes {counted(collective.lengths, 'count')}, "
                f"not {len(sizes[0])}"
            )
        return sizes
    if collective.lengths > _MAX_LENGTHS:
        raise UsageError(f"{collective} has more than {_MAX_LENGTHS:,} blocks, too many to run")
    if count is None and arrays is not None:
        if collective.varied:
            raise UsageError(f"{collective} needs counts= or count= to cut the inputs into blocks")
        pairs = zip(arrays, collective.input_blocks, strict=False)
        count = next((array.size // blocks for array, blocks in pairs if blocks), 0)
    if count is None and collective.varied and plan.count_step == 1:
        return [nth * 37 % 101 for nth in range(1, collective.lengths + 1)], None, None
    if count is None:
        step = plan.count_step
        count = -(-_DEFAULT_COUNT // step) * step if step else plan.only_count or 0
    return whole("count", [operator.index(count)]), None, None


def read_counts(counts: Counts) -> _Sizes:
    if isinstance(counts, str | os.PathLike):
        return _core.read_counts(os.fspath(counts), read_text(Path(counts)))
    table = counts if isinstance(counts, Mapping) else {"counts": counts}
    keys = ("counts", "input_displacements", "output_displacements")
    if "counts" not in table or not set(table) <= set(keys):
        raise UsageError(f"counts has the keys {sorted(table)}; use {', '.join(keys)}")
    inputs, outputs = (
        [whole(key, row) for row in np.atleast_2d(table[key])] if key in table else None
        for key in keys[1:]
    )
    return whole("counts", table["counts"]), inputs, outputs


def whole(what: str, numbers: ArrayLike) -> list[int]:
    flat: list[int] = np.ravel(numbers).tolist()
    for number in flat:
        if not isinstance(number, int) or not 0 <= number < 2**64:
            raise UsageError(f"{what} must be whole, from 0 to 2**64 - 1, not {number!r}")
    return flat
