"""Starts processes, decides when they will not get on, and leaves none behind."""

import contextlib
import ctypes
import os
import resource
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal, NamedTuple

from hcclang import _core
from hcclang._errors import UsageError

Stop = Literal["stuck", "silent", "flood"]

_BUILD_SECONDS = 3600
# Logs and printed output together: some ten million tasks.
_MAX_BYTES = 512 << 20
# How long the logs must stand still before they are read.
_QUIET_SECONDS = 0.25
# The share of one core below which ranks that all wait are taken to be stuck.
_IDLE_LOAD = 0.1
# After a failure, ranks that are still at work get this long to come to their own end.
_GRACE_SECONDS = 5
# Ranks that all wait while data is moving get this many time-outs.
PATIENCE = 30


class _Thread(NamedTuple):
    process: int
    number: int
    running: bool
    seconds: float


class Family:
    """Child processes, each with all that it starts in a session of its own."""

    def __init__(self) -> None:
        self.children: list[subprocess.Popen[bytes]] = []

    def start(
        self,
        line: Sequence[str],
        output: IO[bytes],
        variables: Mapping[str, str] | None,
        cwd: Path | None = None,
        stdin: int | None = subprocess.DEVNULL,
    ) -> None:
        try:
            child = subprocess.Popen(
                line,
                cwd=cwd,
                env=variables,
                stdin=stdin,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            raise UsageError(f"{line[0]}: cannot run it: {error.strerror}") from None
        self.children.append(child)
        with contextlib.suppress(OSError):
            resource.prlimit(child.pid, resource.RLIMIT_CORE, (0, 0))

    def processes(self) -> list[int]:
        """The living members of the sessions, and their descendants, such as MPI's ranks."""
        table = {int(name): _stat(f"/proc/{name}") for name in _numbered("/proc")}
        living = {pid: stat for pid, stat in table.items() if stat and stat[0] != "Z"}
        sessions = {child.pid for child in self.children}
        found: set[int] = set()
        while more := {
            pid
            for pid, stat in living.items()
            if pid not in found and (int(stat[3]) in sessions or int(stat[1]) in found)
        }:
            found |= more
        return sorted(found)

    def threads(self) -> list[_Thread]:
        tick = os.sysconf("SC_CLK_TCK")
        return [
            _Thread(pid, int(name), stat[0] in "RD", (int(stat[11]) + int(stat[12])) / tick)
            for pid in self.processes()
            for name in _numbered(f"/proc/{pid}/task")
            if (stat := _stat(f"/proc/{pid}/task/{name}"))
        ]

    def kill(self) -> None:
        deadline = time.monotonic() + 30
        while (left := self.processes()) and time.monotonic() < deadline:
            # Stopped first, so that none sees a peer die and logs that as a fault.
            _signal(left, signal.SIGSTOP)
            _signal(left, signal.SIGKILL)
            time.sleep(0.005)
        # A process looks dead once its first thread is, while others may still be freeing memory.
        for child in self.children:
            child.kill()
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(max(0, deadline - time.monotonic()))


def _numbered(folder: str) -> list[str]:
    try:
        return [entry.name for entry in os.scandir(folder) if entry.name.isdigit()]
    except OSError:
        return []


def _stat(folder: str) -> list[str]:
    """The fields after the name: state, parent, group, session and so on."""
    try:
        return Path(folder, "stat").read_text(errors="replace").rpartition(")")[2].split()
    except OSError:
        return []


def _signal(targets: Sequence[int], number: int) -> None:
    for target in targets:
        with contextlib.suppress(OSError):
            os.kill(target, number)


@contextlib.contextmanager
def family() -> Iterator[Family]:
    """It ends with the block, also when this process is told to end."""

    def leave(number: int, _: object) -> None:
        raise SystemExit(128 + number)

    is_main = threading.current_thread() is threading.main_thread()
    endings = (signal.SIGTERM, signal.SIGHUP) if is_main else ()
    caught = [number for number in endings if signal.getsignal(number) == signal.SIG_DFL]
    started = Family()
    try:
        for number in caught:
            signal.signal(number, leave)
        yield started
    finally:
        started.kill()
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


def run_tool(
    line: Sequence[str], cwd: Path, failure: str, variables: Mapping[str, str] | None = None
) -> str:
    """What it prints. If it fails, that follows `failure` in an error."""
    with tempfile.TemporaryFile() as output:
        with family() as started:
            started.start(line, output, variables, cwd)
            try:
                status = started.children[0].wait(_BUILD_SECONDS)
            except subprocess.TimeoutExpired:
                raise UsageError(f"{failure}: {line[0]} took over {_BUILD_SECONDS} s") from None
        output.seek(0)
        printed = output.read().decode(errors="replace")
    if status != 0:
        raise UsageError(f"{failure}:\n{printed.rstrip()}")
    return printed


@dataclass(frozen=True)
class Run:
    """A run that is over."""

    logs: Path
    timeout: float
    #: Why it was cut short.
    stop: Stop | None
    #: The processes that ended amiss by themselves, each with its status or its signal negated.
    failures: list[tuple[int, int]]


def _written(folder: Path) -> int:
    return sum(entry.stat().st_size for entry in os.scandir(folder))


def watch(
    started: Family,
    logs: Path,
    timeout: float,
    is_over: Callable[[], bool],
    has_failed: Callable[[], bool],
    most_logged: int | None = None,
) -> Stop | None:
    """Waits for a run to be over, or to be hopeless. What it prints must go into `logs` too."""
    size, since = -1, time.monotonic()
    survey, looked = None, since
    spent: float | None = None
    while not is_over():
        time.sleep(0.01)
        now, last_size, size = time.monotonic(), size, logged(logs)
        if size != last_size:
            survey, since, looked, spent = None, now, now, None
        if _written(logs) > min(_MAX_BYTES, most_logged or _MAX_BYTES):
            _ask_where(started, _core.survey(logs)[2])
            return "flood"
        if now - looked < _QUIET_SECONDS:
            continue
        failed, waiting, kernels = survey = survey or _core.survey(logs)
        if (failed or has_failed()) and (
            now - since > min(timeout, _GRACE_SECONDS)
            or not any(thread.running for thread in started.threads())
        ):
            return "stuck"
        if waiting:
            threads = started.threads()
            before, spent = spent, sum(thread.seconds for thread in threads)
            is_idle = before is not None and spent - before < _IDLE_LOAD * (now - looked)
            if is_idle and not any(thread.running for thread in threads):
                return "stuck"
        if now - since > timeout * (PATIENCE if waiting else 1):
            _ask_where(started, kernels)
            return "silent"
        looked = now
    return None


def logged(logs: Path) -> int:
    return sum(file.stat().st_size for file in logs.glob("*.log"))


def _ask_where(started: Family, kernels: list[tuple[int, int]]) -> None:
    """Has the likeliest thread of each process log where it is, which ends the process."""
    threads = started.threads()
    likeliest = {thread.process: thread.process for thread in threads}
    likeliest |= {thread.process: thread.number for thread in threads if thread.running}
    likeliest |= {process: thread for process, thread in kernels if process in likeliest}
    # All are asked before any dies, which would move its peers on.
    _signal([*likeliest], signal.SIGSTOP)
    for process, thread in likeliest.items():
        ctypes.CDLL(None).tgkill(process, thread, int(signal.SIGQUIT))
    _signal([*likeliest], signal.SIGCONT)
    deadline = time.monotonic() + 2
    while started.processes() and time.monotonic() < deadline:
        time.sleep(0.01)


def out_of_memory_kills() -> int:
    """How many processes the system has ever killed for their memory, or 0 if it does not say."""
    with contextlib.suppress(OSError):
        for line in Path("/proc/vmstat").read_text().splitlines():
            if line.startswith("oom_kill "):
                return int(line.split()[1])
    return 0


def tail(path: Path, most: int) -> str:
    """The end of what a process has printed."""
    with path.open("rb") as file:
        cut = file.seek(max(0, path.stat().st_size - most)) > 0
        text = file.read(most).decode(errors="replace").rstrip()
    return "...\n" + text.partition("\n")[2] if cut else text
