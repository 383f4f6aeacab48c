"""Libraries, configs and jobs for the tests of plugins."""

import functools
import itertools
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from plugging import (
    SOURCES,
    STRICT,
    compile_,
)

import hcclang
from hcclang import Communicator


@pytest.fixture
def private_files():
    """Plugins that others can write are refused."""
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def clean_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("HCCL", "ASCEND"))]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="session")
def plugin_toolkit(tmp_path_factory):
    return hcclang.sdk(tmp_path_factory.mktemp("sdk")).path


@pytest.fixture(scope="session")
def library(plugin_toolkit, tmp_path_factory):
    """Builds tests/plugins/plugin.c with some macros, once."""
    home = plugin_toolkit
    folder, numbers = tmp_path_factory.mktemp("plugins"), itertools.count()

    @functools.cache
    def library(**macros):
        path = folder / f"lib{macros.get('NAME', 'test')}{next(numbers)}.so"
        throws = any("throw" in str(value) for value in macros.values())
        line = ["g++", "-xc++"] if throws else ["gcc", "-std=gnu11"]
        line += [f"-D{name}={value}" for name, value in macros.items()]
        line += ["-shared", "-fPIC", *STRICT, f"-I{home}/include", SOURCES / "plugin.c", "-o", path]
        compile_(*line, *[f"-L{home}/lib64", "-lhcomm"] * ("RECORDED" in macros))
        return path

    return library


@pytest.fixture
def job(endpoint):
    """Runs a function on each rank. `plugins` may be a function of the rank."""

    def job(body, plugins=(), ranks=3, **options):
        def rank(number):
            own = plugins(number) if callable(plugins) else plugins
            with Communicator(endpoint, number, ranks, timeout=60, plugins=own, **options) as comm:
                return body(comm)

        with ThreadPoolExecutor(ranks) as pool:
            return list(pool.map(rank, range(ranks)))

    return job


@pytest.fixture
def configure(tmp_path, monkeypatch):
    def configure(**keys):
        (tmp_path / "config.json").write_text(json.dumps(keys, default=str))
        monkeypatch.setenv("HCCLANG_PLUGIN_CONFIG", str(tmp_path / "config.json"))

    return configure
