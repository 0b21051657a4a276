//! The mutex behind the guards.

use std::time::{Duration, Instant};

use parking_lot::lock_api::{self, RawMutex as _};

use crate::sync::contention::{Access, Contention, Place};

/// As `parking_lot::RawMutex`.
pub struct RawMutex {
    /// A condition variable takes a guard of this, so it is no raw mutex.
    pub(super) inner: parking_lot::Mutex<()>,
    pub(super) contention: Contention,
}

/// What is known of a request for a lock: the type that the lock guards, or nothing; and the place of the call.
pub(super) type Request = (&'static str, Place);

pub(super) const UNKNOWN: Request = ("", None);

/// Takes a lock by `wait`, unless the `attempt` has got it, and says whether the thread now has it.
#[inline(always)]
pub(super) fn acquire(
    (contention, kind, access): (&Contention, &'static str, Access),
    (guarded, place): Request,
    attempt: bool,
    wait: Option<impl FnOnce() -> bool>,
) -> bool {
    // With a closure here, the compiler stores what that borrows even when the lock is free.
    let is_locked = match wait {
        Some(wait) if !attempt => contention.wait([kind, guarded], place, wait),
        _ => attempt,
    };
    if is_locked {
        contention.acquired(access, place);
    }
    is_locked
}

/// For a lock that is only tried.
pub(super) const NO_WAIT: Option<fn() -> bool> = None;

impl RawMutex {
    #[inline(always)]
    fn raw(&self) -> &parking_lot::RawMutex {
        // SAFETY: the only guards of the inner mutex are those that a condition variable borrows, and never drops.
        unsafe { self.inner.raw() }
    }

    #[inline(always)]
    fn acquire(&self, request: Request, wait: Option<impl FnOnce() -> bool>) -> bool {
        acquire((&self.contention, "Mutex", Access::Exclusive), request, self.raw().try_lock(), wait)
    }

    #[inline(always)]
    pub(super) fn lock_as(&self, request: Request) {
        let wait = move || {
            self.raw().lock();
            true
        };
        self.acquire(request, Some(wait));
    }

    #[inline(always)]
    pub(super) fn try_lock_as(&self, request: Request) -> bool {
        self.acquire(request, NO_WAIT)
    }
}

// SAFETY: every method leaves the locking to `parking_lot`'s mutex.
unsafe impl lock_api::RawMutex for RawMutex {
    const INIT: RawMutex = RawMutex { inner: parking_lot::Mutex::new(()), contention: Contention::new() };
    type GuardMarker = <parking_lot::RawMutex as lock_api::RawMutex>::GuardMarker;

    #[inline]
    fn lock(&self) {
        self.lock_as(UNKNOWN);
    }

    #[inline]
    fn try_lock(&self) -> bool {
        self.try_lock_as(UNKNOWN)
    }

    #[inline]
    unsafe fn unlock(&self) {
        self.contention.releasing(Access::Exclusive);
        // SAFETY: the caller holds the lock.
        unsafe { self.raw().unlock() }
    }

    fn is_locked(&self) -> bool {
        self.raw().is_locked()
    }
}

// SAFETY: as above.
unsafe impl lock_api::RawMutexFair for RawMutex {
    unsafe fn unlock_fair(&self) {
        self.contention.releasing(Access::Exclusive);
        // SAFETY: the caller holds the lock.
        unsafe { self.raw().unlock_fair() }
    }
}

// SAFETY: as above.
unsafe impl lock_api::RawMutexTimed for RawMutex {
    type Duration = Duration;
    type Instant = Instant;

    fn try_lock_for(&self, timeout: Duration) -> bool {
        self.acquire(UNKNOWN, Some(|| self.raw().try_lock_for(timeout)))
    }

    fn try_lock_until(&self, deadline: Instant) -> bool {
        self.acquire(UNKNOWN, Some(|| self.raw().try_lock_until(deadline)))
    }
}
