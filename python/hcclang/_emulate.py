"""The `emulate` verb."""

from __future__ import annotations

import argparse
import contextlib
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hcclang import _core
from hcclang._collectives import Collective
from hcclang._emulation import cache, caller
from hcclang._emulation.emulator import Emulator
from hcclang._emulation.findings import Emulation
from hcclang._emulation.project import built
from hcclang._emulation.sweep import Freedom
from hcclang._errors import UsageError
from hcclang._files import plan_writer
from hcclang._manifest import Entry, generated_for
from hcclang._options import (
    TOPOLOGY,
    NewVerb,
    add_call_options,
    add_cluster_options,
    add_options,
    require_in_range,
)
from hcclang._progress import doing
from hcclang._sizes import Size, parse_sizes, seconds
from hcclang._subject import load
from hcclang._topology import Cluster, Topology, cluster_of
from hcclang._words import counted

if TYPE_CHECKING:
    from hcclang._numbers import Counts

_DEFAULT_SIZE = "1MiB"
_DEFAULT_RANKS = 8
# Each is a process, with the threads of a device.
_MAX_RANKS = 256
_MAX_CALLS = 1000
_CANN_VERSIONS = ("9.1", "9.2")
_SOURCE = re.compile(r"\.(py|xml|json)(:\w+)?$", re.I)


def emulate(
    project: str | os.PathLike[str] | None = None,
    *,
    command: Sequence[str | os.PathLike[str]] | None = None,
    collective: str | Collective | None = None,
    size: Size | Iterable[Size] | None = None,
    count: int | None = None,
    counts: Counts | None = None,
    dtype: str | None = None,
    op: str | None = None,
    root: int | None = None,
    in_place: bool = False,
    pairs: str | Iterable[tuple[int, int]] | None = None,
    symbol: str | None = None,
    topology: Cluster | None = None,
    ranks: int | None = None,
    exclusive: bool = False,
    cann: str | None = None,
    data: bool = True,
    calls: int | None = None,
    timeout: float | str = 20.0,
    output: str | os.PathLike[str] | None = None,
) -> Emulation:
    """`hcclang emulate`: runs an operator without an NPU, proves it and predicts its time.

    Builds `project` and calls its operator on every rank or, given `command`, runs that program
    instead. A fault is a verdict in the result. A failed build raises `UsageError`.

    Without a size or a count, it tries awkward counts, large sizes, and each type, operator and
    root that is not given. The times are then those of 1 MiB.

    The operator is judged as if HCCL had used the communicator first, unless it is `exclusive`.
    `cann` holds it to the limits of version "9.1" or "9.2".
    """
    if project is None and not command:
        raise UsageError("give a project's folder, or `--` and a command")
    timeout = seconds(timeout)
    if not (math.isfinite(timeout) and timeout > 0):
        raise UsageError(f"the timeout is a number of seconds above 0, not {timeout}")
    if calls is not None and not 1 <= calls <= _MAX_CALLS:
        raise UsageError(f"calls must be from 1 to {_MAX_CALLS}, not {calls}")
    if cann not in (None, *_CANN_VERSIONS):
        raise UsageError(f"{cann!r} is no version of CANN; give {' or '.join(_CANN_VERSIONS)}")
    # A program's own calls show whether HCCL comes first.
    stack = {"HCCLANG_SHARING": "exclusive"} if exclusive else {}
    stack = stack or ({} if command else {"HCCLANG_SHARING": "hccl-first"})
    stack |= {"HCCLANG_CANN": cann} if cann else {}
    require_in_range(root=root, count=count)
    if [size, count].count(None) + (counts is None) < 2:
        raise UsageError("give only one of --size, --count and --counts")
    sizes = None if size is None else parse_sizes(size)
    saved = None if output is None else Path(output)
    if saved:
        plan_writer(saved)
    if sizes and len(sizes) > 1 and (saved or command):
        raise UsageError(f"{'a Plan' if saved else 'a program'} has one size; give only one")
    types = _core.data_type(dtype or "fp32"), _core.operator(op or "sum")
    if topology is None and ranks is None and isinstance(collective, Collective):
        ranks = collective.ranks
    suited = [] if project is None else _made_for(Path(project), collective, ranks)
    made, others = next(iter(suited), None), []
    if made and topology is None:
        topology, ranks = made.cluster(Path(project or "")), made.ranks
        others = [*dict.fromkeys(entry.place for entry in suited)][1:]
    is_built_in = collective is None or (
        isinstance(collective, str) and not _SOURCE.search(collective)
    )
    freedom = Freedom(
        dtype is None, op is None, root is None and is_built_in, not in_place and is_built_in
    )
    if made and root is None and not command and not isinstance(collective, Collective):
        root = made.root
    cluster = _cluster(topology, ranks)

    if command:
        unused = {"count": count, "counts": counts, "op": op, "pairs": pairs, "symbol": symbol}
        for name, value in (unused | {"calls": calls, "in-place": in_place or None}).items():
            if value is not None:
                raise UsageError(f"--{name} is not for a program, which makes its own calls")
        kind = None if collective is None else _kind(collective)
        line = [command] if isinstance(command, str) else [os.fspath(word) for word in command]
        with _emulator(project, cluster, data, timeout, saved, stack) as emulator:
            return emulator.run_program(line, (kind, root, sizes[0] if sizes else None, dtype))

    def cases(named: str | Collective) -> list[_core.Case]:
        called = _collective(named, cluster, root, in_place, pairs)
        if counts is not None:
            # NumPy takes longer to import than a small run takes.
            from hcclang._numbers import read_counts

            if not called.varied:
                raise UsageError(f"{called} takes one count; counts are for the V variants")
            return [_core.Case(called, read_counts(counts), *types)]
        asked = sizes or parse_sizes(_DEFAULT_SIZE)
        lengths = [_core.Case.count_for(called, one, types[0]) for one in asked]
        lengths = lengths if count is None else [count]
        return [_core.Case(called, ([length], None, None), *types) for length in lengths]

    # Bad options are refused before the build, if they can be.
    chosen = None if collective is None else cases(collective)
    kinds = {entry.collective for entry in suited}
    with _emulator(project, cluster, data, timeout, saved, stack) as emulator:
        assert emulator.build is not None
        if others:
            emulator.remarks.append(f"also made for {'; '.join(others)}: pick with --topology")
        functions = emulator.build.functions()
        chosen = chosen or cases(caller.only_collective(functions, kinds))
        kind = chosen[0].collective.kind
        operator = caller.find_operator(functions, kind, symbol)
        is_open = sizes is None and count is None and counts is None
        return emulator.run_operator(operator, chosen, calls, freedom if is_open else None)


@contextlib.contextmanager
def _emulator(
    project: str | os.PathLike[str] | None,
    cluster: Topology,
    data: bool,
    timeout: float,
    saved: Path | None,
    settings: dict[str, str],
) -> Iterator[Emulator]:
    with contextlib.ExitStack() as stack:
        with doing(f"building {project or 'the toolkit'}"):
            tools = stack.enter_context(cache.tools())
            build = None if project is None else stack.enter_context(built(Path(project), tools))
        yield Emulator(tools, build, Path(project or ""), cluster, data, timeout, saved, settings)


def _made_for(project: Path, collective: str | Collective | None, ranks: int | None) -> list[Entry]:
    """The calls that a generated project was made for, of those that suit the request."""
    entries = [entry for entry in generated_for(project) if ranks in (None, entry.ranks)]
    if collective is None or (isinstance(collective, str) and _SOURCE.search(collective)):
        return entries
    return [entry for entry in entries if entry.collective == _kind(collective)]


def _cluster(topology: Cluster | None, ranks: int | None) -> Topology:
    if topology is None:
        ranks = _DEFAULT_RANKS if ranks is None else ranks
        if not 1 <= ranks <= _MAX_RANKS:
            raise UsageError(f"emulate runs from 1 to {_MAX_RANKS} ranks, not {ranks}")
        full, rest = divmod(ranks, 8)
        servers = f"{full}x8" if full > 1 and not rest else "+".join(["8"] * full + [str(rest)])
        topology = f"950:{servers.removesuffix('+0')}"
    cluster = cluster_of(topology, ranks)
    if cluster.ranks > _MAX_RANKS:
        raise UsageError(f"{cluster.name} has {cluster.ranks} ranks; emulate runs {_MAX_RANKS}")
    return cluster


def _kind(collective: str | Collective) -> str:
    if isinstance(collective, Collective):
        return collective._inner.kind
    return _core.Case.kind_named(collective)


def _collective(
    named: str | Collective,
    cluster: Topology,
    root: int | None,
    in_place: bool,
    pairs: str | Iterable[tuple[int, int]] | None,
) -> _core.Collective:
    ranks = cluster.ranks
    if isinstance(named, Collective):
        called = named._inner
    elif _SOURCE.search(named):
        subject = load(named, topology=cluster, root=root, in_place=in_place or None)
        if not subject.plans:
            raise UsageError(f"{named} gives no Plan; see `hcclang check`")
        called = subject.plans[0].collective
    elif (kind := _kind(named)) == "sendrecv":
        called = _core.Collective.send_recv(ranks, _pairs(pairs, ranks))
        pairs = None
    elif kind == "custom":
        raise UsageError("for a collective of your own, give its source: --collective FILE.py")
    else:
        called = _core.Collective.built_in(kind, ranks, root or 0, in_place)
    if called.name == "broadcast":
        # HcclBroadcast has one buffer.
        called = _core.Collective.built_in(called.name, called.ranks, called.root or 0, True)
    if called.ranks != ranks:
        raise UsageError(f"this is {called}, but {cluster.name} has {counted(ranks, 'rank')}")
    if pairs is not None or root not in (None, called.root) or in_place > called.in_place:
        option = "pairs" if pairs is not None else "in-place" if root is None else "root"
        raise UsageError(f"--{option} does not suit {called}")
    return called


def _pairs(pairs: str | Iterable[tuple[int, int]] | None, ranks: int) -> list[tuple[int, int]]:
    if pairs is None:
        return [(rank, rank + 1) for rank in range(0, ranks - 1, 2)]
    if not isinstance(pairs, str):
        return list(pairs)
    if not re.fullmatch(r"\d{1,9}-\d{1,9}(,\d{1,9}-\d{1,9})*", pairs):
        raise UsageError(f"{pairs!r} is not a list of pairs; write 0-1,2-3, each sender first")
    return [(int(a), int(b)) for a, b in re.findall(r"(\d+)-(\d+)", pairs)]


def register(verb: NewVerb) -> None:
    """Adds the verb to the command."""
    sub = verb(
        emulate,
        "Build and run an operator without an NPU, prove it and predict its time.",
        "ring-operator --size 512K,4M",
        "After `--` comes a test program to run instead: hcclang emulate --ranks 4 -- ./my_test\n"
        "With a PROJECT, it can use that one.\n" + TOPOLOGY,
        first="generate allreduce/ring --ranks 4 -o ring-operator",
    )
    add = sub.add_argument
    add("project", nargs="?", default=None, metavar="PROJECT", help="an operator's folder")
    add(
        "--collective", metavar="COLLECTIVE", help="such as allreduce; or a source that defines one"
    )
    add_options(sub, size="a rank's larger buffer, or a comma list; by default many are tried")
    add_options(sub, "count")
    add_call_options(sub)
    add_options(sub, "root", "in_place")
    add("--pairs", metavar="A-B,...", help="who sends to whom in a sendrecv; by default 0-1,2-3...")
    add("--symbol", metavar="NAME", help="the function, if it has no usual name")
    add(
        "--exclusive",
        action="store_true",
        help="HCCL never uses the communicator first, as in the contest",
    )
    add("--cann", metavar="VERSION", help="9.1 or 9.2; by default what either accepts")
    add("--no-data", dest="data", action="store_false", help="move no data: only prove and predict")
    add("--calls", type=int, metavar="N", help="the calls in a row; by default 2")
    add("--timeout", metavar="TIME", help="a longer silence is a hang; by default 20s")
    add("-o", "--output", metavar="FILE", help="save one call's Plan, as .xml or .json")
    add_options(sub, "ranks", "topology", ranks="in servers of 8; by default the project's, or 8")
    add_cluster_options(sub)
    _take_command(sub)


def _take_command(parser: argparse.ArgumentParser) -> None:
    """Has all that follows `--` parsed as `command`, which argparse has no way to say."""
    parse = parser.parse_known_args

    def split(words: Sequence[str], namespace: Any = None) -> tuple[Any, list[str]]:
        if "--" not in words:
            return parse(words, namespace)
        options, unknown = parse(words[: words.index("--")], namespace)
        options.command = words[words.index("--") + 1 :]
        return options, unknown

    vars(parser)["parse_known_args"] = split
