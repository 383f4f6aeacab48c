"""The library and random programs for the AIV, generated and then proved from their recordings."""

import random

import pytest
from emulating import shared_cache
from generated import FORMS, SOAK, library_name, random_program

from hcclang import bundle, emulate, generate

CHIPS = ["a2", "a3", "950"]


@pytest.fixture(scope="module", params=range(SOAK))
def project(request, tmp_path_factory):
    """Has meshes on 5 ranks, other algorithms on 3, and random programs on 4."""
    folder, rng = tmp_path_factory.mktemp("aiv"), random.Random(request.param)
    roots = {}
    for form in FORMS:
        name = library_name(form)
        bundle(f"{name}/mesh", folder / f"{name}-5.json", target="aiv", ranks=5)
        if form == "AlltoAllV":
            continue
        others = ["pairwise"] if form == "AlltoAll" else ["ring", "nhr", "nb", "rhd"]
        bundle(f"{name}/{rng.choice(others)}", folder / f"{name}-3.json", target="aiv", ranks=3)
        program, roots[form] = random_program(rng, form, 4)
        bundle(program, folder / f"{name}-4.json", target="aiv")
    bundle(sorted(folder.glob("*.json")), folder / "all.json")
    generate(folder / "all.json", folder / "project")
    with shared_cache(tmp_path_factory):
        yield folder / "project", roots, rng


@pytest.mark.parametrize("form", FORMS)
def test_four_calls_are_proved_on_every_chip(project, form):
    folder, roots, rng = project
    sizes = [5, 5, 5] if form == "AlltoAllV" else rng.sample([3, 4, 5], 3)
    for chip, ranks in zip(CHIPS, sizes, strict=True):
        count = rng.choice([1, 37, 1009, 70_001])
        row = [rng.choice([0, count // 2, count]) for _ in range(ranks * ranks)]
        call = {"count": count}
        if form.endswith("V"):
            matrix = [row[n::ranks] for n in range(ranks)]
            call = {"counts": matrix if form == "AlltoAllV" else [count, *row[1:ranks]]}
        result = emulate(
            folder,
            collective=library_name(form),
            topology=f"{chip}:{ranks}",
            dtype=rng.choice(["int8", "int32", "fp16", "bf16", "fp32"]),
            in_place=form != "AlltoAllV" and rng.random() < 0.5,
            **call,
            **(roots[form] if ranks == 4 else {}),
        )
        assert (result.verdict, result.numbers_checked) == ("ok", True), result
        assert (result.unproved, result.warnings) == ((), ()), result
        assert "4 calls in a row" in str(result)
