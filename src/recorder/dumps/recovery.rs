//! Turning the live files that earlier runs of this program left behind into dumps.

use std::path::Path;

use aftertrace_core::store::{LiveReader, dumps, live_files_in};

use super::dump_writer::DumpWriter;

/// Converts the live files of this program's dead processes. Other programs may want their dumps elsewhere.
pub(super) fn recover_dead_processes(writer: &DumpWriter) {
    let Some(dump_folder) = &writer.folder else { return };
    writer.prune();
    let Some(live_folder) = writer.recording.file.path.as_deref().and_then(Path::parent) else { return };
    let own = &writer.recording.stem;
    dumps::remove_abandoned_drafts(live_folder, &own.program);
    let others = live_files_in(live_folder).into_iter().filter(|(_, it)| it.program == own.program && it != own);
    for dead in others.filter_map(|(path, _)| LiveReader::open(&path).ok()).filter(|file| !file.is_running()) {
        if let Some(error) = dead.reap(dump_folder, None).err().filter(|_| dead.path().exists()) {
            let (folder, file) = (dump_folder.display(), dead.path().display());
            return writer.warn_once(format_args!("cannot save a dump in {folder}: {error}; {file} stays"));
        }
        writer.prune();
    }
}
