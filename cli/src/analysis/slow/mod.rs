//! Why the slowest calls of a function were slow.

pub mod breakdown;
pub mod diagnosis;
pub mod selection;
pub mod target;
