"""Turns a command line into a verb's function and its keywords."""

import argparse
import ast
import functools
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import hcclang
from hcclang import Topology, UsageError
from hcclang._cli.options import SOURCE, TOPOLOGY
from hcclang._cli.verbs import add_verbs
from hcclang._verbs.options import comma_list
from hcclang._verbs.steps import is_job, listed

_STATUS = "exit status: 0 fine, 1 the algorithm is at fault, 2 bad usage or an unreadable file"


class _Once(argparse.Action):
    """Stores a value or a constant. An option that contradicts an earlier one is refused."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: Any, values: Any, option: Any = None
    ) -> None:
        value = self.const if self.nargs == 0 else values
        if option and getattr(namespace, self.dest, value) != value:
            parser.error(f"{option} contradicts an earlier option; give only one")
        setattr(namespace, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Once)
        for name, const in [("store_true", True), ("store_false", False)]:
            self.register("action", name, functools.partial(_Once, nargs=0, const=const))

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """A verb refuses unknown options itself, so that the message points to its own help."""
        options, unknown = super().parse_known_args(args, namespace)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return options, unknown

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def _literal(text: str) -> object:
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return text


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="hcclang", description=hcclang.__doc__, epilog=_STATUS, allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"hcclang {hcclang.__version__}")
    verbs = parser.add_subparsers(metavar="VERB", required=True)

    def verb(
        function: Callable[..., object],
        summary: str,
        example: str,
        terms: str = SOURCE + TOPOLOGY,
        first: str = "",
    ) -> argparse.ArgumentParser:
        lines = filter(None, [first, f"hcclang {function.__name__} {example}"])
        sub = verbs.add_parser(
            function.__name__,
            help=summary,
            description="\n  ".join([f"{summary}\n\nexample:", *lines]),
            epilog=f"{terms}\n{_STATUS}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        sub.set_defaults(verb=function)
        sub.add_argument("--json", action="store_true", help="print one JSON object")
        return sub

    add_verbs(verb)
    return parser


def _give_layout_to_job(options: dict[str, Any]) -> None:
    """For a job, a `--layout` without a `--group` replaces its own."""
    key = {hcclang.predict: "sources", hcclang.tune: "collective"}.get(options["verb"])
    if key and "layout" in options and "group" not in options:
        given = listed(options[key])
        if len(given) == 1 and is_job(given[0]):
            options[key] = hcclang.Job.load(given[0])
            options[key].layout = options.pop("layout")


def parse(arguments: Sequence[str]) -> tuple[Callable[..., object], dict[str, Any]]:
    options = vars(_parser().parse_args(arguments))
    options.pop("json", None)
    if "settings" in options:
        options["settings"] = {name: _literal(value) for name, value in options["settings"]}
    for key in options.keys() & {"figures", "attributes"}:
        options[key] = dict(options[key])
    _give_layout_to_job(options)
    keys = ("topo_file", "chip", "down", "figures", "pod", "slow", "late", "routing", "alone")
    groups = ("members", "layout", "group")
    changes = {key: options.pop(key) for key in keys + groups if key in options}
    if isinstance(options.get("topology"), list):
        names = (one for given in options["topology"] for one in comma_list(given))
        options["topology"] = [Topology.load(one, **changes) for one in names]
    elif "topology" in options:
        options["topology"] = Topology.load(options["topology"], **changes)
    elif changes:
        given = next(iter(changes)).replace("_", "-").replace("figures", "figure")
        raise UsageError(f"--{given} changes a cluster, so it needs --topology")
    return options.pop("verb"), options
