//! `heap`.

use aftertrace::trace::{Kind, LossCause, Origin, Region, SiteId, Start, ThreadId};
use serde_json::json;

use crate::run::{Folder, column};
use crate::traces::Trace;

const NEW: SiteId = SiteId(1);
const MOVED: SiteId = SiteId(2);

fn allocate(trace: &mut Trace, thread: ThreadId, site: SiteId, address: u64, count: u64) {
    trace.next(thread, Kind::Annotate(Region { site, address, count, origin: Origin::Heap, start: Start::Recorded }));
}

fn free(trace: &mut Trace, thread: ThreadId, address: u64) {
    trace.next(thread, Kind::Release { address, origin: Origin::Heap });
}

/// A buffer that grows and is freed by another thread, and entries that stay. `between` comes before the last entry.
fn shop(between: impl FnOnce(&mut Trace, ThreadId)) -> Trace {
    let mut trace = Trace::new();
    let (main, worker) = (trace.thread("main"), trace.thread("worker"));
    assert_eq!(aftertrace_core::trace::HEAP_TYPES.map(|name| trace.layout(name, 1, &[])), [NEW, MOVED]);
    free(&mut trace, main, 0x50);
    trace.within(main, "shop::serve", |trace| {
        let remember =
            |trace: &mut Trace, at| trace.within(main, "shop::remember", |it| allocate(it, main, NEW, at, 100));
        remember(trace, 0x100);
        trace.within(main, "shop::parse", |trace| {
            allocate(trace, main, NEW, 0x1000, 1_000);
            free(trace, main, 0x1000);
            allocate(trace, main, MOVED, 0x2000, 4_000);
        });
        free(trace, worker, 0x2000);
        remember(trace, 0x200);
        between(trace, worker);
        remember(trace, 0x300);
    });
    trace
}

#[test]
fn adds_up_by_call_path() {
    let folder = Folder::with(&shop(|_, _| ()));
    insta::assert_snapshot!(folder.fitted("heap t.aftertrace"));
    let report = folder.json("heap t.aftertrace --sort live");
    let totals = ["allocations", "reallocations", "allocated_bytes", "peak_bytes", "live_bytes", "unmatched_frees"];
    assert_eq!(totals.map(|key| report[key].as_u64().unwrap()), [4, 1, 5_300, 4_100, 300, 1]);
    let paths = &report["paths"];
    assert_eq!(column(paths, "path"), json!([["shop::serve", "shop::remember"], ["shop::serve", "shop::parse"]]));
    let figures = ["peak_bytes", "at_peak_bytes", "live_bytes"].map(|key| column(paths, key));
    assert_eq!(figures, [json!([300, 4_000]), json!([100, 4_000]), json!([300, 0])]);
}

#[test]
fn blocks_from_before_a_loss_are_not_called_live() {
    let folder =
        Folder::with(&shop(|trace, worker| trace.next(worker, Kind::Lost { count: 9, cause: LossCause::Overwritten })));
    let report = folder.json("heap t.aftertrace");
    let figures = ["complete", "live_bytes", "unknown_bytes", "unknown_blocks"].map(|key| report[key].clone());
    assert_eq!(figures, [json!(false), json!(100), json!(200), json!(2)]);
    assert!(folder.words("heap t.aftertrace").contains("whether 200 B more in 2 blocks was freed is unknown"));
}

#[test]
fn a_cacheray_trace_has_only_annotations() {
    let folder = Folder::new();
    folder.save("t.cacheray", &shop(|_, _| ()));
    let report = folder.json("heap t.cacheray");
    let figures = ["blocks", "peak_bytes", "live_bytes"].map(|key| report[key].clone());
    assert_eq!(figures, [json!("annotations"), json!(4_100), json!(300)]);
}
