//! The switch that `--cfg aftertrace_off` sets.

/// Whether a macro generates recording code, or only type-checks what it would record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Recording {
    On,
    CompiledOut,
}
