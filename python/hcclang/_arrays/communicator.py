"""Collective calls among real processes."""

from __future__ import annotations

import atexit
import contextlib
import operator
import os
import weakref
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hcclang import _core
from hcclang._arrays.guard import guarded
from hcclang._errors import UsageError
from hcclang._language.collectives import Collective
from hcclang._language.topology import Cluster, Topology, as_topology, wrap
from hcclang._results.base import from_json
from hcclang._results.plugins import Plugins
from hcclang._sources.source import Source
from hcclang._verbs.options import File, require_linux
from hcclang._verbs.plugins import PluginSetup, plugin_setup

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike, NDArray

    Array = NDArray[Any]


def _rank(what: str, number: int) -> int:
    if not 0 <= operator.index(number) < 2**32:
        raise UsageError(f"{what}={number} is out of range")
    return operator.index(number)


def join(
    endpoint: str | None, rank: int | None, ranks: int | None, timeout: float, setup: PluginSetup
) -> _core.Communicator:
    """Joins as that rank or, given none, as the one that the launcher says."""
    if rank is None:
        launcher, _, started = _core.launched_rank() or (None, 0, ranks)
        if ranks not in (None, started):
            plural = "" if started == 1 else "s"
            raise UsageError(f"{launcher} started {started} rank{plural}, but ranks={ranks}")
        return _core.Communicator.launched(endpoint, timeout, setup)
    if endpoint is None or ranks is None:
        raise UsageError("with a rank, give the endpoint and the number of ranks too")
    return _core.Communicator(endpoint, _rank("rank", rank), _rank("ranks", ranks), timeout, setup)


_collective = guarded("_inner")


class Communicator:
    """One rank's end of a job. It returns once all `ranks` have joined.

    Rank 0 listens at `endpoint`, which is `tcp://host:port`. Under mpirun, torchrun or srun, all
    three may be left out. All ranks make the same calls in the same order. A call returns `out`,
    which it makes if none is given; `out=data` works in place.

    `algorithm` is a library name, a program or a file. A call that names none gets the best
    plugin's, or the default. `plugins` adds to those of the environment, and `topology` is the
    cluster that they, Bundles and programs are told of, instead of a server for each host.

    With `accumulate="fp32"`, a sum or a product of 16-bit floats is done in fp32 and rounded once.
    """

    def __init__(
        self,
        endpoint: str | None = None,
        rank: int | None = None,
        ranks: int | None = None,
        *,
        timeout: float = 300,
        topology: Cluster | None = None,
        plugins: File | Iterable[File] = (),
    ) -> None:
        require_linux()
        # NumPy takes longer to import than most proofs take, so the package does without it.
        from hcclang._arrays.calls import Calls

        self._topology = None if topology is None else as_topology(topology)
        self._inner = join(endpoint, rank, ranks, timeout, plugin_setup(self._topology, plugins))
        self._rank, self._ranks = self._inner.rank, len(self._inner.hosts)
        self._calls = Calls(self._inner, self._topology)
        _open.add(self)

    @property
    def rank(self) -> int:
        """This rank."""
        return self._rank

    @property
    def ranks(self) -> int:
        """How many ranks there are."""
        return self._ranks

    @property
    def hosts(self) -> list[list[int]]:
        """Each host's ranks."""
        return self._inner.cluster().servers

    @property
    def topology(self) -> Topology:
        """The cluster that was given, or else one with a server for each host."""
        return self._topology or wrap(self._inner.cluster())

    @property
    def last_algorithm(self) -> str | None:
        """The name of the Plan that the latest collective was given."""
        return self._inner.last_algorithm()

    def plugins(self) -> Plugins:
        """What loaded, what did not, and how the latest choice came about. It is no collective."""
        return from_json(Plugins, self._inner.plugins())

    @_collective
    def reload_plugins(self) -> None:
        """Reads the settings and all plugins anew. All ranks call this."""
        self._inner.reload_plugins()

    @_collective
    def load_plugin(self, path: File) -> None:
        """Adds a plugin, and loads the others anew. All ranks call this, each with its own path."""
        self._inner.load_plugin(Path(os.fsdecode(path)).absolute())

    @_collective
    def unload_plugin(self, name: File) -> None:
        """Takes out an algorithm, or a plugin by its path or file name. All ranks call this."""
        self._inner.unload_plugin(os.fsdecode(name))

    def close(self) -> None:
        """Leaves the job. Windows stay valid as arrays."""
        self._inner.close()

    def __enter__(self) -> Communicator:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Communicator: rank {self._rank} of {self._ranks}>"

    @_collective
    def barrier(self) -> None:
        """Returns when all ranks have called it."""
        self._inner.barrier()

    @_collective
    def window(self, shape: int | Sequence[int], dtype: DTypeLike = "float32") -> Array:
        """A zeroed array that peers address directly, which makes large calls faster.

        All ranks call this, each with a shape of its own. Views of it are windows too.
        """
        return self._calls.window(shape, dtype)

    @_collective
    def all_reduce(
        self,
        data: ArrayLike,
        out: Array | None = None,
        *,
        op: str = "sum",
        accumulate: str | None = None,
        algorithm: Source | None = None,
    ) -> Array:
        """Combines all ranks' data, for all."""
        return self._calls.make("allreduce", data, out, op, 0, algorithm, accumulate)

    @_collective
    def all_gather(
        self, data: ArrayLike, out: Array | None = None, *, algorithm: Source | None = None
    ) -> Array:
        """Joins all ranks' data along the first axis, for all."""
        return self._calls.make("allgather", data, out, "sum", 0, algorithm)

    @_collective
    def reduce_scatter(
        self,
        data: ArrayLike,
        out: Array | None = None,
        *,
        op: str = "sum",
        accumulate: str | None = None,
        algorithm: Source | None = None,
    ) -> Array:
        """Combines all ranks' data, and gives rank r the r-th of its equal parts."""
        return self._calls.make("reducescatter", data, out, op, 0, algorithm, accumulate)

    @_collective
    def all2all(
        self, data: ArrayLike, out: Array | None = None, *, algorithm: Source | None = None
    ) -> Array:
        """Sends rank r the r-th of the data's equal parts, and joins what all ranks sent."""
        return self._calls.make("all2all", data, out, "sum", 0, algorithm)

    @_collective
    def broadcast(self, data: Array, *, root: int = 0, algorithm: Source | None = None) -> Array:
        """Overwrites `data` with the root's, and returns it."""
        return self._calls.make("broadcast", data, data, "sum", root, algorithm)

    @_collective
    def reduce(
        self,
        data: ArrayLike,
        out: Array | None = None,
        *,
        op: str = "sum",
        accumulate: str | None = None,
        root: int = 0,
        algorithm: Source | None = None,
    ) -> Array | None:
        """Combines all ranks' data for the root. The others get `None`."""
        return self._calls.make("reduce", data, out, op, root, algorithm, accumulate)

    @_collective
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

    @_collective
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

    @_collective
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

    @_collective
    def reduce_scatter_v(
        self,
        data: ArrayLike,
        out: Array | None = None,
        *,
        counts: ArrayLike,
        displacements: ArrayLike | None = None,
        op: str = "sum",
        accumulate: str | None = None,
        algorithm: Source | None = None,
    ) -> Array:
        """Like `reduce_scatter`, but rank r gets `counts[r]` elements."""
        sides = (counts, displacements), (None, None)
        return self._calls.varied("reducescatterv", data, out, op, sides, algorithm, accumulate)

    @_collective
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

    @_collective
    def run(
        self,
        what: Collective | Source,
        data: ArrayLike | None,
        out: Array | None = None,
        *,
        op: str = "sum",
        accumulate: str | None = None,
    ) -> Array | None:
        """Runs a collective such as `SendRecv(4, pairs)` or one of your own, or a program for one.

        A rank without an input gives `out`, or data of one block, whose values are ignored. One
        without an output gets `None`.
        """
        return self._calls.make(None, data, out, op, 0, what, accumulate)


_open: weakref.WeakSet[Communicator] = weakref.WeakSet()


def _close_all() -> None:
    """A forked child would pass for its parent's rank, and a process that just ends for dead."""
    for communicator in _open:
        with contextlib.suppress(UsageError):
            communicator.close()


atexit.register(_close_all)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_all)
