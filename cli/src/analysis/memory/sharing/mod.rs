//! The cache lines that threads take from each other.

mod line;
mod shared_lines;

use std::cmp::Reverse;

use anyhow::Result;
pub use line::Sharing;
use line::{ByteMask, CacheLine};
use serde::{Serialize, Serializer};
use shared_lines::{SharedLines, find_shared_lines};

use super::geometry::Geometry;
use super::parts::FieldMap;
use crate::input::source::TraceSource;
use crate::input::summary::Summary;

/// Merely starting and joining a few threads moves some lines, but less often than this.
const MIN_TRANSFERS: u64 = 50;
/// A line that seldom moved is still reported if two threads each used its annotated fields this often.
const MIN_USES: u64 = 1000;

#[derive(Serialize)]
pub struct Contention {
    /// The size of a cache line, in bytes.
    pub line: u64,
    pub accesses: u64,
    pub false_lines: u64,
    pub true_lines: u64,
    /// False sharing comes first, and then the lines that moved most often.
    pub lines: Vec<ContendedLine>,
}

#[derive(Serialize)]
pub struct ContendedLine {
    #[serde(serialize_with = "hexadecimal")]
    pub address: u64,
    pub sharing: Sharing,
    pub false_transfers: u64,
    pub true_transfers: u64,
    /// The most frequent use comes first.
    pub uses: Vec<FieldUse>,
    /// Whether the line is listed only because threads used it heavily, and not because it moved often.
    #[serde(skip)]
    pub seldom_moved: bool,
}

/// What one thread did to one field in a line.
#[derive(Serialize)]
pub struct FieldUse {
    pub field: String,
    pub thread: u64,
    pub tid: u64,
    pub thread_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub function: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// The offsets in the line of the first byte and of the end of the last.
    pub bytes: [u32; 2],
    pub reads: u64,
    pub writes: u64,
}

fn hexadecimal<S: Serializer>(address: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&format!("{address:#x}"))
}

/// Lists the `top` contended lines. Without a `line_size`, it takes this machine's.
pub fn analyse(
    mut parts: FieldMap,
    source: &TraceSource<'_>,
    line_size: Option<u64>,
    min_transfers: Option<u64>,
    top: usize,
) -> Result<(Summary, Contention)> {
    let of_machine = || Some(Geometry::of_this_machine()?.first()?.line.min(ByteMask::BITS.into()));
    let line_size = line_size.or_else(of_machine).unwrap_or(64);
    let SharedLines { summary, accesses, lines } = find_shared_lines(source, &mut parts, line_size)?;
    let mut contended = Vec::new();
    for (&address, line) in &lines {
        let by_transfers = line.by_transfers(min_transfers.unwrap_or(MIN_TRANSFERS));
        let sharing = by_transfers.or_else(|| line.by_use(MIN_USES).filter(|_| min_transfers.is_none()));
        contended.extend(sharing.map(|sharing| (sharing, address, line, by_transfers.is_none())));
    }
    contended.sort_by_key(|&(sharing, address, line, _)| (sharing, Reverse(line.transfers()), address));
    let false_lines = contended.partition_point(|&(sharing, ..)| sharing == Sharing::False) as u64;
    let listed = contended.iter().take(top).map(|&(sharing, address, line, seldom_moved)| {
        let (&CacheLine { false_transfers, true_transfers, .. }, uses) = (line, field_uses(&summary, &parts, line));
        ContendedLine { address, sharing, false_transfers, true_transfers, uses, seldom_moved }
    });
    let (true_lines, lines) = (contended.len() as u64 - false_lines, listed.collect());
    Ok((summary, Contention { line: line_size, accesses, false_lines, true_lines, lines }))
}

fn field_uses(Summary { catalog, labelled, .. }: &Summary, parts: &FieldMap, line: &CacheLine) -> Vec<FieldUse> {
    let mut uses: Vec<_> = line.users.iter().flat_map(|user| user.uses.iter().map(|it| (user.thread, it))).collect();
    uses.sort_by_key(|&(thread, it)| (Reverse(it.reads + it.writes), it.bytes.trailing_zeros(), thread));
    let named = uses.into_iter().map(|(thread, it)| FieldUse {
        field: parts.names()[it.part.index()].clone(),
        thread: catalog.thread(thread).number,
        tid: catalog.thread(thread).tid,
        thread_name: catalog.thread(thread).name.clone(),
        function: it.function.map(|site| catalog.site(site).name.clone()),
        label: it.function.map(|site| labelled.site(site).name.clone()),
        bytes: [it.bytes.trailing_zeros(), ByteMask::BITS - it.bytes.leading_zeros()],
        reads: it.reads,
        writes: it.writes,
    });
    named.collect()
}
