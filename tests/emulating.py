"""What the tests of `emulate` share."""

from contextlib import contextmanager

import pytest


def marked_in(project, name):
    """The lines that are marked with a fault's name."""
    return [
        f"{path}:{number}"
        for path in sorted(project.iterdir())
        for number, text in enumerate(path.read_text().splitlines(), 1)
        if name in text.partition("// line:")[2].split()
    ]


def blamed(result):
    return [line for fault in result.faults for line in fault.lines]


@contextmanager
def shared_cache(tmp_path_factory):
    """One cache for the whole session, so that the toolkit is laid out once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
        yield patch
