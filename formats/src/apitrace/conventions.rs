//! How our own exports say what apitrace has no place for.
//!
//! Ids index arrays in apitrace's reader, so sites get an [`Index`] in order of first use, and every id of a function,
//! struct, enum, bit mask or frame is made from one.

/// A file with this property follows these conventions.
pub(super) const OURS: (&str, &str) = ("aftertrace.conventions", "1");
pub(super) const PID: &str = "process.pid";
pub(super) const STARTED: &str = "process.started_unix_ns";
pub(super) const FILTER: &str = "aftertrace.filter";
/// The field that is a call's return value rather than an argument.
pub(super) const RETURN: &str = "return";
/// What a reader looks for after damage. Its first character comes only once in it.
pub(super) const SYNC_MARKER: &str = "#aftertrace-sync";
/// The longest name in a signature, in bytes.
pub(super) const MAX_NAME: usize = 1 << 16;

/// A site's number in one file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Index(pub(super) u64);

/// What a call stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Call,
    Poll,
    Span,
    Event,
    Update,
}

impl Role {
    const ALL: [Role; 5] = [Role::Call, Role::Poll, Role::Span, Role::Event, Role::Update];
    const FIRST_ID: u64 = 8;

    /// The arguments that follow the site's own. A span's id comes first, and a parent just before the first time.
    ///
    /// A time counts nanoseconds. When there is more to say, it is an array: the time, a word for how it is known or
    /// how the call ended, and for a span that ends on another thread, that thread.
    pub(super) const fn extras(self) -> &'static [&'static str] {
        match self {
            Role::Call => &["@start", "@end"],
            Role::Poll => &["@poll", "@start", "@end"],
            Role::Span => &["@span", "@parent", "@start", "@end"],
            Role::Event => &["@parent", "@time"],
            Role::Update => &["@update", "@time"],
        }
    }

    /// Where the first time is among the extras. An end follows it.
    pub(super) const fn time_at(self) -> u16 {
        match self {
            Role::Call => 0,
            Role::Poll | Role::Event | Role::Update => 1,
            Role::Span => 2,
        }
    }

    pub(super) const fn function_id(self, index: Index) -> u64 {
        Role::FIRST_ID + index.0 * Role::ALL.len() as u64 + self as u64
    }

    pub(super) fn of_function(id: u64) -> Option<(Role, Index)> {
        let (id, roles) = (id.checked_sub(Role::FIRST_ID)?, Role::ALL.len() as u64);
        Some((Role::ALL[(id % roles) as usize], Index(id / roles)))
    }
}

/// A fake call that describes something. Its id is its place in this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Description {
    Site,
    Thread,
    Lost,
    Follows,
    Ending,
    /// Says its own number, so that reading can go on from it.
    Sync,
}

impl Description {
    pub(super) fn of_function(id: u64) -> Option<Description> {
        use Description::*;
        [Site, Thread, Lost, Follows, Ending, Sync].into_iter().find(|&description| description as u64 == id)
    }

    pub(super) const fn signature(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Description::Site => (
                "aftertrace::site",
                &["index", "kind", "name", "target", "file", "line", "level", "untimed", "number", "fields", "bits"],
            ),
            Description::Thread => ("aftertrace::thread", &["tid", "name"]),
            Description::Lost => ("aftertrace::lost", &["count", "cause", "time"]),
            Description::Follows => ("aftertrace::follows", &["span", "cause", "time"]),
            Description::Ending => (
                "aftertrace::ending",
                &["cause", "code", "detail", "time", "thread", "message", "location", "suppressed"],
            ),
            Description::Sync => ("aftertrace::sync", &["marker", "call"]),
        }
    }
}

/// What a struct stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Some,
    /// With so many parts, up to [`Shape::MAX_TUPLE`].
    Tuple(u64),
    Struct(Index),
    /// Its first member is an enum with the variant's name, because `apitrace dump` shows no struct's name.
    Variant(Index),
}

impl Shape {
    pub(super) const MAX_TUPLE: u64 = 62;

    pub(super) const fn id(self) -> u64 {
        match self {
            Shape::Some => 0,
            Shape::Tuple(parts) => 1 + parts,
            Shape::Struct(index) => 64 + 2 * index.0,
            Shape::Variant(index) => 65 + 2 * index.0,
        }
    }

    pub(super) const fn of_struct(id: u64) -> Shape {
        match id {
            0 => Shape::Some,
            1..64 => Shape::Tuple(id - 1),
            _ if id.is_multiple_of(2) => Shape::Struct(Index((id - 64) / 2)),
            _ => Shape::Variant(Index((id - 64) / 2)),
        }
    }
}
