//! `stats --csv`.

use std::io;

use aftertrace_core::trace::Printable;

use crate::analysis::profile::{Profile, ProfileRow};
use crate::analysis::stats::{Comparison, RowFigures};
use crate::print::Printer;

const FIGURE_TITLES: &str =
    "count,total_ns,self_ns,p50_ns,p99_ns,p999_ns,max_ns,busy_ns,waiting_ns,errors,panics,cancelled,cut_off";

pub fn write(profile: &Profile, rows: &[&ProfileRow], tree: bool, out: &mut Printer<'_>) -> io::Result<()> {
    let catalog = &profile.summary.catalog;
    writeln!(out, "name,path,file,line,thread,{FIGURE_TITLES}")?;
    rows.iter().try_for_each(|row| {
        let site = catalog.site(row.site);
        let path = if tree { profile.path(row).join(" > ") } else { String::new() };
        let texts = [profile.name(row), &path, &site.file].map(text).join(",");
        let thread = number(row.thread.map(|thread| catalog.thread(thread).number));
        writeln!(out, "{texts},{},{thread},{}", site.line, figures(Some(RowFigures::of(row))))
    })
}

pub fn write_comparison(Comparison { rows, .. }: &Comparison, out: &mut Printer<'_>) -> io::Result<()> {
    let titles = |prefix| FIGURE_TITLES.split(',').map(|title| format!(",{prefix}_{title}")).collect::<String>();
    writeln!(out, "name{}{},label", titles("before"), titles("after"))?;
    rows.iter().try_for_each(|row| {
        writeln!(out, "{},{},{},{}", text(&row.name), figures(row.before), figures(row.after), text(&row.label))
    })
}

/// The cells under [`FIGURE_TITLES`], which are empty for a function that a trace lacks.
fn figures(figures: Option<RowFigures>) -> String {
    let Some(it) = figures else { return FIGURE_TITLES.matches(',').collect() };
    let times = [it.total_ns, it.self_ns, it.p50_ns, it.p99_ns, it.p999_ns, it.max_ns, it.busy_ns, it.waiting_ns];
    format!("{},{},{},{},{},{}", it.count, times.map(number).join(","), it.errors, it.panics, it.cancelled, it.cut_off)
}

fn number(number: Option<u64>) -> String {
    number.map(|number| number.to_string()).unwrap_or_default()
}

/// Quotes `text`, and puts an apostrophe before text that a spreadsheet would take for a formula.
fn text(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("\"{guard}{}\"", Printable(text).to_string().replace('"', "\"\""))
}
