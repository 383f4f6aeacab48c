"""Matches the calls in all ranks' logs, and writes them and the gaps as a job's tasks."""

from __future__ import annotations

import graphlib
import itertools
import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from hcclang._errors import UsageError
from hcclang._language.job import Job
from hcclang.torch._recording.log import Call, RankLog

#: A rank, and the position of a call in its log.
_Place = tuple[int, int]
Groups = list[list[int]]


@dataclass(eq=False)
class _Task:
    """One call of one or more groups, or one phase of some ranks."""

    #: For a call, its keywords and groups.
    keywords: dict[str, Any] = field(default_factory=dict)
    groups: Groups = field(default_factory=list)
    #: For a phase, each rank's seconds, the calls that it waits for, and what ends it.
    seconds: dict[int, float] = field(default_factory=dict)
    after: tuple[_Task, ...] = ()
    ends_with: tuple[str, _Task | None] = ("end", None)
    name: str = ""


def add_tasks(
    job: Job, logs: Sequence[RankLog], named: Mapping[str, Groups], compute_scale: float
) -> None:
    """`named` has the groups of each name of the job's layout."""
    sequences = _sequences(logs, _calls(logs))
    tasks = _one_order(sequences)
    _name(tasks)
    for task in tasks:
        if task.groups:
            groups = sorted(task.groups)
            group = next((name for name, own in named.items() if sorted(own) == groups), None)
            is_all = groups == [[*range(len(logs))]]
            members = None if group or is_all else groups
            job.call(**task.keywords, name=task.name, group=group, members=members)
            continue
        ranks = sorted(task.seconds)
        seconds = [task.seconds[rank] * compute_scale for rank in ranks]
        is_all = len(ranks) == len(logs)
        if named and is_all:
            seconds = [statistics.mean(seconds)]
        job.compute(
            [f"{one * 1e6:.1f}us" for one in seconds],
            name=task.name,
            members=None if is_all else ranks,
            after=[call.name for call in task.after],
        )
    position = {task: nth for nth, task in enumerate(tasks)}
    others = defaultdict(list)
    for rank, sequence in enumerate(sequences):
        if sequence != sorted(sequence, key=position.__getitem__):
            others[tuple(task.name for task in sequence)].append(rank)
    for names, ranks in others.items():
        job.order(names, members=ranks)


def _matched(logs: Sequence[RankLog]) -> dict[tuple[Any, ...], dict[int, _Place]]:
    """Each call's parts by rank, under its members, its process group and its number there."""
    calls: dict[tuple[Any, ...], dict[int, _Place]] = defaultdict(dict)
    for rank, log in enumerate(logs):
        made: Counter[object] = Counter()
        for nth, call in enumerate(log.calls):
            members, tag = call.members, None
            if call.kind in ("send", "recv"):
                if call.other is None:
                    raise UsageError(f"rank {rank} never waits for a receive from any source")
                pair = (rank, members[call.other])
                members, tag = pair if call.kind == "send" else pair[::-1], call.tag
            channel = (members, call.group, tag)
            calls[(*channel, made[channel])][rank] = (rank, nth)
            made[channel] += 1
    return calls


def _shown(call: Call) -> str:
    return f"{call.kind} of {call.size:,} bytes"


def _keywords(members: tuple[int, ...], parts: Sequence[Call]) -> dict[str, Any]:
    """What `Job.call` takes for the call that has these parts, one for each member."""
    first = parts[0]
    keywords = {"collective": first.kind, "size": first.size, "dtype": first.dtype}
    if first.kind == "send":
        return keywords | {"pairs": ((0, 1),)}
    for rank, part in zip(members, parts, strict=True):
        if part.kind != first.kind or (part.size != first.size and part.kind != "all2all"):
            raise UsageError(
                f"calls are ordered differently on two ranks: where rank {members[0]} has "
                f"{_shown(first)}, rank {rank} has {_shown(part)}"
            )
    rows = tuple(part.blocks for part in (parts if first.kind == "all2all" else parts[:1]))
    if len({*itertools.chain(*rows)}) > 1:
        keywords |= {"collective": f"{first.kind}v", "size": None, "counts": rows}
    return keywords | {"op": first.op, "root": first.other, "in_place": first.kind == "allreduce"}


def _calls(logs: Sequence[RankLog]) -> dict[_Place, _Task]:
    """The task of each call. Equal calls that other groups make at the same point share one."""
    tasks: dict[_Place, _Task] = {}
    alike: dict[object, list[_Task]] = defaultdict(list)
    channels: dict[object, dict[object, int]] = defaultdict(dict)
    for (members, group, tag, _), places in _matched(logs).items():
        if missing := [rank for rank in members if rank not in places]:
            rank, nth = next(iter(places.values()))
            call = _shown(logs[rank].calls[nth])
            raise UsageError(
                f"rank {missing[0]} has no match for rank {rank}'s {call}; "
                "all ranks must record the same step"
            )
        keywords = _keywords(members, [logs[rank].calls[places[rank][1]] for rank in members])
        known = channels[frozenset(members), tag is None]
        if number := known.setdefault((group, tag), len(known)):
            keywords["communicator"] = str(number)
        rivals = alike[(*keywords.items(), len(members), places[members[0]][1])]
        free = (it for it in rivals if places.keys().isdisjoint(itertools.chain(*it.groups)))
        if (task := next(free, None)) is None:
            rivals.append(task := _Task(keywords))
        task.groups.append([*members])
        tasks |= dict.fromkeys(places.values(), task)
    blocking = [*map(_blocking, logs)]
    for (rank, nth), task in tasks.items():
        task.keywords.setdefault("async_op", False)
        task.keywords["async_op"] |= nth not in blocking[rank]
    return tasks


def _blocking(log: RankLog) -> set[int]:
    """The calls that the rank waits for as it makes them."""
    pairs = itertools.pairwise(log.phases)
    return {nth for phase, following in pairs for nth in following.after if nth == phase.issues}


def _sequences(logs: Sequence[RankLog], calls: Mapping[_Place, _Task]) -> list[list[_Task]]:
    """Each rank's tasks. Ranks share a phase if it lies between the same calls."""
    phases: dict[object, _Task] = {}
    sequences: list[list[_Task]] = [[] for _ in logs]
    for rank, log in enumerate(logs):
        for phase in log.phases:
            awaited = (calls[rank, nth] for nth in phase.after)
            after = tuple(call for call in awaited if call.keywords["async_op"])
            ends_with: tuple[str, _Task | None] = ("end", None)
            if phase.issues is not None:
                ends_with = ("before", calls[rank, phase.issues])
            elif phase.awaits is not None:
                ends_with = ("until", calls[rank, phase.awaits])
            task = phases.setdefault((after, ends_with), _Task(after=after, ends_with=ends_with))
            task.seconds[rank] = phase.seconds
            sequences[rank].append(task)
            if phase.issues is not None:
                sequences[rank].append(calls[rank, phase.issues])
    return sequences


def _one_order(sequences: Sequence[Sequence[_Task]]) -> list[_Task]:
    """An order that agrees with every rank's, if there is one."""
    sorter = graphlib.TopologicalSorter[_Task]()
    for sequence in dict.fromkeys(map(tuple, sequences)):
        sorter.add(sequence[0])
        for earlier, later in itertools.pairwise(sequence):
            sorter.add(later, earlier)
    try:
        return [*sorter.static_order()]
    except graphlib.CycleError:
        in_turn = itertools.chain(*itertools.zip_longest(*sequences))
        return [task for task in dict.fromkeys(in_turn) if task is not None]


def _name(tasks: Sequence[_Task]) -> None:
    for number, call in enumerate((task for task in tasks if task.groups), 1):
        call.name = f"{call.keywords['collective']}#{number}"
    taken: Counter[str] = Counter()
    for phase in (task for task in tasks if not task.groups):
        word, ending = phase.ends_with
        name = word if ending is None else f"{word} {ending.name}"
        taken[name] += 1
        phase.name = name if taken[name] == 1 else f"{name} ({taken[name]})"
