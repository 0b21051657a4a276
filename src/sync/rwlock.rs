//! The standard library's reader-writer lock, with its waits recorded.
#![forbid(unsafe_code)]

use std::any::type_name;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::sync::{self, LockResult, TryLockResult};

use super::contention::{Contention, Held};
use super::mutex::{guard_traits, lock_traits, locked_or, map_attempt, map_guard};

/// As [`std::sync::RwLock`]. A thread that has to wait for it records that, and who holds it. Of several readers, it
/// knows at most one.
pub struct RwLock<T: ?Sized> {
    contention: Contention,
    inner: sync::RwLock<T>,
}

/// As [`std::sync::RwLockReadGuard`].
#[must_use = "if unused the RwLock will immediately unlock"]
#[clippy::has_significant_drop]
pub struct RwLockReadGuard<'a, T: ?Sized + 'a> {
    _held: Held<'a, false>,
    inner: sync::RwLockReadGuard<'a, T>,
}

/// As [`std::sync::RwLockWriteGuard`].
#[must_use = "if unused the RwLock will immediately unlock"]
#[clippy::has_significant_drop]
pub struct RwLockWriteGuard<'a, T: ?Sized + 'a> {
    _held: Held<'a, true>,
    inner: sync::RwLockWriteGuard<'a, T>,
}

impl<T> RwLock<T> {
    /// An unlocked lock.
    #[inline]
    pub const fn new(value: T) -> RwLock<T> {
        RwLock { contention: Contention::new(), inner: sync::RwLock::new(value) }
    }

    /// As [`std::sync::RwLock::into_inner`].
    pub fn into_inner(self) -> LockResult<T> {
        self.inner.into_inner()
    }
}

impl<T: ?Sized> RwLock<T> {
    /// As [`std::sync::RwLock::read`].
    #[inline]
    #[track_caller]
    pub fn read(&self) -> LockResult<RwLockReadGuard<'_, T>> {
        let place = Location::caller();
        let wait = move || self.contention.wait(["RwLock", type_name::<T>()], Some(place), || self.inner.read());
        let wrap = |inner| RwLockReadGuard { _held: Held::new(&self.contention, place), inner };
        map_guard(locked_or(self.inner.try_read(), wait), wrap)
    }

    /// As [`std::sync::RwLock::try_read`].
    #[inline]
    #[track_caller]
    pub fn try_read(&self) -> TryLockResult<RwLockReadGuard<'_, T>> {
        let place = Location::caller();
        map_attempt(self.inner.try_read(), |inner| RwLockReadGuard { _held: Held::new(&self.contention, place), inner })
    }

    /// As [`std::sync::RwLock::write`].
    #[inline]
    #[track_caller]
    pub fn write(&self) -> LockResult<RwLockWriteGuard<'_, T>> {
        let place = Location::caller();
        let wait = move || self.contention.wait(["RwLock", type_name::<T>()], Some(place), || self.inner.write());
        let wrap = |inner| RwLockWriteGuard { _held: Held::new(&self.contention, place), inner };
        map_guard(locked_or(self.inner.try_write(), wait), wrap)
    }

    /// As [`std::sync::RwLock::try_write`].
    #[inline]
    #[track_caller]
    pub fn try_write(&self) -> TryLockResult<RwLockWriteGuard<'_, T>> {
        let place = Location::caller();
        map_attempt(self.inner.try_write(), |inner| RwLockWriteGuard {
            _held: Held::new(&self.contention, place),
            inner,
        })
    }

    /// As [`std::sync::RwLock::is_poisoned`].
    pub fn is_poisoned(&self) -> bool {
        self.inner.is_poisoned()
    }

    /// As [`std::sync::RwLock::clear_poison`].
    pub fn clear_poison(&self) {
        self.inner.clear_poison();
    }

    /// As [`std::sync::RwLock::get_mut`].
    pub fn get_mut(&mut self) -> LockResult<&mut T> {
        self.inner.get_mut()
    }
}

lock_traits!(RwLock, inner);
guard_traits!(RwLockReadGuard);
guard_traits!(RwLockWriteGuard);

impl<T: ?Sized> DerefMut for RwLockWriteGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}
