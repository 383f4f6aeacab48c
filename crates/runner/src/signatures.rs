//! Reads from an operator's source whether it takes a size in bytes, where HCCL takes a count.
//!
//! Huawei's examples export one name with either meaning, and only the parameter's name differs.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use hcclang_ir::Interrupt;
use regex_lite::Regex;

use crate::command::run_tool;
use crate::entry_point::{Export, Exports};
use crate::error::Result;

/// Marks the functions whose definitions have a parameter `dataSize` or `...Bytes`, and no count.
pub fn mark_byte_counts(exports: &mut Exports, interrupt: &Interrupt) -> Result {
    let mut by_library = BTreeMap::<OsString, Vec<(&String, &mut Export)>>::new();
    for (name, export) in &mut exports.0 {
        by_library.entry(export.library.clone()).or_default().push((name, export));
    }
    for (library, functions) in by_library {
        let mut arguments = vec!["-e".as_ref(), library.as_os_str()];
        arguments.extend(functions.iter().map(|(_, export)| OsStr::new(&export.address)));
        let failure = format!("{}: cannot read its line tables", library.display());
        let places = run_tool("addr2line", &arguments, Path::new("/"), &failure, interrupt)?;
        for ((name, export), place) in functions.into_iter().zip(places.lines()) {
            let source = place.rsplit_once(':').and_then(|(file, _)| std::fs::read(file).ok());
            let source = source.unwrap_or_default();
            export.takes_bytes = takes_bytes(name, &String::from_utf8_lossy(&source));
        }
    }
    Ok(())
}

fn takes_bytes(function: &str, source: &str) -> bool {
    let [definition, size] =
        [&format!(r"\b{function}\s*\(([^()]*)\)\s*\{{"), r"(?i)(\bdata_?size|bytes)\s*,"]
            .map(|pattern| Regex::new(pattern).expect("the pattern is valid"));
    let parameters = definition.captures(source);
    parameters.is_some_and(|it| size.is_match(&it[1]) && !it[1].to_lowercase().contains("count"))
}
