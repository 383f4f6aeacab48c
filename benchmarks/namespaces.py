"""Two hosts on one machine: network namespaces, joined by a virtual cable and by nothing else."""

import contextlib
import os
import shlex
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ADDRESSES = ["10.77.0.1", "10.77.0.2"]
DEVICE = "cable"


class UnavailableError(Exception):
    """Namespaces cannot be made here."""


def _ip(*words: str) -> str:
    return subprocess.check_output(["ip", *words], stderr=subprocess.PIPE, text=True, timeout=30)


@dataclass(frozen=True)
class Hosts:
    names: list[str]

    def on(self, host: int, *line: str | Path) -> list[str]:
        """The command that runs another on a host, as the same process."""
        return ["ip", "netns", "exec", self.names[host], *map(str, line)]

    def set_link(self, host: int, state: str) -> None:
        _ip("-n", self.names[host], "link", "set", DEVICE, state)

    def mpirun(self, prefix: Path, folder: Path, ranks_each: int) -> list[str]:
        """The start of a command with which that MPI runs a program on both hosts."""
        launcher, shell = prefix / "bin" / "mpiexec", folder / "remote-shell"
        # It stands in for ssh. A host name of its own keeps MPI from taking the two for one.
        remote = shlex.join(self.on(1, "unshare", "--uts", "sh", "-c"))
        shell.write_text(
            '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\nshift\n'
            f'exec {remote} "hostname second; $*"\n'
        )
        shell.chmod(0o755)
        hosts = ",".join(f"{address}:{ranks_each}" for address in ADDRESSES)
        if is_mpich(prefix):
            options = ["-launcher", "ssh", "-launcher-exec", str(shell), "-hosts", hosts]
            options += ["-localhost", ADDRESSES[0]]
        else:
            options = ["--allow-run-as-root", "--prtemca", "plm_ssh_agent", str(shell), "-H", hosts]
            options += ["--bind-to", "none", "--mca", "pml", "ob1", "--mca", "btl", "self,tcp"]
        # Open MPI puts its own libraries, with another UCX, on the path of the second host alone.
        same_ucx = ["env", "-u", "LD_LIBRARY_PATH"]
        return self.on(0, launcher, *options, "-n", str(2 * ranks_each), *same_ucx)


def is_mpich(prefix: Path) -> bool:
    line = [str(prefix / "bin" / "mpiexec"), "--version"]
    return "HYDRA" in subprocess.check_output(line, text=True, timeout=60)


@contextlib.contextmanager
def two_hosts() -> Iterator[Hosts]:
    hosts = Hosts([f"hcclang-{os.getpid()}-{host}" for host in (0, 1)])
    with contextlib.ExitStack() as stack:
        try:
            for name in hosts.names:
                _ip("netns", "add", name)
                stack.callback(_ip, "netns", "delete", name)
            near, far = ([DEVICE, "netns", name] for name in hosts.names)
            _ip("link", "add", *near, "type", "veth", "peer", "name", *far)
        except (OSError, subprocess.CalledProcessError) as error:
            cause = str(getattr(error, "stderr", error)).strip()
            raise UnavailableError(f"network namespaces need iproute2 and root: {cause}") from None
        for host, name in enumerate(hosts.names):
            _ip("-n", name, "address", "add", f"{ADDRESSES[host]}/24", "dev", DEVICE)
            _ip("-n", name, "link", "set", "lo", "up")
            hosts.set_link(host, "up")
        # The kernel reports a carrier up to a second late, and UCX ignores a device without one.
        end = time.monotonic() + 10
        while not all("state UP" in _ip("-n", it, "link", "show", DEVICE) for it in hosts.names):
            if time.monotonic() > end:
                raise UnavailableError("the virtual cable has no carrier after 10 s")
            time.sleep(0.02)
        yield hosts
