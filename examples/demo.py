"""A tour: prove a ring, read its Plan, run it, see a mistake caught, and predict its time."""

import runpy
from pathlib import Path

import numpy as np

from hcclang import (
    CHECK,
    HCCLANG,
    AllReduce,
    check,
    chunkCopy,
    chunkCopyReduce,
    chunkInit,
    chunkSlice,
    predict,
    simulate,
    synthesize,
    toXML,
)


def hasty_ring(ranks: int) -> HCCLANG:
    """The ring, but it goes on reducing for one step too many."""
    with HCCLANG("hasty", AllReduce(ranks, in_place=True)) as program:
        parts = [chunkSlice(chunkInit(rank, "input"), ranks) for rank in range(ranks)]
        for part in range(ranks):
            for step in range(2 * (ranks - 1)):
                src, dst = (
                    parts[(part + step) % ranks][part],
                    parts[(part + step + 1) % ranks][part],
                )
                if step <= ranks - 1:
                    chunkCopyReduce(src, dst)
                else:
                    chunkCopy(src, dst)
    return program


def main() -> None:
    path = Path(__file__).with_name("allreduce_ring.py")
    ring = runpy.run_path(str(path))["build"]
    print(f"== 1. Write: {path.name}\n\n{path.read_text()}")

    print("== 2. Prove, for any engine and within the limits of AICPU\n")
    print(CHECK(ring(64)), CHECK(ring(64), target="aicpu"), sep="\n")

    print("\n== 3. Read the Plan: rank 0 of 3\n")
    print(toXML(ring(3)).partition('  <rank id="1">')[0])

    print("== 4. Run it on numbers\n")
    inputs = [np.arange(7, dtype=np.int32) * 10**rank for rank in range(3)]
    for rank, output in enumerate(simulate(ring(3), inputs=inputs).outputs):
        print(f"rank {rank}: {inputs[rank].tolist()!s:<34} -> {output.tolist()}")

    print("\n== 5. Make a mistake\n")
    print(check(hasty_ring(64)))

    print("\n== 6. Compare it with the library's AllReduce algorithms, on two servers of eight\n")
    page = Path("build", "allreduce.html")
    page.parent.mkdir(exist_ok=True)
    print(predict([path, "allreduce"], topology="950:2x8", size="64K,4M,512M", html=page))
    print(f"\nwrote {page}: open it in a browser")

    print("\n== 7. Find a faster AllGather for servers of eight and four\n")
    print(synthesize("allgather", topology="950:8+4", size="512M"))


if __name__ == "__main__":
    main()
