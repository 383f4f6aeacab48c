"""Write a collective in Python, compile it, prove it, run it on numbers, and predict its time."""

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
from hcclang._errors import CheckError, UsageError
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
    "Broadcast",
    "CheckError",
    "Chunk",
    "Collective",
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
    "Topology",
    "UsageError",
    "__version__",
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
