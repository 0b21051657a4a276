//! The reports on memory records: `cache`, `sharing` and `heap`.

pub mod cache;
pub mod geometry;
pub mod heap;
pub mod parts;
mod regions;
pub mod sharing;

use std::io::{self, Write};

use aftertrace_core::trace::{Access, Catalog, SiteId};

use crate::print::{Screen, plural};

pub const NO_ACCESSES: &str = "The trace has no memory accesses. Record them with `aftertrace run --instrument memory`, or \
                           mark them with `aftertrace::memory::read` and `write`.";

/// The first and last byte of an access, unless it has none.
#[inline(always)]
fn bytes_of(access: Access) -> Option<(u64, u64)> {
    Some((access.address, access.address.saturating_add(u64::from(access.size).checked_sub(1)?)))
}

/// The name of the innermost frame, if there was one.
pub fn function_name(catalog: &Catalog, site: Option<SiteId>) -> &str {
    site.map_or("(outside any traced call)", |site| &catalog.site(site).name)
}

/// Says how many rows `--top` left out.
pub fn write_not_shown(out: &mut dyn Write, screen: Screen, rows: usize, top: usize, noun: &str) -> io::Result<()> {
    match rows.saturating_sub(top) {
        0 => Ok(()),
        more => screen.paragraph(out, 0, &format!("Not shown: {}.", plural(more as u64, &format!("more {noun}")))),
    }
}
