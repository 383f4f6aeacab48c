"""What a user may set for one process group."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from hcclang._language.topology import Cluster
from hcclang._sources.source import Source
from hcclang._verbs.options import File


@dataclass(frozen=True, kw_only=True)
class Options:
    """The `pg_options` of `init_process_group` and `new_group`. All ranks must pass the same.

    `algorithms` maps collectives, such as "allreduce", to sources. `plugins` are loaded in addition
    to those of the environment. `topology` is the cluster that sources, plugins and Bundles see.
    With `accumulate="fp32"`, sums and products of 16-bit floats are done in fp32 and rounded once.
    """

    __module__ = "hcclang.torch"

    algorithms: Mapping[str, Source] = field(default_factory=dict)
    topology: Cluster | None = None
    plugins: File | Iterable[File] = ()
    accumulate: str | None = None

    # DeviceMesh looks for a time-out here.
    _timeout = None
