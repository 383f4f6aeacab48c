//! Plans as XML and JSON, Bundles, jobs, MSCCL XML import, the rules of HCCL's tuner, and measured times.
//!
//! This crate turns text into Plans and back, and opens no file. It does not judge a Plan: a wrong
//! one is written and read like any other. Only an MSCCL file can be refused for its meaning, when
//! no Plan corresponds to it.

mod bundle;
mod counts;
mod error;
mod file;
mod job;
mod json;
mod loaded;
mod manifest;
mod measurements;
mod msccl;
mod plan;
mod read;
mod tuner_rules;
mod units;
mod unknown_keys;
mod xml;

pub use bundle::{
    SymmetricBundle, bundle_to_json, read_bundle, read_symmetric_bundle, symmetric_bundle_to_json,
};
pub use counts::{BlockCounts, counts_to_json, read_count_samples, read_counts};
pub use error::ReadError;
pub use file::MAX_FILE_BYTES;
pub use job::{
    CallSize, Job, JobCall, JobTask, MAX_JOB_BYTES, RankSelection, TaskOrder, TaskWork, is_job,
    job_to_json, read_job,
};
pub use loaded::Loaded;
pub use manifest::{
    ManifestEntry, manifest_to_comments, manifest_to_json, read_manifest, read_manifest_comments,
};
pub use measurements::{
    MAX_MEASUREMENT_BYTES, MeasuredRow, MeasuredTable, MeasuredTransfer, Measurements,
    read_measurements,
};
pub use plan::{json_schema, symmetric_to_json, symmetric_to_xml, to_json, to_xml};
pub use read::{read, read_symmetric, read_with_own_lines};
pub use tuner_rules::{MAX_TUNER_FILE_BYTES, TunerAction, TunerRule, TunerRules, TunerScope};
pub use units::{bytes_in, seconds_in};
