"""Scatter along a chain, in pieces: each rank relays through scratch, farthest block first."""

from hcclang import HCCLANG, Scatter, chunkCopy, chunkInit, chunkSlice


def build(ranks: int, root: int = 0, pieces: int = 4) -> HCCLANG:
    with HCCLANG("pipeline", Scatter(ranks, root)) as program:
        blocks = chunkSlice(chunkInit(root, "input"), ranks)
        for distance in reversed(range(ranks)):
            owner = (root + distance) % ranks
            output = chunkSlice(chunkInit(owner, "output"), pieces)
            for piece, home in zip(chunkSlice(blocks[owner], pieces), output, strict=True):
                for hop in range(1, distance):
                    piece = chunkCopy(piece, chunkInit((root + hop) % ranks, "scratch", like=piece))
                chunkCopy(piece, home)
    return program
