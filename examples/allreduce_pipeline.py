"""AllReduce along a chain and back, in pieces, so that all links work at once."""

from hcclang import HCCLANG, AllReduce, chunkCopy, chunkCopyReduce, chunkInit, chunkSlice


def build(ranks: int, pieces: int = 8) -> HCCLANG:
    with HCCLANG("pipeline", AllReduce(ranks, in_place=True)) as program:
        parts = [chunkSlice(chunkInit(rank, "input"), pieces) for rank in range(ranks)]
        # Written one piece after another. Only data dependencies order the work, so they overlap.
        for piece in range(pieces):
            for rank in range(1, ranks):
                chunkCopyReduce(parts[rank - 1][piece], parts[rank][piece])
            for rank in reversed(range(1, ranks)):
                chunkCopy(parts[rank][piece], parts[rank - 1][piece])
    return program
