"""Runs our own caller on every rank, and tells it what to call."""

from __future__ import annotations

import difflib
import re
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from hcclang import _core
from hcclang._emulation.processes import Run, family, tail, watch
from hcclang._errors import UsageError

# By collective: its usual name, and its parameters before the communicator and the stream.
_SIGNATURES = {
    "allreduce": ("HcclAllReduce", "input output count type op"),
    "reduce": ("HcclReduce", "input output count type op root"),
    "reducescatter": ("HcclReduceScatter", "input output count type op"),
    "allgather": ("HcclAllGather", "input output count type"),
    "scatter": ("HcclScatter", "input output count type root"),
    "gather": ("HcclGather", "input output count type root"),
    "broadcast": ("HcclBroadcast", "output count type root"),
    "all2all": ("HcclAlltoAll", "input count type output count type"),
    "reducescatterv": ("HcclReduceScatterV", "input in-counts in-starts output out-count type op"),
    "allgatherv": ("HcclAllGatherV", "input in-count output out-counts out-starts type"),
    "all2allv": (
        "HcclAlltoAllV",
        "input in-counts in-starts type output out-counts out-starts type",
    ),
    "sendrecv": ("HcclSendRecv", "input output count type"),
    "custom": ("HcclCustom", "input output count type op"),
}
# What a selector in HCCL's plugin format exports.
_SELECTOR = {"Select", "HcclAlgoPluginQueryEntries"}
_WITH_MATRIX = "input matrix type output type"
# As HcclDataType and HcclReduceOp number them.
_TYPES = "int8 int16 int32 fp16 fp32 int64 uint64 uint8 uint16 uint32 fp64 bf16"
OPS = ("sum", "prod", "max", "min")
_SCRATCH_BYTES = 400 << 20


@dataclass(frozen=True)
class Operator:
    """One function, or a pair that sends and receives."""

    library: Path
    symbols: tuple[str, ...]

    def __str__(self) -> str:
        return " and ".join(self.symbols)


def takes_operator(kind: str) -> bool:
    return "op" in _SIGNATURES[kind][1].split()


def _named(functions: Mapping[str, Path], usual: str) -> str | None:
    in_plugin = usual.replace("Hccl", "HcclAlgoPlugin").replace("AlltoAll", "AllToAll")
    return next((name for name in (usual, f"{usual}Custom", in_plugin) if name in functions), None)


def _usual_symbols(functions: Mapping[str, Path], kind: str) -> tuple[str, ...]:
    alone = _named(functions, _SIGNATURES[kind][0])
    if alone is None and kind == "all2allv":
        alone = _named(functions, "HcclAlltoAllVC")
    send, receive = _named(functions, "HcclSend"), _named(functions, "HcclRecv")
    if alone is None and kind == "sendrecv" and send and receive:
        return send, receive
    return () if alone is None else (alone,)


def _entries(functions: Mapping[str, Path]) -> list[str]:
    names = functions.keys() - _SELECTOR if functions.keys() >= _SELECTOR else functions
    return sorted(name for name in names if not name.lower().endswith("kernel"))


def only_collective(functions: Mapping[str, Path], made_for: set[str]) -> str:
    """The collective that a project is for, by the names that it exports or else its manifest."""
    kinds = [kind for kind in _SIGNATURES if _usual_symbols(functions, kind)] or [*made_for]
    if len(kinds) != 1:
        exported = ", ".join(_entries(functions)) or "no C function"
        raise UsageError(f"give --collective; the project exports {exported}")
    return kinds[0]


def find_operator(functions: Mapping[str, Path], kind: str, symbol: str | None) -> Operator:
    entries = _entries(functions)
    symbols = _usual_symbols(functions, kind) if symbol is None else tuple(symbol.split(","))
    is_other = any(_usual_symbols(functions, other) for other in _SIGNATURES)
    if not symbols and len(entries) == 1 and not is_other:
        symbols = (entries[0],)
    missing = [name for name in symbols or [_SIGNATURES[kind][0]] if name not in functions]
    if missing:
        near = difflib.get_close_matches(missing[0], entries, 8, 0)
        known = f"it exports {', '.join(near)}" if near else 'declare it extern "C"'
        raise UsageError(f"the project does not export {missing[0]}; {known}; see --symbol")
    if len(symbols) > (2 if kind == "sendrecv" else 1):
        raise UsageError("give one symbol or, for sendrecv, two: the sender's and the receiver's")
    return Operator(functions[symbols[0]], symbols)


def _steps(
    operator: Operator, case: _core.Case, rank: int, arrays: Sequence[_core.Array]
) -> Iterator[tuple[str, list[str]]]:
    """Each function that a rank calls, with its arguments as the caller reads them."""
    kind, pairs = case.collective.kind, case.collective.pairs
    element, dtype = case.element_bytes, f"n {_TYPES.split().index(case.dtype)}"
    count = f"n {case.lengths[0]}"
    if len(operator.symbols) == 2:
        places = [[f"p {one['buffer']} {start}" for start, _ in one["blocks"]] for one in arrays]
        for pair in pairs:
            for side in (side for side in (0, 1) if pair[side] == rank):
                peer = f"n {pair[1 - side]}"
                yield operator.symbols[side], [places[side].pop(0), count, dtype, peer]
        return

    def listed(numbers: Sequence[int]) -> str:
        return " ".join(map(str, ["a", len(numbers), *numbers]))

    values = {"count": count, "type": dtype, "op": f"n {OPS.index(case.op)}"}
    values["root"] = f"n {case.collective.root or 0}"
    for side, (name, short) in enumerate([("input", "in"), ("output", "out")]):
        buffer, blocks = arrays[side]["buffer"], arrays[side]["blocks"]
        values[name] = f"p {buffer} {0 if buffer == side else blocks[0][0]}"
        values[f"{short}-count"] = f"n {sum(size for _, size in blocks) // element}"
        values[f"{short}-counts"] = listed([size // element for _, size in blocks])
        values[f"{short}-starts"] = listed([start // element for start, _ in blocks])
    parameters = _SIGNATURES[kind][1]
    if kind == "all2allv" and re.search("VC(Custom)?$", operator.symbols[0]):
        if any(_gaps(one["blocks"]) or sorted(one["blocks"]) != one["blocks"] for one in arrays):
            raise UsageError(f"{operator} takes no displacements: its blocks are packed")
        parameters, values["matrix"] = _WITH_MATRIX, listed(case.lengths)
    yield operator.symbols[0], [values[name] for name in parameters.split()]


def _gaps(blocks: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    gaps, end = [], 0
    for start, size in sorted(blocks):
        gaps += [(end, start - end)] if start > end else []
        end = max(end, start + size)
    return gaps


def _order(
    operator: Operator, case: _core.Case, rank: int, arrays: Sequence[_core.Array]
) -> Iterator[object]:
    """The part of an order from the buffers' sizes on."""
    yield from (one["bytes"] for one in arrays)
    blocks = [[(one["buffer"], *block) for block in one["blocks"]] for one in arrays]
    for index in arrays[1]["unspecified"]:
        # It is neither blanked nor compared.
        blocks[1][index] = (*blocks[1][index][:2], 0)
    own = [side for side, one in enumerate(arrays) if one["buffer"] == side]
    gaps = [(side, *gap) for side in own for gap in _gaps(arrays[side]["blocks"])]
    for spans in (*blocks, gaps):
        yield len(spans)
        yield from (number for span in spans for number in span)
    steps = list(_steps(operator, case, rank, arrays))
    yield len(steps)
    for symbol, arguments in steps:
        yield from (symbol, len(arguments), *arguments)


def _memory(kind: str) -> int:
    """In bytes, or 0 if the system does not say."""
    found = re.search(rf"{kind}: *(\d+) kB", Path("/proc/meminfo").read_text())
    return int(found[1]) << 10 if found else 0


def _require_memory(arrays: Sequence[Sequence[_core.Array]]) -> None:
    sizes = [sum(one["bytes"] for one in own) for own in arrays]
    needed = sum(sizes) + len(sizes) * min(_SCRATCH_BYTES, max(sizes))
    free, before = _memory("MemAvailable"), 0
    # The system may still be taking back what the last run's ranks had.
    while before < free < needed <= _memory("MemTotal"):
        time.sleep(2)
        free, before = _memory("MemAvailable"), free + (64 << 20)
    if 0 < free < needed:
        raise UsageError(
            f"the ranks may need {needed >> 20:,} MiB, and {free >> 20:,} MiB are free; "
            "use --no-data, or a smaller size"
        )


def call(
    caller: Path,
    operator: Operator,
    case: _core.Case,
    folder: Path,
    variables: Mapping[str, str],
    *,
    calls: int,
    data: bool,
    first: _core.Case | None,
    timeout: float,
    most_logged: int | None,
    cancelled: threading.Event,
) -> Run:
    """Calls the operator on every rank. The toolkit must record into the folder's `logs`.

    Given the `first` call's case, each call gets buffers of its own.
    """
    arrays, logs = case.arrays(), folder / "logs"
    ranks = range(len(arrays))
    if data:
        _require_memory(arrays)
    period, samples = case.samples() if data else (0, [])
    for rank, sample in enumerate(samples):
        (folder / f"samples-{rank}").write_bytes(sample)
    parts = [(first, first.arrays())] if first else []
    parts += [(case, arrays)] * (calls - 1 if first else 1)
    for rank in ranks:
        words: list[object] = [len(ranks), calls, int(first is not None)]
        for own, placed in parts:
            head = [int(data), int(own.collective.in_place), own.element_bytes, period]
            words += [*head, *_order(operator, own, rank, placed[rank])]
        (folder / f"order-{rank}").write_text(" ".join(map(str, words)))

    def count(outcome: str) -> int:
        return len([*folder.glob(f"{outcome}-*")])

    def has_failed() -> bool:
        statuses = ((child.pid, child.poll()) for child in started.children)
        failures[:] = [(pid, status) for pid, status in statuses if status is not None]
        return bool(failures or count("failed") or count("error"))

    def is_over() -> bool:
        return cancelled.is_set() or count("done") + count("failed") == len(ranks)

    failures: list[tuple[int, int]] = []
    with family() as started:
        for rank in ranks:
            with (logs / f"printed-{rank}").open("wb") as output:
                line = [str(caller), str(folder), str(rank), str(operator.library)]
                started.start(line, output, variables, folder)
        stop = watch(started, logs, timeout, is_over, has_failed, most_logged)
    if cancelled.is_set():
        raise UsageError("the run was called off")
    stop = stop or ("stuck" if count("failed") else None)
    for error in sorted(folder.glob("error-*"))[:1]:
        message = error.read_text(errors="replace")
        if symbol := re.search(r"undefined symbol: ((?:Hccl|Hcomm|acl|_?Ccu|rt)\w+)", message):
            raise UsageError(f"the emulated toolkit does not implement {symbol[1]}")
        printed = tail(logs / error.name.replace("error", "printed"), 2000)
        raise UsageError(f"{operator} cannot be called: {message}\n{printed}".rstrip())
    return Run(logs, timeout, stop, failures)
