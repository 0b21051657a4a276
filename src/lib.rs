//! An always-on flight recorder for Rust programs.

pub mod formats;
pub mod trace;
mod wire;
