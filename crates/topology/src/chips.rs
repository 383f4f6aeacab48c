//! Each chip's figures, with their sources. None was measured by this project.

use crate::FigureBasis::{self, Assumed, Fitted, Measured};
use crate::figures::FigureKey::{self, *};
use crate::{Chip, Figure};

/// How a value was arrived at, and from what.
type FigureSource = (FigureBasis, &'static str);
type FigureRow = (FigureKey, f64, FigureSource);

const CONTEST: FigureSource = (Fitted, "times published from the HCCL contest's simulator");
const A2_TIMES: FigureSource = (Fitted, "Huawei's AllReduce times on 8 ranks");
const A3_TIMES: FigureSource = (Fitted, "msModeling's times on an Atlas 800 A3");
const A2_AIV: FigureSource = (Fitted, "Inference-Foundry's times of HCCL's AIV kernels on 8 ranks");
const A3_AIV: FigureSource = (Fitted, "msModeling's times of HCCL's AIV kernels");
const EMPTY_KERNEL: FigureSource =
    (Measured, "an empty kernel of 1 to 64 blocks, in the Ascend C samples");
const TILES: FigureSource = (Fitted, "the PTO project's reads of 4 KiB, which fix only a sum");
const PTO: FigureSource = (Fitted, "one time of the PTO project's AllReduce kernel");
const CAPACITY: FigureSource =
    (Assumed, "HCOMM src/legacy/ascend910/platform/common/device_capacity.cc");
const AS_950: FigureSource =
    (Assumed, "what HCCL's src/ops/op_common/selector/cost_model.cc takes for the 950");
const AS_A2: FigureSource = (Assumed, "the value for the A2");
const AS_A3: FigureSource = (Assumed, "the value for the A3");
const GUESS: FigureSource = (Assumed, "no published value");
const ONE_SWITCH: FigureSource = (Assumed, "the fabric between servers never blocks");
const ROCE: FigureSource = (Measured, "HIXL's benchmark of RDMA between two A2s");
const BETWEEN_SERVERS: FigureSource = (
    Assumed,
    "a third of the 60 us step (ready, data, done) in HCOMM src/legacy/ascend910/algorithm/impl/operator/coll_alg_operator.cc",
);

const ASCEND_950: &[FigureRow] = &[
    (
        MeshBandwidth,
        49.0,
        (
            Fitted,
            "Scatter times published from the HCCL contest's simulator; HCCL's cost_model.cc plans with 56",
        ),
    ),
    (MeshLatency, 1.1, CONTEST),
    (ClosBandwidth, 196.0, (Fitted, "the same times: an attachment of 4 ports")),
    (ClosLatency, 1.75, CONTEST),
    (ClosDelivery, 91.0, CONTEST),
    (ClosCongestion, 10.0, CONTEST),
    (PcieBandwidth, 54.4, AS_A2),
    (PcieLatency, 2.0, GUESS),
    (
        RoceBandwidth,
        25.0,
        (Assumed, "host RoCE in HCCL src/ops/op_common/omnipipe_data_slice_calc.h"),
    ),
    (RoceLatency, 20.0, AS_A2),
    (Launch, 0.1, CONTEST),
    (Task, 1.0, CONTEST),
    (Step, 0.125, CONTEST),
    (Flag, 0.25, CONTEST),
    (MemoryLatency, 1.75, CONTEST),
    (Copy, 1500.0, CONTEST),
    (Reduce, 1150.0, CONTEST),
    (Overlap, 100.0, CONTEST),
    (AicpuLaunch, 0.5, CONTEST),
    (AicpuTask, 1.2, CONTEST),
    (AicpuEnqueue, 0.1, (Assumed, "less than on the A3, as HCCL replays a call's tasks")),
    (AivLaunch, 1.4, EMPTY_KERNEL),
    (AivBlock, 0.011, EMPTY_KERNEL),
    (AivRead, 0.65, (Assumed, "the value for stores")),
    (AivWrite, 0.65, PTO),
    (Residual, 7.0, CONTEST),
];

/// Used where a chip has no value of its own.
const DEFAULTS: &[FigureRow] = &[
    (ClosDelivery, 100.0, GUESS),
    (ClosCongestion, 0.0, GUESS),
    (ServersPerLeaf, 1.0, ONE_SWITCH),
    (Oversubscription, 1.0, ONE_SWITCH),
    (Launch, 5.0, GUESS),
    (Task, 2.0, AS_950),
    (Step, 0.5, GUESS),
    (Ramp, 0.0, GUESS),
    (Flag, 0.25, GUESS),
    (MemoryLatency, 0.0, GUESS),
    (Copy, 750.0, AS_950),
    (Reduce, 483.0, AS_950),
    (Overlap, 0.0, GUESS),
    (Residual, 15.0, (Assumed, "no measured time to compare with")),
];

/// The same, for chips that have an AICPU.
const AICPU_DEFAULTS: &[FigureRow] = &[
    (AicpuWake, 82.0, AS_A3),
    (AicpuHidden, 12.0, AS_A3),
    (Alone, 0.0, (Assumed, "calls follow one another, as in hccl_test and in a model")),
];

/// The same, for chips that have vector cores.
const AIV_DEFAULTS: &[FigureRow] = &[
    (AivLaunch, 1.4, AS_A3),
    (AivBlock, 0.17, AS_A3),
    (AivStep, 0.2, AS_A2),
    (AivFlag, 0.49, AS_A3),
    (AivLatency, 40.0, AS_A2),
    (AivLocal, 79.0, AS_A3),
    (AivMesh, 30.5, (Assumed, "the value of aiv_clos for the A3")),
    (AivClos, 30.5, AS_A3),
    (AivRead, 1.0, (Assumed, "loads can fill a link")),
    (AivWrite, 1.0, (Assumed, "stores can fill a link")),
    (AivCacheMib, 32.0, AS_A3),
];

const ASCEND_910: &[FigureRow] = &[
    (MeshBandwidth, 10.0, CAPACITY),
    (MeshLatency, 1.0, GUESS),
    (ClosBandwidth, 10.0, CAPACITY),
    (ClosLatency, 20.0, AS_A2),
    (PcieBandwidth, 27.2, (Assumed, "PCIe 4, at the rate in HCOMM's device_capacity.cc")),
    (PcieLatency, 2.0, GUESS),
];

const A2: &[FigureRow] = &[
    (MeshBandwidth, 19.3, (Measured, "HIXL's benchmark of HCCS between two A2s")),
    (MeshLatency, 0.3, A2_TIMES),
    (ClosBandwidth, 22.5, ROCE),
    (ClosLatency, 20.0, BETWEEN_SERVERS),
    (PcieBandwidth, 54.4, CAPACITY),
    (PcieLatency, 2.0, GUESS),
    (Launch, 0.25, A2_TIMES),
    (Step, 0.1, A2_TIMES),
    (Ramp, 13.0, A2_TIMES),
    (Flag, 0.1, A2_TIMES),
    (AicpuLaunch, 0.5, A2_TIMES),
    (AicpuTask, 0.2, A2_TIMES),
    (AicpuEnqueue, 0.02, A2_TIMES),
    (AivLaunch, 1.35, A2_AIV),
    (AivStep, 0.2, TILES),
    (AivLatency, 40.0, TILES),
    (AivMesh, 14.6, A2_AIV),
    (Residual, 15.0, (Fitted, "those times, and others' on 2 to 8 ranks")),
];

const A3: &[FigureRow] = &[
    (MeshBandwidth, 149.0, A3_TIMES),
    (MeshLatency, 0.5, GUESS),
    (ClosBandwidth, 127.0, A3_TIMES),
    (ClosLatency, 1.0, (Assumed, "PTO's DMA read of 4 KiB takes 2.7 us, there and back")),
    (RoceBandwidth, 22.5, AS_A2),
    (RoceLatency, 20.0, BETWEEN_SERVERS),
    (Launch, 2.0, (Assumed, "a part of the 3 us of the shortest call on the vector cores")),
    (Step, 0.25, GUESS),
    (Copy, 585.0, (Assumed, "HBM in HCOMM's device_capacity.cc")),
    (Reduce, 370.0, A3_TIMES),
    (AicpuLaunch, 1.0, GUESS),
    (AicpuWake, 82.0, A3_TIMES),
    (AicpuTask, 0.05, GUESS),
    (AicpuEnqueue, 0.235, A3_TIMES),
    (AicpuHidden, 12.0, A3_TIMES),
    (AivLaunch, 1.4, A3_AIV),
    (AivBlock, 0.17, A3_AIV),
    (AivFlag, 0.49, A3_AIV),
    (AivLocal, 79.0, A3_AIV),
    (AivMesh, 95.0, A3_AIV),
    (AivClos, 30.5, A3_AIV),
    (AivRead, 1.21, A3_AIV),
    (AivCacheMib, 32.0, (Fitted, "msModeling's All2All slows above this size")),
    (Residual, 10.0, A3_TIMES),
];

const OTHER: &[FigureRow] = &[(MeshLatency, 1.0, GUESS), (ClosLatency, 1.0, GUESS)];

/// The chip's figures.
pub(crate) fn figures(chip: Chip) -> Vec<Figure> {
    let own = match chip {
        Chip::Ascend910 => ASCEND_910,
        Chip::A2 => A2,
        Chip::A3 => A3,
        Chip::Ascend950 => ASCEND_950,
        Chip::Other => OTHER,
    };
    let aicpu = if matches!(chip, Chip::Ascend910 | Chip::Other) { &[] } else { AICPU_DEFAULTS };
    let aiv = if chip.aiv_protocols().is_empty() { &[] } else { AIV_DEFAULTS };
    let missing = DEFAULTS
        .iter()
        .chain(aicpu)
        .chain(aiv)
        .filter(|default| own.iter().all(|row| row.0 != default.0));
    let rows = own.iter().chain(missing);
    let mut figures =
        Vec::from_iter(rows.map(|&(key, value, (basis, source))| key.figure(value, basis, source)));
    figures.sort_by_key(|figure| figure.key);
    figures
}
