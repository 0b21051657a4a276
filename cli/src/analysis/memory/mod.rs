//! The analyses of memory records, for `cache`, `sharing` and `heap`.

pub mod cache;
mod call_paths;
mod effect;
pub mod geometry;
pub mod heap;
pub mod parts;
mod regions;
pub mod sharing;

/// Stands for the function of an access or allocation that was made with no frame open.
pub const NO_FUNCTION: &str = "(outside any traced call)";
