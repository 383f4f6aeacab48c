"""Trains a small network with DistributedDataParallel, and prints the loss at every step.

    torchrun --nproc-per-node 2 --master-addr 127.0.0.1 examples/train_ddp.py [OPTIONS]

`--backend gloo` is for comparison. `--algorithm SOURCE` names the AllReduce of the backend
"hcclang", or else runs it over the other backend's sends and receives.
"""

import argparse

import torch
import torch.distributed as dist

import hcclang.torch


def train(backend: str, algorithm: str | None, steps: int) -> None:
    options = None
    if algorithm and backend == "hcclang":
        options = hcclang.torch.Options(algorithms={"allreduce": algorithm})
    dist.init_process_group(backend, pg_options=options)

    # Each rank has other weights at first, and other data.
    torch.manual_seed(dist.get_rank())
    layers = torch.nn.Linear(16, 64), torch.nn.Tanh(), torch.nn.Linear(64, 1)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
    runner = None
    if algorithm and backend != "hcclang":
        runner = hcclang.torch.Runner(algorithm, collective="allreduce")
        model.register_comm_hook(runner, hcclang.torch.all_reduce_hook)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

    for step in range(steps):
        inputs = torch.randn(32, 16)
        loss = torch.nn.functional.mse_loss(model(inputs), inputs.mean(1, keepdim=True) * 4)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if backend == "hcclang":
            ran = hcclang.torch.last_algorithm()
        else:
            ran = runner.last_algorithm if runner else backend
        total = loss.detach()
        dist.all_reduce(total)
        if dist.get_rank() == 0:
            print(f"step {step}: loss {total.item() / dist.get_world_size():.9g} by {ran}")
    # Gloo can abort a process that exits while its thread still holds the last tensor.
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="hcclang")
    parser.add_argument("--algorithm", metavar="SOURCE")
    parser.add_argument("--steps", type=int, default=20)
    train(**vars(parser.parse_args()))
