"""The verbs that predict times, and search for faster algorithms."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, cast

from hcclang import _core
from hcclang._language.topology import Cluster
from hcclang._results.base import from_json
from hcclang._results.calibration import Calibration
from hcclang._results.prediction import Comparison
from hcclang._results.search import Synthesis, Tuning
from hcclang._sources.source import Source, natives
from hcclang._verbs.options import (
    File,
    Size,
    each_item,
    options,
    rank_command,
    termination_as_exception,
    toolkit_library,
)
from hcclang._verbs.steps import is_job, listed, names_collective, predict_job, tune_job

if TYPE_CHECKING:
    from hcclang._arrays.conversion import Counts, Samples
    from hcclang._verbs.steps import Predictable, Predicted, Tunable, Tuned


def predict(
    sources: Source | Iterable[Source] | Predictable[Predicted],
    *,
    topology: Cluster | None = None,
    size: Size | Iterable[Size] | None = None,
    counts: Counts | None = None,
    dtype: str = "fp32",
    op: str = "sum",
    hccl: str | os.PathLike[str] | None = None,
    html: str | os.PathLike[str] | None = None,
    trace: str | os.PathLike[str] | None = None,
    compute_before: str | None = None,
    compute_after: str | None = None,
    rows: int | None = None,
    tiles: str | Sequence[int] | None = None,
    slowdown: float | None = None,
    target: str | None = None,
    ranks: int | None = None,
    root: int | None = None,
    in_place: bool | None = None,
    settings: Mapping[str, object] | None = None,
) -> Predicted:
    """`hcclang predict`: proves each source, and predicts its time on a cluster at each size.

    A collective's name stands for all of the library's algorithms that apply. `size` is the bytes
    of a rank's larger buffer; a V variant may take `counts` instead, and a recorded Plan has its
    own. `ranks` alone stands for a full mesh of 950s. Without a `target`, saved Plans keep their
    own, and the other sources take the one that those share, or else "aicpu" on an Ascend cluster.
    `hccl` is a folder with HCCL's built libraries, which are then timed too. Raises `CheckError`
    if a source is at fault or needs a missing path.

    `compute_before` or `compute_after` is a matrix product to overlap, as "803us" or
    "4096x3072x8192@257TFLOPS". The result has the best tiling of its `rows`, and rates `tiles`.

    Given a `Job` or a job file, it predicts that whole step, and returns a `JobPrediction`.
    """
    given = options(locals())
    with _running_hccl(given):
        if any(map(is_job, each := listed(sources))):
            return cast("Predicted", predict_job(each, settings, given))
        found = _core.predict(natives(each, settings), given)
        return cast("Predicted", from_json(Comparison, found))


def calibrate(
    logs: File | Iterable[File],
    output: File | None = None,
    *,
    topology: Cluster | None = None,
    collective: str | None = None,
    algorithm: Source | None = None,
    target: str | None = None,
    root: int | None = None,
    in_place: bool | None = None,
    dtype: str = "fp32",
    op: str = "sum",
    settings: Mapping[str, object] | None = None,
    hccl: File | None = None,
    html: File | None = None,
    force: bool = False,
) -> Calibration:
    """`hcclang calibrate`: fits a cluster's figures to measured times.

    `logs` are outputs of hccl_test, nccl-tests or a generated test program, or msprof's
    communication files. `collective` and `dtype` say what a log does not. `algorithm` is what ran,
    if that was not the library's own choice. `output` is a cluster file, which every verb takes as
    its topology. `force` overwrites one that was edited.
    """
    given = options(locals())
    files = [logs] if isinstance(logs, str | os.PathLike) else [*logs]
    source = None if algorithm is None else natives([algorithm], settings)[0]
    with _running_hccl(given):
        return from_json(Calibration, _core.calibrate(files, source, given))


def synthesize(
    collective: str,
    output: str | os.PathLike[str] | None = None,
    *,
    topology: Cluster | None = None,
    size: Size | None = None,
    counts: Samples | None = None,
    target: str | None = None,
    ranks: int | None = None,
    root: int | None = None,
    in_place: bool = False,
    dtype: str = "fp32",
    op: str = "sum",
    seed: int = 0,
    budget: float | str | None = None,
    hccl: str | os.PathLike[str] | None = None,
    html: str | os.PathLike[str] | None = None,
) -> Synthesis:
    """`hcclang synthesize`: finds a fast algorithm for a cluster and a size, and proves it.

    `output` is a `.xml` or `.json` file for the Plan. `budget` is in seconds, or such as "2m".
    Ctrl-C ends the search with its best so far. `ranks` alone stands for a full mesh of 950s.
    `target` is by default "aicpu" on an Ascend cluster, and "generic" on any other. `hccl` is a
    folder with HCCL's built libraries, which are then the baseline. A V variant takes `counts` in
    place of a size: those of one call, or a list of several samples.
    """
    given = options(locals(), progress=True, is_sampled=True)
    with _running_hccl(given):
        found, plan = _core.synthesize(collective, given)
    return from_json(Synthesis, found, _plan=plan)


def tune(
    collective: File | Tunable[Tuned],
    sources: Source | Iterable[Source] = (),
    output: str | os.PathLike[str] | None = None,
    *,
    topology: Cluster | Iterable[Cluster] | None = None,
    ranks: int | None = None,
    target: str | Iterable[str] | None = None,
    size: Size | Iterable[Size] | None = None,
    counts: Samples | None = None,
    measure: bool = False,
    synthesis: bool | None = None,
    batch_invariant: bool = False,
    root: int | None = None,
    in_place: bool = False,
    dtype: str = "fp32",
    op: str = "sum",
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    budget: float | str | None = None,
    hccl: str | os.PathLike[str] | None = None,
    rules: str | os.PathLike[str] | None = None,
) -> Tuned:
    """`hcclang tune`: picks the fastest algorithm for each range of sizes, and writes a Bundle.

    The candidates are `sources`, the library and synthesis, on every `topology` and for every
    root unless `root` is given. They are compared at each `size` by the time model or, with
    `measure`, on real processes. `target` is by default "cpu" with `measure`, "aicpu" if that
    serves all the clusters, and otherwise "generic". With "aiv,aicpu" or "aiv,ccu", each entry has
    the engine that is faster at its sizes. Raises `CheckError` if a source is at fault.

    A V variant is tuned for `counts`, of one call or several. With `batch_invariant`, an element's
    result depends on neither the size of a call nor its place in the buffer.

    `hccl` is a folder with HCCL's built libraries, which are then the baseline. With it, `rules`
    is a file for HCCL's tuner plugin, which gets the fastest of HCCL's own algorithms.

    Given a `Job` or a job file in place of a collective, it picks algorithms for that step as a
    whole, writes the job with them, and returns a `JobTuning`.
    """
    first, *others = each_item(target) or [target]
    given = options(
        locals(),
        target=first,
        other_targets=others,
        is_sampled=True,
        progress=True,
        rank_command=rank_command() if measure else None,
    )
    with _running_hccl(given):
        if not isinstance(collective, str) or not names_collective(collective):
            return cast("Tuned", tune_job(collective, sources, settings, given))
        found = _core.tune(collective, natives(sources, settings), given)
        return cast("Tuned", from_json(Tuning, found))


def _running_hccl(given: dict[str, object]) -> AbstractContextManager[None]:
    """If the options name HCCL's libraries, adds the toolkit on which their processes run."""
    if given["hccl"] is None:
        return nullcontext()
    given["toolkit_library"] = toolkit_library()
    return termination_as_exception()
