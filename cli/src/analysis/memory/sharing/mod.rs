//! The analysis behind `sharing`.

pub mod line;
pub mod shared_lines;
