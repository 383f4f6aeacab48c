//! Sizes and times, as users write them.

use std::time::Duration;

use hcclang_formats::{bytes_in, seconds_in};

use crate::error::{Result, usage};
use crate::text::quoted;

/// Bytes, from such as `512KiB`, `1.5M` or `4096`. K, M, G and T are powers of 1,024 however they
/// are spelled, and a fraction of a byte is rounded up.
pub fn parse_size(text: &str) -> Result<u64> {
    bytes_in(text).ok_or_else(|| {
        let advice = "write 512KiB, 512M or 419430404, up to 256T";
        usage(format!("{} is not a size; {advice}", quoted(text)))
    })
}

/// A time, from such as `10`, which is in seconds, `500ms` or `2m`.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let is_bare = text.trim_end().ends_with(|c: char| c.is_ascii_digit() || c == '.');
    let Some(seconds) = seconds_in(&format!("{text}{}", if is_bare { "s" } else { "" })) else {
        return Err(usage(format!("{} is not a time; write 10, 500ms, 10s or 2m", quoted(text))));
    };
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}
