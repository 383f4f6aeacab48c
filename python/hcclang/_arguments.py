"""Turns a command line into a verb's function and its keywords."""

import argparse
import ast
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import hcclang
from hcclang import (
    Topology,
    UsageError,
    _bench,
    _emulate,
    _generate,
    _plugins,
    _sdk,
    _synthesize,
    _tune,
)
from hcclang._options import (
    SOURCE,
    TOPOLOGY,
    add_call_options,
    add_cluster_options,
    add_source_options,
)

_STATUS = "exit status: 0 fine, 1 the algorithm is at fault, 2 bad usage or an unreadable file"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def _literal(text: str) -> object:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="hcclang", description=hcclang.__doc__, epilog=_STATUS)
    parser.add_argument("--version", action="version", version=f"hcclang {hcclang.__version__}")
    verbs = parser.add_subparsers(metavar="VERB", required=True)

    def verb(
        function: Callable[..., object],
        summary: str,
        example: str,
        terms: str = SOURCE + TOPOLOGY,
    ) -> argparse.ArgumentParser:
        sub = verbs.add_parser(
            function.__name__,
            help=summary,
            description=f"{summary}\n\nexample: hcclang {function.__name__} {example}",
            epilog=f"{terms}\n{_STATUS}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        sub.set_defaults(verb=function)
        sub.add_argument("--json", action="store_true", help="print one JSON object")
        return sub

    sub = verb(hcclang.check, "Prove an algorithm right.", "ring.py --ranks 8")
    sub.add_argument("source", metavar="SOURCE")
    add_source_options(sub)

    sub = verb(hcclang.compile, "Prove it and write its Plan.", "ring.py --ranks 8 -o ring.xml")
    sub.add_argument("source", metavar="SOURCE")
    sub.add_argument("-o", "--output", required=True, metavar="FILE", help="a .xml or .json file")
    add_source_options(sub)

    sub = verb(
        hcclang.simulate,
        "Prove it, run it on numbers and compare with a reference.",
        "ring.py --ranks 8 --count 1000 --dtype bf16",
    )
    sub.add_argument("source", metavar="SOURCE")
    sub.add_argument("--count", type=int, metavar="N", help="the elements of one block")
    sub.add_argument("--seed", type=int, help="for the inputs")
    add_call_options(sub)
    add_source_options(sub)

    sub = verb(
        hcclang.topo,
        "Show a cluster's levels, and the groups that an algorithm gets.",
        "950:8+4 --match mesh,nhr --rank 5",
        TOPOLOGY,
    )
    sub.add_argument("topology", metavar="TOPOLOGY")
    sub.add_argument("--match", metavar="TYPES", help="such as mesh,nhr; or concurrent")
    sub.add_argument("--rank", type=int, metavar="R", help="whose view to show; by default 0")
    sub.add_argument("--engine", metavar="E", help="such as aicpu_ts, ccu_sched, aiv or hostcpu")
    add_cluster_options(sub)

    sub = verb(hcclang.list, "List the library's algorithms.", "allreduce", "")
    sub.add_argument("collective", nargs="?", default=None, metavar="COLLECTIVE")

    sub = verb(
        hcclang.predict,
        "Predict and compare times on a cluster.",
        "ring.py allreduce --topology 950:2x8 --size 64K,512M --html page.html",
    )
    sub.add_argument(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a collective's name stands for all its algorithms",
    )
    sub.add_argument(
        "--size",
        action="append",
        metavar="S",
        help="the bytes of a rank's larger buffer, or a comma list",
    )
    sub.add_argument("--html", metavar="FILE", help="write a self-contained page")
    sub.add_argument("--trace", metavar="FILE", help="write a trace for Perfetto")
    add_call_options(sub)
    add_source_options(sub, needs_topology=True)

    for module in (_synthesize, _tune, _generate, _sdk, _emulate, _bench, _plugins):
        module.register(verb)
    return parser


def parse(arguments: Sequence[str]) -> tuple[Callable[..., object], dict[str, Any]]:
    options = vars(_parser().parse_args(arguments))
    options.pop("json", None)
    if "settings" in options:
        options["settings"] = {name: _literal(value) for name, value in options["settings"]}
    if "figures" in options:
        options["figures"] = dict(options["figures"])
    changes = {
        key: options.pop(key) for key in ("topo_file", "down", "figures", "pod") if key in options
    }
    if isinstance(options.get("topology"), list):
        options["topology"] = [Topology.load(one, **changes) for one in options["topology"]]
    elif "topology" in options:
        options["topology"] = Topology.load(options["topology"], **changes)
    elif changes:
        raise UsageError("--topo-file, --down, --figure and --pod need --topology")
    return options.pop("verb"), options
