//! Sizes and times, as users write them.

/// Bytes, from such as `512KiB`, `1.5M` or `4096`, up to 256 TiB. K, M, G and T are powers of 1,024
/// however they are spelled, and a fraction of a byte is rounded up.
pub fn bytes_in(text: &str) -> Option<u64> {
    const LARGEST: u64 = 1 << 48;
    let upper = text.trim().to_uppercase();
    let (number, unit) = split_number(&upper);
    let prefix = unit.strip_suffix('B').unwrap_or(unit);
    let power = match prefix {
        "" => 0,
        _ => {
            1 + ["K", "M", "G", "T"].iter().position(|&known| {
                prefix.strip_prefix(known).is_some_and(|rest| matches!(rest, "" | "I"))
            })?
        }
    };
    let (whole, decimals) = number.split_once('.').unwrap_or((number, "0"));
    // A leading zero would be a thousands separator that was taken for a list's comma.
    if whole.is_empty() || (whole.len() > 1 && whole.starts_with('0')) {
        return None;
    }
    let scale = 10u64.checked_pow(decimals.len().try_into().ok()?)?;
    let fraction = u128::from(decimals.parse::<u64>().ok()?) << (10 * power);
    let whole = u128::from(whole.parse::<u64>().ok()?) << (10 * power);
    u64::try_from(whole + fraction.div_ceil(scale.into())).ok().filter(|&size| size <= LARGEST)
}

/// Seconds, from such as `803us`, `1.5ms` or `2m`. Only 0 may lack a unit.
pub fn seconds_in(text: &str) -> Option<f64> {
    let lower = text.trim().to_lowercase();
    let number = lower.trim_end_matches(char::is_alphabetic);
    let unit = &lower[number.len()..];
    let number = number.trim_end().parse::<f64>().ok().filter(|it| it.is_sign_positive())?;
    let seconds = match unit {
        "ns" => number / 1e9,
        "us" | "\u{b5}s" | "\u{3bc}s" => number / 1e6,
        "ms" => number / 1e3,
        "s" => number,
        "m" | "min" => number * 60.0,
        "h" => number * 3600.0,
        "" if number == 0.0 => 0.0,
        _ => return None,
    };
    Some(seconds)
}

fn split_number(text: &str) -> (&str, &str) {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    (&text[..text.len() - unit.len()], unit.trim_start_matches(' '))
}
