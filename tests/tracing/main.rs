//! `tracing`'s spans and events, through the subscriber and through the layer.

mod allocation;
mod contract;
#[cfg(feature = "layer")]
mod layer;
mod misuse;
mod random;
#[path = "../support/recording.rs"]
mod recording;
mod threads;
#[path = "../support/traces.rs"]
mod traces;

use std::collections::HashMap;

use aftertrace::trace::{Kind, Outcome, Record};
use tracing::Dispatch;

use crate::traces::Trace;

/// The subscriber, and the layer on a `Registry`.
fn recorders() -> Vec<Dispatch> {
    recording::start();
    #[cfg(feature = "layer")]
    use tracing_subscriber::layer::SubscriberExt;
    // With two alive, `tracing` asks each about a new callsite, rather than only the thread that happens to meet it.
    static SPARE: std::sync::OnceLock<Dispatch> = std::sync::OnceLock::new();
    SPARE.get_or_init(|| Dispatch::new(aftertrace::subscriber()));
    vec![
        Dispatch::new(aftertrace::subscriber()),
        #[cfg(feature = "layer")]
        Dispatch::new(tracing_subscriber::registry().with(aftertrace::layer())),
    ]
}

/// Checks that `work` records these lines on its thread, through each recorder.
#[track_caller]
fn assert_records(work: impl Fn(), expected: &[&str]) {
    for recorder in recorders() {
        let trace = recording::capture(|| tracing::dispatcher::with_default(&recorder, &work));
        assert_eq!(story(&trace), expected, "through {recorder:?}");
    }
}

/// Each record, with the names of the spans that it refers to, and its outcome unless that is the usual one.
fn story(trace: &Trace) -> Vec<String> {
    let name = |record: Record<'_>| Some((record.kind.span()?, &trace.catalog.site(record.kind.site()?).name));
    let names: HashMap<_, _> = trace.records.iter().filter_map(name).collect();
    let line = |record: Record<'_>| {
        let line = trace.describe(record);
        match record.kind {
            Kind::Begin { parent: Some(parent), .. } | Kind::Event { parent: Some(parent), .. } => {
                format!("{line} in {}", names[&parent])
            }
            Kind::Follows { cause, .. } => format!("{line} from {}", names[&cause]),
            Kind::Suspend { outcome, .. } | Kind::End { outcome, .. } if outcome != Outcome::Returned => {
                format!("{line}, {}", outcome.name())
            }
            _ => line,
        }
    };
    trace.records.iter().map(line).collect()
}

/// The records of the sites with these names, without those of tests that run meanwhile.
fn only_of(trace: &Trace, names: &[&str]) -> Trace {
    let mut ours = Trace::default();
    ours.catalog = trace.catalog.clone();
    let is_ours =
        |record: &Record<'_>| record.kind.site().is_some_and(|id| names.contains(&&*trace.catalog.site(id).name));
    trace.records.iter().filter(is_ours).for_each(|record| ours.records.push(record));
    ours
}
