//! `parking_lot`'s condition variable, for the guards of this module's mutex.

use std::fmt;
use std::mem::ManuallyDrop;
use std::panic::Location;
use std::time::{Duration, Instant};

use parking_lot::WaitTimeoutResult;

use super::locks::MutexGuard;
use crate::sync::contention::{Access, Contention, Held};

/// As `parking_lot::Condvar`. Waiting on it is no contention, and is not recorded.
#[derive(Default)]
pub struct Condvar(parking_lot::Condvar);

impl Condvar {
    /// A condition variable that nobody waits on.
    pub const fn new() -> Condvar {
        Condvar(parking_lot::Condvar::new())
    }

    /// Wakes one waiting thread, and says whether there was one.
    pub fn notify_one(&self) -> bool {
        self.0.notify_one()
    }

    /// Wakes all waiting threads, and says how many there were.
    pub fn notify_all(&self) -> usize {
        self.0.notify_all()
    }

    /// Releases the mutex until the thread is notified.
    #[track_caller]
    pub fn wait<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>) {
        with_inner(guard, |inner, _| self.0.wait(inner));
    }

    /// As [`wait`](Self::wait), but no longer than until `deadline`.
    #[track_caller]
    pub fn wait_until<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>, deadline: Instant) -> WaitTimeoutResult {
        with_inner(guard, |inner, _| self.0.wait_until(inner, deadline))
    }

    /// As [`wait`](Self::wait), but no longer than for `timeout`.
    #[track_caller]
    pub fn wait_for<T: ?Sized>(&self, guard: &mut MutexGuard<'_, T>, timeout: Duration) -> WaitTimeoutResult {
        with_inner(guard, |inner, _| self.0.wait_for(inner, timeout))
    }

    /// Waits for as long as `condition` holds.
    #[track_caller]
    pub fn wait_while<T: ?Sized, F: FnMut(&mut T) -> bool>(&self, guard: &mut MutexGuard<'_, T>, mut condition: F) {
        while condition(guard) {
            self.wait(guard);
        }
    }

    /// As [`wait_while`](Self::wait_while), but no longer than until `deadline`.
    #[track_caller]
    pub fn wait_while_until<T: ?Sized, F: FnMut(&mut T) -> bool>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: F,
        deadline: Instant,
    ) -> WaitTimeoutResult {
        with_inner(guard, |inner, value| self.0.wait_while_until(inner, |()| value.check(&mut condition), deadline))
    }

    /// As [`wait_while`](Self::wait_while), but no longer than for `timeout`.
    #[track_caller]
    pub fn wait_while_for<T: ?Sized, F: FnMut(&mut T) -> bool>(
        &self,
        guard: &mut MutexGuard<'_, T>,
        mut condition: F,
        timeout: Duration,
    ) -> WaitTimeoutResult {
        with_inner(guard, |inner, value| self.0.wait_while_for(inner, |()| value.check(&mut condition), timeout))
    }
}

/// The guarded value during a wait. Its thread counts as the holder again when this is dropped.
struct Released<'g, 'a, T: ?Sized> {
    guard: &'g mut MutexGuard<'a, T>,
    contention: &'a Contention,
    place: &'static Location<'static>,
}

impl<T: ?Sized> Released<'_, '_, T> {
    /// The inner condition variable calls this only while it has the mutex locked.
    fn check(&mut self, condition: impl FnOnce(&mut T) -> bool) -> bool {
        let _held = Held::<true>::new(self.contention, self.place);
        condition(self.guard)
    }
}

impl<T: ?Sized> Drop for Released<'_, '_, T> {
    fn drop(&mut self) {
        self.contention.acquired(Access::Exclusive, Some(self.place));
    }
}

/// Gives `wait` a guard of the inner mutex, which it leaves locked.
#[track_caller]
fn with_inner<T: ?Sized, R>(
    guard: &mut MutexGuard<'_, T>,
    wait: impl FnOnce(&mut parking_lot::MutexGuard<'_, ()>, &mut Released<'_, '_, T>) -> R,
) -> R {
    // SAFETY: `guard` has the inner mutex locked, and is borrowed for as long as the second guard exists.
    let (raw, mut inner) = unsafe {
        let raw = MutexGuard::mutex(guard).raw();
        (raw, ManuallyDrop::new(raw.inner.make_guard_unchecked()))
    };
    raw.contention.releasing(Access::Exclusive);
    wait(&mut inner, &mut Released { guard, contention: &raw.contention, place: Location::caller() })
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
