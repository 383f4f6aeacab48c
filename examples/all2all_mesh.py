"""Direct All2All. In a group all transfers read the old values, so it works in place too."""

from hcclang import HCCLANG, All2All, chunkCopy, chunkInit, chunkSlice, group


def build(ranks: int, in_place: bool = False) -> HCCLANG:
    with HCCLANG("direct", All2All(ranks, in_place=in_place)) as program:
        inputs = [chunkSlice(chunkInit(rank, "input"), ranks) for rank in range(ranks)]
        outputs = [chunkSlice(chunkInit(rank, "output"), ranks) for rank in range(ranks)]
        with group():
            for sender in range(ranks):
                for receiver in range(ranks):
                    chunkCopy(inputs[sender][receiver], outputs[receiver][sender])
    return program
