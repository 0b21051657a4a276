//! What the `aftertrace` command needs of the library. It is no part of the API, and changes without notice.

#[cfg(feature = "formats")]
pub use crate::formats::xray::names::path_beside as xray_names;
pub use crate::record::memory::HEAP_TYPES;
pub use crate::recorder::{
    Dump, DumpKind, Follower, JOURNAL_VARIABLE, JournalEntry, Observed, Places, Stem, dumps_in, live_files_in,
};
pub use crate::sys::relay::{exit_as, fatal_signal, supervise};
pub use crate::trace::{assemble::Assembler, json::write_json_string, text::Printable};
pub use crate::units::{BadValue, parse_duration, parse_size};

/// The source of every symbol that instrumented code can call.
pub const HOOKS_SOURCE: &str = include_str!("hooks/abi.rs");
