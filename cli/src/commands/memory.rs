//! The text that `cache`, `sharing` and `heap` share.

use std::io;

use crate::print::{Printer, plural};

pub const NO_ACCESSES: &str = "The trace has no memory accesses. Record them with `aftertrace run --instrument memory`, \
                               or mark them with `aftertrace::memory::read` and `write`.";

/// Says how many rows `--top` left out, if it left any out.
pub fn write_not_shown(out: &mut Printer<'_>, rows: usize, top: usize, noun: &str) -> io::Result<()> {
    match rows.saturating_sub(top) {
        0 => Ok(()),
        more => out.paragraph(0, &format!("Not shown: {}.", plural(more as u64, &format!("more {noun}")))),
    }
}
