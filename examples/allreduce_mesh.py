"""Two-shot AllReduce on a full mesh: rank r reduces part r in rank order, then sends it to all."""

from hcclang import HCCLANG, AllReduce, chunkCopy, chunkCopyReduce, chunkInit, chunkSlice


def build(ranks: int) -> HCCLANG:
    with HCCLANG("mesh", AllReduce(ranks)) as program:
        inputs = [chunkSlice(chunkInit(rank, "input"), ranks) for rank in range(ranks)]
        outputs = [chunkSlice(chunkInit(rank, "output"), ranks) for rank in range(ranks)]
        for owner in range(ranks):
            total = chunkCopy(inputs[0][owner], outputs[owner][owner])
            for rank in range(1, ranks):
                chunkCopyReduce(inputs[rank][owner], total)
            for rank in range(ranks):
                chunkCopy(total, outputs[rank][owner])
    return program
