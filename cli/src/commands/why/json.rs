//! `why --json`, in which nothing is folded or grouped.

use aftertrace_core::trace::{Catalog, Cause, FieldsBuf, Nanos, SiteId, SpanId, Start};

use super::ending::signal_name;
use crate::analysis::why::Moment;
use crate::input::summary::Summary;
use crate::print::json::Object;

pub fn report(summary: &Summary, moment: &Moment, explanation: &str) -> Object {
    let catalog = &summary.catalog;
    let entry = |site: SiteId, fields: &FieldsBuf, since: Nanos, start: Start| {
        let object = Object::new().site(catalog.site(site)).fields(catalog, site, fields.as_fields());
        let object = object.raw("time_ns", since.0).raw("age_ns", moment.time.since(since).0);
        object.raw("began_earlier", start == Start::Unknown)
    };
    let threads = moment.open.stacks().map(|(thread, stack)| {
        let calls = stack.iter().rev().map(|frame| {
            let fields = frame.span.and_then(|span| moment.open.span(span)).map_or(&frame.fields, |span| &span.fields);
            entry(frame.site, fields, frame.since, frame.start).nullable("id", frame.span.map(SpanId::get))
        });
        Object::new().thread(catalog, thread).text("name", &catalog.thread(thread).name).list("calls", calls)
    });
    let spans = moment.open.spans().into_iter().map(|span| {
        let object = entry(span.site, &span.fields, span.since, span.start).thread(catalog, span.thread);
        object.raw("id", span.span.get()).nullable("parent", span.parent.map(SpanId::get))
    });
    let events = moment.events.iter().map(|event| {
        let object = entry(event.site, &event.fields, event.time, Start::Recorded).thread(catalog, event.thread);
        object.text("level", catalog.site(event.site).level.name())
    });
    let report = summary.report("why").raw("ending", ending(catalog).text("explanation", explanation));
    report.list("threads", threads).list("spans", spans).list("events", events)
}

fn ending(catalog: &Catalog) -> Object {
    let ending = &catalog.ending;
    let object = Object::new()
        .text("cause", ending.cause.name())
        .nullable("time_ns", ending.time.map(|time| time.0))
        .nullable("thread", ending.thread.map(|thread| catalog.thread(thread).number))
        .text("message", &ending.message)
        .text("location", &ending.location)
        .raw("suppressed", ending.suppressed);
    match ending.cause {
        Cause::Exit { status } => object.nullable("status", status),
        Cause::Signal { signal, address } => object
            .raw("signal", signal)
            .maybe_text("signal_name", signal_name(signal).map(|(name, _)| name))
            .nullable("address", address),
        Cause::Slow { site, duration } | Cause::Stuck { site, duration } => {
            object.text("name", &catalog.site(site).name).raw("duration_ns", duration.0)
        }
        _ => object,
    }
}
