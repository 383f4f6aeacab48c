"""Odd names, odd paths, and input at and past the limits."""

import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from emulating import open_manifest

import hcclang
from conftest import needs_linux
from hcclang import HCCLANG, Topology, UsageError, chunkCopy, chunkInit, chunkSlice

# If a piece of it escaped from its quotes or its comment, INJECTED would be a word of the code.
ODD = (
    "\"INJECTED' */ INJECTED --> ]]> </script><INJECTED> ]=] ) ${INJECTED} $(INJECTED) {{ 1/0 }}"
    "\nINJECTED\rINJECTED\u2028INJECTED 环 ??/\nINJECTED \\"
)


class Tags(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names = []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.names.append(tag)


def named(name, folder):
    """A Plan and a cluster in which every text that a user chooses is `name`."""
    folder.mkdir()
    cluster = {"format": "hcclang-cluster", "version": 1, "name": name, "chip": "950"}
    links = [{"from": rank, "to": name} for rank in range(2)]
    cluster |= {"servers": [1, 1], "switches": [name], "links": links}
    (folder / "cluster.json").write_text(json.dumps(cluster))
    plan = json.loads(hcclang.toJSON("allreduce/mesh", topology="950:2x1")) | {"name": name}
    for rank in plan["ranks"]:
        for step in (step for queue in rank["queues"] for step in queue["steps"]):
            step |= {"line": f"{name}:1", "step": name}
    (folder / "plan.json").write_text(json.dumps(plan))
    return folder / "plan.json", Topology.load(folder / "cluster.json")


def test_names_stay_text_in_xml_pages_and_traces(tmp_path):
    tags = []
    for nth, name in enumerate(["plain", ODD]):
        plan, cluster = named(name, tmp_path / str(nth))
        top = ElementTree.fromstring(hcclang.toXML(plan))
        assert {top.get("name"), *(step.get("step") for step in top.iter("signal"))} == {name}
        page, trace = plan.with_name("page.html"), plan.with_name("trace.json")
        hcclang.predict(plan, topology=cluster, size="1K", html=page, trace=trace)
        tags.append(Tags(page.read_text(encoding="utf-8")).names)
        assert json.dumps(name)[1:-1] in json.dumps(json.loads(trace.read_bytes()))
    assert tags[0] == tags[1]


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
@pytest.mark.parametrize("target", ["aicpu", "ccu"])
@pytest.mark.parametrize("plugin", [False, True])
def test_names_stay_text_in_projects(tmp_path, target, plugin):
    plan, cluster = named(ODD, tmp_path / "in")
    hcclang.bundle(plan, saved := tmp_path / '"INJECTED) ${x}\n#.json', topology=cluster)
    files = hcclang.generate(saved, tmp_path / "out", target=target, plugin=plugin).files
    mentions = [path for path in files if re.search(rb"\bINJECTED\b", path.read_bytes())]
    assert {path.suffix for path in mentions} <= {".cc", ".h", ".md", ".json"}
    sources = [path for path in mentions if path.suffix in (".cc", ".h")]
    assert sources
    for path in sources:
        text = re.sub(rb"#include.*", b"", path.read_bytes())
        line = ["g++", "-E", "-trigraphs", "-xc++", "-"]
        code = subprocess.run(line, input=text, capture_output=True, check=True).stdout
        assert not re.search(rb"\bINJECTED\b", re.sub(rb'"(\\.|[^"\\\n])*"', b"", code))


def test_each_file_imports_its_own_neighbours(tmp_path):
    for name in ("a", "b"):
        (tmp_path / name / "parts").mkdir(parents=True)
        for file in ("neighbour.py", "parts/__init__.py", "parts/inner.py"):
            (tmp_path / name / file).write_text(f"NAME = {name!r}")
        (source := tmp_path / name / "main.py").write_text(
            "import hcclang, neighbour, parts.inner\n"
            "name = neighbour.NAME + parts.inner.NAME\n"
            "hcclang.HCCLANG(name, hcclang.AllReduce(1, in_place=True))"
        )
        assert hcclang.check(source).name == 2 * name


def test_a_bundles_cluster_may_be_named_like_another_preset(tmp_path):
    hcclang.bundle("reducescatter/ring", path := tmp_path / "b.json", topology="950:3")
    path.write_text(path.read_text().replace("950:3", "950:2"))
    assert hcclang.generate(path, tmp_path / "out").symbols == ("HcclReduceScatter",)


@needs_linux
def test_a_name_in_another_encoding_is_refused_in_words(command):
    name = os.fsdecode("环.json".encode("gbk"))
    assert "??.json: a name must be UTF-8" in command("topo", f"950:{name}", status=2)


@pytest.mark.parametrize("name", ["x" * 300 + ".xml", "x" * 300 + "/a.xml", "folder.xml"])
def test_an_impossible_output_is_refused_before_the_work(tmp_path, name):
    (tmp_path / "folder.xml").mkdir()
    with pytest.raises(UsageError, match=r"\.xml: (cannot write|not a regular file)"):
        hcclang.compile("missing.py", tmp_path / name)


@needs_linux
def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (path := tmp_path / "private.xml").touch(0o600)
    hcclang.compile("allreduce/ring", path, ranks=2)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_setting_that_is_no_literal_is_text(command, write):
    write(
        "a.py",
        "from hcclang import *\ndef build(name): return HCCLANG(name, AllReduce(1, in_place=True))",
    )
    assert command("check", "a.py", "--set", "name={[1]}", "--json")["name"] == "{[1]}"


@pytest.mark.parametrize(("read", "limit"), [(hcclang.check, 4 << 30), (Topology.load, 1 << 30)])
def test_a_file_past_its_limit_is_not_read(tmp_path, read, limit):
    with (path := tmp_path / "sparse.json").open("wb") as file:
        file.truncate(limit + 1)
    with pytest.raises(UsageError, match=f"sparse.json: .* past the limit of {limit:,}"):
        read(path)


def test_the_finest_slices():
    with HCCLANG("fine", hcclang.AllReduce(1)) as program:
        buffers = [chunkInit(0, side) for side in ("input", "output")]
        for pair in zip(*(chunkSlice(buffer, [1, 2**48 - 1]) for buffer in buffers), strict=True):
            chunkCopy(*pair)
        with pytest.raises(UsageError, match=f"exceeds {2**48}"):
            chunkCopy(*(chunkSlice(buffer, 3 * 7 * 11)[0] for buffer in buffers))
    assert hcclang.simulate(hcclang.toXML(program), count=5)


@pytest.mark.parametrize(
    ("verb", "source", "options", "limit"),
    [
        (hcclang.check, "scatter/mesh", {"ranks": 16_385}, "16384 ranks"),
        (hcclang.check, "allgatherv/ring", {"ranks": 16_384}, "67108864 copies"),
        (hcclang.simulate, "allreduce/ring", {"ranks": 8, "size": "342M"}, "8192 MiB"),
        (hcclang.topo, "950:8192x8+1", {}, "65536 ranks"),
        (hcclang.topo, "950:2897", {}, "8388608 links"),
        (hcclang.topo, "mesh2d:256x256", {}, "8388608 links"),
    ],
)
def test_a_job_past_a_limit_is_refused(verb, source, options, limit):
    with pytest.raises(UsageError, match=limit):
        verb(source, **options)


@pytest.mark.parametrize(
    ("key", "value"), [("collective", None), ("topology", "950:" + "2" * 300), ("ranks", None)]
)
def test_a_bad_manifest_is_named(tmp_path, key, value):
    hcclang.generate("allreduce/ring", tmp_path, topology="950:2")
    keys = json.loads((path := tmp_path / "hcclang.json").read_text())
    keys["entries"][0][key] = value
    path.write_text(json.dumps(keys))
    with pytest.raises(UsageError, match=re.escape(str(tmp_path))):
        open_manifest(tmp_path, "allreduce")
