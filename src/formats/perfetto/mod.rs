//! The perfetto format.
