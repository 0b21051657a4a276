//! `show --json`: one object for each record.

use aftertrace_core::trace::{Access, Catalog, Kind, Origin, Record, Region, SpanId, Start};
use serde::Serialize;

use crate::print::json::{FieldsJson, ThreadJson, thread_json};

#[derive(Serialize)]
pub struct RecordJson<'a> {
    kind: &'a str,
    #[serde(flatten)]
    thread: ThreadJson,
    time_ns: u64,
    #[serde(flatten)]
    site: Option<RecordSiteJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<&'a str>,
    #[serde(flatten)]
    details: Option<KindJson>,
}

#[derive(Serialize)]
struct RecordSiteJson<'a> {
    name: &'a str,
    /// Only if another site has the same name.
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<&'a str>,
    fields: FieldsJson<'a>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    untimed: bool,
}

/// The keys that depend on the record's kind.
#[derive(Serialize)]
#[serde(untagged)]
enum KindJson {
    Close { outcome: &'static str },
    CloseOutOfOrder { outcome: &'static str, above: u32 },
    Begin { parent: Option<u64> },
    Follows { follows: u64 },
    Event { level: &'static str, parent: Option<u64> },
    Access { address: u64, size: u32, atomic: bool, unaligned: bool },
    Annotate { address: u64, size: u64, count: u64, origin: &'static str },
    Release { address: u64, origin: &'static str },
    Lost { count: u64, cause: &'static str },
    Cpu { cpu: u32 },
}

pub fn record_json<'a>(catalog: &'a Catalog, labelled: &'a Catalog, record: Record<'a>) -> RecordJson<'a> {
    use KindJson as Json;
    let Record { time, thread, kind, fields } = record;
    let origin_name = |origin| if origin == Origin::Heap { "heap" } else { "annotation" };
    let (start, details) = match kind {
        Kind::Enter { start, .. } | Kind::Resume { start, .. } => (Some(start), None),
        Kind::Exit { outcome, above: 0, .. } | Kind::Suspend { outcome, above: 0, .. } | Kind::End { outcome, .. } => {
            (None, Some(Json::Close { outcome: outcome.name() }))
        }
        Kind::Exit { outcome, above, .. } | Kind::Suspend { outcome, above, .. } => {
            (None, Some(Json::CloseOutOfOrder { outcome: outcome.name(), above }))
        }
        Kind::Begin { parent, start, .. } => (Some(start), Some(Json::Begin { parent: parent.map(SpanId::get) })),
        Kind::Update { .. } | Kind::Wake { .. } => (None, None),
        Kind::Follows { cause, .. } => (None, Some(Json::Follows { follows: cause.get() })),
        Kind::Event { site, parent } => {
            (None, Some(Json::Event { level: catalog.site(site).level.name(), parent: parent.map(SpanId::get) }))
        }
        Kind::Read(access) | Kind::Write(access) => {
            let Access { address, size, atomic, unaligned } = access;
            (None, Some(Json::Access { address, size, atomic, unaligned }))
        }
        Kind::Annotate(Region { site, address, count, origin, start }) => {
            let (size, origin) = (catalog.site(site).number, origin_name(origin));
            (Some(start), Some(Json::Annotate { address, size, count, origin }))
        }
        Kind::Release { address, origin } => (None, Some(Json::Release { address, origin: origin_name(origin) })),
        Kind::Lost { count, cause } => (None, Some(Json::Lost { count, cause: cause.name() })),
        Kind::Cpu { cpu } => (None, Some(Json::Cpu { cpu })),
        Kind::Reserved(never) => never.unreachable(),
    };
    let site = kind.site().map(|id| {
        let site = catalog.site(id);
        let label = Some(labelled.site(id).name.as_str()).filter(|&label| label != site.name);
        RecordSiteJson { name: &site.name, label, fields: FieldsJson(catalog, id, fields), untimed: site.untimed }
    });
    let (thread, id, start) = (thread_json(catalog, thread), kind.span().map(SpanId::get), start.and_then(start_name));
    RecordJson { kind: kind.name(), thread, time_ns: time.0, site, id, start, details }
}

/// `None` in the usual case, where the opening record itself is in the trace.
fn start_name(start: Start) -> Option<&'static str> {
    match start {
        Start::Recorded => None,
        Start::Restored => Some("restored"),
        Start::Kept => Some("kept"),
        Start::Continued => Some("continued"),
        _ => Some("unknown"),
    }
}
