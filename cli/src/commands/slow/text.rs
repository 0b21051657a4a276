//! `slow` for people.

use std::io::{self, Write};

use aftertrace_core::trace::{Catalog, Nanos, Printable};

use super::Report;
use crate::analysis::slow::breakdown::Doing;
use crate::analysis::slow::diagnosis::Finding;
use crate::analysis::slow::selection::Bucket;
use crate::print::{Count, Lasting, Screen, Table, Timestamp, call_text, location, plural, thread_text};

const SHOWN_PARTS: usize = 6;
const SHOWN_THREADS: usize = 5;

pub fn write(report: &Report<'_>, screen: Screen, out: &mut dyn Write) -> io::Result<()> {
    let (catalog, row) = (&report.profile.summary.catalog, report.target.row);
    report.profile.summary.write_text(out, screen)?;
    let site = catalog.site(row.site);
    let place = location(site).map(|place| format!(" at {place}")).unwrap_or_default();
    screen.heading(out, format_args!("{}{place}", Printable(&site.name)))?;
    if let Some(reason) = report.target.reason {
        screen.paragraph(out, 0, &format!("Chosen because {reason}."))?;
    }
    let [p50, p99, p999] = [500, 990, 999].map(|rank| Lasting(row.durations.permille(rank).unwrap_or_default()));
    let (calls, max) = (plural(row.durations.count(), "call"), Lasting(row.durations.max().unwrap_or_default()));
    screen.paragraph(out, 0, &format!("{calls}: p50 {p50}, p99 {p99}, p99.9 {p999}, max {max}"))?;
    writeln!(out)?;
    write_histogram(&report.histogram, screen, out)?;
    let typical = call_text(catalog, row.site, report.typical.fields.as_fields());
    writeln!(out)?;
    match report.findings.iter().any(|finding| finding.alone) {
        true => writeln!(out, "There is no other call to compare it with.")?,
        false => screen.paragraph(
            out,
            0,
            &format!("A typical call took {}: {typical}", Lasting(report.typical.duration())),
        )?,
    }
    if report.target.trigger.is_some() && !report.findings.iter().any(|finding| finding.call.triggered) {
        let note = "The call that triggered the dump is not in this part of the trace.";
        screen.paragraph(out, 0, note)?;
    }
    for (number, finding) in (1..).zip(&report.findings) {
        let call = &finding.call;
        let (took, thread, since) =
            (Lasting(call.duration()), thread_text(catalog, call.thread), Timestamp(call.since));
        let trigger = if call.triggered { ", which triggered the dump" } else { "" };
        screen.heading(out, format_args!("{number}. {took} on {thread} at {since}s{trigger}"))?;
        screen.paragraph(out, 3, &call_text(catalog, call.site, call.fields.as_fields()))?;
        screen.hanging(out, "   Cause: ", &finding.verdict(catalog))?;
        write_parts(catalog, finding, screen, out)?;
        write_meanwhile(catalog, finding, screen, out)?;
        writeln!(out, "\n   {}", report.open_command(call))?;
    }
    Ok(())
}

fn write_histogram(buckets: &[Bucket], screen: Screen, out: &mut dyn Write) -> io::Result<()> {
    let most = buckets.iter().map(|bucket| bucket.count).max().unwrap_or(1);
    let count_width = Count(most).to_string().len();
    let longest = screen.width.min(72).saturating_sub(count_width + 14);
    buckets.chunk_by(|a, b| a.count == 0 && b.count == 0).try_for_each(|run| {
        let bucket = &run[0];
        let length = (bucket.count as f64 / most as f64 * longest as f64) as usize;
        // The rare calls are the point, so they always get a mark.
        let bar = if length == 0 && bucket.count > 0 { "▏".to_owned() } else { "█".repeat(length) };
        let line = format!("  ≥ {:>6}  {:>count_width$}  {bar}", Lasting(bucket.from), Count(bucket.count));
        writeln!(out, "{}", line.trim_end())
    })
}

fn write_parts(catalog: &Catalog, finding: &Finding, screen: Screen, out: &mut dyn Write) -> io::Result<()> {
    let mut table = Table::new(3, &["self time in", "this call", "typical", "extra"]);
    let time = |nanos: u64| if nanos == 0 { "-".to_owned() } else { Lasting(Nanos(nanos)).to_string() };
    let mut add = |label: String, this: u64, typical: u64| {
        let sign = if this == typical {
            ""
        } else if this > typical {
            "+"
        } else {
            "-"
        };
        table.push(vec![label, time(this), time(typical), format!("{sign}{}", time(this.abs_diff(typical)))]);
    };
    let (shown, rest) = finding.parts.split_at(finding.parts.len().min(SHOWN_PARTS));
    for part in shown {
        let label = match part.doing {
            Doing::Running(site) => Printable(&catalog.site(site).name).to_string(),
            Doing::Waiting(site) => format!("{} (waiting)", Printable(&catalog.site(site).name)),
            Doing::Lost => "(lost records)".to_owned(),
        };
        add(label, part.this.time, part.typical.time);
    }
    if !rest.is_empty() {
        let (this, typical) = (rest.iter().map(|part| part.this.time), rest.iter().map(|part| part.typical.time));
        add(format!("({})", plural(rest.len() as u64, "other")), this.sum(), typical.sum());
    }
    writeln!(out)?;
    table.write(out, screen)
}

fn write_meanwhile(catalog: &Catalog, finding: &Finding, screen: Screen, out: &mut dyn Write) -> io::Result<()> {
    if !finding.meanwhile.is_empty() {
        writeln!(out, "\n   Meanwhile")?;
    }
    for other in finding.meanwhile.iter().take(SHOWN_THREADS) {
        let call = call_text(catalog, other.site, other.fields.as_fields());
        let line = format!("{} in {call}", thread_text(catalog, other.thread));
        screen.hanging(out, &format!("   {:>7}  ", Lasting(other.shared)), &line)?;
    }
    match finding.meanwhile.len().saturating_sub(SHOWN_THREADS) {
        0 => Ok(()),
        more => writeln!(out, "{:12}and {}", "", plural(more as u64, "more thread")),
    }
}
