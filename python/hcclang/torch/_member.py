"""One rank's part in a process group, from joining to leaving."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist

from hcclang import _core
from hcclang._arrays.algorithms import cluster_for
from hcclang._arrays.guard import AddressError
from hcclang._errors import CommunicatorError, UsageError
from hcclang._verbs.options import require_linux
from hcclang._verbs.plugins import plugin_setup
from hcclang.torch._algorithms import Algorithm, collective_name, expand_family
from hcclang.torch._calls import Dispatcher
from hcclang.torch._collectives import Collectives
from hcclang.torch._options import Options
from hcclang.torch._p2p import PointToPoint
from hcclang.torch._rank_error import GroupRankError, NoSuchPeerError
from hcclang.torch._rendezvous import join
from hcclang.torch._work import CollectiveWork, Work, finished

_T = TypeVar("_T")
#: A collective call: its Work, the function that performs it, and whether it is asynchronous.
QueuedCall = tuple[Work, Callable[[], object], bool]
_E = TypeVar("_E", bound=BaseException)


def _explain(members: list[int], name: str, error: _E) -> _E | Exception:
    """Adds the call's name and global rank numbers. The runtime uses ranks within the group."""
    if not isinstance(error, CommunicatorError | UsageError):
        return error
    lost = [members[rank] for rank in getattr(error, "ranks", ())]
    missing = note = ""
    if members != [*range(len(members))] and isinstance(error, CommunicatorError | GroupRankError):
        note = f"\n(Those are the group's own numbers, for the global ranks {members}.)"
    if lost:
        whom = f"rank {lost[0]} is" if len(lost) == 1 else f"ranks {lost} are"
        missing = f"global {whom} missing: "
    text = f"hcclang {name}: {missing}{error}{note}"
    if isinstance(error, CommunicatorError):
        return CommunicatorError(text, lost)
    return AddressError(text) if isinstance(error, AddressError) else UsageError(text)


class Member:
    def __init__(
        self,
        store: dist.Store,
        rank: int,
        global_ranks: list[int],
        timeout: timedelta,
        options: Options,
    ) -> None:
        require_linux()
        self._global_ranks, ranks = global_ranks, len(global_ranks)
        self._explain = functools.partial(_explain, global_ranks)
        #: Once the group is closed: the reason, worded to follow "the process group".
        self._closed_because: str | None = None
        if not isinstance(options.algorithms, Mapping):
            raise UsageError('algorithms maps collectives to sources, as {"allreduce": "ring.py"}')
        accumulate = None if options.accumulate is None else _core.accumulation(options.accumulate)
        topology, named = options.topology, {}
        with self._explained("init"):
            self.inner = join(store, rank, ranks, timeout, plugin_setup(topology, options.plugins))
        with contextlib.ExitStack() as leaving:
            leaving.callback(self.inner.close)
            # Messages between hosts go from and to any buffer, and need no copy in scratch.
            target = "cpu-window" if len({*self.inner.hosts}) == ranks > 1 else "cpu"
            for text, source in options.algorithms.items():
                kind = collective_name(text)
                source = expand_family(source, kind)
                cluster = cluster_for(source, topology, self.inner)
                named[kind] = Algorithm(source, kind, ranks, target=target, topology=cluster)
            leaving.pop_all()
        self.collectives = Collectives(Dispatcher(self.inner, rank, ranks, named, accumulate))
        self._mail = _core.Mail(self.inner)
        self._p2p = PointToPoint(self.inner, self._mail, timeout.total_seconds(), self._explain)
        self.queue = _core.Queue(self.inner, self._explain)
        self._thread = threading.Thread(target=self.queue.serve, name="hcclang", daemon=True)
        self._thread.start()
        _members.add(self)

    @contextlib.contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        self._require_open(name)
        try:
            yield
        except (CommunicatorError, UsageError) as error:
            raise self._explain(name, error) from None

    def _require_open(self, name: str) -> None:
        if self._closed_because is not None:
            raise UsageError(f"hcclang {name}: the process group {self._closed_because}")

    def describe(
        self, name: str, outputs: list[torch.Tensor], is_async: bool, body: Callable[[], object]
    ) -> QueuedCall:
        self._require_open(name)
        return CollectiveWork(name, outputs, self.queue), body, is_async

    def ask(self, name: str, question: Callable[[], _T]) -> _T:
        """Queries the communicator after all earlier calls have ended."""
        self._require_open(name)
        return self.queue.ask(question)

    def barrier(self, is_async: bool, timeout: timedelta) -> QueuedCall:
        """PyTorch passes a negative time-out to mean the group's default."""
        seconds = timeout.total_seconds()
        body = functools.partial(self.inner.barrier, seconds if seconds > 0 else None)
        return self.describe("barrier", [], is_async, body)

    def send(self, tensor: torch.Tensor, peer: int, tag: int) -> Work:
        with self._explained("send"):
            self._require_address(peer, tag)
            self.inner.require_alive()
            self._p2p.send(tensor, peer, tag)
        return finished("send", [tensor])

    def receive(self, tensor: torch.Tensor, peer: int | None, tag: int) -> Work:
        with self._explained("recv"):
            self._require_address(peer or 0, tag)
            self.inner.require_alive()
            return self._p2p.receive(tensor, peer, tag)

    def _require_address(self, peer: int, tag: int) -> None:
        if not 0 <= peer < len(self._global_ranks):
            raise NoSuchPeerError(
                f"there is no rank {peer} in a group of {len(self._global_ranks)}"
            )
        if not 0 <= tag < 2**31:
            raise AddressError(f"a tag is from 0 to 2**31 - 1, not {tag}")

    def record_failure(self, name: str, is_p2p: bool) -> None:
        """A function of torch.distributed has raised on this rank, outside the backend."""
        if self._closed_because is not None:
            return
        if is_p2p:
            self.inner.give_up(f"its {name}() raised")
        else:
            self.queue.record_failure(name)

    def abort(self) -> None:
        """Fails the calls in progress, on this rank and on the others."""
        if self._closed_because is None:
            self._mail.give_up()
            self.close()

    def close(self) -> None:
        """Leaves the group after the pending collectives, or at once if the process is crashing."""
        if self._closed_because is not None:
            return
        self._closed_because = "was destroyed"
        if hasattr(sys, "last_value") and not hasattr(sys, "ps1") and self.queue.is_busy():
            self._mail.give_up()
        if self.queue.close():
            self._thread.join()
        self._p2p.close()
        self._mail.close()
        self.inner.close()

    def disown(self) -> None:
        """Detaches a forked child, which has no threads and must not act as its parent's rank."""
        self._closed_because = "belongs to the process that this one was forked from"
        self.queue.disown()
        self._mail.close()
        with contextlib.suppress(UsageError):
            self.inner.close()


_members: weakref.WeakSet[Member] = weakref.WeakSet()


def live_members() -> list[Member]:
    return [*_members]


def _disown_all() -> None:
    for member in _members:
        member.disown()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_all)
