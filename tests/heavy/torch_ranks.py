"""Runs a test's body on several ranks, each forked from a process that has imported PyTorch."""

import faulthandler
import functools
import importlib
import inspect
import multiprocessing
import os
import socket
import tempfile
import time
import warnings
from datetime import timedelta
from pathlib import Path

import pytest

torch = pytest.importorskip("torch", reason="needs PyTorch: pip install 'hcclang[torch]'")
dist = torch.distributed

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
MSCCL = Path(__file__).with_name("halves.xml")
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
PATIENCE = timedelta(seconds=30)
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["pytest", "hcclang.torch", "torch._dynamo"])


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _rank(module, name, rank, ranks, backend, folder, arguments):
    faulthandler.enable()
    faulthandler.dump_traceback_later(80)
    os.environ.update(LOOPBACK)
    os.chdir(folder)
    torch.set_num_threads(1)
    importlib.import_module("hcclang.torch")
    warnings.filterwarnings("error", "hcclang")
    warnings.filterwarnings("ignore", category=FutureWarning)
    if backend:
        dist.init_process_group(backend, f"file://{folder}/store", PATIENCE, ranks, rank)
    getattr(importlib.import_module(module), name).body(rank, **arguments)
    if dist.is_initialized():
        dist.destroy_process_group()


def on_ranks(ranks, backend="hcclang", statuses=None):
    """The body takes its rank and then fixtures. It runs in a folder that the ranks share."""

    def decorate(body):
        @functools.wraps(body)
        def test(**arguments):
            with tempfile.TemporaryDirectory() as folder:
                rest = ranks, backend, folder, arguments
                processes = [
                    _context.Process(target=_rank, args=(body.__module__, body.__name__, r, *rest))
                    for r in range(ranks)
                ]
                for process in processes:
                    process.start()
                end = time.monotonic() + 90
                for process in processes:
                    process.join(max(end - time.monotonic(), 0))
                    process.kill()
                assert [process.exitcode for process in processes] == (statuses or [0] * ranks)

        test.body = body
        test.__signature__ = inspect.Signature([*inspect.signature(body).parameters.values()][1:])
        return test

    return decorate


def await_file(name):
    """Orders ranks without a process group."""
    end = time.monotonic() + 30
    while not Path(name).exists():
        assert time.monotonic() < end, f"{name} was not made"
        time.sleep(0.005)


def numbers(seed, shape, dtype=torch.float32):
    """So small that sums and products of a few are exact in every type."""
    generator = torch.Generator().manual_seed(seed)
    if dtype.is_complex:
        parts = (numbers(2 * seed + n, shape, dtype.to_real()) for n in (0, 1))
        return torch.complex(*parts)
    least = -3 if dtype.is_signed else 0
    most = 2 if dtype == torch.bool else 4
    return torch.randint(least, most, shape, generator=generator).to(dtype)


def same(got, expected):
    torch.testing.assert_close(got, expected, rtol=0, atol=0)
