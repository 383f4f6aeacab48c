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
from hcclang._emulation.inputs import Inputs
from hcclang._emulation.processes import run_tool
from hcclang._errors import UsageError

_MAX_FILES = 20_000
_MAX_BYTES = 1 << 30
# What a build made, or will make again.
_PRODUCT = re.compile(r"\.(o|so(\.\d+)*|pyc)$")
# What a shell says of its own place, which is not that of the build.
_SHELL_STATE = ("_", "PWD", "OLDPWD", "SHLVL")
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
        return self.copy_of(self.original)

    def copy_of(self, path: Path) -> Path:
        """Where the build finds what it names from the project's folder, as by `../common`."""
        return self.folder / "source" / path.relative_to(path.anchor)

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
    """Builds the project, unless every file and setting that its last build read is unchanged."""
    original = project.resolve()
    if not original.is_dir():
        raise UsageError(
            f"{project}: not a folder; `hcclang generate` makes a project of an algorithm, "
            "and a program to run comes after `--`"
        )
    if not any((original / name).is_file() for name in ("build.sh", "CMakeLists.txt", "Makefile")):
        raise UsageError(f"{project}: has no build.sh, CMakeLists.txt or Makefile")
    files, neighbours = _scan(original)
    stamp = cache.digest(files, neighbours, tools.path)

    def is_current(folder: Path) -> bool:
        inputs = Inputs.load(folder / f"inputs-{stamp}.json")
        variables = _variables(Build(original, folder), tools)
        return inputs is not None and inputs.are_unchanged(variables)

    def make(folder: Path) -> None:
        build, trace = Build(original, folder), folder / "trace"
        _prepare(build, tools)
        is_as_scanned = _copy(build, files, neighbours)
        sources = frozenset(str(build.source / name) for name in files)
        # The clock of the files, which lags behind the system's.
        trace.touch()
        start_ns, variables = trace.stat().st_ctime_ns, _variables(build, tools)
        _install(build, _compile(build, [str(tools.tracer), str(trace)], variables))
        inputs = Inputs.traced(trace, folder, sources, variables, start_ns)
        if inputs and is_as_scanned:
            inputs.save(folder / f"inputs-{stamp}.json")
        trace.unlink()

    with cache.folder("projects", cache.digest(original), is_current, make) as folder:
        yield Build(original, folder)


def _variables(build: Build, tools: cache.Tools) -> dict[str, str]:
    variables = tools.environment(build.home)
    return {name: value for name, value in variables.items() if name not in _SHELL_STATE}


def _read(path: Path) -> tuple[bytes, str]:
    """A source's contents, and a digest of them and of its permissions."""
    try:
        content, mode = path.read_bytes(), path.stat().st_mode
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    return content, f"{hashlib.sha256(content).hexdigest()} {mode}"


def _scan(original: Path) -> tuple[dict[str, str], list[Path]]:
    """The digest of each source, and what the sources mention beside the project or above it."""
    files: dict[str, str] = {}
    mentioned: set[tuple[bytes, bytes]] = set()
    total = 0
    for folder, folders, names in os.walk(original, followlinks=True):
        here = Path(folder)
        folders[:] = sorted(name for name in folders if _holds_sources(here / name, original))
        for path in (here / name for name in sorted(names) if not _PRODUCT.search(name)):
            if not path.is_file():
                continue
            total += path.stat().st_size
            if len(files) == _MAX_FILES or total > _MAX_BYTES:
                raise UsageError(
                    f"{original}: a project has at most {_MAX_FILES:,} files and 1 GiB"
                )
            content, files[str(path.relative_to(original))] = _read(path)
            if path.suffix not in (".md", ".txt") or path.name == "CMakeLists.txt":
                mentioned.update(re.findall(rb"((?:\.\./)+)([\w.][\w.+-]*)", content))
    # From a folder inside the project, fewer of the steps lead out of it.
    outside = {
        above / os.fsdecode(name)
        for steps, name in mentioned
        for above in original.parents[: len(steps) // 3]
        if name.strip(b".")
    }
    return files, sorted(filter(os.path.exists, outside - {original, *original.parents}))


def _holds_sources(folder: Path, original: Path) -> bool:
    is_build = folder == original / "build" or (folder / "CMakeCache.txt").exists()
    is_foreign = (folder / ".hcclang-sdk.json").exists() or (folder / "pyvenv.cfg").exists()
    is_loop = folder.parent.resolve().is_relative_to(folder.resolve())
    return not (folder.name.startswith(".") or is_build or is_foreign or is_loop)


def _prepare(build: Build, tools: cache.Tools) -> None:
    """Gives it a toolkit that shares all but `opp`."""
    shutil.copytree(tools.toolkit / "opp", build.home / "opp")
    for part in tools.toolkit.iterdir():
        if part.name != "opp":
            (build.home / part.name).symlink_to(part)


def _copy(build: Build, files: dict[str, str], neighbours: list[Path]) -> bool:
    """Says whether each source still has its digest."""
    copied = {}
    for name in files:
        original, copy = build.original / name, build.source / name
        content, copied[name] = _read(original)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(content)
        # With their times, make can tell that a generated file is older than its source.
        shutil.copystat(original, copy)
        copy.chmod(copy.stat().st_mode | 0o600)
    for neighbour in neighbours:
        build.copy_of(neighbour).symlink_to(neighbour)
    return copied == files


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


def _compile(build: Build, tracer: list[str], variables: dict[str, str]) -> str:
    """What it prints."""
    failure = f"{build.original}: the build failed"
    try:
        lines = ([*tracer, *line] for line in _commands(build))
        return "".join(run_tool(line, build.source, failure, variables) for line in lines)
    except UsageError as error:
        raise _failure(build, str(error)) from None


def _failure(build: Build, message: str) -> UsageError:
    """Keeps the message's first line, and of the build's output the part around its first error."""
    lines = message.replace(str(build.copy_of(Path("/"))), "").splitlines()
    progress = re.compile(r"-- |\[ *\d+%\]|g?make(\[\d+\])?: |Consolidate |Scanning ")
    told = [line for line in lines[1:] if not progress.match(line)] or lines[1:]
    first = next((n for n, line in enumerate(told) if re.search(r"(?i)error\b", line)), None)
    start = max(0, len(told) - _MESSAGE_LINES if first is None else first - 10)
    return UsageError("\n".join([lines[0], *told[start:][:_MESSAGE_LINES]]))


def _install(build: Build, printed: str) -> None:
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
        raise _failure(build, f"{build.original}: the build made no shared library\n{printed}")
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
