//! Who waited for what: as the records have it, and as far as native stacks tell.

mod actor;
mod interval;
mod native;
mod recorded;

pub use actor::Actor;
pub use interval::{Interval, millis};
pub use native::{NativeWait, NativeWaits, Stall, WaitKind};
pub use recorded::{Hold, LockWait, Poll, TaskWait, WaitLog, Wake};
