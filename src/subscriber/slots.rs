//! A lock-free slab with one slot for each open `tracing` span. The slab is outside the recording, so a span has a slot
//! whether or not it is recorded.

use std::num::NonZeroU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use aftertrace_core::ring::OpenIndex;
use once_cell::race::OnceBox;
use tracing_core::Metadata;

use crate::capture::{SharedSpan, SpanIdentity};
use crate::sys::AtomicRef;

/// Slots are numbered from 1. Slots with a number below this are in a static array, which is the fastest to index.
const STATIC_SLOTS: usize = 1024;
const LOW_HALF: u64 = u32::MAX as u64;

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
    number: u32,
    slot: &'static Slot,
}

/// What a slot holds.
#[derive(Clone, Copy)]
pub(super) struct Contents {
    pub(super) metadata: &'static Metadata<'static>,
    /// The span that this one keeps open.
    pub(super) parent: Option<Handle>,
    pub(super) span: SharedSpan,
    pub(super) began_panicking: bool,
}

/// The state of one span. Each slot has a cache line to itself.
#[repr(align(64))]
pub(super) struct Slot {
    /// The generation (high half), and how many references there are.
    state: AtomicU64,
    metadata: AtomicRef<Metadata<'static>>,
    parent: AtomicU64,
    id: AtomicU64,
    site: AtomicU32,
    mirror: AtomicU32,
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
        Some(Vacant { number, slot: slot(number)? })
    }

    #[cold]
    pub(super) fn give_back(self) {
        // Release: pairs with the acquire in `take`.
        let _always = FREE.fetch_update(Release, Relaxed, |stack| {
            self.slot.next_free.store(stack as u32, Relaxed);
            Some(with_top(stack, self.number))
        });
    }

    /// Stores a span in the slot, with one reference.
    #[inline]
    pub(super) fn fill(self, Contents { metadata, parent, span, began_panicking }: Contents) -> Option<Handle> {
        let Vacant { number, slot } = self;
        slot.metadata.set_release(Some(metadata));
        slot.parent.store(parent.map_or(0, |parent| parent.0.get()), Relaxed);
        slot.id.store(span.identity.id, Relaxed);
        slot.site.store(span.identity.site, Relaxed);
        slot.mirror.store(span.mirror.map_or(0, |entry| entry.0.get()), Relaxed);
        slot.began_panicking.store(began_panicking, Relaxed);
        let generation = slot.state.load(Relaxed) & !LOW_HALF;
        // Release: pairs with the acquires in `Handle`'s methods.
        slot.state.store(generation | 1, Release);
        NonZeroU64::new(generation | u64::from(number)).map(Handle)
    }
}

impl Handle {
    /// The span's slot, if it is open.
    #[inline]
    pub(super) fn slot(self) -> Option<&'static Slot> {
        // Acquire: pairs with the release in `Vacant::fill`.
        slot(self.number()).filter(|slot| self.references(slot.state.load(Acquire)) > 0)
    }

    /// Adds a reference, and says whether the span is open. A count that reaches its limit stays there.
    #[inline]
    pub(super) fn retain(self) -> bool {
        let one_more = |state| Some(self.references(state)).filter(|&n| n > 0).map(|n| state + u64::from(n < u32::MAX));
        slot(self.number()).is_some_and(|slot| slot.state.fetch_update(Relaxed, Relaxed, one_more).is_ok())
    }

    /// Drops a reference. If that was the last one, returns the span's contents and its vacant slot.
    #[inline(always)]
    pub(super) fn release(self) -> Option<(Contents, Vacant)> {
        let (number, slot) = (self.number(), slot(self.number())?);
        let one_less = |state| (2..u32::MAX).contains(&self.references(state)).then(|| state - 1);
        // Release and Acquire pair with each other: all uses of the span come before its close.
        let state = slot.state.fetch_update(Release, Acquire, one_less).err()?;
        if self.references(state) != 1 {
            return None;
        }
        // The last owner needs no compare-and-swap. A thread on which the span was left entered may be adding a
        // reference just now; this store discards that reference, and that thread's handle then matches no slot.
        slot.state.store((state | LOW_HALF).wrapping_add(1), Relaxed);
        Some((slot.contents()?, Vacant { number, slot }))
    }

    #[inline]
    fn number(self) -> u32 {
        self.0.get() as u32
    }

    /// The reference count in `state`, or 0 if `state` belongs to another generation than this handle.
    #[inline]
    fn references(self, state: u64) -> u32 {
        if (state ^ self.0.get()) <= LOW_HALF { state as u32 } else { 0 }
    }
}

impl Slot {
    const fn new() -> Slot {
        Slot {
            state: AtomicU64::new(0),
            metadata: AtomicRef::none(),
            parent: AtomicU64::new(0),
            id: AtomicU64::new(0),
            site: AtomicU32::new(0),
            mirror: AtomicU32::new(0),
            began_panicking: AtomicBool::new(false),
            next_free: AtomicU32::new(0),
        }
    }

    #[inline]
    pub(super) fn identity(&self) -> SpanIdentity {
        SpanIdentity { id: self.id.load(Relaxed), site: self.site.load(Relaxed) }
    }

    #[inline]
    pub(super) fn contents(&self) -> Option<Contents> {
        let metadata = self.metadata.get()?;
        let mirror = std::num::NonZeroU32::new(self.mirror.load(Relaxed)).map(OpenIndex);
        Some(Contents {
            metadata,
            parent: NonZeroU64::new(self.parent.load(Relaxed)).map(Handle),
            span: SharedSpan { identity: self.identity(), mirror },
            began_panicking: self.began_panicking.load(Relaxed),
        })
    }
}

#[inline]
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
