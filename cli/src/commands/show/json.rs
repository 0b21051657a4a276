//! One record as one JSON object.

use aftertrace_core::trace::{Catalog, Kind, Origin, Record, SpanId, Start};

use crate::input::summary::start_of;
use crate::print::json::Object;

pub fn record_json(catalog: &Catalog, record: Record<'_>) -> Object {
    let mut object = Object::new().text("kind", record.kind.name()).thread(catalog, record.thread);
    object = object.raw("time_ns", record.time.0);
    if let Some(site) = record.kind.site() {
        object = object.text("name", &catalog.site(site).name).fields(catalog, site, record.fields);
        if catalog.site(site).untimed {
            object = object.raw("untimed", true);
        }
    }
    if let Some(span) = record.kind.span() {
        object = object.raw("id", span.get());
    }
    object = object.maybe_text("start", start_of(record.kind).and_then(start_name));
    match record.kind {
        Kind::Exit { outcome, above: 0, .. } | Kind::Suspend { outcome, above: 0, .. } | Kind::End { outcome, .. } => {
            object.text("outcome", outcome.name())
        }
        Kind::Exit { outcome, above, .. } | Kind::Suspend { outcome, above, .. } => {
            object.text("outcome", outcome.name()).raw("above", above)
        }
        Kind::Begin { parent, .. } => object.nullable("parent", parent.map(SpanId::get)),
        Kind::Follows { cause, .. } => object.raw("follows", cause.get()),
        Kind::Event { site, parent } => {
            object.text("level", catalog.site(site).level.name()).nullable("parent", parent.map(SpanId::get))
        }
        Kind::Read(access) | Kind::Write(access) => object
            .raw("address", access.address)
            .raw("size", access.size)
            .raw("atomic", access.atomic)
            .raw("unaligned", access.unaligned),
        Kind::Annotate(region) => object
            .raw("address", region.address)
            .raw("size", catalog.site(region.site).number)
            .raw("count", region.count)
            .text("origin", origin_name(region.origin)),
        Kind::Release { address, origin } => object.raw("address", address).text("origin", origin_name(origin)),
        Kind::Lost { count, cause } => object.raw("count", count).text("cause", cause.name()),
        Kind::Cpu { cpu } => object.raw("cpu", cpu),
        _ => object,
    }
}

/// Nothing for the usual case, a record that was read as it is.
fn start_name(start: Start) -> Option<&'static str> {
    match start {
        Start::Recorded => None,
        Start::Restored => Some("restored"),
        Start::Continued => Some("continued"),
        _ => Some("unknown"),
    }
}

fn origin_name(origin: Origin) -> &'static str {
    if origin == Origin::Heap { "heap" } else { "annotation" }
}
