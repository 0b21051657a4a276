//! The decoded model that every format reads into and writes from.
//!
//! A [`Reader`] gives [`Batch`]es of [`Record`]s, and a [`Catalog`] of what their ids stand for. A [`Writer`] takes
//! the same two.
//!
//! # What every reader promises
//!
//! - Time never goes backwards, across all threads.
//! - A site or thread is in the catalog by the time a batch mentions it, unless damage took it.
//! - Each thread has one stack. [`Kind::Enter`] and [`Kind::Resume`] push a frame; [`Kind::Exit`] and
//!   [`Kind::Suspend`] remove one that is there. Where an opening record was lost, the reader supplies it and says so
//!   in its [`Start`].
//! - A span has its [`Kind::Begin`] before its other records. Its parent may be unknown, or may have ended.
//! - Whatever is open when the trace ends has no closing record.
#![forbid(unsafe_code)]

pub(crate) mod assemble;
mod batch;
mod catalog;
mod ending;
mod error;
mod fields;
mod fields_buf;
mod ids;
pub(crate) mod json;
#[cfg(feature = "formats")]
mod nested;
mod open;
mod record;
mod site;
mod stream;
pub(crate) mod text;
mod words;

pub(crate) use assemble::Assembler;
pub use batch::Batch;
pub use catalog::{Catalog, Damage, Module, Process, Thread};
pub use ending::{Cause, Ending};
pub use error::Error;
pub use fields::{Datum, Fields, FieldsIter, Text};
pub use fields_buf::{FieldsBuf, Group};
pub use ids::{Nanos, SiteId, SpanId, ThreadId};
#[cfg(feature = "formats")]
pub(crate) use json::write_json_string;
#[cfg(feature = "formats")]
pub(crate) use nested::Nested;
pub use open::{Closed, Open, OpenFrame, OpenSpan};
pub use record::{Access, Kind, LossCause, Origin, Outcome, Record, Region, Start};
pub use site::{Field, Level, Site, SiteKind};
pub use stream::{Omissions, Reader, Writer, copy};
pub(crate) use text::Printable;
