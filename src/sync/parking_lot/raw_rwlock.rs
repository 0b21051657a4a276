//! The reader-writer lock behind the guards. An upgradable reader counts as a reader.

use std::any::TypeId;
use std::time::{Duration, Instant};

use parking_lot::lock_api::{self, RawRwLock as _, RawRwLockRecursive as _, RawRwLockUpgrade as _};

use super::raw_mutex::{NO_WAIT, Request, UNKNOWN, acquire};
use crate::sync::contention::Access::{self, Exclusive, Shared};
use crate::sync::contention::Contention;

/// As `parking_lot::RawRwLock`.
pub struct RawRwLock {
    inner: parking_lot::RawRwLock,
    contention: Contention,
}

/// A wait that always gets the lock.
fn until_locked(lock: impl FnOnce()) -> Option<impl FnOnce() -> bool> {
    Some(move || {
        lock();
        true
    })
}

impl RawRwLock {
    #[inline(always)]
    fn acquire(&self, access: Access, request: Request, attempt: bool, wait: Option<impl FnOnce() -> bool>) -> bool {
        acquire((&self.contention, "RwLock", access), request, attempt, wait)
    }

    #[inline(always)]
    pub(super) fn read_as(&self, request: Request) {
        self.acquire(Shared, request, self.inner.try_lock_shared(), until_locked(move || self.inner.lock_shared()));
    }

    #[inline(always)]
    pub(super) fn write_as(&self, request: Request) {
        self.acquire(
            Exclusive,
            request,
            self.inner.try_lock_exclusive(),
            until_locked(move || self.inner.lock_exclusive()),
        );
    }

    pub(super) fn upgradable_read_as(&self, request: Request) {
        self.acquire(
            Shared,
            request,
            self.inner.try_lock_upgradable(),
            until_locked(move || self.inner.lock_upgradable()),
        );
    }

    /// An upgrade waits for the other readers, so the thread does not count as one meanwhile.
    fn upgrade_by(&self, attempt: impl FnOnce() -> bool, wait: Option<impl FnOnce() -> bool>) -> bool {
        self.contention.releasing(Shared);
        let is_upgraded = self.acquire(Exclusive, UNKNOWN, attempt(), wait);
        if !is_upgraded {
            self.contention.acquired(Shared, None);
        }
        is_upgraded
    }

    fn downgrade_by(&self, downgrade: impl FnOnce()) {
        self.contention.releasing(Exclusive);
        downgrade();
        self.contention.acquired(Shared, None);
    }
}

/// Methods that note a release, and leave it to the inner lock's method of the same name.
macro_rules! unlock {
    ($($method:ident: $access:ident),*) => {$(
        #[inline]
        unsafe fn $method(&self) {
            self.contention.releasing($access);
            // With `parking_lot`'s feature `send_guard`, the named reader's guard may be dropped by another thread.
            if TypeId::of::<<Self as lock_api::RawRwLock>::GuardMarker>() == TypeId::of::<lock_api::GuardSend>() {
                self.contention.forget_holder();
            }
            // SAFETY: the caller holds the lock in this way.
            unsafe { self.inner.$method() }
        }
    )*};
}

/// Methods that never wait.
macro_rules! attempt {
    ($($method:ident: $access:ident),*) => {$(
        #[inline]
        fn $method(&self) -> bool {
            self.acquire($access, UNKNOWN, self.inner.$method(), NO_WAIT)
        }
    )*};
}

/// Pairs of methods that wait for a time and until a time, each with the method that does not wait.
macro_rules! timed {
    ($($for:ident, $until:ident, $attempt:ident: $access:ident);*) => {$(
        fn $for(&self, timeout: Duration) -> bool {
            self.acquire($access, UNKNOWN, self.inner.$attempt(), Some(|| self.inner.$for(timeout)))
        }

        fn $until(&self, deadline: Instant) -> bool {
            self.acquire($access, UNKNOWN, self.inner.$attempt(), Some(|| self.inner.$until(deadline)))
        }
    )*};
}

// SAFETY: every method leaves the locking to `parking_lot`'s lock.
unsafe impl lock_api::RawRwLock for RawRwLock {
    const INIT: RawRwLock = RawRwLock { inner: parking_lot::RawRwLock::INIT, contention: Contention::new() };
    type GuardMarker = <parking_lot::RawRwLock as lock_api::RawRwLock>::GuardMarker;

    attempt!(try_lock_shared: Shared, try_lock_exclusive: Exclusive);
    unlock!(unlock_shared: Shared, unlock_exclusive: Exclusive);

    fn lock_shared(&self) {
        self.read_as(UNKNOWN);
    }

    fn lock_exclusive(&self) {
        self.write_as(UNKNOWN);
    }

    fn is_locked(&self) -> bool {
        self.inner.is_locked()
    }

    fn is_locked_exclusive(&self) -> bool {
        self.inner.is_locked_exclusive()
    }
}

// SAFETY: as above.
unsafe impl lock_api::RawRwLockFair for RawRwLock {
    unlock!(unlock_shared_fair: Shared, unlock_exclusive_fair: Exclusive);
}

// SAFETY: as above.
unsafe impl lock_api::RawRwLockDowngrade for RawRwLock {
    unsafe fn downgrade(&self) {
        // SAFETY: the caller holds the lock exclusively.
        self.downgrade_by(|| unsafe { self.inner.downgrade() });
    }
}

// SAFETY: as above.
unsafe impl lock_api::RawRwLockTimed for RawRwLock {
    type Duration = Duration;
    type Instant = Instant;

    timed!(
        try_lock_shared_for, try_lock_shared_until, try_lock_shared: Shared;
        try_lock_exclusive_for, try_lock_exclusive_until, try_lock_exclusive: Exclusive
    );
}

// SAFETY: as above.
unsafe impl lock_api::RawRwLockRecursive for RawRwLock {
    attempt!(try_lock_shared_recursive: Shared);

    fn lock_shared_recursive(&self) {
        let wait = until_locked(move || self.inner.lock_shared_recursive());
        self.acquire(Shared, UNKNOWN, self.inner.try_lock_shared_recursive(), wait);
    }
}

// SAFETY: as above.
unsafe impl lock_api::RawRwLockRecursiveTimed for RawRwLock {
    timed!(try_lock_shared_recursive_for, try_lock_shared_recursive_until, try_lock_shared_recursive: Shared);
}

// SAFETY: as above.
unsafe impl lock_api::RawRwLockUpgrade for RawRwLock {
    attempt!(try_lock_upgradable: Shared);
    unlock!(unlock_upgradable: Shared);

    fn lock_upgradable(&self) {
        self.upgradable_read_as(UNKNOWN);
    }

    unsafe fn upgrade(&self) {
        // SAFETY: the caller holds an upgradable lock, and still does if the attempt fails.
        unsafe { self.upgrade_by(|| self.inner.try_upgrade(), until_locked(move || self.inner.upgrade())) };
    }

    unsafe fn try_upgrade(&self) -> bool {
        // SAFETY: the caller holds an upgradable lock.
        self.upgrade_by(|| unsafe { self.inner.try_upgrade() }, NO_WAIT)
    }
}

// SAFETY: as above.
unsafe impl lock_api::RawRwLockUpgradeFair for RawRwLock {
    unlock!(unlock_upgradable_fair: Shared);
}

// SAFETY: as above.
unsafe impl lock_api::RawRwLockUpgradeDowngrade for RawRwLock {
    unsafe fn downgrade_upgradable(&self) {
        // SAFETY: the caller holds an upgradable lock.
        unsafe { self.inner.downgrade_upgradable() }
    }

    unsafe fn downgrade_to_upgradable(&self) {
        // SAFETY: the caller holds the lock exclusively.
        self.downgrade_by(|| unsafe { self.inner.downgrade_to_upgradable() });
    }
}

// SAFETY: as above.
unsafe impl lock_api::RawRwLockUpgradeTimed for RawRwLock {
    timed!(try_lock_upgradable_for, try_lock_upgradable_until, try_lock_upgradable: Shared);

    unsafe fn try_upgrade_for(&self, timeout: Duration) -> bool {
        // SAFETY: as in `upgrade`.
        unsafe { self.upgrade_by(|| self.inner.try_upgrade(), Some(|| self.inner.try_upgrade_for(timeout))) }
    }

    unsafe fn try_upgrade_until(&self, deadline: Instant) -> bool {
        // SAFETY: as in `upgrade`.
        unsafe { self.upgrade_by(|| self.inner.try_upgrade(), Some(|| self.inner.try_upgrade_until(deadline))) }
    }
}
