"""`hcclang emulate` judges the source that is there now, and builds no more often than it must."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from emulating import shared_cache

from conftest import needs_linux
from hcclang import UsageError, emulate

pytestmark = needs_linux

# An AllGather for one rank, which is right if ELEMENT is 4.
SOURCE = """
    #include <acl/acl.h>
    #include "element.h"
    int HcclAllGather(void *in, void *out, size_t n, int type, void *comm, void *stream)
    {
        return aclrtMemcpyAsync(out, 4 * n, in, ELEMENT * n, ACL_MEMCPY_DEFAULT, stream);
    }
    """
RIGHT = "#ifndef ELEMENT\n#define ELEMENT 4\n#endif\n"
WRONG = RIGHT.replace("4", "2")


@pytest.fixture(scope="module", autouse=True)
def own_cache(tmp_path_factory):
    with shared_cache(tmp_path_factory):
        yield


@pytest.fixture
def project(tmp_path, write):
    """Its script has no `set -e`, counts its runs, and uses files outside the project."""
    for folder in ("deep/op", "first", "second", "bin"):
        (tmp_path / folder).mkdir(parents=True)
    write("deep/op/op.c", SOURCE)
    write("second/element.h", RIGHT)
    write("flags.sh", "more=\n")
    (tmp_path / "headers").symlink_to("second")
    script = f"""
        echo >> {tmp_path}/builds
        . ../../flags.sh
        mkdir -p build
        gcc $CFLAGS $more $MY_OPTIONS -shared -fPIC -I{tmp_path}/first -I{tmp_path}/headers \\
            -I"$ASCEND_HOME_PATH/include" op.c -o build/libop.so
        echo built
        """
    return write("deep/op/build.sh", script).parent


def verdict(project):
    return emulate(project, ranks=1, count=10).verdict


def builds(tmp_path):
    return len((tmp_path / "builds").read_text())


def edit_header(root, _):
    # Its size and its time of modification stay as they were.
    before = (root / "second/element.h").stat()
    (root / "second/element.h").write_text(WRONG)
    os.utime(root / "second/element.h", ns=(before.st_atime_ns, before.st_mtime_ns))


def shadow_header(root, _):
    (root / "first/element.h").write_text(WRONG)


def turn_link(root, _):
    (root / "bin/element.h").write_text(WRONG)
    (root / "headers").unlink()
    (root / "headers").symlink_to("bin")


def edit_sourced_script(root, _):
    (root / "flags.sh").write_text("more=-DELEMENT=2\n")


def replace_compiler(root, _):
    (root / "bin/gcc").write_text(f'#!/bin/sh\nexec {shutil.which("gcc")} -DELEMENT=2 "$@"\n')
    (root / "bin/gcc").chmod(0o755)


def set_flags(_, patch):
    patch.setenv("CFLAGS", "-DELEMENT=2")


def set_own_variable(_, patch):
    patch.setenv("MY_OPTIONS", "-DELEMENT=2")


@pytest.mark.parametrize(
    "change",
    [
        edit_header,
        shadow_header,
        turn_link,
        edit_sourced_script,
        replace_compiler,
        set_flags,
        set_own_variable,
    ],
)
def test_whatever_the_build_read_is_watched(project, tmp_path, monkeypatch, change):
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    assert verdict(project) == "ok"
    change(tmp_path, monkeypatch)
    assert verdict(project) == "wrong-result"


def test_what_it_did_not_read_causes_no_build(project, tmp_path, monkeypatch):
    assert verdict(project) == "ok"
    (tmp_path / "second/other.h").write_text(WRONG)
    (project / "op.c").touch()
    monkeypatch.setenv("NO_BUILD_READS_THIS", "1")
    assert (verdict(project), builds(tmp_path)) == ("ok", 1)


def test_a_script_that_reads_variables_it_does_not_name_depends_on_all(project, monkeypatch):
    (project / "../../flags.sh").write_text("more=$(env | sed -n 's/^OPTION_.*:/-DELEMENT=/p')\n")
    assert verdict(project) == "ok"
    monkeypatch.setenv("OPTION_ELEMENT", ":2")
    assert verdict(project) == "wrong-result"


def test_a_header_that_changes_during_the_build_is_not_taken_as_built(project, tmp_path):
    for name in ("compiled", "edited"):
        os.mkfifo(tmp_path / name)
    with (project / "build.sh").open("a") as script:
        script.write(f"[ $(stat -c %s {tmp_path}/builds) != 1 ] ||\n")
        script.write(f"{{ echo > {tmp_path}/compiled; read < {tmp_path}/edited; }}\n")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(verdict, project)
        subprocess.run(["cat", tmp_path / "compiled"], check=True, timeout=120)
        (tmp_path / "second/element.h").write_text(WRONG)
        (tmp_path / "edited").write_text("\n")
        assert first.result() == "ok"
    assert verdict(project) == "wrong-result"


@pytest.mark.parametrize("damage", ["break", "delete"])
def test_no_earlier_library_hides_a_source_that_does_not_build(project, damage):
    assert verdict(project) == "ok"
    (project / "build").mkdir()
    library = next(Path(os.environ["XDG_CACHE_HOME"]).rglob(f"*{project}/build/libop.so"))
    shutil.copy(library, project / "build")
    shutil.copy(library, project)
    if damage == "break":
        (project / "op.c").write_text("oops")
    else:
        (project / "op.c").unlink()
    with pytest.raises(UsageError, match=r"(?s)made no shared library.*op\.c"):
        verdict(project)


def test_runs_at_once_each_judge_their_own_build(project):
    line = [sys.executable, "-m", "hcclang", "emulate", project, "--ranks", "1", "--count", "10"]
    settings = [os.environ | {"CFLAGS": f"-DELEMENT={element}"} for element in (4, 2, 4, 2)]
    started = [subprocess.Popen(line, env=own, stdout=subprocess.DEVNULL) for own in settings]
    assert [process.wait(300) for process in started] == [0, 1, 0, 1]


def test_the_packaged_cmake_serves_where_the_path_has_none(tmp_path, write, monkeypatch):
    pytest.importorskip("cmake", reason="PyPI's cmake is not installed")
    for folder in ("bin", "op"):
        (tmp_path / folder).mkdir()
    for folder in filter(Path.is_dir, map(Path, os.defpath.split(":"))):
        for tool in folder.iterdir():
            if tool.name != "cmake" and not (tmp_path / "bin" / tool.name).is_symlink():
                (tmp_path / "bin" / tool.name).symlink_to(tool)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    write("op/op.c", SOURCE)
    write("op/element.h", RIGHT)
    write("op/build.sh", "cmake -B build && cmake --build build\n")
    write(
        "op/CMakeLists.txt",
        """
        cmake_minimum_required(VERSION 3.16)
        project(op C)
        add_library(op SHARED op.c)
        target_include_directories(op PRIVATE $ENV{ASCEND_HOME_PATH}/include)
        """,
    )
    assert verdict(tmp_path / "op") == "ok"
