"""The contest's reference ReduceScatter for the CCU: each rank pulls its block from every peer.

The peers behind one die are summed together, in rank order, so that both dies work at once. In two
segments, the first is summed while the second arrives. Small calls are better off with one.
"""

from hcclang import (
    HCCLANG,
    Chunk,
    ReduceScatter,
    Topology,
    chunkCopy,
    chunkCopyReduce,
    chunkInit,
    chunkSlice,
)


def pull_and_sum(parts: list[Chunk], total: Chunk) -> Chunk:
    def pulled(part: Chunk) -> Chunk:
        if part.rank == total.rank:
            return part
        return chunkCopy(part, chunkInit(total.rank, "scratch", like=part), by="dst")

    first, *others = map(pulled, parts)
    chunkCopy(first, total)
    for part in others:
        chunkCopyReduce(part, total)
    return total


def build(topology: Topology, segments: int = 2) -> HCCLANG:
    ranks = range(topology.ranks)
    with HCCLANG("direct-pull", ReduceScatter(topology.ranks)) as program:
        blocks = [chunkSlice(chunkInit(rank, "input"), topology.ranks) for rank in ranks]
        for server in topology.servers:
            for rank in server:
                mesh = [peer for peer in server if peer != rank]
                clos = [peer for peer in ranks if peer not in server]
                # The die with fewer peers takes the rank's own block too.
                primary, *secondary = sorted(filter(None, [mesh, clos]), key=len) or [[]]
                for nth, output in enumerate(chunkSlice(chunkInit(rank, "output"), segments)):
                    parts = [chunkSlice(blocks[peer][rank], segments)[nth] for peer in ranks]
                    pull_and_sum([parts[peer] for peer in sorted([rank, *primary])], output)
                    for peers in secondary:
                        partial = chunkInit(rank, "scratch", like=output)
                        pull_and_sum([parts[peer] for peer in peers], partial)
                        chunkCopyReduce(partial, output)
    return program
