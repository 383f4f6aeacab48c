//! Detects the format of a file, and passes it to that reader.

use hcclang_ir::{Interrupt, Rank, SymmetricPlan};

use crate::error::ReadError;
use crate::file::{InputFile, quoted};
use crate::loaded::{Loaded, unrolled};
use crate::unknown_keys::UnknownKeys;
use crate::{job, msccl, plan, xml};

/// Reads a Plan in XML or JSON, or imports MSCCL XML. The format is detected from the content.
///
/// `name` is the file's path, for messages. `root` is the root of an imported collective that has
/// one, since MSCCL files name none. A symmetric Plan is unrolled.
pub fn read(
    name: &str,
    text: &str,
    root: Rank,
    interrupt: &Interrupt,
) -> Result<Loaded, ReadError> {
    let file = InputFile::new(name, text)?;
    read_file(file, root, interrupt)?.try_map(|plan| match plan.symmetry.axes() {
        [] => Ok(plan.base),
        _ => unrolled(&plan, file, interrupt),
    })
}

/// Like [`read`], but keeps a symmetry. A plain Plan has no axes.
pub fn read_symmetric(
    name: &str,
    text: &str,
    root: Rank,
    interrupt: &Interrupt,
) -> Result<Loaded<SymmetricPlan>, ReadError> {
    read_file(InputFile::new(name, text)?, root, interrupt)
}

/// Like [`read_symmetric`], but every step's source is its line in this file, and the line that the file gives
/// for it becomes the step's name. Faults in a Plan that was edited by hand are clearest this way.
pub fn read_with_own_lines(
    name: &str,
    text: &str,
    root: Rank,
    interrupt: &Interrupt,
) -> Result<Loaded<SymmetricPlan>, ReadError> {
    read_file(InputFile { own_lines: true, ..InputFile::new(name, text)? }, root, interrupt)
}

fn read_file(
    file: InputFile,
    root: Rank,
    interrupt: &Interrupt,
) -> Result<Loaded<SymmetricPlan>, ReadError> {
    const EXPECTED: &str = "expected a Plan in XML or JSON, or MSCCL XML";
    let unknown_keys = UnknownKeys::default();
    let single = |plan, unknown_keys: UnknownKeys| Loaded {
        plans: vec![plan],
        warnings: unknown_keys.into_warnings(),
        runtime_warnings: Vec::new(),
        has_own_lines: file.own_lines,
    };
    let content = file.text.trim_start();
    let refuse = |cause| Err(file.error(file.offset_of(content), cause));
    match content.chars().next() {
        None => Err(file.error(0, format!("the file is empty; {EXPECTED}"))),
        Some('{') if content.len() as u64 <= job::MAX_JOB_BYTES && job::is_job(content) => {
            refuse(format!("this is a job, which `predict` and `tune` take on its own; {EXPECTED}"))
        }
        Some('{') => Ok(single(plan::from_json(file, &unknown_keys, interrupt)?, unknown_keys)),
        Some('[') => refuse(format!("this looks like a JSON list; {EXPECTED}")),
        Some('<') => {
            let (reader, top) = xml::Reader::open(file, interrupt)?;
            match top.name {
                "plan" => Ok(single(plan::from_xml(reader, top, &unknown_keys)?, unknown_keys)),
                "algo" => msccl::import(reader, &top, root)?.try_map(|plan| Ok(plan.into())),
                _ => Err(top.error(format!(
                    "this is XML with the root element {}; a Plan has <plan>, and MSCCL XML <algo>",
                    top.tag()
                ))),
            }
        }
        Some(_) => {
            let start = quoted(content.lines().next().unwrap_or_default());
            refuse(format!("this is neither XML nor JSON, as it starts with {start}; {EXPECTED}"))
        }
    }
}
