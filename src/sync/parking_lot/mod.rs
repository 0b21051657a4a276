//! The locks of `parking_lot` 0.12, with their waits recorded. Change the import, and nothing else:
//!
//! ```
//! use aftertrace::sync::parking_lot::RwLock; // was parking_lot::RwLock
//!
//! static INDEX: RwLock<Vec<u64>> = RwLock::new(Vec::new());
//! INDEX.write().push(7);
//! ```
//!
//! The guards are those of `lock_api`, as are the methods that the locks have through `Deref`. A wait in one of those is
//! recorded without its place. What `parking_lot`'s features `arc_lock` and `serde` add to a lock is missing.

mod condvar;
mod locks;
mod raw_mutex;
mod raw_rwlock;

#[doc(no_inline)]
pub use ::parking_lot::{
    FairMutex, FairMutexGuard, MappedFairMutexGuard, MappedReentrantMutexGuard, Once, OnceState, RawFairMutex,
    RawThreadId, ReentrantMutex, ReentrantMutexGuard, WaitTimeoutResult, const_fair_mutex, const_reentrant_mutex,
    lock_api,
};
pub use condvar::Condvar;
pub use locks::*;
pub use raw_mutex::RawMutex;
pub use raw_rwlock::RawRwLock;
