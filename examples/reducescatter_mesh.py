"""ReduceScatter on a full mesh. The compiler overlaps the reductions and keeps their order."""

from hcclang import HCCLANG, ReduceScatter, chunkCopy, chunkCopyReduce, chunkInit, chunkSlice


def build(ranks: int) -> HCCLANG:
    with HCCLANG("mesh", ReduceScatter(ranks)) as program:
        blocks = [chunkSlice(chunkInit(rank, "input"), ranks) for rank in range(ranks)]
        for owner in range(ranks):
            total = chunkCopy(blocks[0][owner], chunkInit(owner, "output"))
            for rank in range(1, ranks):
                chunkCopyReduce(blocks[rank][owner], total)
    return program
