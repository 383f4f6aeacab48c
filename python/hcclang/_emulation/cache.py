"""The folders that `emulate` keeps between runs: its tools, and a build of each project."""

import fcntl
import hashlib
import importlib.util
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hcclang._emulation.processes import run_tool
from hcclang._errors import UsageError
from hcclang._sdk import sdk

FILES = Path(__file__).with_name("files")
# Of each kind of folder, the most recently used are kept.
_KEPT = {"tools": 4, "projects": 32}
_WRAPPED = ("cc", "c++", "gcc", "g++", "clang", "clang++", "strip")


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _shelf(kind: str) -> Path:
    base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve()
    try:
        (base / "hcclang" / kind).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(
            f"{base}: cannot write: {error.strerror}; set XDG_CACHE_HOME to another folder"
        ) from None
    return base / "hcclang" / kind


@contextmanager
def folder(kind: str, name: str, stamp: str | None, make: Callable[[Path], None]) -> Iterator[Path]:
    """A folder that `make` has brought up to `stamp`, and that no other run changes meanwhile.

    With no stamp, it is never up to date.
    """
    path = _shelf(kind) / name
    with path.with_suffix(".lock").open("w") as lock:
        marker = path / "stamp"
        for mode in (fcntl.LOCK_SH, fcntl.LOCK_EX):
            fcntl.flock(lock, mode)
            if stamp is not None and marker.exists() and marker.read_text() == stamp:
                break
        else:
            path.mkdir(exist_ok=True)
            marker.unlink(missing_ok=True)
            make(path)
            marker.write_text(stamp or "")
            _prune(kind)
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield path


def _prune(kind: str) -> None:
    folders = {lock: lock.with_suffix("") for lock in _shelf(kind).glob("*.lock")}
    present = [lock for lock, path in folders.items() if path.exists()]
    for old in sorted(present, key=lambda lock: -lock.stat().st_mtime)[_KEPT[kind] :]:
        with old.open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            shutil.rmtree(folders[old], ignore_errors=True)


@dataclass(frozen=True)
class Tools:
    """A toolkit, compilers that keep source lines, and the program that calls operators."""

    path: Path

    @property
    def toolkit(self) -> Path:
        return self.path / "toolkit"

    @property
    def caller(self) -> Path:
        return self.path / "caller"

    def environment(self, home: Path, libraries: list[Path] | None = None) -> dict[str, str]:
        """For building and running with `home` as the toolkit, by default with its libraries."""
        names = ("ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "ASCEND_AICPU_PATH")
        libraries = libraries or [home / "opp/vendors/cust/lib64", home / "lib64"]
        variables = {
            **os.environ,
            **dict.fromkeys(names, str(home)),
            "ASCEND_OPP_PATH": str(home / "opp"),
            "PATH": _prepended([self.path / "bin"], os.environ, "PATH"),
            "LD_LIBRARY_PATH": _prepended(libraries, os.environ, "LD_LIBRARY_PATH"),
        }
        # An outer make's -i or -n would have a stale library judged.
        variables.pop("MAKEFLAGS", None)
        # For a compiler that is named by its path, and so gets past the wrappers.
        for name in ("CFLAGS", "CXXFLAGS"):
            variables[name] = f"{os.environ.get(name, '')} -g1 -fno-optimize-sibling-calls"
        return variables


def _prepended(folders: list[Path], variables: Mapping[str, str], name: str) -> str:
    return os.pathsep.join(filter(None, [*map(str, folders), variables.get(name)]))


def _make_tools(path: Path) -> None:
    made = Tools(path)
    sdk(made.toolkit, force=True)
    line = ["g++", "-O1", "-std=c++17", str(FILES / "caller.cc"), "-o", str(made.caller)]
    line += ["-Itoolkit/include", "-Ltoolkit/lib64", "-lhcomm", "-ldl"]
    run_tool(line, path, "the program that calls operators cannot be built")
    shutil.rmtree(path / "bin", ignore_errors=True)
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
    name = digest(sorted((str(file), file.stat().st_mtime_ns) for file in files))
    with folder("tools", name, name, _make_tools) as path:
        yield Tools(path)
