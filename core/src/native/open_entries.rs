//! The entries of the open table, held until decoding reaches their time.

use std::collections::{HashMap, HashSet};

use super::history::Opening;
use super::records;
use crate::trace::{Fields, Kind, Origin, Region, SpanId};
use crate::wire::live::open::PENDING;
use crate::wire::record::{First, flag, kind};
use crate::wire::{ThreadNumber, Ticks, Word, word_at};

/// Identifies the span or annotation of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum EntryKey {
    Span(SpanId),
    /// An annotation's address and type.
    Annotation(u64, u32),
}

impl EntryKey {
    pub(super) fn of(kind: Kind) -> Option<EntryKey> {
        if let Kind::Annotate(Region { address, site, origin: Origin::Annotation, .. }) = kind {
            return Some(EntryKey::Annotation(address, site.0));
        }
        kind.span().map(EntryKey::Span)
    }
}

/// A copy of the record that began a span or annotation which is still open.
pub(super) struct OpenEntry {
    pub(super) thread: ThreadNumber,
    pub(super) ticks: Ticks,
    /// The record's words, with the restored flag set and the paired flag cleared.
    pub(super) record: Vec<Word>,
}

impl OpenEntry {
    pub(super) fn fields(&self) -> Fields<'_> {
        records::decode(&self.record).map_or(Fields::EMPTY, |(_, fields)| fields)
    }
}

#[derive(Default)]
pub(super) struct OpenEntries {
    waiting: HashMap<EntryKey, OpenEntry>,
    /// The values that pending spans were given after their begins.
    updates: HashMap<SpanId, OpenEntry>,
    /// The entries' times and keys. After [`sort`](Self::sort), the earliest is last.
    order: Vec<(Ticks, EntryKey)>,
    /// Spans that were open when the open table was read, or that have later records.
    pub(super) confirmed_open: HashSet<SpanId>,
    /// When the open table was read, if it listed every open span.
    pub(super) complete_at: Option<Ticks>,
}

impl OpenEntries {
    /// Adds the entries of an `OPEN` frame.
    pub(super) fn add(&mut self, mut words: &[Word]) {
        while let Some((entry, rest)) = words.split_at_checked(2 + First(word_at(words, 2)).words()) {
            words = rest;
            let (first, mut record) = (First(word_at(entry, 2)), entry[2..].to_vec());
            record[0] = First::extended(first.kind(), flag::RESTORED, record.len()).0.to_le_bytes();
            let opening = records::decode(&record)
                .map(|(kind, _)| kind)
                .filter(|kind| matches!(kind, Kind::Begin { .. } | Kind::Annotate(_)));
            let (thread, ticks) = (ThreadNumber(word_at(entry, 0)), Ticks(word_at(entry, 1)));
            if let Some(span) = thread.0.checked_sub(PENDING).and_then(SpanId::new) {
                self.confirmed_open.insert(span);
                if opening.and_then(|kind| kind.span()) == Some(span) {
                    self.updates.insert(span, OpenEntry { thread, ticks, record });
                }
                continue;
            }
            let Some(key) = opening.and_then(EntryKey::of) else { continue };
            self.confirmed_open.extend(opening.and_then(|kind| kind.span()));
            self.order.push((ticks, key));
            self.waiting.insert(key, OpenEntry { thread, ticks, record });
        }
    }

    /// Adds the begin record of a span that has ended, from the long history, with the code `start`. Gives the span.
    pub(super) fn add_ended(
        &mut self,
        thread: ThreadNumber,
        (ticks, record): Opening<'_>,
        start: u8,
    ) -> Option<SpanId> {
        let span = records::decode(record).filter(|(kind, _)| matches!(kind, Kind::Begin { .. }))?.0.span()?;
        let mut record = record.to_vec();
        record[0] = First::extended(kind::BEGIN, start, record.len()).0.to_le_bytes();
        self.order.push((ticks, EntryKey::Span(span)));
        self.waiting.insert(EntryKey::Span(span), OpenEntry { thread, ticks, record });
        Some(span)
    }

    pub(super) fn sort(&mut self) {
        self.order.sort_by_key(|&(ticks, _)| std::cmp::Reverse(ticks));
    }

    /// The time of the earliest entry.
    #[inline]
    pub(super) fn next_ticks(&self) -> Option<Ticks> {
        self.order.last().map(|&(ticks, _)| ticks)
    }

    /// Removes the earliest entry, and returns it unless [`take`](Self::take) already has.
    pub(super) fn pop(&mut self) -> Option<OpenEntry> {
        self.waiting.remove(&self.order.pop()?.1)
    }

    /// Removes and returns the updates of a pending span.
    #[inline]
    pub(super) fn take_updates(&mut self, span: SpanId) -> Option<OpenEntry> {
        if self.updates.is_empty() { None } else { self.updates.remove(&span) }
    }

    /// Removes and returns the entry for the span or annotation that a record is about.
    #[inline]
    pub(super) fn take(&mut self, kind: Kind) -> Option<OpenEntry> {
        if self.waiting.is_empty() { None } else { self.waiting.remove(&EntryKey::of(kind)?) }
    }
}
