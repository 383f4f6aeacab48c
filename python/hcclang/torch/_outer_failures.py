"""Learns of calls that fail in torch.distributed's own functions, which tell no backend.

Those functions check their arguments and pickle objects before they call a backend. PyTorch has no
hook for such a failure, but it logs it, so we listen to that log.
"""

from __future__ import annotations

import logging
import sys
import traceback
from collections.abc import Callable

import torch.distributed as dist
from torch.distributed import c10d_logger

from hcclang._errors import CommunicatorError, UsageError


def watch(report: Callable[[dist.ProcessGroup | None, str], None]) -> None:
    """Has `report` called with the group and the function's name, for each such failure."""

    def notice(record: logging.LogRecord) -> bool:
        error = sys.exc_info()[1]
        if error is None or isinstance(error, CommunicatorError | UsageError):
            return True
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        # The first is the wrapper that has caught the error, and is logging it.
        if not frames or frames[0].f_globals is not vars(c10d_logger):
            return True
        given = frames[0].f_locals
        name = getattr(given.get("func"), "__name__", None)
        if name is None or name.endswith("group"):
            return True
        # The backend has dealt with its own failures, but an object takes several of its calls.
        modules = (frame.f_globals.get("__name__", "") for frame in frames)
        if "object" not in name and any(it.startswith("hcclang.torch.") for it in modules):
            return True
        arguments = [*given.get("args", ()), *given.get("kwargs", {}).values()]
        if not any(it is dist.GroupMember.NON_GROUP_MEMBER for it in arguments):
            report(next((it for it in arguments if isinstance(it, dist.ProcessGroup)), None), name)
        return True

    if (logger := getattr(c10d_logger, "_c10d_logger", None)) is not None:
        logger.addFilter(notice)
