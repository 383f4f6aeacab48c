//! A job's predicted step, as a page and as a trace.

use std::cmp::Reverse;

use hcclang_ir::{Interrupt, Interrupted, Rank, rank_list};
use hcclang_simulate::{SpanKind, TimelineSpan};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::json;

use crate::lanes::{SpanLane, lanes, nanoseconds};
use crate::page::filled;
use crate::trace::TraceWriter;

const PAGE: &str = include_str!("../templates/step.html");
const SCRIPT: &str =
    concat!(include_str!("../templates/common.js"), include_str!("../templates/step.js"));
/// The most spans that a page draws, and that a trace holds.
const MAX_SPANS: [usize; 2] = [20_000, 1_000_000];
/// The most timelines on a page.
const MAX_TIMELINES: usize = 48;
/// A page tells ranks apart by so many parts of the step.
const RESOLUTION: f64 = 2_000.0;

/// All that is shown of a step. Times are in seconds.
#[derive(Debug, Clone)]
pub struct StepPicture<'a> {
    /// Names the job and the cluster.
    pub title: String,
    /// Pairs of a heading and a line.
    pub summary: Vec<[String; 2]>,
    /// Paragraphs under the title.
    pub notes: Vec<String>,
    /// A table of the calls, after a row of headings.
    pub calls: Vec<Vec<String>>,
    /// What the spans refer to.
    pub tasks: Vec<StepTask<'a>>,
    /// Each task on each of its ranks.
    pub spans: Vec<StepSpan>,
    /// The critical path, task by task.
    pub critical: Vec<StepSpan>,
}

/// A call or a compute phase.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StepTask<'a> {
    /// As in the job.
    pub name: &'a str,
    /// `compute`, or the collective.
    pub kind: &'a str,
    /// Whether it communicates.
    pub is_call: bool,
    /// Whether it is the call to blame.
    pub is_blamed: bool,
    /// What it does, in a line.
    pub detail: String,
}

/// One task on one rank.
#[derive(Debug, Clone, Copy)]
pub struct StepSpan {
    /// An index into the tasks.
    pub task: usize,
    /// Who runs it.
    pub rank: Rank,
    /// When it starts there.
    pub start: f64,
    /// When it ends there.
    pub end: f64,
}

/// Ranks that run the same tasks at the same times, and the spans of the first of them.
struct Timeline {
    ranks: Vec<Rank>,
    spans: Vec<TimelineSpan>,
}

impl StepPicture<'_> {
    /// Compute phases are on queue 0, and calls on queue 1.
    fn on_queue(&self, &StepSpan { task, rank, start, end }: &StepSpan) -> TimelineSpan {
        let (item, queue) = (task as u32, self.tasks[task].is_call.into());
        let (kind, peer, bytes, source) = (SpanKind::Compute, None, 0, None);
        TimelineSpan { item, rank, queue, start, end, kind, peer, bytes, source }
    }

    /// One for each rank or, given a `grain` in seconds, for each set of ranks that agree to within it.
    fn timelines(&self, grain: Option<f64>) -> Vec<Timeline> {
        let mut spans = self.spans.clone();
        spans.sort_by_key(|span| span.rank);
        let (mut timelines, mut known) = (Vec::<Timeline>::new(), FxHashMap::default());
        for own in spans.chunk_by(|a, b| a.rank == b.rank) {
            let rounded = |grain: f64| {
                let times = |it: &StepSpan| [it.start, it.end].map(|time| (time / grain) as u64);
                Vec::from_iter(own.iter().map(|span| (span.task, times(span))))
            };
            let next = timelines.len();
            match grain.map(|grain| *known.entry(rounded(grain)).or_insert(next)) {
                Some(nth) if nth < next => timelines[nth].ranks.push(own[0].rank),
                _ => {
                    let spans = own.iter().map(|span| self.on_queue(span)).collect();
                    timelines.push(Timeline { ranks: vec![own[0].rank], spans });
                }
            }
        }
        timelines
    }

    /// At most so many, with so many spans. Those on the critical path are kept first, and then
    /// those of the most ranks. Also returns how many ranks are left out.
    fn shown(
        &self,
        mut all: Vec<Timeline>,
        most: usize,
        mut spans: usize,
    ) -> (Vec<Timeline>, usize) {
        let critical = rustc_hash::FxHashSet::from_iter(self.critical.iter().map(|span| span.rank));
        all.sort_by_cached_key(|it| {
            Reverse((it.ranks.iter().any(|rank| critical.contains(rank)), it.ranks.len()))
        });
        let fits =
            |it: &&Timeline| spans.checked_sub(it.spans.len()).map(|left| spans = left).is_some();
        let kept = all.iter().take(most).take_while(fits).count().max(1).min(all.len());
        let left_out = all.drain(kept..).map(|it| it.ranks.len()).sum();
        all.sort_by_key(|it| it.ranks[0]);
        (all, left_out)
    }

    fn grain(&self) -> f64 {
        self.spans.iter().map(|span| span.end).fold(f64::MIN_POSITIVE, f64::max) / RESOLUTION
    }
}

/// Writes one self-contained page. Ranks that look alike share a timeline.
pub fn step_html(step: &StepPicture, interrupt: &Interrupt) -> Result<String, Interrupted> {
    let (timelines, left_out) =
        step.shown(step.timelines(Some(step.grain())), MAX_TIMELINES, MAX_SPANS[0]);
    let packed =
        |lane: SpanLane| Vec::from_iter(lane.spans.iter().map(|it| (it.item, it.start, it.end)));
    let critical =
        Vec::from_iter(step.critical.iter().map(|it| (it.task as u32, it.start, it.end)));
    let mut rows = vec![("critical path".to_owned(), vec![critical])];
    for Timeline { ranks, spans } in &timelines {
        rows.push((rank_list(ranks), lanes(spans, interrupt)?.into_iter().map(packed).collect()));
    }
    let StepPicture { title, summary, notes, calls, tasks, .. } = step;
    Ok(filled(PAGE, SCRIPT, &(title, summary, notes, calls, tasks, rows, left_out)))
}

/// Writes a trace with a process for the critical path, and one for each rank. In a very large
/// step, ranks that look alike share one.
pub fn step_trace(step: &StepPicture, interrupt: &Interrupt) -> Result<String, Interrupted> {
    let grain = (step.spans.len() > MAX_SPANS[1]).then(|| step.grain());
    let (timelines, left_out) = step.shown(step.timelines(grain), usize::MAX, MAX_SPANS[1]);
    let mut trace = TraceWriter::default();
    let slice = |trace: &mut TraceWriter, span: &TimelineSpan| {
        let task = &step.tasks[span.item as usize];
        let args = json!({ "what": task.detail, "rank": span.rank, "blamed": task.is_blamed });
        trace.slice(task.name, task.kind, nanoseconds(span), args);
    };
    trace.process(&match left_out {
        0 => step.title.clone(),
        _ => format!("{} ({left_out} ranks are left out)", step.title),
    });
    trace.thread("step");
    let end = step.spans.iter().map(|span| (span.end * 1e9).round() as i64).max().unwrap_or(0);
    let summary = step.summary.iter().map(|[heading, line]| (heading.clone(), json!(line)));
    trace.slice("step", "step", (0, end), serde_json::Map::from_iter(summary));
    trace.thread("critical path");
    step.critical.iter().for_each(|span| slice(&mut trace, &step.on_queue(span)));
    for Timeline { ranks, spans } in &timelines {
        trace.process(&rank_list(ranks));
        for lane in lanes(spans, interrupt)? {
            let name = if lane.queue == 0 { "compute" } else { "calls" };
            trace.thread(&match lane.index {
                0 => name.to_owned(),
                index => format!("{name}, overlap {index}"),
            });
            lane.spans.iter().for_each(|span| slice(&mut trace, span));
        }
    }
    Ok(trace.finish())
}
