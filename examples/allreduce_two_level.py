"""AllReduce in two levels, from the library's patterns: a mesh in each server, NHR between them."""

from hcclang import HCCLANG, AllReduce, Topology, chunkInit
from hcclang.algorithms import all_gather, all_reduce, reduce_scatter


def build(topology: Topology) -> HCCLANG:
    inner, outer = topology.groups("mesh", "nhr")
    with HCCLANG("two-level", AllReduce(topology.ranks, in_place=True)) as program:
        data = [chunkInit(rank, "input") for rank in range(topology.ranks)]
        owned = {
            part.rank: part
            for ranks in inner
            for part in reduce_scatter([data[r] for r in ranks], "mesh")
        }
        for ranks in outer:
            all_reduce([owned[r] for r in ranks], "nhr")
        for ranks in inner:
            all_gather([data[r] for r in ranks], "mesh")
    return program
