"""What a build has read outside its own folder, and whether all of that is still as it was."""

from __future__ import annotations

import functools
import hashlib
import json
import mmap
import os
import re
import stat
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

# The letters of files/tracer.c.
_READS, _SCRIPT, _PROGRAM, _LISTED = "rce", "r", "e", "d"
_WRITTEN, _MADE_FOLDER, _CONNECTED, _UNSEEN = "w", "m", "u", "x"
# These describe the running system, and are no files.
_NO_FILE = re.compile(r"/(proc|sys|dev(?!/shm/))(/|$)")
# The servers that the C library asks for the names of users.
_NAME_SERVICE = re.compile(r"(/var)?/run/(nscd|systemd/userdb)/|/var/lib/sss/")
# Variables whose names tools put together, so that no file need spell them.
_ALWAYS_READ = re.compile(
    r"(CMAKE|CCACHE|GCC|LC|LD|PYTHON|PKG_CONFIG|BASH).*|.*(FLAGS|PATH|_ROOT|_DIR|_HOME)|CC|CXX"
)
# How a script reads variables that it does not name.
_READS_ANY = re.compile(
    rb"\$\{!|\b(printenv|compgen|eval|environ)\b|\.VARIABLES|ENV\{[^}]*\$"
    rb"|\b(env|set|export|export -p|declare -[a-z]+)\s*[|>)`]|\b(declare|local) -n|\$\(\w*\$\("
)
_SYSTEM = re.compile(r"/(usr|lib|lib64|etc)/|.*/share/cmake-[\d.]+/")


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _state(path: str, listed: bool) -> str:
    """Differs whenever the path leads to another file, or that file has been written."""
    link = os.readlink(path) if os.path.islink(path) else ""  # noqa: PTH114, PTH115
    try:
        found = os.stat(path)  # noqa: PTH116 (a Path would drop a final "/" or ".")
        if not stat.S_ISDIR(found.st_mode):
            contents = f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
        else:
            contents = _digest("/".join(sorted(os.listdir(path)))) if listed else ""  # noqa: PTH208
    except OSError as error:
        return f"{link} error {error.errno}"
    return f"{link} {found.st_dev} {found.st_ino} {found.st_mode} {contents}"


def _is_written_since(path: str, listed: bool, start_ns: int) -> bool:
    try:
        found = Path(path).stat()
    except OSError:
        return False
    # Some file systems count whole seconds, or pairs of them.
    slack = 0 if found.st_ctime_ns % 10**9 else 2 * 10**9
    return (listed or not stat.S_ISDIR(found.st_mode)) and found.st_ctime_ns + slack >= start_ns


def _mentions(path: str, name: str) -> bool:
    """Whether a file has that word."""
    word = os.fsencode(name)
    whole = re.compile(rb"(?<!\w)" + re.escape(word) + rb"(?!\w)")
    try:
        with (
            Path(path).open("rb") as file,
            mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as text,
        ):
            at = text.find(word)
            while at >= 0 and not whole.match(text, at):
                at = text.find(word, at + 1)
            return at >= 0
    except OSError:
        return True


def _reads_any_variable(path: str) -> bool:
    if _SYSTEM.match(path):
        return False
    try:
        with Path(path).open("rb") as file:
            text = file.read(4)
            text = b"" if text == b"\x7fELF" else text + file.read(1 << 24)
    except OSError:
        return True
    return bool(_READS_ANY.search(re.sub(rb"(?m)^\s*(#|//).*", b"", text)))


@dataclass(frozen=True)
class Inputs:
    """All that decided a build's outcome, besides the project's own files."""

    #: By path: whether it was listed, and its state. Those that were absent are here too.
    paths: dict[str, tuple[bool, str]]
    #: A digest of each variable's value.
    variables: dict[str, str]
    #: The programs and scripts that ran. None if one of them may read a variable without naming it.
    programs: list[str] | None

    @staticmethod
    def traced(
        trace: Path, own: Path, sources: frozenset[str], variables: Mapping[str, str], start_ns: int
    ) -> Inputs | None:
        """From the tracer's list for a build in the folder `own`, into which `sources` were copied.

        None if the list may not show all, or something has changed during the build.
        """
        fields = os.fsdecode(trace.read_bytes()).split("\0")
        records = dict.fromkeys(zip(fields[::2], fields[1::2], strict=False))
        real = functools.cache(os.path.realpath)
        inside = f"{own}/"
        written: set[str] = set()
        read_first: set[str] = set()
        uses = []
        for head, target in records:
            use, path = head[0], head[1:]
            if use == _UNSEEN or (use == _CONNECTED and target and not _NAME_SERVICE.match(path)):
                return None
            file = target or real(path)
            if _NO_FILE.match(path) or _NO_FILE.match(file) or (use == _MADE_FOLDER and target):
                continue
            if use in (_WRITTEN, _MADE_FOLDER):
                written.add(file)
                continue
            if use in _READS and target and file not in written:
                read_first.add(file)
            uses.append((use, path, target, file))
        if any(not file.startswith(inside) for file in read_first & written):
            # The next build would find another file than this one did.
            return None

        listed: dict[str, bool] = {}
        for use, path, target, file in uses:
            if (file + "/").startswith(inside) or (file in written and use not in _READS):
                continue
            name = file if path.startswith(inside) else path
            if file not in written:
                is_same = target == (real(name) if os.path.exists(name) else "")  # noqa: PTH110
                if not is_same or _is_written_since(name, use == _LISTED, start_ns):
                    return None
            for one in (name, file):
                listed[one] = listed.get(one, False) or use == _LISTED
        ran = {target: use for use, _, target, _ in uses if target and use == _SCRIPT}
        ran |= {target: use for use, _, target, _ in uses if target and use == _PROGRAM}
        # What a build has made and removed came from files that are here. A program may hide more.
        programs = [path for path, use in ran.items() if use == _PROGRAM or _has_bytes(path)]
        scripts = (path for path in programs if path in sources or not path.startswith(inside))
        is_open = any(map(_reads_any_variable, scripts))
        return Inputs(
            {path: (is_listed, _state(path, is_listed)) for path, is_listed in listed.items()},
            {name: _digest(value) for name, value in variables.items()},
            None if is_open else programs,
        )

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

    @staticmethod
    def load(path: Path) -> Inputs | None:
        try:
            return Inputs(**json.loads(path.read_text()))
        except (OSError, ValueError):
            return None

    def are_unchanged(self, variables: Mapping[str, str]) -> bool:
        now = {name: _digest(value) for name, value in variables.items()}
        changed = {name for name, _ in now.items() ^ self.variables.items()}
        same = (_state(path, listed) == state for path, (listed, state) in self.paths.items())
        return all(same) and not self._may_read(changed)

    def _may_read(self, names: Iterable[str]) -> bool:
        return any(
            self.programs is None
            or _ALWAYS_READ.fullmatch(name)
            or any(_mentions(path, name) for path in self.programs)
            for name in names
        )


def _has_bytes(path: str) -> bool:
    return Path(path).is_file() and Path(path).stat().st_size > 0
