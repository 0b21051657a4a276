//! The names and numbers that the reader and the writer share.

pub(super) const FORMAT: &str = "CTF";
pub(super) const METADATA_FILE: &str = "metadata";
pub(super) const PACKET_MAGIC: u32 = 0xC1FC_1FC1;
/// The `tracer_name` of the traces that the [`Writer`] makes.
pub(super) const TRACER: &str = "aftertrace";
pub(super) const NANOS_PER_SECOND: u64 = 1_000_000_000;
