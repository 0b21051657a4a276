//! The work that contenders share, and the counting of what aftertrace's readers find.

use std::hint::black_box;
use std::path::Path;

use aftertrace::trace::{Batch, Kind};
use anyhow::Result;

use crate::job::Found;

/// The string of [`Work::Arguments`](crate::job::Work::Arguments).
pub const KEY: &str = "0123456789abcdef";

/// Calls `call` with two `u64` and a 16-byte string that the compiler cannot see through.
#[inline(always)]
pub fn with_arguments(call: impl Fn(u64, u64, &str) -> u64) -> impl Fn(u64) -> u64 {
    move |number| call(number, black_box(number + 7), black_box(KEY))
}

/// Creates, enters, leaves and closes a `tracing` span with two fields.
#[inline(never)]
pub fn span(id: u64) -> u64 {
    let _span = tracing::info_span!("span", id, size = black_box(id + 7)).entered();
    black_box(id)
}

/// Counts the ends of calls and spans in a file that aftertrace can read.
pub fn count_ends(path: &Path) -> Result<Found> {
    let (mut reader, mut batch, mut calls) = (aftertrace::formats::open(path)?, Batch::new(), 0);
    while reader.read(&mut batch)? {
        calls += batch.iter().filter(|record| matches!(record.kind, Kind::Exit { .. } | Kind::End { .. })).count();
    }
    Ok(Found { calls: calls as u64, bytes: Some(path.metadata()?.len()) })
}
