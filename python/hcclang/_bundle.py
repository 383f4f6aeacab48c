"""Makes a Bundle from sources and size thresholds."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from hcclang import _core
from hcclang._context import HCCLANG
from hcclang._errors import UsageError
from hcclang._files import writable, write_text
from hcclang._proof import prove, require
from hcclang._report import Report
from hcclang._sizes import Size, one_size
from hcclang._subject import (
    Source,
    Subject,
    load,
    load_roots,
    require_takers,
    root_for,
    takes_settings,
)
from hcclang._topology import Cluster, Topology, as_clusters, for_scope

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
    [path] = writable(output)
    single = isinstance(sources, HCCLANG | str | os.PathLike | Mapping)
    choices: list[Choice] = [sources] if single else [*sources]  # type: ignore[list-item, misc]
    round_bytes = None if round_size is None else one_size(round_size)
    if round_bytes == 0:
        raise UsageError("round_size cannot be 0; leave it out for no limit")

    ranges = [one for choice in choices for one in _ranges(choice)]
    named = [source for source, _, _ in ranges]
    require_takers(named, settings)

    def load_one(source: Source, cluster: Topology | None, size: int, root: int | None) -> Subject:
        return load(
            source,
            target=target,
            topology=cluster,
            ranks=ranks,
            root=root_for(source, root, named),
            in_place=in_place,
            settings=settings if takes_settings(source) else None,
            call=(size, "fp32", "sum"),
        )

    entries = []
    clusters = as_clusters(topology)
    each: list[Topology | None] = [*clusters]
    for cluster in each or [None]:
        for source, least, most in ranges:
            for subject in load_roots(partial(load_one, source, cluster, least), root):
                subject.require_apart([path], [file for one in clusters for file in one._files])
                require(subject)
                for plan, scope in subject.entries():
                    if narrowed := scope.narrowed(least, most, *for_scope(cluster), round_bytes):
                        entries.append((plan, narrowed))
    if not entries:
        raise UsageError("a Bundle needs at least one source")
    write_text(path, _core.Bundle(path.stem, entries).to_json())
    plans, scopes = zip(*entries, strict=True)
    return prove(Subject([*plans], bundle=path.stem, scopes=[*scopes]))


def _ranges(choice: Choice) -> Iterator[tuple[Source, int, int | None]]:
    """Each source, with the least and the most bytes that it serves."""
    if not isinstance(choice, Mapping):
        yield choice, 0, None
        return
    by_size = {one_size(size): source for size, source in choice.items()}
    if len(by_size) < len(choice):
        raise UsageError(f"two of the thresholds {[*choice]} are the same size")
    sizes = sorted(by_size)
    for least, above in zip(sizes, [*sizes[1:], None], strict=False):
        yield by_size[least], least, None if above is None else above - 1
