//! Streaming the rings to outputs, on the writer thread.

mod flush;
mod opening;
mod output_lock;
mod output_paths;
mod outputs;
mod rotate;
mod sentinel;
mod writer_thread;

pub(super) use opening::OutputPlan;
pub(super) use outputs::Sink;
pub(super) use rotate::Rotation;
pub(super) use writer_thread::WriterThread;
