"""What `predict` returns, and its ranked table."""

import itertools
from dataclasses import dataclass, field
from typing import Any

from hcclang._report import Verdict, not_proved
from hcclang._result import Result
from hcclang._sizes import show_size
from hcclang._table import table
from hcclang._topology import with_down
from hcclang._words import counted

#: What stands for the target of a recorded operator, whose steps no compiler of ours chose.
RECORDING = "recording"


def engine_name(target: str) -> str:
    """A target as it is named beside a time."""
    return {"generic": "generic (an ideal engine)", RECORDING: "a recording"}.get(target, target)


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """The predicted run of one algorithm at one size. Bandwidths are in GB/s."""

    name: str
    #: The same, with the family that a selector picked.
    algorithm: str
    collective: str
    #: The engine that the time is for, or "recording".
    target: str
    #: The size that was asked for, and the bytes of a rank's larger buffer once that is rounded up.
    size: int
    bytes: int
    time_us: float
    #: No algorithm is faster than this, because of the cut.
    bound_us: float
    cut: str
    cut_ranks: tuple[int, ...]
    algbw_gbps: float
    busbw_gbps: float
    rounds: int
    #: The critical path's time by kind: launch, latency, wire and local.
    spent_us: dict[str, float]
    #: Each with rank, queue, kind, peer, bytes, start_us, end_us and line.
    critical_path: list[dict[str, Any]] = field(repr=False)
    #: Each directed link, with from, to, layer, bytes, and busy as a share of the time.
    links: list[dict[str, Any]] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Comparison(Result):
    """Predictions by size, the fastest first."""

    #: As `check` gives it: "ok", "unproved", or "race" for a recording that needs a barrier.
    verdict: Verdict = "ok"
    #: What could not be judged, by algorithm.
    unproved: tuple[str, ...] = ()
    topology: str
    down: tuple[str, ...]
    ranks: int
    results: tuple[Prediction, ...]
    warnings: tuple[str, ...]

    @property
    def text(self) -> str:
        """What the command prints."""
        place = with_down(self.topology, self.down)
        engines = " and ".join(map(engine_name, sorted({result.target for result in self.results})))
        parts = [f"Predicted times on {place}, {counted(self.ranks, 'rank')}, for {engines}"]
        by_size = itertools.groupby(self.results, lambda result: result.size)
        parts += [_ranking(size, [*results]) for size, results in by_size]
        if len(self.results) == 1:
            parts.append(_details(self.results[0]))
        if self.verdict != "ok":
            head = f"{self.verdict}: not all that is timed here is proved right"
            parts.append("\n".join([head, *not_proved(self.unproved)]))
        return "\n\n".join(filter(None, ["\n".join(self.warnings), *parts]))


def _ranking(size: int, results: list[Prediction]) -> str:
    kinds = ["launch", "latency", "wire", "local"]
    rates = ["of bound", "algbw GB/s", "busbw GB/s"]
    rows = [["algorithm", "engine", "time us", *rates, *kinds, "top link"]]
    for result in results:
        time = result.time_us or 1
        rows.append(
            [
                result.algorithm,
                result.target,
                f"{result.time_us:,.1f}",
                f"{result.bound_us / time:.0%}",
                f"{result.algbw_gbps:.2f}",
                f"{result.busbw_gbps:.2f}",
                *(f"{result.spent_us[kind] / time:.0%}" for kind in kinds),
                f"{max((link['busy'] for link in result.links), default=0):.0%}",
            ]
        )
    # Algorithms of one collective differ here only by how they round the size.
    bounds = {result.collective: result for result in reversed(results)}
    cuts = [
        f"  {name} bound {r.bound_us:,.{1 if r.bound_us >= 1 else 3}f} us: {r.cut}"
        for name, r in bounds.items()
    ]
    return "\n".join([show_size(size), *table(rows, {0, 1}), *cuts])


def _details(result: Prediction) -> str:
    """The ends of the critical path, and the busiest links."""
    shown = 6
    steps = [
        [
            f"{step['start_us']:,.1f}",
            f"{step['end_us']:,.1f}",
            str(step["rank"]),
            step["kind"],
            "" if step["peer"] is None else str(step["peer"]),
            f"{step['bytes']:,}" if step["bytes"] else "",
            step["line"] or "",
        ]
        for step in result.critical_path
    ]
    if len(steps) > 2 * shown + 1:
        steps[shown:-shown] = [["...", "", "", f"{len(steps) - 2 * shown:,} more", "", "", ""]]
    used = sorted((link for link in result.links if link["bytes"]), key=lambda link: -link["busy"])
    links = [
        [link["from"], link["to"], str(link["layer"]), f"{link['bytes']:,}", f"{link['busy']:.0%}"]
        for link in used[:shown]
    ]
    return "\n".join(
        [
            "Critical path",
            *table([["from us", "to us", "rank", "step", "peer", "bytes", "line"], *steps], {3, 6}),
            f"\nBusiest links, of {len(used):,} in use and {len(result.links):,} in all",
            *table([["from", "to", "layer", "bytes", "busy"], *links], {0, 1}),
        ]
    )
