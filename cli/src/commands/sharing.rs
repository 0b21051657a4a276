//! `sharing`: the cache lines that threads take from each other.

use std::io;

use aftertrace_core::trace::Printable;
use anyhow::{Result, ensure};

use super::header::{write_header, write_json_report};
use super::memory::{NO_ACCESSES, write_not_shown};
use crate::analysis::memory::parts::FieldMap;
use crate::analysis::memory::sharing::{ContendedLine, Contention, Sharing, analyse};
use crate::input::locate::SourceArgs;
use crate::print::{Count, Printer, TextTable, plural, thread_label};

const USES_SHOWN: usize = 8;

#[derive(Clone, Debug, clap::Args)]
#[group(id = "sharing")]
pub struct Options {
    /// The size of a cache line: 16, 32, 64 or 128 [default: this machine's]
    #[arg(long, value_name = "BYTES", value_parser = line_size)]
    line: Option<u64>,
    /// Only lines that moved this often [default: 50, or annotated lines that two threads used 1,000 times each]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    min_transfers: Option<u64>,
    /// Only the first N lines [default: 10, or all in JSON]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// Exit with 1 if there is false sharing, or if the trace has no accesses to judge by
    #[arg(long)]
    fail: bool,
}

fn line_size(text: &str) -> Result<u64, &'static str> {
    text.trim().parse().ok().filter(|size| [16, 32, 64, 128].contains(size)).ok_or("expected 16, 32, 64 or 128")
}

pub fn report(source: &SourceArgs, options: &Options, out: &mut Printer<'_>) -> Result<()> {
    let parts = FieldMap::new(source.whole_if_selecting()?)?;
    let top = options.top.unwrap_or(if out.wants_json { usize::MAX } else { 10 });
    let (summary, result) = analyse(parts, &source.open()?, options.line, options.min_transfers, top)?;
    let written = match out.wants_json {
        true => write_json_report("sharing", &summary, &result, out),
        false => write_header(&summary, out).and_then(|()| write_text(&result, out)),
    };
    // `--fail` is checked before the result of writing, since a closed pipe counts as success.
    ensure!(!options.fail || result.false_lines == 0, "false sharing on {}", plural(result.false_lines, "cache line"));
    ensure!(!options.fail || result.accesses > 0, "the trace has no memory accesses to check");
    Ok(written?)
}

fn write_text(result: &Contention, out: &mut Printer<'_>) -> io::Result<()> {
    let contended = (result.false_lines + result.true_lines) as usize;
    if contended == 0 {
        writeln!(out)?;
        let none = format!("No cache line of {} bytes is contended.", result.line);
        return out.paragraph(0, if result.accesses == 0 { NO_ACCESSES } else { &none });
    }
    result.lines.iter().try_for_each(|line| write_line(line, out))?;
    write_not_shown(out, contended, result.lines.len(), "line")?;
    if result.false_lines > 0 {
        let align = format!("#[repr(align({}))]", result.line);
        writeln!(out)?;
        out.paragraph(0, &format!("To end false sharing, give each thread's fields a line: `{align}`."))?;
    }
    Ok(())
}

fn write_line(line: &ContendedLine, out: &mut Printer<'_>) -> io::Result<()> {
    let kind = if line.sharing == Sharing::False { "False" } else { "True" };
    out.heading(format_args!("{kind} sharing of the line at {:#x}", line.address))?;
    let (other, same) = (line.false_transfers, line.true_transfers);
    let moves = plural(other + same, "time");
    let mut text = format!("It moved {moves}: {} for other bytes, {} for the same.", Count(other), Count(same));
    if line.seldom_moved {
        text += " The threads seldom ran at once; when they do, it moves far more often.";
    }
    out.paragraph(2, &text)?;
    let mut table = TextTable::new(2, &["field", "bytes", "thread", "reads", "writes", "last in"]).with_notes();
    for it in line.uses.iter().take(USES_SHOWN) {
        table.push(vec![
            Printable(&it.field).to_string(),
            format!("{}..{}", it.bytes[0], it.bytes[1]),
            thread_label(it.thread, &it.thread_name),
            Count(it.reads).to_string(),
            Count(it.writes).to_string(),
            Printable(it.label.as_deref().unwrap_or_default()).to_string(),
        ]);
    }
    table.write(out)?;
    write_not_shown(out, line.uses.len(), USES_SHOWN, "use")
}
