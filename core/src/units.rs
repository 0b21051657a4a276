//! Sizes, durations and switches as people type them.

mod quantity;

use std::ffi::OsString;
use std::fmt;
use std::time::Duration;

use self::quantity::Quantity;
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
    let accepted = "a duration: a number and one of ns, us, ms, s, min and h, as in `50ms` or `1.5s`";
    duration_nanoseconds(text).map(Duration::from_nanos).ok_or_else(|| BadValue::new(text, accepted))
}

/// The nanoseconds of a duration that [`parse_duration`] accepts. `#[traced]` calls it while compiling.
pub const fn duration_nanoseconds(text: &str) -> Option<u64> {
    const SECOND: u64 = 1_000_000_000;
    let Some(quantity) = Quantity::parse(text) else { return None };
    quantity.times(match quantity.unit() {
        b"ns" | b"nsec" | b"nanos" => 1,
        b"us" | b"usec" | b"micros" => 1_000,
        b"ms" | b"msec" | b"millis" => 1_000_000,
        b"s" | b"sec" | b"secs" | b"second" | b"seconds" => SECOND,
        b"m" | b"min" | b"mins" | b"minute" | b"minutes" => 60 * SECOND,
        b"h" | b"hr" | b"hour" | b"hours" => 3600 * SECOND,
        b"" if quantity.is_zero() => 0,
        _ => return None,
    })
}

/// Parses `16MiB`, `16 MB`, `16m` or a number of bytes. `MB` is 10^6 bytes; `M` and `MiB` are 2^20.
///
/// # Errors
/// When it is none of these forms.
pub fn parse_size(text: &str) -> Result<u64, BadValue> {
    let factor = |unit: &[u8]| {
        let power = |prefix| b"kmgt".iter().position(|known| known == prefix).map(|index| index as u32 + 1);
        match unit {
            b"" | b"b" | b"bytes" => Some(1),
            [prefix] | [prefix, b'i'] | [prefix, b'i', b'b'] => Some(1024u64.pow(power(prefix)?)),
            [prefix, b'b'] => Some(1000u64.pow(power(prefix)?)),
            _ => None,
        }
    };
    let bytes = Quantity::parse(text).and_then(|quantity| quantity.times(factor(quantity.unit())?));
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
        for (text, nanoseconds) in [
            ("1.5s", 1_500_000_000),
            ("50 MS", 50_000_000),
            ("3µs", 3000),
            (".5ms", 500_000),
            ("0", 0),
            ("5.s", 5_000_000_000),
            ("0.1h", 360_000_000_000),
            ("\u{a0}1_000\u{202f}μS\u{3000}", 1_000_000),
            ("18446744073709551615ns", u64::MAX),
        ] {
            assert_eq!(parse_duration(text), Ok(Duration::from_nanos(nanoseconds)), "{text}");
        }
        let too_long = "9".repeat(99) + "s";
        for text in [
            "",
            "5",
            "s",
            ".s",
            "-5ms",
            "1e3s",
            "1.2.3s",
            "1m30s",
            "1 0s",
            "5 m s",
            "５s",
            "5 parsecs",
            "18446744073709551616ns",
            &too_long,
        ] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
