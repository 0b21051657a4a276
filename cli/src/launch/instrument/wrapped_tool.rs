//! The tools that Cargo runs through this program.

/// A tool that Cargo runs through this program.
#[derive(Clone, Copy)]
pub struct WrappedTool {
    /// The variable that tells Cargo to do so.
    pub variable: &'static str,
    /// The variable that hands the user's own value of that one on to our wrapper.
    pub inner_variable: &'static str,
}

pub const RUSTC: WrappedTool =
    WrappedTool { variable: "RUSTC_WORKSPACE_WRAPPER", inner_variable: "AFTERTRACE_INNER_WRAPPER" };
pub const RUSTDOC: WrappedTool = WrappedTool { variable: "RUSTDOC", inner_variable: "AFTERTRACE_INNER_RUSTDOC" };
/// The name under which this program stands in for rustdoc.
pub const RUSTDOC_WRAPPER: &str = "aftertrace-rustdoc";
