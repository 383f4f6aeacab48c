"""The `sdk` verb."""

import hashlib
import importlib.util
import json
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hcclang._errors import UsageError
from hcclang._files import locked, read_text, write_text, writing
from hcclang._options import NewVerb, add_options
from hcclang._progress import doing
from hcclang._result import Result

_FILES = Path(__file__).with_name("toolkit")
_MANIFEST = ".hcclang-sdk.json"
_LIBRARY = "lib64/libhcomm.so"
# Each name is a link to the one library, so that a process has its state once.
_HOST_LIBRARIES = (
    "acl_rt",
    "ascend_dump",
    "ascendalog",
    "ascendc_runtime",
    "ascendcl",
    "c_sec",
    "error_manager",
    "hccl_fwk",
    "msprofiler",
    "profapi",
    "runtime",
    "unified_dlog",
)
_LINKS = {
    **{f"lib64/lib{name}.so": _LIBRARY for name in _HOST_LIBRARIES},
    **{f"{at}/libccl_kernel.so": _LIBRARY for at in ("devlib/device", "lib64/device/lib64")},
    **{
        f"include/hccl/hcomm_{name}.h": f"include/hcomm/hcomm_{name}.h"
        for name in ("channel", "primitives", "res_defs")
    },
    **{
        f"toolkit/toolchain/hcc/bin/aarch64-target-linux-gnu-{tool}": "src/hcc.sh"
        for tool in ("g++", "gcc", "ar", "ld", "nm", "objcopy", "objdump", "ranlib", "strip")
    },
}


@dataclass(frozen=True, kw_only=True)
class Toolkit(Result):
    """An emulated toolkit on disk: its folder, and the edited files that were left as they were."""

    path: Path
    kept: tuple[str, ...]

    @property
    def text(self) -> str:
        """What the command prints."""
        lines = [f"kept {name}, which was edited; --force replaces it" for name in self.kept]
        script = shlex.quote(str(self.path / "set_env.sh"))
        return "\n".join([*lines, f"The toolkit is ready. To use it: source {script}"])


def _stage(stage: Path) -> None:
    """Lays out a whole toolkit in a new folder."""
    spec = importlib.util.find_spec("hcclang._libhcomm")
    if spec is None or spec.origin is None:
        raise UsageError("this installation lacks the toolkit's library; install hcclang again")
    files = {stage / file.relative_to(_FILES): file for file in _FILES.rglob("*") if file.is_file()}
    for copy, original in (files | {stage / _LIBRARY: Path(spec.origin)}).items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, copy)
    (stage / "src/hcc.sh").chmod(0o755)
    for name, target in _LINKS.items():
        link = stage / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(stage / target, link.parent))
    links = "-Llib64 -lhcomm -Wl,-soname,libhccl.so,-rpath,$ORIGIN"
    _build(stage, "gcc", "libhccl.so", f"-Iinclude src/hccl.c {links}")
    _build(stage, "g++", "libhcclang_catch.so", "src/catch.cc")


def _build(stage: Path, compiler: str, library: str, arguments: str) -> None:
    line = [compiler, "-shared", "-fPIC", "-O2", "-o", f"lib64/{library}", *arguments.split()]
    try:
        subprocess.run(line, cwd=stage, check=True, capture_output=True, timeout=120)
    except FileNotFoundError:
        raise UsageError(f"the toolkit needs {compiler}, which is not on the PATH") from None
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        message = (error.stderr or b"").decode(errors="replace")
        raise UsageError(f"{compiler} could not build {library}:\n{message}") from None


def _fingerprint(path: Path) -> str | None:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    if path.is_file():
        return hashlib.sha256(path.read_bytes()).hexdigest()
    return "not a file" if path.exists() else None


def _written_before(home: Path) -> dict[str, str]:
    path = home / _MANIFEST
    if not path.exists():
        return {}
    try:
        manifest = json.loads(read_text(path))
        if manifest["version"] == 1:
            return dict(manifest["files"])
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise UsageError(f"{path}: not version 1 of the toolkit's list of files; use --force")


def _install(stage: Path, home: Path, force: bool) -> tuple[str, ...]:
    """Moves the staged files into place, except over edits, and names those."""
    before = {} if force else _written_before(home)
    names = sorted(str(path.relative_to(stage)) for path in stage.rglob("*") if path.is_file())
    wanted = {name: _fingerprint(stage / name) for name in names}
    found = {name: _fingerprint(home / name) for name in names}
    kept = [n for n in names if not force and found[n] not in (None, wanted[n], before.get(n))]
    if kept and not before:
        raise UsageError(
            f"{home / kept[0]}: hcclang did not write this; choose another folder, or use --force"
        )
    for name in names:
        if name not in kept and found[name] != wanted[name]:
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (stage / name).replace(home / name)
    write_text(home / _MANIFEST, json.dumps({"version": 1, "files": wanted}, indent=1) + "\n")
    return tuple(kept)


def sdk(directory: str | os.PathLike[str], *, force: bool = False) -> Toolkit:
    """Lays out the emulated toolkit, to use as ASCEND_HOME_PATH, or brings one up to date.

    Files that were edited there are kept, unless `force` is given.
    """
    if platform.libc_ver()[0] != "glibc":
        raise UsageError("the emulated toolkit needs Linux with glibc")
    home = Path(directory).absolute()
    if os.pathsep in str(home):
        raise UsageError(f"{home}: LD_LIBRARY_PATH cannot hold a folder with ':' in its name")
    with writing(home):
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".hcclang-", dir=home) as stage:
            with doing("laying out the toolkit"):
                _stage(Path(stage))
            with locked([home]):
                return Toolkit(path=home, kept=_install(Path(stage), home, force))


def register(verb: NewVerb) -> None:
    """Adds the verb to the command."""
    sub = verb(sdk, "Lay out the emulated toolkit, to use as ASCEND_HOME_PATH.", "toolkit", "")
    sub.add_argument("directory", metavar="DIR")
    add_options(sub, "force")
