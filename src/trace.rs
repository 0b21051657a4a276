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

pub use aftertrace_core::trace::{
    Access, Batch, Catalog, Cause, Closed, Damage, Datum, Ending, Error, Field, Fields, FieldsBuf, FieldsIter, Group,
    Kind, Level, LossCause, Module, Nanos, Omissions, Open, OpenFrame, OpenSpan, Origin, Outcome, Process, Reader,
    Record, Region, Site, SiteId, SiteKind, SpanId, Start, Text, Thread, ThreadId, Writer, copy,
};
