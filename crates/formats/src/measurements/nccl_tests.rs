//! The table of nccl-tests and its relatives. Lines come in lower case.

use hcclang_ir::DataType;

use super::MeasuredRow;
use super::log::{LogRow, seconds, trailing_number};

const USUAL: &str = "size count type redop root time algbw busbw #wrong time algbw busbw #wrong";

/// The columns, which differ between versions.
pub(super) struct NcclColumns {
    names: Vec<String>,
    is_in_place_first: bool,
}

impl Default for NcclColumns {
    fn default() -> Self {
        Self { names: USUAL.split(' ').map(str::to_owned).collect(), is_in_place_first: false }
    }
}

impl NcclColumns {
    /// Takes what a line of the header says, and returns whether it names the columns.
    pub fn read_header(&mut self, line: &str) -> bool {
        if let Some((out_of_place, in_place)) = line.find("out-of-place").zip(line.find("in-place"))
        {
            self.is_in_place_first = in_place < out_of_place;
        }
        if !(line.contains("algbw") && line.contains("count")) {
            return false;
        }
        let names = line.split_whitespace().map(|word| word.replace("cputime", "time"));
        let names = Vec::from_iter(names.skip_while(|word| word.trim_start_matches('#') != "size"));
        let is_header = names.get(1).is_some_and(|name| name == "count");
        if is_header {
            self.names = names;
        }
        is_header
    }

    /// Whether a line starts as a row does.
    pub fn is_like_row(line: &str) -> bool {
        let words = Vec::from_iter(line.split_whitespace());
        words.windows(3).any(|it| {
            trailing_number(it[0]).is_some()
                && it[1].parse::<u64>().is_ok()
                && dtype(it[2]).is_some()
        })
    }

    /// The row may start at any word, after a launcher's prefix.
    pub fn row(&self, line: &str) -> Option<LogRow> {
        let words = Vec::from_iter(line.split_whitespace());
        (0..words.len()).find_map(|start| self.row_of(&words[start..]))
    }

    fn row_of(&self, words: &[&str]) -> Option<LogRow> {
        let bytes = trailing_number(words[0])?;
        words.get(1)?.parse::<u64>().ok()?;
        let cells = |name: &'static str| {
            self.names.iter().zip(words).filter(move |(own, _)| *own == name).map(|(_, word)| *word)
        };
        let mut times = cells("time").map(seconds).collect::<Option<Vec<_>>>()?;
        let [algbw, busbw] = ["algbw", "busbw"].map(|name| cells(name).next()?.parse::<f64>().ok());
        let (algbw, busbw) = algbw.zip(busbw)?;
        // Other output that has run into the row would shift its cells.
        let rate = bytes as f64 / times.first()? / 1e9;
        let is_whole = times.len() == self.names.iter().filter(|name| *name == "time").count();
        (is_whole && (rate - algbw).abs() <= 0.01 + 0.1 * algbw).then_some(())?;
        if cells("#wrong").any(|count| count.parse::<f64>().is_ok_and(|count| count > 0.0)) {
            return Some(LogRow::Failed(bytes));
        }
        if self.is_in_place_first {
            times.reverse();
        }
        let row = MeasuredRow {
            bytes,
            dtype: cells("type").next().and_then(dtype),
            seconds: [times[0], times[times.len() - 1]],
        };
        let bus_factor = [(busbw - 0.005) / (algbw + 0.005), (busbw + 0.005) / (algbw - 0.005)];
        Some(LogRow::Timed { row, bus_factor: (algbw > 0.01).then_some(bus_factor) })
    }
}

fn dtype(name: &str) -> Option<DataType> {
    match name {
        "half" => Some(DataType::Fp16),
        "double" => Some(DataType::Fp64),
        // NCCL reduces these, and only the size of an element matters.
        "f8e4m3" | "f8e5m2" => Some(DataType::Int8),
        _ => name.parse().ok(),
    }
}
