"""The vector cores in `predict`, `synthesize` and `tune`."""

import json

import pytest

import hcclang
from hcclang import UsageError, check, predict, simulate, synthesize, tune


@pytest.mark.parametrize(
    ("topology", "cause"),
    [
        ("a2:2x4", "only one mesh of an A2 server: .* rank 0 reaches rank 4 over ROCE"),
        ("a2:16", "only one mesh of an A2 server: .* rank 0 reaches rank 8 over PCIE"),
        ("a3:2x1x4", "only one super pod of an A3: .* rank 4 over ROCE"),
        ("950:2x1x4", "only the peers that have a UB_MEM link: .* rank 4 over ROCE"),
        ("910:4", "910:4 has no vector cores"),
    ],
)
def test_every_verb_refuses_a_cluster_beyond_the_reach_of_the_vector_cores(
    topology, cause, tmp_path
):
    given = {"topology": topology, "target": "aiv"}
    for verb in (
        lambda: check("allgather/mesh", **given),
        lambda: predict("allgather/mesh", size="1K", **given),
        lambda: synthesize("allgather", size="1K", **given),
        lambda: tune("allgather", size="1K", **given),
        lambda: tune("allgather", size="1K", topology=topology, target=["aiv", "ccu"]),
        lambda: hcclang.generate("allgather/mesh", output=tmp_path / "out", **given),
    ):
        with pytest.raises(UsageError, match=cause):
            verb()


def test_a_saved_plan_is_at_fault_where_its_peers_are_out_of_reach(write):
    found = synthesize("allgather", topology="a2:4", target="aiv", size="1K")
    saved = write("gather.xml", found.to_xml())
    assert check(saved, topology="a3:2x2")
    report = check(saved, topology="a2:2x2")
    assert not report
    assert "the vector cores do not reach" in report.text


@pytest.mark.parametrize(
    ("topology", "sizes", "kernel", "basis"),
    [
        ("a3:8", ["4M", "8M"], "AllGatherMeshAivSmallCountExecutor", "stand-in"),
        ("a2:2", ["1M", "1G"], "AllGatherMeshAivSmallCountExecutor", "stand-in"),
        ("950:4", ["16M", "32M"], "AivAllGatherSoleMesh", "modelled"),
    ],
)
def test_hccl_takes_its_kernel_up_to_its_limit_and_the_aicpu_above(topology, sizes, kernel, basis):
    compared = predict("allgather/hccl", topology=topology, size=sizes, target="aiv")
    small, large = compared.results
    assert (small.target, small.algorithm) == ("aiv", f"allgather/hccl ({kernel})")
    assert (large.target, large.hccl_basis) == ("aicpu", basis)
    [asked] = predict("allgather/hccl", topology=topology, size=sizes[1], target="aicpu").results
    assert large.time_us == asked.time_us
    assert "For the AIV it follows the source of HCCL's kernels" in compared.text


@pytest.mark.parametrize("topology", ["a2:4", "a3:4", "950:2x2"])
@pytest.mark.parametrize("collective", ["allreduce", "reducescatter", "all2all", "broadcast"])
def test_synthesis_is_no_slower_than_the_library_and_stays_above_the_bound(collective, topology):
    given = {"topology": topology, "target": "aiv", "size": "256K"}
    found = synthesize(collective, **given)
    library = [it for it in predict(collective, **given).results if it.hccl_basis is None]
    assert found.bound_us < found.time_us <= min(it.time_us for it in library)
    assert simulate(found.to_xml(), count=1003)


@pytest.mark.parametrize(("topology", "other"), [("a3:4", "aicpu"), ("950:4", "ccu")])
def test_one_bundle_takes_the_aiv_for_small_calls_and_another_engine_for_large_ones(
    topology, other, tmp_path
):
    path, given = tmp_path / "both.json", {"topology": topology, "size": ["2K", "1M", "1G"]}
    both = tune("allgather", output=path, target=f"{other},aiv", **given)
    assert (both.target, both.other_targets) == ("aiv", (other,))
    engines = [both.entries[it.entry].target for it in both.results]
    assert (engines[0], engines[-1]) == ("aiv", other)
    alone = [tune("allgather", target=target, **given).results for target in ("aiv", other)]
    for mixed, *others in zip(both.results, *alone, strict=True):
        assert mixed.bound_us < mixed.time_us <= 1.01 * min(it.time_us for it in others)
        assert mixed.time_us <= mixed.hccl_us

    assert {it["plan"]["target"] for it in json.loads(path.read_text())["entries"]} == {*engines}
    assert check(path, topology=topology)
    assert simulate(path, count=1000)
    timed = predict(path, **given).results
    assert [it.target for it in timed] == engines
    assert [it.time_us for it in timed] == [it.time_us for it in both.results]


def test_a_saved_source_competes_on_both_engines(write):
    found = synthesize("allgather", topology="a2:2", target="aiv", size="1K")
    saved, given = write("own.xml", found.to_xml()), {"topology": "a2:2", "size": ["1K", "1G"]}
    times = [
        [it.sources_us[str(saved)] for it in tune("allgather", saved, target=it, **given).results]
        for it in ("aiv,aicpu", "aiv", "aicpu")
    ]
    assert times[0] == pytest.approx([*map(min, *times[1:])])


@pytest.mark.parametrize("targets", ["aicpu,ccu", "aiv,cpu", "aiv,aicpu,ccu"])
def test_other_lists_of_targets_are_refused(targets):
    with pytest.raises(UsageError, match="give one target, aiv,aicpu or aiv,ccu"):
        tune("allgather", topology="950:2", target=targets)


def test_calibration_finds_the_figures_of_the_vector_cores(write, tmp_path):
    hidden, sizes = "a3:4,aiv_launch=6,aiv_clos=18", [1 << power for power in range(10, 22)]
    log = ""
    for program, collective in [("all_gather", "allgather"), ("all_reduce", "allreduce")]:
        log += f"mpirun -n 4 ./{program}_test -a aiv\n"
        log += "data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:\n"
        for it in predict(f"{collective}/hccl", topology=hidden, size=sizes, target="aiv").results:
            log += f"{it.size} | {it.time_us:.2f} | {it.algbw_gbps:.5f} | success\n"
    mine = tmp_path / "mine.json"
    hcclang.calibrate(write("aiv.log", log), mine, topology="a3:4", target="aiv")
    for size in ("4K", "1M"):
        fitted, truth, preset = (
            predict("reducescatter/hccl", topology=it, size=size, target="aiv").results[0].time_us
            for it in (mine, hidden, "a3:4")
        )
        assert fitted == pytest.approx(truth, rel=0.05)
        assert preset < 0.8 * truth


def test_a_warning_says_when_hccl_gains_by_leaving_the_vector_cores():
    given = {"topology": "950:4", "target": "aiv"}
    [warning] = tune("allgather", size=["4K", "1G"], **given).warnings
    assert "at 1 GiB on 950:4, HCCL falls back to the AICPU and is faster" in warning
    assert tune("allgather", size="4K", **given).warnings == ()


@pytest.mark.parametrize("topology", ["a2:4", "a3:4", "950:4"])
@pytest.mark.parametrize("collective", ["allreduce", "reducescatter", "allgather", "all2all"])
def test_tuned_kernels_are_no_slower_than_hccls(collective, topology):
    tuned = tune(collective, topology=topology, target="aiv", size=["2K", "64K", "1M"])
    assert [it.size for it in tuned.results if it.time_us > it.hccl_us * 1.001] == []
