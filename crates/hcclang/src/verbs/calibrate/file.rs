//! The calibrated cluster file. Its checksum tells whether someone has edited it since.

use std::path::Path;

use hcclang_calibration::Fit;
use hcclang_files::{absolute, exists, read_text};
use hcclang_topology::{CalibrationData, Cluster, FILE_BYTES};
use sha2::{Digest, Sha256};

use crate::error::{Result, refuse};

/// What precedes the checksum's digits.
const KEY: &str = "\"checksum\": \"";

/// Of the text before the key.
fn checksum(text: &str) -> String {
    let before = text.rsplit_once(KEY).map_or(text, |(before, _)| before);
    Sha256::digest(before).iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}

pub fn text(cluster: &Cluster, fit: &Fit, data: &CalibrationData, path: &Path) -> String {
    let folder = absolute(path).with_file_name("");
    let figures = [&fit.figures[..], &fit.unfixed];
    let with = |checksum: &str| cluster.calibrated_file(figures, data, &folder, checksum);
    with(&checksum(&with("")))
}

/// Refuses to overwrite anything but an empty file, or an unchanged one that `calibrate` wrote.
pub fn require_replaceable(path: &Path) -> Result<()> {
    let is_ours = |text: String| {
        text.is_empty() || text.trim_end().ends_with(&format!("{KEY}{}\"\n}}", checksum(&text)))
    };
    if exists(path) && !read_text(path, FILE_BYTES as u64).is_ok_and(is_ours) {
        refuse!(
            "{} is not as `hcclang calibrate` wrote it; give --force to overwrite it",
            path.display()
        );
    }
    Ok(())
}
