"""Write a collective in Python, compile it, prove it, predict its time, and run it."""

from hcclang._bench import Benchmark, Timing, bench
from hcclang._collectives import (
    All2All,
    All2AllV,
    AllGather,
    AllGatherV,
    AllReduce,
    Broadcast,
    Collective,
    Gather,
    Reduce,
    ReduceScatter,
    ReduceScatterV,
    Scatter,
    SendRecv,
)
from hcclang._communicator import Communicator
from hcclang._comparison import Comparison, Prediction
from hcclang._context import HCCLANG
from hcclang._core import (
    Chunk,
    Slices,
    __version__,
    chunkCopy,
    chunkCopyReduce,
    chunkInit,
    chunkSlice,
    group,
    submit,
)
from hcclang._errors import CheckError, CommunicatorError, UsageError
from hcclang._library import Algorithm
from hcclang._library import list as list
from hcclang._predict import predict
from hcclang._report import Fault, Report, Simulation
from hcclang._topology import Description, Topology, topo
from hcclang._verbs import CHECK, check, simulate, toJSON, toXML
from hcclang._verbs import compile as compile

# `compile` and `list` are public too. `import *` leaves them out, to spare Python's own.
__all__ = [
    "CHECK",
    "HCCLANG",
    "Algorithm",
    "All2All",
    "All2AllV",
    "AllGather",
    "AllGatherV",
    "AllReduce",
    "Benchmark",
    "Broadcast",
    "CheckError",
    "Chunk",
    "Collective",
    "Communicator",
    "CommunicatorError",
    "Comparison",
    "Description",
    "Fault",
    "Gather",
    "Prediction",
    "Reduce",
    "ReduceScatter",
    "ReduceScatterV",
    "Report",
    "Scatter",
    "SendRecv",
    "Simulation",
    "Slices",
    "Timing",
    "Topology",
    "UsageError",
    "__version__",
    "bench",
    "check",
    "chunkCopy",
    "chunkCopyReduce",
    "chunkInit",
    "chunkSlice",
    "group",
    "predict",
    "simulate",
    "submit",
    "toJSON",
    "toXML",
    "topo",
]
