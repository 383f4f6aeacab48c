"""Calls a built operator as an application would, and compares what it gives with NumPy.

usage: operator_caller.py LIBRARY CALLS.json

Ranks are threads. All calls of one communicator are enqueued before any is waited for.
"""

import ctypes
import json
import os
import sys
import threading
import traceback
from dataclasses import dataclass, field
from pathlib import Path

import ml_dtypes
import numpy as np

TYPES = ["int8", "int16", "int32", "float16", "float32", "int64", "uint64", "uint8", "uint16"]
TYPES += ["uint32", "float64", ml_dtypes.bfloat16.__name__]
OPERATORS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
PARAMETERS = {
    "AllReduce": "send recv count type op",
    "Reduce": "send recv count type op root",
    "ReduceScatter": "send recv count type op",
    "AllGather": "send recv count type",
    "Scatter": "send recv count type root",
    "Gather": "send recv count type root",
    "Broadcast": "recv count type root",
    "AlltoAll": "send count type recv count type",
    "AllGatherV": "send own recv recvCounts recvStarts type",
    "ReduceScatterV": "send sendCounts sendStarts recv own type op",
    "AlltoAllV": "send sendCounts sendStarts type recv recvCounts recvStarts type",
    "AlltoAllVC": "send matrix type recv type",
    "SendRecv": "send recv count type",
    "Custom": "send recv count type op",
}
UNTOUCHED = 77


@dataclass
class Call:
    form: str
    ranks: int
    #: One count, a list for each rank, or a matrix.
    count: object
    dtype: str = "int32"
    op: str = "sum"
    root: int = 0
    #: The ranks that call it in place.
    in_place: list = field(default_factory=list)
    #: For a collective that no rule describes, `inputs` and `outputs`, as `Collective` takes them.
    table: list | None = None
    #: Whether the operator leaves it to HCCL.
    declined: bool = False
    #: Whether its sums are exact only in float32, and must be rounded once.
    accumulates: bool = False

    def sums(self, rank):
        """For each output block, the (rank, block) pairs that it combines."""
        everyone = range(self.ranks)
        if self.table:
            return self.table[1][rank]
        if self.form in ("Reduce", "Gather") and rank != self.root:
            return []
        return {
            "AllReduce": [[(peer, 0) for peer in everyone]],
            "Reduce": [[(peer, 0) for peer in everyone]],
            "ReduceScatter": [[(peer, rank) for peer in everyone]],
            "AllGather": [[(peer, 0)] for peer in everyone],
            "Gather": [[(peer, 0)] for peer in everyone],
            "Scatter": [[(self.root, rank)]],
            "Broadcast": [[(self.root, 0)]],
            "AlltoAll": [[(peer, rank)] for peer in everyone],
        }[self.form.rstrip("VC")]

    def input_counts(self, rank):
        if self.form.startswith("AlltoAllV"):
            return self.count[rank]
        if self.form.endswith("V"):
            return self.count if self.form == "ReduceScatterV" else [self.count[rank]]
        if self.table:
            return [self.count] * self.table[0][rank]
        if self.form in ("Scatter", "Broadcast") and rank != self.root:
            return []
        many = self.form in ("ReduceScatter", "Scatter", "AlltoAll")
        return [self.count] * (self.ranks if many else 1)

    def block(self, rank, index):
        """Whole numbers, whose sums are exact in the type in which they are made."""
        rng = np.random.default_rng([rank, index])
        most = 10_000 if self.accumulates else 8
        return rng.integers(0, most, self.input_counts(rank)[index]).astype(self.dtype)

    def starts(self, counts):
        """A V variant's blocks lie backwards, with gaps."""
        if self.form.endswith("V") and len(counts) == self.ranks > 1:
            return [sum(counts[n + 1 :]) + 3 * (len(counts) - n) for n in range(len(counts))]
        return [sum(counts[:n]) for n in range(len(counts))]


def require(status):
    assert status == 0, status


def enqueue(call, rank, comm, stream):
    """Makes the call, and returns a function that checks its result."""
    combine = OPERATORS[call.op]
    inputs = [call.block(rank, n) for n in range(len(call.input_counts(rank)))]
    partial = "float32" if call.accumulates else call.dtype
    outputs = [
        combine.reduce([call.block(*pair) for pair in pairs], dtype=partial).astype(call.dtype)
        for pairs in call.sums(rank)
    ]
    counts = [[len(block) for block in side] for side in (inputs, outputs)]
    starts = [call.starts(side) for side in counts]
    ends = [
        max(map(sum, zip(*pair, strict=True)), default=0)
        for pair in zip(starts, counts, strict=True)
    ]
    in_place = inputs and outputs and (rank in call.in_place or call.form == "Broadcast")
    offsets = [1, ends[0] + 2]
    if in_place:
        own = [
            side[rank] if len(side) > len(other) else 0 for side, other in (starts, starts[::-1])
        ]
        offsets = [1 + own[1], 1 + own[0]]
    before = np.full(max(map(sum, zip(offsets, ends, strict=True))) + 1, UNTOUCHED, call.dtype)
    after = before.copy()
    for arrays, side, blocks in [((before, after), 0, inputs), ((after,), 1, outputs)]:
        for start, block in zip(starts[side], blocks, strict=True):
            for array in arrays:
                array[offsets[side] + start :][: len(block)] = block

    memory, size = ctypes.c_void_p(), ctypes.c_size_t(before.nbytes)
    require(acl.aclrtMalloc(ctypes.byref(memory), size, 0))
    require(acl.aclrtMemcpy(memory, size, ctypes.c_void_p(before.ctypes.data), size, 1))
    send, recv = (
        ctypes.c_void_p(memory.value + offset * before.itemsize if blocks else None)
        for offset, blocks in zip(offsets, (inputs, outputs), strict=True)
    )
    arrays = {"sendCounts": counts[0], "sendStarts": starts[0], "matrix": np.ravel(call.count)}
    arrays |= {"recvCounts": counts[1], "recvStarts": starts[1]}
    values = {name: (ctypes.c_uint64 * len(row))(*map(int, row)) for name, row in arrays.items()}
    values |= {"send": send, "recv": recv, "root": call.root, "type": TYPES.index(call.dtype)}
    values |= {"op": [*OPERATORS].index(call.op), "count": ctypes.c_uint64(values["matrix"][0])}
    values["own"] = ctypes.c_uint64(min(counts, key=len)[0] if inputs and outputs else 0)
    arguments = [values[name] for name in PARAMETERS[call.form].split()]
    status = getattr(library, f"Hccl{call.form}")(*arguments, comm, stream)
    assert status == 0, f"{call} gave {status} on rank {rank}"
    refusal = (ctypes.c_char * 336).in_dll(library, "hcclangRefusal").value
    assert bool(refusal) == call.declined, f"{call}: {refusal or 'served'}"

    def check():
        found = np.empty_like(before)
        require(acl.aclrtMemcpy(ctypes.c_void_p(found.ctypes.data), size, memory, size, 2))
        require(acl.aclrtFree(memory))
        wrong = np.flatnonzero(found != after)
        assert not wrong.size, f"{call}: rank {rank} has {wrong.size} wrong, from {wrong[0]}"

    return check


def run_rank(rank, token, calls):
    comm, stream = ctypes.c_void_p(), ctypes.c_void_p()
    require(acl.aclrtSetDevice(rank))
    require(acl.HcclCommInitRootInfo(calls[0].ranks, token, rank, ctypes.byref(comm)))
    require(acl.aclrtCreateStream(ctypes.byref(stream)))
    checks = [enqueue(call, rank, comm, stream) for call in calls]
    require(acl.aclrtSynchronizeStream(stream))
    for check in checks:
        check()
    require(acl.HcclCommDestroy(comm))
    require(acl.aclrtDestroyStream(stream))


def give_up(failure):
    traceback.print_exception(failure.exc_value)
    os._exit(1)


if __name__ == "__main__":
    threading.excepthook = give_up
    acl = ctypes.CDLL(f"{os.environ['ASCEND_HOME_PATH']}/lib64/libhcomm.so")
    library = ctypes.CDLL(sys.argv[1])
    all_calls = [Call(**call) for call in json.loads(Path(sys.argv[2]).read_text())]
    require(acl.aclInit(None))
    require(acl.aclrtSetDevice(0))
    for ranks in sorted({call.ranks for call in all_calls}):
        token = ctypes.create_string_buffer(4108)
        require(acl.HcclGetRootInfo(token))
        own = [call for call in all_calls if call.ranks == ranks]
        threads = [threading.Thread(target=run_rank, args=(n, token, own)) for n in range(ranks)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    print(f"{len(all_calls)} calls were right")
