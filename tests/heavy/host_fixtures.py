"""Two hosts, and processes that end with their test."""

import contextlib
import ctypes.util
import os
import subprocess

import pytest
from namespaces import UnavailableError, two_hosts


def has_ucx():
    return bool(ctypes.util.find_library("ucp")) or "HCCLANG_UCX" in os.environ


needs_ucx = pytest.mark.skipif(not has_ucx(), reason="needs UCX")


@pytest.fixture
def hosts():
    if not has_ucx():
        pytest.skip("needs UCX")
    try:
        with two_hosts() as hosts:
            yield hosts
    except UnavailableError as error:
        pytest.skip(str(error))


@pytest.fixture
def start(tmp_path):
    """Starts a process that does not outlive the test."""
    with contextlib.ExitStack() as stack:

        def start(line, **variables):
            process = subprocess.Popen(
                [*map(str, line)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                cwd=tmp_path,
                env=os.environ | {"OMP_NUM_THREADS": "1"} | variables,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start
