//! Finding the lines that threads share, and following those.

use std::collections::HashMap;

use aftertrace_core::trace::{Kind, Open, ThreadId};
use anyhow::Result;

use super::line::{Line, Mask, Touch};
use crate::analysis::memory::bytes_of;
use crate::analysis::memory::parts::Parts;
use crate::input::source::Source;
use crate::input::summary::Summary;

/// The lines that more than one thread touched and some thread wrote.
pub struct Followed {
    pub summary: Summary,
    pub accesses: u64,
    /// By address.
    pub lines: HashMap<u64, Line>,
}

/// The first pass keeps only this of each line, since there can be many millions.
struct Seen {
    thread: ThreadId,
    is_shared: bool,
    is_written: bool,
}

/// Gives `visit` each line of an access: its address, the first byte there, and which bytes.
#[inline(always)]
fn each_line(kind: Kind, size: u64, mut visit: impl FnMut(u64, u64, Mask)) {
    let (Kind::Read(access) | Kind::Write(access)) = kind else { return };
    let Some((first, last)) = bytes_of(access) else { return };
    for line in (first & !(size - 1)..=last).step_by(size as usize) {
        let (from, to) = (first.max(line) - line, (last - line).min(size - 1));
        visit(line, line + from, Mask::MAX << from & Mask::MAX >> (u64::from(Mask::BITS) - 1 - to));
    }
}

/// `size` is a power of two, and no more than a [`Mask`] has bits.
pub fn follow(source: &Source<'_>, parts: &mut Parts, size: u64) -> Result<Followed> {
    let (mut seen, mut accesses, mut latest) = (HashMap::new(), 0, None);
    let summary = source.scan(|_, record| {
        let (thread, writes) = (record.thread, matches!(record.kind, Kind::Write(_)));
        accesses += u64::from(writes || matches!(record.kind, Kind::Read(_)));
        each_line(record.kind, size, |address, _, _| {
            if latest.replace((address, thread, writes)) != Some((address, thread, writes)) {
                let line = seen.entry(address).or_insert(Seen { thread, is_shared: false, is_written: false });
                line.is_shared |= line.thread != thread;
                line.is_written |= writes;
            }
        });
    })?;
    let shared = seen.into_iter().filter(|(_, line)| line.is_shared && line.is_written);
    let mut lines: HashMap<_, _> = shared.map(|(address, _)| (address, Line::default())).collect();
    if lines.is_empty() {
        return Ok(Followed { summary, accesses, lines });
    }
    let mut open = Open::new();
    let summary = source.scan(|catalog, record| {
        parts.push(catalog, &record);
        open.push(record);
        each_line(record.kind, size, |address, first, bytes| {
            if let Some(line) = lines.get_mut(&address) {
                let (thread, writes) = (record.thread, matches!(record.kind, Kind::Write(_)));
                let function = open.stack(thread).last().map(|frame| frame.site);
                line.touch(Touch { thread, bytes, writes, part: parts.at(first), function });
            }
        });
    })?;
    Ok(Followed { summary, accesses, lines })
}
