//! Finding the cache lines that threads share in one pass, and following their transfers in a second.

use std::collections::HashMap;

use aftertrace_core::trace::{Access, ThreadId};
use anyhow::Result;

use super::line::{ByteMask, CacheLine, LineAccess};
use crate::analysis::memory::call_paths::CallPaths;
use crate::analysis::memory::effect::{MemoryEffect, bytes_of};
use crate::analysis::memory::parts::FieldMap;
use crate::input::source::TraceSource;
use crate::input::summary::Summary;

/// The lines that more than one thread touched and some thread wrote.
pub struct SharedLines {
    pub summary: Summary,
    pub accesses: u64,
    /// By address.
    pub lines: HashMap<u64, CacheLine>,
}

/// The first pass keeps only these flags for each line, since there can be many millions of lines.
struct LineFlags {
    thread: ThreadId,
    is_shared: bool,
    is_written: bool,
}

/// Calls `visit` for each line of an access, with the line's address, the first address accessed in it, and the bytes.
#[inline(always)]
fn each_line(access: Access, size: u64, mut visit: impl FnMut(u64, u64, ByteMask)) {
    let Some((first, last)) = bytes_of(access) else { return };
    for line in (first & !(size - 1)..=last).step_by(size as usize) {
        let (from, to) = (first.max(line) - line, (last - line).min(size - 1));
        visit(line, line + from, ByteMask::MAX << from & ByteMask::MAX >> (u64::from(ByteMask::BITS) - 1 - to));
    }
}

/// `size` is that of a line: a power of two, and at most the number of bits in a [`ByteMask`].
pub fn find_shared_lines(source: &TraceSource<'_>, parts: &mut FieldMap, size: u64) -> Result<SharedLines> {
    let (mut seen, mut accesses, mut latest) = (HashMap::new(), 0, None);
    let summary = source.scan(|_, record| {
        let MemoryEffect::Access { access, writes } = MemoryEffect::of(record.kind) else { return };
        let thread = record.thread;
        accesses += 1;
        each_line(access, size, |address, _, _| {
            if latest.replace((address, thread, writes)) != Some((address, thread, writes)) {
                let line = seen.entry(address).or_insert(LineFlags { thread, is_shared: false, is_written: false });
                line.is_shared |= line.thread != thread;
                line.is_written |= writes;
            }
        });
    })?;
    let shared = seen.into_iter().filter(|(_, line)| line.is_shared && line.is_written);
    let mut lines: HashMap<_, _> = shared.map(|(address, _)| (address, CacheLine::default())).collect();
    if lines.is_empty() {
        return Ok(SharedLines { summary, accesses, lines });
    }
    let mut calls = CallPaths::default();
    let summary = source.scan(|catalog, record| {
        parts.push(catalog, &record);
        let MemoryEffect::Access { access, writes } = MemoryEffect::of(record.kind) else { return calls.push(record) };
        each_line(access, size, |address, first, bytes| {
            if let Some(line) = lines.get_mut(&address) {
                let (thread, function) = (record.thread, calls.innermost(record.thread));
                line.touch(LineAccess { thread, bytes, writes, part: parts.at(first), function });
            }
        });
    })?;
    Ok(SharedLines { summary, accesses, lines })
}
