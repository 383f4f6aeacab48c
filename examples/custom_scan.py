"""A collective of your own: a prefix scan, where rank r ends with the reduction of ranks 0 to r."""

from hcclang import HCCLANG, Collective, chunkCopy, chunkCopyReduce, chunkInit, group


def build(ranks: int) -> HCCLANG:
    prefixes = [[[(earlier, 0) for earlier in range(rank + 1)]] for rank in range(ranks)]
    with HCCLANG("doubling", Collective("scan", [1] * ranks, prefixes)) as program:
        sums = [chunkCopy(chunkInit(r, "input"), chunkInit(r, "output")) for r in range(ranks)]
        for step in range((ranks - 1).bit_length()):
            with group():
                for rank in range(2**step, ranks):
                    chunkCopyReduce(sums[rank - 2**step], sums[rank])
    return program
