"""Raises an exception at the n-th point that a call reaches in the package's Python code."""

import gc
import linecache
import sys
from pathlib import Path

import hcclang

PACKAGE = str(Path(hcclang.__file__).parent)


class Raising:
    """Within it, `error` is raised at point `nth`. A point is a function's entry, a line or a
    return. `where` says where it was raised, and stays None if there were fewer points."""

    def __init__(self, error, nth):
        self.error, self.left, self.where = error, nth, None

    def __enter__(self):
        # The finalizers of earlier objects are no part of the call.
        gc.disable()
        sys.settrace(self._trace)
        return self

    def __exit__(self, *exception):
        sys.settrace(None)
        gc.enable()

    def _trace(self, frame, event, _):
        path = frame.f_code.co_filename
        # Until the `try` that we put around a function of PyTorch is entered, no call has begun.
        if not path.startswith(PACKAGE) or "_hcclang_call" in frame.f_code.co_varnames:
            return None
        # A tracer could make Python skip an `__exit__`, which no real exception does.
        is_with = linecache.getline(path, frame.f_lineno).lstrip().startswith("with ")
        # What a generator raises while it is dropped is only printed.
        is_generator = frame.f_code.co_flags & 0x20
        if event != "exception" and not is_with and not is_generator:
            self.left -= 1
            if self.left < 0:
                self.where = f"{Path(path).name}:{frame.f_lineno} ({event})"
                raise self.error("injected")
        return self._trace


def outcome(call):
    """What it returns or raises."""
    try:
        return call()
    except BaseException as error:
        return error
