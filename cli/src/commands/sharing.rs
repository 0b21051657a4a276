//! `sharing`: the cache lines that threads take from each other.

use std::cmp::Reverse;
use std::io::{self, Write};
use std::ops::Range;

use aftertrace_core::trace::{Printable, ThreadId};
use anyhow::{Result, ensure};

use crate::analysis::memory::geometry::Geometry;
use crate::analysis::memory::parts::Parts;
use crate::analysis::memory::sharing::line::{Line, Mask, Sharing, Use};
use crate::analysis::memory::sharing::shared_lines::{Followed, follow};
use crate::analysis::memory::{NO_ACCESSES, function_name, write_not_shown};
use crate::input::locate::SourceArgs;
use crate::print::json::Object;
use crate::print::{Count, Screen, Table, plural, thread_text};

/// Starting and joining a few threads moves some lines, though less often than this.
const MIN_TRANSFERS: u64 = 50;
/// How often each of two threads must use a line's annotated fields, for it to count however seldom it moved.
const MIN_USES: u64 = 1000;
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

struct Finding<'a> {
    address: u64,
    sharing: Sharing,
    line: &'a Line,
    /// Whether it is here for its use, rather than for its transfers.
    seldom_moved: bool,
}

struct Outcome<'a> {
    followed: &'a Followed,
    names: &'a [String],
    line_size: u64,
    findings: Vec<Finding<'a>>,
}

pub fn report(source: &SourceArgs, options: &Options, json: bool, screen: Screen, out: &mut dyn Write) -> Result<()> {
    let of_machine = || Some(Geometry::of_this_machine()?.first()?.line.min(Mask::BITS.into()));
    let (line_size, mut parts) = (options.line.or_else(of_machine).unwrap_or(64), Parts::of(source)?);
    let followed = follow(&source.open()?, &mut parts, line_size)?;
    let mut findings = Vec::new();
    for (&address, line) in &followed.lines {
        let by_transfers = line.by_transfers(options.min_transfers.unwrap_or(MIN_TRANSFERS));
        let sharing = by_transfers.or_else(|| line.by_use(MIN_USES).filter(|_| options.min_transfers.is_none()));
        findings.extend(sharing.map(|sharing| Finding {
            address,
            sharing,
            line,
            seldom_moved: by_transfers.is_none(),
        }));
    }
    findings.sort_by_key(|finding| (finding.sharing, Reverse(finding.line.transfers()), finding.address));
    let outcome = Outcome { followed: &followed, names: parts.names(), line_size, findings };
    let written = if json {
        writeln!(out, "{}", outcome.json(options.top.unwrap_or(usize::MAX)))
    } else {
        outcome.write_text(options.top.unwrap_or(10), screen, out)
    };
    // The verdict comes first, so that a closed pipe does not turn it into success.
    let false_lines = outcome.count(Sharing::False);
    ensure!(!options.fail || false_lines == 0, "false sharing on {}", plural(false_lines, "cache line"));
    ensure!(!options.fail || followed.accesses > 0, "the trace has no memory accesses to check");
    Ok(written?)
}

impl Finding<'_> {
    /// The most frequent first.
    fn uses(&self) -> Vec<(ThreadId, &Use)> {
        let users = self.line.users.iter();
        let mut uses: Vec<_> = users.flat_map(|user| user.uses.iter().map(|it| (user.thread, it))).collect();
        uses.sort_by_key(|&(thread, it)| (Reverse(it.reads + it.writes), it.bytes.trailing_zeros(), thread));
        uses
    }
}

/// From the first byte to the end of the last.
fn span(bytes: Mask) -> Range<u32> {
    bytes.trailing_zeros()..Mask::BITS - bytes.leading_zeros()
}

impl Outcome<'_> {
    fn count(&self, sharing: Sharing) -> u64 {
        self.findings.iter().filter(|finding| finding.sharing == sharing).count() as u64
    }

    fn json(&self, top: usize) -> Object {
        let catalog = &self.followed.summary.catalog;
        let one_use = |(thread, it): (ThreadId, &Use)| {
            let object = Object::new().text("field", &self.names[it.part.index()]).thread(catalog, thread);
            (object.text("thread_name", &catalog.thread(thread).name))
                .maybe_text("function", it.function.map(|site| &*catalog.site(site).name))
                .list("bytes", [span(it.bytes).start, span(it.bytes).end])
                .raw("reads", it.reads)
                .raw("writes", it.writes)
        };
        let lines = self.findings.iter().take(top).map(|finding| {
            (Object::new().text("address", &format!("{:#x}", finding.address)))
                .text("sharing", if finding.sharing == Sharing::False { "false" } else { "true" })
                .raw("false_transfers", finding.line.false_transfers)
                .raw("true_transfers", finding.line.true_transfers)
                .list("uses", finding.uses().into_iter().map(one_use))
        });
        (self.followed.summary.report("sharing").raw("line", self.line_size).raw("accesses", self.followed.accesses))
            .raw("false_lines", self.count(Sharing::False))
            .raw("true_lines", self.count(Sharing::True))
            .list("lines", lines)
    }

    fn write_text(&self, top: usize, screen: Screen, out: &mut dyn Write) -> io::Result<()> {
        let Followed { summary, accesses, .. } = self.followed;
        summary.write_text(out, screen)?;
        if *accesses == 0 || self.findings.is_empty() {
            writeln!(out)?;
            let none = format!("No cache line of {} bytes is contended.", self.line_size);
            return screen.paragraph(out, 0, if *accesses == 0 { NO_ACCESSES } else { &none });
        }
        self.findings.iter().take(top).try_for_each(|finding| self.write_finding(finding, screen, out))?;
        write_not_shown(out, screen, self.findings.len(), top, "line")?;
        if self.count(Sharing::False) > 0 {
            let align = format!("#[repr(align({}))]", self.line_size);
            writeln!(out)?;
            screen.paragraph(out, 0, &format!("To end false sharing, give each thread's fields a line: `{align}`."))?;
        }
        Ok(())
    }

    fn write_finding(&self, finding: &Finding<'_>, screen: Screen, out: &mut dyn Write) -> io::Result<()> {
        let (catalog, line, uses) = (&self.followed.summary.catalog, finding.line, finding.uses());
        let kind = if finding.sharing == Sharing::False { "False" } else { "True" };
        screen.heading(out, format_args!("{kind} sharing of the line at {:#x}", finding.address))?;
        let (moves, other, same) = (plural(line.transfers(), "time"), line.false_transfers, line.true_transfers);
        let mut text = format!("It moved {moves}: {} for other bytes, {} for the same.", Count(other), Count(same));
        if finding.seldom_moved {
            text += " The threads seldom ran at once; when they do, it moves far more often.";
        }
        screen.paragraph(out, 2, &text)?;
        let mut table = Table::new(2, &["field", "bytes", "thread", "reads", "writes", "last in"]).with_notes();
        for &(thread, it) in uses.iter().take(USES_SHOWN) {
            table.push(vec![
                Printable(&self.names[it.part.index()]).to_string(),
                format!("{:?}", span(it.bytes)),
                thread_text(catalog, thread).replacen("thread ", "", 1),
                Count(it.reads).to_string(),
                Count(it.writes).to_string(),
                it.function.map(|_| Printable(function_name(catalog, it.function)).to_string()).unwrap_or_default(),
            ]);
        }
        table.write(out, screen)?;
        write_not_shown(out, screen, uses.len(), USES_SHOWN, "use")
    }
}
