//! The cgroup's count of OOM kills. A process cannot see its own kill counted, so whoever finds it dead looks.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use crate::ring::Live;
use crate::sys::memory::commit_pages;
use crate::wire::live::at;
use crate::wire::observed::{ABSENT, Topic, oom_counter};
use crate::wire::{text, word_at};

/// The files that have the count, in version 2 of cgroups and in version 1.
pub const FILE_NAMES: [&str; 2] = ["memory.events", "memory.oom_control"];

/// The count in the text of such a file.
pub fn parse(text: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

/// Stores in the process's own live file where the count is.
pub fn note(live: Live<'_>, path: &Path) {
    let (Ok(file), Some(path)) = (path.metadata(), path.to_str()) else { return };
    let words = [ABSENT, file.dev(), file.ino()].into_iter().chain(text::encode(path, oom_counter::PATH_WORDS));
    live.observed(Topic::OomCounter).entry(0, commit_pages).map(|entry| entry.write(words));
}

/// Adds the count to a private copy of a dead process's live file, if the very same cgroup is still there.
pub(super) fn read_after_death(live: Live<'_>, boot_id: [u64; 2]) -> Option<()> {
    let entry = live.observed(Topic::OomCounter).get(0)?;
    let mut words = vec![[0; 8]; entry.room()];
    entry.read(&mut words)?;
    let path = text::at(&words, oom_counter::PATH);
    let is_same_boot = [0, 1].map(|word| live.header()[at::BOOT_ID + word].load(Relaxed)) == boot_id;
    // The path comes from a file, so nothing else is opened under it.
    let identity = [0, 1].map(|word| word_at(&words, oom_counter::IDENTITY + word));
    let is_same = |file: std::fs::Metadata| file.is_file() && [file.dev(), file.ino()] == identity;
    let is_counter = FILE_NAMES.iter().any(|name| Path::new(&path).ends_with(name));
    (is_same_boot && is_counter && std::fs::metadata(&path).is_ok_and(is_same)).then_some(())?;
    let mut text = String::new();
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&path).ok()?;
    file.take(4096).read_to_string(&mut text).ok()?;
    entry.word(oom_counter::AFTER_DEATH).store(parse(&text)?, Relaxed);
    Some(())
}
