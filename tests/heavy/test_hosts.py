"""Jobs on two network namespaces, in the one-rank form."""

import json
import re
import subprocess
import sys
import time

import pytest
from jobs import ENDPOINT, RANK, SAMPLES, for_each_mpi, needs_samples, output
from namespaces import ADDRESSES

import hcclang
from conftest import ROOT

pytest_plugins = ["host_fixtures"]
TIMEOUT = 8


@pytest.fixture
def job(hosts, start):
    """Starts a rank on each of the hosts that `places` lists."""

    def job(places, line, **variables):
        return [
            start(hosts.on(host, *line(rank, len(places))), **variables)
            for rank, host in enumerate(places)
        ]

    job.hosts, job.start = hosts, start
    return job


def task(name):
    return lambda rank, ranks: [*RANK, name, ENDPOINT, rank, ranks]


def answers(ranks):
    return [json.loads(output(rank)) for rank in ranks]


def running(job, folder, count):
    ranks = job([0, 0, 1, 1], task("until_lost"), COUNT=str(count), TIMEOUT=str(TIMEOUT))
    end = time.monotonic() + 60
    while len([*folder.glob("running-*")]) < 4:
        assert time.monotonic() < end
        assert all(rank.poll() is None for rank in ranks)
        time.sleep(0.02)
    return ranks


@needs_samples
@pytest.mark.parametrize(("places", "strict"), [([0, 1], ""), ([0, 1, 1], ""), ([0, 0, 1], "1")])
def test_every_sample(job, places, strict):
    for run in (ROOT / "samples" / "runs.txt").read_text().splitlines():
        name, *rest = run.split()
        ranks = job(
            places,
            lambda rank, ranks: [SAMPLES / name, ENDPOINT, ranks, rank, 0, *rest],  # noqa: B023
            HCCLANG_STRICT=strict,
        )
        said = "".join(output(rank) for rank in ranks)
        assert "| PASS" in said, run
        assert "UCX" not in said, said


@needs_samples
def test_a_sample_notices_a_lost_byte(job):
    program = SAMPLES / "hcomm_single_batch"
    fault = {"HCCLANG_STRICT": "1", "HCCLANG_INJECT": "lose-byte"}
    ranks = job([0, 1], lambda r, n: [program, ENDPOINT, n, r, 0], **fault)
    assert "FAIL" in output(ranks[1], status=2)


@pytest.mark.parametrize("places", [[0, 1], [0, 0, 1, 1], [0, 1, 0]], ids=str)
def test_the_library_gives_exact_results(job, places):
    said = answers(job(places, task("library")))
    members = [[rank for rank, at in enumerate(places) if at == host] for host in (0, 1)]
    assert [one["hosts"] for one in said] == [members] * len(places)
    assert {"allreduce/ring", "allgather/nhr", "all2all/mesh"} <= {*said[0]["ran"]}
    if places == [0, 0, 1, 1]:
        for name in said[0]["refused"]:
            with pytest.raises(hcclang.UsageError):
                hcclang.check(name, topology="950:2x2")


def test_the_default_and_a_program_know_the_hosts(job, examples):
    said = answers(job([0, 0, 1, 1], task("hello")))
    assert {one["algorithm"] for one in said} == {"allreduce/by-host-in-parts"}
    program = str(examples / "allreduce_two_level.py")
    said = answers(job([0, 0, 1, 1], task("own_program"), PROGRAM=program))
    assert {one["algorithm"] for one in said} == {"two-level"}


@pytest.mark.parametrize("places", [[0, 1, 1], [0, 0, 1, 1]], ids=str)
def test_short_jobs_end_without_a_word_from_ucx(job, places):
    said = answers(job(places, task("short_jobs")))
    assert [one["rank"] for one in said] == [*range(len(places))]


@needs_samples
@for_each_mpi
def test_two_releases_of_ucx_are_named(job, mpi):
    if not (mpi / "lib" / "libucp.so.0").exists():
        pytest.skip("this MPI brings no UCX")
    ranks = [
        job.start(job.hosts.on(r, SAMPLES / "basic_ring_demo", ENDPOINT, 2, r, 0), **variables)
        for r, variables in enumerate([{}, {"LD_LIBRARY_PATH": str(mpi / "lib")}])
    ]
    said = "".join(rank.communicate(timeout=120)[0] for rank in ranks)
    assert said.count("| PASS") == 2 or re.search(r"has UCX 1\.\d+.* which has 1\.\d+", said), said


def test_bench(job):
    line = [sys.executable, "-m", "hcclang", "bench", "allreduce/ring", "--size", "8,1M", "--json"]
    ranks = job([0, 1, 1], lambda r, n: [*line, "--endpoint", ENDPOINT, "--rank", r, "--ranks", n])
    first, *others = map(output, ranks)
    assert others == ["", ""]
    found = json.loads(first)
    assert (found["verdict"], found["ranks"], found["hosts"]) == ("ok", 3, 2)


@pytest.mark.parametrize("count", [2, 2_000_000])
@pytest.mark.parametrize("victims", [[0], [3], [2, 3]], ids=str)
def test_killed_ranks_are_named_on_every_survivor(job, tmp_path, count, victims):
    ranks = running(job, tmp_path, count)
    for victim in victims:
        ranks[victim].kill()
    for said in answers(rank for nth, rank in enumerate(ranks) if nth not in victims):
        assert said["lost"] == victims, said
        assert said["waited"] < TIMEOUT


@pytest.mark.parametrize("count", [2, 2_000_000])
def test_a_downed_link_names_the_other_hosts_ranks(job, tmp_path, count):
    ranks = running(job, tmp_path, count)
    job.hosts.set_link(1, "down")
    said = answers(ranks)
    assert [one["lost"] for one in said] == [[2, 3], [2, 3], [0, 1], [0, 1]], said
    assert all("cannot be reached" in one["error"] and one["waited"] < TIMEOUT for one in said)


def test_a_job_outlasts_a_short_break_in_the_link(job, tmp_path):
    ranks = running(job, tmp_path, 1000)
    job.hosts.set_link(1, "down")
    time.sleep(0.5)
    job.hosts.set_link(1, "up")
    time.sleep(TIMEOUT)
    assert [rank.poll() for rank in ranks] == [None] * 4


def test_ranks_listen_only_on_the_address_given(job, tmp_path):
    spare = ["ip link add spare type veth", "ip address add 10.78.0.1/24 dev spare"]
    for line in [*spare, "ip link set spare up", "ip link set veth0 up"]:
        subprocess.run(job.hosts.on(0, *line.split()), check=True, timeout=30)
    running(job, tmp_path, 2)
    for host, address in enumerate(ADDRESSES):
        table = subprocess.check_output(job.hosts.on(host, "ss", "-Hltun"), text=True, timeout=30)
        assert {row.split()[4].rpartition(":")[0] for row in table.splitlines()} == {address}


def test_a_rank_of_another_job_is_refused_and_does_no_harm(job):
    def rank(number, name):
        return job.start(job.hosts.on(number, *task("hello")(number, 2)), HCCLANG_JOB=name)

    first = rank(0, "ours")
    assert 'is of job "ours", but rank 1 of job "theirs"' in output(rank(1, "theirs"), status=1)
    assert [one["rank"] for one in answers([first, rank(1, "ours")])] == [0, 1]


def test_without_ucx_one_host_works_and_two_say_what_to_install(job, tmp_path):
    missing = {"HCCLANG_UCX": str(tmp_path / "libucp.so.0")}
    assert answers(job([0, 0], task("hello"), **missing))[1]["hosts"] == [[0, 1]]
    for rank in job([0, 1], task("hello"), **missing):
        assert "libucx0" in output(rank, status=1)
