"""Says which calls a verdict on an operator covers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from hcclang._emulation.attempts import Attempt, Trial
from hcclang._emulation.caller import takes_operator
from hcclang._words import counted


@dataclass(frozen=True, kw_only=True)
class EmulatedCase:
    """One kind of call that was made of an operator, and what came of it."""

    #: The elements of a block, or of the longest; and a rank's larger buffer.
    count: int
    bytes: int
    dtype: str
    #: None for a collective that has none.
    op: str | None
    root: int | None
    in_place: bool
    #: Whether it was run on numbers.
    data: bool
    #: The type and the operator of the call before it, if that had others.
    after: str | None
    #: A verdict; or `refused` or `handed-over`, if the operator does not accept it.
    outcome: str
    #: Those with which `emulate` makes this call alone.
    options: str


def _reduction(dtype: str, op: str, trial: Trial) -> str:
    return f"{dtype} by {op}" if takes_operator(trial.case.collective.kind) else dtype


def emulated_case(attempt: Attempt) -> EmulatedCase:
    trial, called, first = attempt.trial, attempt.trial.case.collective, attempt.trial.first
    return EmulatedCase(
        count=trial.count,
        bytes=trial.bytes,
        dtype=trial.dtype,
        op=trial.op if takes_operator(called.kind) else None,
        root=called.root,
        in_place=called.in_place,
        data=trial.data,
        after=None if first is None else _reduction(first.dtype, first.op, trial),
        outcome=attempt.outcome,
        options=trial.options,
    )


def reproduction(attempt: Attempt) -> str:
    """A note for a fault that was found in another call than the usual one."""
    case = emulated_case(attempt)
    if case.after:
        return f"found in a call with {case.options} that follows one of {case.after}"
    return f"found with {case.options}; give these options to repeat it"


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, sorted(set(numbers))))


def _types(trials: Sequence[Trial]) -> str:
    """`fp32, fp16 by sum, max; int8 by max`."""
    ops: dict[str, dict[str, None]] = {}
    for trial in trials:
        ops.setdefault(trial.dtype, {})[trial.op] = None
    types: dict[str, list[str]] = {}
    for dtype, own in ops.items():
        types.setdefault(", ".join(sorted(own, reverse=True)), []).append(dtype)
    return "; ".join(_reduction(", ".join(all_), op, trials[0]) for op, all_ in types.items())


def _places(trials: Sequence[Trial]) -> list[str]:
    called = [trial.case.collective for trial in trials]
    roots = {one.root for one in called if one.root is not None}
    places = [f"root{'s' * (len(roots) > 1)} {_listed(roots)}"] if roots else []
    forms = {"in place" if one.in_place else "out of place" for one in called}
    return [*places, " and ".join(sorted(forms, reverse=True))]


def coverage_lines(attempts: Sequence[Attempt]) -> list[str]:
    """What was right, as far as it could be judged, and what the operator does not accept."""
    right = [one.trial for one in attempts if one.is_accepted and not one.is_faulty]
    declined = [one.trial for one in attempts if one.judgement and not one.is_accepted]
    lines = []
    if right:
        even = [trial for trial in right if not trial.is_uneven]
        moved = {trial.count for trial in even if trial.data}
        dry = {trial.count for trial in even} - moved
        sizes = [f"count{'s' * (len(moved) > 1)} {_listed(moved)}"] * bool(moved)
        sizes += ["uneven counts"] * (len(even) < len(right))
        sizes += [f"without data, count{'s' * (len(dry) > 1)} {_listed(dry)}"] * bool(dry)
        lines += [f"covered: {'; '.join(sizes)}"]
        lines += [f"covered: {'; '.join([_types(right), *_places(right)])}"]
    if right and declined:
        pairs = {(one.dtype, one.op) for one in declined} - {(one.dtype, one.op) for one in right}
        rest = [one for one in declined if (one.dtype, one.op) not in pairs]
        roots = {one.case.collective.root or 0 for one in rest}
        roots -= {one.case.collective.root or 0 for one in right}
        counts = {one.count for one in rest} - {one.count for one in right}
        noun = "other reduction" if takes_operator(right[0].case.collective.kind) else "other type"
        parts = [counted(len(pairs), noun)] * bool(pairs)
        parts += [f"count{'s' * (len(counts) > 1)} {_listed(counts)}"] * bool(counts)
        parts += [f"root{'s' * (len(roots) > 1)} {_listed(roots)}"] * bool(roots)
        in_place = [any(one.case.collective.in_place for one in them) for them in (rest, right)]
        parts += ["calls in place"] * (in_place == [True, False])
        lines += [f"not accepted: {'; '.join(parts or [counted(len(declined), 'case')])}"]
    return lines
