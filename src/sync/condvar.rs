//! The standard library's condition variable, for the guards of this module's mutex.
#![forbid(unsafe_code)]

use std::fmt;
use std::panic::Location;
use std::sync::{self, LockResult, WaitTimeoutResult};
use std::time::Duration;

use super::contention::Held;
use super::mutex::{MutexGuard, map_guard};

/// As [`std::sync::Condvar`]. Waiting on it is no contention, and is not recorded. The thread does not count as the
/// mutex's holder meanwhile.
#[derive(Default)]
pub struct Condvar(sync::Condvar);

impl Condvar {
    /// A condition variable that nobody waits on.
    #[must_use]
    pub const fn new() -> Condvar {
        Condvar(sync::Condvar::new())
    }

    /// As [`std::sync::Condvar::wait`].
    #[track_caller]
    pub fn wait<'a, T>(&self, guard: MutexGuard<'a, T>) -> LockResult<MutexGuard<'a, T>> {
        let (inner, wrap) = unwrap(guard);
        map_guard(self.0.wait(inner), wrap)
    }

    /// As [`std::sync::Condvar::wait_while`].
    #[track_caller]
    pub fn wait_while<'a, T, F: FnMut(&mut T) -> bool>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: F,
    ) -> LockResult<MutexGuard<'a, T>> {
        while condition(&mut guard) {
            guard = self.wait(guard)?;
        }
        Ok(guard)
    }

    /// As [`std::sync::Condvar::wait_timeout`].
    #[track_caller]
    pub fn wait_timeout<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        let (inner, wrap) = unwrap(guard);
        map_guard(self.0.wait_timeout(inner, timeout), |(inner, result)| (wrap(inner), result))
    }

    /// As [`std::sync::Condvar::wait_timeout_while`].
    #[track_caller]
    pub fn wait_timeout_while<'a, T, F: FnMut(&mut T) -> bool>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
        mut condition: F,
    ) -> LockResult<(MutexGuard<'a, T>, WaitTimeoutResult)> {
        // Only the standard library can make a `WaitTimeoutResult`, so its loop is used, and the condition is checked
        // with the thread named as the holder.
        let (contention, place) = (guard.held.0, Location::caller());
        let (inner, wrap) = unwrap(guard);
        let check = |value: &mut T| {
            let _held = Held::<true>::new(contention, place);
            condition(value)
        };
        map_guard(self.0.wait_timeout_while(inner, timeout, check), |(inner, result)| (wrap(inner), result))
    }

    /// As [`std::sync::Condvar::notify_one`].
    pub fn notify_one(&self) {
        self.0.notify_one();
    }

    /// As [`std::sync::Condvar::notify_all`].
    pub fn notify_all(&self) {
        self.0.notify_all();
    }
}

/// Notes that the mutex is released. It gives the standard library's guard, and what wraps that again.
#[track_caller]
fn unwrap<'a, T>(
    MutexGuard { held, inner }: MutexGuard<'a, T>,
) -> (sync::MutexGuard<'a, T>, impl FnOnce(sync::MutexGuard<'a, T>) -> MutexGuard<'a, T>) {
    let (contention, place) = (held.0, Location::caller());
    drop(held);
    (inner, move |inner| MutexGuard { held: Held::new(contention, place), inner })
}

impl fmt::Debug for Condvar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
