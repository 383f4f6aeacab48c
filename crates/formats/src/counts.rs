//! The file that gives the block lengths of a V variant.

use std::collections::BTreeMap;

use hcclang_ir::same_name;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::error::ReadError;
use crate::file::{InputFile, quoted, whole_number};
use crate::json;
use crate::unknown_keys::UnknownKeys;

/// The lengths and positions of a call's blocks, in elements.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BlockCounts {
    /// One for each rank, or a matrix row by row, where a row is a sender.
    pub lengths: Vec<u64>,
    /// For each rank, where each input block starts.
    pub input_displacements: Option<Vec<Vec<u64>>>,
    /// For each rank, where each output block starts.
    pub output_displacements: Option<Vec<Vec<u64>>>,
}

#[derive(Deserialize)]
struct CountsRecord<'a> {
    #[serde(borrow, alias = "sendcounts")]
    counts: &'a RawValue,
    #[serde(alias = "sdispls", alias = "send_displacements")]
    input_displacements: Option<&'a RawValue>,
    #[serde(alias = "rdispls", alias = "recv_displacements")]
    output_displacements: Option<&'a RawValue>,
}

struct CountsRow {
    offset: usize,
    numbers: Vec<u64>,
}

/// Reads a list or a square matrix of counts, as JSON or as plain rows of numbers, or a JSON object
/// that also has displacements. `name` is the file's path, for messages.
pub fn read_counts(name: &str, text: &str) -> Result<BlockCounts, ReadError> {
    counts_in(InputFile::new(name, text)?)
}

/// The same, from a file or from a value in one.
pub(crate) fn counts_in(file: InputFile) -> Result<BlockCounts, ReadError> {
    <[BlockCounts; 1]>::try_from(samples_in(file)?).map(|[counts]| counts).map_err(|all| {
        let cause = "only `synthesize` and `tune` take several";
        file.error(0, format!("there are {} samples of counts; {cause}", all.len()))
    })
}

/// Like [`read_counts`], for a file that may hold several samples: a JSON list of matrices, or a
/// list of any counts under the key `samples`.
pub fn read_count_samples(name: &str, text: &str) -> Result<Vec<BlockCounts>, ReadError> {
    samples_in(InputFile::new(name, text)?)
}

/// Matrices as a counts file, with a line for each row. Several are a list.
pub fn counts_to_json(samples: &[Vec<Vec<u64>>]) -> String {
    let matrix = |rows: &Vec<Vec<u64>>| {
        format!("[{}]", Vec::from_iter(rows.iter().map(|row| format!("{row:?}"))).join(",\n "))
    };
    match samples {
        [only] => matrix(only) + "\n",
        _ => format!("[\n{}\n]\n", Vec::from_iter(samples.iter().map(matrix)).join(",\n\n")),
    }
}

fn samples_in(file: InputFile) -> Result<Vec<BlockCounts>, ReadError> {
    let content = file.text.trim_start();
    let opening = String::from_iter(content.chars().filter(|it| !it.is_whitespace()).take(3));
    let list = if opening == "[[[" || opening.starts_with("[{") {
        Some(content)
    } else if opening.starts_with('{') {
        let object = json::parse::<BTreeMap<String, &RawValue>>(file, content).unwrap_or_default();
        let is_list = |(key, value): &(String, &RawValue)| {
            same_name(key, "samples") && value.get().starts_with('[')
        };
        let has_counts = object.keys().any(|key| ["counts", "sendcounts"].contains(&key.as_str()));
        object.into_iter().find(is_list).filter(|_| !has_counts).map(|(_, value)| value.get())
    } else {
        None
    };
    let Some(list) = list else { return Ok(vec![sample(file, content)?]) };
    let samples: Vec<&RawValue> = json::parse(file, list)?;
    if samples.is_empty() || !samples.iter().all(|item| item.get().starts_with(['[', '{'])) {
        let cause = "expected one or more samples, each a list or a matrix of counts";
        return Err(file.error(file.offset_of(list), cause));
    }
    samples.into_iter().map(|item| sample(file, item.get())).collect()
}

fn sample<'a>(file: InputFile<'a>, content: &'a str) -> Result<BlockCounts, ReadError> {
    let (rows, input, output) = match content.chars().next() {
        Some('{') => {
            let object: CountsRecord = json::record(file, content, &UnknownKeys::default())?;
            refuse_other_positions(file, content, &object)?;
            let rows = json_counts(file, object.counts.get())?;
            (rows, object.input_displacements, object.output_displacements)
        }
        Some('[') => (json_counts(file, content)?, None, None),
        _ => (plain_rows(file)?, None, None),
    };
    Ok(BlockCounts {
        lengths: flatten(file, rows)?,
        input_displacements: input.map(|table| displacements(file, table)).transpose()?,
        output_displacements: output.map(|table| displacements(file, table)).transpose()?,
    })
}

/// Tools have many names for displacements. Under one that we do not know, they would be dropped.
fn refuse_other_positions<'a>(
    file: InputFile<'a>,
    text: &'a str,
    read: &CountsRecord,
) -> Result<(), ReadError> {
    const WORDS: [&str; 4] = ["disp", "offset", "start", "position"];
    let known = [read.input_displacements, read.output_displacements];
    for (key, value) in json::parse::<BTreeMap<String, &RawValue>>(file, text)? {
        let is_read = known.iter().flatten().any(|&known| std::ptr::eq(known, value));
        let is_table = value.get().starts_with('[') && key.starts_with(char::is_alphanumeric);
        if !is_read && is_table && WORDS.iter().any(|word| key.to_lowercase().contains(word)) {
            let cause = format!(
                "unknown key {}; did you mean `input_displacements` or `output_displacements`?",
                quoted(&key)
            );
            return Err(file.error(file.offset_of(value.get()), cause));
        }
    }
    Ok(())
}

fn number(file: InputFile, cell: &str) -> Result<u64, ReadError> {
    let bare = cell.trim_matches('"');
    whole_number(bare).ok_or_else(|| {
        let cause = format!("expected a whole number of elements, 0 or more, not {}", quoted(bare));
        file.error(file.offset_of(cell), cause)
    })
}

fn json_row<'a>(file: InputFile<'a>, list: &'a str) -> Result<CountsRow, ReadError> {
    let cells: Vec<&RawValue> = json::parse(file, list)?;
    let numbers = cells.iter().map(|cell| number(file, cell.get())).collect::<Result<_, _>>()?;
    Ok(CountsRow { offset: file.offset_of(list), numbers })
}

fn json_matrix<'a>(file: InputFile<'a>, matrix: &'a str) -> Result<Vec<CountsRow>, ReadError> {
    let rows: Vec<&RawValue> = json::parse(file, matrix)?;
    let row = |row: &'a RawValue| match row.get() {
        list if list.starts_with('[') => json_row(file, list),
        other => Err(file.error(
            file.offset_of(other),
            format!("expected a list of numbers for each rank, not {}", quoted(other)),
        )),
    };
    rows.into_iter().map(row).collect()
}

fn json_counts<'a>(file: InputFile<'a>, counts: &'a str) -> Result<Vec<CountsRow>, ReadError> {
    match counts.strip_prefix('[').map(str::trim_start) {
        Some(items) if items.starts_with('[') => json_matrix(file, counts),
        _ => Ok(vec![json_row(file, counts)?]),
    }
}

fn displacements<'a>(file: InputFile<'a>, table: &'a RawValue) -> Result<Vec<Vec<u64>>, ReadError> {
    Ok(json_matrix(file, table.get())?.into_iter().map(|row| row.numbers).collect())
}

fn plain_rows(file: InputFile) -> Result<Vec<CountsRow>, ReadError> {
    const SEPARATORS: [char; 2] = [',', ';'];
    const SHEET_ERRORS: [&str; 6] = ["#N/A", "#DIV/0!", "#NAME?", "#NUM!", "#REF!", "#VALUE!"];
    let mut rows = Vec::new();
    for line in file.text.split(['\n', '\r']) {
        let (line, comment) = line.split_at(line.find('#').unwrap_or(line.len()));
        if let Some(error) = SHEET_ERRORS.iter().find(|error| comment.starts_with(*error)) {
            let cause = format!("expected a count, not the spreadsheet's error {error}");
            return Err(file.error(file.offset_of(comment), cause));
        }
        let line = line.trim_end_matches(|c: char| c.is_whitespace() || SEPARATORS.contains(&c));
        if line.is_empty() {
            continue;
        }
        let mut numbers = Vec::new();
        for field in line.split(SEPARATORS) {
            if field.trim().is_empty() {
                let cause = "a count is missing here; write 0 for an empty block";
                return Err(file.error(file.offset_of(field), cause));
            }
            for cell in field.split_whitespace() {
                if is_grouped(cell) {
                    let cause = format!(
                        "{} may be grouped in thousands; write counts as plain digits",
                        quoted(cell.trim_matches('"'))
                    );
                    return Err(file.error(file.offset_of(cell), cause));
                }
                numbers.push(number(file, cell)?);
            }
        }
        rows.push(CountsRow { offset: file.offset_of(line), numbers });
    }
    Ok(rows)
}

/// Whether it is `4.000`, or a part of `4,096` or `"1,200"`, which would be read as other numbers.
fn is_grouped(cell: &str) -> bool {
    let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let bare = cell.trim_matches('"');
    match bare.split_once('.') {
        Some((head, tail)) => head != "0" && head.len() <= 3 && tail.len() == 3 && digits(tail),
        None => {
            let is_cut = cell.starts_with('"') != cell.ends_with('"');
            digits(bare) && (is_cut || (bare.len() == 3 && bare.starts_with('0')))
        }
    }
}

/// One row or one column is a list. Anything else must be square.
fn flatten(file: InputFile, rows: Vec<CountsRow>) -> Result<Vec<u64>, ReadError> {
    let is_list = rows.len() == 1 || rows.iter().all(|row| row.numbers.len() == 1);
    if let Some(row) = rows.iter().find(|row| !is_list && row.numbers.len() != rows.len()) {
        let (height, width) = (rows.len(), row.numbers.len());
        return Err(file.error(
            row.offset,
            format!("a matrix of counts is square, but there are {height} rows and this one is {width} long"),
        ));
    }
    let lengths = Vec::from_iter(rows.into_iter().flat_map(|row| row.numbers));
    if lengths.is_empty() {
        return Err(file.error(0, "the file holds no counts"));
    }
    Ok(lengths)
}
