"""The wheel holds all that it needs."""

import subprocess
import sys
import zipfile

from conftest import ROOT


def test_the_wheel_proves_an_example_outside_the_checkout(examples, tmp_path):
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, ROOT]
    subprocess.run(build, check=True, timeout=900)
    (wheel,) = tmp_path.glob("hcclang-*-cp310-abi3-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {"hcclang/py.typed", "hcclang/_core.pyi"} <= set(archive.namelist())
        archive.extractall(tmp_path)
    # Without site-packages, the only hcclang is the one in the working directory.
    line = [
        sys.executable,
        "-S",
        "-m",
        "hcclang",
        "check",
        examples / "custom_scan.py",
        "--ranks=5",
    ]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.stdout.startswith("ok: "), done.stderr
