//! A lock-free slab with one slot for each open `tracing` span. The slab is outside the recording, so a span has a slot
//! whether or not it is recorded.

use std::num::NonZeroU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use aftertrace_core::ring::OpenIndex;
use aftertrace_core::wire::Ticks;
use once_cell::race::OnceBox;
use tracing_core::Metadata;

use crate::capture::SharedSpan;
use crate::sys::AtomicRef;

/// Slots are numbered from 1. Slots with a number below this are in a static array, which is the fastest to index.
const STATIC_SLOTS: usize = 1024;
const LOW_HALF: u64 = u32::MAX as u64;
/// What a slot's next handle has more than its last.
const GENERATION: u64 = 1 << 32;
/// A count of further references that reaches this stays there.
const MAX_FURTHER: u64 = i32::MAX as u64;

static FIRST: [Slot; STATIC_SLOTS] = [const { Slot::new() }; STATIC_SLOTS];
/// The other slots, in segments indexed by the logarithm of their numbers. Threads race to fill a segment and none
/// waits, so a fork or a signal in the middle of filling it cannot deadlock.
static SEGMENTS: [OnceBox<Vec<Slot>>; 32] = [const { OnceBox::new() }; 32];
static NEXT_NUMBER: AtomicU32 = AtomicU32::new(1);
/// The stack of free slots. The low half is the top slot's number, or 0. The high half counts changes to the stack,
/// which prevents the ABA problem.
static FREE: AtomicU64 = AtomicU64::new(0);

/// Identifies a span by its slot's generation (high half) and number. A closed span's handle matches no slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Handle(pub(super) NonZeroU64);

/// Exclusive ownership of a slot that holds no span.
pub(super) struct Vacant {
    /// The handle of the slot's next span.
    handle: u64,
    slot: &'static Slot,
}

/// What a slot holds.
#[derive(Clone, Copy)]
pub(super) struct Contents {
    pub(super) metadata: &'static Metadata<'static>,
    /// The span that this one keeps open.
    pub(super) parent: Option<Handle>,
    pub(super) span: SharedSpan,
    pub(super) began: Ticks,
    pub(super) began_panicking: bool,
}

/// The state of one span. Each slot has a cache line to itself.
#[repr(align(64))]
pub(super) struct Slot {
    /// The span's handle, plus how many references there are beyond the first. A vacant slot has its next handle
    /// minus one, or 0 if it was never used.
    state: AtomicU64,
    metadata: AtomicRef<Metadata<'static>>,
    parent: AtomicU64,
    id: AtomicU64,
    began: AtomicU64,
    site: AtomicU32,
    entry: AtomicU32,
    began_panicking: AtomicBool,
    /// The next slot on the free stack.
    next_free: AtomicU32,
}

impl Vacant {
    /// A slot from the free stack, or a new one. `None` if 2^32 spans are open.
    #[cold]
    pub(super) fn take() -> Option<Vacant> {
        let top = |stack: u64| slot(stack as u32).filter(|_| stack as u32 != 0);
        let popped = |stack| Some(with_top(stack, top(stack)?.next_free.load(Relaxed)));
        // Acquire: pairs with the release in `give_back`.
        let number = FREE.fetch_update(Acquire, Acquire, popped).map(|stack| stack as u32).ok().or_else(new_number)?;
        let slot = slot(number)?;
        Some(Vacant { handle: slot.state.load(Relaxed) & !LOW_HALF | u64::from(number), slot })
    }

    #[cold]
    pub(super) fn give_back(self) {
        // Release: pairs with the acquire in `take`.
        let _always = FREE.fetch_update(Release, Relaxed, |stack| {
            self.slot.next_free.store(stack as u32, Relaxed);
            Some(with_top(stack, self.handle as u32))
        });
    }

    /// Stores a span in the slot, with one reference.
    #[inline(always)]
    pub(super) fn fill(self, Contents { metadata, parent, span, began, began_panicking }: Contents) -> Option<Handle> {
        let Vacant { handle, slot } = self;
        slot.metadata.set_release(Some(metadata));
        slot.parent.store(parent.map_or(0, |parent| parent.0.get()), Relaxed);
        slot.id.store(span.id, Relaxed);
        slot.began.store(began.0, Relaxed);
        slot.site.store(span.site, Relaxed);
        slot.entry.store(span.entry.map_or(0, |entry| entry.0.get()), Relaxed);
        slot.began_panicking.store(began_panicking, Relaxed);
        // Release: pairs with the acquires in `Handle`'s methods.
        slot.state.store(handle, Release);
        NonZeroU64::new(handle).map(Handle)
    }
}

impl Handle {
    /// The span's slot, if it is open.
    #[inline(always)]
    pub(super) fn slot(self) -> Option<&'static Slot> {
        // Acquire: pairs with the release in `Vacant::fill`.
        slot(self.number()).filter(|slot| self.further(slot.state.load(Acquire)) <= MAX_FURTHER)
    }

    /// The span's slot, if this is its only reference.
    #[inline(always)]
    pub(super) fn sole_slot(self) -> Option<&'static Slot> {
        // Acquire: pairs with the releases in `Vacant::fill` and `release`.
        slot(self.number()).filter(|slot| slot.state.load(Acquire) == self.0.get())
    }

    /// Adds a reference, and says whether the span is open.
    #[inline]
    pub(super) fn retain(self) -> bool {
        let one_more = |state: u64| {
            let further = self.further(state);
            (further <= MAX_FURTHER).then(|| state.wrapping_add((further < MAX_FURTHER).into()))
        };
        slot(self.number()).is_some_and(|slot| slot.state.fetch_update(Relaxed, Relaxed, one_more).is_ok())
    }

    /// Drops a reference. If that was the last one, returns the span's contents and its vacant slot.
    #[inline]
    pub(super) fn release(self) -> Option<(Contents, Vacant)> {
        let slot = slot(self.number())?;
        let one_less = |state: u64| (1..MAX_FURTHER).contains(&self.further(state)).then(|| state.wrapping_sub(1));
        // Release and Acquire pair with each other: all uses of the span come before its close.
        let state = slot.state.fetch_update(Release, Acquire, one_less).err()?;
        (state == self.0.get()).then(|| Some((slot.contents()?, self.vacate(slot))))?
    }

    /// What `slot` will be after [`vacate`](Self::vacate).
    #[inline(always)]
    pub(super) fn vacant(self, slot: &'static Slot) -> Vacant {
        Vacant { handle: self.0.get().wrapping_add(GENERATION), slot }
    }

    /// Drops the only reference to `slot`, which needs no compare-and-swap. A thread on which the span was left entered
    /// may be adding a reference just now; this discards that reference, and that thread's handle then matches no slot.
    #[inline(always)]
    pub(super) fn vacate(self, slot: &'static Slot) -> Vacant {
        let vacant = self.vacant(slot);
        slot.state.store(vacant.handle.wrapping_sub(1), Relaxed);
        vacant
    }

    #[inline(always)]
    fn number(self) -> u32 {
        self.0.get() as u32
    }

    /// The references in `state` beyond the first. It is over [`MAX_FURTHER`] if the span has closed.
    #[inline(always)]
    fn further(self, state: u64) -> u64 {
        state.wrapping_sub(self.0.get())
    }
}

impl Slot {
    const fn new() -> Slot {
        Slot {
            state: AtomicU64::new(0),
            metadata: AtomicRef::none(),
            parent: AtomicU64::new(0),
            id: AtomicU64::new(0),
            began: AtomicU64::new(0),
            site: AtomicU32::new(0),
            entry: AtomicU32::new(0),
            began_panicking: AtomicBool::new(false),
            next_free: AtomicU32::new(0),
        }
    }

    #[inline(always)]
    pub(super) fn parent(&self) -> Option<Handle> {
        NonZeroU64::new(self.parent.load(Relaxed)).map(Handle)
    }

    /// As [`span`](Self::span), without the entry, which only an update or a slow end needs.
    #[inline(always)]
    pub(super) fn identity(&self) -> SharedSpan {
        SharedSpan { id: self.id.load(Relaxed), site: self.site.load(Relaxed), entry: None }
    }

    #[inline]
    pub(super) fn span(&self) -> SharedSpan {
        let entry = std::num::NonZeroU32::new(self.entry.load(Relaxed)).map(OpenIndex);
        SharedSpan { entry, ..self.identity() }
    }

    #[inline]
    pub(super) fn contents(&self) -> Option<Contents> {
        let metadata = self.metadata.get()?;
        Some(Contents {
            metadata,
            parent: self.parent(),
            span: self.span(),
            began: Ticks(self.began.load(Relaxed)),
            began_panicking: self.began_panicking.load(Relaxed),
        })
    }
}

#[inline(always)]
fn slot(number: u32) -> Option<&'static Slot> {
    FIRST.get(number as usize).or_else(|| {
        let segment = number.checked_ilog2()?;
        SEGMENTS[segment as usize].get()?.get((number ^ 1 << segment) as usize)
    })
}

/// The number of a slot that has never been used. Allocates the slot's segment if necessary.
fn new_number() -> Option<u32> {
    let number = NEXT_NUMBER.fetch_update(Relaxed, Relaxed, |number| number.checked_add(1)).ok()?;
    if slot(number).is_none() {
        let slots = std::iter::repeat_with(Slot::new).take(1 << number.ilog2());
        SEGMENTS[number.ilog2() as usize].get_or_init(|| Box::new(slots.collect()));
    }
    Some(number)
}

/// The free stack with `top` as its top slot, and one more change counted.
fn with_top(stack: u64, top: u32) -> u64 {
    (stack | LOW_HALF).wrapping_add(1) | u64::from(top)
}
