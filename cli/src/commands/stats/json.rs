//! `stats --json`.

use std::io;

use serde::Serialize;

use crate::analysis::profile::{Profile, ProfileRow};
use crate::analysis::stats::{ComparedRow, Comparison, RowFigures};
use crate::commands::header::{TraceJson, trace_json, write_json_report};
use crate::print::Printer;
use crate::print::json::{SiteJson, ThreadJson, site_json, thread_json};

#[derive(Serialize)]
#[serde(untagged)]
enum StatsJson<'a> {
    Profile { rows: Vec<RowJson<'a>> },
    Comparison { against: &'a TraceJson<'a>, rows: &'a [ComparedRow] },
}

#[derive(Serialize)]
struct RowJson<'a> {
    #[serde(flatten)]
    site: SiteJson<'a>,
    #[serde(flatten)]
    thread: Option<ThreadJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<Vec<&'a str>>,
    #[serde(flatten)]
    figures: RowFigures,
}

pub fn write(profile: &Profile, rows: &[&ProfileRow], tree: bool, out: &mut Printer<'_>) -> io::Result<()> {
    let catalog = &profile.summary.catalog;
    let rows = rows.iter().map(|row| RowJson {
        site: SiteJson { name: profile.name(row), ..site_json(catalog.site(row.site)) },
        thread: row.thread.map(|thread| thread_json(catalog, thread)),
        path: tree.then(|| profile.path(row)),
        figures: RowFigures::of(row),
    });
    write_json_report("stats", &profile.summary, StatsJson::Profile { rows: rows.collect() }, out)
}

pub fn write_comparison(Comparison { before, after, rows }: &Comparison, out: &mut Printer<'_>) -> io::Result<()> {
    write_json_report("compare", after, StatsJson::Comparison { against: &trace_json(before), rows }, out)
}
