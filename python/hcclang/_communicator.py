"""Collective calls among real processes."""

from __future__ import annotations

import contextlib
import math
import operator
import os
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hcclang import _core
from hcclang._collectives import Collective
from hcclang._errors import UsageError
from hcclang._subject import Source

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    Array = NDArray[Any]


def require_runtime() -> None:
    if not hasattr(_core, "Communicator"):
        raise UsageError("running on real processes needs Linux")


def _rank(what: str, number: int) -> int:
    if not 0 <= operator.index(number) < 2**32:
        raise UsageError(f"{what}={number} is out of range")
    return operator.index(number)


class Communicator:
    """One rank's end of a job on this host. It returns once all `ranks` have joined.

    Rank 0 listens at `endpoint`, which is `tcp://host:port`. All ranks make the same calls in the
    same order. A call returns `out`, which it makes if none is given; `out=data` works in place.
    `algorithm` is a library name, a program or a file, and by default is picked by the size.
    """

    __module__ = "hcclang"

    def __init__(self, endpoint: str, rank: int, ranks: int, *, timeout: float = 300) -> None:
        require_runtime()
        # NumPy takes longer to import than most proofs take, so the package does without it.
        from hcclang._calls import Calls

        self._rank, self._ranks = _rank("rank", rank), _rank("ranks", ranks)
        self._inner = _core.Communicator(endpoint, self._rank, self._ranks, timeout)
        self._calls = Calls(self._inner, self._rank, self._ranks)
        _open.add(self)

    @property
    def rank(self) -> int:
        """This rank."""
        return self._rank

    @property
    def ranks(self) -> int:
        """How many ranks there are."""
        return self._ranks

    def close(self) -> None:
        """Leaves the job. Windows stay valid as arrays."""
        self._inner.close()

    def __enter__(self) -> Communicator:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Communicator: rank {self._rank} of {self._ranks}>"

    def barrier(self) -> None:
        """Returns when all ranks have called it."""
        self._inner.barrier()

    def window(self, shape: int | Sequence[int], dtype: DTypeLike = "float32") -> Array:
        """A zeroed array that peers address directly, which makes large calls faster.

        All ranks call this, each with a shape of its own. Views of it are windows too.
        """
        import numpy as np

        from hcclang._numbers import numpy_type, type_name

        try:
            extents = [operator.index(extent) for extent in np.ravel(shape)]
            element = numpy_type(type_name(dtype))
            size = math.prod(extents) * element.itemsize
            if min(extents, default=0) < 0 or size > 2**47:
                raise UsageError(f"there can be no window of shape {shape}")
        except Exception as error:
            self._calls.refuse("window", error)
            raise
        return np.asarray(self._inner.window(size)).view(element).reshape(extents)

    def all_reduce(
        self,
        data: ArrayLike,
        out: Array | None = None,
        *,
        op: str = "sum",
        algorithm: Source | None = None,
    ) -> Array:
        """Combines all ranks' data, for all."""
        return self._calls.make("allreduce", data, out, op, 0, algorithm)

    def all_gather(
        self, data: ArrayLike, out: Array | None = None, *, algorithm: Source | None = None
    ) -> Array:
        """Joins all ranks' data along the first axis, for all."""
        return self._calls.make("allgather", data, out, "sum", 0, algorithm)

    def reduce_scatter(
        self,
        data: ArrayLike,
        out: Array | None = None,
        *,
        op: str = "sum",
        algorithm: Source | None = None,
    ) -> Array:
        """Combines all ranks' data, and gives rank r the r-th of its equal parts."""
        return self._calls.make("reducescatter", data, out, op, 0, algorithm)

    def all2all(
        self, data: ArrayLike, out: Array | None = None, *, algorithm: Source | None = None
    ) -> Array:
        """Sends rank r the r-th of the data's equal parts, and joins what all ranks sent."""
        return self._calls.make("all2all", data, out, "sum", 0, algorithm)

    def broadcast(self, data: Array, *, root: int = 0, algorithm: Source | None = None) -> Array:
        """Overwrites `data` with the root's, and returns it."""
        return self._calls.make("broadcast", data, data, "sum", root, algorithm)

    def reduce(
        self,
        data: ArrayLike,
        out: Array | None = None,
        *,
        op: str = "sum",
        root: int = 0,
        algorithm: Source | None = None,
    ) -> Array | None:
        """Combines all ranks' data for the root. The others get `None`."""
        return self._calls.make("reduce", data, out, op, root, algorithm)

    def gather(
        self,
        data: ArrayLike,
        out: Array | None = None,
        *,
        root: int = 0,
        algorithm: Source | None = None,
    ) -> Array | None:
        """Joins all ranks' data along the first axis for the root. The others get `None`."""
        return self._calls.make("gather", data, out, "sum", root, algorithm)

    def scatter(
        self,
        data: ArrayLike | None,
        out: Array | None = None,
        *,
        root: int = 0,
        algorithm: Source | None = None,
    ) -> Array:
        """Gives rank r the r-th of the equal parts of the root's data.

        The others give `out`, or data of the root's shape and type, whose values are ignored.
        """
        return self._calls.make("scatter", data, out, "sum", root, algorithm)

    def all_gather_v(
        self,
        data: ArrayLike,
        out: Array | None = None,
        *,
        counts: ArrayLike,
        displacements: ArrayLike | None = None,
        algorithm: Source | None = None,
    ) -> Array:
        """Like `all_gather`, but rank r brings `counts[r]` elements, and the result is flat."""
        sides = (None, None), (counts, displacements)
        return self._calls.varied("allgatherv", data, out, "sum", sides, algorithm)

    def reduce_scatter_v(
        self,
        data: ArrayLike,
        out: Array | None = None,
        *,
        counts: ArrayLike,
        displacements: ArrayLike | None = None,
        op: str = "sum",
        algorithm: Source | None = None,
    ) -> Array:
        """Like `reduce_scatter`, but rank r gets `counts[r]` elements."""
        sides = (counts, displacements), (None, None)
        return self._calls.varied("reducescatterv", data, out, op, sides, algorithm)

    def all2all_v(
        self,
        data: ArrayLike,
        out: Array | None = None,
        *,
        send_counts: ArrayLike,
        receive_counts: ArrayLike,
        send_displacements: ArrayLike | None = None,
        receive_displacements: ArrayLike | None = None,
        algorithm: Source | None = None,
    ) -> Array:
        """Like `all2all`, but with the elements that this rank sends to and gets from each."""
        sides = (send_counts, send_displacements), (receive_counts, receive_displacements)
        return self._calls.varied("all2allv", data, out, "sum", sides, algorithm)

    def run(
        self,
        what: Collective | Source,
        data: ArrayLike | None,
        out: Array | None = None,
        *,
        op: str = "sum",
    ) -> Array | None:
        """Runs a collective such as `SendRecv(4, pairs)` or one of your own, or a program for one.

        A rank without an input gives `out`, or data of one block, whose values are ignored. One
        without an output gets `None`.
        """
        return self._calls.make(None, data, out, op, 0, what)


_open: weakref.WeakSet[Communicator] = weakref.WeakSet()


def _close_all() -> None:
    """A forked child would pass for its parent's rank."""
    for communicator in _open:
        with contextlib.suppress(UsageError):
            communicator.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_all)
