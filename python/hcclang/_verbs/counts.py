"""The verb that draws the counts of an MoE layer."""

from collections.abc import Iterable

from hcclang import _core
from hcclang._language.topology import Cluster
from hcclang._results.base import from_json
from hcclang._results.counts import ExpertCounts
from hcclang._verbs.options import File, options


def counts(
    output: File | None = None,
    *,
    tokens: int,
    experts: int,
    top_k: int,
    hidden: int = 1,
    skew: float = 1.0,
    hot: Iterable[int] = (),
    samples: int = 1,
    combine: bool = False,
    ranks: int | None = None,
    topology: Cluster | None = None,
    seed: int = 0,
) -> ExpertCounts:
    """`hcclang counts`: draws the counts of an MoE layer's All2AllV, and writes a counts file.

    Each rank has `tokens` of `hidden` elements, and sends each to `top_k` of the `experts`. The
    hottest rank is expected to get `skew` times the mean. `hot` lists the hottest ranks in order;
    the others get their places at random, anew in each of the `samples`. With `combine`, the
    tokens return from their experts.
    """
    return from_json(ExpertCounts, _core.counts(options(locals(), hot=[*hot])))
