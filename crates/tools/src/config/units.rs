//! Sizes and durations as people write them, in flags and in files alike.

use std::time::Duration;

use crate::text::LONGEST;

/// A size or a duration that could not be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{given:?} is not {expected}")]
pub struct UnitError {
    given: String,
    expected: &'static str,
}

/// Reads `16KiB`, `2 GB`, `1.5g` or a bare number of bytes. Every unit is a power of 1024, as is usual for memory.
pub fn parse_size(text: &str) -> Result<u64, UnitError> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(lower.len()));
    let shift = match unit.trim_start().trim_end_matches("ytes").trim_end_matches('b') {
        "" => Some(0),
        "k" | "ki" => Some(10),
        "m" | "mi" => Some(20),
        "g" | "gi" => Some(30),
        "t" | "ti" => Some(40),
        _ => None,
    };
    // A fraction of a byte is more likely a thousands separator.
    let number = number.parse::<f64>().ok().filter(|_| shift != Some(0) || !number.contains('.'));
    let bytes = number.zip(shift).map(|(number, shift)| number * (1u64 << shift) as f64);
    bytes
        .filter(|bytes| (1.0..i64::MAX as f64).contains(bytes))
        .map(|bytes| bytes as u64)
        .ok_or_else(|| UnitError { given: text.to_owned(), expected: "a size above zero, such as 16KiB or 2GiB" })
}

/// Reads `30s`, `10m`, `1h 30min` or a bare number of seconds.
pub fn parse_duration(text: &str) -> Result<Duration, UnitError> {
    // In lower case, `5M` is minutes rather than months.
    let lower = text.trim().to_ascii_lowercase();
    let duration = match lower.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(&lower).ok(),
    };
    duration
        .filter(|duration| !duration.is_zero())
        .map(|duration| duration.min(LONGEST))
        .ok_or_else(|| UnitError { given: text.to_owned(), expected: "a duration above zero, such as 30s or 10m" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_read_in_every_usual_spelling() {
        for text in ["2GiB", "2 GiB", "2GB", "2g", " 2048 MB ", "2Gi", "2147483648", "2147483648 bytes"] {
            assert_eq!(parse_size(text), Ok(2 << 30), "{text}");
        }
        assert_eq!(parse_size("1.5KiB"), Ok(1536));
        for text in ["", "0", "-1", "GiB", "2 lots", "1,5G", "4.000", "99999999999T"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_read_in_every_usual_spelling() {
        for text in ["90", "90s", "90 seconds", "1m30s", "1M 30S", "90.0", "1.5m"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(90)), "{text}");
        }
        for text in ["", "0", "0s", "-5", "soon", "nan", "inf"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
