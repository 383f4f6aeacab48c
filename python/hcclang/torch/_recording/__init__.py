"""Records a step of a torch.distributed run as a job."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch.distributed as dist

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._language.job import File, Job
from hcclang.torch._recording.hooks import Recorder
from hcclang.torch._recording.log import RankLog
from hcclang.torch._recording.merge import add_tasks


@contextmanager
def record(
    output: File | None = None, *, layout: str | None = None, compute_scale: float = 1.0
) -> Iterator[Job]:
    """Records the calls that all ranks make in the block, on any backend and in any group.

    All ranks must enter it. When it ends, each has the job, and rank 0 writes it to `output`. The
    time between calls and waits, times `compute_scale`, becomes compute phases. With a `layout`,
    groups go by their names and a phase of all ranks takes their mean, so that the job can also
    be predicted with other lengths of that layout.
    """
    if not dist.is_initialized():
        raise UsageError("record needs a process group; call init_process_group first")
    if not 0 <= compute_scale < math.inf:
        raise UsageError(f"compute_scale={compute_scale} is out of range; give 0 or more")
    ranks = dist.get_world_size()
    named = {} if layout is None else dict(_core.layout_groups(layout, ranks))
    job = Job(layout=layout, ranks=ranks if layout is None else None)
    with Recorder() as recorder:
        yield job
    logs = [RankLog() for _ in range(ranks)]
    dist.all_gather_object(logs, recorder.log)
    if ranks > 1 and not any(log.calls for log in logs):
        warnings.warn("hcclang: no call was made while the step was recorded", stacklevel=3)
    add_tasks(job, logs, named, compute_scale)
    if output is not None and dist.get_rank() == 0:
        job.save(output)
