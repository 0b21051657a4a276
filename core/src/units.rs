//! Sizes, durations and switches as people type them.

use std::ffi::OsString;
use std::fmt;
use std::time::Duration;

use crate::trace::Printable;

/// Text that is not a value of the kind that was asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadValue {
    text: String,
    accepted: &'static str,
}

impl BadValue {
    /// `accepted` completes the sentence "`text` is not ..".
    pub fn new(text: &str, accepted: &'static str) -> BadValue {
        BadValue { text: text.to_owned(), accepted }
    }
}

impl fmt::Display for BadValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` is not {}", Printable(&self.text), self.accepted)
    }
}

impl std::error::Error for BadValue {}

/// A variable's value without the spaces around it, or `None` if nothing else is left.
pub fn setting_text(value: OsString) -> Option<OsString> {
    Some(value.to_str().map_or_else(|| value.clone(), |text| text.trim().into())).filter(|text| !text.is_empty())
}

/// Parses `50ms`, `1.5 s` or `2min`.
///
/// # Errors
/// When it is none of these forms.
pub fn parse_duration(text: &str) -> Result<Duration, BadValue> {
    const SECOND: u64 = 1_000_000_000;
    let nanoseconds = scaled(text, |unit| match unit {
        "ns" | "nsec" | "nanos" => Some(1),
        "us" | "µs" | "μs" | "usec" | "micros" => Some(1_000),
        "ms" | "msec" | "millis" => Some(1_000_000),
        "s" | "sec" | "secs" | "second" | "seconds" => Some(SECOND),
        "m" | "min" | "mins" | "minute" | "minutes" => Some(60 * SECOND),
        "h" | "hr" | "hour" | "hours" => Some(3600 * SECOND),
        "" if text.trim() == "0" => Some(0),
        _ => None,
    });
    let accepted = "a duration: a number and one of ns, us, ms, s, min and h, as in `50ms` or `1.5s`";
    nanoseconds.map(Duration::from_nanos).ok_or_else(|| BadValue::new(text, accepted))
}

/// Parses `16MiB`, `16 MB`, `16m` or a number of bytes. `MB` is 10^6 bytes; `M` and `MiB` are 2^20.
///
/// # Errors
/// When it is none of these forms.
pub fn parse_size(text: &str) -> Result<u64, BadValue> {
    let bytes = scaled(text, |unit| {
        let Some(power) = unit.chars().next().and_then(|prefix| "kmgt".find(prefix)) else {
            return matches!(unit, "" | "b" | "bytes").then_some(1);
        };
        match &unit[1..] {
            "" | "i" | "ib" => Some(1024u64.pow(power as u32 + 1)),
            "b" => Some(1000u64.pow(power as u32 + 1)),
            _ => None,
        }
    });
    bytes.ok_or_else(|| BadValue::new(text, "a size: a number of bytes, or as in `512KiB`, `16MB`, `16m` or `1.5 GiB`"))
}

/// Parses `on`, `off` and their synonyms.
pub fn parse_switch(text: &str) -> Result<bool, BadValue> {
    match text.trim().to_lowercase().as_str() {
        "on" | "true" | "yes" | "1" | "enabled" => Ok(true),
        "off" | "false" | "no" | "0" | "disabled" => Ok(false),
        _ => Err(BadValue::new(text, "`on` or `off` (or true, yes, 1; false, no, 0)")),
    }
}

/// A decimal number times the factor of the unit that follows it.
fn scaled(text: &str, factor: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let text = text.trim().to_lowercase().replace('_', "");
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = [whole, fraction].concat().parse().ok()?;
    let scale = 10u128.checked_pow(fraction.len().try_into().ok()?)?;
    u64::try_from(digits.checked_mul(factor(unit.trim_start())?.into())? / scale).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        let sizes =
            [("16MB", 16_000_000), ("16 MiB", 16 << 20), ("16m", 16 << 20), (" 1.5Gi ", 3 << 29), ("4096", 4096)];
        for (text, bytes) in sizes {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for text in ["", "MiB", "-1", "1,5GB", "1.2.3m", "16 megs", "99999999999T", "1é"] {
            assert!(parse_size(text).unwrap_err().to_string().contains("as in `512KiB`"), "{text}");
        }
    }

    #[test]
    fn durations_need_a_unit() {
        for (text, nanoseconds) in
            [("1.5s", 1_500_000_000), ("50 MS", 50_000_000), ("3µs", 3000), (".5ms", 500_000), ("0", 0)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_nanos(nanoseconds)), "{text}");
        }
        assert!(["5", "s", "1e3s", "5 parsecs"].iter().all(|text| parse_duration(text).is_err()));
    }
}
