import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from hcclang import sdk

ROOT = Path(__file__).resolve().parent.parent
# Started in the background, we ignore Ctrl-C, and would pass that on to the processes under test.
signal.signal(signal.SIGINT, signal.default_int_handler)
# A project's build.sh needs a CMake. Where the system has none, pip has put one beside this Python.
os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="the runtime needs Linux")


@pytest.fixture
def endpoint():
    """A port of the loopback interface that was free just now."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture
def examples():
    return ROOT / "examples"


@pytest.fixture
def corpus():
    folder = ROOT.parent / "shared" / "data" / "msccl"
    if not folder.is_dir():
        pytest.skip("other people's MSCCL files are kept in ../shared, which is absent")
    return folder


@pytest.fixture
def hccl():
    """A folder with HCCL's own built libraries."""
    folder = Path(os.environ.get("HCCLANG_TEST_HCCL") or ROOT.parent / "shared" / "hccl")
    if not folder.is_dir():
        pytest.skip("HCCL's libraries are not at HCCLANG_TEST_HCCL, or else in ../shared/hccl")
    return folder.resolve()


@pytest.fixture
def write(tmp_path):
    """Writes a file into the folder in which `command` runs."""

    def write(name, text):
        (tmp_path / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return tmp_path / name

    return write


@pytest.fixture
def command(tmp_path):
    """Runs `hcclang`, demands an exit status and no traceback, and returns what it printed."""

    def command(*arguments, status=0):
        line = [sys.executable, "-m", "hcclang", *map(str, arguments)]
        done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        assert "panicked" not in done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout + done.stderr

    return command


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    """An emulated toolkit."""
    return sdk(tmp_path_factory.mktemp("ascendc") / "a toolkit").path


@pytest.fixture(scope="session")
def shell(home):
    """Runs a command after set_env.sh, beside the toolkit, and demands an exit status."""

    def shell(*line, status=0, given="", **variables):
        line = ["bash", "-c", 'source "$0" && exec "$@"', home / "set_env.sh", *map(str, line)]
        variables = os.environ | {"HCCLANG_TIMEOUT": "30"} | variables
        options = {"input": given, "capture_output": True, "text": True, "timeout": 120}
        done = subprocess.run(line, cwd=home.parent, env=variables, **options)
        assert done.returncode == status, done.stdout + done.stderr
        assert "panicked" not in done.stderr
        return done

    return shell
