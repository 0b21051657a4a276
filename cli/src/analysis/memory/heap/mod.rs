//! The analysis behind `heap`.

pub mod accounting;
pub mod paths;
