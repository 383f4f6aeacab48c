"""Hidden figures on 64 ranks, as docs/calibration.md reports them."""

import random

import pytest
from test_calibrate import SIZES, hccl_test_log, hidden_figures, judged, noisy, table, times

from hcclang import Topology, calibrate

CLUSTERS = ["a2:8x8", "a3:4x16", "950:8x8"]
# It leans on the links inside a server, which HCCL's calls on 64 ranks may leave idle.
OPERATOR = "allgather/nhr"


def trials(cluster, make_log, folder, **options):
    """The sorted errors of four fits, and the share of measurements inside their ranges."""
    rng, errors, inside = random.Random(cluster), [], []
    log, fitted = folder / "runs.log", folder / "fitted.json"
    for _ in range(4):
        truth = Topology.load(cluster, figures=hidden_figures(cluster, rng))
        log.write_text(make_log(truth, rng))
        calibrate(log, fitted, topology=cluster, **options)
        more = judged(fitted, truth, rng)
        errors, inside = errors + more[0], inside + more[1]
    errors.sort()
    share = sum(inside) / len(inside)
    print(f"{cluster}: nine in ten {errors[-7]:.1%}, worst {errors[-1]:.1%}, inside {share:.0%}")
    return errors, share


@pytest.mark.parametrize("cluster", CLUSTERS)
def test_the_ranges_hold_with_hccls_calls_alone(cluster, tmp_path):
    errors, inside = trials(cluster, hccl_test_log, tmp_path)
    assert errors[len(errors) // 2] < 0.03
    assert 0.8 < inside < 0.99


@pytest.mark.parametrize("cluster", CLUSTERS)
def test_logs_that_use_every_link_predict_within_5_percent(cluster, tmp_path):
    def log(truth, rng):
        sources = {
            "HcclAllReduce, by HCCL": "allreduce/hccl",
            "HcclAllGather, by HCCL": "allgather/hccl",
            "HcclAlltoAll, by HCCL": "all2all/hccl",
            "HcclAllGather, by this operator": OPERATOR,
        }
        return "".join(
            f"{title}\n{table(noisy(times(source, truth, SIZES), rng))}"
            for title, source in sources.items()
        )

    errors, inside = trials(cluster, log, tmp_path, algorithm=OPERATOR)
    assert errors[len(errors) * 9 // 10] < 0.05
    assert 0.8 < inside < 0.99
