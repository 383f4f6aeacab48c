"""The emulated toolkit, as C and C++ programs use it. Their own checks are in tests/toolkit."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from conftest import ROOT, needs_linux
from hcclang import UsageError, sdk

pytestmark = needs_linux

SOURCES = ROOT / "tests" / "toolkit"
STRICT = ["-Wall", "-Werror"]
STUCK, KERNEL_FAILED, INVALID = 107020, 507018, 100000
KERNEL = {"Test": {"opInfo": {"kernelSo": "libkernel.so", "functionName": "TestKernel"}}}


def build(*line):
    done = subprocess.run(line, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return sdk(tmp_path_factory.mktemp("sdk") / "a toolkit").path


@pytest.fixture(scope="module")
def paths(home):
    return [f"-I{home}/include", f"-I{home}/pkg_inc", f"-L{home}/lib64", f"-L{home}/devlib/device"]


@pytest.fixture(scope="module")
def program(home, paths):
    """The test program, with its kernel's library and descriptor beside it."""
    host = home.parent / "host"
    hcc = home / "toolkit/toolchain/hcc/bin/aarch64-target-linux-gnu-g++"
    kernel = [SOURCES / "kernel.cc", "-shared", "-fPIC", "-s", "-lccl_kernel"]
    build(hcc, "-std=c++17", *STRICT, *paths, *kernel, "-o", host.with_name("libkernel.so"))
    sources = [SOURCES / "host.cc", SOURCES / "calls.cc", "-rdynamic", "-lhccl", "-lascendcl"]
    build("g++", "-std=c++14", *STRICT, *paths, *sources, "-pthread", "-o", host)
    host.with_name("kernel.json").write_text(json.dumps(KERNEL), encoding="utf-8-sig")
    return host


@pytest.fixture
def launch(home):
    """Runs a command after set_env.sh, and demands an exit status."""

    def launch(*line, status=0, **variables):
        script = 'ulimit -c 0; source "$0" && exec "$@"'
        line = ["bash", "-c", script, home / "set_env.sh", *map(str, line)]
        variables = os.environ | {"HCCLANG_TIMEOUT": "30"} | variables
        done = subprocess.run(line, env=variables, capture_output=True, text=True, timeout=120)
        assert done.returncode == status, done.stdout + done.stderr
        assert "panicked" not in done.stderr
        return done

    return launch


@pytest.fixture
def run(launch, program):
    def run(*arguments, topology="950:8", **options):
        options = {"DESCRIPTOR": str(program.with_name("kernel.json"))} | options
        return launch(program, *arguments, HCCLANG_TOPOLOGY=str(topology), **options)

    return run


@pytest.fixture
def script(run):
    """Has two ranks take steps. Returns what their synchronisations gave, and the messages."""

    def script(steps, mode="threads", **options):
        done = run("script", 2, mode, STEPS=steps, **options)
        results = dict(re.findall(r"rank (\d): (\d+)", done.stdout))
        return [int(results[rank]) if rank in results else None for rank in "01"], done.stderr

    return script


def test_the_command_lays_out_a_toolkit_and_keeps_edits(command, tmp_path):
    assert "set_env.sh" in command("sdk", "cann")
    edited, lost = tmp_path / "cann/include/securec.h", tmp_path / "cann/lib64/libascendcl.so"
    edited.write_text("mine")
    lost.unlink()
    for _ in range(2):
        assert command("sdk", "cann", "--json")["kept"] == ["include/securec.h"]
    assert (edited.read_text(), lost.exists()) == ("mine", True)
    assert sdk(tmp_path / "cann", force=True).kept == ()
    assert "memset_s" in edited.read_text()


def test_a_folder_that_is_not_ours_is_left_alone(tmp_path):
    (tmp_path / "set_env.sh").write_text("real")
    with pytest.raises(UsageError, match=r"set_env\.sh: hcclang did not write this"):
        sdk(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["set_env.sh"]
    with pytest.raises(UsageError, match="cannot write"):
        sdk(tmp_path / "set_env.sh")
    (tmp_path / ".hcclang-sdk.json").write_text("[1]")
    with pytest.raises(UsageError, match="not version 1"):
        sdk(tmp_path)


def test_a_file_of_an_older_toolkit_is_replaced(tmp_path):
    (tmp_path / "set_env.sh").write_text("")
    empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    frozen = '{"version": 1, "files": {"set_env.sh": "' + empty + '"}}'
    (tmp_path / ".hcclang-sdk.json").write_text(frozen)
    assert sdk(tmp_path).kept == ()
    assert "ASCEND_HOME_PATH" in (tmp_path / "set_env.sh").read_text()


def test_each_header_stands_alone_in_c_and_all_that_they_declare_links(home, paths, tmp_path):
    headers = [path for path in sorted(home.rglob("*.h")) if path.resolve().name != "absent.h"]
    # AscendC is for the toolkit's own compiler.
    headers = [path for path in headers if not path.resolve().is_relative_to(home / "asc")]
    build("gcc", "-std=c11", "-xc", "-fsyntax-only", *STRICT, "-Wextra", *paths[:2], *headers)
    text = "".join(header.read_text() for header in headers)
    names = re.findall(
        r"^(?!static|typedef)\w[\w ]* \*?((?:acl|Hc|_?Ccu)\w+)\(", text, re.MULTILINE
    )
    assert len(names) > 300
    headers += sorted(home.rglob("*.hpp"))
    includes = "".join(f'#include "{header}"\n' for header in headers)
    table = ", ".join(f"(void *){name}" for name in names)
    (tmp_path / "all.cc").write_text(f"{includes}void *all[] = {{{table}}};\nint main() {{}}\n")
    libraries = ["-lhccl", "-lhcomm", "-lacl_rt", "-lc_sec", "-lruntime", "-lunified_dlog"]
    build(
        "g++", "-std=c++14", *STRICT, *paths, tmp_path / "all.cc", *libraries, "-o", tmp_path / "a"
    )


def test_a_probe_finds_no_call_that_is_not_served(home, launch):
    text = "".join(header.read_text() for header in home.rglob("*.h"))
    unserved = set(re.findall(r"HCCLANG_UNSERVED\((\w+)\)", text)) - {"name"}
    # HCCL takes another path if it finds any of these.
    assert unserved > {
        "HcclAicpuKernelLaunch",
        "HcclCommAddExchangeInfo",
        "HcclCommGetExchangeInfo",
        "HcclDedicatedThreadAcquire",
        "HcommAicpuTsTaskCacheLookup",
        "HcommThreadResAcquireTimeOut",
    }
    probe = "import ctypes, sys; library = ctypes.CDLL('libhcomm.so');"
    probe += "print(*[name for name in sys.argv[1:] if hasattr(library, name)])"
    assert (
        launch(sys.executable, "-c", probe, "HcclGetRankId", *unserved).stdout == "HcclGetRankId\n"
    )


def test_the_calls_that_only_hccl_makes(paths, launch, tmp_path):
    program = tmp_path / "calls"
    build("g++", *STRICT, *paths, SOURCES / "library_calls.cc", "-lhcomm", "-o", program)
    done = launch(program, CONFIGURED="", HCCLANG_CANN="9.1", ASCEND_GLOBAL_LOG_LEVEL="")
    assert done.stdout == "[] 90100000\n"
    assert done.stderr.splitlines() == [
        "hcclang: log: an error 5 0.5",
        "hcclang: log: error EI0003, parameter: count, value: 0",
        "hcclang: rank 0: HcclConfigGetInfo: infoLen is 4, and the value has 1600 bytes",
    ]
    done = launch(program, CONFIGURED="allreduce=level0:ring", ASCEND_GLOBAL_LOG_LEVEL="1")
    assert done.stdout == "[allreduce=level0:ring] 90200000\n"
    assert "log: a remark" in done.stderr


@pytest.fixture(scope="module")
def ccu_program(home, paths):
    program = home.parent / "ccu"
    flags = ["-std=c++14", "-g1", "-D_GLIBCXX_USE_CXX11_ABI=0", f"-I{home}/include/hcomm", *STRICT]
    build("g++", *flags, *paths, SOURCES / "ccu.cc", "-lhcomm", "-pthread", "-o", program)
    return program


@pytest.fixture
def ccu(launch, ccu_program):
    defaults = {"HCCLANG_TOPOLOGY": "950:2x2", "HCCL_OP_EXPANSION_MODE": "", "HCCLANG_CANN": "9.2"}
    return lambda scenario, **options: launch(ccu_program, scenario, **(defaults | options))


@pytest.mark.parametrize(
    "scenario", ["Refusals", "Limits", "Costs", "Instances", "Mishaps", "Meanings", "Nests"]
)
def test_registering_ccu_kernels_says_just_what_is_marked(ccu, ccu_program, scenario):
    lines = (SOURCES / "ccu.cc").read_text().splitlines()
    start = lines.index(f"static void {scenario}()")
    found = {n + 1: re.search(r"// (says|host): (.*)", lines[n]) for n in range(len(lines))}
    marks = [
        (n, *found[n].groups()) for n in range(start + 1, lines.index("}", start) + 1) if found[n]
    ]
    said = ccu(scenario).stderr.splitlines()
    places = []
    for (number, kind, text), message in zip(marks, said, strict=True):
        assert message.startswith("hcclang: rank 0: ")
        assert text in message
        if kind == "says":
            places.append((number, re.search(r" \(at ccu\+(.*)\)$", message)[1].split()))
    offsets = [offset for _, trail in places for offset in trail]
    line = ["addr2line", "-e", ccu_program]
    frames = iter(subprocess.check_output(line, input="\n".join(offsets), text=True).splitlines())
    for number, trail in places:
        callers = " ".join(next(frames) for _ in trail)
        assert int(re.search(r"toolkit/ccu\.cc:(\d+)", callers)[1]) == number


def test_the_expansion_mode_picks_the_quota(ccu):
    small, large = "5: 16 128 48\n", "4: 128 1024 160\n"
    assert ccu("Quota").stdout == small
    assert ccu("Quota", HCCL_OP_EXPANSION_MODE="CCU_MS").stdout == large
    assert ccu("Quota", HCCL_OP_EXPANSION_MODE="CCU_MS", MODE="6").stdout == small
    assert ccu("Quota", HCCL_OP_EXPANSION_MODE="AI_CPU", MODE="5").stdout == large


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"HCCL_OP_EXPANSION_MODE": "AI_CPU"}, "HCCL_OP_EXPANSION_MODE turns the CCU off"),
        ({"HCCL_OP_EXPANSION_MODE": "ccu"}, '"ccu" is no HCCL_OP_EXPANSION_MODE'),
        ({"MODE": "2"}, "hcclOpExpansionMode turns the CCU off"),
        ({"HCCLANG_TOPOLOGY": "a2:2x2"}, "only the 950 has this"),
    ],
)
def test_the_ccu_needs_its_chip_and_its_mode(ccu, setting, message):
    assert message in ccu("Quota", status=3, **setting).stderr


def test_securec(paths, launch, tmp_path):
    build("gcc", "-O2", *STRICT, *paths, SOURCES / "securec.c", "-o", tmp_path / "securec")
    launch(tmp_path / "securec")


def test_an_operator_replaces_a_built_in_collective_in_any_link_order(
    paths, launch, write, tmp_path
):
    write("own.c", "int HcclAllReduce(void) { return 42; }")
    main = "#include <hccl/hccl.h>\nint main() { aclInit(0); return HcclAllReduce(0,0,0,0,0,0,0); }"
    build("gcc", "-shared", "-fPIC", tmp_path / "own.c", "-o", tmp_path / "libhccl.so")
    build("gcc", *paths, write("main.c", main), "-lascendcl", "-lhccl", "-o", tmp_path / "main")
    assert (
        "HcclAllReduce: the handle of a communicator is null"
        in launch(tmp_path / "main", status=2).stderr
    )
    launch(tmp_path / "main", LD_PRELOAD=str(tmp_path / "libhccl.so"), status=42)
    launch("bash", "-c", 'LD_LIBRARY_PATH="$0:$LD_LIBRARY_PATH" "$0/main"', tmp_path, status=42)


@pytest.mark.parametrize(
    ("topology", "ranks", "mode"),
    [
        ("950:8", 1, "threads"),
        ("950:8", 5, "all"),
        ("950:2x8", 16, "threads"),
        ("950:8+4", 12, "processes"),
        ("950:4x1", 4, "processes"),
        ("a2:2x2", 4, "threads"),
        ("a3:2x2", 4, "processes"),
    ],
)
def test_an_operator_gives_the_right_numbers(run, topology, ranks, mode):
    assert run("sum", ranks, mode, topology=topology).stderr == ""


@pytest.mark.parametrize(("ranks", "mode"), [(1, "threads"), (3, "processes"), (8, "threads")])
def test_the_built_in_collectives(run, ranks, mode):
    assert run("built-ins", ranks, mode).stderr == ""


@pytest.mark.parametrize("mode", ["threads", "processes"])
@pytest.mark.parametrize(("scenario", "ranks"), [("transfers", 2), ("globals", 3), ("halves", 5)])
def test_scenarios(run, scenario, ranks, mode):
    run(scenario, ranks, mode)


def test_streams_events_and_notifies(run):
    run("streams", 1)


def test_ranks_meet_by_a_rank_table_without_its_addresses(run, write):
    def server(index):
        device = {"device_id": "0", "device_ip": f"127.0.0.{index + 2}", "rank_id": str(index)}
        return {"server_id": f"s{index}", "device": [device]}

    table = {"version": "1.0", "status": "completed", "server_list": [server(0), server(1)]}
    path = write("table.json", json.dumps(table))
    assert run("sum", 2, "table", path, topology=path).stderr == ""
    assert "missing.json" in run("sum", 1, "table", "missing.json", status=3).stderr


@pytest.mark.parametrize(
    ("topology", "ranks", "seen"),
    [
        (
            "950:2+2",
            4,
            "Ascend950PR_9599; sizes 2 2, group 2 3, links 2/p4/d1 2/p6/d1; "
            "sizes 4, group 0 1 2 3, links 0/p4/d0 0/p6/d0 1/p4/d0 1/p6/d0 2/p4/d0 2/p6/d0",
        ),
        (
            "a2:2x2",
            3,
            "Ascend910B1; sizes 2 1, group 2, links; sizes 3, group 0 1 2, links 0/p1/d0 1/p1/d0",
        ),
        (
            "mesh2d:2x2",
            4,
            "Ascend950PR_9599; sizes 4, group 0 1 2 3, links 1/p4/d0 1/p6/d0 2/p4/d1 2/p6/d1",
        ),
    ],
)
def test_the_rank_graph_follows_the_topology(run, topology, ranks, seen):
    assert run("graph", ranks, topology=topology).stdout == seen + "\n"


@pytest.mark.parametrize("die", [0, 1])
def test_a_clos_beside_a_mesh_of_the_same_ranks_keeps_its_die(run, write, die):
    both = [{"id": 0, "type": "1DMESH"}, {"id": 1, "type": "CLOS", "die": die}]
    instances = [it | {"ranks": [0, 1]} for it in both]
    layer = {"net_layer": 0, "instances": [[0, 1]], "topo_instances": instances}
    cluster = {"format": "hcclang-cluster", "version": 1, "rank_count": 2, "layers": [layer]}
    seen = run("graph", 2, topology=write("cluster.json", json.dumps(cluster))).stdout
    assert seen.endswith(f"links 0/p4/d1 0/p6/d1 0/p4/d{die} 0/p6/d{die}\n")


def test_a_link_that_is_down_is_not_listed(run):
    assert run("graph", 3, HCCLANG_DOWN="0-2").stdout.endswith("links 1/p4/d1 1/p6/d1\n")


@pytest.mark.parametrize(("topology", "mode"), [("950:2", "processes"), ("a3:2", "threads")])
def test_what_the_hardware_refuses_is_refused_with_the_reason(run, topology, mode):
    messages = run("refusals", 2, mode, topology=topology).stderr
    for line in [
        "HcommWriteOnThread: dst is 4 bytes at offset 419430397 of rank 0's HCCL buffer",
        "HcommLocalCopyOnThread: dst is 4 bytes at offset -4 of an allocation, which has 16",
        "HcommChannelNotifyWaitOnThread: notify 3 is past the 3 of the channel with rank 0",
        "HcommLocalReduceOnThread: the hardware's reductions cannot multiply",
        "HcommWriteNbi: the emulated toolkit does not implement this call",
        "HcclChannelAcquire: descriptor 0: 65 notifies are past a channel's 64",
    ]:
        assert f"hcclang: rank 1: {line}" in messages
    assert "HcclEngineCtxGet" not in messages


def test_a_flag_outlives_its_call_and_a_slow_rank_is_no_deadlock(script):
    steps = "set up,record,sync,barrier,wait;set up,barrier,wait,sync,sleep,record"
    assert script(steps) == ([0, 0], "")


def test_two_records_merge_and_the_deadlock_names_the_wait(script, program):
    results, messages = script("set up,record,record,barrier,wait;set up,barrier,wait,wait")
    assert results == [STUCK, STUCK]
    assert "rank 0: warning: notify 2 of the channel with rank 1 was still set" in messages
    assert ": deadlock:" in messages
    wait = (
        r"thread 0 waits for notify 2 of the channel with rank 0 \(HcommChannelNotifyWaitOnThread"
    )
    assert "HcommChannelNotifyWaitOnThread" in source_line(program, wait, messages)


def source_line(program, before, messages):
    offset = re.search(before + r" at libkernel\.so\+(0x\w+)", messages)[1]
    line = ["addr2line", "-e", program.with_name("libkernel.so"), offset]
    number = re.search(r"kernel\.cc:(\d+)", subprocess.check_output(line, text=True))[1]
    return (SOURCES / "kernel.cc").read_text().splitlines()[int(number) - 1]


@pytest.mark.parametrize(
    ("steps", "mode", "results", "message"),
    [
        ("set up,wait;set up,die", "processes", [STUCK, None], "rank 0: rank 1 is dead"),
        ("set up,wait;set up", "threads", [STUCK, 0], "rank 1 has destroyed the communicator"),
        ("set up,wait;set up,fail", "processes", [STUCK, KERNEL_FAILED], "(launch 1) returned 7"),
        ("set up;set up,open batch", "threads", [0, KERNEL_FAILED], "without HcommBatchModeEnd"),
        ("send;leave", "threads", [STUCK, None], "rank 1 was left by the thread that ran it"),
        ("barrier;", "threads", [STUCK, 0], "waits for rank 1 to call HcclBarrier()"),
        ("acquire,die;barrier", "processes", [None, STUCK], "waits for rank 1 to acquire its end"),
        (
            "send;receive",
            "processes",
            [STUCK, INVALID],
            "sends 32 bytes, and this rank receives 28",
        ),
        ("broadcast;broadcast", "threads", [INVALID] * 2, "HcclBroadcast(count 8, int32, root 1)"),
    ],
)
def test_a_wait_that_cannot_end_is_an_error(script, steps, mode, results, message):
    found, messages = script(steps, mode)
    assert found == results
    assert message in messages


def test_a_kernel_that_never_returns_runs_out_of_time(run):
    done = run("script", 1, STEPS="set up,spin", HCCLANG_TIMEOUT="0.5")
    assert done.stdout == f"rank 0: {STUCK}\n"
    assert "stream 0 is still in kernel Test (launch 1)" in done.stderr


@pytest.mark.parametrize(
    ("step", "number"),
    [("segfault", signal.SIGSEGV), ("overflow", signal.SIGSEGV), ("throw", signal.SIGABRT)],
)
def test_a_crash_names_its_rank_and_launch(script, program, step, number):
    results, messages = script(f"set up,wait;set up,idle,{step}", "processes", status=128 + number)
    assert results == [STUCK, None]
    assert "rank 1: kernel Test (launch 2) died of" in messages
    if step != "overflow":
        assert f'"{step}"' in source_line(program, "died of [a-z ]+", messages)
    assert ("thrown by the kernel" in messages) == (step == "throw")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "kernel.json: EOF while parsing an object at line 1"),
        ('{"Other": {}}', 'has no kernel "Test", only ["Other"]'),
        ('{"Test": {"opInfo": {"kernelSo": "a.so"}}}', "missing field `functionName`"),
        (json.dumps(KERNEL).replace("libkernel", "libabsent"), "libabsent.so is in none of"),
        (json.dumps(KERNEL).replace("libkernel.so", "kernel.json"), "kernel.json: Unsupported ELF"),
        (json.dumps(KERNEL).replace("TestKernel", "Absent"), 'has no extern "C" Absent'),
    ],
)
def test_a_bad_descriptor_is_explained(run, write, text, message):
    assert message in run("globals", 1, DESCRIPTOR=str(write("kernel.json", text)), status=3).stderr


def test_the_device_library_is_found_on_the_library_path(launch, program, tmp_path):
    for name in ("host", "kernel.json"):
        shutil.copy(program.with_name(name), tmp_path)
    variables = {
        "DESCRIPTOR": str(tmp_path / "kernel.json"),
        "LD_LIBRARY_PATH": str(program.parent),
    }
    launch(tmp_path / "host", "globals", 1, **variables)


def test_bad_settings_are_named(run):
    assert "HCCLANG_TOPOLOGY" in run("sum", 1, topology="950:0x", status=3).stderr
    assert "HCCL_BUFFSIZE is" in run("sum", 1, HCCL_BUFFSIZE="1.5", status=3).stderr
    assert (
        "3 ranks do not fit the 2" in run("sum", 3, "processes", topology="950:2", status=3).stderr
    )


def test_without_data_large_buffers_stay_sparse(launch, program):
    peak = "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    peak += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    variables = {"HCCLANG_NO_DATA": "1", "DESCRIPTOR": str(program.with_name("kernel.json"))}
    line = [sys.executable, "-c", peak, program, "large", 16]
    one_input_kib = 256 << 10
    assert int(launch(*line, HCCLANG_TOPOLOGY="950:2x8", **variables).stdout) < one_input_kib
