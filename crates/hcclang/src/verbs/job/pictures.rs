//! Writes a job's predicted step as an HTML page or as a trace.

use hcclang_ir::show_size;
use hcclang_report::{StepPicture, StepSpan, StepTask, step_html, step_trace};
use hcclang_simulate::WorkloadRun;

use super::outcome::critical_steps;
use super::result::JobPrediction;
use super::schedule::Schedule;
use crate::error::Result;
use crate::options::Options;

/// Writes the page and the trace, if the options name them.
pub fn write_pictures(
    step: &JobPrediction,
    schedule: &Schedule,
    run: &WorkloadRun,
    options: &Options,
) -> Result<()> {
    for (path, is_page) in [(&options.html, true), (&options.trace, false)] {
        let Some(path) = path else { continue };
        let (picture, draw) =
            (picture(step, schedule, run), if is_page { step_html } else { step_trace });
        let text = options
            .context
            .run(format_args!("writing {}", path.display()), |it| draw(&picture, it))?;
        options.context.write(|| hcclang_files::write_text(path, &text))?;
    }
    Ok(())
}

fn picture<'a>(step: &'a JobPrediction, schedule: &Schedule, run: &WorkloadRun) -> StepPicture<'a> {
    let tasks = step.tasks.iter().map(|task| StepTask {
        name: &task.name,
        kind: &task.kind,
        is_call: task.algorithm.is_some(),
        is_blamed: step.blamed_call.as_ref() == Some(&task.name),
        detail: match &task.algorithm {
            Some(algorithm) => {
                format!("{algorithm} of {} on {}", show_size(task.bytes), task.group)
            }
            None => format!("compute on {}", task.group),
        },
    });
    let mut spans = Vec::new();
    for (stage, item) in schedule.stages.iter().zip(&run.items) {
        let Some(task) = stage.task else { continue };
        let own = stage.ranks().zip(&item.ranks);
        spans.extend(own.map(|(rank, &[start, end])| StepSpan { task, rank, start, end }));
    }
    let mut critical = Vec::<StepSpan>::new();
    for (task, start, step) in critical_steps(schedule, run) {
        match critical.last_mut().filter(|last| last.task == task) {
            Some(last) => (last.rank, last.end) = (step.span.rank, step.span.end),
            None => {
                critical.push(StepSpan { task, rank: step.span.rank, start, end: step.span.end })
            }
        }
    }
    StepPicture {
        title: step.title(),
        summary: step.summary(),
        notes: [step.warnings.clone(), step.notes()].concat(),
        calls: step.call_rows(),
        tasks: tasks.collect(),
        spans,
        critical,
    }
}
