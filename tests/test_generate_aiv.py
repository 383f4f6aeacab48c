"""Generated AIV operators on the emulated toolkit: against NumPy, and proved from recordings."""

import itertools
import random

import generated
import pytest
from generated import FORMS, SOAK, awkward_calls, library_name, own_collectives, random_program
from operator_caller import Call

from hcclang import UsageError, bundle, generate

toolkit, run, operator = generated.toolkit, generated.run, generated.operator
CHIPS = ["a2:8", "a3:16", "950:8"]


class Entries:
    """Collects the entries of a Bundle."""

    def __init__(self, folder):
        self.folder, self.files, self.numbers = folder, [], itertools.count()

    def write(self, source, target="aiv", **options):
        file = self.folder / f"{next(self.numbers)}.json"
        bundle(source, file, target=target, **options)
        return file

    def add(self, source, target="aiv", **options):
        self.files.append(self.write(source, target, **options))

    def bundle(self):
        bundle(self.files, self.folder / "all.json")
        return self.folder / "all.json"


@pytest.mark.parametrize("seed", range(SOAK))
def test_one_library_serves_every_collective_on_every_chip(seed, operator, run, tmp_path):
    """Library algorithms and random programs, with all calls on a communicator back to back."""
    rng, entries, calls = random.Random(seed), Entries(tmp_path), []
    for form in FORMS:
        names = ["mesh", "pairwise"] if "AlltoAll" in form else ["ring", "nhr", "nb", "rhd"]
        in_place = form != "AlltoAllV" and rng.random() < 0.3
        entries.add(f"{library_name(form)}/mesh", ranks=5)
        entries.add(f"{library_name(form)}/mesh", ranks=1)
        if form != "AlltoAllV":
            entries.add(f"{library_name(form)}/{rng.choice(names)}", ranks=3, in_place=in_place)
            program, options = random_program(rng, form, 4)
            entries.add(program, target=rng.choice(["aiv", None]))
            calls += [*awkward_calls(rng, form, 3), *awkward_calls(rng, form, 4, **options)]
        calls += [*awkward_calls(rng, form, 5), *awkward_calls(rng, form, 1, [1009])]
    for program, form, table in own_collectives():
        entries.add(program)
        calls += awkward_calls(rng, form, 3, table=table)
    calls += [
        Call("AllReduce", 5, 9, op="prod", declined=True),
        Call("AllReduce", 5, 9, dtype="int64", declined=True),
        Call("AllReduce", 2, 9, declined=True),
    ]
    call = operator(entries.bundle(), target="aiv")
    rng.shuffle(calls)
    for nth, chip in enumerate(CHIPS):
        call(calls[nth::3], topology=chip)
    line = ["project/build/bin/operator_test", "1009", "3"]
    assert run(*line, topology="a2:8").startswith("ok: 3 ranks")


def test_calls_beyond_a_bank_take_several_launches_or_turns(operator, tmp_path):
    entries, many = Entries(tmp_path), 9_000_001
    for form in ["AllReduce", "AllGatherV", "AlltoAllV"]:
        entries.add(f"{library_name(form)}/mesh", ranks=3)
    skewed = [[5, many, 0], [7, 0, 1009], [2 * many // 3, 0, 0]]
    calls = [
        Call("AlltoAllV", 3, skewed),
        Call("AllReduce", 3, 2 * many, in_place=[1]),
        Call("AlltoAllV", 3, [[0] * 3] * 3),
        Call("AllGatherV", 3, [many, 0, 17], in_place=[0]),
    ]
    operator(entries.bundle())(calls, topology="a3:16")


def test_accumulated_sums_are_rounded_once_by_any_algorithm(operator, tmp_path):
    rng, entries, calls = random.Random(SOAK), Entries(tmp_path), []
    halves = ["float16", "bfloat16"]
    for form in ["AllReduce", "Reduce", "ReduceScatter", "ReduceScatterV"]:
        entries.add(f"{library_name(form)}/mesh", ranks=5)
        entries.add(f"{library_name(form)}/ring", ranks=4)
        program, options = random_program(rng, form, 3)
        entries.add(program)
        for ranks, fixed in [(5, {}), (4, {}), (3, options)]:
            calls += awkward_calls(rng, form, ranks, [1009], **fixed)
            for dtype in halves:
                wide = fixed | {"dtype": dtype, "op": "sum", "accumulates": True}
                calls += awkward_calls(rng, form, ranks, [rng.choice([7, 1009, 200_003])], **wide)
    operator(entries.bundle(), target="aiv", accumulate="fp32")(calls, topology="950:8")


@pytest.mark.parametrize("other", ["aicpu", "ccu"])
def test_one_operator_takes_the_aiv_for_small_calls(other, operator, tmp_path):
    entries = Entries(tmp_path)
    small = entries.write("allreduce/mesh", topology="950:4")
    entries.add({0: small, 4097: entries.write("allreduce/ring", other, topology="950:4")}, None)
    entries.add("allgather/mesh", topology="950:4")
    entries.add("broadcast/mesh", other, topology="950:4")
    calls = [Call("AllReduce", 4, count) for count in [1, 1025, 1024, 200_003, 7]]
    calls += [Call(form, 4, 1009) for form in ["AllGather", "Broadcast"]]
    calls += [Call("AllReduce", 4, 9, dtype="int64", declined=True)]
    operator(entries.bundle())(calls, topology="950:4")


def test_what_the_engine_cannot_do_is_refused_by_name(tmp_path):
    with pytest.raises(UsageError, match="no template for target aiv"):
        generate("allreduce/mesh", into=tmp_path, ranks=2, target="aiv")
    entries = Entries(tmp_path)
    entries.add("allreduce/ring", "aicpu", ranks=2)
    entries.add("allreduce/mesh", ranks=2)
    with pytest.raises(UsageError, match="tries its AIV Plans first"):
        generate(entries.bundle(), tmp_path / "project")
