//! The attribute and derives of `aftertrace`.
