"""Sees a rank's calls and waits, and times the gaps between them.

Calls are seen in PyTorch's dispatcher, above the backend, so those that C++ makes are seen too.
"""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist

from hcclang._errors import UsageError
from hcclang.torch._recording.log import Phase, RankLog
from hcclang.torch._recording.operators import OPERATORS, describe, tensors_in

# Every call of an operator passes this key, and no c10d operator has a kernel for it.
_KEY = "BackendSelect"
_BELOW = torch._C._dispatch_keyset_full_after(getattr(torch._C.DispatchKey, _KEY))
# The callers that wait in C++, where no hook sees it: at once, and at the end of the backward pass.
_WAIT_AT_ONCE = ("torch.nn.parallel.distributed", "torch.distributed.utils")
_WAIT_IN_BACKWARD = ("torch.autograd.graph", None)
# Its functions without `async_op` wait before they return.
_BLOCKING = "torch.distributed.distributed_c10d"

_in_use = threading.Lock()


@dataclass
class _Pending:
    """A call that nothing has waited for yet."""

    work: Any
    storages: set[int]
    has_future: bool = False
    ends_with_backward: bool = False


def _calling_module() -> str | None:
    """That of the nearest Python code above the hook that asks."""
    frame = sys._getframe(1).f_back
    return None if frame is None else frame.f_globals.get("__name__")


def _storages(value: object) -> set[int]:
    dense = (tensor for tensor in tensors_in(value) if tensor.layout is torch.strided)
    return {tensor.untyped_storage().data_ptr() for tensor in dense}


def _is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


class Recorder:
    """Fills `log` while it is entered."""

    def __init__(self) -> None:
        self.log = RankLog()
        self._pending: dict[int, _Pending] = {}
        self._lock = threading.RLock()
        self._undo = ExitStack()
        self._watched: set[type] = set()
        self._device: torch.device | None = None
        #: The clock runs while this is 0, and has since `_since`.
        self._pauses, self._since = 0, 0.0

    def __enter__(self) -> Recorder:
        if not _in_use.acquire(blocking=False):
            raise UsageError("a step is already being recorded")
        with ExitStack() as self._undo:
            self._undo.callback(_in_use.release)
            for name in OPERATORS:
                self._intercept("c10d", name, self._on_call)
            self._intercept("_c10d_functional", "wait_tensor", self._on_tensor_wait)
            self._watch(dist.Work)
            self._replace(torch._C.Future, "wait", self._on_future_wait)
            self._undo = self._undo.pop_all()
        self._since = time.perf_counter()
        return self

    def __exit__(self, *_: object) -> None:
        with self._undo, self._paused():
            self._pending.clear()

    def _intercept(self, space: str, name: str, kernel: Callable[[Any], Any]) -> None:
        if hasattr(operators := getattr(torch.ops, space), name):
            library = torch.library.Library(space, "IMPL")
            self._undo.callback(library._destroy)
            library.impl(name, kernel(getattr(operators, name).default), _KEY, with_keyset=True)

    def _replace(self, owner: type, name: str, wrap: Callable[[Any], Any]) -> None:
        if name in vars(owner):
            self._undo.callback(setattr, owner, name, vars(owner)[name])
            setattr(owner, name, wrap(getattr(owner, name)))

    def _watch(self, kind: type) -> None:
        """A backend that is written in Python has its own class of Work."""
        for owner in set(kind.__mro__) - self._watched:
            self._watched.add(owner)
            self._replace(owner, "wait", self._on_wait)
            self._replace(owner, "get_future", self._on_future)

    def _finish_kernels(self) -> None:
        if self._device is not None:
            torch.get_device_module(self._device).current_stream().synchronize()

    @contextmanager
    def _paused(self) -> Iterator[None]:
        """The time in it is no compute."""
        self._finish_kernels()
        with self._lock:
            if self._pauses == 0:
                self.log.phases[-1].seconds += time.perf_counter() - self._since
            self._pauses += 1
        try:
            yield
            self._finish_kernels()
        finally:
            with self._lock:
                self._pauses, self._since = self._pauses - 1, time.perf_counter()

    def _those(self, is_meant: Callable[[_Pending], bool]) -> list[int]:
        with self._lock:
            return [nth for nth, pending in self._pending.items() if is_meant(pending)]

    def _note_wait(self, calls: Iterable[int], at_once: bool = False) -> None:
        """With `at_once`, the wait is a part of the call, and no phase lies between the two."""
        with self._lock:
            ended = {nth: self._pending.pop(nth).work for nth in calls if nth in self._pending}
            for nth, work in ended.items():
                if (call := self.log.calls[nth]).kind == "recv" and call.other is None:
                    call.other = work._source_rank()
            if ended and not at_once:
                self.log.phases[-1].awaits = min(ended)
                self.log.phases.append(Phase())
            self.log.phases[-1].after.extend(ended)

    def _on_call(self, operator: Any) -> Callable[..., Any]:
        name = operator._schema.name.partition("::")[2]
        names = [argument.name for argument in operator._schema.arguments]

        def kernel(keys: Any, *values: Any) -> Any:
            caller = _calling_module()
            if name != "barrier":
                devices = (tensor.device for tensor in tensors_in(values) if not tensor.is_cpu)
                self._device = next(devices, self._device)
            with self._paused():
                result = operator.redispatch(keys & _BELOW, *values)
                call = describe(name, names, values)
                if len(call.members) == 1:
                    return result
                work = dist.Work.unbox(result[-1] if isinstance(result, tuple) else result)
                with self._lock:
                    nth = self.log.phases[-1].issues = len(self.log.calls)
                    self.log.calls.append(call)
                    self.log.phases.append(Phase())
                    pending = self._pending[nth] = _Pending(work, _storages(values))
                    self._watch(type(work))
                if work is None or caller in _WAIT_AT_ONCE:
                    self._note_wait([nth], at_once=True)
                    if work is not None:
                        work.wait()
                elif caller in _WAIT_IN_BACKWARD:
                    self._end_with_backward(pending)
                return result

        return kernel

    def _end_with_backward(self, pending: _Pending) -> None:
        """DDP queues its own wait after its last bucket's call, so this one runs before it."""

        def wait() -> None:
            with self._paused():
                calls = self._those(lambda it: it.ends_with_backward)
                works = [self._pending[nth].work for nth in calls]
                self._note_wait(calls)
                for work in works:
                    work.wait()

        if _is_in_backward():
            pending.ends_with_backward = True
            torch.autograd.Variable._execution_engine.queue_callback(wait)

    def _on_wait(self, wait: Any) -> Callable[..., Any]:
        def hook(work: Any, *values: Any, **keywords: Any) -> Any:
            at_once = _calling_module() == _BLOCKING
            with self._paused():
                result = wait(work, *values, **keywords)
                self._note_wait(self._those(lambda it: it.work is work), at_once)
                return result

        return hook

    def _on_future(self, get_future: Any) -> Callable[..., Any]:
        def hook(work: Any) -> Any:
            with self._lock:
                for nth in self._those(lambda it: it.work is work):
                    self._pending[nth].has_future = True
                    self._end_with_backward(self._pending[nth])
            return get_future(work)

        return hook

    def _on_future_wait(self, wait: Any) -> Callable[..., Any]:
        """A future may stand for any number of others, so it is taken for all that have ended."""

        def has_ended(it: _Pending) -> bool:
            return it.has_future and not it.ends_with_backward and it.work.get_future().done()

        def hook(future: Any) -> Any:
            with self._paused():
                result = wait(future)
                self._note_wait(self._those(has_ended))
                return result

        return hook

    def _on_tensor_wait(self, operator: Any) -> Callable[..., Any]:
        def kernel(keys: Any, tensor: torch.Tensor) -> Any:
            with self._paused():
                result, storages = operator.redispatch(keys & _BELOW, tensor), _storages(tensor)
                self._note_wait(self._those(lambda it: bool(it.storages & storages)))
                return result

        return kernel
