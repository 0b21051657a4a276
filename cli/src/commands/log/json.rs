//! `log --json`: one object for each line.

use aftertrace_core::trace::{Catalog, Record, SpanId};
use serde::Serialize;

use crate::analysis::log::{LogEntry, LogEvent};
use crate::print::WallClock;
use crate::print::json::{FieldsJson, SiteJson, ThreadJson, site_json, thread_json};

#[derive(Serialize)]
pub struct LineJson<'a> {
    kind: &'a str,
    time: Option<String>,
    time_unix_ns: Option<u64>,
    time_ns: u64,
    #[serde(flatten)]
    thread: ThreadJson,
    #[serde(flatten)]
    entry: EntryJson<'a>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum EntryJson<'a> {
    Event {
        level: &'static str,
        message: String,
        #[serde(flatten)]
        site: SiteJson<'a>,
        fields: FieldsJson<'a>,
        parent: Option<u64>,
        spans: Vec<EnclosingJson<'a>>,
    },
    Lost {
        count: u64,
        cause: &'static str,
    },
}

#[derive(Serialize)]
struct EnclosingJson<'a> {
    #[serde(flatten)]
    site: SiteJson<'a>,
    id: Option<u64>,
    fields: FieldsJson<'a>,
}

pub fn line_json<'a>(
    catalog: &'a Catalog,
    clock: Option<&WallClock>,
    record: Record<'a>,
    entry: &LogEntry<'a>,
) -> LineJson<'a> {
    let entry = match entry {
        LogEntry::Lost { count, cause } => EntryJson::Lost { count: *count, cause: cause.name() },
        LogEntry::Event(LogEvent { site: id, parent, message, around }) => {
            let site = catalog.site(*id);
            let message = message.map(|(_, text)| text.to_str().into_owned() + if text.cut { "…" } else { "" });
            let spans = around.iter().map(|it| EnclosingJson {
                site: site_json(catalog.site(it.site)),
                id: it.span.map(SpanId::get),
                fields: FieldsJson(catalog, it.site, it.fields),
            });
            EntryJson::Event {
                level: site.level.name(),
                message: message.unwrap_or_else(|| site.name.clone()),
                site: site_json(site),
                fields: FieldsJson(catalog, *id, record.fields),
                parent: parent.map(SpanId::get),
                spans: spans.collect(),
            }
        }
    };
    LineJson {
        kind: record.kind.name(),
        time: clock.map(|clock| clock.text(record.time).to_string()),
        time_unix_ns: clock.map(|clock| clock.unix_ns(record.time)),
        time_ns: record.time.0,
        thread: thread_json(catalog, record.thread),
        entry,
    }
}
