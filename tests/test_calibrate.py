"""`calibrate`: reading measured times, fitting figures, and what other verbs make of the file."""

import json
import math
import random
import re

import pytest

import hcclang
from conftest import ROOT
from hcclang import Topology, UsageError, calibrate, predict

SIZES = [8 << 10 << power for power in range(0, 15)]
HEADER = "data_size(Bytes): | aveg_time(us): | alg_bandwidth(GB/s): | check_result:"


@pytest.fixture
def samples():
    folder = ROOT.parent / "shared" / "data" / "measurements"
    if not folder.is_dir():
        pytest.skip("other people's logs are kept in ../shared, which is absent")
    return folder


def times(source, topology, sizes, **more):
    return {
        it.size: it.time_us for it in predict(source, topology=topology, size=sizes, **more).results
    }


def table(measured, iterations=20):
    head = f"the minbytes is 8192, maxbytes is 67108864, iters is {iterations}, warmup_iters is 5"
    rows = [
        f"{size:<17} | {us:<14.2f} | {size / us / 1e3:<20.5f} | success"
        for size, us in measured.items()
    ]
    return "\n".join([head, HEADER, *rows]) + "\n"


def noisy(measured, rng):
    return {size: us * rng.gauss(1, 0.03) for size, us in measured.items()}


@pytest.fixture(scope="module")
def measured():
    return times("allreduce/hccl", "a2:4,mesh_bandwidth=12,launch=30", SIZES)


def rows(found):
    return [(it.bytes, round(it.measured_us, 2)) for it in found.results]


def hidden_figures(cluster, rng):
    return {
        figure["name"]: figure["value"] * math.exp(rng.uniform(-0.5, 0.5))
        for figure in hcclang.topo(cluster).figures
        if figure["name"]
        in {"mesh_bandwidth", "clos_bandwidth", "launch", "aicpu_task", "clos_latency"}
    }


def hccl_test_log(truth, rng, programs=("all_reduce", "all_gather", "alltoall")):
    return "".join(
        f"mpirun -n {truth.ranks} ./bin/{program}_test -b 8K -e 128M\n"
        + table(noisy(times(f"{program.replace('_', '')}/hccl", truth, SIZES), rng))
        for program in programs
    )


def judged(fitted, truth, rng):
    """For calls that no log has: the errors, and whether noisy measurements are in the ranges."""
    errors, inside = [], []
    for source in ("reducescatter/hccl", "allreduce/nhr", "broadcast/hccl", "allgather/ring"):
        sizes = [24 << 10, 3 << 20, 48 << 20, 400 << 20]
        expected = times(source, truth, sizes)
        for it in predict(source, topology=fitted, size=sizes).results:
            errors.append(abs(it.time_us / expected[it.size] - 1))
            low, high = it.range_us
            inside += [low <= expected[it.size] * rng.gauss(1, 0.03) <= high for _ in range(20)]
    return errors, inside


@pytest.mark.parametrize("cluster", ["a2:2x4", "a3:8", "950:2x4"])
def test_hidden_figures_are_recovered_well_enough_to_predict_other_calls(cluster, write, tmp_path):
    rng, errors, inside = random.Random(cluster), [], []
    for _ in range(3):
        truth = Topology.load(cluster, figures=hidden_figures(cluster, rng))
        log = write("runs.log", hccl_test_log(truth, rng))
        calibrate(log, tmp_path / "fitted.json", topology=cluster)
        more = judged(tmp_path / "fitted.json", truth, rng)
        errors, inside = errors + more[0], inside + more[1]
    errors.sort()
    assert errors[len(errors) * 9 // 10] < 0.05
    assert errors[-1] < 0.1
    assert 0.8 < sum(inside) / len(inside) < 0.99


def test_the_time_of_a_stand_in_does_not_jump_as_a_figure_changes():
    clusters = [f"a2:4x4,mesh_bandwidth={rate}" for rate in (13, 14, 15, 16)]
    found = [times("allgather/hccl", cluster, "64M")[64 << 20] for cluster in clusters]
    assert found[1] / found[2] == pytest.approx(15 / 14, rel=0.01)
    assert found == sorted(found, reverse=True)


@pytest.mark.parametrize("rate", [52, 70])
def test_a_link_that_the_logs_hardly_use_gets_a_wide_range_and_advice(rate, write, tmp_path):
    """HCCL's calls use the mesh only at the largest size. At 52 GB/s it only just limits them."""
    rng, mine = random.Random(rate), tmp_path / "mine.json"
    truth = Topology.load("950:8x8", figures={"mesh_bandwidth": rate})
    log = write("runs.log", hccl_test_log(truth, rng, ["all_reduce", "all_gather"]))
    expected = times("allreduce/nhr", truth, "400M")[400 << 20]

    found = calibrate(log, mine, topology="950:8x8")
    assert re.search(r"mesh_bandwidth is (not fixed|fixed only to).* such as 0 and 1", found.text)
    assert found.advice[0] in found.text
    low, high = predict("allreduce/nhr", topology=mine, size="400M").results[0].range_us
    assert low < expected < high
    assert high / low > 1.3

    pair = Topology.load("950:2", figures={"mesh_bandwidth": rate})
    pair_log = write("pair.log", hccl_test_log(pair, rng, ["all_gather"]))
    fitted = {it.name: it.value for it in calibrate(pair_log, topology="950:2").fitted}
    found = calibrate(log, mine, topology=f"950:8x8,mesh_bandwidth={fitted['mesh_bandwidth']}")
    assert not any("mesh_bandwidth" in line for line in found.advice)
    assert times("allreduce/nhr", mine, "400M")[400 << 20] == pytest.approx(expected, rel=0.05)


def test_advice_names_the_sizes_and_the_collectives_that_are_missing(measured, write):
    def advice(sizes, collective="allreduce"):
        log = write("run.log", table({size: measured[size] for size in sizes}))
        return " ".join(calibrate(log, topology="a2:4", collective=collective).advice)

    assert advice(SIZES) == ""
    assert re.search(r"mesh_bandwidth is .*64 MiB and more", advice(SIZES[:1]))
    assert "a few KiB" in advice(SIZES[-4:])
    assert "To fix reduce" in advice(SIZES, "allgather")


def test_a_second_calibration_keeps_the_spreads_that_it_cannot_improve(measured, write, tmp_path):
    def spreads(path):
        return {it["name"]: (it["basis"], it["spread"]) for it in hcclang.topo(path).figures}

    first, second = tmp_path / "first.json", tmp_path / "second.json"
    calibrate(write("run.log", table(measured)), first, topology="a2:4", collective="allreduce")
    small = write("small.log", table({8: 40.0}))
    calibrate(small, second, topology=first, collective="allreduce")
    assert spreads(second)["mesh_bandwidth"] == spreads(first)["mesh_bandwidth"] < ("fitted", 0.05)
    assert (
        spreads(second)["clos_bandwidth"] == spreads(first)["clos_bandwidth"] == ("measured", 0.4)
    )


CALIBRATED = """
    {"format": "hcclang-cluster", "version": 2, "base": {"topology": "a2:2x4"},
     "figures": {"launch": 40}, "spreads": {"launch": 0.1, "clos_bandwidth": 0.4},
     "measured_on": "a2: 2x4, 8",
     "library_times": [
       {"collective": "allreduce", "target": "aicpu", "bytes": 1024, "time_us": 61}]}
"""


def test_measured_times_hold_only_for_the_cluster_that_was_measured(measured, write, tmp_path):
    def shown(path, size):
        found = predict("allreduce/hccl", topology=path, size=size)
        return found.results[0].measured_us, " ".join(found.warnings)

    assert shown(write("mine.json", CALIBRATED), 1024) == (pytest.approx(61), "")
    for other in ("a2:4x2", "a2:8", "950:2x4"):
        time, warning = shown(write("mine.json", CALIBRATED.replace("a2:2x4", other)), 1024)
        assert time is None
        assert 'was measured on "a2: 2x4, 8"' in warning

    text = '{"format": "hcclang-cluster", "version": 1, "chip": "a2", "servers": "4", "mesh": {}}'
    log, mine = write("run.log", table(measured)), tmp_path / "new.json"
    calibrate(log, mine, topology=write("base.json", text), collective="allreduce")
    assert shown(mine, "1M")[0] is not None
    write("base.json", text.replace('"4"', '"8"'))
    assert shown(mine, "1M")[0] is None


def test_it_names_the_figures_that_the_times_cannot_fix(command, write):
    write("gather.log", table(times("allgather/hccl", "a2:4,mesh_bandwidth=12", SIZES)))
    options = ["gather.log", "--topology", "a2:4", "--collective", "allgather", "-o", "mine.json"]
    found = command("calibrate", *options, "--json")
    fitted = {figure["name"]: figure["value"] for figure in found["fitted"]}
    assert fitted["mesh_bandwidth"] == pytest.approx(12, rel=0.02)
    assert {"reduce", "clos_bandwidth", "clos_latency"} <= set(found["not_fitted"]) - set(fitted)
    assert all(
        it["time_us"] == pytest.approx(it["measured_us"], rel=0.02) for it in found["results"]
    )
    assert [it["bytes"] for it in found["results"]] == SIZES
    assert re.search(r"cannot fix these.*reduce", command("calibrate", *options))

    bases = {it["name"]: it["basis"] for it in command("topo", "mine.json", "--json")["figures"]}
    assert (bases["mesh_bandwidth"], bases["pcie_latency"]) == ("fitted", "assumed")
    held = command("calibrate", *options, "--figure", "launch=7", "--json")
    assert "launch" not in {figure["name"] for figure in held["fitted"]}
    figures = command("topo", "mine.json", "--json")["figures"]
    assert [(it["value"], it["basis"]) for it in figures if it["name"] == "launch"] == [
        (7, "given")
    ]


@pytest.mark.parametrize(
    "prefix", ["[1,0]<stdout>:", "[0] ", " 0: ", "node-1  | ", "2026-08-01 12:00:01.123 "]
)
def test_prefixes_and_error_lines_change_nothing(prefix, measured, write, tmp_path):
    clean = calibrate(write("clean.log", table(measured)), topology="a2:4", collective="allreduce")
    lines = table(measured).splitlines()
    lines.insert(4, "[ERROR] HCCL(1234,all_reduce_test):2026-08-01 link | down | 3 times")
    text = "\ufeff" + "".join(f"{prefix}{line}\r\n" for line in lines)
    (tmp_path / "real.log").write_bytes(text.encode())
    found = calibrate(tmp_path / "real.log", topology="a2:4", collective="allreduce")
    assert (rows(found), found.fitted, found.warnings) == (rows(clean), clean.fitted, ())


def test_wrong_results_and_other_runs_are_left_out_by_name(measured, write):
    failed = "local rank_id 3, check result failed, 65536 | 1.00 | 65.53600 | failed\n"
    other = "mpirun -n 16 ./bin/all_reduce_test -p 8 -n 20\n" + table({1024: 5.0})
    log = write("runs.log", table(measured) + failed + other)
    found = calibrate(log, topology="a2:4", collective="allreduce")
    assert [it.bytes for it in found.results] == [size for size in SIZES if size != 65536]
    assert "runs.log:3: left out 1 size whose result was wrong" in found.warnings[0]
    assert "this run had 16 ranks, and a2:4 has 4" in found.warnings[1]


def test_an_outlier_does_not_move_the_fit(measured, write):
    log = write("run.log", table(measured | {16 << 20: 3 * measured[16 << 20]}))
    found = calibrate(log, topology="a2:4", collective="allreduce")
    assert found.results[-1].time_us == pytest.approx(measured[SIZES[-1]], rel=0.02)


def test_a_generated_programs_tables_go_to_the_operator_and_to_hccl(measured, write):
    own = times("allreduce/ring", "a2:4,mesh_bandwidth=12,launch=30", SIZES)
    titles = [
        "ok: 4 ranks, 2048 elements in a block\n\nHcclAllReduce, by this operator\n",
        "\nHcclAllReduce, by HCCL\n",
    ]
    log = write("test.log", titles[0] + table(own) + titles[1] + table(measured))
    found = calibrate(log, topology="a2:4", algorithm="allreduce/ring")
    assert {it.name for it in found.results} == {"allreduce/ring", "allreduce/hccl"}
    assert all(it.time_us == pytest.approx(it.measured_us, rel=0.03) for it in found.results)
    assert "name its source with --algorithm" in calibrate(log, topology="a2:4").warnings[0]


NCCL = """
    # Collective test starting: all_gather_perf
    #  Rank  0 Group  0 Pid 7 on a device  0 [0x18] NVIDIA H100
    #  Rank  1 Group  0 Pid 8 on a device  1 [0x2a] NVIDIA H100
    #                                      out-of-place                       in-place
    #     size    count    type     time   algbw   busbw  error     time   algbw   busbw  error
             0        0    half     0.20    0.00    0.00  0e+00     0.20    0.00    0.00  0e+00
    a:7:7 [0] NCCL INFO Launch mode Parallel
       1048576   262144    half    20.00   52.43   26.21  2e-07    18.00   58.25   29.13  2e-07
       2097152   524288    halfa:7:7 [0] NCCL INFO 2097152 Bytes -> Algo 1 proto 2 time 25.8
       4194304  1048576    half a:7:7 [0] NCCL INFO 4194304 Bytes -> Algo 1 proto 2 time 25.8
    1073741824 268435456   half  2.0e+03  536.87  268.44  0e+00  1.9e+03  565.13  282.56  0e+00
"""


def test_nccl_tests_columns_are_read_from_the_header(write):
    log = write("nccl.log", NCCL)
    found = calibrate(log, topology="h100:2")
    assert rows(found) == [(1 << 20, 20), (1 << 30, 2000)]
    assert {it.name for it in found.results} == {"allgather/hccl"}
    assert "other output" in found.warnings[0]
    assert rows(calibrate(log, topology="h100:2", in_place=True)) == [
        (1 << 20, 18),
        (1 << 30, 1900),
    ]
    with pytest.raises(UsageError, match="this run had 2 ranks, and h100:8 has 8"):
        calibrate(log, topology="h100:8")
    with pytest.raises(UsageError, match="this run is of allgather, and --collective is allreduce"):
        calibrate(log, topology="h100:2", collective="allreduce")


def test_other_peoples_files_are_read(samples):
    found = calibrate(
        samples / "hccl_test-allreduce-8.txt", topology="a2:8", collective="allreduce"
    )
    assert (len(found.results), rows(found)[0]) == (14, (8192, 764.55))

    nccl = samples / "nccl-tests-allreduce-8.txt"
    found = calibrate(nccl, topology="h100:8", collective="allreduce")
    assert (len(found.results), rows(found)[-1]) == (32, (16 << 30, 62239))
    # NCCL reduces in the switch at large sizes, which the model does not know.
    assert found.results[-1].time_us == pytest.approx(62239, rel=0.3)
    with pytest.raises(UsageError, match=r"busbw is 1\.750 times algbw here, but 1\.875"):
        calibrate(nccl, topology="h100:2x8", collective="allreduce")

    for name in ("communication.json", "communication_matrix.json"):
        fitted = calibrate(samples / name, topology="a2:8").fitted
        assert [14 < it.value < 18 for it in fitted if it.name == "mesh_bandwidth"] == [True]


def test_a_profile_gives_the_rate_of_each_kind_of_link(write):
    def link(megabytes, rate):
        return {"Size Distribution": {str(megabytes): [4, str(4 * megabytes / rate)]}}

    operation = {
        "communication bandwidth info": {
            "HCCS": link(80, 15),
            "SDMA": link(80, 99),
            "RDMA": link(90, 10),
            "PCIE": {},
        }
    }
    total = {"Communication Bandwidth Info": {"HCCS": link(1, 1)}}
    profile = write(
        "communication.json",
        json.dumps({"hcom_allReduce__1_0@9": operation, "Total HCCL Operators": total}),
    )
    fitted = {it.name: it.value for it in calibrate(profile, topology="a2:2x8").fitted}
    assert fitted == pytest.approx({"mesh_bandwidth": 15, "clos_bandwidth": 10}, rel=0.02)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table({64: 1000.0}, 1), "bad.log:3: these times do not depend on the size"),
        (table({1024: 50.0, 2048: 50.0}), "a simulator's stub"),
        (table(dict.fromkeys(SIZES, 33.33)), "a simulator's stub"),
        (
            "This is the emulated toolkit: the times are this CPU's\n" + table({64: 9.0}),
            "bad.log:1: .*emulated",
        ),
        (HEADER, "bad.log: no times found"),
        ("", "bad.log: no times found"),
        ('{"step": {"collective": {}}}', "no transfer with a size and a time"),
        (
            '{"op": {"0-1": {"Transport Type": "HCCS", "Transit Size(MB)": []}}}',
            r"op > 0-1 > Transit Size\(MB\)",
        ),
        ('{"op": ', "it is not JSON"),
    ],
)
def test_useless_files_are_refused(text, cause, write, tmp_path):
    with pytest.raises(UsageError, match=cause):
        calibrate(
            write("bad.log", text), tmp_path / "out.json", topology="a2:4", collective="allreduce"
        )
    assert not (tmp_path / "out.json").exists()


def test_an_edited_file_is_not_overwritten_unasked(measured, write, tmp_path):
    log, output = write("run.log", table(measured)), tmp_path / "mine.json"
    with pytest.raises(UsageError, match="give --collective"):
        calibrate(log, output, topology="a2:4")
    for _ in range(2):
        calibrate(log, output, topology="a2:4", collective="allreduce")
    edited = output.read_text().replace('"figures": {', '"figures": {"flag": 1,')
    output.write_text(edited)
    with pytest.raises(UsageError, match="give --force"):
        calibrate(log, output, topology="a2:4", collective="allreduce")
    assert output.read_text() == edited
    calibrate(log, output, topology="a2:4", collective="allreduce", force=True)
    assert output.read_text() != edited


def test_the_file_finds_its_base_from_any_folder_and_can_be_calibrated_again(
    measured, write, tmp_path
):
    base = write(
        "base.json",
        '{"format": "hcclang-cluster", "version": 1, "chip": "a2", "servers": "4", "mesh": {}}',
    )
    (tmp_path / "sub").mkdir()
    first, second = tmp_path / "sub" / "first.json", tmp_path / "second.json"
    found = calibrate(
        write("run.log", table(measured)), first, topology=base, collective="allreduce"
    )
    assert json.loads(first.read_text())["base"] == {"topology": "../base.json"}
    again = predict("allreduce/hccl", topology=first, size=SIZES).results
    assert [(it.time_us, it.range_us) for it in again] == [
        (it.time_us, it.range_us) for it in found.results
    ]

    calibrate(
        write("more.log", table({1 << 20: 99.0})), second, topology=first, collective="broadcast"
    )
    saved = json.loads(second.read_text())
    assert saved["base"] == {"topology": "base.json"}
    assert {it["collective"] for it in saved["library_times"]} == {"allreduce", "broadcast"}
    second.write_text(second.read_text().replace("base.json", "second.json"))
    with pytest.raises(UsageError, match="a base cannot have a base itself"):
        Topology.load(second)


def test_measured_times_are_the_baseline(command, measured, write):
    write("run.log", table(measured))
    command(
        "calibrate", "run.log", "--topology", "a2:4", "--collective", "allreduce", "-o", "mine.json"
    )
    on_mine, expected = ["--topology", "mine.json", "--size", "1M"], round(measured[1 << 20], 2)
    assert f"you measured {expected:,.1f} us for allreduce/hccl" in command(
        "predict", "allreduce/ring", *on_mine
    )
    assert "you measured" not in command("predict", "allreduce/ring", *on_mine, "--slow", "0-1=50%")
    found = command("synthesize", "allreduce", *on_mine, "--json")
    (tuned,) = command("tune", "allreduce", *on_mine, "--no-synthesis", "--json")["results"]
    for it in (found, tuned):
        assert (it["hccl_basis"], it["hccl_us"]) == ("measured", pytest.approx(expected))


def test_the_page_keeps_names_as_text(measured, write, tmp_path):
    name = "<!--<script>"
    cluster = {
        "format": "hcclang-cluster",
        "version": 1,
        "name": name,
        "chip": "a2",
        "ranks": 4,
        "mesh": {},
    }
    topology, page = write("base.json", json.dumps(cluster)), tmp_path / "page.html"
    calibrate(
        write("run.log", table(measured)), topology=topology, collective="allreduce", html=page
    )
    assert name not in page.read_text()
    shown, _, points = json.loads(
        re.search(r'application/json">(.*?)</script>', page.read_text())[1]
    )
    assert (shown, [point["bytes"] for point in points]) == (name, SIZES)


def test_only_usual_calls_have_a_measured_baseline(measured, write, tmp_path):
    log, mine = write("run.log", table(measured)), tmp_path / "mine.json"

    def shown(topology=mine, **more):
        return (
            predict("allreduce/hccl", topology=topology, size="1M", **more).results[0].measured_us
        )

    calibrate(log, mine, topology="a2:4", collective="allreduce")
    assert shown(dtype="bf16") == pytest.approx(measured[1 << 20], abs=0.01)
    assert [shown(op="prod"), shown(dtype="int64"), shown(Topology.load(mine, alone=True))] == [
        None
    ] * 3
    calibrate(log, mine, topology=Topology.load("a2:4", alone=True), collective="allreduce")
    assert shown() is None


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("srun -N 1 -n 4 ./all_reduce_test -n 20", None),
        ("mpirun -N 2 -H a,b ./all_reduce_test", None),
        ("\x1b[32msrun\x1b[0m -N 1 --ntasks=8 ./all_reduce_test", "this run had 8 ranks"),
        ("mpirun -n 4 ./all_reduce_test -a aiv", "the AIV engine"),
    ],
)
def test_the_command_above_a_table_is_read(line, cause, measured, write):
    log = write(
        "run.log", line + "\n" + table(measured).replace("success", "\x1b[32msuccess\x1b[0m")
    )
    if cause is None:
        assert len(calibrate(log, topology="a2:4").results) == len(SIZES)
    else:
        with pytest.raises(UsageError, match=cause):
            calibrate(log, topology="a2:4")


def test_times_of_another_cluster_get_a_warning(measured, write):
    log = write("run.log", table({size: us / 20 for size, us in measured.items()}))
    for topology in ("a2:4", "a2:2x2", "a3:2x2x1"):
        found = calibrate(log, topology=topology, collective="allreduce")
        assert any("check " in warning for warning in found.warnings), found
