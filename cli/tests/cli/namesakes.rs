//! Sites that share a name.

use aftertrace::trace::{Access, Kind, Origin, Region, Site, SiteKind, Start};
use serde_json::json;

use crate::run::{Folder, column};
use crate::traces::Trace;

const LABELS: [&str; 3] = ["apply@cmd/get.rs:40", "apply@set/mod.rs:7", "apply@del/mod.rs:7"];

/// Three calls named `apply` take 300, 200 and 100 ns, and use memory. At the end, all three are open.
fn commands(skipped: usize) -> Trace {
    let mut trace = Trace::new();
    let (thread, heap) = (trace.thread(""), trace.catalog.add_site(Site::new(SiteKind::Type, "heap").with_number(1)));
    let places = [("get", "get.rs", 40, 300), ("set", "set/mod.rs", 7, 200), ("del", "del/mod.rs", 7, 100)];
    let mut sites = Vec::new();
    for (time, (module, file, line, took)) in (0..).step_by(1000).zip(places).skip(skipped) {
        let mut site = Site::new(SiteKind::Function, "apply");
        (site.target, site.file, site.line) = (format!("redis::cmd::{module}"), format!("src/cmd/{file}"), line);
        let site = trace.catalog.add_site(site);
        trace.enter(time, thread, site, &[]);
        let region = Region { site: heap, address: time, count: 8, origin: Origin::Heap, start: Start::Recorded };
        trace.push(time, thread, Kind::Annotate(region), &[]);
        trace.push(time, thread, Kind::Read(Access { address: time, size: 8, atomic: false, unaligned: false }), &[]);
        trace.exit(time + took, thread, site);
        sites.push(site);
    }
    sites.into_iter().for_each(|site| trace.enter(5000, thread, site, &[]));
    let event = trace.site(SiteKind::Event, "done", &[]);
    trace.push(5000, thread, Kind::Event { site: event, parent: None }, &[]);
    trace
}

#[test]
fn every_report_tells_them_apart() {
    let folder = Folder::with(&commands(0));
    for report in ["show", "log", "why", "stats", "stats --tree", "flame --folded", "flame", "heap", "cache"] {
        let text = folder.text(&format!("{report} t.aftertrace"));
        assert!(LABELS.iter().all(|label| text.contains(label)), "{report}: {text}");
    }
    assert!(folder.text("slow t.aftertrace --name apply").contains(LABELS[0]));
}

#[test]
fn json_keeps_the_plain_name() {
    let folder = Folder::with(&commands(0));
    let record = &folder.json_lines("show t.aftertrace")[1];
    assert!(record["name"] == "apply" && record["label"] == LABELS[0], "{record}");
    let row = &folder.json("stats t.aftertrace")["rows"][0];
    assert!(row["name"] == "apply" && row["target"] == "redis::cmd::get" && row["line"] == 40, "{row}");
    assert_eq!(column(&folder.json("flame t.aftertrace")["stacks"], "path"), json!([["apply"], ["apply"], ["apply"]]));
}

#[test]
fn each_can_be_selected_by_label_target_or_place() {
    let folder = Folder::with(&commands(0));
    let names = [LABELS[1], "set::apply", "redis::cmd::set", "apply@set", "set/mod.rs", "./src/cmd/set/mod.rs:7"];
    for name in names {
        let rows = folder.json(&format!("stats t.aftertrace --until 4us --name {name}"))["rows"].take();
        assert_eq!(column(&rows, "total_ns"), json!([200]), "{name}");
        assert_eq!(folder.json(&format!("slow t.aftertrace --name {name}"))["max_ns"], 200, "{name}");
    }
    for name in ["get.rs:41", "apply@put.rs"] {
        let (status, message) = folder.failure(&format!("show t.aftertrace --name {name}"));
        assert!(status == 3 && message.contains("`apply@src/cmd/get.rs:40`"), "{message}");
    }
}

#[test]
fn a_comparison_pairs_each_with_itself() {
    let folder = Folder::with(&commands(0));
    folder.save("old.aftertrace", &commands(2));
    let rows = folder.json("stats t.aftertrace --against old.aftertrace")["rows"].take();
    assert_eq!(column(&rows, "label"), json!(LABELS));
    assert_eq!(column(&column(&rows, "before"), "total_ns"), json!([null, null, 100]));
}
