//! A trace's metadata: what its TSDL text declares.

use std::collections::HashMap;
use std::sync::Arc;

use crate::ctf::comments::TypeComment;
use crate::ctf::constants::NANOS_PER_SECOND;

/// A type in [`Metadata::types`]. Types are shared, so an alias costs nothing however often it is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TypeId(pub(super) u32);

/// The name of a member or a label, in [`Metadata::names`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Name(pub(super) u32);

#[derive(Clone, Debug)]
pub(crate) struct Type {
    pub(crate) kind: TypeKind,
    /// In bits; a power of two.
    pub(crate) align: u32,
    /// The fewest bits that a value takes.
    pub(crate) least_bits: u64,
    pub(crate) comment: Option<Arc<TypeComment>>,
    pub(super) depth: u32,
    /// How many types it has when every alias in it is written out.
    pub(super) weight: u32,
}

#[derive(Clone, Debug)]
pub(crate) enum TypeKind {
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
pub(crate) struct Integer {
    pub(crate) bits: u8,
    pub(crate) signed: bool,
    pub(crate) hex: bool,
    /// Whether an array of these is text.
    pub(crate) text: bool,
    /// `None` for the trace's byte order.
    pub(crate) big_endian: Option<bool>,
    /// The clock whose low bits it holds.
    pub(crate) clock: Option<Name>,
}

impl Integer {
    /// The number that these sign-extended bits stand for.
    pub(crate) fn number(self, bits: u64) -> i128 {
        if self.signed { (bits as i64).into() } else { bits.into() }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Label {
    pub(crate) name: Name,
    pub(crate) first: i128,
    pub(crate) last: i128,
    /// Which of the labels up to this one reaches highest, so that overlapping ranges need no linear search.
    pub(super) highest: usize,
}

/// The index of a label that covers `number`.
pub(crate) fn find_label(labels: &[Label], number: i128) -> Option<usize> {
    let nearest = labels.partition_point(|label| label.first <= number).checked_sub(1)?;
    [nearest, labels[nearest].highest].into_iter().find(|&index| number <= labels[index].last)
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub(crate) name: Name,
    pub(crate) type_id: TypeId,
}

#[derive(Clone, Debug)]
pub(crate) enum Length {
    Fixed(u64),
    Field(Reference),
}

/// An earlier field: a sequence's length or a variant's tag.
#[derive(Clone, Debug)]
pub(crate) struct Reference {
    /// Where the path starts; `None` for the nearest struct that has its first name.
    pub(crate) scope: Option<Scope>,
    pub(crate) path: Arc<[Name]>,
}

/// The parts of a packet and of an event, in the order of their bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    PacketHeader,
    PacketContext,
    EventHeader,
    StreamContext,
    EventContext,
    Payload,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    pub(super) frequency: u64,
    pub(super) offset_seconds: i64,
    pub(super) offset_ticks: i128,
}

impl Default for Clock {
    fn default() -> Clock {
        Clock { frequency: NANOS_PER_SECOND, offset_seconds: 0, offset_ticks: 0 }
    }
}

impl Clock {
    /// Nanoseconds since 1970. Every term has at most 96 bits.
    pub(crate) fn unix_ns(self, ticks: u64) -> i128 {
        let (ticks, second) = (self.offset_ticks + i128::from(ticks), i128::from(NANOS_PER_SECOND));
        let nanos =
            if self.frequency == NANOS_PER_SECOND { ticks } else { ticks * second / i128::from(self.frequency) };
        i128::from(self.offset_seconds) * second + nanos
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StreamClass {
    pub(crate) packet_context: Option<TypeId>,
    pub(crate) event_header: Option<TypeId>,
    pub(crate) event_context: Option<TypeId>,
}

#[derive(Debug)]
pub(crate) struct EventClass {
    pub(crate) name: String,
    pub(crate) log_level: Option<i128>,
    pub(crate) context: Option<TypeId>,
    pub(crate) payload: Option<TypeId>,
}

#[derive(Debug, Default)]
pub(crate) struct Metadata {
    pub(crate) big_endian: bool,
    pub(crate) uuid: Option<[u8; 16]>,
    pub(crate) packet_header: Option<TypeId>,
    /// The `env` block, with numbers as text.
    pub(crate) environment: HashMap<String, String>,
    pub(crate) clocks: HashMap<Name, Clock>,
    pub(crate) streams: HashMap<u64, StreamClass>,
    pub(crate) events: Vec<EventClass>,
    /// Indexes into `events`, by stream class and event id.
    pub(crate) event_ids: HashMap<(u64, u64), usize>,
    /// The comments that describe sites and the process.
    pub(crate) descriptions: Vec<String>,
    pub(super) types: Vec<Type>,
    pub(super) names: Vec<Arc<str>>,
}

impl Metadata {
    pub(crate) fn type_of(&self, id: TypeId) -> &Type {
        &self.types[id.0 as usize]
    }

    /// The name as it was declared.
    pub(crate) fn spelling(&self, name: Name) -> &str {
        &self.names[name.0 as usize]
    }

    /// A member's name without the underscore that keeps it from being a keyword.
    pub(crate) fn name(&self, name: Name) -> &str {
        let spelling = self.spelling(name);
        spelling.strip_prefix('_').unwrap_or(spelling)
    }

    /// The stream class that is meant where none is named.
    pub(crate) fn only_stream(&self) -> u64 {
        if self.streams.len() == 1 { self.streams.keys().sum() } else { 0 }
    }

    /// The members of a struct; none for any other type.
    pub(crate) fn members(&self, id: Option<TypeId>) -> &[Member] {
        match id.map(|id| &self.type_of(id).kind) {
            Some(TypeKind::Struct(members)) => members,
            _ => &[],
        }
    }
}
