//! The parts of a recording that has started.

use aftertrace_core::native::cause_words;
use aftertrace_core::store::Stem;
use aftertrace_core::sys::clock;
use aftertrace_core::trace::Cause;
use aftertrace_core::wire::status::EndingBlock;

use super::config::Settings;
use super::live_file::LiveFile;
use super::stream::{OutputLock, WriterThread};
use crate::capture;
use crate::capture::shared::Shared;

/// A recording that has started.
pub(super) struct Recording {
    pub(super) shared: &'static Shared,
    pub(super) settings: Settings,
    pub(super) file: LiveFile,
    pub(super) stem: Stem,
    /// `None` if there are no outputs.
    pub(super) writer: Option<WriterThread>,
    pub(super) _output_locks: Vec<OutputLock>,
}

impl Recording {
    /// Completes the outputs, and says `false` if they are stalled. A signal handler may call it.
    pub(super) fn finish_outputs(&self) -> bool {
        self.writer.as_ref().is_none_or(WriterThread::finish)
    }

    /// What becomes of the recording if the dump of its ending fails.
    pub(super) fn fate_without_dump(&self) -> String {
        match &self.file.path {
            Some(path) => format!("the recording stays in {}", path.display()),
            None => "the recording is lost".to_owned(),
        }
    }
}

/// An ending that happens now, on this thread.
pub(super) fn ending_here(cause: Cause) -> EndingBlock<&'static str> {
    let ((cause, details), thread) = (cause_words(cause), capture::thread_number());
    EndingBlock { cause, details, ticks: Some(clock::now()), thread, ..EndingBlock::default() }
}
