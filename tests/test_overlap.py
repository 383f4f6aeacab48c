"""A collective that overlaps a matrix product."""

import random

import pytest

import hcclang
from hcclang import UsageError

# MatmulAllReduce of 4096 x 3072 x 8192 in Huawei's tuning guide, with its tiles and its times.
PUBLISHED = {"topology": "a2:8", "size": "64M", "dtype": "fp16", "rows": 4096}
PRODUCT, TILES, FUSED_US = "803us", "512,4x896", 1262


def test_the_published_case_is_met_and_its_tiling_is_near_the_best(command):
    line = [f"--{key}={value}" for key, value in PUBLISHED.items()]
    line += ["--compute-before", PRODUCT, "--tiles", TILES]
    (found,) = command("predict", "allreduce/hccl", *line, "--json")["overlaps"]
    best, given = found["best"], found["given"]
    assert given["rows"] == [512, 896, 896, 896, 896]
    assert given["time_us"] == pytest.approx(FUSED_US, rel=0.15)
    assert best["time_us"] == pytest.approx(FUSED_US, rel=0.15)
    assert best["time_us"] <= given["time_us"] <= 1.05 * best["time_us"]
    assert best["limited_by"] == "collective"
    assert best["rows"][0] < best["rows"][-1]


def stepped(first, second, slowdown, head_start=0.0):
    """Runs two stages event by event. Tile i of the second needs tile i of the first."""
    first, second, now = [*first], [head_start, *second], 0.0
    while second:
        running = [first] * bool(first) + [second] * (len(second) > len(first))
        work = min(stage[0] for stage in running)
        now += work * (slowdown if len(running) == 2 else 1)
        for stage in running:
            stage[0] -= work
            if stage[0] == 0:
                stage.pop(0)
    return now


@pytest.mark.parametrize("seed", range(12))
def test_a_tiling_takes_as_long_as_its_events_and_none_is_better_than_the_best(seed):
    draw = random.Random(seed)
    source, side, blocks = [
        ("allreduce/ring", "before", 1),
        ("reducescatter/mesh", "before", 4),
        ("allgather/mesh", "after", 4),
        ("all2all/mesh", "after", 4),
    ][seed % 4]
    rows, product = draw.randrange(300, 2000), draw.uniform(50, 3000)
    slowdown, row_bytes = draw.uniform(1, 1.5), 2 ** draw.randrange(10, 16) * blocks
    short, long = rows % 256, [256] * (rows // 256)
    tiles = [tile for tile in draw.choice([[short, *long], [*long, short]]) if tile]
    (found,) = hcclang.predict(
        source,
        topology="a2:4",
        size=rows * row_bytes,
        rows=rows * blocks,
        tiles=tiles,
        slowdown=slowdown,
        **{f"compute_{side}": f"{product}us"},
    ).overlaps

    own = 1 / 4 if source.startswith("allgather") else 0
    for tiling in (found.given, found.best):
        assert sum(tiling.rows) == rows
        sizes = [tile * row_bytes for tile in tiling.rows]
        alone = hcclang.predict(source, topology="a2:4", size=sizes).results
        calls = [next(one.time_us for one in alone if one.size == size) for size in sizes]
        parts = [product * (1 - own) * tile / rows for tile in tiling.rows]
        stages = (parts, calls) if side == "before" else (calls, parts)
        assert tiling.time_us == pytest.approx(stepped(*stages, slowdown, product * own), rel=1e-4)
    assert found.floor_us <= found.best.time_us <= min(found.given.time_us, found.serial_us) + 1e-6
    assert sum(tile % 128 != 0 for tile in found.best.rows) <= 1


def test_a_small_call_is_not_cut_and_a_long_product_has_its_short_tile_last():
    def best(size, product):
        given = PUBLISHED | {"size": size, "compute_before": product}
        return hcclang.predict("allreduce/mesh", **given).overlaps[0].best

    assert (best("64K", "5us").rows, best("64K", "5us").gain) == ((4096,), pytest.approx(1))
    long = best("64M", "5ms")
    assert long.limited_by == "product"
    assert long.rows[-1] <= long.rows[0] < 4096


def test_a_collective_compares_all_its_algorithms_even_without_rows():
    found = hcclang.predict("all2all", topology="a2:4", size="32M", compute_after="400us")
    assert len(found.overlaps) == len(found.results) > 3
    assert all(sum(one.best.sizes) == 32 << 20 and not one.best.rows for one in found.overlaps)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"compute_before": "803"}, "its time with a unit"),
        ({"compute_before": "4096x8192@257"}, "not a product"),
        ({"compute_before": "-1us"}, "not a product"),
        ({"compute_before": "4096x3072x4096@257"}, "shape gives 33554432 bytes"),
        ({"compute_before": "2048x3072x8192@257"}, "has 2048 rows, but rows=4096"),
        ({"compute_after": "1ms"}, "not both"),
        ({"compute_before": None}, "--rows needs --compute-before"),
        ({"tiles": "512,896"}, "the tiles have 1,408 rows, but the product has 4096"),
        ({"tiles": "64x64"}, "at most 63 tiles"),
        ({"tiles": "512;896"}, "not a tiling"),
        ({"tiles": TILES, "rows": None}, "needs --rows"),
        ({"rows": 0}, "at least one row"),
        ({"slowdown": 0.5}, "from 1 to 10"),
    ],
)
def test_a_bad_product_is_named(given, cause):
    with pytest.raises(UsageError, match=cause):
        hcclang.predict("allreduce/mesh", **PUBLISHED | {"compute_before": PRODUCT} | given)


def test_tiles_that_beat_the_whole_call_lower_the_floor():
    call = {"topology": "950:8", "target": "ccu", "size": "1G", "rows": 16384}
    [found] = hcclang.predict("allreduce/hccl", compute_before="1ms", **call).overlaps
    assert found.floor_us <= found.best.time_us < found.collective_us
