"""The contest's reference ReduceScatter for the AICPU: pull from all, then sum in rank order.

Peers cannot address a rank's input there, so the compiler first copies it to scratch.
"""

from hcclang import HCCLANG, ReduceScatter, chunkCopy, chunkCopyReduce, chunkInit, chunkSlice


def build(ranks: int) -> HCCLANG:
    with HCCLANG("direct-pull", ReduceScatter(ranks)) as program:
        blocks = [chunkSlice(chunkInit(rank, "input"), ranks) for rank in range(ranks)]
        for rank in range(ranks):
            output = chunkInit(rank, "output")
            for peer in range(ranks):
                part = blocks[peer][rank]
                if peer != rank:
                    part = chunkCopy(part, chunkInit(rank, "scratch", like=part), by="dst")
                (chunkCopyReduce if peer else chunkCopy)(part, output)
    return program
