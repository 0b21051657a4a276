//! The open table's entries, waiting for their place in time.

use std::collections::{HashMap, HashSet};

use super::records;
use crate::trace::{Fields, Kind, Origin, Region, SpanId};
use crate::wire::record::{First, flag};
use crate::wire::{ThreadNumber, Ticks, Word, word_at};

/// What an entry is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Span(SpanId),
    /// An annotation's address and type.
    Annotation(u64, u32),
}

impl Subject {
    pub(super) fn of(kind: Kind) -> Option<Subject> {
        if let Kind::Annotate(Region { address, site, origin: Origin::Annotation, .. }) = kind {
            return Some(Subject::Annotation(address, site.0));
        }
        kind.span().map(Subject::Span)
    }
}

/// The copy of a record that began something which is still open.
pub(super) struct Mirror {
    pub(super) thread: ThreadNumber,
    pub(super) ticks: Ticks,
    /// Marked as restored, and not as paired.
    pub(super) record: Vec<Word>,
}

impl Mirror {
    pub(super) fn fields(&self) -> Fields<'_> {
        records::decode(&self.record).map_or(Fields::EMPTY, |(_, fields)| fields)
    }
}

#[derive(Default)]
pub(super) struct Mirrors {
    waiting: HashMap<Subject, Mirror>,
    /// The latest first, once sorted.
    order: Vec<(Ticks, Subject)>,
    /// Spans that are known to have been open, or newer, when the table was read.
    pub(super) vouched_for: HashSet<SpanId>,
    /// When the table was read, if it had every span.
    pub(super) complete_at: Option<Ticks>,
}

impl Mirrors {
    /// Adds the entries of a frame.
    pub(super) fn add(&mut self, mut words: &[Word]) {
        while let Some((entry, rest)) = words.split_at_checked(2 + First(word_at(words, 2)).words()) {
            words = rest;
            let (first, mut record) = (First(word_at(entry, 2)), entry[2..].to_vec());
            record[0] = First::extended(first.kind(), flag::RESTORED, record.len()).0.to_le_bytes();
            let opening = records::decode(&record)
                .map(|(kind, _)| kind)
                .filter(|kind| matches!(kind, Kind::Begin { .. } | Kind::Annotate(_)));
            let Some(subject) = opening.and_then(Subject::of) else { continue };
            let (thread, ticks) = (ThreadNumber(word_at(entry, 0)), Ticks(word_at(entry, 1)));
            self.vouched_for.extend(opening.and_then(|kind| kind.span()));
            self.order.push((ticks, subject));
            self.waiting.insert(subject, Mirror { thread, ticks, record });
        }
    }

    pub(super) fn sort(&mut self) {
        self.order.sort_by_key(|&(ticks, _)| std::cmp::Reverse(ticks));
    }

    /// The time of the earliest entry.
    #[inline]
    pub(super) fn next_ticks(&self) -> Option<Ticks> {
        self.order.last().map(|&(ticks, _)| ticks)
    }

    /// Moves past the earliest entry, and gives it unless it has been taken.
    pub(super) fn pop(&mut self) -> Option<Mirror> {
        self.waiting.remove(&self.order.pop()?.1)
    }

    /// Takes the entry of something that a record is about.
    #[inline]
    pub(super) fn take(&mut self, kind: Kind) -> Option<Mirror> {
        if self.waiting.is_empty() { None } else { self.waiting.remove(&Subject::of(kind)?) }
    }
}
