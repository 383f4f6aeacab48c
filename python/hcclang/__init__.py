"""Write a collective in Python, compile it, prove it, and run it on numbers."""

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
from hcclang._report import Fault, Report, Simulation
from hcclang._verbs import CHECK, check, compile, simulate, toJSON, toXML

__all__ = [
    "CHECK",
    "HCCLANG",
    "All2All",
    "All2AllV",
    "AllGather",
    "AllGatherV",
    "AllReduce",
    "Broadcast",
    "CheckError",
    "Chunk",
    "Collective",
    "Fault",
    "Gather",
    "Reduce",
    "ReduceScatter",
    "ReduceScatterV",
    "Report",
    "Scatter",
    "SendRecv",
    "Simulation",
    "Slices",
    "UsageError",
    "__version__",
    "check",
    "chunkCopy",
    "chunkCopyReduce",
    "chunkInit",
    "chunkSlice",
    "compile",
    "group",
    "simulate",
    "submit",
    "toJSON",
    "toXML",
]
