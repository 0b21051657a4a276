//! A trace's metadata: what its TSDL text declares.

mod blocks;
mod file;
mod lexer;
mod types;

use std::collections::HashMap;
use std::sync::Arc;

pub(super) use self::file::{MAX_METADATA_BYTES, first_bytes, is_metadata, parse};
use super::NANOS_PER_SECOND;
use super::notes::Note;

/// A type in [`Metadata::types`]. Types are shared, so an alias costs nothing however often it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct TypeId(u32);

/// The name of a member or a label, in [`Metadata::names`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Name(u32);

#[derive(Clone, Debug)]
pub(super) struct Type {
    pub(super) layout: Layout,
    /// In bits; a power of two.
    pub(super) align: u32,
    /// The fewest bits that a value takes.
    pub(super) least_bits: u64,
    pub(super) note: Option<Arc<Note>>,
    depth: u32,
    /// How many types it has when every alias in it is written out.
    weight: u32,
}

#[derive(Clone, Debug)]
pub(super) enum Layout {
    Integer(Integer),
    /// The bits of an `f32` or `f64`.
    Float(Integer),
    /// The labels are sorted by their first value.
    Enum(Integer, Arc<[Label]>),
    String,
    Struct(Arc<[Member]>),
    Variant(Option<Reference>, Arc<[Member]>),
    Array(TypeId, Length),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Integer {
    pub(super) bits: u8,
    pub(super) signed: bool,
    pub(super) hex: bool,
    /// Whether an array of these is text.
    pub(super) text: bool,
    /// `None` for the trace's byte order.
    pub(super) big_endian: Option<bool>,
    /// The clock whose low bits it holds.
    pub(super) clock: Option<Name>,
}

impl Integer {
    /// The number that these sign-extended bits stand for.
    pub(super) fn number(self, bits: u64) -> i128 {
        if self.signed { (bits as i64).into() } else { bits.into() }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Label {
    pub(super) name: Name,
    pub(super) first: i128,
    pub(super) last: i128,
    /// Which of the labels up to this one reaches highest, so that overlapping ranges need no linear search.
    highest: usize,
}

/// The index of a label that covers `number`.
pub(super) fn find_label(labels: &[Label], number: i128) -> Option<usize> {
    let nearest = labels.partition_point(|label| label.first <= number).checked_sub(1)?;
    [nearest, labels[nearest].highest].into_iter().find(|&index| number <= labels[index].last)
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    pub(super) name: Name,
    pub(super) type_id: TypeId,
}

#[derive(Clone, Debug)]
pub(super) enum Length {
    Fixed(u64),
    Field(Reference),
}

/// An earlier field: a sequence's length or a variant's tag.
#[derive(Clone, Debug)]
pub(super) struct Reference {
    /// Where the path starts; `None` for the nearest struct that has its first name.
    pub(super) scope: Option<Scope>,
    pub(super) path: Arc<[Name]>,
}

/// The parts of a packet and of an event, in the order of their bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    PacketHeader,
    PacketContext,
    EventHeader,
    StreamContext,
    EventContext,
    Payload,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Clock {
    frequency: u64,
    offset_seconds: i64,
    offset_ticks: i128,
}

impl Default for Clock {
    fn default() -> Clock {
        Clock { frequency: NANOS_PER_SECOND, offset_seconds: 0, offset_ticks: 0 }
    }
}

impl Clock {
    /// Nanoseconds since 1970. Every term has at most 96 bits.
    pub(super) fn unix_ns(self, ticks: u64) -> i128 {
        let (ticks, second) = (self.offset_ticks + i128::from(ticks), i128::from(NANOS_PER_SECOND));
        let nanos =
            if self.frequency == NANOS_PER_SECOND { ticks } else { ticks * second / i128::from(self.frequency) };
        i128::from(self.offset_seconds) * second + nanos
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct StreamClass {
    pub(super) packet_context: Option<TypeId>,
    pub(super) event_header: Option<TypeId>,
    pub(super) event_context: Option<TypeId>,
}

#[derive(Debug)]
pub(super) struct EventClass {
    pub(super) name: String,
    pub(super) log_level: Option<i128>,
    pub(super) context: Option<TypeId>,
    pub(super) payload: Option<TypeId>,
}

#[derive(Debug, Default)]
pub(super) struct Metadata {
    pub(super) big_endian: bool,
    pub(super) uuid: Option<[u8; 16]>,
    pub(super) packet_header: Option<TypeId>,
    /// The `env` block, with numbers as text.
    pub(super) environment: HashMap<String, String>,
    pub(super) clocks: HashMap<Name, Clock>,
    pub(super) streams: HashMap<u64, StreamClass>,
    pub(super) events: Vec<EventClass>,
    /// Indexes into `events`, by stream class and event id.
    pub(super) event_ids: HashMap<(u64, u64), usize>,
    /// The comments that describe sites and the process.
    pub(super) facts: Vec<String>,
    types: Vec<Type>,
    names: Vec<Arc<str>>,
}

impl Metadata {
    pub(super) fn type_of(&self, id: TypeId) -> &Type {
        &self.types[id.0 as usize]
    }

    /// The name as it was declared.
    pub(super) fn spelling(&self, name: Name) -> &str {
        &self.names[name.0 as usize]
    }

    /// A member's name without the underscore that keeps it from being a keyword.
    pub(super) fn name(&self, name: Name) -> &str {
        let spelling = self.spelling(name);
        spelling.strip_prefix('_').unwrap_or(spelling)
    }

    /// The stream class that is meant where none is named.
    pub(super) fn only_stream(&self) -> u64 {
        if self.streams.len() == 1 { self.streams.keys().sum() } else { 0 }
    }

    /// The members of a struct; none for any other type.
    pub(super) fn members(&self, id: Option<TypeId>) -> &[Member] {
        match id.map(|id| &self.type_of(id).layout) {
            Some(Layout::Struct(members)) => members,
            _ => &[],
        }
    }
}
