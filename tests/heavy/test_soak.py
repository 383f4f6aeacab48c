"""The soak with counts that take about a minute, and the largest group."""

import os
import socket
import subprocess
import sys

from jobs import SAMPLES, needs_samples

LARGEST = """
import os, resource, sys
import numpy as np
from hcclang import Communicator

resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
ranks = 512
for rank in range(ranks):
    if os.fork() == 0:
        with Communicator(sys.argv[1], rank, ranks) as comm:
            comm.window(8)
            comm.barrier()
        os._exit(0)
sys.exit(any([os.wait()[1] for _ in range(ranks)]))
"""


def endpoint():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@needs_samples
def test_nothing_is_lost_in_millions_of_messages():
    counts = ["--messages", "5000000", "--joins", "20000", "--windows", "100000"]
    command = [SAMPLES / "soak", endpoint(), "2", *counts]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert "5000000 messages" in ended.stdout


def test_the_largest_group_fits_the_usual_limit_on_descriptors():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", LARGEST, endpoint()]
    subprocess.run(command, env=environment, check=True, timeout=900)
