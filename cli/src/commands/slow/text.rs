//! `slow` as text.

use std::io;

use aftertrace_core::trace::{Catalog, Nanos, Printable};

use super::explanation::{explain, open_command};
use crate::analysis::slow::SlowCalls;
use crate::analysis::slow::breakdown::Activity;
use crate::analysis::slow::diagnosis::{Diagnosis, OnThread};
use crate::analysis::slow::selection::{Bucket, WholeCall};
use crate::commands::findings::write_findings;
use crate::commands::header::write_header;
use crate::commands::native_stack::{missing_notes, shown_frames, wait_text, write_frame};
use crate::print::{Count, DurationText, Printer, TextTable, Timestamp, call_text, location, plural, thread_text};

const SHOWN_PARTS: usize = 6;
const SHOWN_FRAMES: usize = 5;
const SHOWN_THREADS: usize = 5;

pub fn write(result: &SlowCalls, source: &str, out: &mut Printer<'_>) -> io::Result<()> {
    let (catalog, row) = (&result.summary.labelled, &result.target.row);
    write_header(&result.summary, out)?;
    write_findings(&result.findings, true, out)?;
    let site = result.summary.catalog.site(row.site);
    let place = location(site).map(|place| format!(" at {place}")).unwrap_or_default();
    out.heading(format_args!("{}{place}", Printable(&site.name)))?;
    if let Some(reason) = result.target.reason {
        out.paragraph(0, &format!("Chosen because {reason}."))?;
    }
    if let Some(max) = row.durations.max().map(DurationText) {
        let [p50, p99, p999] =
            [500, 990, 999].map(|rank| DurationText(row.durations.permille(rank).unwrap_or_default()));
        out.paragraph(
            0,
            &format!("{}: p50 {p50}, p99 {p99}, p99.9 {p999}, max {max}", plural(row.durations.count(), "call")),
        )?;
    }
    if let Some(max) = row.outlasting.max().map(DurationText) {
        let calls = plural(row.outlasting.count(), if row.durations.count() == 0 { "call" } else { "more call" });
        out.paragraph(0, &format!("{calls} from before the complete part of the trace: max {max}"))?;
    }
    writeln!(out)?;
    write_histogram(&result.histogram, out)?;
    let typical = call_text(catalog, row.site, result.typical.fields.as_fields());
    writeln!(out)?;
    match result.diagnoses.iter().any(|diagnosis| diagnosis.alone) {
        true => writeln!(out, "There is no other call to compare it with.")?,
        false => {
            out.paragraph(0, &format!("A typical call took {}: {typical}", DurationText(result.typical.duration())))?
        }
    }
    if result.target.trigger.is_some() && !result.diagnoses.iter().any(|diagnosis| diagnosis.call.triggered) {
        let note = "The call that triggered the dump is not in this part of the trace.";
        out.paragraph(0, note)?;
    }
    for (number, diagnosis) in (1..).zip(&result.diagnoses) {
        let call = &diagnosis.call;
        let (took, thread, since) =
            (DurationText(call.duration()), thread_text(catalog, call.thread), Timestamp(call.since));
        let trigger = if call.triggered { ", which triggered the dump" } else { "" };
        out.heading(format_args!("{number}. {took} on {thread} at {since}s{trigger}"))?;
        out.paragraph(3, &call_text(catalog, call.site, call.fields.as_fields()))?;
        out.hanging("   Cause: ", &explain(catalog, diagnosis))?;
        for (index, link) in diagnosis.chain.links.iter().enumerate() {
            out.hanging(if index == 0 { "   Chain: " } else { "          " }, link)?;
        }
        diagnosis.on_thread.iter().try_for_each(|on_thread| write_on_thread(catalog, call, on_thread, out))?;
        write_parts(catalog, diagnosis, out)?;
        write_meanwhile(catalog, diagnosis, out)?;
        writeln!(out, "\n   {}", open_command(source, call))?;
    }
    let notes = missing_notes(&catalog.observations, &result.symbol_problems);
    if !notes.is_empty() {
        out.heading("Missing")?;
    }
    notes.iter().try_for_each(|note| out.paragraph(2, note))
}

fn write_on_thread(catalog: &Catalog, call: &WholeCall, on_thread: &OnThread, out: &mut Printer<'_>) -> io::Result<()> {
    let OnThread { thread, time, wait } = on_thread;
    let states = [("running", time.running), ("waiting for a processor", time.runnable), ("blocked", time.blocked)];
    let unknown = time.running.max_ns - time.running.min_ns;
    let parts = states.map(|(state, bounds)| (state, bounds.min_ns)).into_iter().chain([("not known", unknown)]);
    let notable = parts.filter(|&(_, nanos)| nanos >= time.duration_ns / 100);
    let mut text =
        notable.map(|(state, nanos)| format!("{} {state}", DurationText(Nanos(nanos)))).collect::<Vec<_>>().join(", ");
    if call.span.is_some() && time.duration_ns < call.duration().0 - call.duration().0 / 20 {
        text += &format!(", in its longest poll, on {}", thread_text(catalog, *thread));
    }
    out.hanging("   Thread: ", &format!("{text}."))?;
    let Some(wait) = wait else { return Ok(()) };
    out.paragraph(11, &format!("It was {}:", wait_text(wait)))?;
    let shown = wait.frames.iter().zip(shown_frames(wait)).filter(|&(_, is_shown)| is_shown);
    shown.take(SHOWN_FRAMES).try_for_each(|(frame, _)| write_frame(frame, 13, out))
}

fn write_histogram(buckets: &[Bucket], out: &mut Printer<'_>) -> io::Result<()> {
    let most = buckets.iter().map(|bucket| bucket.count).max().unwrap_or(1);
    let count_width = Count(most).to_string().len();
    let longest = out.screen.width.min(72).saturating_sub(count_width + 14);
    buckets.chunk_by(|a, b| a.count == 0 && b.count == 0).try_for_each(|run| {
        let bucket = &run[0];
        let length = (bucket.count as f64 / most as f64 * longest as f64) as usize;
        // Rare slow calls matter most, so a bucket that is not empty always gets a mark.
        let bar = if length == 0 && bucket.count > 0 { "▏".to_owned() } else { "█".repeat(length) };
        let line =
            format!("  ≥ {:>6}  {:>count_width$}  {bar}", DurationText(Nanos(bucket.from_ns)), Count(bucket.count));
        writeln!(out, "{}", line.trim_end())
    })
}

fn write_parts(catalog: &Catalog, diagnosis: &Diagnosis, out: &mut Printer<'_>) -> io::Result<()> {
    let mut table = TextTable::new(3, &["self time in", "this call", "typical", "extra"]);
    let time = |nanos: u64| if nanos == 0 { "-".to_owned() } else { DurationText(Nanos(nanos)).to_string() };
    let mut add = |label: String, this: u64, typical: u64| {
        let sign = if this > typical { "+" } else { "-" };
        let sign = if this == typical { "" } else { sign };
        table.push(vec![label, time(this), time(typical), format!("{sign}{}", time(this.abs_diff(typical)))]);
    };
    let (shown, rest) = diagnosis.parts.split_at(diagnosis.parts.len().min(SHOWN_PARTS));
    for part in shown {
        let label = match part.activity {
            Activity::Running(site) => Printable(&catalog.site(site).name).to_string(),
            Activity::Waiting(site) => format!("{} (waiting)", Printable(&catalog.site(site).name)),
            Activity::Inside(site) => format!("{} (polls lost)", Printable(&catalog.site(site).name)),
            Activity::Lost => "(lost records)".to_owned(),
        };
        add(label, part.this.time, part.typical.time);
    }
    if !rest.is_empty() {
        let (this, typical) = (rest.iter().map(|part| part.this.time), rest.iter().map(|part| part.typical.time));
        add(format!("({})", plural(rest.len() as u64, "other")), this.sum(), typical.sum());
    }
    writeln!(out)?;
    table.write(out)
}

fn write_meanwhile(catalog: &Catalog, diagnosis: &Diagnosis, out: &mut Printer<'_>) -> io::Result<()> {
    if !diagnosis.meanwhile.is_empty() {
        let caveat = if diagnosis.call.may_lack_records { ", in the records that remain" } else { "" };
        writeln!(out, "\n   Meanwhile{caveat}")?;
    }
    for other in diagnosis.meanwhile.iter().take(SHOWN_THREADS) {
        let call = call_text(catalog, other.site, other.fields.as_fields());
        let line = format!("{} in {call}", thread_text(catalog, other.thread));
        out.hanging(&format!("   {:>7}  ", DurationText(other.shared)), &line)?;
    }
    match diagnosis.meanwhile.len().saturating_sub(SHOWN_THREADS) {
        0 => Ok(()),
        more => writeln!(out, "{:12}and {}", "", plural(more as u64, "more thread")),
    }
}
