//! Spans: work that leaves a thread's stack and comes back, perhaps on another thread.
//!
//! A [`Span`] has one owner, a future. A [`SharedSpan`] may be on several threads' stacks at once. Both write their
//! records through [`SpanIdentity`].

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::ring::OpenIndex;
use aftertrace_core::trace::Outcome;
use aftertrace_core::wire::Ticks;
use aftertrace_core::wire::record::{flag, kind, site_word};
use crossbeam_utils::CachePadded;

use super::call::trigger_if_slow;
use super::callsite::Active;
use super::extended::Extended;
use super::local::{self, Local, WriteRequest};
use super::mirror::merge;
use super::shared::{self, Shared};
use super::stack::Key;

/// Threads take ids in blocks of this many, so that they seldom share a write.
const ID_BLOCK: u64 = 256;
static ID_BLOCKS: CachePadded<AtomicU64> = CachePadded::new(AtomicU64::new(0));

/// A span that has begun. Its owner must end it.
#[derive(Debug)]
pub struct Span {
    id: u64,
    site: u32,
    mirror: Option<OpenIndex>,
    /// Its begin record is a frame on this thread's stack, and not yet in the open table.
    in_first_poll: bool,
    resumed: bool,
    began: Ticks,
    slow_ns: u64,
}

impl Span {
    /// Begins a span inside the thread's innermost one and resumes it, with one reading of the clock.
    #[inline(never)]
    pub fn begin_resumed(site: Active, values: &[u64]) -> Option<Span> {
        local::with(4, |local| {
            let id = next_id(local);
            let fixed = [site_word(site.id, 0), id, local.stack.current_span()];
            let record = Extended::new(kind::BEGIN, flag::PAIRED, fixed, values);
            let request = WriteRequest { records: 2, lost_on_failure: 4, ..record.request() };
            let written =
                record.append(local, request, move |stamp| local.stack.push(Key::span(id), stamp.ticks, stamp.place));
            let Active { id: site, slow_ns } = site;
            written.then(|| Span {
                id,
                site,
                mirror: None,
                in_first_poll: true,
                resumed: true,
                began: local.ticks(),
                slow_ns,
            })
        })
    }

    /// Puts the span on this thread's stack.
    #[inline(never)]
    pub fn resume(&mut self) {
        self.resumed = self.identity().resume();
    }

    /// Takes the span off this thread's stack. The first time, it goes into the open table.
    #[inline(never)]
    pub fn suspend(&mut self) {
        if std::mem::take(&mut self.resumed) {
            self.identity().suspend_after(Outcome::Returned, |shared, local, above| {
                if std::mem::take(&mut self.in_first_poll) {
                    match local.stack.get(above) {
                        Some(frame) => self.mirror = mirror(shared, local, self.began, frame.place as usize),
                        None => shared.count_untracked(),
                    }
                }
            });
        }
    }

    /// Ends the span, with encoded results, and takes it off the stack if it is there.
    #[inline(never)]
    pub fn end(self, outcome: Outcome, values: &[u64]) {
        self.identity().end_then(outcome, values, self.resumed, self.mirror, |local| {
            if self.slow_ns != 0 {
                trigger_if_slow(local, self.site, self.began, self.slow_ns);
            }
        });
    }

    #[inline(always)]
    fn identity(&self) -> SpanIdentity {
        SpanIdentity { id: self.id, site: self.site }
    }
}

/// The span that a new span or an event is part of.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Parent {
    /// The innermost one on the thread's stack.
    Contextual,
    /// This one, or none if it is not being recorded.
    Explicit(SpanIdentity),
}

/// A span that any thread may resume, and which is in the open table from its begin. One of them must end it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SharedSpan {
    pub(crate) identity: SpanIdentity,
    pub(crate) mirror: Option<OpenIndex>,
}

impl SharedSpan {
    /// Begins a span, without resuming it. If that cannot be written, none of the span's records are.
    #[inline]
    pub(crate) fn begin(site: Active, parent: Parent, values: &[u64]) -> SharedSpan {
        let Some(shared) = shared::get() else { return SharedSpan::default() };
        local::with(2, |local| {
            let identity = SpanIdentity { id: next_id(local), site: site.id };
            let parent = match parent {
                Parent::Contextual => local.stack.current_span(),
                Parent::Explicit(parent) => parent.recorded_id(),
            };
            let record = Extended::new(kind::BEGIN, 0, [site_word(site.id, 0), identity.id, parent], values);
            let place = &std::cell::Cell::new(0);
            if !record.append(local, WriteRequest { lost_on_failure: 2, ..record.request() }, move |stamp| {
                place.set(stamp.place)
            }) {
                return SharedSpan::default();
            }
            SharedSpan { identity, mirror: mirror(shared, local, local.ticks(), place.get()) }
        })
    }

    /// Records more values, which replace those of the same fields, in the open table too.
    pub(crate) fn update(self, values: &[u64]) {
        let Some(shared) = self.identity.recording().filter(|_| !values.is_empty()) else { return };
        let record = Extended::new(kind::UPDATE, 0, self.identity.words(0), values);
        local::with(1, |local| {
            record.append(local, record.request(), |_| ());
            self.mirror.inspect(|&entry| merge(shared, entry, self.identity.id, values));
        });
    }

    /// Ends the span. `resumed` says that it is still on this thread's stack.
    #[inline(always)]
    pub(crate) fn end(self, outcome: Outcome, resumed: bool) {
        if resumed {
            self.end_resumed(outcome)
        } else {
            self.identity.end_then(outcome, &[], false, self.mirror, |_| ())
        }
    }

    #[cold]
    fn end_resumed(self, outcome: Outcome) {
        self.identity.end_then(outcome, &[], true, self.mirror, |_| ());
    }
}

/// What names a span in its records. The default is of a span that is not recorded, for which nothing is written.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SpanIdentity {
    pub(crate) id: u64,
    pub(crate) site: u32,
}

impl SpanIdentity {
    /// Puts the span on this thread's stack, and says whether it did.
    #[inline(always)]
    pub(crate) fn resume(self) -> bool {
        let (record, key) = (Extended::new(kind::RESUME, 0, self.words(0), &[]), Key::span(self.id));
        self.is_recorded()
            && local::with(2, |local| {
                let request = WriteRequest { lost_on_failure: 2, ..record.request() };
                record.append(local, request, move |stamp| local.stack.push(key, stamp.ticks, stamp.place))
            })
    }

    /// Takes the span, which this thread has resumed, off its stack.
    #[inline]
    pub(crate) fn suspend(self, outcome: Outcome) {
        self.suspend_after(outcome, |_, _, _| ());
    }

    /// Records that the span follows from `cause`.
    pub(crate) fn follows(self, cause: SpanIdentity) {
        if self.is_recorded() && cause.is_recorded() {
            let record = Extended::new(kind::FOLLOWS, 0, [site_word(self.site, 0), self.id, cause.id], &[]);
            local::with(1, |local| record.append(local, record.request(), |_| ()));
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

    /// `first` is told how many frames are above the span's.
    #[inline(always)]
    fn suspend_after(self, outcome: Outcome, first: impl FnOnce(&Shared, &Local, u32)) {
        let Some(shared) = self.recording() else { return };
        local::with(
            1,
            #[inline(always)]
            |local| {
                let Some(above) = self.frames_above(local) else { return };
                first(shared, local, above);
                let record = Extended::new(kind::SUSPEND, outcome as u8, self.words(above), &[]);
                record.append(local, record.request(), |_| ());
                local.stack.remove(above);
            },
        );
    }

    /// `then` runs if the end was written.
    #[inline(always)]
    fn end_then(
        self,
        outcome: Outcome,
        values: &[u64],
        resumed: bool,
        mirror: Option<OpenIndex>,
        then: impl FnOnce(&Local),
    ) {
        let Some(shared) = self.recording() else { return };
        let cleared = local::with(
            1 + u8::from(resumed),
            #[inline(always)]
            |local| {
                let above = if resumed { self.frames_above(local) } else { None };
                let flags = outcome as u8 | above.map_or(0, |_| flag::PAIRED);
                let record = Extended::new(kind::END, flags, self.words(above.unwrap_or(0)), values);
                let records = 1 + u8::from(above.is_some());
                let written = record.append(
                    local,
                    WriteRequest { records, lost_on_failure: records, ..record.request() },
                    |_| (),
                );
                if let Some(above) = above {
                    local.stack.remove(above);
                }
                if written {
                    then(local);
                }
                // Only a thread that could write is sure to return its cached entries when it ends.
                mirror.inspect(|&entry| local.open_entries.unmirror(shared, entry, written));
                true
            },
        );
        if let Some(entry) = mirror.filter(|_| !cleared) {
            shared.open.clear(entry);
            shared.open.release(entry);
        }
    }

    /// The recording, unless the span is not in it, as when it began in the process that this one was forked from.
    #[inline(always)]
    fn recording(self) -> Option<&'static Shared> {
        shared::get().filter(|shared| shared.owns_site(self.site))
    }

    #[inline(always)]
    fn frames_above(self, local: &Local) -> Option<u32> {
        let key = Key::span(self.id);
        if local.stack.is_top(key) { Some(0) } else { local.stack.find(key) }
    }

    #[inline(always)]
    fn words(self, above: u32) -> [u64; 2] {
        [site_word(self.site, above), self.id]
    }
}

/// Copies the begin record at `place` in the thread's chunk into the open table.
#[inline(always)]
fn mirror(shared: &Shared, local: &Local, began: Ticks, place: usize) -> Option<OpenIndex> {
    let record = local.written(place);
    local.open_entries.mirror(shared, local.number(), began, |at| record.get(at).map_or(0, |word| word.load(Relaxed)))
}

#[inline(always)]
fn next_id(local: &Local) -> u64 {
    let last = local.last_span.get();
    let id = if last.is_multiple_of(ID_BLOCK) { ID_BLOCKS.fetch_add(1, Relaxed) * ID_BLOCK } else { last } + 1;
    local.last_span.set(id);
    id
}
