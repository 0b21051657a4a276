//! The locks. They differ from those of `lock_api` only in telling the raw lock who asks for it.

use std::any::type_name;
use std::ops::{Deref, DerefMut};
use std::panic::Location;

use parking_lot::lock_api;

use super::raw_mutex::{RawMutex, Request};
use super::raw_rwlock::RawRwLock;
use crate::sync::mutex::lock_traits;

/// As `parking_lot::MutexGuard`.
pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawMutex, T>;
/// As `parking_lot::MappedMutexGuard`.
pub type MappedMutexGuard<'a, T> = lock_api::MappedMutexGuard<'a, RawMutex, T>;
/// As `parking_lot::RwLockReadGuard`.
pub type RwLockReadGuard<'a, T> = lock_api::RwLockReadGuard<'a, RawRwLock, T>;
/// As `parking_lot::RwLockWriteGuard`.
pub type RwLockWriteGuard<'a, T> = lock_api::RwLockWriteGuard<'a, RawRwLock, T>;
/// As `parking_lot::RwLockUpgradableReadGuard`.
pub type RwLockUpgradableReadGuard<'a, T> = lock_api::RwLockUpgradableReadGuard<'a, RawRwLock, T>;
/// As `parking_lot::MappedRwLockReadGuard`.
pub type MappedRwLockReadGuard<'a, T> = lock_api::MappedRwLockReadGuard<'a, RawRwLock, T>;
/// As `parking_lot::MappedRwLockWriteGuard`.
pub type MappedRwLockWriteGuard<'a, T> = lock_api::MappedRwLockWriteGuard<'a, RawRwLock, T>;

#[inline(always)]
#[track_caller]
fn request<T: ?Sized>() -> Request {
    (type_name::<T>(), Some(Location::caller()))
}

macro_rules! lock {
    ($lock:ident, $raw:ident, $constructor:ident) => {
        #[doc = concat!("As `parking_lot::", stringify!($lock), "`. A thread that has to wait for it records that, and who holds it.")]
        pub struct $lock<T: ?Sized>(lock_api::$lock<$raw, T>);

        /// An unlocked lock.
        pub const fn $constructor<T>(value: T) -> $lock<T> {
            $lock::new(value)
        }

        impl<T> $lock<T> {
            /// An unlocked lock.
            #[inline]
            pub const fn new(value: T) -> Self {
                $lock(lock_api::$lock::const_new(<$raw as lock_api::$raw>::INIT, value))
            }

            /// The value that the lock guards.
            pub fn into_inner(self) -> T {
                self.0.into_inner()
            }
        }

        impl<T: ?Sized> Deref for $lock<T> {
            type Target = lock_api::$lock<$raw, T>;

            #[inline]
            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        impl<T: ?Sized> DerefMut for $lock<T> {
            #[inline]
            fn deref_mut(&mut self) -> &mut Self::Target {
                &mut self.0
            }
        }

        lock_traits!($lock, 0);
    };
}

lock!(Mutex, RawMutex, const_mutex);
lock!(RwLock, RawRwLock, const_rwlock);

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock, and takes it.
    #[inline]
    #[track_caller]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        // SAFETY: the raw lock is only taken here, and the guard is for that.
        unsafe {
            self.0.raw().lock_as(request::<T>());
            self.0.make_guard_unchecked()
        }
    }

    /// Takes the lock if it is free.
    #[inline]
    #[track_caller]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        // SAFETY: as in `lock`.
        unsafe { self.0.raw().try_lock_as(request::<T>()).then(|| self.0.make_guard_unchecked()) }
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Waits until nobody writes, and takes the lock for reading.
    #[inline]
    #[track_caller]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        // SAFETY: the raw lock is only taken here, and the guard is of the same kind.
        unsafe {
            self.0.raw().read_as(request::<T>());
            self.0.make_read_guard_unchecked()
        }
    }

    /// Waits until the lock is free, and takes it for writing.
    #[inline]
    #[track_caller]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        // SAFETY: as in `read`.
        unsafe {
            self.0.raw().write_as(request::<T>());
            self.0.make_write_guard_unchecked()
        }
    }

    /// As [`read`](Self::read), with a guard that can be upgraded.
    #[inline]
    #[track_caller]
    pub fn upgradable_read(&self) -> RwLockUpgradableReadGuard<'_, T> {
        // SAFETY: as in `read`.
        unsafe {
            self.0.raw().upgradable_read_as(request::<T>());
            self.0.make_upgradable_guard_unchecked()
        }
    }
}
