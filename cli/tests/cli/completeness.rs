//! From when a trace is complete.

use aftertrace::trace::{Datum, Kind, LossCause, SiteKind, Start};
use serde_json::{Value, json};

use crate::fixtures::{MS, function, requests};
use crate::run::{Folder, column};
use crate::traces::Trace;

/// A quiet thread ticks each 10 ms from 10 ms on. A busy one has lost its records before 72 ms. The quiet one reports
/// `loss` after its tick at the time given.
fn wrapped(loss: Option<(u64, LossCause)>) -> Trace {
    let mut trace = Trace::new();
    let (quiet, busy) = (trace.thread("quiet"), trace.thread("busy"));
    let (serve, site) = (function(&mut trace, "serve", &[]), trace.site(SiteKind::Event, "tick", &["ms"]));
    trace.push(0, busy, Kind::Enter { site: serve, start: Start::Restored }, &[]);
    for ms in 10..=100 {
        if ms == 71 {
            trace.push(ms * MS, busy, Kind::Lost { count: 61, cause: LossCause::Overwritten }, &[]);
        }
        for (thread, _) in [(quiet, ms % 10 == 0), (busy, ms >= 72)].into_iter().filter(|it| it.1) {
            trace.push(ms * MS, thread, Kind::Event { site, parent: None }, &[Datum::Uint(ms)]);
        }
        if ms == 73 {
            trace.enter(ms * MS, busy, serve, &[]);
        }
        if let Some((_, cause)) = loss.filter(|&(at, _)| at == ms) {
            trace.push(ms * MS, quiet, Kind::Lost { count: 3, cause }, &[]);
        }
    }
    trace
}

fn header(folder: &Folder, cut: &str) -> Value {
    folder.json(format!("stats t.aftertrace {cut}").trim_end())["trace"].take()
}

#[test]
fn it_is_complete_from_the_last_threads_first_record() {
    let folder = Folder::with(&wrapped(None));
    let header = header(&folder, "");
    assert!(header["from_ns"] == 10 * MS && header["complete_from_ns"] == 72 * MS, "{header}");
    let sentence = "Complete only from 0.072000s (2023-11-14T22:13:20.072000+00:00).";
    for report in ["why", "show", "log", "stats"] {
        assert!(folder.words(&format!("{report} t.aftertrace")).contains(sentence), "{report}");
    }
    assert!(folder.text("flame t.aftertrace").contains("over the last 28.0ms and parts of the 62.0ms before"));
}

#[test]
fn without_loss_nothing_is_said() {
    let folder = Folder::with(&requests());
    assert_eq!(header(&folder, "")["complete_from_ns"], 0);
    assert!(!folder.text("stats t.aftertrace --where id=3").contains("omplete"));
}

#[test]
fn a_cut_knows_the_gaps_of_the_whole_trace() {
    let folder = Folder::with(&wrapped(None));
    for (cut, ms) in [("--where ms=20", 72), ("--until 50ms", 72), ("--since 80ms", 72), ("--thread quiet", 10)] {
        assert_eq!(header(&folder, cut)["complete_from_ns"], ms * MS, "{cut}");
    }
    assert!(folder.words("log t.aftertrace --where ms=20").contains("may misjudge spans that began before then"));
}

#[test]
fn a_gap_that_reaches_into_a_cut_is_named_and_survives_a_copy() {
    let folder = Folder::with(&wrapped(Some((80, LossCause::NoRoom))));
    let causes = |cut| column(&header(&folder, cut)["losses"], "cause");
    assert_eq!(causes("--until 50ms"), json!(["overwritten"]));
    assert_eq!(causes("--since 85ms"), json!(["no_room"]));
    assert_eq!([causes("--since 90ms"), causes("--until 50ms --thread quiet")], [json!([]), json!([])]);
    assert_eq!(header(&folder, "")["complete_from_ns"], 90 * MS);
    assert_eq!(header(&folder, "--until 75ms")["complete_from_ns"], 72 * MS);
    folder.text("convert t.aftertrace --until 50ms -o early.aftertrace");
    assert!(folder.words("log early.aftertrace").contains("lost: 1 gap of unknown size"));
}

#[test]
fn a_loss_with_no_time_leaves_nothing_certain_unless_it_came_after_the_crash() {
    let folder = Folder::with(&wrapped(Some((100, LossCause::Reentered))));
    assert_eq!(header(&folder, "")["complete_from_ns"], 100 * MS);
    assert!(folder.words("stats t.aftertrace").contains("Incomplete: records are missing before 0.072000s"));
    let crashed = Folder::with(&wrapped(Some((100, LossCause::Crashing))));
    assert_eq!(header(&crashed, "")["complete_from_ns"], 72 * MS);
}

#[test]
fn a_damaged_file_is_never_called_complete() {
    let folder = Folder::with(&requests());
    let bytes = std::fs::read(folder.path("t.aftertrace")).unwrap();
    std::fs::write(folder.path("t.aftertrace"), &bytes[..bytes.len() - 4]).unwrap();
    let header = header(&folder, "");
    assert!(header["to_ns"] != 0 && header["complete_from_ns"] == header["to_ns"], "{header}");
}
