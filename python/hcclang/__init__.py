"""Write a collective in Python: prove it, predict its time, run it, and make an operator."""

from hcclang._bench import Benchmark, Timing, bench
from hcclang._bundle import bundle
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
from hcclang._emulate import emulate
from hcclang._emulation.coverage import EmulatedCase
from hcclang._emulation.findings import EmulatedCall, Emulation, ServedCall
from hcclang._errors import CheckError, CommunicatorError, UsageError
from hcclang._generate import Generation, ShippedTime, generate
from hcclang._library import Algorithm
from hcclang._library import list as list
from hcclang._plugins import (
    Plugin,
    PluginAlgorithm,
    PluginCandidate,
    PluginChoice,
    Plugins,
    plugins,
)
from hcclang._predict import predict
from hcclang._report import Fault, Report, Simulation
from hcclang._sdk import Toolkit, sdk
from hcclang._synthesize import Synthesis, synthesize
from hcclang._topo import TopologyView, topo
from hcclang._topology import Topology
from hcclang._tune import tune
from hcclang._tuning import TunedEntry, TunedSize, Tuning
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
    "EmulatedCall",
    "EmulatedCase",
    "Emulation",
    "Fault",
    "Gather",
    "Generation",
    "Plugin",
    "PluginAlgorithm",
    "PluginCandidate",
    "PluginChoice",
    "Plugins",
    "Prediction",
    "Reduce",
    "ReduceScatter",
    "ReduceScatterV",
    "Report",
    "Scatter",
    "SendRecv",
    "ServedCall",
    "ShippedTime",
    "Simulation",
    "Slices",
    "Synthesis",
    "Timing",
    "Toolkit",
    "Topology",
    "TopologyView",
    "TunedEntry",
    "TunedSize",
    "Tuning",
    "UsageError",
    "__version__",
    "bench",
    "bundle",
    "check",
    "chunkCopy",
    "chunkCopyReduce",
    "chunkInit",
    "chunkSlice",
    "emulate",
    "generate",
    "group",
    "plugins",
    "predict",
    "sdk",
    "simulate",
    "submit",
    "synthesize",
    "toJSON",
    "toXML",
    "topo",
    "tune",
]

# Tracebacks and pickles then name no private module.
for _name in __all__:
    if isinstance(_class := globals()[_name], type) and _class.__module__ != __name__:
        _class.__module__ = __name__
