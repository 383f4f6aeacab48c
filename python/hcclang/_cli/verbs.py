"""Each verb's arguments and help."""

import argparse
from collections.abc import Sequence
from typing import Any

import hcclang
from hcclang._cli.options import (
    COLLECTIVE,
    FULL_MESH,
    ONE_SIZE,
    SOURCE,
    TIMED_TARGET,
    TOPOLOGY,
    NewVerb,
    add_call_options,
    add_cluster_options,
    add_options,
    add_source_options,
)


def add_verbs(verb: NewVerb) -> None:
    """In the order in which the help lists them."""
    for add in (
        _proofs,
        _topo,
        _list,
        _predict,
        _calibrate,
        _counts,
        _synthesize,
        _tune,
        _generate,
        _sdk,
        _emulate,
        _bench,
        _plugins,
    ):
        add(verb)


def _proofs(verb: NewVerb) -> None:
    sub = verb(hcclang.check, "Prove an algorithm right.", "allreduce/ring --ranks 8")
    sub.add_argument("source", metavar="SOURCE")
    add_source_options(sub)

    sub = verb(
        hcclang.compile, "Prove it and write its Plan.", "allreduce/ring --ranks 8 -o ring.xml"
    )
    sub.add_argument("source", metavar="SOURCE")
    sub.add_argument("-o", "--output", required=True, metavar="FILE", help="a .xml or .json file")
    sub.add_argument("--dump-passes", metavar="DIR", help="write the state after each pass there")
    add_options(sub, "force")
    add_source_options(sub)

    sub = verb(
        hcclang.simulate,
        "Prove it, run it on numbers and compare with a reference.",
        "allreduce/ring --ranks 8 --count 1000 --dtype bf16",
    )
    sub.add_argument("source", metavar="SOURCE")
    add_options(sub, "size", "count", "seed", size=ONE_SIZE)
    add_call_options(sub)
    add_options(sub, "accumulate")
    add_source_options(sub)


def _topo(verb: NewVerb) -> None:
    sub = verb(
        hcclang.topo,
        "Show a cluster's levels, an algorithm's groups, and whether HCCL would accept a table.",
        "950:8+4 --match mesh,nhr --rank 5",
        TOPOLOGY,
    )
    add = sub.add_argument
    add("topology", metavar="TOPOLOGY")
    add("--match", metavar="TYPES", help="such as mesh,nhr; or concurrent")
    add("--rank", type=int, metavar="R", help="whose view to show; by default 0")
    add("--engine", metavar="E", help="such as aicpu_ts, ccu_sched, aiv or hostcpu")
    add_options(sub, attribute="one of HCCL's for the algorithm, such as level_counts=1-2")
    add_options(sub, "dtype", "op", "in_place")
    add_cluster_options(sub)


def _list(verb: NewVerb) -> None:
    sub = verb(hcclang.list, "List the library's algorithms.", "allreduce", COLLECTIVE)
    sub.add_argument("collective", nargs="?", default=None, metavar="COLLECTIVE")


def _predict(verb: NewVerb) -> None:
    sub = verb(
        hcclang.predict,
        "Predict and compare times on a cluster.",
        "allreduce --topology 950:2x4 --size 64K,512M --html page.html",
    )
    add = sub.add_argument
    add(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="a collective stands for all its algorithms; a job file for its whole step",
    )
    add_options(sub, "size", "hccl", "html")
    add("--trace", metavar="FILE", help="write a trace for Perfetto")
    _add_overlap_options(sub)
    add_call_options(sub)
    add_source_options(sub, ranks=FULL_MESH, target=TIMED_TARGET)


def _add_overlap_options(verb: argparse.ArgumentParser) -> None:
    add = verb.add_argument_group("overlap with a matrix product").add_argument
    product = "its time, such as 803us, or MxKxN@RATE, such as 4096x3072x8192@257TFLOPS"
    add("--compute-before", metavar="PRODUCT", help=f"it precedes the collective: {product}")
    add("--compute-after", metavar="PRODUCT", help="the same, if it follows the collective")
    add("--rows", type=int, metavar="M", help="its rows; tiles are multiples of 128")
    add("--tiles", metavar="ROWS", help="also rate this tiling, such as 512,4x896")
    add("--slowdown", type=float, metavar="X", help="of both while both run; by default 1.15")


def _calibrate(verb: NewVerb) -> None:
    sub = verb(
        hcclang.calibrate,
        "Fit a cluster's figures to measured times.",
        "hccl_test.log --topology a2:8 --collective allreduce -o mine.json",
        "A LOG is the output of hccl_test, nccl-tests or a generated test program, or msprof's\n"
        f"communication.json or communication_matrix.json.\n{TOPOLOGY}",
        first="echo '67108864 | 1250.00 | 53.68709 | success' > hccl_test.log",
    )
    add = sub.add_argument
    add("logs", nargs="+", metavar="LOG")
    add("-o", "--output", metavar="FILE", help="the cluster file to write, for --topology")
    add("--collective", metavar="COLLECTIVE", help="what was measured, if the log does not say")
    add("--algorithm", metavar="SOURCE", help="what ran, if not the library's own choice")
    add_options(sub, "dtype", "op", "root", "in_place", "set", "hccl", "force")
    add_options(
        sub,
        topology="the cluster on which the times were measured",
        target="the engine that ran: aicpu (the default on Ascend), ccu, aiv or generic",
        html="write a page that plots measured and predicted times",
    )
    add_cluster_options(sub)


def _counts(verb: NewVerb) -> None:
    sub = verb(
        hcclang.counts,
        "Draw the counts of an MoE layer's All2AllV, for --counts.",
        "--ranks 16 --tokens 512 --experts 64 --top-k 4 --hidden 7168 --skew 3 -o counts.json",
        TOPOLOGY,
    )
    add = sub.add_argument
    add("-o", "--output", metavar="FILE", help="the counts file to write")
    add("--tokens", type=int, required=True, metavar="N", help="on each rank")
    add("--experts", type=int, required=True, metavar="N", help="on all ranks together")
    add("--top-k", type=int, required=True, metavar="K", help="the experts of each token")
    add("--hidden", type=int, metavar="N", help="the elements of a token; by default 1")
    add("--skew", type=float, metavar="X", help="the hottest rank gets this many times the mean")
    add("--hot", type=int, action="append", metavar="R", help="a hot rank; the hottest first")
    add("--samples", type=int, metavar="N", help="how many matrices to draw; by default 1")
    add("--combine", action="store_true", help="the way back, from the experts")
    add_options(sub, "ranks", "topology", "seed")
    add_cluster_options(sub)


def _add_samples(sub: argparse.ArgumentParser) -> None:
    words = "for a V variant: each block's elements, in one or more samples; may be repeated"
    sub.add_argument("--counts", action="append", metavar="FILE", help=words)


def _synthesize(verb: NewVerb) -> None:
    sub = verb(
        hcclang.synthesize,
        "Find a fast algorithm for a cluster and a size, and prove it.",
        "allgather --topology 950:4+2 --size 512M -o allgather.xml",
        "COLLECTIVE is allreduce, allgather, reducescatter, all2all, scatter, gather, broadcast,\n"
        f"reduce or a V variant. Ctrl-C ends the search with its best so far.\n{TOPOLOGY}",
    )
    add = sub.add_argument
    add("collective", metavar="COLLECTIVE")
    add("-o", "--output", metavar="FILE", help="a .xml or .json file for the Plan")
    add_options(sub, "size", "ranks", "topology", size=ONE_SIZE, ranks=FULL_MESH)
    _add_samples(sub)
    add_options(
        sub,
        "target",
        "root",
        "in_place",
        "dtype",
        "op",
        "seed",
        "budget",
        "hccl",
        "html",
        target=TIMED_TARGET,
    )
    add_cluster_options(sub)


def _tune(verb: NewVerb) -> None:
    sub = verb(
        hcclang.tune,
        "Pick the fastest algorithm for each range of sizes, and write a Bundle.",
        "allreduce --topology 950:4 --topology 950:2x2 --size 64K,64M -o tuned.json",
        "The candidates are the sources, the library and synthesis. Ctrl-C ends a predicted sweep\n"
        f"with its best so far.\n{COLLECTIVE}{SOURCE}{TOPOLOGY}",
    )
    add = sub.add_argument
    add("collective", metavar="COLLECTIVE", help="or a job file, to tune its step as a whole")
    add("sources", nargs="*", default=(), metavar="SOURCE", help="algorithms of your own")
    add("-o", "--output", metavar="FILE", help="a .json file for the Bundle, or for the job")
    add("--topology", action="append", help="a cluster; may be repeated")
    add_options(sub, ranks=FULL_MESH, size="the sizes to compare at, as a comma list")
    _add_samples(sub)
    add(
        "--batch-invariant",
        action="store_true",
        help="a token's result depends on neither the batch size nor its place in the batch",
    )
    add("--measure", action="store_true", help="time on this host's CPU runtime")
    add("--no-synthesis", dest="synthesis", action="store_false", help="search for no new ones")
    add_options(sub, "hccl")
    add("--rules", metavar="FILE", help="with --hccl: write rules for HCCL's tuner plugin")
    add_options(sub, root="only this root; by default every one")
    targets = f"{TIMED_TARGET}; aiv,aicpu or aiv,ccu takes the faster at each size"
    add_options(sub, "target", "in_place", "dtype", "op", "seed", "budget", "set", target=targets)
    add_cluster_options(sub)


def _generate(verb: NewVerb) -> None:
    sub = verb(
        hcclang.generate,
        "Prove it and write a custom HCCL operator in C++.",
        "allreduce/ring --ranks 8 --target aicpu -o ring-operator",
    )
    add = sub.add_argument
    add("source", metavar="SOURCE")
    add("-o", "--output", metavar="DIR", help="write a whole project there")
    add("--into", metavar="TEMPLATE", help="write an entrant's files into their template")
    add("--symbol", metavar="NAME", help="export this name instead of the standard one")
    add("--plugin", action="store_true", help="write it as a plugin that HCCL's broker loads")
    add("--cann", metavar="VERSION", help="9.1 or 9.2: refuse what that version cannot hold")
    add_options(sub, "force", "size", "dtype", size="predict the operator's time for these sizes")
    add_options(sub, "accumulate")
    add(
        "--out-of-place",
        dest="in_place",
        action="store_false",
        help="serve no calls in place, and so keep no scratch for them",
    )
    add_source_options(sub, target="aicpu, ccu or aiv", root="only this root; by default every one")


def _sdk(verb: NewVerb) -> None:
    sub = verb(
        hcclang.sdk, "Lay out the emulated toolkit, to use as ASCEND_HOME_PATH.", "toolkit", ""
    )
    sub.add_argument("directory", metavar="DIR")
    add_options(sub, "force")


def _emulate(verb: NewVerb) -> None:
    sub = verb(
        hcclang.emulate,
        "Build and run an operator without an NPU, prove it and predict its time.",
        "ring-operator --size 512K,4M",
        "After `--` comes a test program to run instead: hcclang emulate --ranks 4 -- ./my_test\n"
        "With a PROJECT, it can use that one.\n"
        "Comma lists of collectives, topologies or engines give a table, a row for each size.\n"
        + TOPOLOGY,
        first="hcclang generate allreduce/ring --ranks 4 -o ring-operator",
    )
    add = sub.add_argument
    add(
        "project",
        nargs="?",
        default=None,
        metavar="PROJECT",
        help="an operator's folder, or one with HCCL's built libraries",
    )
    add("--collective", action="append", help="such as allreduce; or a source that defines one")
    add("--engine", action="append", metavar="E", help="ask for aicpu, ccu, ccu-ms or aiv")
    add_options(sub, size="a rank's larger buffer, or a comma list; by default many are tried")
    add_options(sub, "count")
    add_call_options(sub)
    add_options(sub, accumulate="fp32: it must sum 16-bit floats in that, and round once")
    add_options(sub, "root", "in_place")
    add("--pairs", metavar="A-B,...", help="who sends to whom in a sendrecv; by default 0-1,2-3...")
    add("--symbol", metavar="NAME", help="the function, if it has no usual name")
    add(
        "--exclusive",
        action="store_true",
        help="HCCL never uses the communicator first, as in the contest",
    )
    add("--cann", metavar="VERSION", help="9.1 or 9.2; by default what either accepts")
    add("--no-data", dest="data", action="store_false", help="move no data: only prove and predict")
    add("--calls", type=int, metavar="N", help="the calls in a row; by default 2")
    add("--timeout", metavar="TIME", help="a longer silence is a hang; by default 20s")
    add("-o", "--output", metavar="FILE", help="save one call's Plan, as .xml or .json")
    add_options(sub, ranks="in servers of 8; by default the project's, or 8")
    add("--topology", action="append", help="the cluster; gives the ranks")
    add_cluster_options(sub)
    _take_command(sub)


def _bench(verb: NewVerb) -> None:
    sub = verb(
        hcclang.bench,
        "Run it on real processes, verify the result and time it.",
        "allreduce/ring --ranks 2 --size 8,64K --buffers window",
    )
    add = sub.add_argument
    add("source", metavar="SOURCE", help="a collective's name stands for the default algorithm")
    add_options(sub, "size")
    add("--collective", metavar="COLLECTIVE", help="which of a Bundle's, if it has several")
    add("--buffers", metavar="KIND", help="plain (the default) or window")
    add_call_options(sub)
    add_options(sub, "accumulate")
    add_source_options(sub)
    add = sub.add_argument_group("as one rank of a job, if no launcher says so").add_argument
    add("--endpoint", metavar="tcp://HOST:PORT", help="where rank 0 listens")
    add("--rank", type=int, metavar="R", help="which of the --ranks this process is")


def _plugins(verb: NewVerb) -> None:
    sub = verb(
        hcclang.plugins,
        "List the plugins that loaded and those that did not, and explain a choice.",
        "allreduce --size 1M --ranks 4 --load tuned.json",
        COLLECTIVE + TOPOLOGY,
        first="hcclang tune allreduce --ranks 4 --target cpu --size 1M -o tuned.json",
    )
    add = sub.add_argument
    add("collective", nargs="?", default=None, metavar="COLLECTIVE", help="choose for this call")
    add_options(sub, "size", "count", "dtype", "op", "root", "ranks", "topology", size=ONE_SIZE)
    add("--load", action="append", metavar="PATH", help="one more plugin; may be repeated")
    add("--config", metavar="FILE", help="instead of HCCLANG_PLUGIN_CONFIG")
    add_cluster_options(sub)


def _take_command(parser: argparse.ArgumentParser) -> None:
    """Has all that follows `--` parsed as `command`, which argparse has no way to say."""
    parse = parser.parse_known_args

    def split(words: Sequence[str], namespace: Any = None) -> tuple[Any, list[str]]:
        if "--" not in words:
            return parse(words, namespace)
        options, unknown = parse(words[: words.index("--")], namespace)
        options.command = words[words.index("--") + 1 :]
        return options, unknown

    vars(parser)["parse_known_args"] = split
