"""AllGather on a full mesh: every rank sends straight to every other."""

from hcclang import HCCLANG, AllGather, chunkCopy, chunkInit, chunkSlice


def build(ranks: int, in_place: bool = False) -> HCCLANG:
    with HCCLANG("mesh", AllGather(ranks, in_place=in_place)) as program:
        for receiver in range(ranks):
            for sender, block in enumerate(chunkSlice(chunkInit(receiver, "output"), ranks)):
                chunkCopy(chunkInit(sender, "input"), block)
    return program
