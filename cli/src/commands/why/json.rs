//! `why --json`, in which nothing is folded or grouped.

use aftertrace_core::trace::{Cause, Nanos, SpanId, Start};
use serde::Serialize;

use super::ending::{hint, signal_name};
use super::vitals::{VitalsJson, vitals_json};
use crate::analysis::kill::OomKill;
use crate::analysis::vitals::Gauge;
use crate::analysis::why::{EndState, RecentEvent};
use crate::commands::findings::{FindingJson, findings_json};
use crate::commands::header::{TraceJson, trace_json};
use crate::commands::native_stack::{NativeStackJson, missing_at_end, stack_json};
use crate::print::json::{FieldsJson, SiteJson, ThreadJson, site_json, thread_json};

/// The first recording's keys, and those of any others that its process made.
#[derive(Serialize)]
pub struct ProcessJson<'a> {
    #[serde(flatten)]
    first: Option<WhyJson<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    other_recordings: Vec<OtherJson<'a>>,
}

#[derive(Serialize)]
struct OtherJson<'a> {
    trace: TraceJson<'a>,
    #[serde(flatten)]
    why: WhyJson<'a>,
}

#[derive(Serialize)]
struct WhyJson<'a> {
    findings: Vec<FindingJson<'a>>,
    ending: EndingJson<'a>,
    threads: Vec<StackJson<'a>>,
    spans: Vec<EntryJson<'a>>,
    events: Vec<EntryJson<'a>>,
    panics: Vec<PanicJson<'a>>,
    stacks: Vec<NativeStackJson<'a>>,
    vitals: Option<VitalsJson>,
    gauges: &'a [Gauge],
    missing: Vec<String>,
}

#[derive(Serialize)]
struct PanicJson<'a> {
    #[serde(flatten)]
    event: EntryJson<'a>,
    calls: Vec<EntryJson<'a>>,
}

#[derive(Serialize)]
struct EndingJson<'a> {
    cause: &'a str,
    time_ns: Option<u64>,
    thread: Option<u64>,
    message: &'a str,
    location: &'a str,
    suppressed: u64,
    #[serde(flatten)]
    details: Option<CauseJson<'a>>,
    explanation: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    oom_kill: Option<OomKill>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum CauseJson<'a> {
    Event { name: &'a str },
    Exit { status: Option<i32> },
    Panic { caught: bool },
    Signal { signal: i32, signal_name: &'a str, address: Option<u64> },
    UnnamedSignal { signal: i32, address: Option<u64> },
    Trigger { name: &'a str, duration_ns: u64 },
}

#[derive(Serialize)]
struct StackJson<'a> {
    /// The thread found no room for its later records, so it may have left these calls.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    stale: bool,
    thread: u64,
    tid: u64,
    name: &'a str,
    calls: Vec<EntryJson<'a>>,
}

/// An open call, an open span or an event.
#[derive(Serialize)]
struct EntryJson<'a> {
    #[serde(flatten)]
    site: SiteJson<'a>,
    fields: FieldsJson<'a>,
    time_ns: u64,
    age_ns: u64,
    began_earlier: bool,
    #[serde(flatten)]
    details: EntryDetailsJson,
}

#[derive(Serialize)]
#[serde(untagged)]
enum EntryDetailsJson {
    Call { id: Option<u64> },
    Span { thread: u64, tid: u64, id: u64, parent: Option<u64> },
    Event { thread: u64, tid: u64, level: &'static str },
}

/// `recordings` each come with their explanation.
pub fn process_json(recordings: &[(EndState, String)]) -> ProcessJson<'_> {
    let mut all = recordings
        .iter()
        .map(|(state, explanation)| OtherJson { trace: trace_json(&state.summary), why: why_json(state, explanation) });
    ProcessJson { first: all.next().map(|first| first.why), other_recordings: all.collect() }
}

fn why_json<'a>(state: &'a EndState, explanation: &'a str) -> WhyJson<'a> {
    let catalog = &state.summary.catalog;
    let entry = |site, fields, since: Nanos, start, details| {
        let (site, fields) = (site_json(catalog.site(site)), FieldsJson(catalog, site, fields));
        let (age_ns, began_earlier) = (state.time.since(since).0, start == Start::Unknown);
        EntryJson { site, fields, time_ns: since.0, age_ns, began_earlier, details }
    };
    let threads = state.open.stacks().map(|(thread, stack)| {
        let calls = stack.iter().rev().map(|frame| {
            let details = EntryDetailsJson::Call { id: frame.span.map(SpanId::get) };
            entry(frame.site, state.fields(frame), frame.since, frame.start, details)
        });
        let stale = state.summary.tally.is_stale(thread);
        let thread = catalog.thread(thread);
        StackJson { stale, thread: thread.number, tid: thread.tid, name: &thread.name, calls: calls.collect() }
    });
    let spans = state.open.spans().into_iter().map(|span| {
        let ThreadJson { thread, tid } = thread_json(catalog, span.thread);
        let details = EntryDetailsJson::Span { thread, tid, id: span.span.get(), parent: span.parent.map(SpanId::get) };
        entry(span.site, span.fields.as_fields(), span.since, span.start, details)
    });
    let event_json = |event: &'a RecentEvent| {
        let ThreadJson { thread, tid } = thread_json(catalog, event.thread);
        let details = EntryDetailsJson::Event { thread, tid, level: catalog.site(event.site).level.name() };
        entry(event.site, event.fields.as_fields(), event.time, Start::Recorded, details)
    };
    let panics = state.panics.iter().map(|panic| {
        let calls = panic.calls.iter().map(|call| {
            let details = EntryDetailsJson::Call { id: call.span.map(SpanId::get) };
            entry(call.site, call.fields.as_fields(), call.since, call.start, details)
        });
        PanicJson { event: event_json(&panic.event), calls: calls.collect() }
    });
    let (ending, events) = (ending_json(state, explanation), state.events.iter().map(event_json));
    WhyJson {
        findings: findings_json(catalog, &state.findings),
        ending,
        threads: threads.collect(),
        spans: spans.collect(),
        events: events.collect(),
        panics: panics.collect(),
        stacks: state.stacks.iter().map(|stack| stack_json(catalog, stack)).collect(),
        vitals: state.vitals.as_ref().map(vitals_json),
        gauges: &state.gauges,
        missing: missing_at_end(state),
    }
}

fn ending_json<'a>(state: &'a EndState, explanation: &'a str) -> EndingJson<'a> {
    let catalog = &state.summary.catalog;
    let ending = &catalog.ending;
    let details = match ending.cause {
        Cause::Exit { status } => Some(CauseJson::Exit { status }),
        Cause::Panic => Some(CauseJson::Panic { caught: state.is_caught_panic }),
        Cause::Signal { signal, address } => Some(match signal_name(signal) {
            Some((signal_name, _)) => CauseJson::Signal { signal, signal_name, address },
            None => CauseJson::UnnamedSignal { signal, address },
        }),
        Cause::Event { site } => Some(CauseJson::Event { name: &catalog.site(site).name }),
        Cause::Slow { site, duration } | Cause::Stuck { site, duration } => {
            Some(CauseJson::Trigger { name: &catalog.site(site).name, duration_ns: duration.0 })
        }
        Cause::Unrecorded | Cause::Running | Cause::Shutdown | Cause::StackOverflow | Cause::Requested => None,
        Cause::Reserved(never) => never.unreachable(),
    };
    let (time_ns, thread) = (ending.time.map(|time| time.0), ending.thread.map(|thread| catalog.thread(thread).number));
    let (cause, message, location) = (ending.cause.name(), &ending.message, &ending.location);
    EndingJson {
        cause,
        time_ns,
        thread,
        message,
        location,
        suppressed: ending.suppressed,
        details,
        explanation,
        hint: hint(state),
        oom_kill: state.oom_kill,
    }
}
