"""Converts between NumPy's arrays and what the extension module takes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._results.counts import ExpertCounts

Counts = ArrayLike | Mapping[str, ArrayLike] | os.PathLike[str] | ExpertCounts
Samples = Counts | Sequence[Counts]
#: The types that NumPy lacks, by their names in `ml_dtypes`.
_ML_TYPES = {
    "bf16": "bfloat16",
    "fp8e4m3": "float8_e4m3fn",
    "fp8e5m2": "float8_e5m2",
    "fp8e8m0": "float8_e8m0fnu",
}


def type_name(dtype: DTypeLike) -> str:
    return _core.data_type(dtype if isinstance(dtype, str) else np.dtype(dtype).name)


def numpy_type(name: str) -> np.dtype[Any]:
    """No package has hif8, so an array of it holds its bits."""
    element: DTypeLike = "uint8" if name == "hif8" else name.replace("fp", "float")
    if name in _ML_TYPES:
        # It takes several times as long to import as NumPy does.
        import ml_dtypes

        element = getattr(ml_dtypes, _ML_TYPES[name])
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


def from_buffers(buffers: Iterable[bytearray], dtype: str) -> tuple[NDArray[Any], ...]:
    return tuple(np.frombuffer(buffer, numpy_type(dtype)) for buffer in buffers)


def read_samples(given: Any, are_rows: bool) -> list[object]:
    """A path or the numbers for each sample. A sample is a matrix, or with `are_rows` a list."""
    given = given.samples if isinstance(given, ExpertCounts) else given
    first, depth = given, 0
    while isinstance(first, list | tuple | np.ndarray) and np.iterable(first) and len(first):
        first, depth = first[0], depth + 1
    is_named = isinstance(first, str | os.PathLike | Mapping | ExpertCounts)
    if not (is_named and depth == 1) and depth < (2 if are_rows else 3):
        return [read_counts(given)]
    return [
        one if isinstance(one, str | os.PathLike) else read_samples(one, are_rows) for one in given
    ]


def read_counts(counts: Counts) -> _core._Counts:
    if isinstance(counts, ExpertCounts):
        return whole("counts", counts.samples), None, None
    if isinstance(counts, str | os.PathLike):
        return _core.read_counts(counts)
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
