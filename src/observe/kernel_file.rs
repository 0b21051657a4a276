//! Reading the small text files of `/proc` and of cgroups.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// A file that stays open, since opening costs more than reading. It may be missing.
#[derive(Default)]
pub(super) struct KernelFile(Option<File>);

impl KernelFile {
    pub(super) fn open(path: impl AsRef<Path>) -> KernelFile {
        KernelFile(File::open(path).ok())
    }

    pub(super) fn exists(&self) -> bool {
        self.0.is_some()
    }

    /// Gives `parse` the whole lines at the start of the file as it is now.
    pub(super) fn parse<T>(&self, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let mut bytes = [0; 1024];
        let length = self.0.as_ref()?.read_at(&mut bytes, 0).ok()?;
        let end = bytes[..length].iter().rposition(|&byte| byte == b'\n')?;
        parse(str::from_utf8(&bytes[..end]).ok()?)
    }

    /// The number that is the word at `index`.
    pub(super) fn number(&self, index: usize) -> Option<u64> {
        self.parse(|text| text.split_ascii_whitespace().nth(index)?.parse().ok())
    }

    /// The number on the line that starts with the word `key`.
    pub(super) fn value(&self, key: &str) -> Option<u64> {
        self.parse(|text| text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok()))
    }

    /// In a file of pressure: the nanoseconds in which at least one task has been stalled.
    pub(super) fn stalled_ns(&self) -> Option<u64> {
        let total =
            |text: &str| text.lines().find(|line| line.starts_with("some "))?.split_once("total=")?.1.parse().ok();
        self.parse(total).map(|microseconds: u64| microseconds.saturating_mul(1000))
    }
}
