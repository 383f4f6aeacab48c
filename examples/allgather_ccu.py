"""AllGather as Huawei's CCU sample does it: each rank writes its block into every peer's output.

The writes all start at once, and the rank copies its own block while they are under way. The `ccu`
target adds the rest of that kernel: the swap of addresses and tokens, and the closing notifies.
"""

from hcclang import HCCLANG, AllGather, chunkCopy, chunkInit, chunkSlice


def build(ranks: int, in_place: bool = False) -> HCCLANG:
    with HCCLANG("ccu-direct", AllGather(ranks, in_place=in_place)) as program:
        outputs = [chunkSlice(chunkInit(rank, "output"), ranks) for rank in range(ranks)]
        for rank in range(ranks):
            block = chunkInit(rank, "input")
            for peer in range(ranks):
                if peer != rank:
                    chunkCopy(block, outputs[peer][rank], by="src")
            chunkCopy(block, outputs[rank][rank])
    return program
