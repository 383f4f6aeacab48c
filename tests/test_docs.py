"""The manual's examples run, and print what the manual shows.

A page's blocks run in order, in one folder. A Python block that starts with `# NAME.py` is saved
under that name, and any other runs. In a console block, `...` stands for any lines.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# The heavy tests run this one.
PAGES.remove(ROOT / "docs" / "pytorch.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, examples, tmp_path, monkeypatch, endpoint):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    text, names = page.read_text().replace("tcp://127.0.0.1:29500", endpoint), {}
    for language, block in re.findall(r"^```(python|console)\n(.*?)^```", text, re.M | re.S):
        if saved := re.match(r"# (\w+\.py)\n", block):
            Path(saved[1]).write_text(block)
        elif language == "python":
            exec(block, names)
        for line, shown in re.findall(r"^\$ (.*)\n((?:[^$\n].*\n|\n)*)", block, re.M):
            done = subprocess.run(
                f"{line} 2>&1", shell=True, capture_output=True, text=True, timeout=120
            )
            pattern = "(?:.*\n)*".join(map(re.escape, re.split(r"(?m)^ *\.\.\.\n", shown)))
            assert re.fullmatch(pattern, done.stdout), f"{line}\n{done.stdout}"
    for link in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / link).exists(), link
