//! The kinds of event that our writer makes, and the numbers that hold the fields of each record's [`Kind`].

use aftertrace_core::trace::{
    Access, Cause, Ending, Kind, LossCause, Nanos, Origin, Outcome, Region, SiteId, SiteKind, SpanId, Start, ThreadId,
};
use aftertrace_core::variant_names;

/// The thread key of an event that belongs to no thread.
pub(super) const NO_THREAD: u32 = u32::MAX;

/// An event's numbers, in the order of [`EventKind::numbers`].
pub(super) type Numbers = [u64; 8];

variant_names! {
    /// A kind of record, or one of the two events that fill the catalog.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub(super) enum EventKind {
        Enter = "enter",
        Exit = "exit",
        Begin = "begin",
        Resume = "resume",
        Suspend = "suspend",
        End = "end",
        Update = "update",
        Follows = "follows",
        Event = "event",
        Annotate = "annotate",
        Read = "read",
        Write = "write",
        Release = "release",
        Lost = "lost",
        Cpu = "cpu",
        Thread = "thread",
        Ending = "ending",
    }
}

/// The type of one of the [`Numbers`].
#[derive(Clone, Copy)]
pub(super) enum Width {
    /// One byte: an index into these labels.
    Choice(&'static [&'static str]),
    U32,
    U64,
    I64,
    Address,
}

// Labels are in the order of the values, and the usual one is first.
const START: Width = Width::Choice(Start::NAMES);
const OUTCOME: Width = Width::Choice(Outcome::NAMES);
const LOSS: Width = Width::Choice(LossCause::NAMES);
const ORIGINS: [Origin; 2] = [Origin::Annotation, Origin::Heap];
const ORIGIN: Width = Width::Choice(&["annotation", "heap"]);
const TRUTH: Width = Width::Choice(&["false", "true"]);
const CAUSES: [&str; 10] =
    ["unrecorded", "running", "exit", "shutdown", "panic", "signal", "stack_overflow", "requested", "slow", "stuck"];
/// Bits of an ending's `known`: whether it has a status or address, and whether it has a time.
const KNOWN_DETAIL: u64 = 1;
const KNOWN_TIME: u64 = 2;

#[inline]
fn code<T: PartialEq>(all: &[T], one: T) -> u64 {
    all.iter().position(|each| *each == one).unwrap_or(0) as u64
}

fn choice<T: Copy>(all: &[T], code: u64) -> Option<T> {
    all.get(usize::try_from(code).ok()?).copied()
}

#[inline]
pub(super) fn numbers<const N: usize>(first: [u64; N]) -> Numbers {
    let mut all = Numbers::default();
    all[..N].copy_from_slice(&first);
    all
}

impl EventKind {
    /// For events that have a site and values, the kind of that site. The numbers of such an event are its context.
    /// The numbers of any other event are its payload.
    pub(super) const fn site_kind(self) -> Option<SiteKind> {
        match self {
            EventKind::Enter | EventKind::Exit => Some(SiteKind::Function),
            EventKind::Begin
            | EventKind::Resume
            | EventKind::Suspend
            | EventKind::End
            | EventKind::Update
            | EventKind::Follows => Some(SiteKind::Span),
            EventKind::Event => Some(SiteKind::Event),
            EventKind::Annotate => Some(SiteKind::Type),
            EventKind::Read
            | EventKind::Write
            | EventKind::Release
            | EventKind::Lost
            | EventKind::Cpu
            | EventKind::Thread
            | EventKind::Ending => None,
        }
    }

    pub(super) const fn numbers(self) -> &'static [(&'static str, Width)] {
        use Width::*;
        match self {
            EventKind::Enter => &[("start", START)],
            EventKind::Exit => &[("outcome", OUTCOME), ("above", U32)],
            EventKind::Begin => &[("span", U64), ("parent", U64), ("start", START)],
            EventKind::Resume => &[("span", U64), ("start", START)],
            EventKind::Suspend => &[("span", U64), ("outcome", OUTCOME), ("above", U32)],
            EventKind::End => &[("span", U64), ("outcome", OUTCOME)],
            EventKind::Update => &[("span", U64)],
            EventKind::Follows => &[("span", U64), ("cause", U64)],
            EventKind::Event => &[("parent", U64)],
            EventKind::Annotate => &[("address", Address), ("count", U64), ("origin", ORIGIN), ("start", START)],
            EventKind::Read | EventKind::Write => {
                &[("address", Address), ("size", U32), ("atomic", TRUTH), ("unaligned", TRUTH)]
            }
            EventKind::Release => &[("address", Address), ("origin", ORIGIN)],
            EventKind::Lost => &[("count", U64), ("cause", LOSS)],
            EventKind::Cpu => &[("cpu", U32)],
            EventKind::Thread => &[("number", U64), ("tid", U64)],
            EventKind::Ending => &[
                ("cause", Choice(&CAUSES)),
                ("code", I64),
                ("address", Address),
                ("site", U32),
                ("duration_ns", U64),
                ("time_ns", U64),
                ("suppressed", U64),
                ("known", U32),
            ],
        }
    }

    /// The strings that follow the numbers.
    #[expect(clippy::wildcard_enum_match_arm, reason = "records keep their text in their values")]
    pub(super) const fn texts(self) -> &'static [&'static str] {
        match self {
            EventKind::Thread => &["name"],
            EventKind::Ending => &["message", "location"],
            _ => &[],
        }
    }

    #[inline(always)]
    pub(super) fn of(kind: Kind) -> (EventKind, Numbers) {
        let id = |span: Option<SpanId>| span.map_or(0, SpanId::get);
        let access = |it: Access| numbers([it.address, it.size.into(), it.atomic.into(), it.unaligned.into()]);
        match kind {
            Kind::Enter { start, .. } => (EventKind::Enter, numbers([start as u64])),
            Kind::Exit { outcome, above, .. } => (EventKind::Exit, numbers([outcome as u64, above.into()])),
            Kind::Begin { span, parent, start, .. } => {
                (EventKind::Begin, numbers([span.get(), id(parent), start as u64]))
            }
            Kind::Resume { span, start, .. } => (EventKind::Resume, numbers([span.get(), start as u64])),
            Kind::Suspend { span, outcome, above, .. } => {
                (EventKind::Suspend, numbers([span.get(), outcome as u64, above.into()]))
            }
            Kind::End { span, outcome, .. } => (EventKind::End, numbers([span.get(), outcome as u64])),
            Kind::Update { span, .. } => (EventKind::Update, numbers([span.get()])),
            Kind::Follows { span, cause, .. } => (EventKind::Follows, numbers([span.get(), cause.get()])),
            Kind::Event { parent, .. } => (EventKind::Event, numbers([id(parent)])),
            Kind::Annotate(Region { address, count, origin, start, .. }) => {
                (EventKind::Annotate, numbers([address, count, code(&ORIGINS, origin), start as u64]))
            }
            Kind::Read(it) => (EventKind::Read, access(it)),
            Kind::Write(it) => (EventKind::Write, access(it)),
            Kind::Release { address, origin } => (EventKind::Release, numbers([address, code(&ORIGINS, origin)])),
            Kind::Lost { count, cause } => (EventKind::Lost, numbers([count, cause as u64])),
            Kind::Cpu { cpu } => (EventKind::Cpu, numbers([cpu.into()])),
            Kind::Reserved(never) => never.unreachable(),
        }
    }

    /// Undoes [`of`](Self::of); `None` for numbers that no record has.
    pub(super) fn record_kind(self, site: SiteId, [a, b, c, d, ..]: Numbers) -> Option<Kind> {
        let span = SpanId::new(a);
        let access = Access { address: a, size: b as u32, atomic: c != 0, unaligned: d != 0 };
        Some(match self {
            EventKind::Enter => Kind::Enter { site, start: choice(Start::ALL, a)? },
            EventKind::Exit => Kind::Exit { site, outcome: choice(Outcome::ALL, a)?, above: b as u32 },
            EventKind::Begin => {
                Kind::Begin { site, span: span?, parent: SpanId::new(b), start: choice(Start::ALL, c)? }
            }
            EventKind::Resume => Kind::Resume { site, span: span?, start: choice(Start::ALL, b)? },
            EventKind::Suspend => {
                Kind::Suspend { site, span: span?, outcome: choice(Outcome::ALL, b)?, above: c as u32 }
            }
            EventKind::End => Kind::End { site, span: span?, outcome: choice(Outcome::ALL, b)? },
            EventKind::Update => Kind::Update { site, span: span? },
            EventKind::Follows => Kind::Follows { site, span: span?, cause: SpanId::new(b)? },
            EventKind::Event => Kind::Event { site, parent: span },
            EventKind::Annotate => {
                let (origin, start) = (choice(&ORIGINS, c)?, choice(Start::ALL, d)?);
                Kind::Annotate(Region { site, address: a, count: b, origin, start })
            }
            EventKind::Read => Kind::Read(access),
            EventKind::Write => Kind::Write(access),
            EventKind::Release => Kind::Release { address: a, origin: choice(&ORIGINS, b)? },
            EventKind::Lost => Kind::Lost { count: a, cause: choice(LossCause::ALL, b)? },
            EventKind::Cpu => Kind::Cpu { cpu: a as u32 },
            EventKind::Thread | EventKind::Ending => return None,
        })
    }
}

/// The numbers of a [`EventKind::Ending`], and the site among them.
pub(super) fn ending_numbers(ending: &Ending) -> (Numbers, SiteId) {
    let none = (SiteId::UNKNOWN, 0);
    let (number, address, detail, (site, duration)) = match ending.cause {
        Cause::Exit { status } => (status.unwrap_or(0), 0, status.is_some(), none),
        Cause::Signal { signal, address } => (signal, address.unwrap_or(0), address.is_some(), none),
        Cause::Slow { site, duration } | Cause::Stuck { site, duration } => (0, 0, false, (site, duration.0)),
        Cause::Unrecorded | Cause::Running | Cause::Shutdown => (0, 0, false, none),
        Cause::Panic | Cause::StackOverflow | Cause::Requested => (0, 0, false, none),
        Cause::Reserved(never) => never.unreachable(),
    };
    let known = u64::from(detail) * KNOWN_DETAIL + u64::from(ending.time.is_some()) * KNOWN_TIME;
    let (cause, time) = (code(&CAUSES, ending.cause.name()), ending.time.unwrap_or_default().0);
    ([cause, i64::from(number) as u64, address, site.0.into(), duration, time, ending.suppressed, known], site)
}

/// Undoes [`ending_numbers`].
pub(super) fn ending(numbers: Numbers, thread: Option<ThreadId>, site_of: impl Fn(u32) -> SiteId) -> Option<Ending> {
    let [cause, number, address, site, duration, time, suppressed, known] = numbers;
    let (detail, site, duration) = (known & KNOWN_DETAIL != 0, site_of(site as u32), Nanos(duration));
    let causes = [
        Cause::Unrecorded,
        Cause::Running,
        Cause::Exit { status: detail.then_some(number as i32) },
        Cause::Shutdown,
        Cause::Panic,
        Cause::Signal { signal: number as i32, address: detail.then_some(address) },
        Cause::StackOverflow,
        Cause::Requested,
        Cause::Slow { site, duration },
        Cause::Stuck { site, duration },
    ];
    let time = (known & KNOWN_TIME != 0).then_some(Nanos(time));
    let mut ending = Ending::new(choice(&causes, cause)?, time);
    (ending.thread, ending.suppressed) = (thread, suppressed);
    Some(ending)
}
