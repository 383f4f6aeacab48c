"""The handle of a call that may not have ended yet."""

from __future__ import annotations

import threading
from datetime import timedelta

import torch
import torch.distributed as dist

from hcclang._errors import CommunicatorError

# PyTorch's way to say "the group's own".
_NO_TIMEOUT = timedelta(0)
_CAN_FAIL = hasattr(torch.futures.Future, "_set_exception")


class Work(dist.Work):  # type: ignore[misc]
    def __init__(self, name: str, outputs: list[torch.Tensor]) -> None:
        super().__init__()
        self.name, self._outputs = name, outputs
        self.error: Exception | None = None
        #: The thread that ended the call.
        self.finisher: int | None = None
        self._future: torch.futures.Future | None = None
        self._guard = threading.Lock()
        #: Held until the call has ended and its future's callbacks have run.
        self._latch = threading.Lock()
        self._latch.acquire()

    def advance(self, seconds: float | None) -> bool:
        """Whether the call ends within that time. The thread that waits may do the work."""
        return self.ends_within(seconds)

    def finish(self, error: Exception | None = None) -> None:
        with self._guard:
            self.error, self.finisher, future = error, threading.get_ident(), self._future
        try:
            if future is not None:
                self._resolve(future)
        finally:
            self._latch.release()

    def _resolve(self, future: torch.futures.Future) -> None:
        if self.error is None:
            future.set_result(self._outputs)
        else:
            future.set_exception(self.error)

    def ends_within(self, seconds: float | None) -> bool:
        # A callback may wait for its own call.
        if self.finisher == threading.get_ident():
            return True
        if ended := self._latch.acquire(timeout=-1 if seconds is None else seconds):
            self._latch.release()
        return ended

    def wait(self, timeout: timedelta | None = _NO_TIMEOUT) -> bool:
        """A wait that reaches its own `timeout` raises, and leaves the call running."""
        seconds = max(timeout.total_seconds(), 0) if timeout else None
        if self.finisher is None and not self.advance(seconds):
            raise CommunicatorError(f"hcclang {self.name}: it has not ended after {seconds} s")
        self.ends_within(None)
        if self.error is not None:
            raise self.error
        return True

    def is_completed(self) -> bool:
        return self.finisher is not None

    def is_success(self) -> bool:
        return self.error is None

    def exception(self) -> Exception | None:
        return self.error

    def result(self) -> list[torch.Tensor]:
        self.wait()
        return self._outputs

    def get_future(self) -> torch.futures.Future:
        with self._guard:
            if self._future is None:
                self._future = torch.futures.Future()
                if self.finisher is not None:
                    self._resolve(self._future)
        # Older releases hide the exception from C++, and DDP would take it for a tensor.
        return self._future if _CAN_FAIL else self._future.then(lambda future: future.value())


def finished(name: str, outputs: list[torch.Tensor]) -> Work:
    work = Work(name, outputs)
    work.finish()
    return work
