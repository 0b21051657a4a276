//! Streaming the rings to outputs, on the writer thread.

mod flush;
mod output_lock;
mod output_paths;
mod outputs;
mod rotate;
mod writer_thread;

pub(super) use output_lock::OutputLock;
pub(super) use outputs::{Sink, failure};
pub(super) use rotate::Rotation;
pub(super) use writer_thread::WriterThread;
