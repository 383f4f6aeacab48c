"""Generated operators in a job that has HCCL too: preloaded, behind the shim, and in a graph."""

import os
import re
import subprocess
import tarfile

import generated
import pytest
from emulating import shared_cache

from conftest import ROOT, needs_linux
from hcclang import bundle, emulate, generate

pytestmark = needs_linux
toolkit = generated.toolkit
LIBRARY = "libhcclang_collectives.so"


def shell(script, toolkit, folder, status=0, **variables):
    variables = {"HCCLANG_TOPOLOGY": "950:2x2", "HCCLANG_TIMEOUT": "30"} | variables
    line = ["bash", "-c", f'source "$0/set_env.sh"; {script}', toolkit]
    done = subprocess.run(
        line, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def folder(tmp_path_factory, toolkit):
    """Has the job in both forms, and a built operator for each engine."""
    folder = tmp_path_factory.mktemp("beside")
    for target in ("aicpu", "ccu"):
        sources = ["allreduce/sequence", "all2all/mesh"]
        bundle(sources, folder / f"{target}.json", target=target, topology="950:2x2")
        generate(folder / f"{target}.json", folder / target)
        shell(f"bash {target}/build.sh", toolkit, folder)
    generate("allreduce/mesh", folder / "aiv", target="aiv", topology="950:4")
    shell("bash aiv/build.sh", toolkit, folder)
    source = ROOT / "tests/operators/beside/job.cc"
    build = f'g++ -pthread "{source}" -I"$0/include" -I"$0/include/hcomm" -L"$0/lib64"'
    links = "-Wl,--no-as-needed -lhcomm -ldl"
    shell(f"{build} -lhccl {links} -o linked", toolkit, folder)
    shell(f"{build} -DBY_DLOPEN {links} -o opening", toolkit, folder)
    with shared_cache(tmp_path_factory):
        yield folder


def servers(folder, settings, job, topology="950:2x2"):
    """The function and the library of each call, from the job's recording."""
    result = emulate(
        command=["sh", "-c", f'cd "$0"; {settings} ./{job}', folder], topology=topology
    )
    is_custom = any(call.library for call in result.served)
    assert result.verdict == ("ok" if is_custom else "unproved"), result
    return [(call.function, call.library) for call in result.served]


@pytest.mark.parametrize("target", ["aicpu", "ccu"])
def test_a_preloaded_operator_leaves_the_other_calls_to_hccl(folder, target):
    preload = f"LD_PRELOAD={target}/build/lib64/{LIBRARY}"
    assert servers(folder, preload, "linked 4 gather sum int64 exchange sum") == [
        ("HcclAllGather", None),
        ("HcclAllReduce", LIBRARY),
        ("HcclAllReduce", None),
        ("HcclAlltoAll", LIBRARY),
        ("HcclAllReduce", LIBRARY),
    ]
    for job, topology in [("linked 3 sum", "950:2x2"), ("linked 4 sum", "950:4")]:
        assert servers(folder, preload, job, topology) == [("HcclAllReduce", None)]


@pytest.mark.parametrize("preload", ["", f"LD_PRELOAD=aicpu/build/lib64/{LIBRARY}"])
@pytest.mark.parametrize("job", ["opening", "linked"])
def test_the_shim_serves_a_job_that_opens_hccl_by_name(folder, job, preload):
    settings = f"LD_LIBRARY_PATH=aicpu/build/shim:$LD_LIBRARY_PATH {preload}"
    assert servers(folder, settings, f"{job} 4 exchange int64 gather sum") == [
        ("HcclAlltoAll", LIBRARY),
        ("HcclAllReduce", None),
        ("HcclAllGather", None),
        ("HcclAllReduce", LIBRARY),
    ]


def test_a_preloaded_library_of_the_same_name_does_not_displace_the_shims(folder):
    settings = (
        f"LD_LIBRARY_PATH=aicpu/build/shim:$LD_LIBRARY_PATH LD_PRELOAD=ccu/build/lib64/{LIBRARY}"
    )
    settings += " HCCL_OP_EXPANSION_MODE=AI_CPU"
    for job in ("linked", "opening"):
        assert servers(folder, settings, f"{job} 4 sum") == [("HcclAllReduce", LIBRARY)]


def test_a_preload_alone_does_not_reach_such_a_job(folder):
    preload = f"LD_PRELOAD=aicpu/build/lib64/{LIBRARY}"
    assert servers(folder, preload, "opening 4 exchange") == [("HcclAlltoAll", None)]


@pytest.mark.parametrize("target", ["aicpu", "ccu"])
def test_a_captured_graph_gives_fresh_sums_in_each_replay(folder, target):
    preload = f"LD_PRELOAD={target}/build/lib64/{LIBRARY}"
    found = servers(folder, preload, "linked 4 graph sum")
    assert set(found) == {("HcclAllReduce", LIBRARY), ("HcclAllGather", None)}


def test_an_aiv_kernel_counts_its_launches_in_a_replayed_graph(folder):
    preload = "LD_PRELOAD=aiv/build/lib64/libhcclang_all_reduce.so"
    found = servers(folder, preload, "linked 4 graph sum gather graph", "950:4")
    assert set(found) == {("HcclAllReduce", "libhcclang_all_reduce.so"), ("HcclAllGather", None)}


@pytest.mark.parametrize(
    ("target", "variables", "reason"),
    [
        ("ccu", {"HCCL_OP_EXPANSION_MODE": "AI_CPU"}, "has no CCU"),
        ("ccu", {"HCCLANG_TOPOLOGY": "a2:2x2"}, "only an Ascend 950"),
        ("aicpu", {"HCCLANG_TOPOLOGY": "a2:2x2"}, "not compiled for RoCE"),
        ("aicpu", {"HCCLANG_TOPOLOGY": "910:2x2"}, "has AICPU channels"),
        ("aicpu", {"HCCL_DETERMINISTIC": "STRICT"}, "order of the ranks"),
    ],
)
def test_a_job_that_the_operator_does_not_suit_runs_on_hccl(
    folder, toolkit, target, variables, reason
):
    script = f"HCCLANG_LOG=1 LD_PRELOAD={target}/build/lib64/{LIBRARY} ./linked 4 sum sum"
    (line,) = shell(script, toolkit, folder, **variables).splitlines()
    assert re.fullmatch(f"hcclang: HcclAllReduce goes to HCCL: .*{reason}.*", line)


def test_two_operators_share_a_job(folder, toolkit):
    generate("allgather/ring", folder / "second", ranks=4)
    shell("bash second/build.sh", toolkit, folder)
    preload = f"LD_PRELOAD=aicpu/build/lib64/{LIBRARY}:second/build/lib64/libhcclang_all_gather.so"
    assert servers(folder, preload, "linked 4 sum gather int64") == [
        ("HcclAllReduce", LIBRARY),
        ("HcclAllGather", "libhcclang_all_gather.so"),
        ("HcclAllReduce", None),
    ]


@pytest.mark.parametrize("target", ["aicpu", "ccu"])
def test_one_command_checks_and_times_the_operator_against_hccl(folder, toolkit, target):
    printed = shell(f"bash {target}/run.sh --iters 2", toolkit, folder)
    assert printed.startswith("ok: 4 ranks, 1 to 65537 elements in a block\n")
    for name in ("HcclAllReduce", "HcclAlltoAll"):
        for side in ("this operator", "HCCL"):
            table = printed.partition(f"{name}, by {side}\n")[2].splitlines()
            assert table[1].startswith("data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s):")
            assert all(row.endswith("| success") for row in table[2:6])
    unserved = shell(f"{target}/build/bin/operator_test 7 2", toolkit, folder, status=1)
    assert "left every call to HCCL" in unserved
    assert "usage:" in shell(f"{target}/build/bin/operator_test 7x", toolkit, folder, status=2)


def test_the_kernel_is_installed_once(folder, toolkit):
    shell("bash aicpu/install.sh && bash aicpu/install.sh", toolkit, folder)
    (package,) = (toolkit / "opp/vendors/cust/aicpu/kernel").glob("*.tar.gz")
    assert (toolkit / "conf/ascend_package_load.ini").read_text().count(package.name) == 1
    (kernel,) = folder.glob("aicpu/build/lib64/libaicpu_*.so")
    with tarfile.open(package) as packed:
        assert f"aicpu_kernels_device/{kernel.name}" in packed.getnames()


def test_the_test_program_finds_a_wrong_sum(folder, toolkit):
    generate("allreduce/ring", folder / "wrong", ranks=4)
    driver = folder / "wrong/op_kernel_aicpu/exec_op.cc"
    driver.write_text(driver.read_text().replace("count = bytes /", "count = (bytes + 4) / 2 /"))
    printed = shell("bash wrong/run.sh", toolkit, folder, status=1)
    assert re.search(r"of 7 elements: .* it should be \d+", printed)
