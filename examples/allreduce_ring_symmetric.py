"""The ring of allreduce_ring.py, written once for all ranks, so that it serves 16,384 of them."""

from hcclang import (
    HCCLANG,
    AllReduce,
    chunkCopy,
    chunkCopyReduce,
    chunkInit,
    chunkSlice,
    each_rank,
    per_rank,
)


def build(ranks: int) -> HCCLANG:
    with HCCLANG("ring", AllReduce(ranks, in_place=True)) as program:
        parts = per_rank(chunkSlice(chunkInit(rank, "input"), ranks) for rank in range(ranks))
        for step in range(2 * (ranks - 1)):
            move = chunkCopyReduce if step < ranks - 1 else chunkCopy
            with each_rank() as rank:
                part = (rank - step) % ranks
                move(parts[rank][part], parts[(rank + 1) % ranks][part])
    return program
