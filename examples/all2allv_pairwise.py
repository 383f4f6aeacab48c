"""All2AllV, whose blocks get their lengths at the call. Each rank sends to one peer at a time."""

from hcclang import HCCLANG, All2AllV, chunkCopy, chunkInit, chunkSlice


def build(ranks: int) -> HCCLANG:
    with HCCLANG("pairwise", All2AllV(ranks)) as program:
        inputs = [chunkSlice(chunkInit(rank, "input"), ranks) for rank in range(ranks)]
        outputs = [chunkSlice(chunkInit(rank, "output"), ranks) for rank in range(ranks)]
        for distance in range(ranks):
            for sender in range(ranks):
                receiver = (sender + distance) % ranks
                chunkCopy(inputs[sender][receiver], outputs[receiver][sender], by="src", lane=0)
    return program
