"""What `bench` returns."""

from dataclasses import dataclass, field

from hcclang._results.base import Result


@dataclass(frozen=True, kw_only=True)
class Timing:
    """One size, measured."""

    #: The bytes of a rank's larger buffer, after rounding up.
    bytes: int
    #: The elements of one block; the longest, for a V variant.
    count: int
    #: The median, over batches of calls in a row, of the slowest rank's time for one call.
    time_us: float
    algbw_gbps: float
    busbw_gbps: float
    #: The elements that differed from the reference, on all ranks together.
    wrong: int
    #: The Plan that ran: the default's or a Bundle's for this size, or else the source.
    algorithm: str


@dataclass(frozen=True, kw_only=True)
class Benchmark(Result):
    """What `bench` measured. It is true if every result was right."""

    #: `ok`, `unproved` or `wrong-result`.
    verdict: str
    #: What could not be judged.
    unproved: tuple[str, ...]
    name: str
    collective: str
    ranks: int
    #: How many hosts the ranks ran on.
    hosts: int
    #: Which rank this process was, unless it started the ranks itself.
    rank: int | None
    dtype: str
    op: str
    #: The type of partial results that was asked for: `native` or `fp32`.
    accumulate: str = "native"
    buffers: str
    in_place: bool
    results: tuple[Timing, ...]
    warnings: tuple[str, ...]
    #: All of it, as the command prints it.
    text: str = field(repr=False)

    def __bool__(self) -> bool:
        return self.verdict == "ok"
