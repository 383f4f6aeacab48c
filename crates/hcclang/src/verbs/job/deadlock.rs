//! Words a circle of waits.

use super::graph::{Wait, WaitCause, WaitGraph};
use super::placement::{PlacedJob, place_in};
use crate::error::{Error, usage};
use crate::text::{counted, distinct, quoted};

/// The most lines that explain one circle.
const SHOWN: usize = 12;

/// Each wait of the circle is awaited by the one before.
pub fn deadlock(placed: &PlacedJob, graph: &WaitGraph, mut circle: Vec<Wait>) -> Error {
    let task = |part: u32| &placed.job.tasks[graph.parts[part as usize].task as usize];
    let name = |part| quoted(&task(part).name);
    // A circle that passes several ranks may also close on one of them, which is the simpler cause.
    let ranks = distinct(circle.iter().map(|wait| wait.rank));
    let on_one = |&rank| graph.sorted(|wait| wait.rank == rank).err();
    let (head, mut lines) = match ranks.iter().take(SHOWN).find_map(on_one) {
        Some(own) => {
            circle = own;
            let line = |wait: &Wait| {
                let cause = match wait.cause {
                    WaitCause::Named => "which it names in `after`",
                    WaitCause::Order => "which comes before it and is not `async`",
                    WaitCause::Communicator => "which comes before it in the same communicator",
                };
                format!("{} waits for {}, {cause}", name(wait.waiter), name(wait.awaited))
            };
            let head = format!("tasks wait in a circle on rank {}", circle[0].rank);
            (head, Vec::from_iter(circle.iter().map(line)))
        }
        None => {
            let last = circle[circle.len() - 1].rank;
            let turn = circle.iter().position(|wait| wait.rank != last).unwrap_or(0);
            circle.rotate_left(turn);
            let mut runs = Vec::from_iter(circle.chunk_by(|a, b| a.rank == b.rank));
            runs.sort_by_key(|run| run[0].rank);
            let line = |run: &&[Wait]| {
                let (first, second) = (name(run[run.len() - 1].awaited), name(run[0].waiter));
                format!("rank {} runs {first} before {second}", run[0].rank)
            };
            let many =
                if ranks.len() == 2 { "two ranks".into() } else { counted(ranks.len(), "rank") };
            let head = format!("calls are ordered differently on {many}, so none of them can end");
            (head, runs.iter().map(line).collect())
        }
    };
    if lines.len() > SHOWN {
        let more = format!("... and {} more", lines.len() - SHOWN + 1);
        lines.splice(SHOWN - 1.., [more]);
    }
    let place = place_in(placed.job, task(circle[0].waiter).line);
    usage(format!("{place}{head}:\n  {}", lines.join("\n  ")))
}
