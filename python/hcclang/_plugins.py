"""The `plugins` verb."""

from __future__ import annotations

import importlib.util
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._files import File as File
from hcclang._options import (
    COLLECTIVE,
    ONE_SIZE,
    TOPOLOGY,
    NewVerb,
    add_cluster_options,
    add_options,
    require_in_range,
    require_rooted,
)
from hcclang._result import Result
from hcclang._sizes import Size, one_size
from hcclang._table import table
from hcclang._topology import Cluster, as_topology, cluster_of, from_variables, with_down
from hcclang._words import as_warnings


@dataclass(frozen=True, kw_only=True)
class Plugin:
    """A library, a Bundle or a folder that the settings name."""

    path: str
    #: Why it is set aside.
    fault: str | None
    #: Whether the settings disable all of it, so that it is not loaded.
    disabled: bool


@dataclass(frozen=True, kw_only=True)
class PluginAlgorithm:
    """An algorithm that a plugin registered."""

    name: str
    #: Its plugin's path.
    plugin: str
    collectives: list[str]
    #: Where it applies; if there are none, everywhere.
    topologies: list[str]
    #: `described`, `recorded` or `bundle`.
    executor: str
    #: `active`, `disabled`, `unloaded`, `overridden` or `set aside`.
    state: str
    fault: str | None


@dataclass(frozen=True, kw_only=True)
class PluginCandidate:
    """An algorithm that was considered for a call."""

    name: str
    score: int | None
    #: Why it won, or did not.
    outcome: str


@dataclass(frozen=True, kw_only=True)
class PluginChoice:
    """How the algorithm for one call was chosen."""

    call: str
    #: The cluster that it was chosen for, and the links that are down there.
    topology: str
    down: list[str]
    #: The winner's name, or `default`.
    algorithm: str
    #: If that is a Bundle, the name of the Plan that runs, as `last_algorithm` gives it.
    entry: str | None
    candidates: tuple[PluginCandidate, ...]
    #: Each part of `HCCL_ALGO` that has no effect on this call, and why.
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Plugins(Result):
    """What loaded, what did not, and the latest choice. It is true if nothing is at fault."""

    plugins: tuple[Plugin, ...]
    algorithms: tuple[PluginAlgorithm, ...]
    #: What is wrong with the settings, or doubtful in a plugin.
    warnings: tuple[str, ...]
    choice: PluginChoice | None

    @property
    def text(self) -> str:
        """What the command prints."""
        lines = [*self.warnings]
        for plugin in self.plugins:
            state = "disabled" if plugin.disabled else "loaded"
            state = f"set aside: {plugin.fault}" if plugin.fault else state
            rows = [
                [
                    one.name,
                    ", ".join(one.collectives),
                    "on " + (" or ".join(one.topologies) or "any topology"),
                    one.executor,
                    f"{one.state}: {one.fault}" if one.fault else one.state,
                ]
                for one in self.algorithms
                if one.plugin == plugin.path
            ]
            lines += [f"{plugin.path}: {state}", *table(rows, set(range(5)))]
        if not self.plugins:
            lines.append("no plugin is loaded")
        if self.choice:
            rows = [
                [one.name, "" if one.score is None else str(one.score), one.outcome]
                for one in self.choice.candidates
            ]
            entry = f" ({self.choice.entry})" if self.choice.entry else ""
            lines.append(f"on {with_down(self.choice.topology, self.choice.down)}:")
            lines.append(f"{self.choice.call} runs {self.choice.algorithm}{entry}")
            lines += table(rows, {0, 2})
            lines += [f"note: {note}" for note in self.choice.notes]
        return "\n".join(lines)

    def __bool__(self) -> bool:
        faults = [one.fault for one in self.plugins] + [one.fault for one in self.algorithms]
        return not self.warnings and not any(faults)


def read_listing(text: str) -> Plugins:
    found = json.loads(text)
    if choice := found["choice"]:
        candidates = tuple(PluginCandidate(**one) for one in choice.pop("candidates"))
        choice = PluginChoice(**choice, candidates=candidates)
    return Plugins(
        plugins=tuple(Plugin(**one) for one in found["plugins"]),
        algorithms=tuple(PluginAlgorithm(**one) for one in found["algorithms"]),
        warnings=as_warnings(found["problems"]),
        choice=choice,
    )


def setting(
    topology: Cluster | None = None,
    plugins: File | Iterable[File] = (),
    config: File | None = None,
) -> _core._Setting:
    """What the core needs to load plugins."""
    helper = importlib.util.find_spec("hcclang._libhcomm")
    paths = [plugins] if isinstance(plugins, str | os.PathLike) else plugins
    cluster = None if topology is None else as_topology(topology)
    return (
        Path(helper.origin) if helper and helper.origin else None,
        None if config is None else Path(config).absolute(),
        [Path(path).absolute() for path in paths],
        None if cluster is None else (cluster._inner, [*cluster._variables.items()]),
    )


def plugins(
    collective: str | None = None,
    *,
    size: Size | None = None,
    count: int | None = None,
    dtype: str | None = None,
    op: str | None = None,
    root: int | None = None,
    ranks: int | None = None,
    topology: Cluster | None = None,
    load: File | Iterable[File] = (),
    config: File | None = None,
) -> Plugins:
    """`hcclang plugins`: loads the plugins as a job would, and says what loaded and what did not.

    Given a collective, it also chooses for that call, proves the winner, and explains the choice.
    `load` adds plugins to those of the environment, and `config` replaces its config file.
    Without a `topology`, the cluster is that of the toolkit's variables, or else one server.
    """
    if not hasattr(_core, "survey_plugins"):
        raise UsageError("plugins need Linux")
    if collective is None:
        if any(option is not None for option in (size, count, dtype, op, root, ranks, topology)):
            raise UsageError("the options of a call need a collective, such as allreduce")
        return read_listing(_core.survey_plugins(setting(None, load, config), None))
    kind = _core.Case.kind_named(collective)
    require_rooted(kind, root)
    require_in_range(count=count)
    if (size is None) == (count is None):
        raise UsageError("a call needs either --size S or --count N")
    if ranks is not None and not 1 <= ranks <= _core.MAX_RANKS:
        raise UsageError(f"a job has from 1 to {_core.MAX_RANKS} ranks, not {ranks}")
    cluster = from_variables(ranks) if topology is None else cluster_of(topology, ranks)
    ranks = ranks if cluster is None else cluster.ranks
    if ranks is None:
        raise UsageError("a call needs --ranks N or --topology TOPOLOGY")
    if ranks > _core.MAX_RANKS:
        raise UsageError(f"a job has from 1 to {_core.MAX_RANKS} ranks, not {ranks}")
    if not 0 <= (root or 0) < ranks:
        raise UsageError(f"root={root} is out of range")
    if size is not None:
        called = _core.Collective.built_in(kind, ranks, root or 0, False)
        count = _core.Case.count_for(called, one_size(size), dtype or "fp32")
    if not count:
        raise UsageError("no algorithm is chosen for a call without elements; give a size above 0")
    call = kind, ranks, root or 0, count, dtype or "fp32", op or "sum"
    return read_listing(_core.survey_plugins(setting(cluster, load, config), call))


def register(verb: NewVerb) -> None:
    """Adds the verb to the command."""
    sub = verb(
        plugins,
        "List the plugins that loaded and those that did not, and explain a choice.",
        "allreduce --size 1M --ranks 4 --load tuned.json",
        COLLECTIVE + TOPOLOGY,
        first="tune allreduce --ranks 4 --target cpu --size 1M -o tuned.json",
    )
    add = sub.add_argument
    add("collective", nargs="?", default=None, metavar="COLLECTIVE", help="choose for this call")
    add_options(sub, "size", "count", "dtype", "op", "root", "ranks", "topology", size=ONE_SIZE)
    add("--load", action="append", metavar="PATH", help="one more plugin; may be repeated")
    add("--config", metavar="FILE", help="instead of HCCLANG_PLUGIN_CONFIG")
    add_cluster_options(sub)
