//! The standard library's mutex, with its waits recorded.
#![forbid(unsafe_code)]

use std::any::type_name;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::sync::{self, LockResult, PoisonError, TryLockError, TryLockResult};

use super::contention::{Contention, Held};

/// As [`std::sync::Mutex`]. A thread that has to wait for it records that, and who holds it.
pub struct Mutex<T: ?Sized> {
    contention: Contention,
    inner: sync::Mutex<T>,
}

/// As [`std::sync::MutexGuard`].
#[must_use = "if unused the Mutex will immediately unlock"]
#[clippy::has_significant_drop]
pub struct MutexGuard<'a, T: ?Sized + 'a> {
    pub(super) held: Held<'a, true>,
    pub(super) inner: sync::MutexGuard<'a, T>,
}

/// Wraps the guard in `result`, whether it is poisoned or not.
#[inline(always)]
pub(super) fn map_guard<A, B>(result: LockResult<A>, wrap: impl FnOnce(A) -> B) -> LockResult<B> {
    match result {
        Ok(guard) => Ok(wrap(guard)),
        Err(poisoned) => Err(PoisonError::new(wrap(poisoned.into_inner()))),
    }
}

/// The result of an attempt that has got the lock, or else of `otherwise`.
#[inline(always)]
pub(super) fn locked_or<G, R: From<LockResult<G>>>(attempt: TryLockResult<G>, otherwise: impl FnOnce() -> R) -> R {
    match attempt {
        Ok(guard) => Ok(guard).into(),
        Err(TryLockError::Poisoned(poisoned)) => Err(poisoned).into(),
        Err(TryLockError::WouldBlock) => otherwise(),
    }
}

/// As [`map_guard`], for an attempt.
#[inline(always)]
pub(super) fn map_attempt<A, B>(attempt: TryLockResult<A>, wrap: impl FnOnce(A) -> B) -> TryLockResult<B> {
    let locked: Option<LockResult<A>> = locked_or(attempt, || None);
    Ok(map_guard(locked.ok_or(TryLockError::WouldBlock)?, wrap)?)
}

impl<T> Mutex<T> {
    /// An unlocked mutex.
    #[inline]
    pub const fn new(value: T) -> Mutex<T> {
        Mutex { contention: Contention::new(), inner: sync::Mutex::new(value) }
    }

    /// As [`std::sync::Mutex::into_inner`].
    pub fn into_inner(self) -> LockResult<T> {
        self.inner.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// As [`std::sync::Mutex::lock`].
    #[inline]
    #[track_caller]
    pub fn lock(&self) -> LockResult<MutexGuard<'_, T>> {
        let place = Location::caller();
        let wait = move || self.contention.wait(["Mutex", type_name::<T>()], Some(place), || self.inner.lock());
        map_guard(locked_or(self.inner.try_lock(), wait), |inner| MutexGuard {
            held: Held::new(&self.contention, place),
            inner,
        })
    }

    /// As [`std::sync::Mutex::try_lock`].
    #[inline]
    #[track_caller]
    pub fn try_lock(&self) -> TryLockResult<MutexGuard<'_, T>> {
        let place = Location::caller();
        map_attempt(self.inner.try_lock(), |inner| MutexGuard { held: Held::new(&self.contention, place), inner })
    }

    /// As [`std::sync::Mutex::is_poisoned`].
    pub fn is_poisoned(&self) -> bool {
        self.inner.is_poisoned()
    }

    /// As [`std::sync::Mutex::clear_poison`].
    pub fn clear_poison(&self) {
        self.inner.clear_poison();
    }

    /// As [`std::sync::Mutex::get_mut`].
    pub fn get_mut(&mut self) -> LockResult<&mut T> {
        self.inner.get_mut()
    }
}

/// The traits that a lock has through the one inside it.
macro_rules! lock_traits {
    ($lock:ident, $inner:tt) => {
        impl<T> From<T> for $lock<T> {
            fn from(value: T) -> Self {
                Self::new(value)
            }
        }

        impl<T: Default> Default for $lock<T> {
            fn default() -> Self {
                Self::new(T::default())
            }
        }

        impl<T: ?Sized + std::fmt::Debug> std::fmt::Debug for $lock<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.$inner.fmt(f)
            }
        }
    };
}
pub(super) use lock_traits;

/// The traits that every guard has.
macro_rules! guard_traits {
    ($guard:ident) => {
        impl<T: ?Sized> Deref for $guard<'_, T> {
            type Target = T;

            #[inline]
            fn deref(&self) -> &T {
                &self.inner
            }
        }

        impl<T: ?Sized + fmt::Debug> fmt::Debug for $guard<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                T::fmt(self, f)
            }
        }

        impl<T: ?Sized + fmt::Display> fmt::Display for $guard<'_, T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                T::fmt(self, f)
            }
        }
    };
}
pub(super) use guard_traits;

lock_traits!(Mutex, inner);
guard_traits!(MutexGuard);

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}
