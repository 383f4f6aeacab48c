"""The `generate` verb."""

import dataclasses
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from hcclang import _core, _project
from hcclang._errors import UsageError
from hcclang._manifest import manifest, served, with_manifest
from hcclang._options import NewVerb, add_options, add_source_options
from hcclang._progress import doing
from hcclang._proof import require
from hcclang._result import Result
from hcclang._subject import Source, Subject, load, load_roots
from hcclang._topology import Cluster, as_topology
from hcclang._words import as_warnings

Entry = tuple[_core.Plan, _core.Scope]
#: Files with their texts, symbols, a line for each algorithm, and warnings.
_Project = tuple[list[tuple[str, str]], list[str], list[str], list[str]]
_TARGETS = ("aicpu", "ccu")
# A Plan is compiled for every count, and one that is in place then for separate buffers.
_TURNS = 2
_LONG_FILE_LINES = 10_000


@dataclass(frozen=True, kw_only=True)
class Generation(Result):
    """What `generate` wrote."""

    verdict: Literal["ok"] = "ok"
    target: str
    #: The functions that the library exports.
    symbols: tuple[str, ...]
    #: A line for each algorithm, with the calls that it serves.
    plans: tuple[str, ...]
    files: tuple[Path, ...]
    warnings: tuple[str, ...]

    @property
    def text(self) -> str:
        """All of it, as the command prints it."""
        head = f"ok: {', '.join(self.symbols)}, for target {self.target}"
        plans = (f"  {plan}" for plan in self.plans)
        # The command names a whole project's folder itself.
        whole = {path.parent for path in self.files if path.name == "build.sh"}
        files = (f"wrote {path}" for path in self.files if whole.isdisjoint(path.parents[:2]))
        return "\n".join([*self.warnings, head, *plans, *files])


def generate(
    source: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    target: str | None = None,
    into: str | os.PathLike[str] | None = None,
    symbol: str | None = None,
    plugin: bool = False,
    force: bool = False,
    topology: Cluster | None = None,
    ranks: int | None = None,
    root: int | None = None,
    in_place: bool | None = None,
    settings: Mapping[str, object] | None = None,
) -> Generation:
    """`hcclang generate`: proves a source, and writes a C++ operator project to `output`.

    `target` is "aicpu" or "ccu": by default the template's, or a saved Plan's, or else "aicpu".
    `into` is a copy of the competition's template, which gets only the files that an entrant may
    change. With `plugin`, the project is in HCCL's own plugin format.
    The operator serves every root that the source can be built for, unless `root` is
    given, and calls in place too, unless `in_place` is False. Raises `CheckError` if the source is
    at fault, and `UsageError` rather than overwrite an edited file without `force`.
    """
    if target is not None and target.lower() not in _TARGETS:
        raise UsageError(f"cannot generate an operator for target {target!r}; use aicpu or ccu")
    if plugin and (output is None or into is not None or in_place is False):
        raise UsageError("--plugin needs -o DIR, and takes neither --into nor --out-of-place")
    if output is None and into is None:
        raise UsageError("give -o DIR for a whole project, or --into TEMPLATE")
    if target is None and into is not None:
        target = _project.template_target(Path(into))
    engine = target and target.lower()
    cluster = None if topology is None else as_topology(topology)

    def load_one(root: int | None) -> Subject:
        return load(
            source,
            target=engine or "aicpu",
            topology=cluster,
            ranks=ranks,
            root=root,
            in_place=in_place,
            settings=settings,
            retarget=False,
        )

    subjects = load_roots(load_one, root)
    saved = {plan.target for plan in subjects[0].plans}
    engine = engine or ("ccu" if saved == {"ccu"} else "aicpu")
    entries = [entry for subject in subjects for entry in _suited(subject, engine)]
    if plugin and cluster is not None:
        entries = [(plan, scope.moved(cluster._inner)) for plan, scope in entries]
    calls = served(entries, cluster, subjects[0].path)
    remarks = list(subjects[0].warnings)
    files: dict[Path, str] = {}

    def operator(for_template: bool, title: str | None = None) -> _Project:
        with doing("writing the operator"):
            both_forms = in_place is not False
            return _core.generate_operator(entries, engine, symbol, both_forms, for_template, title)

    if into is not None:
        made, symbols, plans, warnings = operator(for_template=True)
        made = with_manifest(made, Path(into), calls)
        files |= _project.in_template(Path(into), made, engine)
        if missing := _project.undeclared(Path(into), symbols):
            remarks.append(f"the template's include/hccl.h does not declare {', '.join(missing)}")
        if output is not None and os.path.realpath(output) == os.path.realpath(into):
            output = None
    if output is not None:
        title = subjects[0].bundle or entries[0][0].name
        made, symbols, plans, warnings = operator(False, title if plugin else None)
        files |= _project.in_folder(Path(output), [*made, manifest(Path(output), engine, calls)])
    remarks += [
        f"{path} has {lines:,} lines, nearly all of them tables; "
        "fewer clusters or sizes, or `tune --no-synthesis`, make it shorter"
        for path, text in files.items()
        if path.suffix == ".cc" and (lines := text.count("\n")) > _LONG_FILE_LINES
    ]
    subjects[0].require_apart(files)
    _project.write(files, force)
    if output is not None:
        _project.remove_stale(Path(output), files)
    return Generation(
        target=engine,
        symbols=tuple(symbols),
        plans=tuple(plans),
        files=tuple(files),
        warnings=as_warnings(remarks + warnings),
    )


def _suited(subject: Subject, target: str) -> Iterator[Entry]:
    """The proved Plans. Those in another form than an operator's are compiled anew."""
    require(subject)
    for saved, scope in subject.entries():
        plan = saved
        for turns_left in range(_TURNS, -1, -1):
            with doing(f"compiling for target {target}"):
                if (program := _core.program_for_operator(plan, target)) is None:
                    break
                if not turns_left:
                    raise UsageError(f"{plan.name!r} has no form that target {target} can run")
                topology = subject.topology or _preset(scope, plan.collective.ranks)
                plan = program.compile(target, topology)
            anew = dataclasses.replace(subject, plans=[plan], program=program, bundle=None)
            require(dataclasses.replace(anew, topology=topology))
        if subject.topology and (pair := _core.one_way_pair(plan, subject.topology)):
            raise UsageError(
                f"{subject.topology.name} has no path from rank {pair[0]} to rank {pair[1]}, "
                "and an operator's channel needs links both ways"
            )
        yield plan, scope


def _preset(scope: _core.Scope, ranks: int) -> _core.Topology | None:
    """The cluster that a Bundle names, unless that was read from a file."""
    try:
        whole = None if scope.cluster is None else _core.Topology.preset(scope.cluster)
        if whole is None or whole.ranks != ranks:
            return None
        return whole.down(",".join(scope.down)) if scope.down else whole
    except UsageError:
        return None


def register(verb: NewVerb) -> None:
    """Adds the verb to the command."""
    sub = verb(
        generate,
        "Prove it and write a custom HCCL operator in C++.",
        "allreduce/ring --ranks 8 --target aicpu -o ring-operator",
    )
    add = sub.add_argument
    add("source", metavar="SOURCE")
    add("-o", "--output", metavar="DIR", help="write a whole project there")
    add("--into", metavar="TEMPLATE", help="write an entrant's files into their template")
    add("--symbol", metavar="NAME", help="export this name instead of the standard one")
    add("--plugin", action="store_true", help="write it as a plugin that HCCL's broker loads")
    add_options(sub, "force")
    add(
        "--out-of-place",
        dest="in_place",
        action="store_false",
        help="serve no calls in place, and so keep no scratch for them",
    )
    add_source_options(sub, target="aicpu or ccu", root="only this root; by default every one")
