"""Runs a Bundle on numbers."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from numpy.typing import ArrayLike, DTypeLike

from hcclang._errors import UsageError
from hcclang._numbers import Counts, as_arrays, call_sizes, run, type_name
from hcclang._report import Simulation
from hcclang._subject import Subject


def run_bundle(
    subject: Subject,
    count: int | None,
    counts: Counts | None,
    dtype: DTypeLike | None,
    op: str,
    inputs: Iterable[ArrayLike | None] | None,
    seed: int,
) -> Simulation:
    """Runs the Plans that a call of this size gets or, if it is given no size, all of them."""
    arrays = None if inputs is None else as_arrays(inputs, dtype)
    if arrays or count is not None or counts is not None:
        name = type_name(arrays[0].dtype if arrays else "fp32" if dtype is None else dtype)
        subject = subject.serving(
            lambda plan: plan.bytes_of(call_sizes(plan, count, counts, arrays), name)
        )
    if arrays and len(subject.plans) > 1:
        raise UsageError(
            f"Bundle {subject.bundle!r} has {len(subject.plans)} Plans for these inputs; "
            "pick one by ranks, topology or root"
        )
    result = run(
        subject.in_rounds(),
        count=count,
        counts=counts,
        dtype=dtype,
        op=op,
        inputs=arrays,
        seed=seed,
    )
    return dataclasses.replace(result, text="\n".join(_once_each(result.text.split("\n"))))


def _once_each(lines: list[str]) -> list[str]:
    """Plans that agree with the reference all say so in the same words."""
    return [a for a, b in zip(lines, [*lines[1:], None], strict=True) if a != b or not a]
