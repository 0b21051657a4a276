//! How `aftertrace run` learns of the recordings that its command starts, however far down and wherever they are.
//!
//! It names a file in the environment, and each process adds three fields to it, each ending in a NUL.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::names::Stem;

/// The variable that names the file.
pub const JOURNAL_VARIABLE: &str = "AFTERTRACE_RUN_JOURNAL";

/// One recording.
#[derive(Clone, Debug)]
pub struct JournalEntry {
    /// Whose it is.
    pub stem: Stem,
    /// Its live file; empty if it has none.
    pub live_file: PathBuf,
    /// Its folder of dumps; empty if it has none.
    pub dumps: PathBuf,
}

impl JournalEntry {
    /// The entries in a journal, in the order in which their recordings started.
    pub fn parse_all(journal: &[u8]) -> Vec<JournalEntry> {
        let fields: Vec<_> = journal.split(|&byte| byte == 0).collect();
        let entry = |&[stem, live_file, dumps]: &[&[u8]; 3]| {
            let stem = Stem::parse(str::from_utf8(stem).ok()?)?;
            Some(JournalEntry { stem, live_file: path(live_file), dumps: path(dumps) })
        };
        fields.as_chunks().0.iter().filter_map(entry).collect()
    }

    /// It is one write, so entries do not mix. A daemon may have outlived the journal, which is no fault.
    pub fn append_to(&self, journal: &Path) {
        let stem = self.stem.to_string();
        let [live_file, dumps] = [&self.live_file, &self.dumps].map(|path| path.as_os_str().as_encoded_bytes());
        let bytes = [stem.as_bytes(), live_file, dumps, b""].join(&0);
        let _ = OpenOptions::new().append(true).open(journal).and_then(|mut file| file.write_all(&bytes));
    }
}

fn path(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}
