//! Short ways to see what was recorded.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use aftertrace::trace::{Kind, Outcome, Record, Site};
use aftertrace::{Value, event};

use crate::recording::capture;
use crate::traces::Trace;

/// What `body` records, with names that start below the test's own module.
pub fn lines(body: impl FnOnce()) -> Vec<String> {
    lines_of(&capture(body))
}

pub fn lines_of(trace: &Trace) -> Vec<String> {
    let shorten = |line: &String| {
        let mut pieces = line.split("attribute::");
        let start = pieces.next().unwrap_or_default();
        pieces.fold(start.to_owned(), |line, piece| line + piece.split_once("::").map_or(piece, |(_, rest)| rest))
    };
    trace.lines().iter().map(shorten).collect()
}

/// As [`lines`], without the polls.
pub fn spans(body: impl FnOnce()) -> Vec<String> {
    let mut lines = lines(body);
    lines.retain(|line| !line.starts_with("resume") && !line.starts_with("suspend"));
    lines
}

/// The site of each entry, begin and event.
pub fn sites(body: impl FnOnce()) -> Vec<Site> {
    let trace = capture(body);
    let opens = |kind: &Kind| matches!(kind, Kind::Enter { .. } | Kind::Begin { .. } | Kind::Event { .. });
    let sites = trace.records.iter().map(|record| record.kind).filter(opens).filter_map(|kind| kind.site());
    sites.map(|site| trace.catalog.site(site).clone()).collect()
}

/// How each call and span ended, by the last part of its name.
pub fn outcomes(body: impl FnOnce()) -> Vec<(String, Outcome)> {
    let trace = capture(body);
    let outcome = |record: Record<'_>| match record.kind {
        Kind::Exit { site, outcome, .. } | Kind::End { site, outcome, .. } => {
            Some((trace.catalog.site(site).name.rsplit("::").next()?.to_owned(), outcome))
        }
        _ => None,
    };
    trace.records.iter().filter_map(outcome).collect()
}

/// The only event of a trace.
pub fn only_event(trace: &Trace) -> Record<'_> {
    let events: Vec<_> = trace.records.iter().filter(|record| matches!(record.kind, Kind::Event { .. })).collect();
    assert_eq!(events.len(), 1);
    events[0]
}

/// A value as text and as JSON, after a trip through the recorder.
pub fn shown(value: impl Value) -> (String, String) {
    let trace = capture(|| event!("value", value));
    let datum = only_event(&trace).fields.get(0).expect("the event has its field");
    let json = datum.json(&trace.catalog).to_string();
    serde_json::from_str::<serde_json::Value>(&json).expect("the JSON is valid");
    (datum.display(&trace.catalog).to_string(), json)
}

#[track_caller]
pub fn assert_shown(value: impl Value, text: &str, json: &str) {
    assert_eq!(shown(value), (text.to_owned(), json.to_owned()));
}

pub fn poll_once<F: Future + ?Sized>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Polls until the future is ready.
pub fn run<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = poll_once(future.as_mut()) {
            return output;
        }
    }
}

/// Is pending once.
pub fn pause() -> impl Future<Output = ()> {
    let mut paused = false;
    std::future::poll_fn(move |_| if std::mem::replace(&mut paused, true) { Poll::Ready(()) } else { Poll::Pending })
}
