//! `why`: how a recording ended, and what was going on then.

mod ending;
mod json;
mod spans;
mod stacks;

use std::io::{self, Write};

use aftertrace_core::trace::{LossCause, Printable};
use anyhow::Result;

use crate::analysis::why::Moment;
use crate::input::source::Source;
use crate::input::summary::Summary;
use crate::print::{Lasting, Screen, call_text, plural, thread_text};

#[derive(Clone, Copy, Debug, clap::Args)]
#[group(id = "why")]
pub struct Options {
    /// How many of the last events to list
    #[arg(long, value_name = "N", default_value_t = Options::default().events)]
    pub events: usize,
    /// List every frame and span, with nothing folded or grouped
    #[arg(long)]
    pub all: bool,
}

impl Default for Options {
    fn default() -> Options {
        Options { events: 10, all: false }
    }
}

pub fn report(source: &Source<'_>, options: Options, json: bool, screen: Screen, out: &mut dyn Write) -> Result<()> {
    let (summary, moment) = Moment::read(source, options.events)?;
    let explanation = ending::explain(&summary.catalog, source.until);
    if json {
        return Ok(writeln!(out, "{}", json::report(&summary, &moment, &explanation))?);
    }
    summary.write_text(out, screen)?;
    writeln!(out)?;
    screen.paragraph(out, 0, &explanation)?;
    for line in summary.catalog.ending.message.lines() {
        screen.paragraph(out, 4, &Printable(line).to_string())?;
    }
    if summary.catalog.ending.suppressed > 0 {
        let others = plural(summary.catalog.ending.suppressed, "other trigger");
        screen.paragraph(out, 0, &format!("{others} or caught panics got no dump of their own."))?;
    }
    stacks::write(&summary.catalog, &moment, options.all, screen, out)?;
    spans::write(&summary.catalog, &moment, options.all, screen, out)?;
    write_events(&summary, &moment, screen, out)?;
    Ok(write_missing(&summary, screen, out)?)
}

fn write_events(summary: &Summary, moment: &Moment, screen: Screen, out: &mut dyn Write) -> io::Result<()> {
    let catalog = &summary.catalog;
    if !moment.events.is_empty() {
        screen.heading(out, "Last events, by how long before")?;
    }
    moment.events.iter().try_for_each(|event| {
        let (age, thread) = (Lasting(moment.time.since(event.time)), catalog.thread(event.thread).number);
        let (level, call) = (catalog.site(event.site).level, call_text(catalog, event.site, event.fields.as_fields()));
        screen.hanging(out, &format!("{age:>9}  thread {thread}  "), &format!("[{}] {call}", level.name()))
    })
}

fn write_missing(summary: &Summary, screen: Screen, out: &mut dyn Write) -> io::Result<()> {
    let catalog = &summary.catalog;
    if !summary.tally.losses.is_empty() {
        screen.heading(out, "Lost records")?;
    }
    for (&(thread, cause), loss) in &summary.tally.losses {
        let line = format!("{}: {}, {}", thread_text(catalog, thread), loss.text(), loss_reason(cause));
        screen.hanging(out, "  ", &line)?;
    }
    if catalog.damage_count() > 0 {
        screen.heading(out, "Damage")?;
    }
    for damage in catalog.damage() {
        screen.paragraph(out, 2, &format!("at byte {}: {}", damage.offset, Printable(&damage.problem)))?;
    }
    match catalog.damage_count() - catalog.damage().len() as u64 {
        0 => Ok(()),
        more => writeln!(out, "  and {}", plural(more, "more place")),
    }
}

fn loss_reason(cause: LossCause) -> &'static str {
    match cause {
        LossCause::Overwritten => "overwritten when the ring wrapped",
        LossCause::NoRoom => "for lack of room under AFTERTRACE_MEMORY",
        LossCause::Reentered => "made by a signal handler in the middle of another record",
        LossCause::ThreadEnded => "made as the thread was ending",
        LossCause::Crashing => "made while the crash was being saved",
        LossCause::Damaged => "in a damaged part of the file",
        _ => "for a reason that the trace does not give",
    }
}
