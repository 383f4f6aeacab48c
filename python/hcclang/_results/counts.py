"""What `counts` returns."""

from dataclasses import dataclass, field

from hcclang._results.base import Result


@dataclass(frozen=True, kw_only=True)
class ExpertCounts(Result):
    """The counts of an MoE layer's All2AllV. Every verb that takes `counts` takes this."""

    #: The matrices, in elements. A row is a sender, and a column a receiver.
    samples: tuple[tuple[tuple[int, ...], ...], ...] = field(repr=False)
    #: For each sample: the rank whose experts got most tokens, and what it got over the mean.
    hottest: tuple[int, ...]
    skews: tuple[float, ...]
    warnings: tuple[str, ...] = ()
    #: All of it, as the command prints it.
    text: str = field(repr=False)
