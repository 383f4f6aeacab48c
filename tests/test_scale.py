"""The verbs on large clusters, where ranks that are alike are compiled, proved and timed once."""

import re
import resource
import subprocess
import sys

import pytest

import hcclang
from conftest import needs_linux
from hcclang import HCCLANG, AllGather, UsageError, algorithms, chunkInit

COLLECTIVES = ["allreduce", "allgather", "reducescatter"]


def limited(line, mebibytes, folder):
    return subprocess.run(
        [sys.executable, "-m", "hcclang", *line.split()],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (mebibytes << 20,) * 2),
    )


def test_the_most_ranks_are_proved_and_every_ranks_transfers_count():
    report = hcclang.check("allgather/ring", ranks=16_384)
    assert (report.verdict, report.transfers) == ("ok", 16_384**2)
    # In place, a step of NHR is one transfer.
    report = hcclang.check("allreduce/nhr", ranks=16_384, in_place=True)
    assert (report.verdict, report.transfers) == ("ok", 16_384 * 2 * 14)


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("cluster", ["950:17x8", "a2:17x8", "a3:3x3x16"])
def test_the_symmetric_plans_compute_the_right_numbers(cluster, in_place):
    for collective in COLLECTIVES:
        run = hcclang.simulate(
            f"{collective}/hccl", topology=cluster, target="aicpu", count=3, in_place=in_place
        )
        assert run.verdict == "ok", run


@pytest.mark.parametrize("family", ["ring", "sequence"])
def test_a_time_is_that_of_the_same_algorithm_written_for_every_rank(family):
    """A pattern inside a program is always plain."""
    cluster = hcclang.Topology.load("950:17x8")
    with HCCLANG("plain", AllGather(136, in_place=True)) as plain:
        outputs = [chunkInit(rank, "output") for rank in range(136)]
        algorithms.all_gather(outputs, family, topology=cluster)
    sources = [plain, f"allgather/{family}"]
    times = hcclang.predict(sources, topology=cluster, size="1G", in_place=True).results
    assert times[0].time_us == pytest.approx(times[1].time_us, rel=0.02)


def test_a_ring_takes_what_its_steps_add_up_to():
    """On the ideal engine, each further rank adds one step with the same block."""
    times = []
    for ranks in [64, 128, 4096]:
        found = hcclang.predict(
            "allgather/ring", topology=f"950:{ranks}x1", size=ranks << 20, target="generic"
        )
        times.append(found.results[0].time_us)
    assert times[2] == pytest.approx(times[0] + (times[1] - times[0]) / 64 * 4032, rel=1e-3)


def test_a_long_critical_path_is_listed_by_its_ends():
    (found,) = hcclang.predict("allreduce/ring", topology="950:256x8", size="1G").results
    assert len(found.critical_path) == 10_000 < found.critical_steps
    assert found.critical_path[-1]["end_us"] == pytest.approx(found.time_us)


def test_hccl_is_modelled_on_a_large_cluster():
    for collective in [*COLLECTIVES, "all2all"]:
        (found,) = hcclang.predict(f"{collective}/hccl", topology="950:128x8", size="1G").results
        assert found.hccl_basis == "modelled"
        assert found.time_us > found.bound_us


def test_a_slow_link_and_a_failed_one_are_felt():
    def time(**conditions):
        cluster = hcclang.Topology.load("950:32x8", **conditions)
        return hcclang.predict("allreduce/sequence", topology=cluster, size="1G").results[0].time_us

    usual = time()
    assert time(slow="77@1=10%") > 1.5 * usual
    assert time(down="8-9") > usual


def test_a_detour_that_keeps_ranks_alike_is_named():
    def warnings(cluster):
        return "".join(hcclang.predict("allgather/ring", topology=cluster, size="1G").warnings)

    assert "joins ranks 0 and 1 on layer 2" in warnings("a3:4x16x16")
    assert not warnings("a2:128x8")


@needs_linux
@pytest.mark.parametrize(
    "line",
    [
        "check broadcast/nhr --ranks 4096",
        "check scatter/ring --ranks 8192",
        "check allreduce/ring --ranks 4096 --target ccu",
        "simulate allreduce/ring --ranks 4096 --count 1",
        "simulate allgather/ring --ranks 8 --size 256M",
    ],
)
def test_what_cannot_fit_is_refused_with_an_estimate(line, tmp_path):
    done = limited(line, 1024, tmp_path)
    assert done.returncode == 2, done.stderr
    estimate = re.search(r"needs at least ([\d.]+) GiB of memory.* ulimit has", done.stderr)
    assert estimate, done.stderr
    assert float(estimate[1]) > 1


def test_what_is_past_the_limit_is_refused_whatever_the_memory():
    with pytest.raises(UsageError, match=r"at least 268,419,072 operations and [\d.]+ GiB"):
        hcclang.check("allgatherv/ring", ranks=16_384)
