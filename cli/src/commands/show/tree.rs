//! Records as an indented call tree for each thread.

use std::fmt::Write as _;
use std::io::{self, Write};

use aftertrace_core::trace::{
    Batch, Catalog, Closed, Kind, Level, Nanos, Open, Origin, Outcome, Printable, Record, Start, ThreadId,
};

use crate::input::summary::start_of;
use crate::print::{Count, Lasting, Screen, Style, Timestamp, call_text, plural, thread_text};

/// Lines are held by thread up to this size, so a long trace is printed in slices of time.
const HELD_BYTES: usize = 8 << 20;
const DEEPEST_INDENT: usize = 24;

/// Prints batches as they come. To follow a live trace, call [`flush`](Self::flush) after each.
pub struct TreePrinter {
    screen: Screen,
    open: Open,
    threads: Vec<Lines>,
    held: usize,
    headed: Option<ThreadId>,
}

#[derive(Default)]
struct Lines {
    text: String,
    /// An opening line, held back in case the next record closes it and one line will do.
    opening: Option<Line>,
}

struct Line {
    time: Nanos,
    depth: usize,
    took: String,
    text: String,
}

impl TreePrinter {
    pub fn new(screen: Screen) -> TreePrinter {
        TreePrinter { screen, open: Open::new(), threads: Vec::new(), held: 0, headed: None }
    }

    pub fn write(&mut self, catalog: &Catalog, batch: &Batch, out: &mut dyn Write) -> io::Result<()> {
        batch.iter().for_each(|record| self.push(catalog, record));
        if self.held >= HELD_BYTES { self.flush(catalog, out) } else { Ok(()) }
    }

    /// Prints every line that is held.
    pub fn flush(&mut self, catalog: &Catalog, out: &mut dyn Write) -> io::Result<()> {
        for thread in (0..self.threads.len() as u32).map(ThreadId) {
            self.release_opening(thread);
            let text = std::mem::take(&mut self.threads[thread.index()].text);
            if !text.is_empty() && self.headed.replace(thread) != Some(thread) {
                let tid = catalog.thread(thread).tid;
                self.screen.heading(out, format_args!("{}, tid {tid}", thread_text(catalog, thread)))?;
            }
            out.write_all(text.as_bytes())?;
        }
        self.held = 0;
        Ok(())
    }

    fn push(&mut self, catalog: &Catalog, record: Record<'_>) {
        let (time, thread) = (record.time, record.thread);
        let depth = self.open.stack(thread).len();
        let took = match self.open.push(record) {
            Some(Closed::Frame(frame)) if !catalog.site(frame.site).untimed => took(frame.since, frame.start, record),
            Some(Closed::Span(span)) => took(span.since, span.start, record),
            _ => String::new(),
        };
        let line = match record.kind {
            Kind::Cpu { .. } => return,
            Kind::Exit { outcome, above, .. } | Kind::Suspend { outcome, above, .. } => {
                let result = self.result(catalog, record, outcome);
                match thread.entry(&mut self.threads).opening.take_if(|_| above == 0) {
                    Some(opening) => Line { took, text: opening.text + &result, ..opening },
                    None => {
                        let text = format!("}} {}{result}", name(catalog, record));
                        Line { time, depth: depth.saturating_sub(above as usize + 1), took, text }
                    }
                }
            }
            _ => Line { time, depth, took, text: self.describe(catalog, record) },
        };
        self.release_opening(thread);
        match record.kind {
            Kind::Enter { .. } | Kind::Resume { .. } => thread.entry(&mut self.threads).opening = Some(line),
            _ => self.hold(thread, &line, ""),
        }
    }

    fn release_opening(&mut self, thread: ThreadId) {
        if let Some(opening) = thread.entry(&mut self.threads).opening.take() {
            self.hold(thread, &opening, " {");
        }
    }

    fn hold(&mut self, thread: ThreadId, line: &Line, suffix: &str) {
        let text = &mut thread.entry(&mut self.threads).text;
        let (before, indent) = (text.len(), 2 * line.depth.min(DEEPEST_INDENT));
        let time = self.screen.paint(Style::Faint, format_args!("{:>11}", Timestamp(line.time)));
        let depth = if line.depth > DEEPEST_INDENT { format!("[{}] ", line.depth) } else { String::new() };
        // Writing to a `String` cannot fail.
        let _ = writeln!(text, "{time} {:>7}  {:indent$}{depth}{}{suffix}", line.took, "", line.text);
        self.held += text.len() - before;
    }

    fn describe(&self, catalog: &Catalog, record: Record<'_>) -> String {
        let values = match record.kind.site().filter(|_| !record.fields.is_empty()) {
            Some(site) => format!("({})", record.fields.display(catalog, site)),
            None => String::new(),
        };
        let (kind, name) = (record.kind.name(), name(catalog, record));
        let text = match record.kind {
            Kind::Enter { .. } => name + &values,
            Kind::Begin { parent: Some(parent), .. } => format!("begin {name}{values} in #{}", parent.get()),
            Kind::End { outcome, .. } => format!("end {name}{}", self.result(catalog, record, outcome)),
            Kind::Follows { cause, .. } => format!("{name} follows #{}", cause.get()),
            Kind::Event { site, .. } => {
                let (level, call) = (catalog.site(site).level, call_text(catalog, site, record.fields));
                let style = if level <= Level::Warn { Style::Alarm } else { Style::Faint };
                format!("{} {call}", self.screen.paint(style, format_args!("[{}]", level.name())))
            }
            Kind::Read(access) | Kind::Write(access) => format!(
                "{kind} {} at {:#x}{}{}",
                plural(access.size.into(), "byte"),
                access.address,
                if access.atomic { ", atomic" } else { "" },
                if access.unaligned { ", unaligned" } else { "" },
            ),
            Kind::Annotate(region) => {
                let verb = if region.origin == Origin::Heap { "allocate" } else { kind };
                format!("{verb} {} × {name}{values} at {:#x}", Count(region.count), region.address)
            }
            Kind::Release { address, origin: Origin::Heap } => format!("free {address:#x}"),
            Kind::Release { address, .. } => format!("release {address:#x}"),
            Kind::Lost { count, cause } => {
                let records = if count == 0 { "some records".to_owned() } else { plural(count, "record") };
                self.screen.paint(Style::Alarm, format_args!("lost {records} ({})", cause.name()))
            }
            _ => format!("{kind} {name}{values}"),
        };
        match start_of(record.kind) {
            Some(Start::Restored) => text + " [restored]",
            Some(Start::Unknown) => text + " [began earlier]",
            _ => text,
        }
    }

    fn result(&self, catalog: &Catalog, record: Record<'_>, outcome: Outcome) -> String {
        let values = match record.kind.site().filter(|_| !record.fields.is_empty()) {
            Some(site) => format!(" -> {}", record.fields.display(catalog, site)),
            None => String::new(),
        };
        match outcome {
            Outcome::Returned => values,
            Outcome::Unknown => values + " [ended earlier]",
            Outcome::Unwound => values + &self.screen.paint(Style::Alarm, " [unwound]"),
            other => format!("{values} [{}]", other.name()),
        }
    }
}

/// The record's site, with the number of its span.
fn name(catalog: &Catalog, record: Record<'_>) -> String {
    let name = Printable(record.kind.site().map_or("", |site| &catalog.site(site).name));
    record.kind.span().map_or_else(|| name.to_string(), |span| format!("{name}#{}", span.get()))
}

/// How long it took, or the bound on that where one end is unknown.
fn took(since: Nanos, start: Start, closing: Record<'_>) -> String {
    let (Kind::Exit { outcome, .. } | Kind::Suspend { outcome, .. } | Kind::End { outcome, .. }) = closing.kind else {
        return String::new();
    };
    let bound = match (start, outcome) {
        (Start::Unknown, Outcome::Unknown) => return "?".to_owned(),
        (_, Outcome::Unknown) => "<",
        (Start::Unknown, _) | (_, Outcome::Unfinished) => ">",
        _ => "",
    };
    format!("{bound}{}", Lasting(closing.time.since(since)))
}
