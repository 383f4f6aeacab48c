"""The `list` verb."""

import builtins
from dataclasses import dataclass

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._options import COLLECTIVE, NewVerb


@dataclass(frozen=True, kw_only=True)
class Algorithm:
    """An algorithm of the library. Its name is a source for every verb."""

    name: str
    collective: str
    summary: str
    #: Whether it needs a topology to find its groups. Without one it runs as a flat family.
    needs_topology: bool


def list(collective: str | None = None) -> builtins.list[Algorithm]:
    """`hcclang list`: the library, or its algorithms for one collective."""
    algorithms = [
        Algorithm(name=name, collective=kind, summary=summary, needs_topology=needs_topology)
        for name, kind, summary, needs_topology in _core.catalog()
    ]
    if collective is None:
        return algorithms
    name = _core.collective_name(collective)
    chosen = [algorithm for algorithm in algorithms if algorithm.collective == name]
    if not chosen:
        known = ", ".join(dict.fromkeys(algorithm.collective for algorithm in algorithms))
        raise UsageError(f"the library has no collective {collective!r}; use one of {known}")
    return chosen


def register(verb: NewVerb) -> None:
    """Adds the verb to the command."""
    sub = verb(list, "List the library's algorithms.", "allreduce", COLLECTIVE)
    sub.add_argument("collective", nargs="?", default=None, metavar="COLLECTIVE")
