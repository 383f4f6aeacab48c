"""Makes one call of the communicator, on any arrays, with the algorithm that the user named."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Sequence

import numpy as np

from hcclang import _core
from hcclang._errors import UsageError
from hcclang.torch._algorithms import Algorithm
from hcclang.torch._arrays import Array, packed

_ROOTED = {"broadcast", "reduce", "gather", "scatter"}
_VARIED = {"allgatherv", "reducescatterv", "all2allv"}
_CACHE_SIZE = 4096


class Dispatcher:
    def __init__(
        self,
        inner: _core.Communicator,
        rank: int,
        ranks: int,
        named: dict[str, Algorithm],
        accumulate: str | None,
    ) -> None:
        self.rank, self.ranks = rank, ranks
        self._inner, self._named, self._accumulate = inner, named, accumulate
        self._choose = functools.lru_cache(_CACHE_SIZE)(self._choose_uncached)
        self._ready: dict[_core.Plan, _core.Algorithm] = {}
        self._warned: set[str] = set()
        gather = _core.Collective.built_in("allgather", ranks, 0, False)
        self._plain_gather = _core.Algorithm.default_for(gather)
        #: Each runtime call is one *step* of the user's call, which has a single step unless more
        #: are added. If a rank fails before it has made all steps, the other ranks fail in the next
        #: one.
        self.add_steps = inner.add_steps
        self.label = inner.label

    def exchange(self, numbers: list[int]) -> Array:
        """Gathers a row of numbers from each rank in an extra step, with the default algorithm."""
        row, rows = np.array(numbers, np.int64), np.empty((self.ranks, len(numbers)), np.int64)
        self.add_steps(1)
        gather = self._plain_gather
        self._inner.run("allgather", row, rows, "int64", "sum", 0, row.size, None, gather)
        return rows

    def run(
        self,
        kind: str,
        data: Array | None,
        out: Array | None,
        dtype: str,
        lengths: Sequence[int],
        op: str = "sum",
        root: int = 0,
    ) -> None:
        """`lengths` has the count of a block or, for a V variant, those of all ranks' blocks."""
        algorithm = padded = varied = None
        if kind in self._named and any(lengths):
            algorithm, padded = self._choose(kind, root, tuple(lengths), dtype)
        if kind in _VARIED:
            varied = [(counts, None) for counts in self._own_counts(kind, [*lengths])]
        given = None if data is None else packed(data)
        taken = given if out is data else None if out is None else packed(out)
        if given is not None and padded:
            given = taken = np.pad(given.ravel(), (0, padded - given.size))
        # In place, the communicator may overwrite the rest of a larger input, so pass a copy.
        if given is not None and taken is not None and given.size > taken.size:
            given = given.copy() if np.may_share_memory(given, taken) else given
        call = dtype, op, root, padded or lengths[0], varied, algorithm, self._accumulate
        if self._inner.run(kind, given, taken, *call) is None:
            # The input and output overlap, but not in the in-place layout.
            apart = None if given is None else given.copy()
            if self._inner.run(kind, apart, taken, *call) is None:
                raise UsageError("another call is using these tensors")
        if out is not None and taken is not None and taken is not out:
            out[...] = taken.ravel()[: out.size].reshape(out.shape)

    def _own_counts(self, kind: str, lengths: list[int]) -> tuple[list[int], list[int]]:
        """The counts of this rank's input blocks, and of its output blocks."""
        rank, ranks = self.rank, self.ranks
        if kind == "all2allv":
            return lengths[rank * ranks : (rank + 1) * ranks], lengths[rank::ranks]
        return ([lengths[rank]], lengths) if kind == "allgatherv" else (lengths, [lengths[rank]])

    def _choose_uncached(
        self, kind: str, root: int, lengths: tuple[int, ...], dtype: str
    ) -> tuple[_core.Algorithm | None, int | None]:
        """Falls back to the default if no Plan fits, because PyTorch's own calls must not fail."""
        named = self._named[kind]
        fit = named.fit(root if kind in _ROOTED else None, ([*lengths], None, None), dtype)
        if isinstance(fit, str):
            if kind not in self._warned:
                self._warned.add(kind)
                warnings.warn(
                    f"hcclang: {kind} calls that {named.name!r} cannot take run as if no "
                    f"algorithm were named. Of the first: {fit}",
                    RuntimeWarning,
                    stacklevel=1,
                )
            return None, None
        plan, padded = fit
        if plan not in self._ready:
            self._ready[plan] = _core.Algorithm.from_plan(plan)
        return self._ready[plan], padded
