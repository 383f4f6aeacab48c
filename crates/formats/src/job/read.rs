//! Reads a job file. What its names and ranks mean is judged later, against a cluster.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use hcclang_ir::{CollectiveKind, Rank, limits, same_name};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::{CallSize, FORMAT, Job, JobCall, JobTask, RankSelection, TaskOrder, TaskWork, VERSION};
use crate::counts::counts_in;
use crate::error::ReadError;
use crate::file::{InputFile, quoted, whole_number};
use crate::json::{self, Unparsed};
use crate::units::{bytes_in, seconds_in};
use crate::unknown_keys::UnknownKeys;

type Raw<'a> = Option<&'a RawValue>;
type RankReader = fn(&str) -> Result<Vec<Rank>, String>;

/// The longest compute phase.
const DAY: f64 = 86_400.0;

/// What every version of the format keeps. It is read first, as the rest may differ.
#[derive(Deserialize)]
struct JobHeader<'a> {
    #[serde(borrow)]
    format: Raw<'a>,
    version: Raw<'a>,
    tasks: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct JobRecord<'a> {
    #[serde(rename = "format")]
    _format: IgnoredAny,
    #[serde(rename = "version")]
    _version: IgnoredAny,
    #[serde(borrow)]
    name: Raw<'a>,
    topology: Raw<'a>,
    ranks: Raw<'a>,
    layout: Raw<'a>,
    tasks: Vec<Unparsed<'a, TaskRecord<'a>>>,
    orders: Option<Vec<Unparsed<'a, OrderRecord<'a>>>>,
}

#[derive(Deserialize)]
#[serde(expecting = "a task, which is an object")]
struct TaskRecord<'a> {
    #[serde(borrow)]
    name: Raw<'a>,
    compute: Raw<'a>,
    #[serde(alias = "collective")]
    call: Raw<'a>,
    group: Raw<'a>,
    #[serde(alias = "ranks")]
    members: Raw<'a>,
    #[serde(rename = "where")]
    place: Raw<'a>,
    #[serde(alias = "depends_on", alias = "waits_for")]
    after: Raw<'a>,
    #[serde(rename = "async", alias = "async_op")]
    is_async: Raw<'a>,
    #[serde(alias = "bytes")]
    size: Raw<'a>,
    counts: Raw<'a>,
    #[serde(alias = "type")]
    dtype: Raw<'a>,
    op: Raw<'a>,
    root: Raw<'a>,
    in_place: Raw<'a>,
    from: Raw<'a>,
    to: Raw<'a>,
    pairs: Raw<'a>,
    #[serde(alias = "source")]
    algorithm: Raw<'a>,
    #[serde(alias = "engine")]
    target: Raw<'a>,
    communicator: Raw<'a>,
}

#[derive(Deserialize)]
#[serde(expecting = "an order, which is an object")]
struct OrderRecord<'a> {
    #[serde(borrow, alias = "ranks")]
    members: Raw<'a>,
    #[serde(rename = "where")]
    place: Raw<'a>,
    tasks: &'a RawValue,
}

/// Whether a text is meant as a job: it says so, or it names no format and has tasks.
pub fn is_job(text: &str) -> bool {
    let claims = |file: InputFile| {
        let header: JobHeader = json::record(file, file.text, &UnknownKeys::default())?;
        let format = Values(file).optional(header.format, |it, raw| it.text("format", raw))?;
        Ok(format.map_or(header.tasks.is_some(), |format| same_name(&format, FORMAT)))
    };
    text.trim_start_matches('\u{feff}').trim_start().starts_with('{')
        && InputFile::new("", text).and_then(claims).unwrap_or(false)
}

/// Reads a job. `name` is the file's path, for messages. `ranks` reads such as `0-7,16`.
pub fn read_job(name: &str, text: &str, ranks: RankReader) -> Result<Job, ReadError> {
    let file = InputFile::new(name, text)?;
    let values = Values(file);
    require_version(values)?;
    let unknown_keys = UnknownKeys::default();
    let record: JobRecord = json::record(file, file.text, &unknown_keys)?;
    let ends = Vec::from_iter(file.text.match_indices('\n').map(|(offset, _)| offset));
    let line = |offset| Some(ends.partition_point(|&end| end < offset) as u32 + 1);
    let text = |key, raw| values.optional(raw, |it, raw| it.text(key, raw));
    let mut job = Job {
        name: text("name", record.name)?,
        topology: text("topology", record.topology)?,
        ranks: values.optional(record.ranks, |it, raw| it.number("ranks", raw))?,
        layout: text("layout", record.layout)?,
        ..Job::default()
    };
    for (nth, unparsed) in record.tasks.iter().enumerate() {
        let (record, offset) = unparsed.parse(file, &unknown_keys)?;
        job.tasks
            .push(JobTask { line: line(offset), ..values.task(&record, (nth, offset), ranks)? });
    }
    for unparsed in record.orders.iter().flatten() {
        let (record, offset) = unparsed.parse(file, &unknown_keys)?;
        let on = values.selection([None, record.members, record.place], ranks)?;
        let tasks = values.each(record.tasks, |raw| values.text("tasks", raw))?;
        job.orders.push(TaskOrder { on, tasks, line: line(offset) });
    }
    Ok(Job { warnings: unknown_keys.into_warnings(), ..job })
}

fn require_version(values: Values) -> Result<(), ReadError> {
    let (file, content) = (values.0, values.0.text.trim_start());
    let unmarked = || {
        let start = format!("{{\"format\": \"{FORMAT}\", \"version\": {VERSION}, ...");
        file.error(file.offset_of(content), format!("a job file starts with {start}"))
    };
    if !content.starts_with('{') {
        return Err(unmarked());
    }
    let header: JobHeader = json::record(file, file.text, &UnknownKeys::default())?;
    let (format, version) = header.format.zip(header.version).ok_or_else(unmarked)?;
    if !same_name(&values.text("format", format)?, FORMAT) {
        return Err(unmarked());
    }
    let cause = |found| {
        format!("this is {FORMAT} version {found}, and this HCCLang reads only version {VERSION}")
    };
    match values.number::<u64>("version", version)? {
        VERSION => Ok(()),
        found => Err(values.error(version, cause(found))),
    }
}

/// Reads a file's values, with errors at their places. Methods take the key, for those errors.
#[derive(Clone, Copy)]
struct Values<'a>(InputFile<'a>);

impl<'a> Values<'a> {
    fn error(self, raw: &RawValue, cause: impl Display) -> ReadError {
        self.0.error(self.0.offset_of(raw.get()), cause)
    }

    fn optional<T>(
        self,
        raw: Raw<'a>,
        read: impl FnOnce(Self, &'a RawValue) -> Result<T, ReadError>,
    ) -> Result<Option<T>, ReadError> {
        raw.map(|raw| read(self, raw)).transpose()
    }

    /// The items of a list. Any other value is a list of one.
    fn each<T>(
        self,
        raw: &'a RawValue,
        read: impl FnMut(&'a RawValue) -> Result<T, ReadError>,
    ) -> Result<Vec<T>, ReadError> {
        let items = if is_list(raw) { json::parse(self.0, raw.get())? } else { vec![raw] };
        items.into_iter().map(read).collect()
    }

    /// A string, or a number or a boolean as it is written.
    fn text(self, key: &str, raw: &'a RawValue) -> Result<String, ReadError> {
        match raw.get() {
            text if text.starts_with('"') => {
                Ok(json::parse::<String>(self.0, text)?.trim().to_owned())
            }
            text if text.starts_with(['[', '{']) => {
                Err(self.error(raw, format!("`{key}` must be one value, not {}", quoted(text))))
            }
            text => Ok(text.to_owned()),
        }
    }

    /// `what` says what `parse` accepts.
    fn parsed<T>(
        self,
        (key, what): (&str, &str),
        raw: &'a RawValue,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, ReadError> {
        let text = self.text(key, raw)?;
        let cause = || format!("`{key}` must be {what}, not {}", quoted(&text));
        parse(&text).ok_or_else(|| self.error(raw, cause()))
    }

    fn number<T: TryFrom<u64>>(self, key: &str, raw: &'a RawValue) -> Result<T, ReadError> {
        self.parsed((key, "a whole number"), raw, |text| whole_number(text)?.try_into().ok())
    }

    fn is_true(self, key: &str, raw: Raw<'a>) -> Result<bool, ReadError> {
        let Some(raw) = raw else { return Ok(false) };
        self.parsed((key, "true or false"), raw, |text| match &*text.to_lowercase() {
            "true" | "1" => Some(true),
            "false" | "0" => Some(false),
            _ => None,
        })
    }

    fn name<T: FromStr<Err: Display>>(self, key: &str, raw: &'a RawValue) -> Result<T, ReadError> {
        let cause = |error: T::Err| self.error(raw, format!("{:.300}", error.to_string()));
        self.text(key, raw)?.parse().map_err(cause)
    }

    fn time(self, raw: &'a RawValue) -> Result<Duration, ReadError> {
        let what = "a time with its unit, such as \"250us\" or \"1.5ms\", of at most a day";
        self.parsed(("compute", what), raw, |text| {
            seconds_in(text).filter(|&seconds| seconds <= DAY).map(Duration::from_secs_f64)
        })
    }

    /// From a list of ranks, or from such as `"0-7,16"`.
    fn members(self, raw: &'a RawValue, read: RankReader) -> Result<Vec<Rank>, ReadError> {
        let mut ranks = Vec::new();
        for item in self.each(raw, Ok)? {
            let text = self.text("members", item)?;
            let text = whole_number(&text).map_or(text, |rank| rank.to_string());
            ranks.extend(read(&text).map_err(|cause| self.error(item, format!("{cause:.300}")))?);
            if ranks.len() > limits::RANKS as usize {
                break;
            }
        }
        if !(1..=limits::RANKS as usize).contains(&ranks.len()) {
            return Err(self.error(raw, format!("a group has from 1 to {} members", limits::RANKS)));
        }
        Ok(ranks)
    }

    fn selection(
        self,
        [group, members, place]: [Raw<'a>; 3],
        ranks: RankReader,
    ) -> Result<RankSelection, ReadError> {
        let members = match members {
            Some(raw) if self.each(raw, Ok)?.into_iter().any(is_list) => {
                self.each(raw, |group| self.members(group, ranks))?
            }
            Some(raw) => {
                let items = self.each(raw, |item| self.text("members", item))?;
                if items.len() > 1 && items.iter().any(|item| whole_number(item).is_none()) {
                    let cause = r#"a list of ranges could be one group or several; write "0-3,8-11" for one, or [["0-3"], ["8-11"]] for two"#;
                    return Err(self.error(raw, cause.to_owned()));
                }
                vec![self.members(raw, ranks)?]
            }
            None => Vec::new(),
        };
        Ok(RankSelection {
            group: self.optional(group, |it, raw| it.text("group", raw))?,
            members,
            place: self.optional(place, |it, raw| it.text("where", raw))?,
        })
    }

    fn task(
        self,
        it: &TaskRecord<'a>,
        (nth, offset): (usize, usize),
        ranks: RankReader,
    ) -> Result<JobTask, ReadError> {
        let (work, kind) = match (it.compute, it.call) {
            (Some(times), None) => {
                let of_calls = [
                    it.size,
                    it.counts,
                    it.dtype,
                    it.op,
                    it.root,
                    it.in_place,
                    it.from,
                    it.to,
                    it.pairs,
                    it.algorithm,
                    it.target,
                    it.communicator,
                ];
                if let Some(raw) = of_calls.into_iter().flatten().next() {
                    return Err(self.error(raw, "this is for a call, but the task has `compute`"));
                }
                (TaskWork::Compute(self.each(times, |raw| self.time(raw))?), "compute")
            }
            (None, Some(collective)) => {
                let call = self.call(it, collective, offset)?;
                let kind = call.collective.name();
                (TaskWork::Call(Box::new(call)), kind)
            }
            _ => {
                return Err(self.0.error(offset, "a task has exactly one of `call` and `compute`"));
            }
        };
        let name = self.optional(it.name, |it, raw| it.text("name", raw))?;
        let after = self.optional(it.after, |it, raw| it.each(raw, |raw| it.text("after", raw)))?;
        Ok(JobTask {
            name: name.unwrap_or_else(|| format!("{kind}#{}", nth + 1)),
            work,
            on: self.selection([it.group, it.members, it.place], ranks)?,
            after: after.unwrap_or_default(),
            is_async: self.is_true("async", it.is_async)?,
            line: None,
        })
    }

    fn call(
        self,
        it: &TaskRecord<'a>,
        collective: &'a RawValue,
        offset: usize,
    ) -> Result<JobCall, ReadError> {
        let collective = match same_name(&self.text("call", collective)?, "send") {
            true => CollectiveKind::SendRecv,
            false => self.name("call", collective)?,
        };
        let size = match (it.size, it.counts) {
            (Some(raw), None) => {
                let what = "a size such as \"512KiB\", \"64M\" or 4096, up to 256T";
                CallSize::Bytes(self.parsed(("size", what), raw, bytes_in)?)
            }
            (None, Some(raw)) if raw.get().starts_with(['[', '{']) => {
                CallSize::Counts(counts_in(self.0.part(raw.get()))?)
            }
            (None, Some(raw)) => CallSize::CountsFile(self.text("counts", raw)?.into()),
            _ => {
                let cause = "a call has exactly one of `size` and, for a V variant, `counts`";
                return Err(self.0.error(offset, cause));
            }
        };
        let pair = |raw| match self.each(raw, |rank| self.number("pairs", rank))?[..] {
            [from, to] => Ok((from, to)),
            _ => Err(self.error(raw, "`pairs` lists senders and receivers, as [[0, 1], [1, 2]]")),
        };
        let pairs = match (it.from, it.to, it.pairs) {
            (Some(from), Some(to), None) => {
                vec![(self.number("from", from)?, self.number("to", to)?)]
            }
            (None, None, Some(pairs)) => self.each(pairs, pair)?,
            (None, None, None) => Vec::new(),
            _ => return Err(self.0.error(offset, "a send has `from` and `to`, or else `pairs`")),
        };
        let text = |key, raw| self.optional(raw, |it, raw| it.text(key, raw));
        Ok(JobCall {
            collective,
            size,
            dtype: self.optional(it.dtype, |it, raw| it.name("dtype", raw))?,
            op: self.optional(it.op, |it, raw| it.name("op", raw))?,
            root: self.optional(it.root, |it, raw| it.number("root", raw))?,
            in_place: self.is_true("in_place", it.in_place)?,
            pairs,
            algorithm: text("algorithm", it.algorithm)?,
            target: self.optional(it.target, |it, raw| it.name("target", raw))?,
            communicator: text("communicator", it.communicator)?,
        })
    }
}

fn is_list(raw: &RawValue) -> bool {
    raw.get().starts_with('[')
}
