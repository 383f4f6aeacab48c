"""Starts the processes of a benchmark, and sees to it that none outlives it.

A rank reads its job from standard input, and ends when that is closed. It answers in lines of JSON.
Its own waits time out, so waiting for an answer cannot hang.
"""

from __future__ import annotations

import contextlib
import json
import os
import selectors
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from subprocess import PIPE
from typing import Any, NamedTuple

from hcclang._errors import CommunicatorError, UsageError
from hcclang._progress import doing
from hcclang._words import counted

#: The seconds that one wait of a rank may last.
TIMEOUT = 300
# The package that is running, whatever the working directory holds.
_START = "import sys; sys.path[0] = sys.argv[1]; from hcclang._measure import main; main()"


class Measured(NamedTuple):
    seconds: float
    #: Elements, on all ranks together.
    wrong: int
    algorithm: str


def run_ranks(ranks: int, job: Mapping[str, object]) -> list[Measured]:
    """Measures each call of the job on new processes of this host."""
    job = {**job, "ranks": ranks}
    line = [sys.executable, "-c", _START, str(Path(__file__).parent.parent)]
    # A pool of idle threads in each rank would spin on the processors that are being timed.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    children: list[subprocess.Popen[bytes]] = []
    task = f"measuring on {counted(ranks, 'process', 'processes')}"
    with doing(task), contextlib.ExitStack() as stack:
        answers = stack.enter_context(selectors.DefaultSelector())
        for rank in range(ranks):
            child = subprocess.Popen(
                line, bufsize=0, stdin=PIPE, stdout=PIPE, env=environment, start_new_session=True
            )
            children.append(stack.enter_context(child))
            stack.callback(child.kill)
            assert child.stdout is not None
            answers.register(child.stdout, selectors.EVENT_READ, rank)
        _tell(children[0], {**job, "rank": 0})
        endpoint = _hear(answers, children)
        for rank in range(1, ranks):
            _tell(children[rank], {**job, "rank": rank, "endpoint": endpoint})
        return [Measured(*one) for one in _hear(answers, children)]


def _tell(child: subprocess.Popen[bytes], job: Mapping[str, object]) -> None:
    assert child.stdin is not None
    # A rank that has ended is found out when an answer is due.
    with (
        contextlib.suppress(BrokenPipeError),
        open(child.stdin.fileno(), "wb", closefd=False) as pipe,
    ):
        pipe.write(json.dumps(job).encode() + b"\n")


def _hear(answers: selectors.BaseSelector, children: list[subprocess.Popen[bytes]]) -> Any:
    """The next answer of any rank. Only rank 0 has any but a complaint."""
    rank: int = answers.select()[0][0].data
    child = children[rank]
    assert child.stdout is not None
    if not (line := child.stdout.readline()):
        status = child.wait()
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        raise CommunicatorError(f"rank {rank} {how}", [rank])
    answer = json.loads(line)
    if "error" in answer:
        if answer["ranks"] is None:
            raise UsageError(answer["error"])
        raise CommunicatorError(answer["error"], answer["ranks"])
    return answer["result"]
