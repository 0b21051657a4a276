//! Running a program for `aftertrace run`: instrumenting its build, forwarding signals and collecting its recordings.

pub mod instrument;
pub mod outcome;
pub mod signal_forwarding;
