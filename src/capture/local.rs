//! Each thread's recording state, and the functions through which every record is appended to its ring.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, compiler_fence};

use aftertrace_core::ring::{Producer, RingIndex, store_all};
use aftertrace_core::sys::{clock, keeping_errno};
use aftertrace_core::wire::chunk::Dropped;
use aftertrace_core::wire::record::{cpu, wrap};
use aftertrace_core::wire::{ThreadNumber, Ticks};

use super::mirror::EntryCache;
use super::self_tracing_guard::detect_recorder_thread;
use super::shared;
use super::stack::Stack;
use super::thread_ring::ThreadRing;
use crate::sys::{alternate_stack, thread};

/// How long a thread that got no chunk or slot counts its records as lost before it tries again.
const RETRY_NS: u64 = 50_000;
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
    /// The time of the last record.
    ticks: Cell<Ticks>,
    /// A record within this many ticks of the last one needs no preamble.
    window: Cell<u64>,
    /// The thread's copy of [`clock::offset`]. A jump of the counter leads to the slow path, which refreshes it.
    offset: Cell<u64>,
    producer: Producer<'static>,
    pub(super) stack: Stack,
    pub(super) open_entries: EntryCache,
    /// The last id of a span.
    pub(super) last_span: Cell<u64>,
    cpu: Cell<Option<u32>>,
    role: Cell<Role>,
    /// The ring's index plus one, or 0.
    ring: AtomicU32,
    number: AtomicU64,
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
    /// How many records the words make.
    pub(super) records: u8,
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
        WriteRequest { words, records: 1, lost_on_failure: 1, timed: true, may_allocate: true }
    }
}

/// When and where a record is being written.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    pub(super) ticks: Ticks,
    pub(super) delta: u32,
    pub(super) place: usize,
}

/// Runs `work` on this thread's state. If that is in use, by code that a signal interrupted, counts `lost_on_failure` records
/// as lost instead.
#[inline(always)]
pub(super) fn with<R: Default>(lost_on_failure: u8, work: impl FnOnce(&Local) -> R) -> R {
    thread::with_inlined(
        &LOCAL,
        #[inline(always)]
        |local| {
            if local.busy.load(Relaxed) {
                local.count_dropped(Dropped::Reentered, lost_on_failure);
                return R::default();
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
            ticks: Cell::new(Ticks(0)),
            window: Cell::new(0),
            offset: Cell::new(0),
            producer: Producer::new(),
            stack: Stack::new(),
            open_entries: EntryCache::new(),
            last_span: Cell::new(0),
            cpu: Cell::new(None),
            role: Cell::new(Role::Recording),
            ring: AtomicU32::new(0),
            number: AtomicU64::new(0),
            refused: Cell::new(None),
            thread_ring: RefCell::new(None),
        }
    }

    /// Lets `fill` store the words of `request`, and commits them. Says `false` if they were counted as lost instead.
    #[inline(always)]
    pub(super) fn append(&self, request: WriteRequest, fill: impl Fn(&[AtomicU64], Stamp) + Copy) -> bool {
        let ticks = if request.timed { self.read_clock() } else { self.ticks.get() };
        // One comparison rules out a clock that went back, a delta too large and a move to another processor.
        let is_recent = !request.timed || ticks.0.wrapping_sub(self.ticks.get().0) < self.window.get();
        is_recent && self.append_at(ticks, request, fill) || self.append_slow_path(ticks, request, fill)
    }

    /// As [`append`](Self::append), for a caller that saves its registers anyway. After making room it continues on the
    /// fast path, so `fill` and its captures are never copied to the stack.
    #[inline(always)]
    pub(super) fn append_inline(&self, request: WriteRequest, fill: impl Fn(&[AtomicU64], Stamp)) -> bool {
        let mut ticks = if request.timed { self.read_clock() } else { self.ticks.get() };
        let is_recent = !request.timed || ticks.0.wrapping_sub(self.ticks.get().0) < self.window.get();
        if !(is_recent && self.producer.has_room(request.words)) {
            let Some(prepared) = self.prepare(ticks, request) else { return false };
            ticks = prepared;
        }
        self.append_at(ticks, request, fill)
    }

    #[inline(always)]
    fn read_clock(&self) -> Ticks {
        Ticks(clock::counter().0.wrapping_add(self.offset.get()))
    }

    fn read_clock_anew(&self) -> Ticks {
        let ticks = clock::now();
        self.offset.set(clock::offset());
        ticks
    }

    #[inline(always)]
    fn append_at(&self, ticks: Ticks, request: WriteRequest, fill: impl Fn(&[AtomicU64], Stamp)) -> bool {
        self.producer.append(
            request.words,
            request.records.into(),
            #[inline(always)]
            |room, place| {
                let delta = ticks.0.wrapping_sub(self.ticks.replace(ticks).0) as u32;
                fill(room, Stamp { ticks, delta, place });
            },
        )
    }

    #[cold]
    #[inline(never)]
    fn append_slow_path(&self, counter: Ticks, request: WriteRequest, fill: impl Fn(&[AtomicU64], Stamp)) -> bool {
        self.prepare(counter, request).is_some_and(|ticks| self.append_at(ticks, request, fill))
    }

    /// Makes room for `request`, writes its preamble, and gives the record's time.
    #[cold]
    #[inline(never)]
    fn prepare(&self, counter: Ticks, request: WriteRequest) -> Option<Ticks> {
        let mut reading =
            Some(counter).filter(|&ticks| self.window.get() != 0 && clock::is_current(ticks, self.offset.get()));
        if !self.producer.has_room(request.words + PREAMBLE_WORDS) {
            if let Err(cause) = keeping_errno(|| self.next_chunk(request))? {
                self.count_dropped(cause, request.lost_on_failure);
                return None;
            }
            reading = Some(self.ticks.get());
        }
        if !request.timed {
            return Some(self.ticks.get());
        }
        let ticks = reading.unwrap_or_else(|| self.read_clock_anew());
        let put = |words: [u64; 2]| self.producer.append(2, 0, |room, _| store_all(room, words));
        let moved_to = thread::cpu().filter(|&now| self.cpu.replace(Some(now)) != Some(now));
        if moved_to.is_some() || ticks.0.wrapping_sub(self.ticks.get().0) > u32::MAX.into() {
            self.ticks.set(ticks);
            put(wrap(ticks));
        }
        moved_to.map(cpu).map(put);
        Some(ticks)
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
        if thread_ring.is_none() {
            *thread_ring = ThreadRing::join(shared, request.may_allocate).inspect(|thread_ring| {
                self.ring.store(thread_ring.ring.0 + 1, Relaxed);
                self.number.store(thread_ring.header.thread.0, Relaxed);
                self.window.set(clock::window());
                thread::call_at_end(leave);
                alternate_stack::provide();
            });
        }
        let moved = thread_ring.as_mut().ok_or(Dropped::NoRoom).and_then(|thread_ring| {
            thread_ring.next_chunk(&self.producer, &self.stack)?;
            self.ticks.set(thread_ring.header.ticks);
            self.offset.set(clock::offset());
            self.cpu.set(thread_ring.header.cpu);
            Ok(())
        });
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
            None => shared.live.count_dropped(cause, records.into()),
        }
    }

    /// The time of the last record.
    #[inline(always)]
    pub(super) fn ticks(&self) -> Ticks {
        self.ticks.get()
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

    /// The current chunk's words from `place` on.
    #[inline(always)]
    pub(super) fn written(&self, place: usize) -> &'static [AtomicU64] {
        self.producer.chunk().get(place..).unwrap_or(&[])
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
            local.open_entries.give_back(thread_ring.shared);
            thread_ring.leave(&local.producer);
        }
    });
    alternate_stack::release();
}
