//! Keeps the manuals and the schema true.

use std::fs;

use hcclang_formats::{json_schema, read_counts};

use crate::machine::{Outcome, run};
use crate::{in_repository, only_plan, written};

/// The page's fenced examples in a language that start in a certain way.
fn examples(page: &str, language: &str, start: &str) -> Vec<String> {
    let page = fs::read_to_string(in_repository(page)).unwrap();
    let blocks =
        page.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    blocks.filter(|block| block.starts_with(start)).map(str::to_owned).collect()
}

#[test]
fn the_example_plan_is_right_and_is_what_the_writers_write() {
    let page = "docs/formats.md";
    let shown = [examples(page, "xml", "<plan"), examples(page, "json", "{\"format\"")].concat();
    let plan = only_plan(&shown[0]);
    assert_eq!(shown, written(&plan));
    assert_eq!(run(&plan), Outcome::Right);
}

#[test]
fn the_example_counts_are_read() {
    let [text] = examples("docs/formats.md", "json", "{\"counts\"").try_into().unwrap();
    assert_eq!(read_counts("example", &text).unwrap().lengths, [3, 0, 5, 7]);
}

#[test]
fn the_example_import_is_right() {
    let [text] = examples("docs/msccl.md", "xml", "<algo").try_into().unwrap();
    assert_eq!(run(&only_plan(&text)), Outcome::Right);
}

#[test]
fn the_published_schema_is_current() {
    let path = in_repository("docs/plan.schema.json");
    if std::env::var_os("HCCLANG_BLESS").is_some_and(|value| value == "1") {
        fs::write(&path, json_schema()).unwrap();
    }
    let published = fs::read_to_string(path).unwrap();
    assert!(published == json_schema(), "run this test with HCCLANG_BLESS=1 to rewrite the schema");
}
