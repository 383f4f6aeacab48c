//! The presets against published measurements, as docs/accuracy.md shows them.

mod aiv;
mod calls;
mod kernels;

use calls::MeasuredCall;
use hcclang_calibration::fit;
use hcclang_ir::{Interrupt, show_size};
use hcclang_topology::{Figure, Topology};

const MANUAL: &str = include_str!("../../../../docs/accuracy.md");
const MIB: f64 = 1_048_576.0;

/// From msModeling's report: a collective, the ranks, MiB in a block, whether the call was timed
/// alone, and microseconds.
const A3: [(&str, u32, f64, bool, f64); 12] = [
    ("AllGather", 8, 596.0 / 1024.0, true, 155.3),
    ("AllGather", 8, 0.75, true, 156.4),
    ("AllGather", 8, 0.75, false, 75.4),
    ("AllGather", 8, 946.0 / 1024.0, true, 171.0),
    ("ReduceScatter", 8, 3.5, false, 202.1),
    ("AllGather", 16, 1.25, false, 176.7),
    ("AllGather", 16, 5.0, false, 435.1),
    ("AllGather", 16, 8.75, false, 679.0),
    ("AllGather", 16, 40.0, false, 3080.2),
    ("ReduceScatter", 16, 1.25, false, 216.3),
    ("ReduceScatter", 16, 8.75, false, 808.5),
    ("ReduceScatter", 16, 40.0, false, 3664.6),
];

/// The figures that are fitted, each with a start that knows nothing of these times.
const A3_START: &str = "clos_bandwidth=196,mesh_bandwidth=204,reduce=483,aicpu_wake=50,aicpu_enqueue=0.5,aicpu_hidden=25";

/// From Huawei: the source, MiB, and microseconds of an AllReduce on 8 ranks.
const A2: [(&str, f64, f64); 7] = [
    ("Curve", 0.0625, 18.0),
    ("Curve", 1.0, 40.9),
    ("Curve", 4.0, 107.5),
    ("Curve", 8.0, 169.0),
    ("Curve", 16.0, 279.0),
    ("Curve", 64.0, 931.0),
    ("Profile", 64.0, 1071.0),
];

#[test]
fn each_a3_time_is_predicted_by_a_fit_to_the_others() {
    let calls = A3.map(|(collective, ranks, block, is_alone, us)| {
        let cluster = format!("a3:{ranks},alone={}", 100 * u8::from(is_alone));
        MeasuredCall::new(&cluster, collective, (block * MIB) as u64 * u64::from(ranks), us)
    });
    let starts = calls
        .each_ref()
        .map(|call| Topology::preset(&format!("{},{A3_START}", call.topology.name())).unwrap());
    let (mut table, mut errors) = (String::new(), Vec::new());
    for (left_out, (call, (collective, ranks, block, is_alone, us))) in
        calls.iter().zip(A3).enumerate()
    {
        let others = calls.iter().enumerate().filter(|(at, _)| *at != left_out);
        let samples = Vec::from_iter(others.map(|(at, call)| call.sample(at)));
        // The second fit starts where the first ended, so the start does not hold it back.
        let is_free = |figure: &Figure| A3_START.contains(&format!("{}=", figure.name));
        let first = fit(&starts, &samples, is_free, &Interrupt::default()).unwrap();
        let nearer = starts.each_ref().map(|start| start.with_figures(&first.figures).unwrap());
        let found = fit(&nearer, &samples, is_free, &Interrupt::default()).unwrap();
        let unseen =
            call.predicted_us(&nearer[left_out].with_figures(&found.figures).unwrap()) / us - 1.0;
        let preset = call.predicted_us(&call.topology);
        for error in [unseen, preset / us - 1.0] {
            assert!(error.abs() < if block >= 8.0 { 0.1 } else { 0.25 }, "row {left_out}: {error}");
        }
        errors.push(unseen.abs());
        let (size, timed) =
            (show_size((block * MIB) as u64), if is_alone { "Alone" } else { "Among others" });
        table += &format!(
            "| {collective} | {ranks} | {size} | {timed} | {us:.1} | {preset:.1} | {:+.0}% |\n",
            100.0 * unseen
        );
    }
    errors.sort_by(f64::total_cmp);
    assert!((errors[5] + errors[6]) / 2.0 < 0.07, "{errors:?}");
    assert!(MANUAL.contains(&table), "docs/accuracy.md should have:\n{table}");
}

#[test]
fn the_a2_is_within_15_percent_of_both_sources() {
    let mut table = String::new();
    for (source, mib, us) in A2 {
        let call = MeasuredCall::new("a2:8", "allreduce", (mib * MIB) as u64, us);
        let predicted = call.predicted_us(&call.topology);
        assert!((predicted / us - 1.0).abs() < 0.15, "{mib} MiB: {predicted}");
        table += &format!(
            "| {source} | {} | {us:.1} | {predicted:.1} |\n",
            show_size((mib * MIB) as u64)
        );
    }
    assert!(MANUAL.contains(&table), "docs/accuracy.md should have:\n{table}");
}
