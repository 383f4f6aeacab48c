"""The counts of an MoE layer, and the V variants that are chosen for them."""

import json

import numpy as np
import pytest

from hcclang import Topology, UsageError, counts, predict, simulate, synthesize, tune

LAYER = {"tokens": 1024, "experts": 64, "top_k": 4, "hidden": 4096}


def time(source, topology, lengths, **options):
    return predict(source, topology=topology, counts=lengths, **options).results[0].time_us


@pytest.mark.parametrize(("ranks", "skew"), [(16, 1), (16, 4), (12, 2.5), (4, 4), (80, 3)])
def test_counts_have_the_tokens_and_the_skew(ranks, skew):
    drawn = counts(ranks=ranks, skew=skew, samples=3, **LAYER)
    tokens = np.array(drawn.samples) / 4096
    assert tokens.shape == (3, ranks, ranks) and (tokens.sum(axis=2) == 1024 * 4).all()
    assert tokens.max() <= 1024 * -(-64 // ranks)
    received = tokens.sum(axis=1)
    assert received.max(axis=1) / 4096 == pytest.approx(drawn.skews)
    assert drawn.skews == pytest.approx([skew] * 3, rel=0.05)
    assert (received[range(3), drawn.hottest] == received.max(axis=1)).all()


def test_a_seed_decides_the_hot_ranks_unless_they_are_given():
    def draw(**options):
        return counts(ranks=16, skew=3, samples=4, **LAYER | options)

    assert draw() == draw() != draw(seed=1) and len({*draw().hottest}) > 1
    assert draw(hot=[5]).hottest == (5,) * 4
    assert (np.array(draw(combine=True).samples) == np.array(draw().samples).swapaxes(1, 2)).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"top_k": 65}, "only 64 experts"),
        ({"skew": 0.5}, "1 or more"),
        ({"skew": float("nan")}, "1 or more"),
        ({"skew": 5, "top_k": 16}, "at most 4.00 times"),
        ({"hot": [16]}, "hot=16"),
        ({"experts": 0}, "experts must be 1 or more"),
        ({"tokens": 10**12}, "limit"),
        ({"hidden": 2**62}, "64 bits"),
    ],
)
def test_impossible_layers_are_refused(options, cause):
    with pytest.raises(UsageError, match=cause):
        counts(ranks=16, **LAYER | options)


@pytest.mark.parametrize("family", ["rail", "rail-combine"])
@pytest.mark.parametrize("topology", ["a2:3x4", "a2:4+2+1", "a3:2x4", "a3:2x2x2", "950:4"])
def test_rails_move_every_block(family, topology):
    for target in ("generic", "aicpu"):
        assert simulate(f"all2allv/{family}", topology=topology, target=target).verdict == "ok"


@pytest.mark.parametrize(("family", "end"), [("rail", "from"), ("rail-combine", "to")])
def test_a_hot_rank_s_data_crosses_on_all_rails_alike(family, end):
    lengths = np.zeros((8, 8), int)
    lengths[:, 1] = 1000
    lengths = lengths if family == "rail" else lengths.T
    found = predict(f"all2allv/{family}", topology="a2:2x4", counts=lengths).results[0]
    loads = [it["bytes"] for it in found.links if it["layer"] == 1 and "rank" not in it[end]]
    assert sorted(loads) == [0] * 4 + [4000] * 4


@pytest.mark.parametrize("combine", [False, True])
@pytest.mark.parametrize("topology", ["a2:2x4", "a3:8"])
def test_relays_beat_the_mesh_wherever_the_hot_rank_is(topology, combine):
    def draw(hot):
        return counts(ranks=8, skew=3.5, hot=[hot], combine=combine, **LAYER)

    found = synthesize("all2allv", topology=topology, counts=draw(1))
    assert found.time_us == pytest.approx(time(found.to_xml(), topology, draw(1)))
    assert "HcclAlltoAllVC" in found.warnings[0] and simulate(found.to_xml()).verdict == "ok"
    for hot in (1, 6):
        direct = time("all2allv/mesh", topology, draw(hot))
        assert time(found.to_xml(), topology, draw(hot)) < 0.95 * direct


def test_one_long_block_takes_all_the_paths_of_a_mesh():
    """Three paths that share no link join two ranks of four."""
    lengths = np.full((4, 4), 10)
    lengths[0, 1] = 1 << 26
    call = {"topology": "a2:4", "counts": [lengths] * 4, "target": "generic"}
    one_link = (4 << 26) / 19.3e3
    assert synthesize("all2allv", **call).time_us < 0.4 * one_link


@pytest.mark.parametrize("kind", ["allgatherv", "reducescatterv"])
@pytest.mark.parametrize("target", ["generic", "aicpu"])
def test_a_long_block_is_spread_over_trees(kind, target):
    lengths = [1 << 18, 1 << 25, 0, 1 << 20]
    found = synthesize(kind, topology="a2:4", counts=lengths, target=target)
    assert found.time_us < 0.5 * time(f"{kind}/mesh", "a2:4", lengths, target=target)
    assert simulate(found.to_xml(), counts=[5, 70_001, 0, 999]).verdict == "ok"


def test_a_link_that_is_down_is_gone_round():
    cluster = Topology.load("a2:4", down="0-1")
    found = synthesize("all2allv", topology=cluster, counts=counts(ranks=4, skew=2, **LAYER))
    assert simulate(found.to_xml(), topology=cluster).verdict == "ok"


def test_samples_come_in_any_form_and_give_their_mean(tmp_path):
    path, named = tmp_path / "all.json", tmp_path / "named.json"
    drawn = counts(path, ranks=4, skew=2, samples=2, **LAYER)
    named.write_text("\ufeff" + json.dumps(drawn.details, indent=1), newline="\r\n")
    for nth, sample in enumerate(drawn.samples):
        np.savetxt(tmp_path / f"{nth}.csv", sample, "%d", ",")
    mixed = [tmp_path / "0.csv", {"counts": drawn.samples[1]}]
    forms = [drawn, path, named, np.array(drawn.samples), mixed]
    found = [synthesize("all2allv", topology="a2:2x2", counts=it, budget=0) for it in forms]
    assert len({tuple(sample.bytes for sample in it.samples) for it in found}) == 1
    times = [time(found[0].to_xml(), "a2:2x2", sample) for sample in drawn.samples]
    assert [it.time_us for it in found[0].samples] == pytest.approx(times)
    assert found[0].time_us == pytest.approx(np.mean(times))
    with pytest.raises(UsageError, match=r"all.json.*2 samples"):
        predict("all2allv/mesh", topology="a2:2x2", counts=path)


def test_tune_takes_a_size_from_each_kind_of_sample(tmp_path):
    path, layer = tmp_path / "tuned.json", {"ranks": 4, "skew": 3, "samples": 2} | LAYER
    decode, prefill = counts(**layer | {"tokens": 4, "hidden": 64}), counts(**layer)
    tuned = tune("all2allv", output=path, topology="a2:2x2", counts=[decode, prefill])
    assert (
        tuned.results[0].entry < tuned.results[1].entry and "HcclAlltoAllVC" in tuned.warnings[-1]
    )
    for result, drawn in zip(tuned.results, (decode, prefill), strict=True):
        times = [time(path, "a2:2x2", sample) for sample in drawn.samples]
        assert result.time_us == pytest.approx(np.mean(times)) and result.time_us <= result.hccl_us


@pytest.mark.parametrize(
    ("verb", "kind", "options", "cause"),
    [
        (synthesize, "all2all", {}, "counts are for the V variants"),
        (synthesize, "all2allv", {"size": "1M"}, "either --size or --counts"),
        (synthesize, "allgatherv", {"counts": [1, 2, 3]}, "takes 2 counts, not 3"),
        (tune, "all2allv", {"counts": [[[1, 2], [3, 4]]] * 65}, "1 to 64 samples"),
        (tune, "all2allv", {"measure": True}, "neither --measure"),
    ],
)
def test_bad_requests_are_named(verb, kind, options, cause):
    with pytest.raises(UsageError, match=cause):
        verb(kind, ranks=2, **{"counts": [[1, 2], [3, 4]]} | options)


@pytest.mark.parametrize("kind", ["all2allv", "allgatherv"])
@pytest.mark.parametrize("ranks", [1, 3])
def test_empty_calls_have_a_plan(kind, ranks):
    lengths = np.zeros((ranks, ranks) if kind == "all2allv" else ranks, int)
    assert simulate(synthesize(kind, ranks=ranks, counts=lengths).to_xml()).verdict == "ok"
    assert len(tune(kind, ranks=ranks, counts=lengths).entries) == 1
