"""The options that several verbs share."""

import argparse
from collections.abc import Callable
from typing import Any, Protocol

SOURCE = """\
SOURCE is a name from `hcclang list`, a Plan in XML or JSON, a Bundle, an MSCCL XML file or a
Python file. That makes one program as it runs, or has a function build() that returns one and is
given ranks, topology, root and in_place if it asks (FILE.py:NAME picks another function).
"""
TOPOLOGY = """\
TOPOLOGY is a preset (950:8, 950:2x8, 950:8+4, 950:4x1, a2:4x8, a3:2x16, mesh2d:2x4, dgx1), an HCCL
rank table, a 950 host's root-info file, or a cluster file.
"""
COLLECTIVE = """\
COLLECTIVE is allreduce, allgather, reducescatter, all2all, scatter, gather, broadcast, reduce and
so on, in any usual spelling.
"""


class NewVerb(Protocol):
    """Adds the verb that calls `function`, and returns its parser.

    `example` has arguments that work in any folder, once the command line `first` has run.
    """

    def __call__(
        self,
        function: Callable[..., object],
        summary: str,
        example: str,
        terms: str = ...,
        first: str = ...,
    ) -> argparse.ArgumentParser: ...


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


_ASSIGNMENTS = {"type": _assignment, "action": "append", "metavar": "NAME=VALUE"}
_SHARED: dict[str, dict[str, Any]] = {
    "ranks": {"type": int, "metavar": "N", "help": "how many ranks take part"},
    "topology": {"help": "the cluster; gives the ranks"},
    "target": {"metavar": "T", "help": "generic (the default), aicpu, ccu, aiv, cpu or cpu-window"},
    "root": {"type": int, "metavar": "R", "help": "the root of a rooted collective; by default 0"},
    "in_place": {"action": "store_true", "help": "the in-place form"},
    "set": _ASSIGNMENTS | {"dest": "settings", "help": "an argument of build(); may be repeated"},
    "size": {
        "action": "append",
        "metavar": "S",
        "help": "the bytes of a rank's larger buffer, such as 512K, or a comma list",
    },
    "count": {"type": int, "metavar": "N", "help": "instead of a size: the elements of one block"},
    "counts": {"metavar": "FILE", "help": "each block's elements, for a V variant"},
    "dtype": {
        "help": "int8 to int64, uint8 to uint64, fp16, bf16, fp32 (the default) or fp64; without a "
        "reduction also fp8e4m3, fp8e5m2, fp8e8m0 or hif8"
    },
    "op": {"help": "sum (the default), prod, max or min"},
    "accumulate": {"metavar": "TYPE", "help": "fp32: sum 16-bit floats in that, and round once"},
    "seed": {"type": int, "metavar": "N", "help": "decides every random choice; by default 0"},
    "budget": {"metavar": "TIME", "help": "end the search after this long, such as 10s or 2m"},
    "hccl": {"metavar": "DIR", "help": "compare with HCCL's own libraries, built in this folder"},
    "html": {"metavar": "FILE", "help": "write a self-contained page"},
    "force": {"action": "store_true", "help": "overwrite files that were edited"},
    "attribute": _ASSIGNMENTS | {"dest": "attributes"},
}
ONE_SIZE = "the bytes of a rank's larger buffer, such as 512K"
TIMED_TARGET = (
    "aicpu (the default on Ascend), ccu, aiv, generic (an ideal engine), cpu or cpu-window"
)
FULL_MESH = "without a topology: a full mesh of so many 950s"


def add_options(verb: argparse.ArgumentParser, *names: str, **helps: str) -> None:
    """Adds shared options: `names` as they are, and `helps` with other words."""
    for name in dict.fromkeys([*names, *helps]):
        words: dict[str, Any] = {"help": helps[name]} if name in helps else {}
        verb.add_argument(f"--{name.replace('_', '-')}", **_SHARED[name] | words)


def add_cluster_options(verb: argparse.ArgumentParser) -> None:
    add = verb.add_argument_group("the cluster").add_argument
    add("--topo-file", metavar="FILE", help="the topo file of a version 2.0 rank table")
    add("--chip", metavar="CHIP", help="a2, a3 or 950, which a rank table does not say")
    add("--down", action="append", metavar="LINK", help="take out link 0-1, or attachment 3@1")
    add("--slow", action="append", metavar="LINK=SHARE", help="slow a link, as in 3@1=10%%")
    add("--late", action="append", metavar="RANK=TIME", help="a rank enters late, as in 5=200us")
    add("--routing", metavar="HOW", help="spray over equal paths (the default), or hash to one")
    add(
        "--figure",
        dest="figures",
        type=_assignment,
        action="append",
        metavar="NAME=VALUE",
        help="override a bandwidth or latency that `hcclang topo` lists",
    )
    add("--alone", action="store_true", help="each call finds the AICPU idle, and wakes it")
    add("--pod", action="store_true", help="the POD form factor")
    add("--members", action="append", metavar="RANKS", help="run on these ranks, as in 0,8,16-23")
    add("--layout", metavar="SIZES", help="the job's ranks as a grid, as in tp=8,dp=64")
    add("--group", metavar="NAME", help="run on all of the layout's groups of this kind at once")


def add_source_options(verb: argparse.ArgumentParser, **helps: str) -> None:
    add_options(verb, "ranks", "topology", "target", "root", "in_place", "set", **helps)
    add_cluster_options(verb)


def add_call_options(verb: argparse.ArgumentParser) -> None:
    add_options(verb, "counts", "dtype", "op")
