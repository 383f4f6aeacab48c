"""AscendC in the toolkit: its headers, the stand-ins for its tools, and the host's calls."""

import numpy as np
import pytest

from conftest import ROOT, needs_linux
from hcclang import emulate

pytestmark = needs_linux

SOURCES = ROOT / "tests" / "toolkit"
ARCHITECTURES = {"a2": "dav-c220-vec", "a3": "dav-c220-vec", "950": "dav-c310-vec"}


def ccec(source, chip):
    target = [f"--cce-aicore-arch={ARCHITECTURES[chip]}", "--cce-aicore-only"]
    return [
        "ccec",
        "-c",
        "-x",
        "cce",
        "-O2",
        *target,
        "-mllvm",
        "-cce-aicore-addr-transform",
        source,
    ]


@pytest.fixture(scope="module")
def host(home, shell):
    """Runs a scenario of aiv_host.cc, with the kernels of the topology's chip or of another."""
    for chip in ["a2", "950"]:
        assert not shell(*ccec(SOURCES / "aiv_kernels.asc", chip), "-Wall", "-o", "part.o").stderr
        link = ["ld.lld", "-m", "aicorelinux", "-Ttext=0", "part.o", "-static"]
        shell(*link, "-o", f"{ARCHITECTURES[chip]}.o")
    paths = [f"-I{home}/include", f"-I{home}/pkg_inc", f"-L{home}/lib64"]
    shell("g++", "-std=c++17", *paths, SOURCES / "aiv_host.cc", "-lhccl", "-lhcomm", "-pthread")

    def host(scenario, topology="950:2", built_for=None, **options):
        kernels = ARCHITECTURES[built_for or topology.partition(":")[0]] + ".o"
        return shell("./a.out", scenario, kernels, HCCLANG_TOPOLOGY=topology, **options)

    return host


@pytest.mark.parametrize("topology", ["950:2", "a2:2"])
def test_each_loader_and_each_launch_passes_the_arguments(host, topology):
    said = host("Loaders", topology).stderr
    assert "an AIV binary comes from this toolkit's ccec and ld.lld" in said
    assert 'has no kernel "Absent", only ["' in said
    assert 'has no extern "C" Mangled' in said
    assert "Echo takes 25 bytes of arguments, not 24" in said


def test_a_kernel_for_another_chip_is_refused(host):
    said = host("Results", "a3:2", built_for="950", status=3).stderr
    assert "built for dav-3510, and this chip needs --cce-aicore-arch=dav-c220-vec" in said


@pytest.mark.parametrize("topology", ["950:2", "a3:2"])
@pytest.mark.parametrize("scenario", ["Results", "Zeros", "Replays"])
def test_kernels_compute_what_they_should(host, scenario, topology):
    assert not host(scenario, topology).stderr


def test_both_units_round_as_numpy_does(host):
    rng = np.random.default_rng(0)
    edges = [
        0.0,
        -0.0,
        65504,
        65519.9,
        65520,
        2**-24,
        2**-25,
        1.5 * 2**-24,
        2049,
        257,
        np.inf,
        3.4e38,
    ]
    spread = rng.standard_normal(500) * 2.0 ** rng.integers(-28, 18, 500)
    values = np.concatenate([edges, spread, [1e-40]]).astype(np.float32)
    bits = values.view(np.uint32)
    with np.errstate(over="ignore"):
        halves = values.astype(np.float16).astype(np.float32).view(np.uint32)
    truncated = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000
    printed = host("Rounding", given=" ".join(map(str, values.view(np.int32)))).stdout
    found = np.array(printed.split(), np.int32).view(np.uint32).reshape(4, -1)
    np.testing.assert_array_equal(found, [halves, truncated] * 2)


def test_a_cast_needs_a_mode_that_the_chip_has(host):
    assert "casts with a RoundMode that the chip lacks" in host("WrongMode").stderr


@pytest.mark.parametrize(
    ("topology", "listed", "refusal"),
    [
        ("950:2", "protocol 4: 2 3 protocol 6: 2 3", ""),
        ("950:2x1", "protocol 4: 2 3 protocol 6: 2 3", ""),
        ("a2:2", "protocol 0: 2 2", ""),
        ("a2:2x1", "protocol 1: refused", "no AIV channels over ROCE"),
        ("a3:2", "protocol 0: 2 2", ""),
    ],
)
def test_channels_map_a_peers_memory_within_the_chips_reach(host, topology, listed, refusal):
    done = host("Channels", topology)
    assert done.stdout == listed + "\n"
    assert refusal in done.stderr


@pytest.mark.parametrize(
    ("statement", "chip", "message", "allowed_on"),
    [
        ("Mul(t, t, t, 8);", "950", "'Mul' is not declared here, nor in the part of AscendC", None),
        ("AscendC::Exp<T>(t, t, 8);", "950", "'Exp' is not declared", None),
        ("TBufPool<TPosition::LCM> pool;", "a2", "'TBufPool' is not declared", None),
        ("t.SetUserTag(1);", "a2", "'SetUserTag' is not declared", None),
        ("LocalTensor<hifloat8_t> narrow;", "a2", "'hifloat8_t' is not declared", "950"),
        ("Add(t, t, t, 8, 1, 1);", "950", "has no Add that takes these arguments", None),
        ("Add(t, t, t, 8);", "a2", "Add, Max and Min take int16_t, int32_t, half and", "950"),
        ("Duplicate(t, T(1), 8);", "a2", "Duplicate takes only types of 16 and 32 bits", "950"),
        ("Cast(LocalTensor<half>(), t, RoundMode::CAST_RINT, 8);", "a2", "no Cast between", "950"),
        ("SetAtomicAdd<T>();", "950", "atomic stores take int8_t,", "a2"),
    ],
)
def test_what_is_lacking_gets_one_line(shell, write, statement, chip, message, allowed_on):
    source = write(
        "kernel.asc",
        f"""
        #include "kernel_operator.h"
        using namespace AscendC;
        template <typename T> __aicore__ void Use(LocalTensor<T> t)
        {{
            {statement}
        }}
        extern "C" __global__ __aicore__ void Kernel() {{ Use(LocalTensor<int64_t>()); }}
        """,
    )
    [line] = shell(*ccec(source, chip), status=1).stderr.splitlines()
    assert line.startswith(f"{source}:5:")
    assert message in line
    if allowed_on:
        shell(*ccec(source, allowed_on))


def test_the_compiler_names_what_it_does_not_emulate(shell):
    source = SOURCES / "aiv_kernels.asc"
    grid = shell("bisheng", "-c", "--npu-arch=dav-3510", "--enable-simt", source, status=1)
    assert "--enable-simt is not emulated" in grid.stderr
    other = shell(*ccec(source, "a2"), "--cce-aicore-arch=dav-c220-cube", status=1)
    assert "'dav-c220-cube' is not emulated" in other.stderr


@pytest.mark.parametrize(("size", "bytes_of"), [("dataSize", "dataSize"), ("count", "count * 4")])
def test_emulate_builds_with_cmake_and_passes_bytes_if_they_are_wanted(write, size, bytes_of):
    project = write(
        "CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.16)
        find_package(ASC REQUIRED)
        set(CMAKE_ASC_ARCHITECTURES dav-3510)
        project(alone LANGUAGES CXX ASC)
        ascendc_fatbin_library(kernels copy.asc)
        ascendc_compile_definitions(kernels PRIVATE MOST=4096)
        add_library(alone SHARED host.cc)
        target_include_directories(alone PRIVATE ${ASCEND_CANN_PACKAGE_PATH}/include)
        set(CMAKE_DISABLE_FIND_PACKAGE_MPI ON)
        add_subdirectory(testcase)
        """,
    ).parent
    (project / "testcase").mkdir()
    write("testcase/CMakeLists.txt", "find_package(MPI REQUIRED)\nadd_executable(test absent.cc)")
    write(
        "copy.asc",
        """
        #include "kernel_operator.h"
        using namespace AscendC;
        extern "C" __global__ __aicore__ void Copy(GM_ADDR in, GM_ADDR out, uint64_t bytes)
        {
            TPipe pipe;
            TQueBind<QuePosition::VECIN, QuePosition::VECOUT, 1> queue;
            pipe.InitBuffer(queue, 1, MOST);
            GlobalTensor<uint8_t> from, to;
            from.SetGlobalBuffer(in);
            to.SetGlobalBuffer(out);
            LocalTensor<uint8_t> tile = queue.AllocTensor<uint8_t>();
            DataCopy(tile, from, bytes);
            queue.EnQue(tile);
            DataCopy(to, queue.DeQue<uint8_t>(), bytes);
            queue.FreeTensor(tile);
        }
        """,
    )
    write(
        "host.cc",
        f"""
        #include <acl/acl.h>
        extern "C" int HcclAllGatherCustom(
            void *in, void *out, uint64_t {size}, int, void *, void *stream)
        {{
            void *binary, *kernel, *arguments[] = {{in, out, (void *)({bytes_of})}};
            return aclrtBinaryLoadFromFile("kernels.o", nullptr, &binary) ||
                aclrtBinaryGetFunction(binary, "Copy", &kernel) ||
                aclrtLaunchKernelWithHostArgs(kernel, 1, stream, NULL, arguments, 24, NULL, 0);
        }}
        """,
    )
    result = emulate(project, ranks=1, count=64)
    assert (result.verdict, result.numbers_checked) == ("ok", True), result
