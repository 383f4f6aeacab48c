"""Turns whatever a verb is given into Plans, and finds their source lines again."""

import linecache
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hcclang import _core
from hcclang._context import HCCLANG
from hcclang._errors import UsageError
from hcclang._files import read_text
from hcclang._script import load_program

Source = HCCLANG | str | os.PathLike[str]
# What messages call a Plan that was given as text.
_TEXT = "<text>"


@dataclass(frozen=True)
class Subject:
    """What is to be judged: one Plan, or two for a file that is both in and out of place."""

    plans: list[_core.Plan]
    program: HCCLANG | None = None
    #: The file that it came from, and the text of that file if it holds the Plans.
    path: Path | None = None
    text: str = ""
    #: The importer's remarks, and the faults for which it made no Plan.
    warnings: list[str] = field(default_factory=list)
    faults: list[_core.Fault] = field(default_factory=list)

    def as_written(self, plan: _core.Plan, verdict: str) -> _core.Plan:
        """A Plan with the same fault as this one, in the terms of what the user wrote."""
        if self.program is not None:
            # Merged and staged transfers would blur which line is wrong.
            return self.program._program.compile_verbatim() if verdict == "wrong-result" else plan
        root = plan.collective.root or 0
        plans, _, _ = _core.read_plans(str(self.path or _TEXT), self.text, root, True)
        in_place = plan.collective.in_place
        return next(p for p in plans if p.collective.in_place == in_place).for_target(plan.target)

    def excerpt(self, file: str, line: int) -> tuple[str, str | None]:
        """The path to show for a line that a Plan names, and its text if that can be trusted."""
        if self.program is not None:
            is_path = file == self.program._line[0]
            path = file if is_path else str(self.program._program.directory / file)
            linecache.checkcache(path)
            return path, linecache.getline(path, line) or None
        # A saved Plan names lines of other files, which may have changed or be someone else's.
        own = self.path or Path(_TEXT)
        if file != own.name:
            return file, None
        lines = self.text.split("\n", line)
        return str(own), lines[line - 1] if 0 < line <= len(lines) else None


def load(
    source: Source,
    *,
    target: str | None = None,
    ranks: int | None = None,
    root: int | None = None,
    in_place: bool | None = None,
    settings: Mapping[str, object] | None = None,
) -> Subject:
    """Loads and compiles. What the options say is passed to a function that asks, and must hold."""
    options = {"ranks": ranks, "root": root, "in_place": in_place}
    options = {key: value for key, value in options.items() if value is not None}
    if root is not None and not 0 <= root < 2**32:
        raise UsageError(f"root {root} is not a rank")
    program, path = _find_program(source, options, settings or {})
    if program is not None:
        subject = Subject([program._program.compile(target or "generic")], program, path)
    else:
        text = str(source) if path is None else read_text(path)
        plans, warnings, faults = _core.read_plans(str(path or _TEXT), text, root or 0, False)
        plans = [plan.for_target(target) if target else plan for plan in plans]
        chosen = [plan for plan in plans if plan.collective.in_place == in_place]
        subject = Subject(chosen or plans, None, path, text, warnings, faults)
    for plan in subject.plans:
        for key, value in options.items():
            if getattr(plan.collective, key) != value:
                where = f"{path}: " if path else ""
                hint = f"; leave that out, or give build() a parameter `{key}`" if program else ""
                raise UsageError(
                    f"{where}{plan.name!r} is {plan.collective}, but {key}={value}{hint}"
                )
    return subject


def _find_program(
    source: Source, options: Mapping[str, object], settings: Mapping[str, object]
) -> tuple[HCCLANG | None, Path | None]:
    """The program, unless the source is a Plan; and the file, unless it is an object or text."""
    if not isinstance(source, HCCLANG | str | os.PathLike):
        raise TypeError(f"expected a program, a path or the text of a Plan, not {source!r}")
    program, path = None, None
    if isinstance(source, HCCLANG):
        program = source
    elif not isinstance(source, str) or not source.lstrip("\ufeff \t\r\n").startswith(("<", "{")):
        name, colon, function = os.fspath(source).rpartition(":")
        if colon and name.lower().endswith(".py"):
            return load_program(Path(name), function, options, settings), Path(name)
        path = Path(source)
        if path.suffix.lower() == ".py":
            return load_program(path, None, options, settings), path
    if settings:
        raise UsageError("settings are only for a Python file with a function that takes them")
    return program, path
