//! The atomics that `ring` is built on. The model checker compiles `ring` over a module of this name with its own.

pub(crate) use std::sync::atomic::{AtomicU32, AtomicU64, Ordering, fence};
