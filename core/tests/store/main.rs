//! The store's bounds and rules, with processes played by open files: a file that is closed is a process that has died.
#![cfg(target_os = "linux")]

mod model;
mod rules;
mod support;
