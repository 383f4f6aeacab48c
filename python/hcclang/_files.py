"""Reads and writes whole text files, with errors that name the file and the cause."""

import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from hcclang import _core
from hcclang._errors import UsageError
from hcclang._progress import doing

File = str | os.PathLike[str]
_LOCK_SECONDS = 60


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


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns the system's refusal into an error that names the path."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"{path}: cannot write: {error.strerror}") from None


def _destination(path: Path) -> Path:
    """The file that writing there would replace, or make."""
    with writing(path):
        final = Path(os.path.realpath(path))
        if not final.parent.is_dir():
            raise UsageError(f"{path}: cannot write: there is no such directory")
        is_special = final.exists() and not final.is_file()
    if is_special:
        raise UsageError(f"{path}: not a regular file")
    if final.exists() and not os.access(final, os.W_OK):
        raise UsageError(f"{path}: cannot write: the file is read-only")
    return final


def _draft_in(folder: Path) -> Path:
    return folder / f".hcclang-{secrets.token_hex(8)}"


def write_text(path: Path, text: str) -> None:
    """Replaces the file in one step, so that a failure leaves what was there."""
    write_texts({path: text})


def write_texts(files: Mapping[Path, str]) -> None:
    """Replaces no file until all are written, so that a full disk leaves what was there."""
    finals = {path: _destination(path) for path in files}
    drafts = {path: _draft_in(final.parent) for path, final in finals.items()}
    try:
        for path, draft in drafts.items():
            with writing(path):
                draft.write_text(files[path], encoding="utf-8", newline="\n")
            # A new file has no permissions to keep, and some file systems have none at all.
            with suppress(OSError):
                shutil.copymode(finals[path], draft)
        for path, draft in drafts.items():
            with writing(path):
                draft.replace(finals[path])
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


@contextmanager
def locked(folders: Iterable[Path]) -> Iterator[None]:
    """Makes the folders, and keeps other commands from writing there meanwhile."""
    with ExitStack() as stack:
        # All commands take their locks in one order.
        for folder in sorted({Path(os.path.realpath(folder)) for folder in folders}):
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
                descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                _lock(descriptor, folder)
        yield


def _lock(descriptor: int, folder: Path) -> None:
    deadline = time.monotonic() + _LOCK_SECONDS
    while time.monotonic() < deadline:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.02)
        except OSError:
            # Some network file systems cannot lock a folder. Each file is still written whole.
            return None
    raise UsageError(f"{folder}: another command has been writing here for {_LOCK_SECONDS} s")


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
        _try_writing(path, _destination(path).parent)
    return paths


def writable_folder(folder: File) -> Path:
    """Refuses, before long work, a folder that could not be made or written to after it."""
    path = Path(folder)
    final = Path(os.path.realpath(path))
    with writing(path):
        _try_writing(path, next(one for one in (final, *final.parents) if one.exists()))
    return path


def _try_writing(path: Path, folder: Path) -> None:
    """Permissions alone do not tell: the file system may be read-only, or full."""
    draft = _draft_in(folder)
    with writing(path):
        try:
            draft.write_bytes(b"\0")
        finally:
            with suppress(OSError):
                draft.unlink()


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
