//! The analysis behind `cache`.

pub mod hierarchy;
pub mod level;
pub mod simulation;
