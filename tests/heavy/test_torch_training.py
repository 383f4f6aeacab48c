"""Training gives Gloo's losses, and the manual's page runs."""

import re
import shlex
import subprocess
import sys

import pytest
import test_docs
from torch_ranks import EXAMPLES, LOOPBACK, ROOT, dist, free_port, numbers, on_ranks, torch

# Starting torchrun takes longer than all four runs.
ONE_AFTER_ANOTHER = """
import runpy, sys
import torch.distributed as dist

example, ring, gloo = sys.argv[1], ["--algorithm", sys.argv[2]], ["--backend", "gloo"]
for nth, options in enumerate([gloo, [], ring, gloo + ring]):
    # Gloo would find the addresses of an earlier group of the same name in the store.
    dist.distributed_c10d._world.group_count = nth
    sys.argv[1:] = options
    runpy.run_path(example, run_name="__main__")
"""


@pytest.fixture
def torchrun(tmp_path, monkeypatch):
    """Puts on the path a `torchrun` that keeps to a free port of the loopback interface."""
    program = tmp_path / "bin" / "torchrun"
    program.parent.mkdir()
    line = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1"]
    line += ["--local-addr", "127.0.0.1", "--master-port", str(free_port())]
    program.write_text(f'#!/bin/sh\nexec {shlex.join(line)} "$@"\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=":")
    for name, value in LOOPBACK.items():
        monkeypatch.setenv(name, value)
    return program


def test_the_example_under_torchrun(torchrun, write):
    line = [torchrun, "--nproc-per-node", "2", write("runs.py", ONE_AFTER_ANOTHER)]
    line += [EXAMPLES / "train_ddp.py", EXAMPLES / "allreduce_ring.py"]
    done = subprocess.run(line, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    losses, names = zip(*re.findall(r"loss (\S+) by (.*)", done.stdout), strict=True)
    assert losses == losses[:20] * 4
    assert float(losses[19]) < float(losses[0]) / 4
    ran = ["gloo", "allreduce/on-host", "ring", "ring"]
    assert [*names] == [name for name in ran for _ in range(20)]


def test_the_manual(torchrun, examples, tmp_path, monkeypatch, endpoint):
    test_docs.test_examples_run_and_links_lead_somewhere(
        ROOT / "docs" / "pytorch.md", examples, tmp_path, monkeypatch, endpoint
    )


def trained(wrap):
    torch.manual_seed(0)
    layers = torch.nn.Linear(4, 33), torch.nn.Tanh(), torch.nn.Linear(33, 2)
    model = wrap(torch.nn.Sequential(*layers))
    optimizer, losses = torch.optim.SGD(model.parameters(), lr=0.01), []
    for step in range(4):
        optimizer.zero_grad()
        losses.append(model(numbers(10 * step + dist.get_rank(), (8, 4))).square().mean())
        losses[-1].backward()
        optimizer.step()
    return [loss.item() for loss in losses]


@on_ranks(2)
def test_other_ways_to_train_agree_with_gloo(rank):
    from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
    from torch.distributed.fsdp import fully_shard

    def ddp(model, group, hook=None, state=None, **options):
        model = torch.nn.parallel.DistributedDataParallel(model, process_group=group, **options)
        if hook:
            model.register_comm_hook(state or group, hook)
        return model

    def power_sgd(model, group):
        state = powerSGD_hook.PowerSGDState(group, start_powerSGD_iter=2, min_compression_rate=1)
        return ddp(model, group, powerSGD_hook.powerSGD_hook, state)

    ways = [
        lambda model, group: ddp(model, group, find_unused_parameters=True, bucket_cap_mb=1e-4),
        lambda model, group: ddp(model, group, default_hooks.fp16_compress_hook),
    ]
    if torch.__version__ >= "2.16":
        ways += [
            power_sgd,
            lambda model, group: fully_shard(model, mesh=dist.DeviceMesh.from_group(group, "cpu")),
        ]
    groups = dist.group.WORLD, dist.new_group(backend="gloo")
    for way in ways:
        ours, theirs = (trained(lambda model: way(model, group)) for group in groups)  # noqa: B023
        assert ours == theirs
