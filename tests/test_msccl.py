"""Other people's MSCCL files get their known verdicts."""

import json

import pytest

import hcclang


def test_every_file_gets_its_verdict_and_the_right_ones_simulate(corpus):
    verdicts = json.loads((corpus / "verdicts.json").read_text())
    assert set(verdicts) == {path.name for path in corpus.glob("*.xml")}
    for name, known in verdicts.items():
        report = hcclang.check(corpus / name)
        assert report.verdict == known["verdict"], f"{name}: {report}"
        for dtype, op in [("fp32", "sum"), ("bf16", "sum"), ("int8", "prod"), ("uint64", "max")]:
            assert hcclang.simulate(corpus / name, dtype=dtype, op=op).verdict == report.verdict
        if report.verdict != "malformed":
            saved = hcclang.toJSON(corpus / name, check=False)
            assert hcclang.check(saved).verdict == report.verdict


def test_a_race_names_both_steps(corpus, command):
    shown = command("check", corpus / "bad-nop-removed.xml", status=1)
    assert "bad-nop-removed.xml:4" in shown
    assert "rank 0, tb 0 step 0 (r)" in shown
    assert "rank 0, tb 3 step 0 (s)" in shown


def test_a_file_that_is_both_in_and_out_of_place(corpus, tmp_path):
    path = corpus / "rccl-allreduce-ring-16n-chan0.xml"
    assert "and in place too" in str(hcclang.check(path))
    for in_place in (False, True):
        hcclang.compile(path, tmp_path / "plan.xml", in_place=in_place)
        assert ('in-place="true"' in (tmp_path / "plan.xml").read_text()) == in_place
    with pytest.raises(hcclang.UsageError, match="use 32 instead of 17"):
        hcclang.simulate(path, count=17)


def test_nothing_is_claimed_of_results_that_are_not_judged(corpus):
    text = (corpus / "allgather-ring-4n.xml").read_text().replace('"allgather"', '"custom"')
    report = hcclang.check(text)
    assert (report.verdict, report.same_bits, report.rank_order) == ("unproved", False, False)


def test_an_operator_is_not_told_of_another_runtimes_limits(corpus, tmp_path):
    path = corpus / "allgather-ring-4n.xml"
    assert "RCCL" in str(hcclang.check(path).warnings)
    assert hcclang.generate(path, tmp_path).warnings == ()
