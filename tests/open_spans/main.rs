//! `tracing` in whole processes: what is still open after a kill, filters, `log`, and a real service.

#[cfg(feature = "layer")]
mod differential;
mod filters;
#[cfg(target_os = "linux")]
mod forks;
#[cfg(target_os = "linux")]
mod history;
#[cfg(target_os = "linux")]
mod kills;
#[cfg(feature = "layer")]
mod neighbours;
#[cfg(feature = "layer")]
#[path = "../support/recording.rs"]
mod recording;
mod service;
mod setup;
#[path = "../support/subjects.rs"]
mod subjects;
#[path = "../support/traces.rs"]
mod traces;

use aftertrace::trace::{Kind, LossCause, Open, OpenSpan};

use crate::traces::Trace;

/// If this variable is set, a subject records through the layer.
const LAYER: &str = "THROUGH_LAYER";
/// For each way to record, the variable that picks it.
const RECORDERS: &[(&str, &str)] = &[
    ("THROUGH_SUBSCRIBER", "1"),
    #[cfg(feature = "layer")]
    (LAYER, "1"),
];

fn main() {
    let modules = [
        #[cfg(feature = "layer")]
        (differential::SUBJECTS, differential::TESTS),
        (filters::SUBJECTS, filters::TESTS),
        #[cfg(target_os = "linux")]
        (history::SUBJECTS, history::TESTS),
        #[cfg(target_os = "linux")]
        (kills::SUBJECTS, kills::TESTS),
        #[cfg(feature = "layer")]
        (neighbours::SUBJECTS, neighbours::TESTS),
        (setup::SUBJECTS, setup::TESTS),
        #[cfg(target_os = "linux")]
        (forks::SUBJECTS, forks::TESTS),
        (service::SUBJECTS, service::TESTS),
    ];
    subjects::main(&modules.map(|module| module.0), &modules.map(|module| module.1), &[]);
}

/// In a subject: the subscriber or the layer.
fn recorder() -> tracing::Dispatch {
    match std::env::var_os(LAYER) {
        #[cfg(feature = "layer")]
        Some(_) => {
            tracing_subscriber::Layer::with_subscriber(aftertrace::layer(), tracing_subscriber::registry()).into()
        }
        _ => aftertrace::subscriber().into(),
    }
}

/// In a subject: starts recording, `tracing` included.
fn start() {
    aftertrace::try_init().unwrap();
    tracing::dispatcher::set_global_default(recorder()).unwrap();
}

/// Each span that is open at the end, oldest first, with its open ancestors: `inner(id=1) < outer()`.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
fn open_spans(trace: &Trace) -> Vec<String> {
    let mut open = Open::new();
    trace.records.iter().for_each(|record| drop(open.push(record)));
    let call = |span: &OpenSpan| {
        let name = trace.catalog.site(span.site).name.rsplit("::").next().unwrap();
        format!("{name}({})", span.fields.as_fields().display(&trace.catalog, span.site))
    };
    let chain = |span| std::iter::successors(Some(span), |span: &&OpenSpan| open.span(span.parent?));
    open.spans().into_iter().map(|span| chain(span).map(call).collect::<Vec<_>>().join(" < ")).collect()
}

/// Whether the rings have wrapped several times.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
fn has_lapped(trace: &Trace) -> bool {
    let overwritten = |kind| if let Kind::Lost { count, cause: LossCause::Overwritten } = kind { count } else { 0 };
    trace.records.iter().map(|record| overwritten(record.kind)).sum::<u64>() > 2 * trace.records.iter().count() as u64
}
