"""How long `predict` takes for steps of 100 calls on 1,024 ranks.

Usage: python benchmarks/steps.py [CASE...]
"""

import sys
import time

import hcclang
from hcclang import Job, Topology

SPINE = "a2:128x8,servers_per_leaf=2,oversubscription=4"


def training(layout: str = "tp=8,dp=128", algorithm: str | None = None) -> Job:
    """25 layers, each with three calls in its servers and a bucket of its own size."""
    job, buckets = Job(layout=layout), []
    for _ in range(25):
        job.compute("1ms")
        job.call("allreduce", "32M", group="tp", dtype="bf16")
    for layer in range(25):
        job.compute("2ms")
        job.call("allgather", "32M", group="tp")
        job.call("reducescatter", "32M", group="tp")
        size = f"{64 + layer}M"
        buckets.append(job.call("allreduce", size, group="dp", algorithm=algorithm, async_op=True))
    job.compute("1ms", after=buckets)
    return job


def pipeline() -> Job:
    """Six micro-batches pass eight stages."""
    job = Job(layout="tp=8,dp=16,pp=8")
    for _ in range(6):
        for stage in range(8):
            sent = [job.send(stage - 1, stage, "8M", group="pp", async_op=True)] if stage else []
            job.compute("2ms", where=f"pp={stage}", after=sent)
            job.call("allreduce", "32M", group="tp", where=f"pp={stage}")
    for bucket in range(10):
        job.call("allreduce", f"{64 + bucket}M", group="dp")
    return job


def sharded(least_mib: int) -> Job:
    """Every call is on all ranks, and has its own size."""
    job = Job()
    for nth in range(100):
        job.compute("1ms")
        collective = ["allreduce", "allgather", "reducescatter"][nth % 3]
        job.call(collective, f"{least_mib + nth}M", async_op=nth % 2 == 1)
    return job


CASES = {
    "a2": (training(), Topology.load(SPINE)),
    "a3": (training("tp=16,dp=64"), Topology.load("a3:64x16")),
    "950": (training(), Topology.load("950:128x8")),
    "rings": (training(algorithm="ring"), Topology.load(SPINE)),
    "pipeline": (pipeline(), Topology.load(SPINE)),
    "sharded": (sharded(32), Topology.load("a2:128x8")),
    "slow-link": (training(), Topology.load(SPINE, slow="77@1=10%")),
    "mixed": (sharded(1), Topology.load("a2:128x8")),
}

if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        job, cluster = CASES[name]
        began = time.process_time()
        step = hcclang.predict(job, topology=cluster)
        print(f"{name}: {time.process_time() - began:.1f} s for a step of {step.time_us:,.0f} us")
