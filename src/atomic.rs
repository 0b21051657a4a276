//! The atomics of the protocols that loom checks. `tests/loom` compiles those files over a module of this name that has
//! loom's atomics instead.

pub(crate) use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU8, AtomicU32, AtomicU64, Ordering, fence};
pub(crate) use std::thread_local;

/// Makes a function `const`. loom's atomics have no constant constructors, so its version of this macro does not.
macro_rules! const_fn {
    ($(#[$attribute:meta])* $visibility:vis fn $($rest:tt)*) => { $(#[$attribute])* $visibility const fn $($rest)* };
}
pub(crate) use const_fn;
