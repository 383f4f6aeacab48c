"""ReduceScatter round a ring. Partial sums travel in scratch, so the input stays as it was."""

from hcclang import HCCLANG, ReduceScatter, chunkCopy, chunkCopyReduce, chunkInit, chunkSlice


def build(ranks: int) -> HCCLANG:
    with HCCLANG("ring", ReduceScatter(ranks)) as program:
        blocks = [chunkSlice(chunkInit(rank, "input"), ranks) for rank in range(ranks)]
        for owner in range(ranks):
            partial = blocks[(owner + 1) % ranks][owner]
            for hop in range(2, ranks + 1):
                rank = (owner + hop) % ranks
                partial = chunkCopy(partial, chunkInit(rank, "scratch", like=partial))
                chunkCopyReduce(blocks[rank][owner], partial)
            chunkCopy(partial, chunkInit(owner, "output"))
    return program
