//! The sites with which the recorder describes locks and futures that cannot be woken. They are ordinary scopes, spans
//! and events, so every format carries them.

use super::site::Site;

/// The target of the event `panic`. Filters name the event by it, so it does not follow a module's path.
pub const PANIC_TARGET: &str = "aftertrace::recorder::panics";
/// The target of the sites about locks.
pub const LOCK_TARGET: &str = "aftertrace::sync";
/// The target of the sites about wakers.
pub const WAKER_TARGET: &str = "aftertrace::waker";

/// What a scope's name starts with while its thread waits for a lock. The lock's type follows, and the site is at the
/// place of the call.
pub const WAIT_PREFIX: &str = "wait for ";
/// The fields of such a scope: the lock's address; the tid of its holder; and where that took it.
pub const WAIT_FIELDS: [&str; 3] = ["lock", "holder", "held_at"];
/// A span for which a lock is held that others were already waiting for. The site is where it was taken.
pub const HOLD: &str = "hold lock";
/// An event as a lock is released that others wait for. The site is where it was taken.
pub const RELEASE: &str = "release lock";
/// The fields of those two: the lock's address, and for a release for how long the holder has kept others waiting.
pub const RELEASE_FIELDS: [&str; 2] = ["lock", "contended"];
/// An event in a future that is pending. Its field `gone` is `true` when the last waker is gone, and `false` if the
/// future is then polled all the same.
pub const WAKER: &str = "waker";

/// What a site of the recorder's own says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    /// A thread has panicked.
    Panic,
    /// See [`WAIT_PREFIX`].
    LockWait,
    /// See [`HOLD`].
    LockHold,
    /// See [`RELEASE`].
    LockRelease,
    /// See [`WAKER`].
    Waker,
}

impl Convention {
    /// What `site` says, if it is one of these.
    pub fn of(site: &Site) -> Option<Convention> {
        match (site.target.as_str(), site.name.as_str()) {
            (PANIC_TARGET, _) => Some(Convention::Panic),
            (LOCK_TARGET, name) if name.starts_with(HOLD) => Some(Convention::LockHold),
            (LOCK_TARGET, name) if name.starts_with(RELEASE) => Some(Convention::LockRelease),
            (LOCK_TARGET, _) => Some(Convention::LockWait),
            (WAKER_TARGET, _) => Some(Convention::Waker),
            _ => None,
        }
    }
}
