//! What the macros expand to. The crate exports it as `__private`; none of it is promised.

mod call;
mod fields;
mod future;
mod macros;
mod shapes;

pub use aftertrace_core::trace::{Level, SiteKind};
#[cfg(not(aftertrace_off))]
pub use aftertrace_macros::{event, inherited, scope};
#[cfg(aftertrace_off)]
pub use aftertrace_macros::{event_off as event, scope_off as scope};

pub use self::call::{call_once, compiled_out, enter, enter_scope, record_event, reporting};
pub use self::fields::{AsDebug, AsDisplay, ByDebug, ByDisplay, ByValue, Omit, Returned, Split};
pub use self::future::{Inside, Saved, begin_inside, trace_future};
pub use self::shapes::{Flags, encode_struct, encode_variant, low_bytes};
pub use crate::capture::{Call, Callsite, FieldMeta, Meta, Name, Scope, Timed, Untimed, Watched};
pub use crate::memory::layout::{Opaque, Parts, Probe};
pub use crate::value::Values;
