"""`synthesize` and `tune` on thousands of ranks, and their budgets."""

import pytest

import hcclang


def test_a_pipeline_for_thousands_of_ranks_is_a_small_file_that_other_verbs_take(command, tmp_path):
    call = ["--topology", "a2:512x8", "--size", "4G", "--target", "generic"]
    found = command("synthesize", "allgather", *call, "-o", "plan.xml", "--json")
    assert (found["name"], found["complete"]) == ("allgather/teams", True)
    # A rank needs the 4,095 other blocks, over 7 mesh links and its NIC.
    least_us = 4095 * 2**20 / (7 * 19.3e3 + 22.5e3)
    assert least_us < found["time_us"] < least_us / 0.9
    assert (tmp_path / "plan.xml").stat().st_size < 2**20
    assert command("check", "plan.xml", "--topology", "a2:512x8", "--json")["verdict"] == "ok"
    [predicted] = command("predict", "plan.xml", *call, "--json")["results"]
    assert predicted["time_us"] == pytest.approx(found["time_us"])


def test_tuning_with_no_budget_at_all_serves_every_size(command):
    found = command(
        "tune", "allreduce", "--topology", "950:256x8", "--budget", "0s", "-o", "all.json", "--json"
    )
    assert not found["complete"]
    assert (found["entries"][0]["min_bytes"], found["entries"][-1]["max_bytes"]) == (0, None)
    assert command("check", "all.json", "--json")["verdict"] == "ok"


def test_a_budget_that_cannot_be_kept_is_refused_with_the_estimate():
    """The CCU's Plans list every rank."""
    options = {"topology": "950:256x8", "size": "1G", "target": "ccu", "budget": 0.1}
    with pytest.raises(
        hcclang.UsageError, match=r"would take at least \d+ s; give a larger budget"
    ):
        hcclang.synthesize("allgather", **options)
    with pytest.raises(
        hcclang.UsageError, match=r"would take at least \d+ s; give a larger budget"
    ):
        hcclang.tune("allgather", **options)
