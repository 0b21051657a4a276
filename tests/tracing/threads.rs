//! Spans that several threads use at once.

use std::collections::HashMap;
use std::thread;

use aftertrace::trace::{Kind, Open, Start};
use tracing::dispatcher::with_default;
use tracing::{Span, field, info_span};

use crate::{only_of, recorders, recording};

const THREADS: usize = 4;
const ROUNDS: usize = 200;

#[test]
fn threads_share_one_span_and_close_each_others() {
    for recorder in recorders() {
        let work = |shared: &Span| {
            let child = |round| {
                let _entered = shared.enter();
                Span::current().record("round", round);
                info_span!("contended child")
            };
            with_default(&recorder, || (0..ROUNDS).map(child).collect::<Vec<_>>())
        };
        let trace = recording::capture_all(|| {
            let shared = with_default(&recorder, || info_span!("contended", round = field::Empty));
            let batches: Vec<_> = thread::scope(|threads| {
                let workers: Vec<_> = (0..THREADS).map(|_| threads.spawn(|| work(&shared))).collect();
                workers.into_iter().map(|worker| worker.join().unwrap()).collect()
            });
            drop(shared);
            thread::scope(|threads| {
                batches.into_iter().for_each(|batch| _ = threads.spawn(|| with_default(&recorder, || drop(batch))));
            });
        });
        let trace = only_of(&trace, &["contended", "contended child"]);
        let (mut open, mut counts, mut shared) = (Open::new(), HashMap::new(), None);
        for record in trace.records.iter() {
            if let Kind::Begin { span, parent, start, .. } = record.kind {
                assert_eq!((parent, start), (shared, Start::Recorded));
                shared.get_or_insert(span);
            }
            *counts.entry(record.kind.name()).or_insert(0) += 1;
            open.push(record);
        }
        let each = THREADS * ROUNDS;
        let expected = [("begin", each + 1), ("resume", each), ("update", each), ("suspend", each), ("end", each + 1)];
        assert_eq!((counts, open.spans().len(), open.stacks().count()), (expected.into(), 0, 0));
    }
}

/// Guards out of order, entered twice, forgotten and left behind, and a span that ends on another thread.
#[cfg(feature = "formats")]
fn tangle() {
    let (a, b) = (info_span!("tangled a").entered(), info_span!("tangled b").entered());
    let again = b.clone().entered();
    drop(a);
    tracing::info!(name: "tangled event", n = 1);
    drop((b, again));
    let left = info_span!("tangled c");
    std::mem::forget(left.enter());
    thread::spawn(|| drop(left)).join().unwrap();
    std::mem::forget(info_span!("tangled d").entered());
}

#[cfg(feature = "formats")]
#[test]
fn tangled_spans_export_validly() {
    use aftertrace::formats::{self, Output};

    for recorder in recorders() {
        let trace = recording::capture_all(|| {
            thread::scope(|threads| threads.spawn(|| with_default(&recorder, tangle)).join().unwrap());
        });
        let trace = only_of(&trace, &["tangled a", "tangled b", "tangled c", "tangled d", "tangled event"]);
        let folder = tempfile::tempdir().unwrap();
        let export = |ending: &str| {
            let path = folder.path().join("out").with_extension(ending);
            trace.write(&mut *path.to_str().unwrap().parse::<Output>().unwrap().create().unwrap());
            path
        };
        for ending in ["aftertrace", "xray", "heph", "ctf", "trace"] {
            let read = crate::traces::Trace::read(&mut *formats::open(export(ending)).unwrap()).unwrap();
            assert_eq!(read.catalog.damage_count(), 0, "{ending}");
            for name in ["tangled a", "tangled b", "tangled c", "tangled d"] {
                assert!(read.lines().iter().any(|line| line.contains(name)), "{ending} lacks {name}");
            }
        }
        let events: Vec<serde_json::Value> = serde_json::from_slice(&std::fs::read(export("json")).unwrap()).unwrap();
        let mut tracks = HashMap::<_, Vec<_>>::new();
        for event in &events {
            let track = tracks.entry(event.get("id2").unwrap_or(&event["tid"]).to_string()).or_default();
            match event["ph"].as_str().unwrap() {
                "B" | "b" => track.push(&event["name"]),
                "E" | "e" => assert_eq!(track.pop(), Some(&event["name"])),
                _ => {}
            }
        }
        assert!(tracks.len() > 4 && tracks.values().all(Vec::is_empty), "{tracks:?}");
    }
}
