"""Each name of the language does what the reference says, judged on NumPy's own results."""

import contextvars
import inspect
import re
import threading
import traceback
from collections.abc import Sequence

import numpy as np
import pytest

import hcclang
from hcclang import (
    CHECK,
    HCCLANG,
    All2All,
    All2AllV,
    AllGather,
    AllGatherV,
    AllReduce,
    Broadcast,
    CheckError,
    Collective,
    Gather,
    Reduce,
    ReduceScatter,
    ReduceScatterV,
    Scatter,
    SendRecv,
    UsageError,
    chunkCopy,
    chunkCopyReduce,
    chunkInit,
    chunkSlice,
    group,
    simulate,
    submit,
    toJSON,
    toXML,
)

N, ROOT, COUNT = 3, 1, 67
ALL = range(N)
# For each: a rank's number of input blocks, and the (rank, block) pairs of each output block.
DEFINITIONS = {
    AllReduce: (lambda r: 1, lambda r: [[(q, 0) for q in ALL]]),
    AllGather: (lambda r: 1, lambda r: [[(q, 0)] for q in ALL]),
    ReduceScatter: (lambda r: N, lambda r: [[(q, r) for q in ALL]]),
    All2All: (lambda r: N, lambda r: [[(q, r)] for q in ALL]),
    Scatter: (lambda r: N * (r == ROOT), lambda r: [[(ROOT, r)]]),
    Gather: (lambda r: 1, lambda r: [[(q, 0)] for q in ALL if r == ROOT]),
    Broadcast: (lambda r: int(r == ROOT), lambda r: [[(ROOT, 0)]]),
    Reduce: (lambda r: 1, lambda r: [[(q, 0) for q in ALL]] if r == ROOT else []),
}


def direct(collective, inputs, outputs):
    """Combines every output block in scratch, and then moves them all home."""
    with HCCLANG("direct", collective) as program:
        blocks = [inputs(r) and chunkSlice(chunkInit(r, "input"), inputs(r)) for r in ALL]
        moves = []
        for rank in ALL:
            for index, ((q, j), *others) in enumerate(outputs(rank)):
                total = chunkCopy(blocks[q][j], chunkInit(rank, "scratch", like=blocks[q][j]))
                for q, j in others:
                    chunkCopyReduce(blocks[q][j], total)
                home = chunkSlice(chunkInit(rank, "output"), len(outputs(rank)))[index]
                moves.append((total, home))
        for total, home in moves:
            chunkCopy(total, home)
    return program


def assert_matches_numpy(program, inputs, outputs, length, target, **sizes):
    rng = np.random.default_rng(1)
    blocks = [[rng.integers(-99, 99, length(r, j)) for j in range(inputs(r))] for r in ALL]
    arrays = [np.concatenate(row) if row else None for row in blocks]
    result = simulate(program, inputs=arrays, target=target, **sizes)
    assert result.verdict == "ok", result
    for rank in ALL:
        expected = [x for pairs in outputs(rank) for x in sum(blocks[q][j] for q, j in pairs)]
        assert result.outputs[rank].tolist() == expected


@pytest.mark.parametrize("target", ["generic", "aicpu"])
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("kind", DEFINITIONS)
def test_built_in_collectives(kind, in_place, target):
    root = {"root": ROOT} if "root" in inspect.signature(kind).parameters else {}
    program = direct(kind(N, in_place=in_place, **root), *DEFINITIONS[kind])
    assert_matches_numpy(program, *DEFINITIONS[kind], lambda r, j: COUNT, target)


@pytest.mark.parametrize("target", ["generic", "aicpu"])
@pytest.mark.parametrize(
    ("collective", "like", "counts", "length"),
    [
        (AllGatherV(N), AllGather, [5, 0, 70], lambda c, r, j: c[r]),
        (AllGatherV(N, in_place=True), AllGather, [5, 0, 70], lambda c, r, j: c[r]),
        (ReduceScatterV(N), ReduceScatter, [0, 41, 3], lambda c, r, j: c[j]),
        (ReduceScatterV(N, in_place=True), ReduceScatter, [0, 41, 3], lambda c, r, j: c[j]),
        (All2AllV(N), All2All, [[1, 0, 9], [33, 2, 2], [0, 0, 50]], lambda c, r, j: c[r][j]),
    ],
)
def test_v_variants(collective, like, counts, length, target):
    program, definition = direct(collective, *DEFINITIONS[like]), DEFINITIONS[like]
    lengths = lambda r, j: length(counts, r, j)  # noqa: E731
    assert_matches_numpy(program, *definition, lengths, target, counts=counts)


def test_displacements_place_the_blocks():
    program = direct(AllGatherV(N), *DEFINITIONS[AllGather])
    counts = {"counts": [1, 2, 1], "output_displacements": [[5, 0, 3]] * N}
    result = simulate(program, inputs=[[1], [2, 3], [4]], counts=counts)
    assert result.outputs[2].tolist() == [2, 3, 0, 4, 0, 1]


def test_send_receive_and_custom_collectives():
    sends = (lambda r: [2, 0, 1][r], lambda r: [[[(2, 0)]], [[(0, 0)]], [[(0, 1)]]][r])
    custom = (lambda r: 2, lambda r: [[(0, 1), (r, 0)], [(2, 1)]][: r + 1])
    for collective, definition in [
        (SendRecv(N, [(0, 1), (2, 0), (0, 2)]), sends),
        (Collective("mine", [2] * N, [custom[1](r) for r in ALL]), custom),
    ]:
        program = direct(collective, *definition)
        assert_matches_numpy(program, *definition, lambda r, j: COUNT, "generic")


def test_in_place_buffers_alias_as_in_nccl():
    with HCCLANG("alias", AllGather(4, in_place=True)):
        assert chunkInit(2, "input") == chunkSlice(chunkInit(2, "output"), 4)[2]
    with HCCLANG("alias", Scatter(4, root=3, in_place=True)):
        assert chunkInit(3, "output") == chunkSlice(chunkInit(3, "input"), 4)[3]


def test_slices_are_a_sequence_of_exact_fractions():
    with HCCLANG("slices", AllReduce(2)):
        whole = chunkInit(1, "input")
        elevenths = chunkSlice(whole, 11)
        first, second = chunkSlice(whole, [4, 7])
        assert (first, second, elevenths[:]) == (elevenths[:4], elevenths[4:], whole)
        assert elevenths[-1] == chunkSlice(second, np.int64(7))[6] == next(reversed(elevenths))
        assert isinstance(elevenths, Sequence)
        assert (len(elevenths), first.rank) == (11, 1)
        assert repr(second) == "<Chunk: rank 1's input[4/11..1]>"


def test_a_group_swaps_where_plain_copies_would_not():
    def swap(context):
        with HCCLANG("swap", All2All(2, in_place=True)) as program:
            a, b = chunkSlice(chunkInit(0, "input"), 2)[1], chunkSlice(chunkInit(1, "input"), 2)[0]
            with context():
                assert chunkCopy(a, b) is b
                chunkCopy(b, a)
        return simulate(program, inputs=[[1, 2], [3, 4]])

    assert [output.tolist() for output in swap(group).outputs] == [[1, 3], [2, 4]]
    assert swap(threading.Lock).verdict == "wrong-result"


def test_data_may_rest_at_another_fraction_of_a_user_buffer():
    with HCCLANG("detour", Broadcast(2)) as program:
        halves = [chunkSlice(chunkInit(rank, "output"), 2) for rank in (0, 1)]
        low, high = chunkSlice(chunkInit(0, "input"), 2)
        chunkCopy(chunkCopy(low, halves[1][1]), halves[1][0])
        chunkCopy(high, halves[1][1])
        chunkCopy(chunkInit(1, "output"), chunkInit(0, "output"))
    assert simulate(program, inputs=[[1, 2, 3], None]).outputs[0].tolist() == [1, 2, 3]


def test_the_last_three_take_the_open_program_as_it_stands():
    with HCCLANG("growing", AllReduce(1)) as program:
        with pytest.raises(CheckError):
            CHECK()
        with pytest.raises(CheckError):
            toJSON()
        assert "<copy" not in toXML(check=False)
        chunkCopy(chunkInit(0, "input"), chunkInit(0, "output"))
        assert CHECK(count=5).verdict == "ok"
        inside = toXML()
    assert inside == toXML(program)


def test_contexts_nest_and_belong_to_their_thread():
    with HCCLANG("outer", AllReduce(2)):
        with HCCLANG("inner", AllReduce(5)):
            assert chunkInit(4, "input").rank == 4
        with pytest.raises(UsageError, match="out of range"):
            chunkInit(4, "input")
        with pytest.raises(UsageError, match="outside a program"):
            contextvars.Context().run(chunkInit, 0, "input")


with HCCLANG("other", AllReduce(2)):
    FOREIGN = chunkInit(0, "input")


def overlap(a, b):
    with group():
        chunkCopyReduce(a, b)
        chunkCopy(a, b)


def within_group(call):
    with group():
        call()


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda a, b: chunkCopy(chunkSlice(a, 3)[0], b), UsageError, "unequal.*1/3.*same size"),
        (lambda a, b: chunkInit(2, "input"), UsageError, "rank 2 is out of range.*0 to 1"),
        (lambda a, b: chunkInit(-1, "input"), UsageError, "rank -1 is out of range"),
        (lambda a, b: chunkInit(1, "output"), UsageError, "rank 1 has no output"),
        (lambda a, b: chunkInit(0, "tmp"), UsageError, 'use "input", "output" or "scratch"'),
        (lambda a, b: chunkInit(0, "scratch"), UsageError, "pass like="),
        (lambda a, b: chunkInit(0, "input", like=a), UsageError, "only for scratch"),
        (lambda a, b: chunkInit(0, "scratch", like=FOREIGN), UsageError, "another program"),
        (lambda a, b: chunkCopy(FOREIGN, b), UsageError, "another program"),
        (lambda a, b: chunkSlice(FOREIGN, 2), UsageError, "another program"),
        (lambda a, b: chunkSlice(a, 0), UsageError, "cannot be empty"),
        (lambda a, b: chunkSlice(a, [1, -1]), UsageError, "cannot be empty"),
        (lambda a, b: chunkSlice(a, []), UsageError, "cannot be empty"),
        (lambda a, b: chunkSlice(a, [0.4, 0.6]), TypeError, "whole weights"),
        (lambda a, b: chunkSlice(a, 2**70), UsageError, "too fine"),
        (lambda a, b: chunkSlice(a, 4)[4], IndexError, "0 to 3"),
        (lambda a, b: chunkSlice(a, 4)[::2], UsageError, "contiguous"),
        (lambda a, b: chunkSlice(a, 4)[2:2], UsageError, "never empty"),
        (lambda a, b: chunkCopy(chunkSlice(a, 2), b), TypeError, "index the parts"),
        (lambda a, b: chunkCopy(a, b, by="both"), UsageError, "src, dst"),
        (lambda a, b: chunkCopy(a, b, lane=-1), UsageError, "lane=-1 is out of range"),
        (lambda a, b: chunkCopy(a, b, layer=256), UsageError, "0 to 255"),
        (overlap, UsageError, "already writes.*test_language.py"),
        (lambda a, b: within_group(submit), UsageError, "after the group"),
        (lambda a, b: within_group(lambda: within_group(int)), UsageError, "do not nest"),
        (lambda a, b: CHECK(target="npu"), UsageError, "generic, aicpu"),
    ],
)
def test_misuse_raises_at_that_line_and_says_what_to_do(misuse, error, message):
    with HCCLANG("misused", Reduce(2)) as program:
        a, b = chunkInit(1, "input"), chunkInit(0, "output")
        with pytest.raises(error, match=message) as raised:
            misuse(a, b)
    assert misuse.__code__.co_name in [frame.name for frame in traceback.extract_tb(raised.tb)]
    assert program.name == "misused"


@pytest.mark.parametrize(
    "call",
    [
        lambda: chunkInit(0, "input"),
        lambda: chunkSlice(FOREIGN, 2),
        lambda: chunkCopy(FOREIGN, FOREIGN),
        lambda: chunkCopyReduce(FOREIGN, FOREIGN),
        *(group, submit, CHECK, toXML, toJSON),
    ],
)
def test_calls_outside_a_context(call):
    with pytest.raises(UsageError, match=re.escape("inside `with HCCLANG(")):
        call()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: AllReduce(0), "from 1 to 16384 ranks"),
        (lambda: AllReduce(16_385), "from 1 to 16384 ranks"),
        (lambda: AllReduce(-1), "cannot be negative"),
        (lambda: Scatter(4, root=4), "root 4 is out of range"),
        (lambda: All2AllV(2, in_place=True), "cannot be in place"),
        (lambda: SendRecv(2, [(0, 2)]), "out of range"),
        (lambda: Collective("c", [1, 1], [[]]), "one entry for each rank"),
        (lambda: Collective("c", [1], [[[(0, 1)]]]), "input has 1 block$"),
        (lambda: Collective("c", [1], [[[(0, 0), (0, 0)]]]), "twice"),
        (lambda: Collective("c", [1], [[[]]]), "is empty"),
    ],
)
def test_impossible_collectives(make, message):
    with pytest.raises(UsageError, match=message):
        make()


def test_the_most_ranks_allowed(examples):
    report = hcclang.check(examples / "scatter_mesh.py", ranks=16_384, target="aicpu")
    assert (report.verdict, report.queues) == ("ok", 92)
