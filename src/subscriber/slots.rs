//! What is known of each open `tracing` span. It is on the heap, so it is there whether or not the span is recorded.
#![allow(unsafe_code, reason = "a reference is kept in an atomic")]

use std::num::NonZeroU64;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

use aftertrace_core::ring::OpenIndex;
use tracing_core::Metadata;

use crate::capture::{SharedSpan, SpanIdentity};

/// Slots are numbered from 1. Those below this are static, and the quickest to find.
const STATIC_SLOTS: usize = 1024;
const LOW_HALF: u64 = u32::MAX as u64;

static FIRST: [Slot; STATIC_SLOTS] = [const { Slot::new() }; STATIC_SLOTS];
/// The other slots, by the logarithm of their numbers.
static SEGMENTS: [OnceLock<Box<[Slot]>>; 32] = [const { OnceLock::new() }; 32];
static NEXT_NUMBER: AtomicU32 = AtomicU32::new(1);
/// A stack of free slots: a count of changes (high half), against mistaking an old top for today's, and the top or 0.
static FREE: AtomicU64 = AtomicU64::new(0);

/// Names a span: its slot's generation (high half) and number. Once the span has closed, it finds nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Handle(pub(super) NonZeroU64);

/// A slot that holds no span, and belongs to whoever has this.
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

/// It has a cache line to itself.
#[repr(align(64))]
pub(super) struct Slot {
    /// The generation (high half), and how many references there are.
    state: AtomicU64,
    metadata: AtomicPtr<Metadata<'static>>,
    parent: AtomicU64,
    id: AtomicU64,
    site: AtomicU32,
    mirror: AtomicU32,
    began_panicking: AtomicBool,
    /// The next slot on the free stack.
    below: AtomicU32,
}

impl Vacant {
    /// A slot from the free stack, or a new one. `None` if 2^32 spans are open.
    #[cold]
    pub(super) fn take() -> Option<Vacant> {
        let top = |stack: u64| slot(stack as u32).filter(|_| stack as u32 != 0);
        let popped = |stack| Some(changed(stack, top(stack)?.below.load(Relaxed)));
        // Acquire: pairs with the release in `give_back`.
        let number = FREE.fetch_update(Acquire, Acquire, popped).map(|stack| stack as u32).ok().or_else(new_number)?;
        Some(Vacant { number, slot: slot(number)? })
    }

    #[cold]
    pub(super) fn give_back(self) {
        // Release: pairs with the acquire in `take`.
        let _always = FREE.fetch_update(Release, Relaxed, |stack| {
            self.slot.below.store(stack as u32, Relaxed);
            Some(changed(stack, self.number))
        });
    }

    /// Makes it a span's, with one reference.
    #[inline]
    pub(super) fn fill(self, Contents { metadata, parent, span, began_panicking }: Contents) -> Option<Handle> {
        let Vacant { number, slot } = self;
        // Release: pairs with the acquire in `Slot::contents`.
        slot.metadata.store(ptr::from_ref(metadata).cast_mut(), Release);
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

    /// Takes a reference away. If it was the last, the slot is the caller's.
    #[inline(always)]
    pub(super) fn release(self) -> Option<(Contents, Vacant)> {
        let (number, slot) = (self.number(), slot(self.number())?);
        let one_less = |state| (2..u32::MAX).contains(&self.references(state)).then(|| state - 1);
        // Release and Acquire pair with each other: all uses of the span come before its close.
        let state = slot.state.fetch_update(Release, Acquire, one_less).err()?;
        if self.references(state) != 1 {
            return None;
        }
        // The only owner needs no exchange. A thread that the span was left entered on may be adding a reference just
        // now; that one is wiped out, and its handle finds nothing from here on.
        slot.state.store((state | LOW_HALF).wrapping_add(1), Relaxed);
        Some((slot.contents()?, Vacant { number, slot }))
    }

    #[inline]
    fn number(self) -> u32 {
        self.0.get() as u32
    }

    /// 0 if the state is of another generation.
    #[inline]
    fn references(self, state: u64) -> u32 {
        if (state ^ self.0.get()) <= LOW_HALF { state as u32 } else { 0 }
    }
}

impl Slot {
    const fn new() -> Slot {
        Slot {
            state: AtomicU64::new(0),
            metadata: AtomicPtr::new(ptr::null_mut()),
            parent: AtomicU64::new(0),
            id: AtomicU64::new(0),
            site: AtomicU32::new(0),
            mirror: AtomicU32::new(0),
            began_panicking: AtomicBool::new(false),
            below: AtomicU32::new(0),
        }
    }

    #[inline]
    pub(super) fn identity(&self) -> SpanIdentity {
        SpanIdentity { id: self.id.load(Relaxed), site: self.site.load(Relaxed) }
    }

    #[inline]
    pub(super) fn contents(&self) -> Option<Contents> {
        // Acquire: pairs with the release in `Vacant::fill`. The slot may have gone to a span whose metadata is new.
        let metadata = self.metadata.load(Acquire);
        // SAFETY: the pointer is null, or came from a `&'static Metadata` in `Vacant::fill`.
        let metadata = unsafe { metadata.as_ref() }?;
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

/// The number of a slot that has never been used, in a segment that is there.
fn new_number() -> Option<u32> {
    let number = NEXT_NUMBER.fetch_update(Relaxed, Relaxed, |number| number.checked_add(1)).ok()?;
    let segment = &SEGMENTS[number.ilog2() as usize];
    if slot(number).is_none() {
        // Allocated before the cell is entered, since an allocator may itself trace.
        let slots = std::iter::repeat_with(Slot::new).take(1 << number.ilog2()).collect();
        let _another_thread_was_first = segment.set(slots);
    }
    Some(number)
}

fn changed(stack: u64, top: u32) -> u64 {
    (stack | LOW_HALF).wrapping_add(1) | u64::from(top)
}
