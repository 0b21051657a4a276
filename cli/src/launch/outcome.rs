//! What became of the recordings that a command started.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use aftertrace_core::store::{Dump, DumpKind, JournalEntry, LiveReader, Stem, dumps_in};

use super::signal_forwarding::fatal_signal;
use crate::input::recordings::say;

pub struct ProcessOutcome {
    pub stem: Stem,
    /// The dump of the process's ending, or failing that its live file.
    pub path: Option<PathBuf>,
    pub is_running: bool,
    /// The process printed the path itself.
    pub was_announced: bool,
    pub kind: Option<DumpKind>,
}

impl ProcessOutcome {
    /// Ranks how likely this process is to have made the command fail. It is 0 for one with no ending.
    pub fn severity(&self) -> u8 {
        match self.kind {
            Some(DumpKind::Panic | DumpKind::Crash) => 3,
            Some(DumpKind::Killed) => 2,
            Some(_) => 1,
            None => 0,
        }
    }
}

/// Finds what became of each process, and turns the live files of dead ones into dumps. `pid` and `status` are those of
/// the command that `run` started.
pub fn collect(entries: Vec<JournalEntry>, pid: u32, status: ExitStatus) -> Vec<ProcessOutcome> {
    let is_dead = |entry: &JournalEntry| LiveReader::open(&entry.live_file).is_ok_and(|file| !file.is_running());
    let dead: Vec<_> = (0..entries.len()).filter(|&index| is_dead(&entries[index])).collect();
    // After an `exec`, the last recording under the pid is the one that got the signal.
    let own = entries.iter().rposition(|entry| entry.stem.pid == pid);
    let killed = match (fatal_signal(status), status.code(), &dead[..]) {
        (Some(signal), ..) => own.map(|index| (index, (signal, ""))),
        (None, Some(code @ 129..=192), &[only]) if own != Some(only) => {
            Some((only, (code - 128, "The signal is inferred from the exit status of the command that started it.")))
        }
        _ => None,
    };
    let mut reaped = HashMap::new();
    for index in dead {
        let JournalEntry { live_file, dumps, .. } = &entries[index];
        let killer = killed.filter(|&(victim, _)| victim == index).map(|(_, killer)| killer);
        let file = LiveReader::open(live_file).ok().filter(|_| dumps.is_absolute());
        reaped.insert(index, file.and_then(|file| file.reap(dumps, killer, &say).ok()));
    }
    let mut folders: HashMap<PathBuf, HashMap<Stem, Dump>> = HashMap::new();
    let outcome = |(index, JournalEntry { stem, live_file, dumps }): (usize, JournalEntry)| {
        let dump = folders.entry(dumps).or_insert_with_key(|folder| endings_in(folder)).get(&stem);
        let is_running = !reaped.contains_key(&index) && live_file.is_file();
        let (path, kind) = match dump {
            Some(dump) => (Some(dump.path.clone()), Some(dump.kind)),
            None if live_file.is_file() => (Some(live_file), (!is_running).then_some(DumpKind::Killed)),
            None => (None, None),
        };
        let was_announced = !reaped.contains_key(&index) && kind.is_some_and(|kind| kind != DumpKind::Killed);
        ProcessOutcome { stem, path, is_running, was_announced, kind }
    };
    entries.into_iter().enumerate().map(outcome).collect()
}

/// The newest dump of each recording's ending.
fn endings_in(folder: &Path) -> HashMap<Stem, Dump> {
    dumps_in(folder).into_iter().filter(|dump| dump.kind.is_ending()).map(|dump| (dump.stem.clone(), dump)).collect()
}
