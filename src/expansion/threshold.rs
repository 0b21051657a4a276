//! The durations of `slow` and `stuck`, which are parsed while compiling.

use aftertrace_core::units::duration_nanoseconds;

/// The nanoseconds in `text`. It is evaluated as a constant, so each panic is a compile error.
pub const fn threshold_nanoseconds(text: &str) -> u64 {
    match duration_nanoseconds(text) {
        Some(0) => panic!("`slow` and `stuck` take at least 1ns"),
        Some(nanoseconds) => nanoseconds,
        None => {
            panic!("expected a number and a unit (ns, us, ms, s, min or h), as in `50ms` or `1.5s`, below 584 years")
        }
    }
}
