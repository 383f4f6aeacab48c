"""One rank of a test: rank.py TASK [ENDPOINT RANK RANKS]. It prints one line of JSON at its end."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np

import hcclang

ROOTED = ("broadcast", "reduce", "gather", "scatter")
METHODS = {
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "reducescatter": "reduce_scatter",
    "all2all": "all2all",
} | {kind: kind for kind in ROOTED}


def check(comm, kind, count, algorithm=None, in_window=False):
    rank, ranks, root = comm.rank, comm.ranks, comm.ranks - 1
    every = np.random.default_rng(count).integers(-999, 999, (ranks, ranks, count), np.int32)
    data = comm.window(every[rank].shape, np.int32) if in_window else every[rank].copy()
    data[...] = every[rank]
    options = {"root": root} if kind in ROOTED else {}
    got = getattr(comm, METHODS[kind])(data, algorithm=algorithm, **options)
    expected = {
        "allreduce": every.sum(0),
        "allgather": every,
        "reducescatter": every.sum(0)[rank],
        "all2all": every[:, rank],
        "broadcast": every[root],
        "reduce": every.sum(0) if rank == root else None,
        "gather": every if rank == root else None,
        "scatter": every[root, rank],
    }[kind]
    assert np.array_equal(np.ravel(got), np.ravel(expected)), (kind, count, algorithm)


def library(comm):
    ran, refused = [], []
    for kind in METHODS:
        for count in (0, 1, 1009, 300_007):
            for in_window in (False, True):
                check(comm, kind, count, in_window=in_window)
        for algorithm in hcclang.list(kind):
            try:
                check(comm, kind, 1009, algorithm.name)
                check(comm, kind, 70_001, algorithm.name)
                ran.append(algorithm.name)
            except (hcclang.UsageError, hcclang.CommunicatorError):
                # Some need a shape of cluster that this is not. The job goes on.
                refused.append(algorithm.name)
    return {"ran": ran, "refused": refused}


def hello(comm):
    check(comm, "allreduce", 100_000)
    return {"algorithm": comm.last_algorithm}


def short_jobs(comm):
    """Ranks leave while others still connect to them, or have only just begun to."""
    for job in range(40):
        endpoint = f"{sys.argv[2].rpartition(':')[0]}:{29600 + job}"
        with hcclang.Communicator(endpoint, comm.rank, comm.ranks, timeout=60) as short:
            for _ in range(job % 3):
                check(short, "allreduce", 4)
    return {}


def own_program(comm):
    check(comm, "allreduce", 1009, os.environ["PROGRAM"])
    return {"algorithm": comm.last_algorithm}


def until_lost(comm):
    data = np.zeros(int(os.environ["COUNT"]), np.float32)
    comm.all_reduce(data, data)
    Path(f"running-{comm.rank}").touch()
    try:
        while True:
            since = time.monotonic()
            comm.all_reduce(data, data)
    except hcclang.CommunicatorError as error:
        return {"lost": [*error.ranks], "error": str(error), "waited": time.monotonic() - since}


if __name__ == "__main__":
    task, *seat = sys.argv[1:]
    timeout = float(os.environ.get("TIMEOUT", "60"))
    try:
        communicator = hcclang.Communicator(*seat[:1], *map(int, seat[1:]), timeout=timeout)
    except (hcclang.UsageError, hcclang.CommunicatorError) as error:
        sys.exit(f"refused: {error}")
    said = {"rank": communicator.rank, "hosts": communicator.hosts} | globals()[task](communicator)
    sys.stdout.write(json.dumps(said) + "\n")
