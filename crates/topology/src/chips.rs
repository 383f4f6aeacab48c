//! Each chip's figures, with their sources. None was measured by this project.

use crate::figures::Key::{self, *};
use crate::{Chip, Figure};

type Row = (Key, f64, &'static str);

const FITTED: &str = "assumed, so that a one-step operator takes the 9 us published from the HCCL contest's simulator";
const SELECTOR: &str = "HCCL src/ops/op_common/selector/cost_model.cc";
const CAPACITY: &str = "HCOMM src/legacy/ascend910/platform/common/device_capacity.cc";
const AS_950: &str = "assumed: the value for the 950";
const ASSUMED: &str = "assumed: no published value";
const BETWEEN_SERVERS: &str = "assumed: a third of the 60 us step (ready, data, done) in HCOMM src/legacy/ascend910/algorithm/impl/operator/coll_alg_operator.cc";

const ASCEND_950: &[Row] = &[
    (
        MeshBandwidth,
        49.0,
        "inferred from Scatter times published from the HCCL contest's simulator; HCCL's \
         cost_model.cc plans with 56",
    ),
    (MeshLatency, 1.0, FITTED),
    (ClosBandwidth, 196.0, "inferred from the same times: an attachment of 4 ports"),
    (ClosLatency, 1.0, FITTED),
    (PcieBandwidth, 54.4, "assumed: the value for the A2"),
    (PcieLatency, 2.0, ASSUMED),
    (RoceBandwidth, 25.0, "host RoCE in HCCL src/ops/op_common/omnipipe_data_slice_calc.h"),
    (RoceLatency, 20.0, "assumed: the value for the A2"),
    (Launch, 5.0, FITTED),
    (Task, 2.0, SELECTOR),
    (Step, 0.5, FITTED),
    (Flag, 0.25, FITTED),
    (Copy, 750.0, SELECTOR),
    (Reduce, 483.0, SELECTOR),
];

const ASCEND_910: &[Row] = &[
    (MeshBandwidth, 10.0, CAPACITY),
    (MeshLatency, 1.0, ASSUMED),
    (ClosBandwidth, 10.0, CAPACITY),
    (ClosLatency, 20.0, "assumed: the value for the A2"),
];

const A2: &[Row] = &[
    (
        MeshBandwidth,
        28.0,
        "inferred from the Atlas 800T A2's quoted 392 GB/s over 7 HCCS links, both ways; \
         HCOMM's device_capacity.cc plans with 18.3",
    ),
    (MeshLatency, 1.0, ASSUMED),
    (
        ClosBandwidth,
        25.0,
        "RoCE line rate in HCOMM's device_capacity.cc, which plans with 80% of it",
    ),
    (ClosLatency, 20.0, BETWEEN_SERVERS),
    (PcieBandwidth, 54.4, CAPACITY),
    (PcieLatency, 2.0, ASSUMED),
];

const A3: &[Row] = &[
    (MeshBandwidth, 204.0, "SIO between two dies, in HCOMM's device_capacity.cc"),
    (MeshLatency, 0.5, ASSUMED),
    (
        ClosBandwidth,
        196.0,
        "inferred: HCCS, half of the 392 GB/s a package quoted for CloudMatrix384",
    ),
    (ClosLatency, 1.5, ASSUMED),
    (
        RoceBandwidth,
        25.0,
        "RoCE line rate in HCOMM's device_capacity.cc, which plans with 80% of it",
    ),
    (RoceLatency, 20.0, BETWEEN_SERVERS),
    (Copy, 585.0, "HBM in HCOMM's device_capacity.cc"),
];

const OTHER: &[Row] = &[(MeshLatency, 1.0, ASSUMED), (ClosLatency, 1.0, ASSUMED)];

/// The chip's figures. It takes the 950's costs where it has none of its own.
pub(crate) fn figures(chip: Chip) -> Vec<Figure> {
    let own = match chip {
        Chip::Ascend910 => ASCEND_910,
        Chip::A2 => A2,
        Chip::A3 => A3,
        Chip::Ascend950 => ASCEND_950,
        Chip::Other => OTHER,
    };
    let mut figures =
        Vec::from_iter(own.iter().map(|&(key, value, source)| key.figure(value, source)));
    for &(key, value, _) in ASCEND_950 {
        if key >= Launch && own.iter().all(|row| row.0 != key) {
            figures.push(key.figure(value, AS_950));
        }
    }
    figures.sort_by_key(|figure| figure.key);
    figures
}
