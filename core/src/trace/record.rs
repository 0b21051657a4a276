//! One thing that happened.

use super::fields::Fields;
use super::ids::{Nanos, SiteId, SpanId, ThreadId};
use super::reserved::Reserved;

/// One thing that happened on one thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// When it happened, counted from the start of the trace.
    pub time: Nanos,
    /// The thread that it happened on.
    pub thread: ThreadId,
    /// What happened.
    pub kind: Kind,
    /// Its values, named by the fields of [`Kind::site`].
    pub fields: Fields<'a>,
}

impl Record<'_> {
    /// A record without values.
    pub const fn new(time: Nanos, thread: ThreadId, kind: Kind) -> Self {
        Record { time, thread, kind, fields: Fields::EMPTY }
    }
}

/// What a [`Record`] says.
///
/// Later releases may add variants, so a `match` needs a wildcard arm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A call or scope goes on the thread's stack. The values are its arguments.
    Enter {
        /// The function or scope.
        site: SiteId,
        /// How the time is known.
        start: Start,
    },
    /// A call or scope leaves the stack. The values are what it returned.
    Exit {
        /// The function or scope.
        site: SiteId,
        /// How it ended.
        outcome: Outcome,
        /// How many frames above it stay open: 0 unless scopes ended out of order.
        above: u32,
    },
    /// A span begins: work that can move between threads or overlap. The values are its arguments.
    Begin {
        /// The function or span.
        site: SiteId,
        /// The new span.
        span: SpanId,
        /// The span that it is part of.
        parent: Option<SpanId>,
        /// How the time is known.
        start: Start,
    },
    /// A span goes on the thread's stack: a poll starts, or it is entered.
    Resume {
        /// The span's site.
        site: SiteId,
        /// The span.
        span: SpanId,
        /// How the time is known.
        start: Start,
    },
    /// A span leaves the thread's stack.
    Suspend {
        /// The span's site.
        site: SiteId,
        /// The span.
        span: SpanId,
        /// How this stretch of it ended.
        outcome: Outcome,
        /// How many frames above it stay open.
        above: u32,
    },
    /// A span ends. The values are what it returned.
    End {
        /// The span's site.
        site: SiteId,
        /// The span.
        span: SpanId,
        /// How it ended.
        outcome: Outcome,
    },
    /// An open span gets more values, which replace earlier ones of the same fields.
    Update {
        /// The span's site.
        site: SiteId,
        /// The span.
        span: SpanId,
    },
    /// A span follows from another, which caused it but does not contain it.
    Follows {
        /// The span's site.
        site: SiteId,
        /// The span.
        span: SpanId,
        /// The span that caused it.
        cause: SpanId,
    },
    /// Something with no duration.
    Event {
        /// The event.
        site: SiteId,
        /// The span that it belongs to, if it belongs to one.
        parent: Option<SpanId>,
    },
    /// Memory was read.
    Read(Access),
    /// Memory was written.
    Write(Access),
    /// A range of memory gets a type, or is allocated.
    Annotate(Region),
    /// The region that starts at an address ends.
    Release {
        /// Where the region starts.
        address: u64,
        /// Which region ends, if both an annotation and an allocation start there.
        origin: Origin,
    },
    /// Records of this thread are missing here.
    Lost {
        /// How many records are missing; 0 if that is unknown.
        count: u64,
        /// Why they are missing.
        cause: LossCause,
    },
    /// The thread runs on this processor from here on.
    Cpu {
        /// The processor's number.
        cpu: u32,
    },
    /// The thread wakes a future, which its executor should then poll. What is on the thread's stack is the waker.
    Wake {
        /// The future's site.
        site: SiteId,
        /// The future's span. The spans that poll it are woken with it.
        span: SpanId,
    },
    #[doc(hidden)]
    Reserved(Reserved),
}

impl Kind {
    /// The site that names the record and its values.
    #[inline]
    pub const fn site(&self) -> Option<SiteId> {
        self.common().1
    }

    /// The span that the record is about.
    #[inline]
    pub const fn span(&self) -> Option<SpanId> {
        self.common().2
    }

    /// The kind as one word, such as `enter`.
    pub const fn name(&self) -> &'static str {
        self.common().0
    }

    #[inline(always)]
    const fn common(&self) -> (&'static str, Option<SiteId>, Option<SpanId>) {
        match *self {
            Kind::Enter { site, .. } => ("enter", Some(site), None),
            Kind::Exit { site, .. } => ("exit", Some(site), None),
            Kind::Begin { site, span, .. } => ("begin", Some(site), Some(span)),
            Kind::Resume { site, span, .. } => ("resume", Some(site), Some(span)),
            Kind::Suspend { site, span, .. } => ("suspend", Some(site), Some(span)),
            Kind::End { site, span, .. } => ("end", Some(site), Some(span)),
            Kind::Update { site, span } => ("update", Some(site), Some(span)),
            Kind::Follows { site, span, .. } => ("follows", Some(site), Some(span)),
            Kind::Wake { site, span } => ("wake", Some(site), Some(span)),
            Kind::Event { site, .. } => ("event", Some(site), None),
            Kind::Read(_) => ("read", None, None),
            Kind::Write(_) => ("write", None, None),
            Kind::Annotate(region) => ("annotate", Some(region.site), None),
            Kind::Release { .. } => ("release", None, None),
            Kind::Lost { .. } => ("lost", None, None),
            Kind::Cpu { .. } => ("cpu", None, None),
            Kind::Reserved(never) => never.unreachable(),
        }
    }
}

/// How the time of an opening record is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// The record itself was read.
    Recorded,
    /// The record was overwritten, but its time and values were kept because the call or span stayed open. Records from
    /// inside it may be missing, and its time may be long before the rest of the trace.
    Restored,
    /// The call or span began at some earlier time. The record has the time at which it was first seen.
    Unknown,
    /// The call or span continues after an [`Outcome::Interrupted`].
    Continued,
    /// The call or span is known only from the long history: it was slow, or was open around a warning or a slow call.
    /// Most records from inside it are missing, and it says nothing of how calls usually go. A span whose outcome is
    /// unknown has the time at which it was entered, and may have begun earlier.
    Kept,
}

/// How a call, a span or one stretch of a span ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It returned normally.
    Returned,
    /// It jumped to another function.
    TailCall,
    /// A panic unwound through it.
    Unwound,
    /// Its future was dropped before it completed.
    Cancelled,
    /// It ended at some earlier time, and the record of that is lost.
    Unknown,
    /// It was still open when the trace ended.
    Unfinished,
    /// It was closed for a moment so that a frame under it could end, in a format where only the top frame can.
    Interrupted,
}

/// One read or write of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    /// The first byte.
    pub address: u64,
    /// How many bytes.
    pub size: u32,
    /// Whether it was an atomic operation.
    pub atomic: bool,
    /// Whether it was unaligned.
    pub unaligned: bool,
}

/// A range of memory that holds elements of one type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// The type, whose [`Site::number`](super::Site::number) is the size of one element.
    pub site: SiteId,
    /// The first byte.
    pub address: u64,
    /// How many elements.
    pub count: u64,
    /// Who made it.
    pub origin: Origin,
    /// How the time is known.
    pub start: Start,
}

/// Who made a [`Region`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Origin {
    /// The program said what type the memory has.
    Annotation,
    /// The allocator handed it out.
    Heap,
}

/// Why records are missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum LossCause {
    /// The ring wrapped before they were saved.
    Overwritten,
    /// The memory cap left no room for them.
    NoRoom,
    /// A signal handler recorded while its thread was in the middle of a record.
    Reentered,
    /// The thread recorded while exiting, after it had given up its ring.
    ThreadEnded,
    /// The rings were frozen while a crash dump was saved.
    Crashing,
    /// That part of the file is damaged.
    Damaged,
    /// The format does not say.
    Unknown,
}
