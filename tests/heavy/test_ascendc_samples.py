"""`emulate` gives the samples in AscendC and their mutants the same verdicts on every size."""

import pytest
import test_samples as quick

from conftest import needs_linux

pytestmark = [needs_linux, pytest.mark.parametrize("ranks", [2, 3, 8])]
built = quick.built


@pytest.mark.parametrize("run", quick.RUNS)
def test_emulate_finds_no_fault(shell, built, endpoint, run, ranks):
    quick.test_emulate_finds_no_fault(shell, built, endpoint, run, ranks)


@pytest.mark.parametrize("index", range(len(quick.MUTANTS)))
def test_emulate_finds_a_missing_wait_every_time(shell, built, endpoint, index, ranks):
    for _ in range(3):
        quick.test_emulate_finds_a_missing_wait(shell, built, endpoint, index, ranks)
