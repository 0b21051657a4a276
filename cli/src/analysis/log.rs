//! The events of a trace, each with the calls and spans around it. The result streams.

use std::iter::successors;

use aftertrace_core::trace::conventions::Convention;
use aftertrace_core::trace::{
    Catalog, Datum, Fields, Kind, Level, LossCause, Open, OpenSpan, Record, SiteId, SpanId, Text, ThreadId,
};

/// How many frames of the stack, and how many ancestors of its span, are looked at for one event. The limit also ends
/// the walk if a damaged file has a cycle of parents.
const FARTHEST: usize = 64;

pub enum LogEntry<'a> {
    Event(LogEvent<'a>),
    /// A gap in the middle of a thread's records, which may have held events.
    Lost {
        count: u64,
        cause: LossCause,
    },
}

pub struct LogEvent<'a> {
    pub site: SiteId,
    pub parent: Option<SpanId>,
    /// The text of the field `message`, with its slot.
    pub message: Option<(u16, Text<'a>)>,
    /// The outermost first.
    pub around: Vec<Enclosing<'a>>,
}

/// A call or span that an event is inside, with the values that it had at the time.
#[derive(Clone, Copy)]
pub struct Enclosing<'a> {
    pub site: SiteId,
    pub span: Option<SpanId>,
    pub fields: Fields<'a>,
}

pub struct EventLog {
    most_verbose: Level,
    open: Open,
    /// Whether each thread has had an event.
    has_logged: Vec<bool>,
}

impl EventLog {
    pub fn new(most_verbose: Level) -> EventLog {
        EventLog { most_verbose, open: Open::new(), has_logged: Vec::new() }
    }

    pub fn push<'a>(&'a mut self, catalog: &Catalog, record: Record<'a>) -> Option<LogEntry<'a>> {
        self.open.push(record);
        match record.kind {
            // A busy lock is released millions of times, and nobody has logged that.
            Kind::Event { site, .. } if Convention::of(catalog.site(site)) == Some(Convention::LockRelease) => None,
            Kind::Event { site: id, parent } if catalog.site(id).level <= self.most_verbose => {
                *record.thread.entry(&mut self.has_logged) = true;
                let message = record.fields.iter().find_map(|(slot, datum)| match datum {
                    Datum::Str(text) | Datum::Formatted(text) if catalog.site(id).field_name(slot) == "message" => {
                        Some((slot, text))
                    }
                    _ => None,
                });
                Some(LogEntry::Event(LogEvent {
                    site: id,
                    parent,
                    message,
                    around: self.around(record.thread, parent),
                }))
            }
            // Every ring that has wrapped begins with a loss, and the header speaks for those.
            Kind::Lost { count, cause } if *record.thread.entry(&mut self.has_logged) => {
                Some(LogEntry::Lost { count, cause })
            }
            _ => None,
        }
    }

    /// The event's span and its open ancestors, with the thread's calls in their places between them.
    fn around(&self, thread: ThreadId, parent: Option<SpanId>) -> Vec<Enclosing<'_>> {
        let open = |id: Option<SpanId>| self.open.span(id?);
        fn enclosing(span: &OpenSpan) -> Enclosing<'_> {
            Enclosing { site: span.site, span: Some(span.span), fields: span.fields.as_fields() }
        }
        let mut spans: Vec<_> = successors(open(parent), |span| open(span.parent)).take(FARTHEST).collect();
        let mut around = Vec::new();
        for frame in self.open.stack(thread).iter().rev().take(FARTHEST) {
            match (frame.span, spans.iter().position(|span| Some(span.span) == frame.span)) {
                (None, _) => around.push(Enclosing { site: frame.site, span: None, fields: frame.fields.as_fields() }),
                (Some(_), Some(at)) => around.extend(spans.drain(..=at).map(enclosing)),
                // The event is no part of this span, and so no part of the calls under it.
                (Some(_), None) => break,
            }
        }
        around.extend(spans.into_iter().map(enclosing));
        around.reverse();
        around
    }
}
