"""AllReduce in two levels, written once for all ranks: a mesh in each server, a ring between."""

from hcclang import (
    HCCLANG,
    AllReduce,
    Chunk,
    chunkCopy,
    chunkCopyReduce,
    chunkInit,
    chunkSlice,
    each_rank,
)


def build(ranks: int, width: int = 8) -> HCCLANG:
    width = width if ranks % width == 0 else 1
    servers = ranks // width

    def share(server: int, member: int, owner: int) -> Chunk:
        """The part of a rank's data that one member of each server looks after."""
        rank = server % servers * width + member % width
        return chunkSlice(chunkInit(rank, "input"), width)[owner]

    with (
        HCCLANG("two-level", AllReduce(ranks, in_place=True)) as program,
        each_rank(servers, width) as (server, member),
    ):
        own = share(server, member, member)
        for distance in range(1, width):
            chunkCopyReduce(share(server, member + distance, member), own)
        here, there = (chunkSlice(share(server + hop, member, member), servers) for hop in (0, 1))
        for step in range(2 * (servers - 1)):
            move = chunkCopyReduce if step < servers - 1 else chunkCopy
            part = (server - step) % servers
            move(here[part], there[part])
        for distance in range(1, width):
            chunkCopy(own, share(server, member + distance, member))
    return program
