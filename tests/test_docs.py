"""The manual's examples run, and print what the manual shows.

A page's blocks run in order, in one folder. A Python block that starts with `# NAME.py` is saved
under that name, and any other runs. In a console block, `...` stands for any lines. A block is
saved as NAME after the line `<!-- NAME -->`, and is left to the heavy tests after `<!-- heavy -->`.
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from conftest import ROOT

ALL_PAGES = [*sorted(ROOT.glob("README*.md")), *sorted(ROOT.glob("docs/*.md"))]
CHINESE = [page for page in ALL_PAGES if page.name.endswith(".zh-CN.md")]
# A translation has its original's examples, and the heavy tests run those for PyTorch.
PAGES = [page for page in ALL_PAGES if page not in CHINESE and page.name != "pytorch.md"]
BLOCK = re.compile(r"^(?:<!-- (\S+) -->\n)?```(\w*)\n(.*?)^```", re.M | re.S)
# A command must succeed, unless the page shows that it does not.
FAILURE = re.compile(r"^error|rejects it", re.M)
LINK = re.compile(r"\]\(([^)]+)\)")


def read(page):
    return page.read_text(encoding="utf-8")


def prose(page):
    return BLOCK.sub("", read(page))


def headings(page):
    return re.findall(r"^(#+) (.*)", prose(page), re.M)


def anchors(page):
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for _, title in headings(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(
    page, examples, tmp_path, monkeypatch, endpoint, heavy=False
):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    text, names = read(page).replace("tcp://127.0.0.1:29500", endpoint), {}
    for mark, language, block in BLOCK.findall(text):
        if mark == "heavy" and not heavy:
            continue
        if mark not in ("", "heavy"):
            Path(mark).write_text(block)
        elif language == "python" and (saved := re.match(r"# (\w+\.py)\n", block)):
            Path(saved[1]).write_text(block)
        elif language == "python":
            exec(block, names)
        elif language == "console":
            run_console(block)


def run_console(block):
    for line, shown in re.findall(r"^\$ (.*)\n((?:[^$\n].*\n|\n)*)", block, re.M):
        done = subprocess.run(
            f"{line} 2>&1", shell=True, capture_output=True, text=True, timeout=120
        )
        pattern = "(?:.*\n)*".join(map(re.escape, re.split(r"(?m)^ *\.\.\.\n", shown)))
        assert re.fullmatch(pattern, done.stdout), f"{line}\n{done.stdout}"
        assert not done.returncode or FAILURE.search(shown), f"{line}\n{done.stdout}"


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for link in LINK.findall(prose(page)):
        if not link.startswith(("http:", "https:")):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    listed = {ROOT / link for link in LINK.findall(prose(ROOT / "README.md"))}
    assert {*ROOT.glob("docs/*.md")} - listed - {*CHINESE} == set()


def untranslated(page):
    """What is the same in both languages. A paragraph may give it in another order."""
    paragraphs = [
        {
            "links": sorted(link.replace(".zh-CN", "") for link in LINK.findall(paragraph)),
            "code": sorted(re.findall(r"`[^`]+`", paragraph)),
            "figures": sorted(re.findall(r"\d+(?:[.,]\d+)*%?", paragraph)),
        }
        for paragraph in re.split(r"\n\n+|\n(?=[-|] )", prose(page))
    ]
    return BLOCK.findall(read(page)), [level for level, _ in headings(page)], paragraphs


@pytest.mark.parametrize("name", ["README", "docs/tutorial"])
def test_both_languages_have_the_same_code_figures_and_links(name):
    english, chinese = ROOT / f"{name}.md", ROOT / f"{name}.zh-CN.md"
    for ours, theirs in zip(untranslated(chinese), untranslated(english), strict=True):
        assert ours == theirs
    assert chinese.name in LINK.findall(read(english))
    assert english.name in LINK.findall(read(chinese))
