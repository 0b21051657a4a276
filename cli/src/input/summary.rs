//! What every report begins with: the program, the file, the time covered and what was lost.

use std::collections::BTreeMap;
use std::io::{self, Write};

use aftertrace_core::trace::{Batch, Catalog, Kind, LossCause, Nanos, Printable, Region, Start, ThreadId};

use crate::print::json::Object;
use crate::print::{Count, Lasting, Screen, Style, Timestamp, plural};

/// What is known of a source after a pass.
pub struct Summary {
    pub file: String,
    pub is_cut: bool,
    pub catalog: Catalog,
    pub tally: Tally,
}

/// What the records add up to.
#[derive(Default)]
pub struct Tally {
    /// How many there are, not counting notes of loss and of processors.
    pub records: u64,
    /// The first one's time. Restored records do not count: they may be hours older than the rest.
    first: Option<Nanos>,
    last: Nanos,
    pub losses: BTreeMap<(ThreadId, LossCause), Loss>,
}

#[derive(Clone, Copy, Default)]
pub struct Loss {
    pub records: u64,
    /// Gaps whose size nobody knows.
    pub uncounted: u64,
}

impl Loss {
    fn add(&mut self, other: Loss) {
        self.records = self.records.saturating_add(other.records);
        self.uncounted += other.uncounted;
    }

    pub fn text(self) -> String {
        let gaps = format!("{} of unknown size", plural(self.uncounted, "gap"));
        match (self.records, self.uncounted) {
            (0, 0) => "none".to_owned(),
            (records, 0) => Count(records).to_string(),
            (0, _) => gaps,
            (records, _) => format!("{} and {gaps}", Count(records)),
        }
    }
}

impl Tally {
    pub fn add(&mut self, batch: &Batch) {
        let mut notes = 0;
        for record in batch.iter() {
            if self.first.is_some()
                && matches!(record.kind, Kind::Enter { .. } | Kind::Exit { .. } | Kind::Read(_) | Kind::Write(_))
            {
                continue;
            }
            match record.kind {
                Kind::Lost { count, cause } => {
                    let loss = Loss { records: count, uncounted: (count == 0).into() };
                    self.losses.entry((record.thread, cause)).or_default().add(loss);
                    notes += 1;
                }
                Kind::Cpu { .. } => notes += 1,
                kind if self.first.is_none() && start_of(kind) != Some(Start::Restored) => {
                    self.first = Some(record.time);
                }
                _ => {}
            }
        }
        self.records += batch.len() as u64 - notes;
        self.last = batch.last_time().unwrap_or(self.last);
    }

    /// The times of the first and the last record.
    pub fn covered(&self) -> (Nanos, Nanos) {
        (self.first.unwrap_or(self.last), self.last)
    }

    pub fn lost(&self) -> Loss {
        let mut total = Loss::default();
        self.losses.values().for_each(|&loss| total.add(loss));
        total
    }
}

/// How an opening record's time is known.
pub fn start_of(kind: Kind) -> Option<Start> {
    match kind {
        Kind::Enter { start, .. }
        | Kind::Begin { start, .. }
        | Kind::Resume { start, .. }
        | Kind::Annotate(Region { start, .. }) => Some(start),
        _ => None,
    }
}

impl Summary {
    /// Why there are no records, if there are none.
    pub fn why_empty(&self) -> Option<String> {
        let process = &self.catalog.process;
        let lost = !self.tally.losses.is_empty() || self.catalog.damage_count() > 0;
        (self.tally.records == 0).then(|| match process.filtered_sites {
            _ if self.is_cut => "the cuts leave no records; widen or drop them".to_owned(),
            _ if lost => "whatever was recorded is lost".to_owned(),
            0 => "nothing was traced: no #[traced] function, scope, span or event ran while recording".to_owned(),
            sites => format!(
                "everything was filtered out: the filter `{}` turned away {}; set AFTERTRACE_FILTER to let more in",
                Printable(&process.filter),
                plural(sites, "site"),
            ),
        })
    }

    /// The program and its pid, as far as they are known.
    pub fn process(&self) -> String {
        let process = &self.catalog.process;
        let program = if process.program.is_empty() { "unnamed program" } else { &process.program };
        let pid = if process.pid == 0 { String::new() } else { format!(" (pid {})", process.pid) };
        format!("{}{pid}", Printable(program))
    }

    pub fn write_text(&self, out: &mut dyn Write, screen: Screen) -> io::Result<()> {
        writeln!(out, "{} in {}", screen.paint(Style::Strong, self.process()), Printable(&self.file))?;
        let (from, to) = self.tally.covered();
        let mut line = plural(self.tally.records, "record");
        if self.tally.records > 0 {
            line += &format!(" over {} ({}s to {}s)", Lasting(to.since(from)), Timestamp(from), Timestamp(to));
        }
        line += &format!("{}; lost: {}", if self.is_cut { ", cut" } else { "" }, self.tally.lost().text());
        if self.catalog.damage_count() > 0 {
            line += &format!("; the file is damaged in {}", plural(self.catalog.damage_count(), "place"));
        }
        screen.paragraph(out, 0, &line)?;
        match self.why_empty() {
            Some(reason) => screen.paragraph(out, 0, &format!("The trace is empty, because {reason}.")),
            None => Ok(()),
        }
    }

    pub fn json(&self) -> Object {
        let (process, (from, to), lost) = (&self.catalog.process, self.tally.covered(), self.tally.lost());
        let losses = self.tally.losses.iter().map(|(&(thread, cause), loss)| {
            let object = Object::new().thread(&self.catalog, thread).text("cause", cause.name());
            object.raw("count", loss.records).raw("uncounted_gaps", loss.uncounted)
        });
        let damage = self.catalog.damage().iter();
        let threads = self.catalog.threads();
        Object::new()
            .text("kind", "trace")
            .text("program", &process.program)
            .raw("pid", process.pid)
            .text("file", &self.file)
            .raw("started_unix_ns", process.started_unix_ns)
            .raw("from_ns", from.0)
            .raw("to_ns", to.0)
            .raw("records", self.tally.records)
            .raw("cut", self.is_cut)
            .raw("lost", lost.records)
            .list("losses", losses)
            .raw("damaged", self.catalog.damage_count())
            .list("damage", damage.map(|at| Object::new().raw("offset", at.offset).text("problem", &at.problem)))
            .raw("untracked", self.catalog.untracked)
            .text("cause", self.catalog.ending.cause.name())
            .list("threads", threads.map(|(id, it)| Object::new().thread(&self.catalog, id).text("name", &it.name)))
            .maybe_text("empty", self.why_empty().as_deref())
    }

    /// The object that a report's own fields are added to.
    pub fn report(&self, kind: &str) -> Object {
        Object::new().text("kind", kind).raw("trace", self.json())
    }
}
