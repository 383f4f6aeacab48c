"""The `hcclang` command."""

import argparse
import ast
import dataclasses
import io
import json
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

import hcclang
from hcclang import CheckError, Report, UsageError

_SOURCE = """\
SOURCE is a Python file, whose function build() returns a program (FILE.py:NAME picks another
function) or which makes one program as it runs; a Plan in XML or JSON; or an MSCCL XML file.

exit status: 0 fine, 1 the algorithm is at fault, 2 bad usage or an unreadable file"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see `{self.prog} --help`")


def _setting(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    try:
        return name, ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    except (ValueError, SyntaxError):
        return name, value


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="hcclang", description=hcclang.__doc__)
    parser.add_argument("--version", action="version", version=f"hcclang {hcclang.__version__}")
    verbs = parser.add_subparsers(metavar="VERB", required=True)

    def verb(function: Any, summary: str, example: str) -> argparse.ArgumentParser:
        sub = verbs.add_parser(
            function.__name__,
            help=summary,
            description=f"{summary}\n\nexample: hcclang {function.__name__} {example}",
            epilog=_SOURCE,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        sub.set_defaults(verb=function)
        sub.add_argument("source", metavar="SOURCE")
        sub.add_argument("--ranks", type=int, metavar="N", help="passed to build(ranks)")
        sub.add_argument("--target", metavar="T", help="generic (the default) or aicpu")
        sub.add_argument("--root", type=int, metavar="R", help="the root of a rooted collective")
        sub.add_argument("--in-place", action="store_true", help="the in-place form")
        sub.add_argument(
            "--set",
            dest="settings",
            type=_setting,
            action="append",
            metavar="NAME=VALUE",
            help="another argument of build(); may be repeated",
        )
        sub.add_argument("--json", action="store_true", help="print one JSON object")
        return sub

    verb(hcclang.check, "Prove an algorithm right.", "ring.py --ranks 8")

    sub = verb(hcclang.compile, "Prove it and write its Plan.", "ring.py --ranks 8 -o ring.xml")
    sub.add_argument("-o", "--output", required=True, metavar="FILE", help="a .xml or .json file")

    sub = verb(
        hcclang.simulate,
        "Prove it, run it on numbers and compare with a reference.",
        "ring.py --ranks 8 --count 1000 --dtype bf16",
    )
    sub.add_argument("--count", type=int, metavar="N", help="the elements of one block")
    sub.add_argument("--counts", metavar="FILE", help="each block's elements, for a V variant")
    sub.add_argument("--dtype", help="int8 to int64, uint8 to uint64, fp16, bf16, fp32 or fp64")
    sub.add_argument("--op", help="sum (the default), prod, max or min")
    sub.add_argument("--seed", type=int, help="for the inputs")
    return parser


def _as_json(report: Report) -> dict[str, object]:
    plain = {key: value for key, value in vars(report).items() if key not in ("inputs", "outputs")}
    return plain | {"faults": [dataclasses.asdict(fault) for fault in report.faults]}


def _run(arguments: Sequence[str]) -> int:
    as_json = "--json" in arguments
    try:
        options = vars(_parser().parse_args(arguments))
        options.pop("json", None)
        options["settings"] = dict(options.get("settings", ()))
        report: Report = options.pop("verb")(**options)
    except CheckError as error:
        report = error.report
    except (UsageError, MemoryError) as error:
        message = str(error) or "out of memory"
        print(f"error: {message}", file=sys.stderr)
        if as_json:
            print(json.dumps({"error": message}))
        return 2
    if as_json:
        print(json.dumps(_as_json(report), indent=2))
    else:
        print(report, file=sys.stdout if report else sys.stderr)
        if report and "output" in options:
            print(f"wrote {options['output']}")
    return 0 if report else 1


def main() -> int:
    """Runs the command line, and returns the exit status."""
    # Names in a Plan may hold characters that the terminal's encoding lacks.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr, flush=True)
        # Freeing gigabytes of Plan in good order would take longer than the user wants to wait.
        os._exit(130)
    except BrokenPipeError:
        os._exit(141)
    except OSError as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
        os._exit(2)
    return status
