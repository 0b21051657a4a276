//! Whether a record is written while a panic unwinds the stack.

/// A program that aborts on a panic never unwinds, and is spared the question.
#[inline(always)]
pub(crate) fn is_unwinding() -> bool {
    !cfg!(panic = "abort") && std::thread::panicking()
}
