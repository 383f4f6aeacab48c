//! Tests the page and the trace through the public interface.

mod browser;
mod page;
mod trace;

use std::collections::HashMap;
use std::sync::Arc;

use hcclang_algorithms::{BuildRequest, build};
use hcclang_compile::compile;
use hcclang_ir::{CallSizes, Interrupt, Source, Target};
use hcclang_report::ReportEntry;
use hcclang_simulate::{PredictedRun, SpanKind, TimelineSpan, count_for, predict};
use hcclang_topology::Topology;

const ENGINE: &str = "generic (an ideal engine)";

/// Text that breaks any page or trace that treats it as markup, code or a placeholder.
const HOSTILE: &str =
    "</script><!-- <img src=x onerror=alert(1)> \"DATA\" /*SCRIPT*/ 'a' &amp; \\ ${b}\n\u{2028}环";

/// Owns the data that a [`ReportEntry`] borrows.
#[derive(Clone)]
struct Case {
    name: String,
    base_name: String,
    collective: String,
    prediction: PredictedRun,
    lines: HashMap<(String, u32), String>,
}

impl Case {
    /// A library algorithm on fp32, with its timeline.
    fn new(topology: &Topology, name: &str, bytes: u64) -> Self {
        let interrupt = Interrupt::default();
        let request = BuildRequest { bytes: Some(bytes), ..BuildRequest::on(topology) };
        let program = build(name, &request, &interrupt).unwrap();
        let plan = compile(&program, Target::GENERIC, &interrupt).unwrap();
        let call = CallSizes::uniform(&plan.collective, count_for(&plan, bytes, 4), 4);
        Self {
            name: program.name().to_owned(),
            base_name: name.to_owned(),
            collective: plan.collective.kind().to_string(),
            prediction: predict(&plan, &call, topology, true, &interrupt).unwrap(),
            lines: HashMap::new(),
        }
    }

    /// A call of 100 µs on two ranks, with [`HOSTILE`] for every text. Rank 1 writes from line 7
    /// in the first half and from line 8 in the second.
    fn hostile() -> (Topology, Self) {
        let topology = preset("950:2");
        let mut case = Self::new(&topology, "allgather/ring", 1 << 20);
        let half = |line, start: f64| TimelineSpan {
            item: 0,
            rank: 1,
            queue: 3,
            start,
            end: start + 50e-6,
            kind: SpanKind::Write,
            peer: Some(0),
            bytes: 4096,
            source: Some(Arc::new(Source { file: HOSTILE.into(), line, step: None })),
        };
        case.prediction.time = 100e-6;
        case.prediction.timeline = vec![half(7, 0.0), half(8, 50e-6)];
        case.prediction.critical_path.steps.truncate(1);
        case.prediction.critical_path.steps[0].span = half(8, 50e-6);
        case.prediction.bound.reason = HOSTILE.into();
        case.lines.insert((HOSTILE.into(), 7), "    chunkCopy(a, b)".into());
        case.lines.insert((HOSTILE.into(), 8), HOSTILE.into());
        (
            topology,
            Self {
                name: HOSTILE.into(),
                base_name: HOSTILE.into(),
                collective: HOSTILE.into(),
                ..case
            },
        )
    }

    fn entry(&self) -> ReportEntry<'_> {
        let Self { name, base_name, collective, prediction, lines } = self;
        ReportEntry { name, base_name, collective, engine: ENGINE, prediction, lines }
    }
}

fn entries(cases: &[Case]) -> Vec<ReportEntry<'_>> {
    cases.iter().map(Case::entry).collect()
}

fn preset(spec: &str) -> Topology {
    Topology::preset(spec).unwrap()
}

#[test]
fn an_interrupt_stops_both() {
    let (topology, case) = Case::hostile();
    let interrupt = Interrupt::default();
    interrupt.raise();
    assert!(hcclang_report::html(&topology, &[case.entry()], &interrupt).is_err());
    assert!(hcclang_report::trace(&[case.entry()], &interrupt).is_err());
}
