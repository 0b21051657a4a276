//! `run --instrument`: building a workspace with the compiler's hooks, and naming what they recorded.

mod build;
mod hook_set;
mod naming;
mod session;
mod symbols;
mod toolchain;
mod wrapped_tool;
mod wrapper;

pub use hook_set::HookKind;
pub use session::Instrumented;
pub use wrapper::as_compiler;
