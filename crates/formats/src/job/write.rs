//! Writes a job file.

use std::time::Duration;

use hcclang_ir::{Rank, show_size};
use serde::Serialize;
use serde_json::{Value, json};

use super::{CallSize, FORMAT, Job, JobCall, JobTask, RankSelection, TaskWork, VERSION};
use crate::counts::BlockCounts;

/// Writes a job as JSON, one task a line.
pub fn job_to_json(job: &Job) -> String {
    let mut head = Object::default();
    head.add("format", Some(FORMAT)).add("version", Some(VERSION)).add("name", job.name.as_ref());
    head.add("topology", job.topology.as_ref()).add("ranks", job.ranks);
    head.add("layout", job.layout.as_ref());
    let list = |key: &str, items: Vec<Object>| {
        let lines = items.iter().map(|item| format!("\n    {{{}}}", item.0.join(", ")));
        format!("\"{key}\": [{}\n  ]", Vec::from_iter(lines).join(","))
    };
    head.0.push(list("tasks", job.tasks.iter().map(task).collect()));
    if !job.orders.is_empty() {
        let orders = job.orders.iter().map(|order| {
            let mut object = Object::default();
            object.add_selection(&order.on).add("tasks", Some(&order.tasks));
            object
        });
        head.0.push(list("orders", orders.collect()));
    }
    format!("{{\n  {}\n}}\n", head.0.join(",\n  "))
}

/// The members of a JSON object, in their order.
#[derive(Default)]
struct Object(Vec<String>);

impl Object {
    fn add(&mut self, key: &str, value: Option<impl Serialize>) -> &mut Self {
        self.0.extend(value.map(|value| format!("\"{key}\": {}", json!(value))));
        self
    }

    fn add_selection(&mut self, on: &RankSelection) -> &mut Self {
        let members = (!on.members.is_empty()).then(|| one_or_list(&on.members, |it| json!(it)));
        self.add("group", on.group.as_ref()).add("members", members).add("where", on.place.as_ref())
    }

    fn add_call(&mut self, call: &JobCall) -> &mut Self {
        match &call.size {
            CallSize::Bytes(bytes) => {
                self.add("size", Some(show_size(*bytes).replace([',', ' '], "")))
            }
            CallSize::Counts(given) => self.add("counts", Some(counts(given, call))),
            CallSize::CountsFile(path) => self.add("counts", Some(path.to_string_lossy())),
        };
        match call.pairs[..] {
            [] => &mut *self,
            [(from, to)] => self.add("from", Some(from)).add("to", Some(to)),
            ref pairs => self.add("pairs", Some::<&[(Rank, Rank)]>(pairs)),
        };
        self.add("dtype", call.dtype.map(|it| it.name())).add("op", call.op.map(|it| it.name()));
        self.add("root", call.root).add("in_place", call.in_place.then_some(true));
        self.add("algorithm", call.algorithm.as_ref()).add("target", call.target.map(|it| it.name));
        self.add("communicator", call.communicator.as_ref())
    }
}

fn one_or_list<T>(items: &[T], value: impl Fn(&T) -> Value) -> Value {
    match items {
        [one] => value(one),
        _ => items.iter().map(value).collect(),
    }
}

fn task(task: &JobTask) -> Object {
    let mut object = Object::default();
    object.add("name", Some(&task.name));
    match &task.work {
        TaskWork::Compute(times) => {
            object.add("compute", Some(one_or_list(times, time))).add_selection(&task.on)
        }
        TaskWork::Call(call) => {
            let name = if call.pairs.len() == 1 { "send" } else { call.collective.name() };
            object.add("call", Some(name)).add_selection(&task.on).add_call(call)
        }
    };
    object.add("after", Some(&task.after).filter(|after| !after.is_empty()));
    object.add("async", task.is_async.then_some(true));
    object
}

fn time(time: &Duration) -> Value {
    let (unit, name) = if time.as_millis() > 0 { (1e6, "ms") } else { (1e3, "us") };
    format!("{}{name}", time.as_nanos() as f64 / unit).into()
}

fn counts(counts: &BlockCounts, call: &JobCall) -> Value {
    let BlockCounts { lengths, input_displacements, output_displacements } = counts;
    let side = lengths.len().isqrt().max(1);
    let is_matrix =
        call.collective == hcclang_ir::CollectiveKind::All2AllV && side * side == lengths.len();
    let lengths =
        if is_matrix { json!(Vec::from_iter(lengths.chunks(side))) } else { json!(lengths) };
    match (input_displacements, output_displacements) {
        (None, None) => lengths,
        (input, output) => {
            json!({ "counts": lengths, "input_displacements": input, "output_displacements": output })
        }
    }
}
