//! Chrome trace JSON, which Perfetto opens.

use hcclang_ir::{Interrupt, Interrupted, Rank};
use hcclang_simulate::{SpanKind, TimelineSpan};
use rustc_hash::FxHashSet;
use serde::Serialize;
use serde_json::json;

use crate::lanes::{lanes, nanoseconds};
use crate::{ReportEntry, source_location};

/// Writes the timelines as a trace: a process for each rank of each entry, and a thread for each
/// queue.
///
/// A queue whose steps overlap gets extra threads, so that slices on one thread never overlap. An
/// entry without a timeline gets one process, whose only slice says so.
pub fn trace(entries: &[ReportEntry], interrupt: &Interrupt) -> Result<String, Interrupted> {
    let mut trace = TraceWriter::default();
    for entry in entries {
        interrupt.poll()?;
        let prediction = entry.prediction;
        let title =
            format!("{}, {} bytes, predicted for {}", entry.name, prediction.bytes, entry.engine);
        if entry.lacks_timeline() {
            trace.process(&title);
            trace.thread("whole call");
            let whole = (0, (prediction.time * 1e9).round() as i64);
            trace.slice("timeline left out", "call", whole, json!({ "bytes": prediction.bytes }));
        }
        let key =
            |span: &TimelineSpan| (span.rank, span.queue, span.kind, span.peer, nanoseconds(span));
        let critical =
            FxHashSet::from_iter(prediction.critical_path.steps.iter().map(|step| key(&step.span)));
        // Drop waits whose duration rounds to 0. Perfetto would nest them in the next slice.
        let spans = prediction.timeline.iter().filter(|span| {
            let (start, end) = nanoseconds(span);
            span.kind != SpanKind::Wait || start < end
        });
        for lanes in lanes(spans, interrupt)?.chunk_by(|a, b| a.rank == b.rank) {
            trace.process(&format!("{title}: rank {}", lanes[0].rank));
            for lane in lanes {
                trace.thread(&match lane.index {
                    0 => format!("queue {}", lane.queue),
                    index => format!("queue {}, overlap {index}", lane.queue),
                });
                for span in &lane.spans {
                    interrupt.poll()?;
                    let source = span.source.as_deref();
                    let args = SliceArgs {
                        bytes: span.bytes,
                        peer: span.peer,
                        source: source.map(source_location),
                        code: source.and_then(|source| entry.code(source)),
                        critical: critical.contains(&key(span)).then_some(true),
                    };
                    trace.slice(&label(span), span.kind.name(), nanoseconds(span), args);
                }
            }
        }
    }
    Ok(trace.finish())
}

fn label(span: &TimelineSpan) -> String {
    let kind = span.kind.name();
    match (span.kind, span.peer) {
        (_, None) => kind.to_owned(),
        (SpanKind::Wait, Some(peer)) => format!("{kind} for rank {peer}"),
        (SpanKind::Read | SpanKind::ReadReduce, Some(peer)) => format!("{kind} from rank {peer}"),
        (_, Some(peer)) => format!("{kind} to rank {peer}"),
    }
}

#[derive(Serialize)]
struct SliceArgs<'a> {
    bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    peer: Option<Rank>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    critical: Option<bool>,
}

/// A complete event. Its times are in microseconds.
#[derive(Serialize)]
struct SliceEvent<'a, A> {
    ph: char,
    pid: u64,
    tid: u64,
    ts: f64,
    dur: f64,
    name: &'a str,
    cat: &'a str,
    args: A,
}

/// The events so far. Slices go to the latest thread, and threads to the latest process.
#[derive(Default)]
pub(crate) struct TraceWriter {
    events: String,
    pid: u64,
    tid: u64,
}

impl TraceWriter {
    /// Processes and threads share one series of ids, because Perfetto treats them as an OS's ids.
    fn next_id(&self) -> u64 {
        self.pid.max(self.tid) + 1
    }

    pub fn process(&mut self, name: &str) {
        let pid = self.next_id();
        self.pid = pid;
        self.push(
            json!({ "ph": "M", "pid": pid, "name": "process_name", "args": { "name": name } }),
        );
    }

    pub fn thread(&mut self, name: &str) {
        let (pid, tid) = (self.pid, self.next_id());
        self.tid = tid;
        let args = json!({ "name": name });
        self.push(
            json!({ "ph": "M", "pid": pid, "tid": tid, "name": "thread_name", "args": args }),
        );
    }

    pub fn slice(&mut self, name: &str, cat: &str, (start, end): (i64, i64), args: impl Serialize) {
        let (ts, dur) = (start as f64 / 1e3, (end - start) as f64 / 1e3);
        self.push(SliceEvent { ph: 'X', pid: self.pid, tid: self.tid, ts, dur, name, cat, args });
    }

    pub fn finish(self) -> String {
        format!("{{\"displayTimeUnit\":\"ns\",\"traceEvents\":[{}\n]}}\n", self.events)
    }

    fn push(&mut self, event: impl Serialize) {
        self.events += if self.events.is_empty() { "\n" } else { ",\n" };
        self.events += &serde_json::to_string(&event).expect("every key is a string");
    }
}
