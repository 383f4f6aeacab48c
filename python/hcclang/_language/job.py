"""Writes a job: the calls and compute phases of one step."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._language.context import HCCLANG

if TYPE_CHECKING:
    from hcclang._arrays.conversion import Counts
    from hcclang._results.step import JobPrediction, JobTuning

File = str | os.PathLike[str]
Time = str | timedelta
#: One group's ranks, several groups', or such as "0-7,16".
Members = str | Iterable[int] | Iterable[Iterable[int]]
Names = str | Iterable[str]

_HEAD = {"format": "hcclang-job", "version": 1}


def _plain(value: Any) -> object:
    """What JSON lacks, in its types."""
    if isinstance(value, timedelta):
        return f"{value / timedelta(microseconds=1):f}us"
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable):
        return [*value]
    raise TypeError(f"a job cannot hold {value!r}")


def _checked(keys: dict[str, Any]) -> dict[str, Any]:
    """The keys of a job file as the reader takes them. It raises at the line that added them."""
    text = json.dumps(_HEAD | {"tasks": []} | keys, default=_plain)
    try:
        checked: dict[str, Any] = json.loads(_core.job_text(text))
    except UsageError as error:
        raise UsageError(re.sub(r"^<text>:\d+:\d+: ", "", str(error))) from None
    return checked


class Job:
    """One step of a job, which `predict` and `tune` take in place of a job file.

    Each rank issues the tasks that it takes part in, in the order in which they are added. A task
    waits for the one before, unless that has `async_op`, and for those that `after` names. Each
    method returns the name of its task.
    """

    if TYPE_CHECKING:
        # What `predict` and `tune` return for it.
        _predicted: JobPrediction
        _tuned: JobTuning

    def __init__(
        self,
        name: str | None = None,
        *,
        layout: str | None = None,
        ranks: int | None = None,
        topology: File | None = None,
    ) -> None:
        self._keys = _checked(
            {"name": name, "layout": layout, "ranks": ranks, "topology": topology}
        )
        #: The programs that calls name as their algorithms.
        self._programs: dict[str, HCCLANG] = {}

    @classmethod
    def load(cls, path: File) -> Job:
        """Reads a job file."""
        job = cls()
        job._keys = json.loads(_core.job_text(path))
        return job

    @property
    def tasks(self) -> list[dict[str, Any]]:
        """Each task with its keys in the file. Changing them changes the job."""
        tasks: list[dict[str, Any]] = self._keys["tasks"]
        return tasks

    @property
    def layout(self) -> str | None:
        """Such as "tp=8,dp=64". Set it to run the same step on other lengths of its groups."""
        layout: str | None = self._keys.get("layout")
        return layout

    @layout.setter
    def layout(self, layout: str | None) -> None:
        self._keys["layout"] = layout

    def compute(
        self,
        time: Time | Iterable[Time],
        *,
        name: str | None = None,
        members: Members | None = None,
        where: str | None = None,
        after: Names = (),
        async_op: bool = False,
    ) -> str:
        """Adds a compute phase, of such as "1.5ms", or with a time for each of its ranks."""
        keys = {"compute": time, "name": name, "members": members, "where": where}
        return self._add("compute", keys | {"after": after, "async": async_op})

    def call(
        self,
        collective: str,
        size: int | str | None = None,
        *,
        counts: Counts | None = None,
        name: str | None = None,
        group: str | None = None,
        members: Members | None = None,
        where: str | None = None,
        dtype: str | None = None,
        op: str | None = None,
        root: int | None = None,
        in_place: bool = False,
        pairs: Iterable[tuple[int, int]] | None = None,
        algorithm: HCCLANG | File | None = None,
        target: str | None = None,
        communicator: str | None = None,
        after: Names = (),
        async_op: bool = False,
    ) -> str:
        """Adds a call on all groups of the kind `group`, on `members`, or else on all ranks."""
        keys = {**locals()}
        del keys["self"]
        if isinstance(algorithm, HCCLANG):
            if self._programs.setdefault(algorithm.name, algorithm) is not algorithm:
                raise UsageError(f"the job has another program with the name {algorithm.name!r}")
            keys["algorithm"] = algorithm.name
        return self._add(collective, keys)

    def send(
        self,
        sender: int,
        receiver: int,
        size: int | str,
        *,
        name: str | None = None,
        group: str | None = None,
        members: Members | None = None,
        where: str | None = None,
        target: str | None = None,
        communicator: str | None = None,
        after: Names = (),
        async_op: bool = False,
    ) -> str:
        """Adds a send between two positions of each group, or between two ranks."""
        keys = {"call": "send", "from": sender, "to": receiver, "size": size, "name": name}
        keys |= {"target": target, "communicator": communicator, "async": async_op}
        on = {"group": group, "members": members, "where": where}
        return self._add("send", {**keys, **on, "after": after})

    def order(
        self, tasks: Iterable[str], *, members: Members | None = None, where: str | None = None
    ) -> None:
        """On these ranks, the tasks change places with each other to come in this order."""
        order = {"tasks": tasks, "members": members, "where": where}
        self._keys.setdefault("orders", []).extend(_checked({"orders": [order]})["orders"])

    def to_json(self) -> str:
        """The text of its file."""
        return _core.job_text(self._text())

    def save(self, path: File) -> None:
        """Writes its file. Paths in it become relative to that file's folder."""
        for name in self._programs:
            raise UsageError(
                f"a job file cannot hold the program {name!r}; compile it, and give the Plan's path"
            )
        _core.save_job(self._text(), path)

    def _add(self, kind: str, keys: dict[str, Any]) -> str:
        if keys["name"] is None:
            keys["name"] = f"{kind}#{len(self.tasks) + 1}"
        self.tasks.extend(_checked({"tasks": [keys]})["tasks"])
        return str(self.tasks[-1]["name"])

    def _text(self) -> str:
        return json.dumps(self._keys, default=_plain)

    def __repr__(self) -> str:
        return f"<Job of {len(self.tasks)} tasks>"
