//! The items that the macros' expansions use. The crate exports them as `__private`, which is no stable API.

mod call;
mod derive;
mod direct;
mod fields;
mod future;
mod inference;
mod macros;
mod threshold;

pub use aftertrace_core::trace::{Level, SiteKind};
#[cfg(not(aftertrace_off))]
pub use aftertrace_macros::{deferred, event, inherited, scope};
#[cfg(aftertrace_off)]
pub use aftertrace_macros::{event_off as event, scope_off as scope};

pub use self::call::{
    call_and_report, call_once, check_fields, check_report, compiled_out, enter, enter_scope, exit_and_report,
    record_event,
};
pub use self::derive::{Flags, encode_struct, encode_variant, low_bytes};
pub use self::fields::{AsDebug, AsDisplay, ByDebug, ByDisplay, ByValue, Omit, Returned, Split};
pub(crate) use self::future::Begin;
pub use self::future::{BeginInside, SavedArguments, begin_inside, site_inside, trace_future};
pub use self::inference::{ClosureSlot, TypeOf};
pub use self::threshold::threshold_nanoseconds;
#[cfg(feature = "tower")]
pub(crate) use self::{fields::Report, future::Traced};
pub use crate::capture::{Call, Callsite, FieldMeta, Gauge, Meta, Name, Scope, Timed, Untimed, Watched};
pub use crate::memory::layout::{Opaque, Parts, Probe};
pub use crate::value::Values;
