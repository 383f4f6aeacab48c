"""Builds a copy of a project against the emulated toolkit, and finds what it made."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hcclang._emulation import cache
from hcclang._emulation.processes import run_tool
from hcclang._errors import UsageError

_MAX_FILES = 20_000
_MAX_BYTES = 1 << 30
# What a build made, or will make again.
_PRODUCTS = (".o", ".so", ".pyc")
_BUILD_VARIABLES = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")
_MESSAGE_LINES = 60
# The library of HCCL's own collectives, and what it exports.
_HCCL = "libhccl.so"
_STANDARD = re.compile(
    "Hccl(AllReduce|Reduce|ReduceScatterV?|AllGatherV?|Broadcast|Scatter|AlltoAll(VC?)?"
    "|Send|Recv|BatchSendRecv)"
)


@dataclass(frozen=True)
class Build:
    """A project that is built, and installed in a toolkit of its own."""

    original: Path
    folder: Path

    @property
    def source(self) -> Path:
        """The copy that was built."""
        return self.folder / "source" / self.original.name

    @property
    def home(self) -> Path:
        return self.folder / "home"

    def functions(self) -> dict[str, Path]:
        """The C functions that its libraries export."""
        listed: dict[str, str] = json.loads((self.folder / "functions.json").read_text())
        return {name: Path(library) for name, library in listed.items()}

    def replacements(self) -> list[str]:
        """The file names of its libraries that a job must preload to get their collectives.

        One that has HCCL's own name needs none of that, since it is first on the library path.
        """
        functions = self.functions()
        names = {functions[name].name for name in filter(_STANDARD.fullmatch, functions)}
        return sorted(names - {_HCCL})


@contextmanager
def built(project: Path, tools: cache.Tools) -> Iterator[Build]:
    """Builds the project, unless it is as it was the last time."""
    original = project.resolve()
    if not original.is_dir():
        raise UsageError(
            f"{project}: not a folder; `hcclang generate` makes a project of an algorithm, "
            "and a program to run comes after `--`"
        )
    if not any((original / name).is_file() for name in ("build.sh", "CMakeLists.txt", "Makefile")):
        raise UsageError(f"{project}: has no build.sh, CMakeLists.txt or Makefile")
    files, neighbours = _scan(original)
    variables = [os.environ.get(name) for name in _BUILD_VARIABLES]
    # Only its own build can tell whether what it uses of its neighbours has changed.
    stamp = None if neighbours else cache.digest(files, variables, tools.path)

    def make(folder: Path) -> None:
        build = Build(original, folder)
        _prepare(build, tools, cache.digest(variables, tools.path))
        _copy(build, files, neighbours)
        _compile(build, tools)
        _install(build)

    with cache.folder("projects", cache.digest(original), stamp, make) as folder:
        yield Build(original, folder)


def _scan(original: Path) -> tuple[dict[str, str], set[str]]:
    """The digest of each source, and the names beside the project that its files mention."""
    files: dict[str, str] = {}
    mentioned: set[str] = set()
    total = 0
    for folder, folders, names in os.walk(original, followlinks=True):
        here = Path(folder)
        folders[:] = sorted(name for name in folders if _holds_sources(here / name, original))
        for path in (here / name for name in sorted(names) if not name.endswith(_PRODUCTS)):
            if not path.is_file():
                continue
            total += path.stat().st_size
            if len(files) == _MAX_FILES or total > _MAX_BYTES:
                raise UsageError(
                    f"{original}: a project has at most {_MAX_FILES:,} files and 1 GiB"
                )
            try:
                content = path.read_bytes()
            except OSError as error:
                raise UsageError(f"{path}: {error.strerror}") from None
            files[str(path.relative_to(original))] = hashlib.sha256(content).hexdigest()
            if path.suffix not in (".md", ".txt") or path.name == "CMakeLists.txt":
                mentioned |= {name.decode() for name in re.findall(rb"\.\./(\w[\w.+-]*)", content)}
    outside = {name for name in mentioned if not (original / name).exists()} - {original.name}
    return files, {name for name in outside if (original.parent / name).exists()}


def _holds_sources(folder: Path, original: Path) -> bool:
    is_build = folder == original / "build" or (folder / "CMakeCache.txt").exists()
    is_foreign = (folder / ".hcclang-sdk.json").exists() or (folder / "pyvenv.cfg").exists()
    is_loop = folder.parent.resolve().is_relative_to(folder.resolve())
    return not (folder.name.startswith(".") or is_build or is_foreign or is_loop)


def _prepare(build: Build, tools: cache.Tools, setting: str) -> None:
    """Gives it a toolkit that shares all but `opp`, and starts afresh if the tools have changed."""
    marker = build.folder / "setting"
    if not marker.exists() or marker.read_text() != setting:
        shutil.rmtree(build.folder)
    shutil.rmtree(build.home, ignore_errors=True)
    shutil.copytree(tools.toolkit / "opp", build.home / "opp")
    for part in tools.toolkit.iterdir():
        if part.name != "opp":
            (build.home / part.name).symlink_to(part)
    marker.write_text(setting)


def _copy(build: Build, files: dict[str, str], neighbours: set[str]) -> None:
    """Touches only the files that have changed, so that the build has little to do again."""
    record = build.folder / "copied.json"
    before: dict[str, str] = json.loads(record.read_text()) if record.exists() else {}
    record.unlink(missing_ok=True)
    if before.keys() != files.keys():
        # A build may have listed the files, as CMake's GLOB does.
        before = {}
        for stale in ("source", "driven"):
            shutil.rmtree(build.folder / stale, ignore_errors=True)
    for name in (name for name in files if files[name] != before.get(name)):
        copy = build.source / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(build.original / name, copy)
        copy.chmod((build.original / name).stat().st_mode | 0o600)
    for name in neighbours:
        (build.source.parent / name).unlink(missing_ok=True)
        (build.source.parent / name).symlink_to(build.original.parent / name)
    record.write_text(json.dumps(files))


def _commands(build: Build) -> list[list[str]]:
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    lists = build.source / "CMakeLists.txt"
    if (build.source / "build.sh").is_file():
        return [["bash", "build.sh"]]
    if not lists.is_file():
        return [["make", jobs]]
    driven = str(build.folder / "driven")
    if re.search(rb"find_package\s*\(\s*(ASC|AICPU)\b|CUSTOM_OPS_OPP_", lists.read_bytes()):
        root = ["-S", str(cache.FILES), f"-DOPERATOR_PROJECT={build.source}"]
    else:
        root = ["-S", ".", f"-DASCEND_CANN_PACKAGE_PATH={build.home}"]
    return [
        ["cmake", *root, "-B", driven, f"-DCMAKE_INSTALL_PREFIX={driven}"],
        ["cmake", "--build", driven, jobs],
        ["cmake", "--install", driven],
    ]


def _compile(build: Build, tools: cache.Tools) -> None:
    failure = f"{build.original}: the build failed"
    try:
        for line in _commands(build):
            run_tool(line, build.source, failure, tools.environment(build.home))
    except UsageError as error:
        lines = str(error).replace(str(build.source), str(build.original)).splitlines()
        progress = re.compile(r"-- |\[ *\d+%\]|g?make(\[\d+\])?: |Consolidate |Scanning ")
        told = [line for line in lines[1:] if not progress.match(line)] or lines[1:]
        first = next((n for n, line in enumerate(told) if re.search(r"(?i)error\b", line)), None)
        start = max(0, len(told) - _MESSAGE_LINES if first is None else first - 10)
        raise UsageError("\n".join([lines[0], *told[start:][:_MESSAGE_LINES]])) from None


def _install(build: Build) -> None:
    """Puts libraries, headers and descriptors where a test program and the toolkit look."""
    vendor = build.home / "opp/vendors/cust"
    (vendor / "lib64").mkdir(exist_ok=True)
    found = [*build.source.rglob("*.so"), *(build.folder / "driven").rglob("*.so")]
    # A shim only forwards to the operator and to HCCL, and is for the user to put on the path.
    found = [path for path in found if path.parts[-2:] != ("shim", _HCCL)]
    # Of several by one name, the latest is the one that was installed.
    by_age = sorted((path for path in found if path.is_file()), key=lambda p: p.stat().st_ctime)
    libraries = {path.name: path for path in by_age}
    if not libraries:
        raise UsageError(f"{build.original}: the build made no shared library")
    functions: dict[str, str] = {}
    for name, library in libraries.items():
        (vendor / "lib64" / name).symlink_to(library)
        line = ["nm", "-D", "--defined-only", str(library)]
        listed = run_tool(line, build.folder, f"{name}: cannot list its symbols")
        functions |= dict.fromkeys(re.findall(r" T ([A-Za-z]\w*)", listed), str(library))
    for headers in (build.source / "build/include", build.folder / "driven/include"):
        if headers.is_dir():
            shutil.copytree(headers, vendor / "include", dirs_exist_ok=True)
    for path in sorted(build.source.rglob("*.json")):
        if b'"kernelSo"' in (content := path.read_bytes()):
            (vendor / "aicpu/config" / path.name).write_bytes(content)
            # A kernel's entry is no operator.
            for kernel in re.findall(rb'"functionName"\s*:\s*"(\w+)"', content):
                functions.pop(kernel.decode(), None)
    (build.folder / "functions.json").write_text(json.dumps(functions))
