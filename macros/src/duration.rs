//! Durations such as `"50ms"`, parsed while compiling.

const UNITS: [(&str, u128); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("µs", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("min", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// The nanoseconds in `text`, or what is wrong with it.
pub(crate) fn nanoseconds(text: &str) -> Result<u64, &'static str> {
    const MALFORMED: &str = "expected a number and a unit (ns, us, ms, s, m or h), such as \"50ms\" or \"1.5s\"";
    const TOO_LONG: &str = "this duration has too many digits: the most is 584 years";

    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').ok_or(MALFORMED)?);
    let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit.trim_start()).ok_or(MALFORMED)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    if whole.is_empty() || fraction.is_empty() || fraction.contains('.') {
        return Err(MALFORMED);
    }
    let digits: u128 = format!("{whole}{fraction}").parse().map_err(|_| TOO_LONG)?;
    let divisor = u32::try_from(fraction.len()).ok().and_then(|places| 10u128.checked_pow(places)).ok_or(TOO_LONG)?;
    match digits.checked_mul(*scale).ok_or(TOO_LONG)? / divisor {
        0 => Err("a duration must be at least 1ns"),
        nanoseconds => u64::try_from(nanoseconds).map_err(|_| TOO_LONG),
    }
}

#[cfg(test)]
mod tests {
    use super::nanoseconds;

    #[test]
    fn every_unit_is_exact() {
        let cases = [
            ("7ns", 7),
            ("3us", 3_000),
            ("3µs", 3_000),
            ("50ms", 50_000_000),
            (" 1.5 s", 1_500_000_000),
            ("0.000000001s", 1),
            ("2m", 120_000_000_000),
            ("0.1h", 360_000_000_000),
            ("18446744073709551615ns", u64::MAX),
        ];
        for (text, expected) in cases {
            assert_eq!(nanoseconds(text), Ok(expected), "{text}");
        }
    }

    #[test]
    fn each_fault_is_named() {
        for text in ["", "5", "ms", "-5ms", ".5s", "5.s", "1.2.3s", "5MS", "1e3s", "1m30s", "５s"] {
            assert!(nanoseconds(text).unwrap_err().starts_with("expected a number"), "{text}");
        }
        for text in ["0s", "0.4ns"] {
            assert!(nanoseconds(text).unwrap_err().contains("at least"), "{text}");
        }
        for text in ["18446744073709551616ns", &format!("{}h", "9".repeat(37)), &format!("{}s", "9".repeat(99))] {
            assert!(nanoseconds(text).unwrap_err().contains("too many"), "{text}");
        }
    }
}
