"""What `emulate` returns, and its wording."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hcclang import _core
from hcclang._emulation.coverage import EmulatedCase
from hcclang._report import Fault
from hcclang._result import Result
from hcclang._sizes import show_size
from hcclang._words import counted


@dataclass(frozen=True, kw_only=True)
class EmulatedCall:
    """A call that ran to its end, taken alone. It also stands for those that repeat it."""

    #: Which calls of the run, counted from 1.
    calls: tuple[int, ...]
    #: Whether it was proved right. If not, it is here for its time.
    proved: bool
    #: What its time is for: `aicpu`, `ccu`, `aicpu+ccu`, or `host` if it launches no kernel.
    engine: str
    collective: str
    ranks: int
    in_place: bool
    root: int | None
    #: A rank's larger buffer.
    bytes: int
    transfers: int
    #: Whether all ranks get the same bits in floating point, and whether they reduce in rank order.
    same_bits: bool
    rank_order: bool
    #: The predicted time, and that which no algorithm can beat. None where there is none.
    time_us: float | None
    bound_us: float | None


@dataclass(frozen=True, kw_only=True)
class ServedCall:
    """One call of a collective, and the library that served it."""

    #: Its place among all of a rank's calls, from 1.
    position: int
    #: None if the library's symbols do not tell.
    function: str | None
    #: The file name of the operator's library, or None for the toolkit's own collectives.
    library: str | None
    #: The number by which `results` and the faults name it. A program's calls of the toolkit's own
    #: collectives have none.
    call: int | None
    #: The ranks whose call at that place this is.
    ranks: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class Emulation(Result):
    """The findings on an operator or a program. It is true if the verdict is `ok`."""

    #: That of a proof, which may be `unproved`; or `crash`, `hang` or `failed`.
    verdict: str
    #: The predicted time of the last of the results: for a project, one call at the largest size
    #: that was given, or else at 1 MiB.
    time_us: float | None
    topology: str
    down: tuple[str, ...]
    results: tuple[EmulatedCall, ...]
    #: Every call in order. For a project, those of the last size.
    served: tuple[ServedCall, ...]
    #: For a project, each kind of call that was made.
    covered: tuple[EmulatedCase, ...]
    #: Whether the outputs were compared with the reference, and agree.
    numbers_checked: bool
    #: What could not be judged, and why. It is empty if the verdict is `ok`.
    unproved: tuple[str, ...]
    faults: tuple[Fault, ...]
    warnings: tuple[str, ...]
    #: What the program printed, or the operator on a rank at fault.
    printed: str = field(repr=False)
    #: All of it, as the command prints it.
    text: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.verdict == "ok"


def locate(fault: _core.Fault, root: Path, warning: bool = False) -> Fault:
    """The fault with the text of its lines, whose files are named relative to `root`."""
    excerpts = [(str(root / file), _line(str(root / file), line)) for file, line in fault.lines]
    return Fault._of(fault, excerpts, warning)


def with_note(fault: Fault, note: str) -> Fault:
    return replace(fault, notes=(*fault.notes, note), text=f"{fault.text}\n  = note: {note}")


def _line(path: str, number: int) -> str | None:
    try:
        lines = Path(path).read_bytes().split(b"\n") if Path(path).is_file() else []
    except OSError:
        return None
    return lines[number - 1].decode("utf-8-sig", "replace") if 0 < number <= len(lines) else None


def emulated_calls(judgement: _core.Judgement) -> list[EmulatedCall]:
    """Those that are proved, or at least have a time."""
    return [_emulated(call) for call in judgement["calls"] if call["proved"] or call["prediction"]]


def _emulated(call: _core.Judged) -> EmulatedCall:
    collective = call["collective"]
    figures = call["prediction"] and call["prediction"].figures()
    return EmulatedCall(
        calls=tuple(call["numbers"]),
        proved=call["proved"],
        engine=call["engine"],
        collective=collective.name,
        ranks=collective.ranks,
        in_place=collective.in_place,
        root=collective.root,
        bytes=call["bytes"],
        transfers=call["plan"].measure()[0],
        same_bits=call["same_bits"],
        rank_order=call["rank_order"],
        time_us=figures["time_us"] if figures else None,
        bound_us=figures["bound_us"] or None if figures else None,
    )


def served_calls(judgement: _core.Judgement) -> tuple[ServedCall, ...]:
    return tuple(
        ServedCall(
            position=call["position"],
            function=call["function"],
            library=call["library"],
            call=call["call"],
            ranks=tuple(call["ranks"]),
        )
        for call in judgement["served"]
    )


def servers(calls: Sequence[ServedCall]) -> list[str]:
    """`served by libring.so: HcclAllReduce (calls 1, 2)`, for each run of like calls."""
    everyone = {rank for call in calls for rank in call.ranks}
    lines = []
    for (library, function, ranks), like in itertools.groupby(
        calls, lambda call: (call.library, call.function, call.ranks)
    ):
        numbers = [call.call for call in like]
        line = f"served by {library or 'the toolkit'}: {function or 'an operator'}"
        if None not in numbers:
            line += f" ({numbered([number or 0 for number in numbers])})"
        elif len(numbers) > 1:
            line += f", {len(numbers):,} times"
        if len(ranks) < len(everyone):
            line += f", on {numbered(ranks, 'rank')}"
        lines.append(line)
    return lines


def timing(call: EmulatedCall) -> str:
    """`512 KiB: predicted 23.1 us on aicpu (bound 2.0 us); 240 transfers`."""
    time = "no predicted time"
    if call.time_us is not None:
        time = f"predicted {call.time_us:,.1f} us on {call.engine}"
    bound = "" if call.bound_us is None else f" (bound {call.bound_us:,.1f} us)"
    return f"{show_size(call.bytes)}: {time}{bound}; {counted(call.transfers, 'transfer')}"


def numbered(numbers: Sequence[int], noun: str = "call") -> str:
    """`call 1`, `calls 1, 2`, `calls 1, 2, 3 and 97 more`."""
    more = f" and {len(numbers) - 3:,} more" if len(numbers) > 3 else ""
    return f"{noun}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:3]))}{more}"


def ordered(calls: int) -> str:
    subject = "1 call has" if calls == 1 else f"{calls:,} calls in a row have"
    return f"proved: {subject} no deadlock, lost notify or race"
