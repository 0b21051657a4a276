//! Who holds a lock, and whether anybody waits for it. Without waiters that costs a few plain stores and loads.
//!
//! A waiter records the holder that it finds. Whoever takes the lock while somebody waits records that too, so the last
//! holder on record is always the current one.
#![forbid(unsafe_code)]

use std::panic::Location;

use super::records::{self, HoldSpan, Lock};
use crate::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::atomic::{AtomicU32, AtomicU64, const_fn};
use crate::sys::AtomicRef;

/// A bit beside the count of waiters, which says that the holder has a span to end.
const HAS_SPAN: u32 = 1 << 31;

/// Where a lock was asked for, if that is known.
pub(crate) type Place = Option<&'static Location<'static>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    Exclusive,
    Shared,
}

/// The state beside one lock.
pub(crate) struct Contention {
    waiters: AtomicU32,
    /// The tid of the holder, or of the longest among the readers as far as that is known; or 0.
    holder: AtomicU32,
    place: AtomicRef<Location<'static>>,
    /// Since when the holder has kept others waiting, in ticks.
    since: AtomicU64,
    /// Only an exclusive holder uses it, so the lock itself orders its uses.
    span: [AtomicU64; 2],
}

impl Contention {
    const_fn! {
        pub(crate) fn new() -> Contention {
            Contention {
                waiters: AtomicU32::new(0),
                holder: AtomicU32::new(0),
                place: AtomicRef::none(),
                since: AtomicU64::new(0),
                span: [AtomicU64::new(0), AtomicU64::new(0)],
            }
        }
    }

    /// What records call the lock.
    fn lock(&self) -> Lock {
        Lock(std::ptr::from_ref(self).cast())
    }

    /// Notes that the calling thread has taken the lock.
    #[inline(always)]
    pub(crate) fn acquired(&self, access: Access, place: Place) {
        if access == Access::Exclusive || self.holder.load(Relaxed) == 0 {
            self.place.set_release(place);
            // Release: pairs with the load in `holder`.
            self.holder.store(records::tid(), Release);
        }
        // SeqCst: pairs with the addition in `wait`. If that waiter has seen an earlier holder, this sees the waiter.
        if self.waiters.load(SeqCst) != 0 {
            self.acquired_before_others(access, place);
        }
    }

    #[cold]
    fn acquired_before_others(&self, access: Access, place: Place) {
        self.since.store(records::now(), Relaxed);
        if let Some(HoldSpan(words)) =
            (access == Access::Exclusive).then(|| records::begin_hold(self.lock(), place)).flatten()
        {
            self.span.iter().zip(words).for_each(|(cell, word)| cell.store(word, Relaxed));
            self.waiters.fetch_or(HAS_SPAN, Relaxed);
        }
    }

    /// Notes that the calling thread is about to release the lock.
    #[inline(always)]
    pub(crate) fn releasing(&self, access: Access) {
        let is_named = access == Access::Exclusive || self.holder.load(Relaxed) == records::tid();
        // Acquire: pairs with the addition in `wait`, which follows the time.
        if self.waiters.load(Acquire) != 0 {
            self.releasing_to_others(is_named);
        }
        if is_named {
            self.forget_holder();
        }
    }

    #[inline(always)]
    pub(crate) fn forget_holder(&self) {
        self.holder.store(0, Relaxed);
    }

    #[cold]
    fn releasing_to_others(&self, is_named: bool) {
        let waiters = self.waiters.load(Relaxed);
        if waiters & HAS_SPAN != 0 {
            self.waiters.fetch_and(!HAS_SPAN, Relaxed);
            records::end_hold(HoldSpan(self.span.each_ref().map(|word| word.load(Relaxed))));
        }
        if waiters & !HAS_SPAN != 0 {
            records::release(self.lock(), self.place.get().filter(|_| is_named), self.since.load(Relaxed));
        }
    }

    /// Records a wait for as long as `block` takes. `name` is the lock's kind, and the type of what it guards.
    #[cold]
    #[inline(never)]
    pub(crate) fn wait<R>(&self, name: [&'static str; 2], place: Place, block: impl FnOnce() -> R) -> R {
        let Some(site) = records::wait_site(name, place) else { return block() };
        if self.waiters.load(Relaxed) & !HAS_SPAN == 0 {
            self.since.store(records::now(), Relaxed);
        }
        // SeqCst: pairs with the loads in `acquired` and `releasing`.
        self.waiters.fetch_add(1, SeqCst);
        let _waiting = Waiting(self);
        let _scope = records::begin_wait(site, self.lock(), self.holder());
        block()
    }

    /// A thread names itself just after it has taken the lock, so an empty name is worth a few more looks.
    fn holder(&self) -> Option<(u32, Place)> {
        (0..records::LOOKS).find_map(|_| {
            // SeqCst: pairs with the release in `acquired`, and follows this waiter's addition.
            let (tid, place) = (self.holder.load(SeqCst), self.place.get());
            let holder = (tid != 0 && self.holder.load(Relaxed) == tid).then_some((tid, place));
            holder.or_else(|| {
                std::hint::spin_loop();
                None
            })
        })
    }
}

/// Counts its thread out again, also if the wait panics.
struct Waiting<'a>(&'a Contention);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        // The next waiter may find this one still counted, and must not inherit its time.
        self.0.since.store(records::now(), Relaxed);
        // Release: pairs with the acquire in `releasing`.
        self.0.waiters.fetch_sub(1, Release);
    }
}

/// Notes the release of a lock when it is dropped. A guard has it before the lock's own guard.
pub(crate) struct Held<'a, const IS_EXCLUSIVE: bool>(pub(crate) &'a Contention);

impl<'a, const IS_EXCLUSIVE: bool> Held<'a, IS_EXCLUSIVE> {
    const ACCESS: Access = if IS_EXCLUSIVE { Access::Exclusive } else { Access::Shared };

    #[inline(always)]
    pub(crate) fn new(contention: &'a Contention, place: &'static Location<'static>) -> Self {
        contention.acquired(Self::ACCESS, Some(place));
        Held(contention)
    }
}

impl<const IS_EXCLUSIVE: bool> Drop for Held<'_, IS_EXCLUSIVE> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.releasing(Self::ACCESS);
    }
}
