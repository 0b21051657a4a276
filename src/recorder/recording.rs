//! The parts of a recording that has started.

use aftertrace_core::native::cause_words;
use aftertrace_core::store::Stem;
use aftertrace_core::sys::clock;
use aftertrace_core::trace::Cause;
use aftertrace_core::wire::status::EndingBlock;

use super::config::Settings;
use super::live_file::LiveFile;
use super::stream::WriterThread;
use crate::capture;
use crate::capture::shared::Shared;
use crate::sys::thread;

/// A recording that has started.
pub(super) struct Recording {
    pub(super) shared: &'static Shared,
    pub(super) settings: Settings,
    pub(super) file: LiveFile,
    pub(super) stem: Stem,
    /// `None` if there are no outputs.
    pub(super) writer: Option<WriterThread>,
}

impl Recording {
    /// An ending that happens now, on this thread. A signal handler may call it.
    pub(super) fn ending_here(&self, cause: Cause) -> EndingBlock<&'static str> {
        // In a shared library, a thread's first use of a thread-local allocates, which hangs if `malloc` has crashed.
        let thread = if cfg!(target_os = "linux") {
            self.shared.live.thread_with_tid(thread::tid())
        } else {
            capture::thread_number()
        };
        let (cause, details) = cause_words(cause);
        EndingBlock { cause, details, ticks: Some(clock::now()), thread, ..EndingBlock::default() }
    }

    /// Completes the outputs, and says `false` if they are stalled. A signal handler may call it.
    pub(super) fn finish_outputs(&self) -> bool {
        self.writer.as_ref().is_none_or(WriterThread::finish)
    }

    /// What becomes of the recording if the dump of its ending fails.
    pub(super) fn fate_without_dump(&self) -> String {
        match self.file.path.as_ref().filter(|_| !self.file.is_missing()) {
            Some(path) => format!("the recording stays in {}", path.display()),
            None => "the recording is lost".to_owned(),
        }
    }
}
