//! `stats` for programs and spreadsheets.

use std::io::{self, Write};

use aftertrace_core::trace::Printable;

use super::Times;
use crate::analysis::profile::{Profile, Row};
use crate::print::json::{Object, Quoted};

pub fn figures(row: &Row) -> [(&'static str, Option<u64>); 13] {
    let times = Times::of(row);
    [
        ("count", Some(row.calls())),
        ("total_ns", times.total),
        ("self_ns", times.own),
        ("p50_ns", times.p50),
        ("p99_ns", times.p99),
        ("p999_ns", times.p999),
        ("max_ns", times.max),
        ("busy_ns", times.busy),
        ("waiting_ns", times.waiting),
        ("errors", Some(row.errors)),
        ("panics", Some(row.panics)),
        ("cancelled", Some(row.cancelled)),
        ("cut_off", Some(row.cut_off)),
    ]
}

pub fn with_figures(object: Object, row: &Row) -> Object {
    figures(row).into_iter().fold(object, |object, (key, figure)| object.nullable(key, figure))
}

pub fn write_json(profile: &Profile, rows: &[&Row], tree: bool, out: &mut dyn Write) -> io::Result<()> {
    let catalog = &profile.summary.catalog;
    let rows = rows.iter().map(|row| {
        let site = catalog.site(row.site);
        let mut object = Object::new().text("name", profile.name(row)).text("file", &site.file).raw("line", site.line);
        if let Some(thread) = row.thread {
            object = object.thread(catalog, thread);
        }
        if tree {
            object = object.list("path", profile.path(row).into_iter().map(Quoted));
        }
        with_figures(object, row)
    });
    writeln!(out, "{}", profile.summary.report("stats").list("rows", rows))
}

pub fn write_csv(profile: &Profile, rows: &[&Row], tree: bool, out: &mut dyn Write) -> io::Result<()> {
    let catalog = &profile.summary.catalog;
    writeln!(out, "name,path,file,line,thread,{}", figures(&Row::default()).map(|(key, _)| key).join(","))?;
    for row in rows {
        let site = catalog.site(row.site);
        let path = if tree { profile.path(row).join(" > ") } else { String::new() };
        let texts = [profile.name(row), &path, &site.file].map(csv_text).join(",");
        let thread = csv_number(row.thread.map(|thread| catalog.thread(thread).number));
        let figures = figures(row).map(|(_, figure)| csv_number(figure)).join(",");
        writeln!(out, "{texts},{},{thread},{figures}", site.line)?;
    }
    Ok(())
}

pub fn csv_number(number: Option<u64>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

/// Quoted, and with an apostrophe before whatever a spreadsheet would take for a formula.
pub fn csv_text(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("\"{guard}{}\"", Printable(text).to_string().replace('"', "\"\""))
}
