"""Programs that are written once for every rank."""

import inspect
import runpy

import pytest

from hcclang import (
    CHECK,
    HCCLANG,
    All2All,
    AllGather,
    AllReduce,
    Broadcast,
    CheckError,
    ReduceScatter,
    UsageError,
    chunkCopy,
    chunkCopyReduce,
    chunkInit,
    chunkSlice,
    each_rank,
    group,
    per_rank,
    predict,
    simulate,
    submit,
)
from hcclang.algorithms import all_reduce


def parts(rank, buffer, count):
    return chunkSlice(chunkInit(rank, buffer), count)


def next_line():
    return inspect.currentframe().f_back.f_lineno + 1


def reduce_scatter_ring(ranks):
    """Each partial sum travels in scratch of its own."""
    with HCCLANG("ring", ReduceScatter(ranks)) as program, each_rank() as owner:
        partial = parts((owner + 1) % ranks, "input", ranks)[owner]
        for hop in range(2, ranks + 1):
            rank = (owner + hop) % ranks
            partial = chunkCopy(partial, chunkInit(rank, "scratch", like=partial))
            chunkCopyReduce(parts(partial.rank, "input", ranks)[owner], partial)
        chunkCopy(partial, chunkInit(owner, "output"))
    return program


def reduce_scatter_through_a_copy(ranks):
    """Scratch is written whole, and a neighbour then adds to it block by block."""
    with HCCLANG("copy", ReduceScatter(ranks)) as program:
        like = chunkInit(0, "input")
        work = per_rank(
            chunkSlice(chunkInit(rank, "scratch", like=like), ranks) for rank in range(ranks)
        )
        with each_rank() as rank:
            chunkCopy(chunkInit(rank, "input"), work[rank][:])
            for step in range(1, ranks):
                block = (rank - step - 1) % ranks
                chunkCopyReduce(work[rank - 1][block], work[rank][block])
            chunkCopy(work[rank][rank], chunkInit(rank, "output"))
    return program


def all_gather_in_two_levels(ranks):
    """Whole runs of blocks go from server to server."""
    servers = ranks // 2
    with (
        HCCLANG("levels", AllGather(ranks, in_place=True)) as program,
        each_rank(servers, 2) as (server, member),
    ):
        rank = 2 * server + member
        chunkCopy(chunkInit(rank, "input"), parts(rank ^ 1, "output", ranks)[rank])
        for distance in range(1, servers):
            peer = (server + distance) % servers * 2 + member
            run = slice(rank - member, rank // 2 * 2 + 2)
            chunkCopy(parts(rank, "output", ranks)[run], parts(peer, "output", ranks)[run])
    return program


def all_reduce_by_halving(ranks):
    bits = ranks.bit_length() - 1
    with HCCLANG("rhd", AllReduce(ranks, in_place=True)) as program, each_rank(*[2] * bits) as at:
        rank = sum(digit * 2**bit for bit, digit in enumerate(reversed(at)))
        steps = []
        for bit in range(bits):
            own, other = chunkInit(rank, "input"), chunkInit(rank ^ 2**bit, "input")
            for digit in at[::-1][: bit + 1]:
                own, other = chunkSlice(own, 2)[digit], chunkSlice(other, 2)[digit]
            steps.append((chunkCopyReduce(other, own), other))
            submit()
        for own, other in reversed(steps):
            chunkCopy(own, other)
    return program


def all_reduce_by_leaders(ranks):
    """The members of a server are not alike: only the first takes part in the two rings."""
    servers = ranks // 2
    with HCCLANG("lead", AllReduce(ranks, in_place=True)) as program, each_rank(servers) as server:
        total = chunkCopyReduce(chunkInit(2 * server + 1, "input"), chunkInit(2 * server, "input"))
        for side, direction in enumerate((1, -1)):
            peer = (server + direction) % servers * 2
            here, there = (
                chunkSlice(parts(r, "input", [2, 3])[side], servers) for r in (2 * server, peer)
            )
            for step in range(2 * (servers - 1)):
                part = (server - direction * step) % servers
                (chunkCopyReduce if step < servers - 1 else chunkCopy)(here[part], there[part])
        chunkCopy(total, chunkInit(2 * server + 1, "input"))
    return program


def all2all_in_place(ranks):
    with HCCLANG("swap", All2All(ranks, in_place=True)) as program, each_rank() as rank, group():
        for distance in range(ranks):
            peer = (rank + distance) % ranks
            chunkCopy(parts(rank, "input", ranks)[peer], parts(peer, "output", ranks)[rank])
    return program


BUILDS = [
    reduce_scatter_ring,
    reduce_scatter_through_a_copy,
    all_gather_in_two_levels,
    all_reduce_by_halving,
    all_reduce_by_leaders,
    all2all_in_place,
]


@pytest.mark.parametrize("build", BUILDS)
def test_is_proved_for_each_target_and_gives_the_right_numbers(build):
    for target in ("generic", "aicpu", "ccu", "aiv", "cpu"):
        for ranks in (4, 8):
            assert CHECK(build(ranks), target=target).safe_in_sequence
            assert simulate(build(ranks), target=target, count=523).verdict == "ok"


@pytest.mark.parametrize("build", BUILDS)
def test_is_proved_on_thousands_of_ranks(build):
    assert CHECK(build(2048)).verdict == "ok"


def test_the_ring_takes_as_long_as_when_it_is_written_rank_by_rank(examples):
    names = ("allreduce_ring.py", "allreduce_ring_symmetric.py")
    programs = [runpy.run_path(str(examples / name))["build"](32) for name in names]
    for topology in ("950:4x8", "a2:4x8"):
        plain, once = (predict(it, topology=topology, size="64M").results[0] for it in programs)
        assert once.time_us == pytest.approx(plain.time_us, rel=0.01)


def test_the_command_takes_it_in_each_verb(command, examples):
    ring = examples / "allreduce_ring_symmetric.py"
    assert command("check", ring, "--ranks", 16384, "--json")["verdict"] == "ok"
    command("compile", ring, "--ranks", 6, "-o", "ring.xml")
    command("simulate", "ring.xml")
    command("predict", ring, "--topology", "a3:2x2x4", "--size", "1M")
    command("generate", ring, "--topology", "a2:2x4", "-o", "operator")


@pytest.mark.parametrize("ranks", [5, 4096])
def test_a_fault_names_the_line(ranks):
    with HCCLANG("twice", AllReduce(ranks, in_place=True)) as program, each_rank() as rank:
        here, there = (parts(it % ranks, "input", ranks) for it in (rank, rank + 1))
        for step in range(2 * (ranks - 1)):
            part = (rank - step) % ranks
            if step < ranks:
                line = next_line()
                chunkCopyReduce(here[part], there[part])
            else:
                chunkCopy(here[part], there[part])
    with pytest.raises(CheckError, match=rf"(?s)wrong-result.*test_each_rank.py:{line}\b"):
        CHECK(program)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda rank: rank == 5, "cannot be compared"),
        (lambda rank: 5 != rank, "cannot be compared"),  # noqa: SIM300
        (lambda rank: min(rank, 3), "cannot be compared"),
        (lambda rank: rank in (0, 1), "cannot be compared"),
        (lambda rank: not rank, "true or false"),
        (lambda rank: {5: 1}.get(rank), "key of a dict"),
        (lambda rank: f"{rank}" == "5", "cannot be text"),
        (lambda rank: [0] * 8 + [1][rank], "per_rank"),
        (lambda rank: range(rank), "no single number"),
        (lambda rank: rank % 2, "not the same step"),
        (lambda rank: rank // 4, "not the same step"),
        (lambda rank: rank ^ 1, "not the same step"),
        (lambda rank: chunkInit(rank + 1, "input"), "each rank once"),
        (lambda rank: chunkInit(7 - rank, "input"), "each rank once"),
        (lambda rank: chunkInit(rank, "input") == chunkInit(0, "input"), "cannot be compared"),
        (lambda rank: parts(rank, "input", 8)[rank + 1], "beyond the 8"),
        (lambda rank: parts(rank, "input", 8)[7 - rank], "must rise"),
        (lambda rank: parts(rank, "input", 8)[:rank], "equally many"),
        (lambda rank: parts(rank, "input", [1] * 7 + [2])[rank], "must be equal"),
        (lambda rank: parts(0, "input", 8)[rank], "one fixed rank"),
        (lambda rank: chunkCopy(chunkInit(rank, "input"), chunkInit(0, "output")), "fixed rank"),
        (lambda rank: chunkCopy(chunkInit(1, "input"), chunkInit(0, "output")), "fixed ranks"),
        (lambda rank: all_reduce([chunkInit(rank, "input")], "ring"), "fixed ranks"),
        (lambda rank: each_rank().__enter__(), "does not nest"),
        (lambda rank: list(each_rank()), "is no loop"),
        (lambda rank: per_rank([chunkInit(0, "input")])[rank], "each of the 8 ranks"),
        (lambda rank: per_rank(chunkInit(r // 2, "input") for r in range(8))[rank], "entry 1,"),
        (
            lambda rank: per_rank(parts(r, "input", 2)[r == 5] for r in range(8))[rank],
            "entry 5,",
        ),
    ],
)
def test_no_rank_can_be_treated_differently(use, message):
    with (
        HCCLANG("odd", AllReduce(8)),
        each_rank() as rank,
        pytest.raises(UsageError, match=message),
    ):
        use(rank)


def test_a_chunk_that_does_not_turn_with_the_others_is_refused_at_its_line():
    with HCCLANG("stray", AllReduce(4)) as program, each_rank() as rank:
        inputs, outputs = parts(rank, "input", 4), parts(rank, "output", 4)
        chunkCopy(inputs[rank], outputs[rank])
        line = next_line()
        chunkCopy(inputs[0], outputs[0])
    with pytest.raises(UsageError, match=f"test_each_rank.py:{line}: .* does not turn"):
        CHECK(program)


def test_what_has_no_symmetry_is_refused():
    with HCCLANG("root", Broadcast(4)), pytest.raises(UsageError, match="not alike"):
        each_rank().__enter__()
    with HCCLANG("sizes", AllReduce(8)):
        with pytest.raises(UsageError, match="do not fit 8 ranks"), each_rank(3):
            pass
        with each_rank(2, 4):
            pass
        with pytest.raises(UsageError, match="the same sizes"), each_rank():
            pass
    with HCCLANG("mixed", AllReduce(2)):
        line = next_line()
        chunkCopy(chunkInit(0, "input"), chunkInit(0, "output"))
        with pytest.raises(UsageError, match=f":{line}: this operation is for one"), each_rank():
            pass
