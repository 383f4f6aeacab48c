"""`predict` and `tune`, when they are given a job."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._language.context import HCCLANG
from hcclang._language.job import File, Job
from hcclang._results.base import from_json
from hcclang._results.step import JobPrediction, JobTuning
from hcclang._sources.source import NativeSource, Settings, Source, natives

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from hcclang._results.prediction import Comparison
    from hcclang._results.search import Tuning

    # With these, a type checker knows a verb's result from whether it is given a `Job`.
    Predicted = TypeVar("Predicted", covariant=True, default=Comparison)
    Tuned = TypeVar("Tuned", covariant=True, default=Tuning)

    class Predictable(Protocol[Predicted]):
        @property
        def _predicted(self) -> Predicted: ...

    class Tunable(Protocol[Tuned]):
        @property
        def _tuned(self) -> Tuned: ...


def names_collective(text: str) -> bool:
    """Whether `tune` should take it for a collective's name, right or wrong, and not for a job."""
    return not text.lower().endswith(".json") and not is_job(text)


def is_job(given: object) -> bool:
    """Whether it is a `Job`, or the path or the text of a job file."""
    return isinstance(given, Job) or (isinstance(given, str | os.PathLike) and _core.is_job(given))


def listed(sources: Any) -> list[Any]:
    return [sources] if isinstance(sources, Job | HCCLANG | str | os.PathLike) else [*sources]


def _natives(
    job: object, others: Sequence[Job | Source], settings: Settings
) -> tuple[File, list[NativeSource]]:
    """The job as the driver takes it, and the sources with those that only Python can run."""
    if not isinstance(job, Job | str | os.PathLike):
        raise TypeError(f"expected a collective's name, a Job or a path, not {job!r}")
    given, programs = (job._text(), job._programs) if isinstance(job, Job) else (job, {})
    scripts = (name for name in _core.job_algorithms(given) if ".py" in name.lower())
    sources = [one for one in others if not isinstance(one, Job) and not is_job(one)]
    if len(sources) < len(others):
        raise UsageError("give one job at a time")
    return given, natives([*sources, *programs.values(), *scripts], settings)


def predict_job(
    sources: Sequence[Job | Source], settings: Settings, given: dict[str, object]
) -> JobPrediction:
    if len(sources) > 1:
        raise UsageError("a job is predicted on its own; its calls name their algorithms")
    return from_json(JobPrediction, _core.predict_job(*_natives(sources[0], (), settings), given))


def tune_job(
    job: object, sources: Source | Iterable[Source], settings: Settings, given: dict[str, object]
) -> JobTuning:
    others = listed(sources)
    found, step, text = _core.tune_job(*_natives(job, others, settings), given)
    tuned = Job.load(text)
    programs = {one.name: one for one in others if isinstance(one, HCCLANG)}
    programs |= job._programs if isinstance(job, Job) else {}
    used = {task.get("algorithm") for task in tuned.tasks}
    tuned._programs = {name: one for name, one in programs.items() if name in used}
    return from_json(JobTuning, found, step=json.loads(step), job=tuned)
