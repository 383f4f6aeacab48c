"""What a plugin loads in turn passes the allow-list too, before any of it runs."""

import os
import shutil

import pytest
from plugging import MARKS, SOURCES, alike, compile_, total

import hcclang

pytest_plugins = ["plugin_fixtures"]
pytestmark = MARKS

REFUSED = "is under no allowed folder"


class Folders:
    """One allowed folder and another, with libraries whose constructors leave a mark."""

    def __init__(self, root, toolkit):
        self.root, self.toolkit = root, toolkit
        self.allowed, self.other, self.marks = (root / name for name in ("a b", "other", "marks"))
        for folder in (self.allowed, self.other, self.marks):
            folder.mkdir()

    def link(self, path, *line):
        compile_("gcc", "-shared", "-fPIC", "-Wl,--no-as-needed", *line, "-o", path)
        return path

    def needed(self, folder, name, *line):
        source = self.root / f"{name}.c"
        mark = f'fclose(fopen("{self.marks / name}", "w"));'
        source.write_text(
            f"#include <stdio.h>\n__attribute__((constructor)) static void run() {{ {mark} }}"
        )
        return self.link(folder / f"lib{name}.so", source, *line)

    def plugin(self, *line, name="my plugin.so"):
        source = [f"-I{self.toolkit}/include", SOURCES / "plugin.c"]
        return self.link(self.allowed / name, *source, *line)

    def ran(self):
        return sorted(mark.name for mark in self.marks.iterdir())


@pytest.fixture
def folders(tmp_path, plugin_toolkit, monkeypatch):
    folders = Folders(tmp_path, plugin_toolkit)
    monkeypatch.setenv("HCCLANG_PLUGIN_ALLOW", str(folders.allowed))
    return folders


def fault(plugin):
    return hcclang.plugins(load=plugin).plugins[0].fault


@pytest.mark.parametrize("way", ["runpath", "rpath", "variable", "link", "path", "cwd", "filter"])
def test_a_dependency_outside_the_list_never_runs(folders, monkeypatch, way):
    outside = folders.needed(folders.other, "outside")
    by_name = [f"-L{folders.other}", "-loutside"]
    filtering = folders.needed(folders.allowed, "filter", f"-Wl,--auxiliary={outside}")
    plugin = folders.plugin(
        *{
            "runpath": [*by_name, "-Wl,--enable-new-dtags,-rpath,$ORIGIN/../other"],
            "rpath": [*by_name, f"-Wl,--disable-new-dtags,-rpath,{folders.other}"],
            "link": [*by_name, "-Wl,-rpath,$ORIGIN"],
            "path": [outside],
            "filter": [filtering],
        }.get(way, by_name)
    )
    (folders.allowed / outside.name).symlink_to(outside)
    if way in ("variable", "cwd"):
        monkeypatch.chdir(folders.other)
        monkeypatch.setenv("LD_LIBRARY_PATH", ":" if way == "cwd" else str(folders.other))
    assert "its dependency " in fault(plugin)
    assert f"{outside} {REFUSED}" in fault(plugin)
    assert folders.ran() == []
    monkeypatch.setenv("HCCLANG_PLUGIN_ALLOW", f"{folders.allowed}:{folders.other}")
    assert fault(plugin) is None
    assert "outside" in folders.ran()


def test_the_check_is_transitive_and_comes_before_all_code(folders, monkeypatch):
    far = folders.needed(folders.other, "far")
    plugin = folders.plugin(folders.needed(folders.allowed, "near", far))
    assert f"{far} {REFUSED}" in fault(plugin)
    monkeypatch.delenv("HCCLANG_PLUGIN_ALLOW")
    far.chmod(0o666)
    assert f"other users can write {far}" in fault(plugin)
    assert folders.ran() == []


@pytest.mark.parametrize("option", ["--audit", "--filter", "--auxiliary"])
def test_a_library_that_the_loader_would_not_list_never_runs(folders, option):
    hidden = folders.needed(folders.other, "hidden")
    assert option in fault(folders.plugin(f"-Wl,{option}={hidden}"))
    assert folders.ran() == []


def test_a_missing_or_blocking_dependency_is_a_fault(folders, monkeypatch):
    needed = folders.needed(folders.allowed, "gone")
    plugin = folders.plugin(f"-L{folders.allowed}", "-lgone", "-Wl,-rpath,$ORIGIN")
    needed.unlink()
    assert "cannot load it: libgone.so" in fault(plugin)
    os.mkfifo(needed)
    monkeypatch.setenv("HCCLANG_PLUGIN_TIMEOUT", "0.3")
    assert "did not return within 0.3 s" in fault(plugin)


def test_the_systems_and_the_toolkits_libraries_need_no_listing(folders, job):
    toolkit = folders.toolkit / "lib64"
    line = ["-lm", "-lstdc++", f"-L{toolkit}", "-lhccl", "-lascendcl", f"-Wl,-rpath,{toolkit}"]
    assert alike(job(total, [folders.plugin(*line)], ranks=2)) == "Test"
    for name in ("hccl", "stdc++"):
        assert REFUSED in fault(folders.plugin(folders.needed(folders.other, name)))
    assert folders.ran() == []


def test_the_dependencies_of_an_implementation_are_checked(folders, library):
    (folders.allowed / "AllReduce").mkdir()
    selector = library(SELECTOR="Sum", IMPLEMENTATION='"libimpl.so"')
    shutil.copy(selector, folders.allowed / "AllReduce/libhccl_plugin_allreduce_selector.so")
    outside = folders.needed(folders.other, "outside")
    folders.plugin("-DRECORDED", outside, name="AllReduce/libimpl.so")
    listing = hcclang.plugins("allreduce", size=400, ranks=2, load=folders.allowed)
    assert f"{outside} {REFUSED}" in listing.algorithms[0].fault
    assert (listing.choice.algorithm, folders.ran()) == ("default", [])


def test_a_kernel_and_its_dependencies_are_checked(folders, monkeypatch):
    descriptor = folders.other / "kernel.json"
    descriptor.write_text(
        '{"Run": {"opInfo": {"opKernelLib": "AICPUKernel", "kernelSo": "libkernel.so", '
        '"functionName": "Run"}}}'
    )
    loader = folders.root / "loader.c"
    loader.write_text(
        f"""
        #include <acl/acl.h>
        void LoadKernel(void)
        {{
            aclrtBinHandle binary;
            aclrtFuncHandle function;
            aclrtStream stream;
            aclrtArgsHandle arguments;
            aclrtBinaryLoadOption option = {{ACL_RT_BINARY_LOAD_OPT_CPU_KERNEL_MODE}};
            aclrtBinaryLoadOptions options = {{&option, 1}};
            aclrtBinaryLoadFromFile("{descriptor}", &options, &binary);
            aclrtBinaryGetFunction(binary, "Run", &function);
            aclrtKernelArgsInit(function, &arguments);
            aclrtKernelArgsFinalize(arguments);
            aclrtCreateStream(&stream);
            aclrtLaunchKernelWithConfig(function, 1, stream, 0, arguments, 0);
            aclrtSynchronizeStream(stream);
        }}
        """
    )
    step = "-DAT_EXECUTOR={void LoadKernel(void); LoadKernel();}"
    plugin = folders.plugin("-DRECORDED", step, loader)
    outside = folders.needed(folders.other, "outside")

    def ran():
        hcclang.plugins("allreduce", size=400, ranks=2, load=plugin)
        return folders.ran()

    kernel = folders.needed(folders.other, "kernel", outside)
    assert ran() == []
    kernel.rename(folders.allowed / kernel.name)
    assert ran() == []
    monkeypatch.setenv("HCCLANG_PLUGIN_ALLOW", f"{folders.allowed}:{folders.other}")
    assert ran() == ["kernel", "outside"]


def test_ranks_whose_dependencies_differ_do_not_use_the_plugin(folders, job, monkeypatch):
    monkeypatch.delenv("HCCLANG_PLUGIN_ALLOW")
    folders.needed(folders.allowed, "shared")
    folders.needed(folders.other, "shared", "-lm")
    plugin = folders.plugin(f"-L{folders.allowed}", "-lshared", "-Wl,-rpath,$ORIGIN")
    copies = [plugin, shutil.copy(plugin, folders.other)]
    assert alike(job(total, lambda rank: [copies[rank]], ranks=2)) != "Test"
    shutil.copy(folders.allowed / "libshared.so", folders.other)
    assert alike(job(total, lambda rank: [copies[rank]], ranks=2)) == "Test"
