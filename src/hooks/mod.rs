//! What the compiler's instrumentation calls, in a program built by `aftertrace run --instrument`.
//!
//! `abi` has the symbols, and `sink` records what they see. The command line compiles `abi` a second time, around a
//! sink that does nothing, for programs in the workspace that lack this module.

mod abi;
mod modules;
mod sink;

pub(crate) use sink::catch_up;
