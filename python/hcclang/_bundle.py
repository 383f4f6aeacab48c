"""Makes a Bundle from sources and size thresholds."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from hcclang import _core
from hcclang._context import HCCLANG
from hcclang._errors import UsageError
from hcclang._files import write_text
from hcclang._proof import prove, require
from hcclang._report import Report
from hcclang._sizes import Size, parse_sizes
from hcclang._subject import Source, Subject, load, load_roots
from hcclang._topology import Cluster, Topology, as_topology

#: A source for all sizes, or sources by the size from which each one serves.
Choice = Source | Mapping[Size, Source]


def bundle(
    sources: Choice | Iterable[Choice],
    output: str | os.PathLike[str],
    *,
    target: str | None = None,
    topology: Cluster | Iterable[Cluster] | None = None,
    ranks: int | None = None,
    root: int | None = None,
    in_place: bool | None = None,
    settings: Mapping[str, object] | None = None,
    round_size: Size | None = None,
) -> Report:
    """Proves the sources, and writes them to one Bundle file.

    `{0: small, "1MiB": large}` serves each size with the source of the highest threshold that it
    reaches. A list joins several such choices, and a source may itself be a Bundle. Each is built
    for every `topology`, and for every root unless `root` is given. Raises `CheckError`, and leaves
    the file alone, if a source is at fault.
    """
    path = Path(output)
    single = isinstance(sources, HCCLANG | str | os.PathLike | Mapping)
    choices: list[Choice] = [sources] if single else [*sources]  # type: ignore[list-item, misc]
    round_bytes = None if round_size is None else _bytes(round_size)
    if round_bytes == 0:
        raise UsageError("round_size cannot be 0; leave it out for no limit")

    def load_one(source: Source, cluster: Topology | None, size: int, root: int | None) -> Subject:
        return load(
            source,
            target=target,
            topology=cluster,
            ranks=ranks,
            root=root,
            in_place=in_place,
            settings=settings if takes_settings(source) else None,
            call=(size, "fp32", "sum"),
        )

    entries = []
    clusters = as_clusters(topology)
    each: list[Topology | None] = [*clusters]
    for cluster in each or [None]:
        inner = None if cluster is None else cluster._inner
        for source, least, most in (one for choice in choices for one in _ranges(choice)):
            for subject in load_roots(partial(load_one, source, cluster, least), root):
                subject.require_apart([path], [one.name for one in clusters])
                require(subject)
                for plan, scope in subject.entries():
                    if narrowed := scope.narrowed(least, most, inner, round_bytes):
                        entries.append((plan, narrowed))
    if not entries:
        raise UsageError("a Bundle needs at least one source")
    write_text(path, _core.Bundle(path.stem, entries).to_json())
    plans, scopes = zip(*entries, strict=True)
    return prove(Subject([*plans], bundle=path.stem, scopes=[*scopes]))


def as_clusters(topology: Cluster | Iterable[Cluster] | None) -> list[Topology]:
    if isinstance(topology, Topology | str | os.PathLike):
        return [as_topology(topology)]
    return [as_topology(cluster) for cluster in topology or ()]


def takes_settings(source: Source) -> bool:
    """Whether it names a Python file."""
    is_path = isinstance(source, str | os.PathLike)
    return is_path and re.search(r"\.py(:[^/:]*)?\Z", str(source), re.IGNORECASE) is not None


def _bytes(size: Size) -> int:
    sizes = parse_sizes(size)
    if len(sizes) != 1:
        raise UsageError(f"expected one size, not {size!r}")
    return sizes[0]


def _ranges(choice: Choice) -> Iterator[tuple[Source, int, int | None]]:
    """Each source, with the least and the most bytes that it serves."""
    if not isinstance(choice, Mapping):
        yield choice, 0, None
        return
    by_size = {_bytes(size): source for size, source in choice.items()}
    if len(by_size) < len(choice):
        raise UsageError(f"two of the thresholds {[*choice]} are the same size")
    sizes = sorted(by_size)
    for least, above in zip(sizes, [*sizes[1:], None], strict=False):
        yield by_size[least], least, None if above is None else above - 1
