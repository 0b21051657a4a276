//! Who holds memory: allocations added up by call path.

mod accounting;

use std::cmp::Reverse;

pub use accounting::HeapFigures;
use accounting::{HeapAccounting, HeapBlock};
use aftertrace_core::trace::{HEAP_TYPES, Origin};
use anyhow::Result;
use serde::Serialize;

use super::call_paths::CallPaths;
use super::effect::MemoryEffect;
use crate::input::source::TraceSource;
use crate::input::summary::Summary;

#[derive(Serialize)]
pub struct HeapUse {
    pub blocks: BlockSource,
    /// Whether the trace has neither lost records nor damage.
    pub complete: bool,
    #[serde(flatten)]
    pub total: HeapFigures,
    pub peak_time_ns: u64,
    pub unmatched_frees: u64,
    pub paths: Vec<PathUse>,
    /// How many paths allocated, listed or not.
    #[serde(skip)]
    pub path_count: usize,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BlockSource {
    Allocations,
    /// The trace has no records of the allocator, as Cacheray's have none.
    Annotations,
}

#[derive(Serialize)]
pub struct PathUse {
    /// The names of the innermost frames, the outermost of them first.
    pub path: Vec<String>,
    /// The same path, with sites that share a name told apart.
    pub labels: Vec<String>,
    /// Where the innermost frame's function is, or empty and 0.
    pub file: String,
    pub line: u32,
    #[serde(flatten)]
    pub figures: HeapFigures,
    pub at_peak_bytes: u128,
}

/// Lists the `top` paths with the largest `key`, each with at most its innermost `depth` frames.
pub fn analyse(
    source: &TraceSource<'_>,
    key: impl Fn(&HeapFigures) -> u128,
    top: usize,
    depth: usize,
) -> Result<(Summary, HeapUse)> {
    let (mut heap, mut annotated, mut calls) = <(HeapAccounting, HeapAccounting, CallPaths)>::default();
    // A gap of lost records may last until its thread's next record, and may hide the free of any earlier block.
    let (mut serial, mut reliable_from, mut in_gap) = (0, 0, Vec::<bool>::new());
    let summary = source.scan(|catalog, record| {
        serial += 1;
        if std::mem::take(record.thread.entry(&mut in_gap)) {
            reliable_from = serial;
        }
        calls.push(record);
        match MemoryEffect::of(record.kind) {
            MemoryEffect::Annotate(region) => {
                let (site, path) = (catalog.site(region.site), calls.current(record.thread));
                let (size, is_reallocation) = (site.number.saturating_mul(region.count), site.name == HEAP_TYPES[1]);
                let accounting = if region.origin == Origin::Heap { &mut heap } else { &mut annotated };
                accounting.allocate(record.time, region.address, HeapBlock { size, path, serial, is_reallocation });
            }
            MemoryEffect::Release { address, origin: Origin::Heap } => heap.free(address),
            MemoryEffect::Release { address, .. } => annotated.free(address),
            MemoryEffect::Lost => (reliable_from, in_gap[record.thread.index()]) = (serial, true),
            MemoryEffect::Access { .. } | MemoryEffect::None => {}
        }
    })?;
    if summary.catalog.damage_count() > 0 && reliable_from == 0 {
        reliable_from = u64::MAX;
    }
    let (blocks, mut accounting) = match heap.frees + heap.total.count() {
        0 => (BlockSource::Annotations, annotated),
        _ => (BlockSource::Allocations, heap),
    };
    let mut rows = accounting.close(reliable_from);
    rows.sort_by_key(|(_, figures)| Reverse((key(figures), figures.allocated_bytes)));
    let paths = rows.iter().take(top).map(|&(path, figures)| {
        let sites: Vec<_> = calls.sites(path).take(depth).collect();
        let [path, labels] = [&summary.catalog, &summary.labelled]
            .map(|catalog| sites.iter().rev().map(|&site| catalog.site(site).name.clone()).collect());
        let site = summary.catalog.site(sites.first().copied().unwrap_or_default());
        PathUse {
            path,
            labels,
            file: site.file.clone(),
            line: site.line,
            figures,
            at_peak_bytes: figures.at_peak_bytes,
        }
    });
    let HeapAccounting { total, peak_time, unmatched_frees, .. } = accounting;
    let (complete, paths, path_count) = (reliable_from == 0, paths.collect(), rows.len());
    Ok((summary, HeapUse { blocks, complete, total, peak_time_ns: peak_time.0, unmatched_frees, paths, path_count }))
}
