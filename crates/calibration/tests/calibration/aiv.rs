//! The figures of the vector cores against published times.

use hcclang_calibration::fit;
use hcclang_ir::{Interrupt, show_size};
use hcclang_topology::{Figure, Topology};

use crate::calls::MeasuredCall;
use crate::{MANUAL, kernels};

/// From msModeling's report: a collective, the ranks, KiB in a block, and microseconds.
const A3_REPORT: [(&str, u32, u64, f64); 7] = [
    ("AllGather", 8, 1, 5.4),
    ("AllGather", 8, 14, 5.6),
    ("AllGather", 8, 465, 30.4),
    ("ReduceScatter", 8, 14, 6.1),
    ("AllReduce", 16, 160, 12.1),
    ("AllGather", 16, 74, 12.5),
    ("AllGather", 16, 297, 33.0),
];

/// From its full tables: a collective, KiB in a block, and microseconds on 2, 4, 8 and 16 ranks.
const A3_TABLES: [(&str, u64, [f64; 4]); 9] = [
    ("AllGather", 4, [3.08, 4.34, 5.47, 6.74]),
    ("AllGather", 128, [6.18, 10.72, 12.27, 17.17]),
    ("AllGather", 512, [13.89, 31.24, 34.83, 51.4]),
    ("ReduceScatter", 4, [3.08, 4.66, 5.82, 7.1]),
    ("ReduceScatter", 128, [6.5, 10.61, 14.7, 19.41]),
    ("ReduceScatter", 512, [13.38, 26.89, 39.56, 58.32]),
    ("AllReduce", 4, [3.06, 4.33, 5.16, 6.67]),
    ("AllReduce", 256, [10.33, 10.84, 10.59, 12.68]),
    ("AllReduce", 2048, [42.61, 44.52, 39.12, 35.48]),
];

/// The figures that are fitted, each with a start that knows nothing of these times.
const A3_START: &str =
    "aiv_launch=2,aiv_block=0.1,aiv_flag=0.5,aiv_local=50,aiv_mesh=50,aiv_clos=30,aiv_read=1.1";

/// From Inference-Foundry, on 8 ranks: a collective, bytes in a block, and microseconds.
const A2: [(&str, u64, f64); 5] = [
    ("AllGather", 11_264, 4.95),
    ("AllGather", 90_112, 11.03),
    ("AllGather", 360_448, 32.10),
    ("ReduceScatter", 90_112, 11.81),
    ("All2All", 90_112, 12.43),
];

const A2_START: &str = "aiv_launch=2,aiv_mesh=12";

/// The figures that `start` names, fitted to these calls from its values.
fn fitted(calls: &[&MeasuredCall], start: &str) -> Vec<Figure> {
    let preset =
        |call: &&MeasuredCall| Topology::preset(&format!("{},{start}", call.topology.name()));
    let starts = Vec::from_iter(calls.iter().map(|call| preset(call).unwrap()));
    let samples = Vec::from_iter(calls.iter().enumerate().map(|(at, call)| call.sample(at)));
    let is_free = |figure: &Figure| start.split([',', '=']).any(|word| word == figure.name);
    // The second fit starts where the first ended, so the start does not hold it back.
    let first = fit(&starts, &samples, is_free, &Interrupt::default()).unwrap();
    let nearer = Vec::from_iter(starts.iter().map(|it| it.with_figures(&first.figures).unwrap()));
    let found = fit(&nearer, &samples, is_free, &Interrupt::default()).unwrap();
    let topology = nearer[0].with_figures(&found.figures).unwrap();
    topology.figures().iter().filter(|it| is_free(it)).cloned().collect()
}

/// The manual's row for a call. The preset must meet it within 20%, and so must figures that were
/// fitted without it.
fn row(head: &str, call: &MeasuredCall, figures: &[Figure]) -> String {
    let (us, preset) = (call.us, call.predicted_us(&call.topology));
    let unseen = call.predicted_us(&call.topology.with_figures(figures).unwrap()) / us - 1.0;
    assert!((preset / us - 1.0).abs() < 0.2 && unseen.abs() < 0.2, "{head}: {preset}, {unseen}");
    format!("| {head} | {us:.1} | {preset:.1} | {:+.0}% |\n", 100.0 * unseen)
}

#[test]
fn the_reported_times_of_hccls_kernels_on_the_a3_are_predicted_by_a_fit_to_others() {
    let call = |collective, ranks, kib: u64, us| {
        MeasuredCall::of_kernel(&format!("a3:{ranks}"), collective, kib << 10, us)
    };
    let others = Vec::from_iter(A3_TABLES.into_iter().flat_map(|(collective, kib, times)| {
        [2, 4, 8, 16]
            .into_iter()
            .zip(times)
            .map(move |(ranks, us)| call(collective, ranks, kib, us))
    }));
    let figures = fitted(&Vec::from_iter(&others), A3_START);
    let table = String::from_iter(A3_REPORT.map(|(collective, ranks, kib, us)| {
        let head = format!("A3 | {collective} | {ranks} | {}", show_size(kib << 10));
        row(&head, &call(collective, ranks, kib, us), &figures)
    }));
    assert!(MANUAL.contains(&table), "docs/accuracy.md should have:\n{table}");
}

#[test]
fn each_time_of_hccls_kernels_on_the_a2_is_predicted_by_a_fit_to_the_others() {
    let calls =
        A2.map(|(collective, bytes, us)| MeasuredCall::of_kernel("a2:8", collective, bytes, us));
    let table = String::from_iter(A2.iter().enumerate().map(|(at, (collective, bytes, _))| {
        let others = Vec::from_iter(calls[..at].iter().chain(&calls[at + 1..]));
        let head = format!("A2 | {collective} | 8 | {}", show_size(*bytes));
        row(&head, &calls[at], &fitted(&others, A2_START))
    }));
    assert!(MANUAL.contains(&table), "docs/accuracy.md should have:\n{table}");
}

/// Rows of a kernel, its cluster, and its measured and predicted microseconds. `missed` names those
/// that are off by 20% or more.
fn require_table(rows: &[(String, &str, f64, f64)], missed: &[&str]) {
    let line = |(kernel, cluster, us, preset): &(String, &str, f64, f64)| {
        let digits = if *us < 100.0 { 2 } else { 0 };
        let error = 100.0 * (preset / us - 1.0);
        format!("| {kernel} | `{cluster}` | {us:.digits$} | {preset:.digits$} | {error:+.0}% |\n")
    };
    let table = String::from_iter(rows.iter().map(line));
    assert!(MANUAL.contains(&table), "docs/accuracy.md should have:\n{table}");
    let far = rows.iter().filter(|(.., us, preset)| (preset / us - 1.0).abs() >= 0.2);
    assert_eq!(
        Vec::from_iter(far.map(|(kernel, cluster, ..)| format!("{kernel} on {cluster}"))),
        missed
    );
}

#[test]
fn the_pto_projects_kernels_are_met_within_20_percent() {
    let reads = [(1, 0.73), (16, 11.6), (1024, 758.0)].map(|(tiles, us)| {
        let kernel =
            format!("One core reads {} in tiles of 4 KiB (fitted)", show_size(tiles << 12));
        (kernel, "a2:2", us, kernels::tiled_read_us("a2:2", tiles))
    });
    let sums = [("a2:8", 437.3), ("950:2", 530.8)].map(|(cluster, us)| {
        (
            format!(
                "AllReduce of 16.9 MB by stores{}",
                if cluster == "950:2" { " (fitted)" } else { "" }
            ),
            cluster,
            us,
            kernels::all_reduce_us(cluster),
        )
    });
    require_table(&[&reads[..], &sums].concat(), &[]);
}

#[test]
fn an_empty_kernel_on_the_950_is_met_within_20_percent() {
    let rows = [(1, 1.455), (32, 1.589), (64, 2.16)].map(|(blocks, us)| {
        (
            format!("Empty, on {blocks} of the cores (fitted)"),
            "950:2",
            us,
            kernels::empty_us("950:2", blocks),
        )
    });
    require_table(&rows, &[]);
}

#[test]
fn moe_kernels_are_met_where_their_transfers_set_the_time() {
    // Each token goes to 8 experts, and has 7,168 elements. Long calls are published as GB/s.
    let bytes = |tokens: u64, element: u64| tokens * 8 * 7168 * element;
    let mut rows = Vec::new();
    for (kernel, element, short, long) in [
        ("Combine", 2, [126.0, 135.0, 151.0], [125.0, 103.0]),
        ("Dispatch", 1, [132.0, 139.0, 153.0], [146.0, 107.0]),
    ] {
        let long = long.map(|rate| bytes(4096, element) as f64 / rate / 1e3);
        for (tokens, times) in [(128, &short[..]), (4096, &long)] {
            for (cluster, &us) in ["a3:8", "a3:16", "a3:2x16"].into_iter().zip(times) {
                let preset = kernels::exchange_us(cluster, bytes(tokens, element));
                rows.push((format!("{kernel}, {tokens} tokens"), cluster, us, preset));
            }
        }
    }
    let missed = ["a3:8", "a3:16", "a3:2x16"].map(|it| format!("Dispatch, 128 tokens on {it}"));
    require_table(&rows, &missed.each_ref().map(String::as_str));
}
