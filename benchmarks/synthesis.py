"""Synthesizes each collective at 512 MiB, beside HCCL's own choice, and times the search.

usage: synthesis.py [--no-1024]

Times of collectives are predicted. HCCL's is shown only where the model of it applies. Exits 1
if an AllGather or a ReduceScatter misses 95% of the bound on one of CLUSTERS, or 90% on one of
LARGEST, or if a search overruns its budget by more than a fifth and a second.
"""

import sys
import time

import hcclang

SIZE = "512M"
TARGET = 0.95
HELD_TO_TARGET = ["allgather", "reducescatter"]
OTHERS = ["allreduce", "all2all", "broadcast", "reduce", "scatter", "gather"]
# A preset, the links that are down, and whether the other collectives are shown too.
CLUSTERS = [
    ("dgx1", "", True),
    ("a2:8", "", False),
    ("a2:8", "0-1", False),
    ("a2:2x8", "", False),
    ("a2:2x8", "0-1", True),
    ("a2:8+4", "", False),
    ("a2:8+4", "8-9", False),
    ("a2:8+4", "8@1,9@1", False),
    ("a2:4x8", "", False),
    ("950:2x8", "", True),
    ("950:8+4", "", True),
    ("950:8+7", "", False),
    ("950:5+3+2", "", True),
    ("950:3+2+2+2", "", False),
    ("950:8+8+4", "", False),
]
# Within an engine's limits, or with a third level: a preset and a target.
HARDER = [
    ("950:2x8", "aicpu"),
    ("950:2x8", "ccu"),
    ("950:3x8", "ccu"),
    ("950:8+4", "ccu"),
    ("a3:2x2x8", "aicpu"),
    ("a3:2x2x8", "generic"),
]
# Other synthesizers were run on these too.
MESHES = ["mesh2d:4x4", "mesh2d:8x16"]
SCALES = ["950:2x8", "950:16x8", "950:128x8"]
# 16,384 ranks, for the default engine.
LARGEST = ["950:2048x8", "a2:2048x8", "a3:64x16x16"]
LARGEST_SIZE = "16G"
LARGEST_TARGET = 0.9
BUDGET_SECONDS = 5


def row(*cells: str) -> None:
    cluster, collective, *figures = cells
    print(f"{cluster:<22}{collective:<15}" + "".join(f"{x:>11}" for x in figures), flush=True)


def run(
    collective: str, preset: str, down: str = "", target: str = "generic", size: str = SIZE
) -> float:
    """Prints one row, and returns the share of the bound."""
    topology = hcclang.Topology.load(preset, down=down or ())
    found = hcclang.synthesize(collective, topology=topology, size=size, target=target)
    share = found.bound_us / found.time_us
    hccl = None if found.hccl_basis == "stand-in" else found.hccl_us
    row(
        preset + f", {down} down" * bool(down) + f", {target}" * (target != "generic"),
        collective,
        f"{found.time_us:,.0f}",
        f"{share:.1%}",
        *([f"{hccl:,.0f}", f"{hccl / found.time_us:.2f}"] if hccl else ["", ""]),
        f"{found.search_seconds:.1f}",
    )
    return share


def run_medium(collective: str, preset: str, target: str) -> None:
    """Prints a row for 64 MiB, whose share is of the bound plus the engine's smallest call."""
    least, found = (
        hcclang.synthesize(collective, topology=preset, size=size, target=target)
        for size in ["1K", "64M"]
    )
    share = (found.bound_us + least.time_us) / found.time_us
    row("  at 64 MiB", collective, f"{found.time_us:,.0f}", f"{share:.1%}")


def keeps_budget(preset: str) -> bool:
    """Prints how long both verbs take for an AllReduce with a budget."""
    start = time.perf_counter()
    hcclang.synthesize("allreduce", topology=preset, size="1G", budget=BUDGET_SECONDS)
    between = time.perf_counter()
    hcclang.tune("allreduce", topology=preset, budget=BUDGET_SECONDS)
    seconds = [between - start, time.perf_counter() - between]
    print(f"{preset}, {BUDGET_SECONDS} s: synthesize {seconds[0]:.1f} s, tune {seconds[1]:.1f} s")
    return max(seconds) <= 1.2 * BUDGET_SECONDS + 1


def main() -> int:
    row("cluster", "collective", "time us", "of bound", "hccl us", "hccl/ours", "search s")
    shares = []
    for preset, down, every in CLUSTERS:
        shares += [run(collective, preset, down) for collective in HELD_TO_TARGET]
        for collective in OTHERS * every:
            run(collective, preset, down)
    print(f"\n{' and '.join(HELD_TO_TARGET)} reach at least {min(shares):.1%} of the bound\n")
    for preset, target in HARDER:
        for collective in [*HELD_TO_TARGET, "allreduce"]:
            run(collective, preset, target=target)
            if target != "generic":
                run_medium(collective, preset, target)
    print()
    for preset in MESHES + (SCALES[:-1] if "--no-1024" in sys.argv else SCALES):
        run("allgather", preset)
    print()
    largest = []
    for preset in LARGEST:
        largest += [run(it, preset, target="aicpu", size=LARGEST_SIZE) for it in HELD_TO_TARGET]
        run("allreduce", preset, target="aicpu", size=LARGEST_SIZE)
    print()
    kept = [keeps_budget(preset) for preset in [SCALES[-1], *LARGEST]]
    return int(min(shares) < TARGET or min(largest) < LARGEST_TARGET or not all(kept))


if __name__ == "__main__":
    sys.exit(main())
