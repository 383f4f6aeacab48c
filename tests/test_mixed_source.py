"""Source that mixes host and device code: `bisheng`, CMake's languages, and `<<<>>>`."""

import re
import sys

import pytest

from conftest import ROOT, needs_linux

pytestmark = needs_linux

PROJECT = ROOT / "tests" / "toolkit" / "mixed"
UNTOUCHED = "a<<<1>>>(); __ubuf__ int b[1]; threadIdx.x\n"


@pytest.fixture(scope="module")
def program(shell, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    shell("cmake", "-S", PROJECT, "-B", folder)
    assert not shell("cmake", "--build", folder).stderr
    return folder / "mixed"


@pytest.mark.parametrize(
    ("scenario", "numbers"),
    [
        ("Forms", "10 20 20 30 40 50 60 7"),
        ("Aicpu", "10 20 2 3 4 5 6 7"),
        ("Synced", "1 1 2 3 4 5 6 7"),
        ("Arrays", "3 2 1 0 4 5 6 7"),
        ("Threads", "2000 2001 2012 2013 2104 2105 2116 2117"),
    ],
)
def test_kernels_compute_what_they_should(shell, program, scenario, numbers):
    done = shell(program, scenario, HCCLANG_TOPOLOGY="950:2")
    assert (done.stdout, done.stderr) == (f"{numbers} {UNTOUCHED}", "")


@pytest.mark.parametrize(
    ("scenario", "file", "words"),
    [
        ("Unsynced", "tensors.h", "may still be writing"),
        ("TwoCopies", "tensors.h", "may still be reading"),
        ("Pointer", "main.asc", "may still be writing"),
        ("Unordered", "main.asc", "may still be"),
        ("Overrun", "main.asc", "of a buffer in UB, which has 32"),
        ("ManyThreads", "main.asc", "more than 2,048"),
        ("ManyBlocks", "main.asc", "it has 65 blocks"),
    ],
)
def test_a_fault_is_at_the_users_line(shell, program, scenario, file, words):
    lines = (PROJECT / file).read_text().splitlines()
    [line] = [number for number, text in enumerate(lines, 1) if text.endswith(f"// {scenario}")]
    emulate = [sys.executable, "-m", "hcclang", "emulate", "--topology", "950:2", "--"]
    said = shell(*emulate, program, scenario, status=1).stderr
    assert words in said
    assert re.search(rf"{file}:{line}\b", said), said


def test_a_kernel_for_another_chip_is_refused(shell, program):
    said = shell(program, "Synced", HCCLANG_TOPOLOGY="a2:2", status=1).stderr
    assert "IncrementSynced is built for dav-3510" in said
    assert "--npu-arch=dav-2201" in said


def test_bisheng_compiles_and_links_at_once(shell, write):
    source = write(
        "hello.asc",
        """
        #include "acl/acl.h"
        #include "kernel_operator.h"
        __global__ __vector__ void hello() { AscendC::printf("block %d\\n", int(block_idx)); }
        #ifndef __NPU_ARCH__
        int only_for_the_host;
        #endif
        int main()
        {
            aclInit(nullptr);
            aclrtSetDevice(0);
            hello<<<2, nullptr, nullptr>>>();
            return aclrtSynchronizeDevice();
        }
        """,
    )
    said = shell("bisheng", source, "-o", source.with_suffix(""), "--npu-arch=dav-2201").stderr
    assert said.startswith(f"{source}:5: warning: this code is left out")
    assert shell(source.with_suffix(""), HCCLANG_TOPOLOGY="a2:2").stdout == "block 0\nblock 1\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("void f() { absent<<<1, 0, nullptr>>>(); }", "'absent' is not declared"),
        ("void f() { kernel<<<1, 0, nullptr>>>(1.5); }", "no match for call"),
        ("void f() { kernel<<<1, 32, 0, nullptr>>>(0); }", "a grid of threads is not emulated"),
        ("__ubuf__ int outside[8];", "emulated only inside a function"),
        ("__simt_vf__ void f() { asc_syncthreads(); }", "'asc_syncthreads' is not declared"),
    ],
)
def test_an_error_is_at_the_users_line(shell, write, text, words):
    source = write(
        "wrong.asc",
        f"""
        __global__ __vector__ void kernel(__gm__ int *)
        {{
            __ubuf__ int
                local[8];
        }}
        void before() {{ kernel
            <<<1, 0,
            nullptr>>>(nullptr); }}
        {text}
        """,
    )
    said = shell("bisheng", "-c", "--npu-arch=dav-3510", source, status=1).stderr
    first = next(line for line in said.splitlines() if " error: " in line)
    assert first.startswith(f"{source}:9:"), said
    assert words in first
