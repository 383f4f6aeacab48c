"""One rank's part in a process group, from joining to leaving."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist

from hcclang import _core
from hcclang._choices import cluster_for
from hcclang._communicator import require_runtime
from hcclang._errors import CommunicatorError, UsageError
from hcclang._plugins import setting
from hcclang.torch._algorithms import Algorithm, collective_name, in_library
from hcclang.torch._calls import Calls
from hcclang.torch._collectives import Collectives
from hcclang.torch._joining import join
from hcclang.torch._options import Options
from hcclang.torch._post import ROLL_CALL, Post
from hcclang.torch._queue import Queue
from hcclang.torch._work import Work, finished

_T = TypeVar("_T")


class Member:
    def __init__(
        self,
        store: dist.Store,
        rank: int,
        global_ranks: list[int],
        timeout: timedelta,
        options: Options,
    ) -> None:
        require_runtime()
        self._global_ranks, ranks = global_ranks, len(global_ranks)
        #: Why no call can be made any more.
        self._end: str | None = None
        if not isinstance(options.algorithms, Mapping):
            raise UsageError('algorithms maps collectives to sources, as {"allreduce": "ring.py"}')
        topology, named = options.topology, {}
        with self._explained("init"):
            self.inner = join(store, rank, ranks, timeout, setting(topology, options.plugins))
        with contextlib.ExitStack() as leaving:
            leaving.callback(self.inner.close)
            for text, source in options.algorithms.items():
                kind = collective_name(text)
                source = in_library(source, kind)
                cluster = cluster_for(source, topology, self.inner)
                named[kind] = Algorithm(source, kind, ranks, target="cpu", topology=cluster)
            leaving.pop_all()
        self._calls = Calls(self.inner, rank, ranks, named)
        self.collectives = Collectives(self._calls)
        self._mail = _core.Mail(self.inner)
        self._post = Post(self._mail, rank, ranks, timeout.total_seconds(), self._explain)
        self._queue = Queue()
        _members.add(self)

    def _explain(self, name: str, error: Exception) -> Exception:
        """The runtime numbers the ranks within the group, and users know their global numbers."""
        if not isinstance(error, CommunicatorError | UsageError):
            return error
        text, members = f"hcclang {name}: {error}", self._global_ranks
        lost = [members[rank] for rank in getattr(error, "ranks", ())]
        if members != [*range(len(members))] and "rank" in str(error):
            text += f"\n(Those are the group's own numbers, for the global ranks {members}.)"
        if lost:
            whom = f"rank {lost[0]} is" if len(lost) == 1 else f"ranks {lost} are"
            text = text.replace(":", f": global {whom} missing:", 1)
        return UsageError(text) if isinstance(error, UsageError) else CommunicatorError(text, lost)

    @contextlib.contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        self._require_open(name)
        try:
            yield
        except (CommunicatorError, UsageError) as error:
            raise self._explain(name, error) from None

    def _require_open(self, name: str) -> None:
        if self._end is not None:
            raise UsageError(f"hcclang {name}: the process group {self._end}")

    def call(
        self, name: str, outputs: list[torch.Tensor], is_async: bool, body: Callable[[], object]
    ) -> Work:
        """Makes a collective call, after all earlier ones."""

        def call() -> None:
            try:
                self._calls.together(name, body)
            except (CommunicatorError, UsageError) as error:
                raise self._explain(name, error) from None

        self._require_open(name)
        if is_async:
            return self._queue.add(name, outputs, call)
        self._queue.run(call)
        return finished(name, outputs)

    def ask(self, name: str, question: Callable[[], _T]) -> _T:
        """Asks the communicator something, once the earlier calls have ended."""
        self._require_open(name)
        return self._queue.run(question)

    def barrier(self, is_async: bool, timeout: timedelta) -> Work:
        """PyTorch gives a negative time-out for the group's own."""
        seconds, body = timeout.total_seconds(), self.inner.barrier
        if seconds > 0:
            body = functools.partial(self._post.roll_call, seconds)
        return self.call("barrier", [], is_async, lambda: self._calls.in_step(body))

    def send(self, tensor: torch.Tensor, peer: int, tag: int) -> Work:
        with self._explained("send"):
            self._require_address(peer, tag)
            self._post.send(tensor, peer, tag)
        return finished("send", [tensor])

    def receive(self, tensor: torch.Tensor, peer: int | None, tag: int) -> Work:
        with self._explained("recv"):
            self._require_address(peer or 0, tag)
            return self._post.receive(tensor, peer, tag)

    def _require_address(self, peer: int, tag: int) -> None:
        if not 0 <= peer < len(self._global_ranks):
            raise UsageError(f"there is no rank {peer} in a group of {len(self._global_ranks)}")
        if not 0 <= tag < ROLL_CALL:
            raise UsageError(f"a tag is from 0 to 2**31 - 1, not {tag}")

    def abort(self) -> None:
        """Fails the calls under way, here and on the other ranks."""
        if self._end is None:
            self._mail.give_up()
            self.close()

    def close(self) -> None:
        """Leaves, after the collectives under way. A process that is failing does not wait."""
        if self._end is not None:
            return
        self._end = "was destroyed"
        if hasattr(sys, "last_value") and not hasattr(sys, "ps1") and self._queue.is_busy():
            self._mail.give_up()
        self._queue.close()
        self._post.close()
        self._mail.close()
        self.inner.close()

    def disown(self) -> None:
        """A forked child would pass for its parent's rank. It has none of the threads."""
        self._end = "belongs to the process that this one was forked from"
        self._mail.close()
        with contextlib.suppress(UsageError):
            self.inner.close()


_members: weakref.WeakSet[Member] = weakref.WeakSet()


def _disown_all() -> None:
    for member in _members:
        member.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
