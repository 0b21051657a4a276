//! The hot path: from a callsite to words in the thread's ring.
//!
//! Nothing here takes a lock or panics. Within a chunk, nothing allocates or makes a system call either.
#![forbid(unsafe_code)]

mod backpressure;
mod call;
mod callsite;
mod callsite_table;
mod chunk_allocator;
mod event;
mod extended;
mod filter;
mod future_span;
mod gauge;
mod history;
mod history_intake;
mod local;
pub(crate) mod memory;
mod meta;
mod mirror;
mod outlined;
mod payload;
mod placed_sites;
mod recent_spans;
mod redacted_copy;
pub(crate) mod redaction;
mod secret_sites;
pub(crate) mod self_tracing_guard;
pub(crate) mod shared;
mod site_map;
mod site_rules;
mod slow_calls;
mod span;
mod stack;
mod thread_clock;
mod thread_ring;
mod unwinding;
pub(crate) mod wakes;

pub(crate) use call::OwnScope;
#[cfg(all(feature = "hooks", target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(crate) use call::hooked;
pub use call::{Call, Entered, Mode, Scope, Timed, Untimed, Watched};
pub use callsite::{Active, Callsite};
pub(crate) use callsite::{DynamicSite, install_filter, installed_filter, on_filter_change, reset_callsites};
pub use event::{event, try_event};
pub(crate) use event::{event_in, kept_event};
pub(crate) use filter::Filter;
pub use future_span::Span;
pub use gauge::Gauge;
pub(crate) use gauge::current_gauge;
pub(crate) use local::{forget_parent, never_record_here, thread_number};
pub use meta::{FieldMeta, Meta, Name};
pub(crate) use outlined::{COMPILES_IN_CALLER, outlined, unusual};
pub use payload::Payload;
pub(crate) use placed_sites::site_at;
pub(crate) use site_map::SiteMap;
pub use site_rules::DumpOn;
pub(crate) use site_rules::{NamedLimit, RuleSettings};
pub(crate) use span::{Parent, SharedSpan, Timing};
pub(crate) use unwinding::is_unwinding;
