"""Reads and writes whole text files, with errors that name the file and the cause."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._progress import doing

File = str | os.PathLike[str]


def require_file(path: Path, limit: int = _core.MAX_FILE_BYTES) -> None:
    """Refuses what is missing, too large, or could keep a reader waiting."""
    try:
        size = path.stat().st_size
    except (OSError, ValueError) as error:
        raise UsageError(f"{path}: {getattr(error, 'strerror', error)}") from None
    if not path.is_file():
        raise UsageError(f"{path}: not a regular file")
    if size > limit:
        raise UsageError(f"{path}: {size:,} bytes is past the limit of {limit:,}")


def read_text(path: Path, limit: int = _core.MAX_FILE_BYTES) -> str:
    require_file(path, limit)
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None


def _destination(path: Path) -> Path:
    """The file that writing there would replace, or make."""
    try:
        final = Path(os.path.realpath(path))
        if not final.parent.is_dir():
            raise UsageError(f"{path}: cannot write: there is no such directory")
        is_special = final.exists() and not final.is_file()
    except OSError as error:
        raise UsageError(f"{path}: cannot write: {error.strerror}") from None
    if is_special:
        raise UsageError(f"{path}: not a regular file")
    return final


def write_text(path: Path, text: str) -> None:
    """Replaces the file in one step, so that a failure leaves what was there."""
    final = _destination(path)
    draft = final.with_name(f".hcclang-{secrets.token_hex(8)}")
    try:
        draft.write_text(text, encoding="utf-8", newline="\n")
        # A new file has no permissions to keep, and some file systems have none at all.
        with suppress(OSError):
            shutil.copymode(final, draft)
        draft.replace(final)
    except OSError as error:
        raise UsageError(f"{path}: cannot write: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def require_apart(outputs: Iterable[Path], inputs: Iterable[File]) -> None:
    """Refuses outputs that would overwrite an input."""
    read = set(map(os.path.realpath, inputs))
    for output in outputs:
        if os.path.realpath(output) in read:
            raise UsageError(f"{output}: this is the source; write to another file")


def writable(*files: File | None) -> list[Path]:
    """Those that are given. Refuses, before long work, what could not be written after it."""
    paths = [Path(file) for file in files if file is not None]
    for nth, path in enumerate(paths):
        if _destination(path) in map(_destination, paths[:nth]):
            raise UsageError(f"{path}: this is named for two outputs, which need a file each")
    return paths


def plan_writer(file: File) -> Callable[[_core.Plan], None]:
    """What saves a Plan there, in the format that the name asks for."""
    formats = {".xml": _core.Plan.to_xml, ".json": _core.Plan.to_json}
    if (text_of := formats.get(Path(file).suffix.lower())) is None:
        raise UsageError(f"{file}: the name must end in .xml or .json, which picks the format")
    [path] = writable(file)

    def save(plan: _core.Plan) -> None:
        with doing(f"writing {path}"):
            write_text(path, text_of(plan))

    return save
