//! Spans: work that leaves a thread's stack and comes back, perhaps on another thread.
//!
//! Each step of a span has a fast path, `try_…`, which gives `None` if it has written nothing, and a slow path that is
//! always right.

use aftertrace_core::ring::OpenIndex;
use aftertrace_core::trace::Outcome;
use aftertrace_core::wire::Ticks;
use aftertrace_core::wire::record::{First, SpanStep, flag, kind, site_word};

use super::extended::{Extended, store_values};
use super::history::{self, Opening};
use super::local::{self, Local, Room, WriteRequest};
use super::mirror::{merge, read_begin};
use super::payload::Payload;
use super::recent_spans::NewSpan;
use super::redaction;
use super::shared::{self, Shared};
use super::site_rules::REDACTED;
use super::stack::Key;
use super::thread_clock::Delta;

/// The words of a begin before its values.
const BEGIN_WORDS: usize = 4;
/// The words of a resume or a suspend that is not short.
const STEP_WORDS: usize = 3;

/// The span that a new span or an event is part of.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Parent {
    /// The innermost one on the thread's stack.
    Contextual,
    /// This one, or none if it is not being recorded.
    Explicit(SharedSpan),
}

/// When a span began, and the limit in its attribute over which it triggers a dump, or 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub(crate) began: Ticks,
    pub(crate) slow_ns: u64,
}

/// A span that any thread may resume, also several at once. One of them must end it. The default is a span that is not
/// recorded, for which nothing is written.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SharedSpan {
    pub(crate) id: u64,
    pub(crate) site: u32,
    /// Its entry in the open table, which is pending or has been handed over to it.
    pub(crate) entry: Option<OpenIndex>,
}

impl SharedSpan {
    /// The fast path of [`begin`](Self::begin), inside the thread's innermost span.
    #[inline(always)]
    pub(crate) fn try_begin(site: u32, resumes: bool, values: impl Payload) -> Option<(SharedSpan, Ticks)> {
        if site & REDACTED != 0 {
            return None;
        }
        local::try_with(
            #[inline(always)]
            |local| {
                let (room, words) = local.try_reserve_with(BEGIN_WORDS, values, true)?;
                let new = local.recent_spans.try_choose().filter(|_| !(resumes && local.stack.is_full()))?;
                Some(commit_begin(local, (room, words), new, site, local.stack.current_span(), resumes))
            },
        )
    }

    /// Begins a span, and gives it with its time. If it `resumes` too, the clock is read once for both.
    #[inline(never)]
    pub(crate) fn begin(site: u32, parent: Parent, resumes: bool, values: &[u64]) -> Option<(SharedSpan, Ticks)> {
        if site & REDACTED != 0 {
            return redaction::with_fields(site, values, move |site, values| {
                Self::begin(site, parent, resumes, values)
            });
        }
        let (shared, lost_on_failure) = (shared::get()?, if resumes { 4 } else { 2 });
        let request = Extended::new(kind::BEGIN, 0, [0; BEGIN_WORDS - 1]).request(values);
        local::with(lost_on_failure, |local| {
            // A new chunk frees the slots, so the room comes first.
            let room = local.reserve(WriteRequest { lost_on_failure, ..request })?;
            let allocate = || local.open_entries.take_or_allocate(shared);
            let new = local.recent_spans.choose(shared, || local.mirror_recent_spans(shared), allocate);
            let parent = match parent {
                Parent::Contextual => local.stack.current_span(),
                Parent::Explicit(parent) => parent.recorded_id(),
            };
            local.stack.make_room();
            Some(commit_begin(local, (room, store_values(room, BEGIN_WORDS, values)), new, site, parent, resumes))
        })
    }

    #[inline(always)]
    pub(crate) fn try_resume(self) -> Option<()> {
        local::try_with(
            #[inline(always)]
            |local| {
                let room = local.try_reserve(STEP_WORDS, true).filter(|_| !local.stack.is_full())?;
                self.write_step(local, room, SpanStep::Resume, || {
                    local.push_frame(Key::span(self.id), room);
                })
            },
        )
    }

    /// Puts the span on this thread's stack, and says whether it did.
    #[inline(never)]
    pub(crate) fn resume(self) -> bool {
        let request = WriteRequest { lost_on_failure: 2, ..WriteRequest::of(STEP_WORDS) };
        let write = |local: &Local| {
            let room = local.reserve(request)?;
            local.stack.make_room();
            self.write_step(local, room, SpanStep::Resume, || {
                local.push_frame(Key::span(self.id), room);
            })
        };
        self.is_recorded() && local::with(2, write).is_some()
    }

    /// The fast path of [`suspend`](Self::suspend), with the outcome "returned".
    #[inline(always)]
    pub(crate) fn try_suspend(self) -> Option<()> {
        local::try_with(
            #[inline(always)]
            |local| {
                let room = local.try_reserve(STEP_WORDS, true).filter(|_| local.stack.is_top(Key::span(self.id)))?;
                self.write_step(local, room, SpanStep::Suspend, || local.stack.pop())
            },
        )
    }

    /// Takes the span, which this thread has resumed, off its stack.
    #[inline(never)]
    pub(crate) fn suspend(self, outcome: Outcome) {
        if !self.is_recorded() {
            return;
        }
        local::with(1, |local| {
            let key = Key::span(self.id);
            local.stack.find(key)?;
            // A new chunk's checkpoint must still have the frame, and may move it.
            let room = local.reserve(WriteRequest::of(STEP_WORDS));
            let frame = local.stack.find(key)?;
            local.stack.remove(frame);
            Extended::new(kind::SUSPEND, outcome as u8, self.words(frame.above)).write(local, room?, &[], 1);
            Some(())
        });
    }

    /// The fast path of [`end`](Self::end), for a span that began in this thread's current chunk and has "returned".
    #[inline(always)]
    pub(crate) fn try_end(self, resumed: bool) -> Option<()> {
        local::try_with(
            #[inline(always)]
            |local| {
                let room = local.try_reserve(1, true).filter(|_| local.recent_spans.contains(self.id))?;
                if local.clock.is_notable(local.recent_spans.began(self.id), room.delta) {
                    return None;
                }
                if resumed {
                    local.stack.is_top(Key::span(self.id)).then(|| local.stack.pop())?;
                }
                let step = if resumed { SpanStep::SuspendAndEnd } else { SpanStep::End };
                local.write_short(room, step.first(self.site, self.id), 1 + u16::from(resumed));
                local.recent_spans.end(self.id);
                Some(())
            },
        )
    }

    /// Ends the span, with encoded results. `resumed` says that it is still on this thread's stack. No rule applies
    /// to a span without a `timing`.
    #[inline(never)]
    pub(crate) fn end(self, outcome: Outcome, values: &[u64], resumed: bool, timing: Option<Timing>) {
        let Some(shared) = self.recording() else { return };
        let find = |local: &Local| resumed.then(|| local.stack.find(Key::span(self.id))).flatten();
        let record = |flags, above| Extended::new(kind::END, outcome as u8 | flags, self.words(above));
        let is_closed = local::with(1 + u8::from(resumed), |local| {
            let lost_on_failure = 1 + u8::from(find(local).is_some());
            let room = local.reserve(WriteRequest { lost_on_failure, ..record(0, 0).request(values) });
            let frame = find(local).inspect(|&frame| local.stack.remove(frame));
            if let Some(room) = room {
                let record = frame.map_or(record(0, 0), |frame| record(flag::PAIRED, frame.above));
                record.write(local, room, values, 1 + u16::from(frame.is_some()));
                if let Some(timing) = timing.filter(|it| it.slow_ns != 0 || local.clock.is_notable(it.began, Delta(0)))
                {
                    self.judge(local, shared, timing, room);
                }
            }
            // A second end, which has no entry, must not free the slot: the first may still be closing it.
            if self.entry.is_some() && local.recent_spans.contains(self.id) {
                local.recent_spans.end(self.id);
            } else if let Some(entry) = self.entry.filter(|&entry| shared.open.close(entry)) {
                // Only a thread that could write is sure to return its cached entries when it ends.
                local.open_entries.put(shared, entry, room.is_some());
            }
            true
        });
        if let Some(entry) = self.entry.filter(|&entry| !is_closed && shared.open.close(entry)) {
            shared.open.release(entry);
        }
    }

    /// Applies the rules to the span, whose end has just been written in `end`.
    #[inline(never)]
    fn judge(self, local: &Local, shared: &Shared, Timing { began, slow_ns }: Timing, end: Room) {
        let Some(nanoseconds) = history::judge_duration(local, shared, self.site, began, slow_ns) else { return };
        let whole = self.entry.and_then(|entry| read_begin(shared, entry, self.id));
        let bare = [First::extended(kind::BEGIN, 0, BEGIN_WORDS).0, site_word(self.site, 0), self.id, 0];
        let (thread, begin) = whole.as_ref().map_or((local.number(), &bare[..]), |(thread, begin)| (*thread, begin));
        let opening = Opening { thread, ticks: began, record: &|at| begin.get(at).copied().unwrap_or(0) };
        history::keep(local, shared, self.site, end.reservation.words, Some((opening, nanoseconds)));
    }

    /// Records more values, which replace those of the same fields, in the open table too.
    pub(crate) fn update(self, values: &[u64]) {
        let Some(shared) = self.recording().filter(|_| !values.is_empty()) else { return };
        if redaction::applies_to(shared, self.site) {
            redaction::with_fields(self.site, values, move |_, values| self.write_update(shared, values));
        } else {
            self.write_update(shared, values);
        }
    }

    #[inline(always)]
    fn write_update(self, shared: &Shared, values: &[u64]) {
        local::with(1, |local| {
            Extended::new(kind::UPDATE, 0, self.words(0)).append(local, values);
            self.entry.inspect(|&entry| merge(shared, entry, self.site, self.id, values));
        });
    }

    /// Records that the span follows from `cause`.
    pub(crate) fn follows(self, cause: SharedSpan) {
        if self.is_recorded() && cause.is_recorded() {
            let record = Extended::new(kind::FOLLOWS, 0, [site_word(self.site, 0), self.id, cause.id]);
            local::with(1, |local| record.append(local, &[]));
        }
    }

    #[inline]
    pub(crate) fn is_recorded(self) -> bool {
        self.recording().is_some()
    }

    /// The id, or 0 if the span is not in this recording.
    #[inline]
    pub(super) fn recorded_id(self) -> u64 {
        self.recording().map_or(0, |_| self.id)
    }

    /// The recording, unless the span is not in it, as when it began in the process that this one was forked from.
    #[inline(always)]
    fn recording(self) -> Option<&'static Shared> {
        shared::get().filter(|shared| shared.owns_site(self.site))
    }

    /// Writes a resume, or a suspend from the top of the stack, and lets `change_stack` follow it. Gives `None` instead if
    /// the span is not in this recording.
    #[inline(always)]
    fn write_step(self, local: &Local, room: Room, step: SpanStep, change_stack: impl FnOnce()) -> Option<()> {
        if local.recent_spans.contains(self.id) {
            local.write_short(room, step.first(self.site, self.id), 1);
            change_stack();
        } else if local.owns_site(self.site) {
            let kind = if step == SpanStep::Resume { kind::RESUME } else { kind::SUSPEND };
            Extended::new(kind, 0, self.words(0)).commit(local, room, STEP_WORDS, 1);
            change_stack();
        } else {
            return None;
        }
        Some(())
    }

    #[inline(always)]
    fn words(self, above: u32) -> [u64; 2] {
        [site_word(self.site, above), self.id]
    }
}

/// Completes a begin of `words` words, whose values are in place.
#[inline(always)]
fn commit_begin(
    local: &Local,
    (room, words): (Room, usize),
    new: NewSpan,
    site: u32,
    parent: u64,
    resumes: bool,
) -> (SharedSpan, Ticks) {
    let id = new.id();
    let record = Extended::new(kind::BEGIN, if resumes { flag::PAIRED } else { 0 }, [site_word(site, 0), id, parent]);
    record.commit(local, room, words, 1 + u16::from(resumes));
    if resumes {
        local.push_frame(Key::span(id), room);
    }
    let began = local.clock.last();
    (SharedSpan { id, site, entry: local.recent_spans.add(new, began, room.reservation) }, began)
}
