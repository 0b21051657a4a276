//! Writing a dump from a signal handler, with no allocation and no lock.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use aftertrace_core::store::DumpKind;
use aftertrace_core::store::draft::{draft_path, tag};
use aftertrace_core::wire::Word;
use aftertrace_core::wire::status::EndingBlock;

use super::dump_writer::{DumpWriter, SAVED};
use crate::sys::raw_path::RawPath;
use crate::sys::stderr;

/// A [`DumpWriter`], with every path and message that it would otherwise have to allocate.
pub(crate) struct SignalSafeWriter {
    writer: &'static DumpWriter,
    /// The folder of dumps and those above it, the outermost first.
    folders: Vec<RawPath>,
    draft: RawPath,
    panic_draft: RawPath,
    live_file: RawPath,
    crash: Target,
    panic: Target,
    exit: Target,
    /// The text that reports a failure before its cause, and after it if the live file is still there.
    failure: [String; 2],
}

/// A dump's path, and the line that announces it.
struct Target {
    path: RawPath,
    line: String,
}

impl SignalSafeWriter {
    pub(crate) fn new(writer: &'static DumpWriter) -> SignalSafeWriter {
        let (recording, folder) = (writer.recording, writer.folder.as_deref());
        // With no folder all paths are empty, and nothing can be created.
        let inside = |path: &dyn Fn(&Path) -> PathBuf| folder.map(path).unwrap_or_default();
        let target = |kind| {
            let path = inside(&|folder| folder.join(recording.stem.dump_name(kind, None)));
            Target { line: format!("aftertrace: {SAVED} {}\n", path.display()), path: RawPath::new(&path) }
        };
        let mut folders: Vec<_> = folder.into_iter().flat_map(Path::ancestors).map(RawPath::new).collect();
        folders.reverse();
        SignalSafeWriter {
            writer,
            folders,
            draft: RawPath::new(&inside(&|folder| draft_path(folder, &recording.stem, tag::FATAL))),
            panic_draft: RawPath::new(&inside(&|folder| draft_path(folder, &recording.stem, tag::CAUGHT))),
            live_file: RawPath::new(&recording.file.path.clone().unwrap_or_default()),
            crash: target(DumpKind::Crash),
            panic: target(DumpKind::Panic),
            exit: target(DumpKind::Exit),
            failure: [
                format!("aftertrace: cannot save a dump in {}: ", inside(&Path::to_path_buf).display()),
                format!("; {}\n", recording.fate_without_dump()),
            ],
        }
    }

    /// Writes the dump of an ending, and says whether it did. Only then does it remove the live file. `scratch` is as in
    /// [`DumpWriter::write`].
    pub(crate) fn dump(&self, ending: &EndingBlock<&str>, scratch: &mut [Word]) -> bool {
        let target = match DumpKind::of_ending(ending.cause) {
            DumpKind::Panic => &self.panic,
            DumpKind::Exit => &self.exit,
            _ => &self.crash,
        };
        let saved = self.write_draft(ending, scratch).and_then(|_locked| self.draft.rename(&target.path));
        match &saved {
            Ok(()) => {
                self.live_file.remove();
                stderr::write(target.line.as_bytes());
            }
            Err(error) => {
                self.draft.remove();
                // Displaying an error allocates, but displaying its kind does not.
                let ([before, after], cause) = (&self.failure, error.kind());
                let after = if self.live_file.is_missing() { "; the recording is lost\n" } else { after };
                stderr::write(format_into(&mut [0; 4096], format_args!("{before}{cause}{after}")));
            }
        }
        self.panic_draft.remove();
        saved.is_ok()
    }

    /// Gives the draft's file, whose lock tells other processes that it is in use.
    fn write_draft(&self, ending: &EndingBlock<&str>, scratch: &mut [Word]) -> io::Result<File> {
        let made = self.folders.iter().map(RawPath::create_folder);
        let refusal = made.filter_map(Result::err).find(|error| error.kind() != io::ErrorKind::AlreadyExists);
        let mut file = self.draft.create().map_err(|error| refusal.unwrap_or(error))?;
        let _may_lack_locks = file.try_lock();
        self.writer.write(ending, scratch, &mut file).map(|()| file)
    }
}

/// Formats as much of `text` as fits into `buffer`.
pub(crate) fn format_into<'a>(buffer: &'a mut [u8], text: std::fmt::Arguments<'_>) -> &'a [u8] {
    let mut rest = &mut *buffer;
    let _may_be_cut = rest.write_fmt(text);
    let unused = rest.len();
    &buffer[..buffer.len() - unused]
}
