"""AllReduce round a ring: each part is reduced on its first lap and handed out on its second."""

from hcclang import HCCLANG, AllReduce, chunkCopy, chunkCopyReduce, chunkInit, chunkSlice, group


def build(ranks: int) -> HCCLANG:
    with HCCLANG("ring", AllReduce(ranks, in_place=True)) as program:
        parts = [chunkSlice(chunkInit(rank, "input"), ranks) for rank in range(ranks)]
        for step in range(2 * (ranks - 1)):
            move = chunkCopyReduce if step < ranks - 1 else chunkCopy
            with group():
                for rank in range(ranks):
                    part = (rank - step) % ranks
                    move(parts[rank][part], parts[(rank + 1) % ranks][part])
    return program
