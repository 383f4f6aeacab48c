"""The folders that `emulate` keeps between runs: its tools, and a build of each project."""

import fcntl
import hashlib
import importlib.util
import itertools
import os
import secrets
import shutil
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from hcclang._emulation.processes import run_tool
from hcclang._errors import UsageError
from hcclang._sdk import sdk

FILES = Path(__file__).with_name("files")
# Of each kind of folder, the most recently used are kept.
_KEPT = {"tools": 4, "projects": 32}
_WRAPPED = ("cc", "c++", "gcc", "g++", "clang", "clang++", "strip")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _unwritable(path: Path, error: OSError) -> UsageError:
    return UsageError(
        f"{path}: cannot write: {error.strerror}; set XDG_CACHE_HOME to another folder"
    )


def _shelf(kind: str) -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve()
    try:
        (base / "hcclang" / kind).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(base, error) from None
    return base / "hcclang" / kind


def _takes(lock: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def folder(
    kind: str, name: str, is_current: Callable[[Path], bool], make: Callable[[Path], None]
) -> Iterator[Path]:
    """A folder that is current, or that `make` has just filled, and that no other run changes.

    No run waits for another. One that cannot use a folder that is busy takes one more of that name.
    """
    shelf = _shelf(kind)
    for path in sorted(marker.parent for marker in shelf.glob(f"{name}-*/made")):
        with _open_lock(path) as lock:
            if _takes(lock, fcntl.LOCK_SH) and (path / "made").exists() and is_current(path):
                yield path
                return
    for path in (shelf / f"{name}-{nth}" for nth in itertools.count()):
        with _open_lock(path) as lock:
            if not _takes(lock, fcntl.LOCK_EX):
                continue
            token = _fill(path, make)
            _prune(kind)
            # The system may let another run in between the two kinds of lock.
            marker = path / "made"
            if _takes(lock, fcntl.LOCK_SH) and marker.exists() and marker.read_text() == token:
                yield path
                return


def _open_lock(path: Path) -> IO[str]:
    try:
        return path.with_suffix(".lock").open("w")
    except OSError as error:
        raise _unwritable(path.parent, error) from None


def _fill(path: Path, make: Callable[[Path], None]) -> str:
    """Starts from nothing, so that no earlier product is left. Returns what marks this filling."""
    try:
        (path / "made").unlink(missing_ok=True)
        if path.exists():
            shutil.rmtree(path)
        path.mkdir()
        make(path)
        (path / "made").write_text(token := secrets.token_hex(8))
    except OSError as error:
        raise _unwritable(Path(error.filename or path), error) from None
    return token


def _prune(kind: str) -> None:
    folders = {lock: lock.with_suffix("") for lock in _shelf(kind).glob("*.lock")}
    present = [lock for lock, path in folders.items() if path.exists()]
    for old in sorted(present, key=lambda lock: -lock.stat().st_mtime)[_KEPT[kind] :]:
        with old.open("a") as lock:
            if _takes(lock, fcntl.LOCK_EX):
                (folders[old] / "made").unlink(missing_ok=True)
                shutil.rmtree(folders[old], ignore_errors=True)


@dataclass(frozen=True)
class Tools:
    """A toolkit, compilers that keep source lines, and the programs that call and that trace."""

    path: Path

    @property
    def toolkit(self) -> Path:
        return self.path / "toolkit"

    @property
    def caller(self) -> Path:
        return self.path / "caller"

    @property
    def tracer(self) -> Path:
        return self.path / "tracer"

    def environment(self, home: Path, libraries: list[Path] | None = None) -> dict[str, str]:
        """For building and running with `home` as the toolkit, by default with its libraries."""
        names = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_AICPU_PATH")
        libraries = libraries or [home / "opp/vendors/cust/lib64", home / "lib64"]
        variables = {
            **os.environ,
            **dict.fromkeys(names, str(home)),
            "ASCEND_OPP_PATH": str(home / "opp"),
            "PATH": _prepended([self.path / "bin", *_packaged_cmake()], os.environ, "PATH"),
            "LD_LIBRARY_PATH": _prepended(libraries, os.environ, "LD_LIBRARY_PATH"),
        }
        # An outer make's -i or -n would have a stale library judged.
        variables.pop("MAKEFLAGS", None)
        # For a compiler that is named by its path, and so gets past the wrappers.
        for name in ("CFLAGS", "CXXFLAGS"):
            variables[name] = f"{os.environ.get(name, '')} -g1 -fno-optimize-sibling-calls"
        return variables


def _packaged_cmake() -> list[Path]:
    """The folder of PyPI's CMake, unless the user has another on the PATH."""
    found = shutil.which("cmake")
    # This environment's `cmake` is a script that starts Python, only to run the one in that folder.
    if found and Path(found).parent != Path(sysconfig.get_path("scripts")):
        return []
    spec = importlib.util.find_spec("cmake")
    roots = (spec and spec.submodule_search_locations) or ()
    return [path for root in roots if ((path := Path(root, "data/bin")) / "cmake").is_file()]


def _prepended(folders: list[Path], variables: Mapping[str, str], name: str) -> str:
    return os.pathsep.join(filter(None, [*map(str, folders), variables.get(name)]))


def _make_tools(path: Path) -> None:
    made = Tools(path)
    sdk(made.toolkit, force=True)
    line = ["g++", "-O1", "-std=c++17", str(FILES / "caller.cc"), "-o", str(made.caller)]
    line += ["-Itoolkit/include", "-Ltoolkit/lib64", "-lhcomm", "-ldl"]
    run_tool(line, path, "the program that calls operators cannot be built")
    line = ["gcc", "-O1", str(FILES / "tracer.c"), "-o", str(made.tracer)]
    run_tool(line, path, "the program that traces builds cannot be built")
    (path / "bin").mkdir()
    shutil.copyfile(FILES / "compiler.sh", path / "compiler.sh")
    (path / "compiler.sh").chmod(0o755)
    for name in filter(shutil.which, _WRAPPED):
        (path / "bin" / name).symlink_to("../compiler.sh")


@contextmanager
def tools() -> Iterator[Tools]:
    """Those of this installation."""
    library = importlib.util.find_spec("hcclang._libhcomm")
    files = [*FILES.iterdir(), *(FILES.parent.parent / "toolkit").rglob("*")]
    files += [Path(library.origin)] if library and library.origin else []
    files += map(Path, filter(None, map(shutil.which, _WRAPPED)))
    name = digest(sorted((str(file), file.stat().st_mtime_ns) for file in files))
    with folder("tools", name, Path.is_dir, _make_tools) as path:
        yield Tools(path)
