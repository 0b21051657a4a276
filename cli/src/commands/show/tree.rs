//! Records as an indented call tree for each thread.

use std::fmt::{Display, Write as _};
use std::io;

use aftertrace_core::trace::{
    Batch, Catalog, Kind, Level, LossCause, Nanos, Origin, Outcome, Printable, Record, SpanId, Start, ThreadId,
};

use crate::analysis::call_tree::{CallTree, Elapsed, TreeEntry};
use crate::input::summary::Loss;
use crate::print::{Count, DurationText, Printer, Screen, TextStyle, Timestamp, call_text, plural, thread_text};

/// Lines are buffered for each thread up to this total size, so a long trace is printed in slices of time.
const HELD_BYTES: usize = 8 << 20;
const DEEPEST_INDENT: usize = 24;
/// Gaps with fewer lines between them share a line. The long history has a gap after nearly every record.
const LINES_BETWEEN_GAPS: usize = 50;

/// Prints batches as they come. To follow a live trace, call [`flush`](Self::flush) after each.
pub struct TreePrinter {
    screen: Screen,
    /// Whether the threads take turns, so that one request reads from top to bottom.
    interleaves: bool,
    /// Whether a thread that has only gaps to show is left out, since the header counts them.
    omits_bare_gaps: bool,
    tree: CallTree,
    threads: Vec<ThreadLines>,
    /// The size of all text that is held back.
    held: usize,
    /// The thread whose heading was printed last.
    headed: Option<ThreadId>,
}

#[derive(Default)]
struct ThreadLines {
    /// Runs of lines that are printed together, each with the time of its first line.
    runs: Vec<(Nanos, String)>,
    /// The line of a frame that just opened. If the thread's next record closes the frame, one line shows both.
    opening: Option<TreeLine>,
    gaps: Option<NearGaps>,
    /// Whether the thread has had a line other than for a gap.
    has_records: bool,
}

/// Gaps that share one line, which stands where the first of them is.
struct NearGaps {
    /// The index of the run, and the offset in it.
    place: (usize, usize),
    line: TreeLine,
    cause: LossCause,
    loss: Loss,
    last: Nanos,
    lines_since_last: usize,
}

struct TreeLine {
    time: Nanos,
    depth: usize,
    /// Whether the line is outside all frames, and closes none.
    is_outermost: bool,
    took: String,
    text: String,
}

impl ThreadLines {
    /// The index of the run that takes `line`, and that run's length.
    fn place_for(&mut self, line: &TreeLine, interleaves: bool) -> (usize, usize) {
        if self.runs.is_empty() || interleaves && line.is_outermost {
            self.runs.push((line.time, String::new()));
        }
        let run = self.runs.len() - 1;
        (run, self.runs[run].1.len())
    }
}

impl TreeLine {
    fn write(&self, screen: Screen, suffix: &str, text: &mut String) {
        let indent = 2 * self.depth.min(DEEPEST_INDENT);
        let time = screen.paint(TextStyle::Faint, format_args!("{:>11}", Timestamp(self.time)));
        let depth = if self.depth > DEEPEST_INDENT { format!("[{}] ", self.depth) } else { String::new() };
        // Writing to a `String` cannot fail.
        let _ = writeln!(text, "{time} {:>7}  {:indent$}{depth}{}{suffix}", self.took, "", self.text);
    }
}

impl TreePrinter {
    pub fn new(screen: Screen, looks_up: bool, follows: bool) -> TreePrinter {
        let (tree, threads, held, headed) = Default::default();
        TreePrinter {
            screen,
            interleaves: looks_up,
            omits_bare_gaps: looks_up && !follows,
            tree,
            threads,
            held,
            headed,
        }
    }

    pub fn write(&mut self, catalog: &Catalog, batch: &Batch, out: &mut Printer<'_>) -> io::Result<()> {
        batch.iter().for_each(|record| self.push(catalog, record));
        if self.held >= HELD_BYTES { self.flush(catalog, out) } else { Ok(()) }
    }

    /// Prints every line that is held.
    pub fn flush(&mut self, catalog: &Catalog, out: &mut Printer<'_>) -> io::Result<()> {
        let mut runs = Vec::new();
        for thread in (0..self.threads.len() as u32).map(ThreadId) {
            self.release_opening(thread);
            self.release_gaps(thread);
            let lines = &mut self.threads[thread.index()];
            let is_shown = lines.has_records || !self.omits_bare_gaps;
            runs.extend(std::mem::take(&mut lines.runs).into_iter().filter(|_| is_shown).map(|run| (thread, run)));
        }
        if self.interleaves {
            runs.sort_by_key(|&(_, (time, _))| time);
        }
        for (thread, (_, text)) in runs {
            if self.headed.replace(thread) != Some(thread) {
                let tid = catalog.thread(thread).tid;
                out.heading(format_args!("{}, tid {tid}", thread_text(catalog, thread)))?;
            }
            out.stream.write_all(text.as_bytes())?;
        }
        self.held = 0;
        Ok(())
    }

    fn push(&mut self, catalog: &Catalog, record: Record<'_>) {
        let TreeEntry { record, depth, elapsed } = self.tree.push(catalog, record);
        let (time, thread, name) = (record.time, record.thread, name(catalog, record));
        let went_on = matches!(elapsed, Some(Elapsed::AtLeast(_)));
        let took = elapsed.map_or(String::new(), |elapsed| match elapsed {
            Elapsed::Exactly(duration) => DurationText(duration).to_string(),
            Elapsed::AtLeast(duration) => format!(">{}", DurationText(duration)),
            Elapsed::AtMost(duration) => format!("<{}", DurationText(duration)),
            Elapsed::Unknown => "?".to_owned(),
        });
        let values = || field_text(catalog, record).map_or(String::new(), |values| format!("({values})"));
        let (kind, mut opens_frame) = (record.kind.name(), false);
        let text = match record.kind {
            Kind::Enter { start, .. } => {
                opens_frame = true;
                name + &values() + start_mark(start)
            }
            Kind::Resume { start, .. } => {
                opens_frame = true;
                format!("resume {name}{}{}", values(), start_mark(start))
            }
            Kind::Exit { outcome, above, .. } | Kind::Suspend { outcome, above, .. } => {
                let result = self.result(catalog, record, outcome, went_on);
                if let Some(opening) = thread.entry(&mut self.threads).opening.take_if(|_| above == 0) {
                    return self.hold(thread, &TreeLine { took, ..opening }, &result);
                }
                format!("}} {name}{result}")
            }
            Kind::Begin { parent, start, .. } => {
                format!("begin {name}{}{}{}", values(), parent_text(parent), start_mark(start))
            }
            Kind::End { outcome, .. } => format!("end {name}{}", self.result(catalog, record, outcome, went_on)),
            Kind::Update { .. } => format!("update {name}{}", values()),
            Kind::Wake { .. } => format!("wake {name}"),
            Kind::Follows { cause, .. } => format!("{name} follows #{}", cause.get()),
            Kind::Event { site, parent } => {
                let (level, call) = (catalog.site(site).level, call_text(catalog, site, record.fields));
                let style = if level <= Level::Warn { TextStyle::Alarm } else { TextStyle::Faint };
                // With no frame around it, as after a cut, nothing else shows which span the event belongs to.
                let parent = parent_text(parent.filter(|_| depth == 0));
                format!("{} {call}{parent}", self.screen.paint(style, format_args!("[{}]", level.name())))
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
                let (count, mark) = (Count(region.count), start_mark(region.start));
                format!("{verb} {count} × {name}{} at {:#x}{mark}", values(), region.address)
            }
            Kind::Release { address, origin: Origin::Heap } => format!("free {address:#x}"),
            Kind::Release { address, .. } => format!("release {address:#x}"),
            Kind::Lost { count, cause } => {
                let line = TreeLine { time, depth, is_outermost: depth == 0, took, text: String::new() };
                return self.add_gap(thread, line, count, cause);
            }
            Kind::Cpu { .. } => return,
            Kind::Reserved(never) => never.unreachable(),
        };
        self.release_opening(thread);
        let is_outermost = depth == 0 && !matches!(record.kind, Kind::Exit { .. } | Kind::Suspend { .. });
        let line = TreeLine { time, depth, is_outermost, took, text };
        if opens_frame { thread.entry(&mut self.threads).opening = Some(line) } else { self.hold(thread, &line, "") }
    }

    fn release_opening(&mut self, thread: ThreadId) {
        if let Some(opening) = thread.entry(&mut self.threads).opening.take() {
            self.hold(thread, &opening, " {");
        }
    }

    fn add_gap(&mut self, thread: ThreadId, line: TreeLine, count: u64, cause: LossCause) {
        self.release_opening(thread);
        let earlier = thread.entry(&mut self.threads).gaps.as_mut();
        if let Some(gaps) = earlier.filter(|gaps| gaps.cause == cause && gaps.lines_since_last < LINES_BETWEEN_GAPS) {
            gaps.loss.add(Loss::of_gap(count));
            (gaps.last, gaps.lines_since_last) = (line.time, 0);
            return;
        }
        self.release_gaps(thread);
        let lines = thread.entry(&mut self.threads);
        let (place, last, loss) = (lines.place_for(&line, self.interleaves), line.time, Loss::of_gap(count));
        lines.gaps = Some(NearGaps { place, line, cause, loss, last, lines_since_last: 0 });
    }

    fn release_gaps(&mut self, thread: ThreadId) {
        let Some(NearGaps { place, line, cause, loss, last, .. }) = thread.entry(&mut self.threads).gaps.take() else {
            return;
        };
        let extent = if loss.gaps > 1 { format!(", the last at {}", Timestamp(last)) } else { String::new() };
        let mut text = String::new();
        line.write(self.screen, &self.screen.paint(TextStyle::Alarm, loss.sentence(cause) + &extent), &mut text);
        thread.entry(&mut self.threads).runs[place.0].1.insert_str(place.1, &text);
        self.held += text.len();
    }

    fn hold(&mut self, thread: ThreadId, line: &TreeLine, suffix: &str) {
        let lines = thread.entry(&mut self.threads);
        let (run, before) = lines.place_for(line, self.interleaves);
        line.write(self.screen, suffix, &mut lines.runs[run].1);
        lines.has_records = true;
        lines.gaps.iter_mut().for_each(|gaps| gaps.lines_since_last += 1);
        self.held += lines.runs[run].1.len() - before;
    }

    fn result(&self, catalog: &Catalog, record: Record<'_>, outcome: Outcome, went_on: bool) -> String {
        let values = field_text(catalog, record).map_or(String::new(), |values| format!(" -> {values}"));
        match outcome {
            Outcome::Returned => values,
            Outcome::Unknown if went_on => values + " [ended later]",
            Outcome::Unknown => values + " [ended earlier]",
            Outcome::Unwound => values + &self.screen.paint(TextStyle::Alarm, " [unwound]"),
            other => format!("{values} [{}]", other.name()),
        }
    }
}

/// The name of the record's site, followed by the number of its span if it has one.
fn name(catalog: &Catalog, record: Record<'_>) -> String {
    let name = Printable(record.kind.site().map_or("", |site| &catalog.site(site).name));
    record.kind.span().map_or_else(|| name.to_string(), |span| format!("{name}#{}", span.get()))
}

fn field_text(catalog: &Catalog, record: Record<'_>) -> Option<impl Display> {
    record.kind.site().filter(|_| !record.fields.is_empty()).map(|site| record.fields.display(catalog, site))
}

fn parent_text(parent: Option<SpanId>) -> String {
    parent.map(|parent| format!(" in #{}", parent.get())).unwrap_or_default()
}

fn start_mark(start: Start) -> &'static str {
    match start {
        Start::Restored => " [restored]",
        Start::Kept => " [kept]",
        Start::Unknown => " [began earlier]",
        _ => "",
    }
}
