//! Each thread's recording state, and the functions through which every record is appended to its ring.
//!
//! A record has a fast path, which changes nothing unless all is as usual, and a slow path that starts again from the
//! beginning. The fast path makes no call, so it saves no registers.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, compiler_fence};

use aftertrace_core::ring::{Producer, Reservation, RingIndex};
use aftertrace_core::sys::{clock, keeping_errno};
use aftertrace_core::wire::chunk::{Dropped, Header};
use aftertrace_core::wire::record::{First, cpu, wrap};
use aftertrace_core::wire::{ThreadNumber, Ticks};

use super::mirror::EntryCache;
use super::payload::Payload;
use super::recent_spans::RecentSpans;
use super::self_tracing_guard::detect_recorder_thread;
use super::shared::{self, Shared};
use super::stack::{Key, Stack};
use super::thread_clock::{Delta, ThreadClock};
use super::thread_ring::ThreadRing;
use crate::sys::{alternate_stack, thread};

/// How long a thread that got no chunk or slot counts its records as lost before it tries again.
const RETRY_NS: u64 = 50_000;
/// A thread that has lost this many records for having no ring counts as busy.
const BUSY_RECORDS: u64 = 256;
/// The most words that precede a record to give its absolute time and its processor.
const PREAMBLE_WORDS: usize = 4;

thread_local! {
    // The state is constant and has no destructor, so it exists throughout a thread's life and costs one addition to find.
    static LOCAL: Local = const { Local::new() };
}
const _: () = assert!(!std::mem::needs_drop::<Local>());

/// One thread's state. Its fields that are not atomic are used only inside [`with`].
#[repr(C)]
pub(super) struct Local {
    /// A record is being written. A signal handler that finds this flag set must not write one.
    busy: AtomicBool,
    /// The first site id of the thread's recording, or the largest number until the thread has joined one.
    first_site: Cell<u32>,
    pub(super) clock: ThreadClock,
    producer: Producer<'static>,
    pub(super) recent_spans: RecentSpans,
    pub(super) stack: Stack,
    pub(super) open_entries: EntryCache,
    role: Cell<Role>,
    /// The ring's index plus one, or 0.
    ring: AtomicU32,
    number: AtomicU64,
    /// How many records the thread has lost for having no ring.
    refused_records: AtomicU64,
    /// Why the thread last got no room, and when.
    refused: Cell<Option<(Dropped, Ticks)>>,
    thread_ring: RefCell<Option<ThreadRing>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Recording,
    Ended,
    /// A thread of the recorder's own.
    Recorder,
}

/// The size and kind of what is about to be written.
#[derive(Clone, Copy)]
pub(super) struct WriteRequest {
    pub(super) words: usize,
    /// How many records are lost if the write fails. Losing an entry also loses its exit.
    pub(super) lost_on_failure: u8,
    pub(super) timed: bool,
    /// Whether the caller is outside the allocator.
    pub(super) may_allocate: bool,
}

impl WriteRequest {
    /// One timed record.
    #[inline(always)]
    pub(super) const fn of(words: usize) -> WriteRequest {
        WriteRequest { words, lost_on_failure: 1, timed: true, may_allocate: true }
    }
}

/// The space and the time for a record.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub(super) reservation: Reservation<'static>,
    pub(super) delta: Delta,
}

/// Runs the fast path `work` on this thread's state, unless that is in use by code that a signal interrupted.
#[inline(always)]
pub(super) fn try_with<R>(work: impl FnOnce(&Local) -> Option<R>) -> Option<R> {
    thread::with_inlined(
        &LOCAL,
        #[inline(always)]
        |local| {
            if local.busy.load(Relaxed) {
                return None;
            }
            // The fences pair with the load above, as made by a signal handler on this same thread.
            local.busy.store(true, Relaxed);
            compiler_fence(SeqCst);
            let result = work(local);
            compiler_fence(SeqCst);
            local.busy.store(false, Relaxed);
            result
        },
    )
}

/// As [`try_with`], for a slow path. If the state is in use, it counts `lost_on_failure` records as lost.
#[inline(always)]
pub(super) fn with<R: Default>(lost_on_failure: u8, work: impl FnOnce(&Local) -> R) -> R {
    try_with(|local| Some(work(local))).unwrap_or_else(|| {
        LOCAL.with(|local| local.count_dropped(Dropped::Reentered, lost_on_failure));
        R::default()
    })
}

/// The calling thread's number, if it has recorded. A signal handler may call it.
pub(crate) fn thread_number() -> Option<ThreadNumber> {
    Some(LOCAL.with(|local| local.number.load(Relaxed))).filter(|&number| number != 0).map(ThreadNumber)
}

/// Makes the calling thread one of the recorder's own, whose records are neither written nor counted.
pub(crate) fn never_record_here() {
    LOCAL.with(|local| local.role.set(Role::Recorder));
}

/// In a forked child: makes the one thread that is left forget the parent's recording, without touching its rings.
pub(crate) fn forget_parent() {
    LOCAL.with(|local| {
        local.producer.abandon();
        local.stack.clear();
        local.recent_spans.forget();
        local.first_site.set(u32::MAX);
        local.ring.store(0, Relaxed);
        local.number.store(0, Relaxed);
        local.refused.set(None);
        if let Some(thread_ring) =
            local.thread_ring.try_borrow_mut().ok().and_then(|mut thread_ring| thread_ring.take())
        {
            // The list of free entries is on the heap, so this changes only the child's copy.
            local.open_entries.give_back(thread_ring.shared);
        }
    });
}

impl Local {
    const fn new() -> Local {
        Local {
            busy: AtomicBool::new(false),
            first_site: Cell::new(u32::MAX),
            clock: ThreadClock::new(),
            producer: Producer::new(),
            recent_spans: RecentSpans::new(),
            stack: Stack::new(),
            open_entries: EntryCache::new(),
            role: Cell::new(Role::Recording),
            ring: AtomicU32::new(0),
            number: AtomicU64::new(0),
            refused_records: AtomicU64::new(0),
            refused: Cell::new(None),
            thread_ring: RefCell::new(None),
        }
    }

    /// The fast path of [`reserve`](Self::reserve).
    #[inline(always)]
    #[expect(clippy::question_mark, reason = "in a debug build `?` is two calls")]
    pub(super) fn try_reserve(&self, words: usize, timed: bool) -> Option<Room> {
        let Some(delta) = self.try_time(timed) else { return None };
        let Some(reservation) = self.producer.reserve(words) else { return None };
        Some(Room { reservation, delta })
    }

    /// As [`try_reserve`](Self::try_reserve), with `values` stored after `fixed` words. It also gives the record's
    /// length. The values come before the clock, so that they need not be kept in registers meanwhile.
    #[inline(always)]
    pub(super) fn try_reserve_with(&self, fixed: usize, values: impl Payload, timed: bool) -> Option<(Room, usize)> {
        let reservation = self.producer.reserve(fixed + values.max_words())?;
        let words = fixed + values.write(reservation.words.get(fixed..)?)?;
        Some((Room { reservation, delta: self.try_time(timed)? }, words))
    }

    /// Makes room for `request`, and writes its preamble. Gives `None` if its records were counted as lost instead.
    #[inline(never)]
    pub(super) fn reserve(&self, request: WriteRequest) -> Option<Room> {
        if !self.producer.has_room(request.words + PREAMBLE_WORDS) {
            if let Err(cause) = keeping_errno(|| self.next_chunk(request))? {
                self.count_dropped(cause, request.lost_on_failure);
                return None;
            }
            // The chunk's header has the time and the processor.
            return self.try_reserve(request.words, false);
        }
        self.try_reserve(request.words, request.timed).or_else(|| {
            let (ticks, moved_to) = self.clock.read();
            if moved_to.is_some() || ticks.0.wrapping_sub(self.clock.last().0) > u32::MAX.into() {
                self.clock.set_last(ticks);
                self.producer.append(wrap(ticks), 0);
            }
            moved_to.inspect(|&number| _ = self.producer.append(cpu(number), 0));
            let delta = Delta(ticks.0.wrapping_sub(self.clock.last().0));
            Some(Room { reservation: self.producer.reserve(request.words)?, delta })
        })
    }

    /// Publishes the first `words` words of `room`, which make `records` records.
    #[inline(always)]
    pub(super) fn commit(&self, room: Room, words: usize, records: u16) {
        self.producer.commit(room.reservation, words, records);
        self.clock.advance(room.delta);
    }

    /// Adds a frame for the record that has just been committed in `room`. The stack must not be full.
    #[inline(always)]
    pub(super) fn push_frame(&self, key: Key, room: Room) {
        self.stack.push(key, self.clock.last(), room.reservation.place);
    }

    /// Writes and commits a record of one word.
    #[inline(always)]
    pub(super) fn write_short(&self, room: Room, first: First, records: u16) {
        if let [word, ..] = room.reservation.words {
            word.store(first.after(room.delta.0 as u32), Relaxed);
        }
        self.commit(room, 1, records);
    }

    #[inline(always)]
    fn try_time(&self, timed: bool) -> Option<Delta> {
        if timed { self.clock.try_read() } else { Some(Delta(0)) }
    }

    /// Whether `site` is of the recording that this thread has joined, rather than 0 or from before a fork.
    #[inline(always)]
    pub(super) fn owns_site(&self, site: u32) -> bool {
        site >= self.first_site.get()
    }

    /// Lets a thread that has no ring yet have one that is reserved for busy threads, since its next record is a rare one.
    pub(super) fn count_as_busy(&self) {
        if self.number().0 == 0 && self.refused_records.fetch_max(BUSY_RECORDS, Relaxed) < BUSY_RECORDS {
            self.refused.set(None);
        }
    }

    /// The words of the thread's current chunk.
    #[inline]
    pub(super) fn chunk(&self) -> &'static [AtomicU64] {
        self.producer.chunk()
    }

    /// Gives `take` the header of the current chunk, and how many records the thread has written.
    pub(super) fn with_header(&self, take: impl FnOnce(&Header, u64)) {
        if let Ok(Some(ThreadRing { header, .. })) = self.thread_ring.try_borrow().as_deref() {
            take(header, header.records_before + u64::from(self.producer.records()));
        }
    }

    /// Copies the begin records of the spans that are still pending into the open table.
    pub(super) fn mirror_recent_spans(&self, shared: &Shared) {
        self.recent_spans.mirror(shared, self.number(), self.producer.chunk());
    }

    /// Moves on to a new chunk, joining the recording first if need be. Gives `None` if this thread does not record.
    fn next_chunk(&self, request: WriteRequest) -> Option<Result<(), Dropped>> {
        let shared = shared::get()?;
        match (self.role.get(), self.refused.get()) {
            (Role::Recorder, _) => return None,
            (Role::Ended, _) => return Some(Err(Dropped::ThreadEnded)),
            (_, Some((cause, then))) if (1..RETRY_NS).contains(&shared.nanoseconds(then, clock::now())) => {
                return Some(Err(cause));
            }
            _ => {}
        }
        let mut thread_ring = self.thread_ring.try_borrow_mut().ok()?;
        if thread_ring.is_none() && shared.allocator.admits_thread(self.refused_records.load(Relaxed) >= BUSY_RECORDS) {
            *thread_ring = ThreadRing::join(shared, request.may_allocate).inspect(|thread_ring| {
                self.ring.store(thread_ring.ring.0 + 1, Relaxed);
                self.number.store(thread_ring.header.thread.0, Relaxed);
                self.first_site.set(shared.first_site());
                thread::call_at_end(leave);
                alternate_stack::provide();
            });
        }
        self.mirror_recent_spans(shared);
        let moved = thread_ring
            .as_mut()
            .ok_or(Dropped::NoRoom)
            .and_then(|thread_ring| thread_ring.next_chunk(&self.producer, &self.stack, &self.clock));
        self.refused.set(moved.err().map(|cause| (cause, clock::now())));
        if moved.is_err() {
            // Closing the chunk puts the lost records between two chunks, so the next checkpoint restores the open calls.
            self.producer.close();
        }
        Some(moved)
    }

    #[cold]
    #[inline(never)]
    pub(super) fn count_dropped(&self, cause: Dropped, records: u8) {
        let Some(shared) = shared::get() else { return };
        match self.ring.load(Relaxed).checked_sub(1).and_then(|ring| shared.live.thread_slot(RingIndex(ring))) {
            Some(slot) => slot.count_dropped(cause, records.into()),
            None => {
                self.refused_records.fetch_add(records.into(), Relaxed);
                shared.live.count_dropped(cause, records.into());
            }
        }
    }

    /// The thread's number, which is 0 until it has recorded.
    #[inline(always)]
    pub(super) fn number(&self) -> ThreadNumber {
        ThreadNumber(self.number.load(Relaxed))
    }

    /// Whether this is one of the recorder's own threads, even before its body has said so.
    #[inline(always)]
    pub(super) fn is_recorder_thread(&self) -> bool {
        self.number().0 == 0 && detect_recorder_thread()
    }
}

/// Returns the thread's chunks, slot and cached entries as the thread ends.
fn leave() {
    with(0, |local| {
        local.role.set(Role::Ended);
        local.ring.store(0, Relaxed);
        // It pairs with a signal handler's load in `count_dropped`, which must not find a slot that is being freed.
        compiler_fence(SeqCst);
        if let Some(thread_ring) =
            local.thread_ring.try_borrow_mut().ok().and_then(|mut thread_ring| thread_ring.take())
        {
            local.mirror_recent_spans(thread_ring.shared);
            local.recent_spans.give_back(thread_ring.shared);
            local.open_entries.give_back(thread_ring.shared);
            thread_ring.leave(&local.producer);
        }
    });
    alternate_stack::release();
}
