"""Runs a group's collectives one at a time, in the order in which they were called.

Whichever thread holds the *turn* runs the oldest. That is the caller's own if it has nothing to do
but wait, and otherwise the queue's.
"""

from __future__ import annotations

import queue
import threading
from collections import deque
from collections.abc import Callable
from typing import TypeVar

import torch

from hcclang._errors import CommunicatorError
from hcclang.torch._work import Work

_T = TypeVar("_T")


class _Queued(Work):
    def __init__(
        self, owner: Queue, name: str, outputs: list[torch.Tensor], call: Callable[[], object]
    ) -> None:
        super().__init__(name, outputs)
        self._owner = owner
        self.call: Callable[[], object] | None = call

    def advance(self, seconds: float | None) -> bool:
        if seconds is None:
            self._owner.help(self)
        return self.ends_within(seconds)


class Queue:
    def __init__(self) -> None:
        self._waiting: deque[_Queued] = deque()
        # A future's callback runs within the turn, and may make calls itself.
        self._turn = threading.RLock()
        self._calling_back: int | None = None
        #: True for each call that is added, and False at the end.
        self._news: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="hcclang", daemon=True)
        self._thread.start()

    def run(self, call: Callable[[], _T]) -> _T:
        """Returns when the earlier calls and this one have ended."""
        with self._turn:
            if self._waiting:
                self._drain()
            return call()

    def add(self, name: str, outputs: list[torch.Tensor], call: Callable[[], object]) -> Work:
        work = _Queued(self, name, outputs, call)
        self._waiting.append(work)
        self._news.put(True)
        # The callback might wait for this call's future, and no other thread could have the turn.
        if self._calling_back == threading.get_ident():
            self._drain(work)
        return work

    def help(self, work: _Queued) -> None:
        """Runs the calls up to this one, unless another thread is at it."""
        if self._turn.acquire(blocking=False):
            try:
                self._drain(work)
            finally:
                self._turn.release()

    def _serve(self) -> None:
        while self._news.get():
            if self._waiting:
                with self._turn:
                    self._drain()

    def _drain(self, last: _Queued | None = None) -> None:
        while self._waiting and (last is None or last.finisher is None):
            work = self._waiting.popleft()
            call, work.call = work.call, None
            try:
                if call is not None:
                    call()
            except Exception as error:
                self._finish(work, error)
            except BaseException:
                self._finish(work, CommunicatorError(f"hcclang {work.name}: it was interrupted"))
                raise
            else:
                self._finish(work, None)

    def _finish(self, work: Work, error: Exception | None) -> None:
        outer, self._calling_back = self._calling_back, threading.get_ident()
        try:
            work.finish(error)
        finally:
            self._calling_back = outer

    def is_busy(self) -> bool:
        if not self._turn.acquire(blocking=False):
            return True
        is_busy = bool(self._waiting)
        self._turn.release()
        return is_busy

    def close(self) -> None:
        """Returns when all calls have ended."""
        self.run(lambda: self._news.put(False))
        if self._calling_back is None and self._thread is not threading.current_thread():
            self._thread.join()
