"""Turns the arguments of a communicator's methods into arrays that the runtime can take."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from hcclang import _core
from hcclang._arrays.algorithms import AlgorithmCache
from hcclang._arrays.conversion import numpy_type, type_name, whole
from hcclang._errors import UsageError
from hcclang._language.collectives import Collective
from hcclang._language.topology import Cluster
from hcclang._sources.source import Source

Array = NDArray[Any]
#: The counts and the displacements of the input, then those of the output.
Varied = tuple[tuple[list[int], list[int] | None], tuple[list[int], list[int] | None]]
#: The type, operator, root, count, V counts, algorithm and accumulation of a call.
_Call = tuple[str, str, int, int, Varied | None, _core.Algorithm | None, str | None]

#: The collectives in which every rank has an output.
_ForAll = Literal["allreduce", "allgather", "reducescatter", "all2all", "broadcast", "scatter"]
_ROOTED = {"broadcast", "reduce", "gather", "scatter"}
_OPERATORS = {"sum", "prod", "max", "min"}
_ROWS = ("counts", "displacements")
_TYPES: dict[np.dtype[Any], str] = {}


def _name_of(dtype: np.dtype[Any]) -> str:
    return _TYPES.get(dtype) or _TYPES.setdefault(dtype, type_name(dtype))


def _operator(op: object) -> str:
    if not isinstance(op, str):
        raise TypeError(f'op must be "sum", "prod", "max" or "min", not {op!r}')
    return op if op in _OPERATORS else _core.operator(op)


def _require_output(kind: str, out: object, dtype: np.dtype[Any] | None) -> None:
    name = "a broadcast's data" if kind == "broadcast" else "the output"
    if not isinstance(out, np.ndarray):
        raise TypeError(f"{name} must be a NumPy array, not {type(out).__name__}")
    if not out.flags.writeable:
        raise UsageError(f"{name} is read-only")
    if dtype is not None and out.dtype != dtype and out.dtype.name != dtype.name:
        raise UsageError(f"the input is {dtype.name}, but the output is {out.dtype.name}")


def _output_shape(data: Array, inputs: int, outputs: int) -> tuple[int, ...]:
    """The data's shape with its first axis scaled."""
    if inputs == outputs:
        return data.shape
    first, *rest = data.shape or (1,)
    return (first // inputs * outputs, *rest)


class Calls:
    def __init__(self, inner: _core.Communicator, topology: Cluster | None) -> None:
        self._inner, self._rank, self._ranks = inner, inner.rank, len(inner.hosts)
        self._memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        self._algorithms = AlgorithmCache(inner, topology)
        self._blocks: dict[tuple[str, int], tuple[int, int, int]] = {}

    def window(self, shape: int | Sequence[int], dtype: DTypeLike) -> Array:
        extents = [operator.index(extent) for extent in np.ravel(shape)]
        # NumPy's names come first: its "i8" has eight bytes, and the command's eight bits.
        is_ours = isinstance(dtype, str) and dtype.lower().startswith(("fp", "bf", "hif"))
        element = numpy_type(type_name(dtype)) if is_ours else np.dtype(dtype)
        if element != numpy_type(_name_of(element)):
            raise UsageError(f"a window is in this host's byte order, which {element.str} is not")
        size = math.prod(extents) * element.itemsize
        if min(extents, default=0) < 0 or size > self._memory:
            raise UsageError(
                f"there can be no window of shape {shape} in {self._memory:,} bytes of memory"
            )
        return np.asarray(self._inner.window(size)).view(element).reshape(extents)

    @overload
    def make(
        self,
        kind: _ForAll,
        data: ArrayLike | None,
        out: Array | None,
        op: str,
        root: int,
        source: Source | None,
        accumulate: str | None = None,
    ) -> Array: ...
    @overload
    def make(
        self,
        kind: str | None,
        data: ArrayLike | None,
        out: Array | None,
        op: str,
        root: int,
        source: Source | Collective | None,
        accumulate: str | None = None,
    ) -> Array | None: ...
    def make(
        self,
        kind: str | None,
        data: ArrayLike | None,
        out: Array | None,
        op: str,
        root: int,
        source: Source | Collective | None,
        accumulate: str | None = None,
    ) -> Array | None:
        """A call whose blocks are equally long. Without a kind, the source gives the collective.

        Returns the output, or None if this rank has none.
        """
        algorithm = served = None
        if source is not None:
            asked = root if kind in _ROOTED else None
            algorithm, served = self._algorithms.find(source, kind, asked)
        if kind is None:
            if served is None or served.varied:
                raise UsageError("run() takes a collective of equal blocks, or a program for one")
            kind, root = served.kind, served.root or 0
            inputs, outputs = map(len, served.block_lengths(self._rank))
            like = inputs or 1
        else:
            inputs, outputs, like = self._blocks.get((kind, root)) or self._count(kind, root)
        array = None if data is None else np.asarray(data)
        if outputs and out is not None:
            _require_output(kind, out, array.dtype if array is not None and inputs else None)
        if array is not None and (inputs or out is None):
            dtype, count = array.dtype, array.size // like
            if like > 1 and (array.shape or (1,))[0] % like:
                raise UsageError(
                    f"{kind} cannot cut shape {array.shape} in {like} along its first axis"
                )
            if outputs and out is None:
                out = np.empty(_output_shape(array, like, outputs), dtype)
        elif out is not None and not inputs:
            dtype, count = out.dtype, out.size // (outputs or 1)
        else:
            wanted = "data" if inputs else "`out`, which gives the count and the type"
            raise UsageError(f"rank {self._rank} needs {wanted} for {kind}")
        name = _name_of(dtype)
        op = _operator(op)
        array, out = array if inputs else None, out if outputs else None
        call = name, op, root, count, None, algorithm, accumulate
        if self._inner.run(kind, array, out, *call) is None:
            self._run_on_copies(kind, array, out, call)
        return out

    def _count(self, kind: str, root: int) -> tuple[int, int, int]:
        """The blocks of this rank's input and output, and of the root's input."""
        collective = _core.Collective.built_in(kind, self._ranks, operator.index(root), False)
        inputs, outputs = map(len, collective.block_lengths(self._rank))
        self._blocks[kind, root] = inputs, outputs, len(collective.block_lengths(root)[0])
        return self._blocks[kind, root]

    def varied(
        self,
        kind: str,
        data: ArrayLike,
        out: Array | None,
        op: str,
        sides: tuple[tuple[ArrayLike | None, ArrayLike | None], ...],
        source: Source | None,
        accumulate: str | None = None,
    ) -> Array:
        """A V variant. A side without counts is this rank's own block of the other."""
        algorithm = None if source is None else self._algorithms.find(source, kind, None).algorithm
        tables = [
            [
                None if row is None else self._row(what, row)
                for what, row in zip(_ROWS, side, strict=True)
            ]
            for side in sides
        ]
        own = [(tables[0][0] or tables[1][0] or self._row("counts", []))[self._rank]]
        (sent, sent_at), (got, got_at) = tables
        varied = (sent or own, sent_at), (got or own, got_at)
        array = np.asarray(data)
        if sent is None and array.size != own[0]:
            raise UsageError(
                f"counts[{self._rank}] is {own[0]}, but the data has {array.size} elements"
            )
        if out is None:
            ends = map(operator.add, got or own, got_at) if got_at else [sum(got or own)]
            out = np.zeros(max(ends), array.dtype)
        _require_output(kind, out, array.dtype)
        call = _name_of(array.dtype), _operator(op), 0, 0, varied, algorithm, accumulate
        if self._inner.run(kind, array, out, *call) is None:
            self._run_on_copies(kind, array, out, call)
        return out

    def _row(self, what: str, numbers: ArrayLike) -> list[int]:
        row = whole(what, numbers)
        if len(row) != self._ranks:
            raise UsageError(
                f"{what} must have one number for each of {self._ranks} ranks, not {len(row)}"
            )
        return row

    def _run_on_copies(self, kind: str, data: Array | None, out: Array | None, call: _Call) -> None:
        """For arrays that are strided, misaligned, byte-swapped, overlapping or narrow floats."""
        dtype = numpy_type(call[0])
        given, taken = (
            None if array is None else np.require(array, dtype, ["C", "A"]) for array in (data, out)
        )
        for _ in range(2):
            read, written = (None if array is None else as_bits(array) for array in (given, taken))
            if self._inner.run(kind, read, written, *call) is not None:
                break
            given = None if given is None else given.copy()
        else:
            raise UsageError("another call is using these arrays")
        if out is not None and taken is not out:
            out[...] = taken


def as_bits(array: Array) -> Array:
    """The runtime takes floats of 8 and 16 bits as unsigned integers."""
    is_narrow = array.itemsize <= 2 and array.dtype.kind in "fV"
    return array.view(f"u{array.itemsize}") if is_narrow else array
