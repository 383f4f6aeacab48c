"""What `tune` found, and its wording."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from hcclang._comparison import engine_name
from hcclang._result import Result
from hcclang._sizes import show_size
from hcclang._table import table
from hcclang._topology import with_down
from hcclang._words import CUT_SHORT, counted


@dataclass(frozen=True, kw_only=True)
class TunedEntry:
    """One Plan of the Bundle."""

    topology: str
    down: tuple[str, ...]
    root: int | None
    name: str
    origin: Literal["source", "library", "synthesis"]
    #: The size for which synthesis found it.
    synthesized_for: int | None
    #: The bytes of a rank's larger buffer that it serves, both ends included.
    min_bytes: int
    max_bytes: int | None
    round_bytes: int | None

    @property
    def _label(self) -> str:
        """Its name, with what tells it from others of that name."""
        found, rounds = self.synthesized_for, self.round_bytes
        return (
            self.name
            + ("" if found is None else f" for {show_size(found)}")
            + ("" if rounds is None else f" in rounds of {show_size(rounds)}")
        )


@dataclass(frozen=True, kw_only=True)
class TunedSize:
    """The times at one size."""

    topology: str
    down: tuple[str, ...]
    root: int | None
    size: int
    #: An index into the entries, and that entry's time.
    entry: int
    time_us: float
    #: None if times are measured.
    bound_us: float | None
    #: What HCCL's selector picks, and its time, unless that cannot run.
    hccl: str | None
    hccl_us: float | None
    #: The time of each of the user's sources that was not left out.
    sources_us: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Tuning(Result):
    """What won where."""

    verdict: Literal["ok"] = "ok"
    collective: str
    target: str
    #: Whether times were measured on this host's CPU runtime. Otherwise they are predicted.
    measured: bool
    entries: tuple[TunedEntry, ...]
    results: tuple[TunedSize, ...]
    candidates: int
    seed: int
    search_seconds: float
    #: False if the budget or Ctrl-C cut the sweep short.
    complete: bool
    warnings: tuple[str, ...]

    @property
    def text(self) -> str:
        """What the command prints."""
        lines = [*self.warnings, ""] if self.warnings else []
        for topology, group in itertools.groupby(self.results, _place):
            lines += [*self._section(topology, [*group]), ""]
        entries = counted(len(self.entries), "entry", "entries")
        ending = "" if self.complete else CUT_SHORT
        return "\n".join(
            [
                *lines,
                f"{entries} from {counted(self.candidates, 'candidate')} in "
                f"{self.search_seconds:.1f} s, with seed {self.seed}.{ending}",
            ]
        )

    def _section(self, topology: str, results: list[TunedSize]) -> Iterator[str]:
        """The first root stands for all."""
        root, others = results[0].root, len({result.root for result in results}) - 1
        head = f"{self.collective} on {topology}" + ("" if root is None else f", root {root}")
        head += f" (and {others} more)" * bool(others) + f", for target {engine_name(self.target)}"
        yield head + "; times are " + ("measured on this host" if self.measured else "predicted")
        entries = [one for one in self.entries if (_place(one), one.root) == (topology, root)]
        yield from table(
            [[f"from {show_size(one.min_bytes)}", one._label] for one in entries], {0, 1}
        )
        yield ""
        rows = [["size", "engine", "winner", "time us", "of bound"]]
        rows[0] += ["HCCL's choice", "time us", "speed-up"]
        results = [result for result in results if result.root == root]
        for one in results:
            winner = self.entries[one.entry]._label
            rows += [[show_size(one.size), self.target, winner, f"{one.time_us:,.1f}"]]
            rows[-1] += [f"{one.bound_us / one.time_us:.0%}" if one.bound_us else "-"]
            if one.hccl is None or one.hccl_us is None or not one.time_us:
                rows[-1] += ["-"] * 3
            else:
                family = one.hccl.partition("(")[2].removesuffix(")") or one.hccl
                rows[-1] += [family, f"{one.hccl_us:,.1f}", f"{one.hccl_us / one.time_us:.2f}"]
        yield from table(rows, {1, 2, 5})
        if results[0].down and any((one.hccl or "").endswith("(ring)") for one in results):
            yield "  HCCL knows of no failed link, so a ring that avoids it stands for its choice"
        rows = [
            [
                show_size(one.size),
                self.target,
                name,
                f"{time:,.1f}",
                f"{time / (one.time_us or 1):.2f}",
            ]
            for one in results
            for name, time in one.sources_us.items()
        ]
        if rows:
            yield ""
            heads = ["size", "engine", "your source", "time us", "times the winner's"]
            yield from table([heads, *rows], {1, 2})


def _place(one: TunedEntry | TunedSize) -> str:
    return with_down(one.topology, one.down)
