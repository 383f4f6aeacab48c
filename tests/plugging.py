"""What the tests of plugins share."""

import contextlib
import os
import re
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import hcclang
from conftest import ROOT, needs_linux

MARKS = [needs_linux, pytest.mark.usefixtures("private_files", "clean_environment")]
SOURCES = ROOT / "tests" / "plugins"
DEFAULT = "allreduce/on-host"
SOAK = int(os.environ.get("HCCLANG_SOAK", "1"))
STRICT = ["-Wall", "-Wextra", "-Werror"]


def compile_(*line):
    done = subprocess.run([*map(str, line)], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def total(comm, count=100, dtype=np.float32, in_place=False):
    """Makes an AllReduce, checks it, and returns the name of its algorithm."""
    data = np.arange(count, dtype=dtype) + comm.rank
    result = comm.all_reduce(data, data if in_place else None)
    assert np.array_equal(result, np.arange(count) * comm.ranks + sum(range(comm.ranks)))
    return comm.last_algorithm


def alike(results):
    assert all(result == results[0] for result in results), results
    return results[0]


def chosen(*plugins, collective="allreduce", **options):
    options = {"size": 400} | ({} if "topology" in options else {"ranks": 4}) | options
    return hcclang.plugins(collective, load=plugins, **options).choice.algorithm


def helpers(parent=None):
    """By the parent's id and not its threads', which may end while they are looked at."""
    parent = parent or os.getpid()
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if re.match(rf"\d+ \(hcclang-plugin\) . {parent} ", stat.read_text()):
                found.append(stat.parent.name)
    return found


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.01)
