//! The analyses. Each reads a source and returns a typed result.

pub mod memory;
pub mod pipeline;
pub mod profile;
pub mod slow;
pub mod why;
