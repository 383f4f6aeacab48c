"""The soak with counts that take about a minute."""

import socket
import subprocess

from jobs import SAMPLES, needs_samples


def endpoint():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@needs_samples
def test_nothing_is_lost_in_millions_of_messages():
    counts = ["--messages", "5000000", "--joins", "20000", "--windows", "100000"]
    command = [SAMPLES / "soak", endpoint(), "2", *counts]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert "5000000 messages" in ended.stdout
