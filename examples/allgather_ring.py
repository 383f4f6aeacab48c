"""AllGather round a ring: each rank passes on the block that it got one step before."""

from hcclang import HCCLANG, AllGather, chunkCopy, chunkInit, chunkSlice


def build(ranks: int, in_place: bool = False) -> HCCLANG:
    with HCCLANG("ring", AllGather(ranks, in_place=in_place)) as program:
        blocks = [chunkSlice(chunkInit(rank, "output"), ranks) for rank in range(ranks)]
        for owner in range(ranks):
            block = chunkInit(owner, "input")
            for hop in range(ranks):
                block = chunkCopy(block, blocks[(owner + hop) % ranks][owner])
    return program
