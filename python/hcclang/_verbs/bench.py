"""The `bench` verb."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from hcclang import _core
from hcclang._arrays.communicator import join
from hcclang._language.topology import Cluster, as_topology
from hcclang._results.base import from_json
from hcclang._results.benchmark import Benchmark
from hcclang._sources.source import Source, native
from hcclang._verbs.options import Size, options, rank_command
from hcclang._verbs.plugins import plugin_setup

if TYPE_CHECKING:
    from hcclang._arrays.conversion import Counts


def bench(
    source: Source,
    *,
    size: Size | Iterable[Size] | None = None,
    counts: Counts | None = None,
    collective: str | None = None,
    buffers: str = "plain",
    dtype: str = "fp32",
    op: str = "sum",
    accumulate: str | None = None,
    target: str | None = None,
    topology: Cluster | None = None,
    ranks: int | None = None,
    root: int | None = None,
    in_place: bool | None = None,
    settings: Mapping[str, object] | None = None,
    endpoint: str | None = None,
    rank: int | None = None,
) -> Benchmark:
    """`hcclang bench`: runs a source on real processes, verifies the result, and times it.

    A collective's name stands for the communicator's default. `size` is the bytes of a rank's
    larger buffer; a V variant may take `counts` instead. `collective` picks one of a Bundle's.
    It starts the ranks itself, unless this process is one: under mpirun, torchrun or srun, or given
    `endpoint`, `rank` and `ranks`. `accumulate` is as for `simulate`. Raises `CheckError` for a
    faulty source.
    """
    # NumPy takes longer to import than most proofs take.
    from hcclang._arrays.bench_rank import TIMEOUT, measure
    from hcclang._arrays.conversion import type_name

    command, topology = rank_command(), None if topology is None else as_topology(topology)
    what, given = native(source, settings), options(locals(), dtype=type_name(dtype))
    # A launcher's only process is a shell, and not a job.
    if endpoint is None and rank is None and (_core.launched_rank() or ("", 0, 1))[2] == 1:
        return from_json(Benchmark, _core.bench(what, command, given))
    if rank is not None and ranks is None and topology is not None:
        ranks = topology.ranks
    with contextlib.closing(join(endpoint, rank, ranks, TIMEOUT, plugin_setup(topology))) as job:
        own = job.rank, job.hosts, lambda text: json.dumps(measure(json.loads(text), job))
        return from_json(Benchmark, _core.bench(what, own, given))
