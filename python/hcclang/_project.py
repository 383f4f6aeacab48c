"""Writes generated files, and tells them from the work of a person."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._files import read_text, write_texts

_SEAL = re.compile(re.escape(_core.STAMP) + r" Checksum: ([0-9a-f]{16})")
# The checksums of the files that an entrant may change, as the competition hands them out.
_STUBS = {
    *("e9861350c2fe3b02", "7705fc4c5472b186", "c15695664064365a"),
    *("f8bb2edff7a377d1", "a7cc376a21d661af", "1f622d60d32be005"),
    *("85a74fe4c85003b7", "15d506a50ec2e779", "dfd56fa1964befea"),
}
# By target: what a copy of its template has. The first file is in no other's.
_TEMPLATES = {
    "aicpu": ("op_kernel_aicpu/exec_op.h", "op_host/launch_aicpu_kernel.h", "include/common.h"),
    "ccu": ("op_kernel_ccu/CMakeLists.txt", "op_host/CMakeLists.txt", "include/common.h"),
}
# Where any kind of project has files.
_PROJECT_FILES = ("*.sh", "*.cmake", "include/*", "op_*/*", "selector/*", "shim/*", "test/*")
# The host's files that are not the operator's own.
_HELPERS = ("launch_aicpu_kernel", "exec_op")


def _checksum(text: str) -> str:
    """White space does not count, so a formatter or another kind of line end is no edit."""
    return hashlib.sha256("".join(text.split()).encode()).hexdigest()[:16]


def _sealed(text: str) -> str:
    return text.replace(_core.STAMP, f"{_core.STAMP} Checksum: {_checksum(text)}", 1)


def _text_of(path: Path) -> str:
    """Nothing, for what is no text file."""
    try:
        return read_text(path)
    except UsageError:
        return ""


def _is_generated(text: str) -> bool:
    """Whether it is as it was generated."""
    seal = _SEAL.search(text)
    return seal is not None and seal[1] == _checksum(text.replace(seal[0], _core.STAMP, 1))


def in_folder(folder: Path, files: Iterable[tuple[str, str]]) -> dict[Path, str]:
    return {folder / name: _sealed(text) for name, text in files}


def template_target(folder: Path) -> str:
    """The target whose template a folder is a copy of."""
    for target, files in _TEMPLATES.items():
        if (folder / files[0]).is_file():
            return target
    marks = " nor ".join(files[0] for files in _TEMPLATES.values())
    raise UsageError(f"{folder}: this is no copy of a template: it has neither {marks}")


def in_template(folder: Path, files: Iterable[tuple[str, str]], target: str) -> dict[Path, str]:
    """The same, with the host's file under the name that the template builds."""
    for needed in _TEMPLATES[target]:
        if not (folder / needed).is_file():
            kind = target.upper()
            raise UsageError(
                f"{folder}: this is no copy of the {kind} template: it has no {needed}"
            )
    hosts = [path for path in sorted(folder.glob("op_host/*.cc")) if path.stem not in _HELPERS]
    listed = set(re.findall(r"\w+\.cc", _text_of(folder / "op_host/CMakeLists.txt")))
    built = [path for path in hosts if path.name in listed] or hosts
    placed = {}
    for path, text in in_folder(folder, files).items():
        is_host = path.parent.name == "op_host" and path.stem not in _HELPERS
        is_renamed = is_host and path not in built and bool(built)
        if is_renamed and len(built) > 1:
            names = ", ".join(host.name for host in built)
            raise UsageError(f"{path.parent}: cannot tell which of {names} is the operator's file")
        placed[built[0] if is_renamed else path] = text
    return placed


def undeclared(folder: Path, symbols: Iterable[str]) -> list[str]:
    """The symbols that a template's header does not have."""
    words = set(re.findall(r"\w+", _text_of(folder / "include/hccl.h")))
    return [symbol for symbol in symbols if symbol not in words]


def write(files: Mapping[Path, str], force: bool) -> None:
    """Writes all files or, if that would lose someone's work, none."""
    found = {path: _text_of(path) for path in files if os.path.lexists(path)}
    for path in found:
        if not path.is_file():
            raise UsageError(f"{path}: not a regular file")
    edited = [
        str(path)
        for path, text in found.items()
        if not _is_generated(text) and _checksum(text) not in {*_STUBS, _checksum(files[path])}
    ]
    if edited and not force:
        raise UsageError(
            "nothing was written, as these files were edited or are not from hcclang; "
            "--force overwrites them:\n  " + "\n  ".join(edited)
        )
    try:
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: cannot write: {getattr(error, 'strerror', error)}") from None
    # A file that stays as it is keeps its date, and so is not compiled again.
    write_texts({path: text for path, text in files.items() if found.get(path) != text})
    for path, text in files.items():
        if text.startswith("#!"):
            # Some file systems have no permissions.
            with suppress(OSError):
                path.chmod(path.stat().st_mode | 0o111)


def remove_stale(folder: Path, files: Mapping[Path, str]) -> None:
    """Removes an earlier operator's files for another collective or target, unless edited."""
    for path in [path for pattern in _PROJECT_FILES for path in folder.glob(pattern)]:
        if path not in files and _is_generated(_text_of(path)):
            path.unlink()
            # This succeeds only once the folder is empty.
            with suppress(OSError):
                path.parent.rmdir()
