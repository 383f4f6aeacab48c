"""Generated operators on each chip and kind of link, and from the Plans of an earlier release."""

import itertools
import random

import generated
import pytest
from emulating import shared_cache
from generated import FORMS, awkward_calls, library_name, random_program

import hcclang
from conftest import ROOT, needs_linux
from hcclang import (
    HCCLANG,
    UsageError,
    bundle,
    chunkCopy,
    chunkInit,
    chunkSlice,
    emulate,
    generate,
)

pytestmark = needs_linux
toolkit, run, operator = generated.toolkit, generated.run, generated.operator
RELEASED = ROOT / "tests/operators/released"


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with shared_cache(tmp_path_factory):
        yield


def assert_served(result):
    assert (result.verdict, result.unproved, result.warnings) == ("ok", (), ()), result
    assert result.results[0].engine == "aicpu"


def test_every_collective_crosses_roce(operator, tmp_path):
    rng, sources, calls = random.Random(0), [], []
    for form in FORMS:
        if form == "AlltoAllV":
            source, options = "all2allv/pairwise", {}
        elif form.endswith("V"):
            source, options = f"{library_name(form)}/ring", {"root": 0}
        else:
            source, options = random_program(rng, form, 3)
        sources.append(source)
        calls += awkward_calls(rng, form, 3, **options)
    bundle(sources, tmp_path / "all.json", target="aicpu", topology="a2:2+1")
    rng.shuffle(calls)
    operator(tmp_path / "all.json")(calls, topology="a2:2+1")


def test_one_library_is_proved_on_each_chip(tmp_path, monkeypatch):
    clusters = ["a2:4", "a2:2x2", "a3:3+2", "a3:2x1x3", "950:2x3"]
    sizes = {0: "allreduce/mesh", "64K": "allreduce/ring", "1M": "allreduce/nhr"}
    bundle(sizes, tmp_path / "b.json", target="aicpu", topology=clusters)
    generate(tmp_path / "b.json", tmp_path / "op")
    for cluster in clusters:
        assert_served(emulate(tmp_path / "op", topology=cluster, size="4K,100K,1M"))
    for name in ("HCCL_RDMA_QPS_PER_CONNECTION", "HCCL_RDMA_QP_PORT_CONFIG_PATH"):
        with monkeypatch.context() as patch:
            patch.setenv(name, "2")
            assert (
                "queue pairs" in emulate(tmp_path / "op", topology="a2:2x2", size="1M").warnings[0]
            )
            assert_served(emulate(tmp_path / "op", topology="a2:4", size="1M"))


def one_way_on_the_second_layer():
    with HCCLANG("lopsided", hcclang.Broadcast(3)) as program:
        halves = chunkSlice(chunkInit(0, "input"), 2)
        for layer, half in enumerate(chunkSlice(chunkInit(1, "output"), 2)):
            chunkCopy(halves[layer], half, layer=layer, by="src")
        for rank in (0, 2):
            chunkCopy(chunkInit(0, "input"), chunkInit(rank, "output"))
    return program


def test_both_ends_acquire_a_channel_that_only_one_posts_to(tmp_path):
    generate(one_way_on_the_second_layer(), tmp_path, topology="950:2+1")
    assert_served(emulate(tmp_path))
    for cluster, reason in [
        ("950:3x1", "for other servers"),
        ("950:1+2", "for other servers"),
        ("a3:2+1", "this chip has one"),
    ]:
        assert reason in emulate(tmp_path, topology=cluster, size="1M").warnings[0]


def test_uneven_servers_whose_order_no_rank_knows_get_a_warning(tmp_path):
    def warns(name, topology):
        warnings = generate(name, tmp_path, topology=topology, target="ccu").warnings
        return any("in another order" in text for text in warnings)

    assert warns("allgather/mesh", "950:2+1+1")
    assert not warns("allgather/mesh", "950:3x2")
    assert not warns("allgather/mesh", "950:3+1")


def test_a_call_that_goes_to_hccl_gets_no_predicted_time(tmp_path):
    with pytest.raises(UsageError, match="leaves reductions of int64 to HCCL"):
        generate("allreduce/mesh", tmp_path, topology="a2:4", size="1M", dtype="int64")


def test_a_round_of_more_tasks_than_a_thread_holds_goes_in_phases(tmp_path):
    pieces = 1100
    with HCCLANG("fine", hcclang.Broadcast(3)) as program:
        parts = [chunkSlice(chunkInit(rank, "output"), pieces) for rank in range(3)]
        chunkCopy(chunkInit(0, "input"), chunkInit(0, "output"))
        for nth in range(pieces):
            for rank in (1, 2):
                chunkCopy(parts[rank - 1][nth], parts[rank][nth])
            hcclang.submit()
    generate(program, tmp_path, topology="950:3")
    result = emulate(tmp_path, count=32 * pieces)
    assert_served(result)
    assert result.results[0].transfers > 2 * pieces


def test_relayed_counts_reach_the_kernel(operator):
    call = operator("all2allv/mesh2d", topology="mesh2d:2x3")
    call([*awkward_calls(random.Random(1), "AlltoAllVC", 6)], topology="mesh2d:2x3")


@pytest.mark.parametrize(
    ("topology", "cause"), [("910:8", "no AICPU channels"), ("a2:16", "no path|no AICPU channel")]
)
def test_what_a_chip_cannot_do_is_refused(topology, cause, tmp_path):
    with pytest.raises((UsageError, hcclang.CheckError), match=cause):
        generate("allreduce/mesh", tmp_path / "op", topology=topology)
    assert not (tmp_path / "op").exists()


def test_the_version_of_cann_decides_what_fits_a_ccu(tmp_path):
    options = {"topology": "950:8x8", "target": "ccu"}
    warnings = generate("allreduce/ring", tmp_path, **options).warnings
    assert any("say so with --cann 9.2" in text for text in warnings)
    quiet = generate("allreduce/ring", tmp_path, cann="9.2", **options).warnings
    assert len(quiet) == len(warnings) - 1
    for cann, cause in [("9.1", "each branch takes a Variable"), ("9", "give 9.1 or 9.2")]:
        with pytest.raises(UsageError, match=cause):
            generate("allreduce/ring", tmp_path, cann=cann, **options)


def test_a_plan_for_large_calls_fits_cann_9_1_without_its_guards(tmp_path, monkeypatch):
    pieces = 80
    with HCCLANG("fine", hcclang.AllGather(4)) as program:
        for nth, src, dst in itertools.product(range(pieces), range(4), range(4)):
            block = chunkSlice(chunkInit(dst, "output"), 4)[src]
            piece = chunkSlice(chunkInit(src, "input"), pieces)[nth]
            if dst != src:
                chunkCopy(piece, chunkSlice(block, pieces)[nth], lane=0)
            elif nth == 0:
                chunkCopy(chunkInit(src, "input"), block)
    options = {"target": "ccu", "topology": "950:4"}
    with pytest.raises(UsageError, match="only calls from 64 KiB"):
        generate(program, tmp_path / "op", cann="9.1", **options)
    bundle({0: "allgather/mesh", "64K": program}, tmp_path / "b.json", **options)
    generate(tmp_path / "b.json", tmp_path / "op", cann="9.1")
    monkeypatch.setenv("HCCL_BUFFSIZE", "1")
    result = emulate(tmp_path / "op", size="1K,65552,9M", cann="9.1")
    assert (result.verdict, result.warnings, result.numbers_checked) == ("ok", (), True), result


@pytest.mark.parametrize("name", ["plan-v1.xml", "bundle-v1.json"])
def test_a_released_file_is_proved_as_it_was_and_compiled_anew(name, tmp_path):
    saved = RELEASED / name
    assert hcclang.check(saved, topology="a2:2+1").verdict == "ok"
    assert hcclang.simulate(saved).verdict == "ok"
    made = generate(saved, tmp_path, topology="a2:2+1")
    assert made.compiled_anew
    [time] = [one.time_us for one in made.predicted if one.size == 8 << 20]
    assert f"8 MiB in {time:,.1f} us on aicpu" in made.text
    result = emulate(tmp_path, size="8M")
    assert_served(result)
    assert result.time_us == pytest.approx(time, rel=0.02)


def test_a_saved_plan_is_compiled_anew_only_for_a_cluster_that_it_does_not_suit(tmp_path):
    saved = tmp_path / "plan.json"
    hcclang.compile("allreduce/ring", saved, ranks=4, target="aicpu")
    damaged = hcclang.Topology.load("950:2x2", down="0-1")
    for cluster, is_anew in [("950:2x2", False), ("a2:2x2", True), (damaged, True)]:
        made = generate(saved, tmp_path / "op", topology=cluster)
        assert (bool(made.compiled_anew), bool(made.predicted)) == (is_anew, is_anew)
