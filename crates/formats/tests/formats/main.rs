//! The formats, through the crate's public interface.

mod bad_plans;
mod bundles;
mod counts;
mod docs;
mod frozen;
mod machine;
mod msccl;
mod msccl_corpus;
mod msccl_faults;
mod round_trip;
mod symmetric;
mod tuner_rules;

use std::path::PathBuf;

use hcclang_formats::{Loaded, ReadError, read, to_json, to_xml};
use hcclang_ir::{Interrupt, Plan};

fn in_repository(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

fn load(text: &str) -> Result<Loaded, ReadError> {
    read("dir/file", text, 0, &Interrupt::default())
}

#[track_caller]
fn only_plan(text: &str) -> Plan {
    let [plan] = load(text).unwrap().plans.try_into().unwrap();
    plan
}

/// As XML, then as JSON.
fn written(plan: &Plan) -> [String; 2] {
    [to_xml, to_json].map(|write| write(plan, &Interrupt::default()).unwrap())
}

/// Replaces the first occurrence, which must exist.
#[track_caller]
fn edited(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "no {old:?} in {text}");
    text.replacen(old, new, 1)
}

#[track_caller]
fn assert_unreadable(text: &str, line: usize, cause: &str) {
    match load(text) {
        Err(ReadError::Unreadable(message)) => assert!(
            message.starts_with(&format!("dir/file:{line}:")) && message.contains(cause),
            "expected line {line} and {cause:?} in {message:?}"
        ),
        other => panic!("expected {cause:?}, got {other:?}"),
    }
}
