"""A Communicator, a sample and `hcclang bench` under other people's launchers."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from jobs import ENDPOINT, RANK, SAMPLES, for_each_mpi, needs_samples, output
from namespaces import ADDRESSES, DEVICE, is_mpich

pytest_plugins = ["host_fixtures"]
pytestmark = needs_samples
BENCH = [sys.executable, "-m", "hcclang", "bench", "allreduce", "--size", "1K"]


def all_three_run(launch, members):
    """`launch` runs a command on every rank, and returns all that they print."""
    ranks = sum(map(len, members))
    said = [json.loads(line) for line in re.findall(r"\{.*?\}", launch([*RANK, "hello"]))]
    assert sorted(one["rank"] for one in said) == [*range(ranks)]
    assert all(one["hosts"] == members for one in said)
    assert launch([SAMPLES / "basic_ring_demo"]).count("| PASS") == ranks
    where = "this host" if len(members) == 1 else "2 hosts"
    assert launch(BENCH).count(f"ok: 'allreduce', measured on {ranks} processes of {where}") == 1


@for_each_mpi
def test_mpirun_on_one_host(mpi, hosts, start):
    options = ["-hosts", "127.0.0.1", "-localhost", "127.0.0.1"]
    options = options if is_mpich(mpi) else ["--allow-run-as-root", "--oversubscribe"]
    mpirun = hosts.on(0, mpi / "bin" / "mpiexec", *options, "-n", "3")
    all_three_run(lambda line: output(start([*mpirun, *line])), [[0, 1, 2]])


@for_each_mpi
def test_mpirun_on_two_hosts(mpi, hosts, start, tmp_path):
    mpirun = hosts.mpirun(mpi, tmp_path, 2)
    told = [*mpirun, "env", f"HCCLANG_ENDPOINT={ENDPOINT}"]
    all_three_run(lambda line: output(start([*told, *line])), [[0, 1], [2, 3]])
    assert "set HCCLANG_ENDPOINT" in output(start([*mpirun, *RANK, "hello"]), status=1)


def torchrun(hosts, start, line):
    pytest.importorskip("torch", reason="needs PyTorch: pip install 'hcclang[torch]'")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes", "2", "--no-python"]
    launcher += ["--master-addr", ADDRESSES[0], "--nproc-per-node", "1"]
    nodes = [
        start(
            hosts.on(host, *launcher, "--node-rank", host, "--local-addr", address, *line),
            GLOO_SOCKET_IFNAME=DEVICE,
        )
        for host, address in enumerate(ADDRESSES)
    ]
    return "".join(map(output, nodes))


def test_torchrun_on_two_hosts(hosts, start):
    all_three_run(lambda line: torchrun(hosts, start, line), [[0], [1]])


def test_training_on_two_hosts_gives_gloos_losses(hosts, start, examples):
    def train(*options):
        said = torchrun(hosts, start, [sys.executable, examples / "train_ddp.py", *options])
        losses, names = zip(*re.findall(r"loss (\S+) by (.*)", said), strict=True)
        return losses, {*names}

    losses, _ = train("--backend", "gloo")
    assert train() == (losses, {"allreduce/by-host"})
    assert train("--algorithm", examples / "allreduce_ring.py") == (losses, {"ring"})


def test_a_master_that_takes_itself_for_loopback_is_told_so(hosts, start):
    pytest.importorskip("torch", reason="needs PyTorch: pip install 'hcclang[torch]'")
    code = "import hcclang.torch, torch; torch.distributed.init_process_group('hcclang')"
    job = {"WORLD_SIZE": "2", "MASTER_PORT": "29500"}
    ranks = [
        start(hosts.on(r, sys.executable, "-c", code), RANK=str(r), MASTER_ADDR=master, **job)
        for r, master in enumerate(["127.0.1.1", ADDRESSES[0]])
    ]
    assert "set HCCLANG_ADDRESS" in output(ranks[1], status=1)


def test_the_variables_of_srun(hosts, start):
    step = {"SLURM_JOB_ID": "41", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "3"}
    step |= {"SLURM_STEP_NUM_NODES": "2", "SLURM_STEP_NODELIST": "10.77.0.[1-2]"}

    def srun(line):
        places = enumerate([0, 1, 0])
        tasks = [start(hosts.on(at, *line), **step, SLURM_PROCID=str(r)) for r, at in places]
        return "".join(map(output, tasks))

    all_three_run(srun, [[0, 2], [1]])


@pytest.mark.skipif(not shutil.which("slurmd"), reason="needs slurmd, slurmctld and srun")
def test_srun_on_two_hosts(hosts, start, tmp_path):
    places = {"StateSaveLocation": "state", "SlurmdSpoolDir": "spool-%n"}
    places |= {"SlurmctldPidFile": "pid", "SlurmdPidFile": "pid-%n"}
    settings = tmp_path / "slurm.conf"
    settings.write_text(
        Path(__file__).with_name("slurm.conf").read_text()
        + "".join(f"{key}={tmp_path / name}\n" for key, name in places.items())
    )
    # The other plugin would need systemd. Neither is used.
    (tmp_path / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    slurm = {"SLURM_CONF": str(settings)}
    start(hosts.on(0, "slurmctld", "-D"), **slurm)
    for host, address in enumerate(ADDRESSES):
        start(hosts.on(host, "slurmd", "-D", "-N", address), **slurm)

    def srun(*options):
        return lambda line: output(start(hosts.on(0, "srun", *options, *line), **slurm))

    all_three_run(srun("-N", "2", "-n", "4", "--distribution", "cyclic"), [[0, 2], [1, 3]])
    all_three_run(srun("-N", "1", "-n", "2"), [[0, 1]])
