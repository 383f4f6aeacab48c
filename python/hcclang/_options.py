"""The options that several verbs share."""

import argparse
from collections.abc import Callable
from typing import Protocol

SOURCE = """\
SOURCE is a Python file, whose function build() returns a program (FILE.py:NAME picks another
function) or which makes one program as it runs; a name from `hcclang list`; a Plan in XML or JSON;
a Bundle; or an MSCCL XML file.
"""
TOPOLOGY = """\
TOPOLOGY is a preset (950:8, 950:2x8, 950:8+4, 950:4x1, a2:4x8, a3:2x16, mesh2d:2x4, dgx1), an HCCL
rank table, or a cluster file.
"""


class NewVerb(Protocol):
    """Adds the verb that calls `function`, and returns its parser."""

    def __call__(
        self, function: Callable[..., object], summary: str, example: str, terms: str = ...
    ) -> argparse.ArgumentParser: ...


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals or not name:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def add_cluster_options(verb: argparse.ArgumentParser) -> None:
    add = verb.add_argument_group("the cluster").add_argument
    add("--topo-file", metavar="FILE", help="the topo file of a version 2.0 rank table")
    add("--down", action="append", metavar="LINK", help="take out link 0-1, or attachment 3@1")
    add(
        "--figure",
        dest="figures",
        type=_assignment,
        action="append",
        metavar="NAME=VALUE",
        help="override a bandwidth or latency that `hcclang topo` lists",
    )
    add("--pod", action="store_true", help="the POD form factor")


def add_source_options(verb: argparse.ArgumentParser, needs_topology: bool = False) -> None:
    add = verb.add_argument
    add("--ranks", type=int, metavar="N", help="passed to build(ranks)")
    add("--topology", required=needs_topology, help="passed to build(topology); gives the ranks")
    add("--target", metavar="T", help="generic, aicpu, ccu, cpu or cpu-window")
    add("--root", type=int, metavar="R", help="the root of a rooted collective")
    add("--in-place", action="store_true", help="the in-place form")
    add_settings_option(verb)
    add_cluster_options(verb)


def add_settings_option(verb: argparse.ArgumentParser) -> None:
    verb.add_argument(
        "--set",
        dest="settings",
        type=_assignment,
        action="append",
        metavar="NAME=VALUE",
        help="another argument of build(); may be repeated",
    )


def add_call_options(verb: argparse.ArgumentParser) -> None:
    add = verb.add_argument
    add("--counts", metavar="FILE", help="each block's elements, for a V variant")
    add("--dtype", help="int8 to int64, uint8 to uint64, fp16, bf16, fp32 (the default) or fp64")
    add("--op", help="sum (the default), prod, max or min")
