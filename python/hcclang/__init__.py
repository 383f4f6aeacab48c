"""Write a collective in Python: prove it, predict its time, run it, and make an operator."""

from hcclang._arrays.communicator import Communicator
from hcclang._core import (
    Chunk,
    RankIndex,
    Slices,
    __version__,
    chunkCopy,
    chunkCopyReduce,
    chunkInit,
    chunkSlice,
    each_rank,
    group,
    per_rank,
    submit,
)
from hcclang._errors import CommunicatorError, UsageError
from hcclang._language.collectives import (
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
from hcclang._language.context import HCCLANG
from hcclang._language.job import Job
from hcclang._language.topology import Topology
from hcclang._results.benchmark import Benchmark, Timing
from hcclang._results.calibration import CalibratedTime, Calibration, FittedFigure
from hcclang._results.counts import ExpertCounts
from hcclang._results.emulation import (
    EmulatedCall,
    EmulatedCase,
    EmulatedRun,
    Emulation,
    ServedCall,
    Toolkit,
)
from hcclang._results.generation import Generation, ShippedTime
from hcclang._results.listing import Algorithm, Figure, Level, TopologyView
from hcclang._results.plugins import Plugin, PluginAlgorithm, PluginCandidate, PluginChoice, Plugins
from hcclang._results.prediction import (
    Comparison,
    LinkLoad,
    Overlap,
    PathStep,
    Prediction,
    Tiling,
    TimeSpent,
)
from hcclang._results.proof import CheckError, Fault, Report, Simulation
from hcclang._results.search import RuledSize, SampleTime, Synthesis, TunedEntry, TunedSize, Tuning
from hcclang._results.step import JobPrediction, JobTuning, TaskTime, TunedCall
from hcclang._verbs.bench import bench
from hcclang._verbs.counts import counts
from hcclang._verbs.listing import list as list
from hcclang._verbs.listing import topo
from hcclang._verbs.operators import emulate, generate, sdk
from hcclang._verbs.performance import calibrate, predict, synthesize, tune
from hcclang._verbs.plugins import plugins
from hcclang._verbs.proof import CHECK, bundle, check, simulate, toJSON, toXML
from hcclang._verbs.proof import compile as compile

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
    "CalibratedTime",
    "Calibration",
    "CheckError",
    "Chunk",
    "Collective",
    "Communicator",
    "CommunicatorError",
    "Comparison",
    "EmulatedCall",
    "EmulatedCase",
    "EmulatedRun",
    "Emulation",
    "ExpertCounts",
    "Fault",
    "Figure",
    "FittedFigure",
    "Gather",
    "Generation",
    "Job",
    "JobPrediction",
    "JobTuning",
    "Level",
    "LinkLoad",
    "Overlap",
    "PathStep",
    "Plugin",
    "PluginAlgorithm",
    "PluginCandidate",
    "PluginChoice",
    "Plugins",
    "Prediction",
    "RankIndex",
    "Reduce",
    "ReduceScatter",
    "ReduceScatterV",
    "Report",
    "RuledSize",
    "SampleTime",
    "Scatter",
    "SendRecv",
    "ServedCall",
    "ShippedTime",
    "Simulation",
    "Slices",
    "Synthesis",
    "TaskTime",
    "Tiling",
    "TimeSpent",
    "Timing",
    "Toolkit",
    "Topology",
    "TopologyView",
    "TunedCall",
    "TunedEntry",
    "TunedSize",
    "Tuning",
    "UsageError",
    "__version__",
    "bench",
    "bundle",
    "calibrate",
    "check",
    "chunkCopy",
    "chunkCopyReduce",
    "chunkInit",
    "chunkSlice",
    "counts",
    "each_rank",
    "emulate",
    "generate",
    "group",
    "per_rank",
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
