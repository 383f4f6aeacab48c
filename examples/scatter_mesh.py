"""Scatter on a full mesh: the root sends each rank its block."""

from hcclang import HCCLANG, Scatter, chunkCopy, chunkInit, chunkSlice


def build(ranks: int, root: int = 0, in_place: bool = False) -> HCCLANG:
    with HCCLANG("mesh", Scatter(ranks, root, in_place=in_place)) as program:
        for rank, block in enumerate(chunkSlice(chunkInit(root, "input"), ranks)):
            chunkCopy(block, chunkInit(rank, "output"))
    return program
