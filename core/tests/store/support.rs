//! Folders, and stand-ins for processes, which use the store as the recorder does.

use std::cell::{Cell, RefCell};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use aftertrace_core::ring::Live;
use aftertrace_core::store::{Admission, Notice, Stem, Store};
use aftertrace_core::sys::memory::Mapping;
use aftertrace_core::wire::live::{LiveLayout, at, flag};
use aftertrace_core::wire::status::SyncPoint;
use tempfile::TempDir;

pub const MEMORY: u64 = LiveLayout::MIN_BYTES;

/// The two folders of the program `shop`.
pub struct Machine {
    pub root: TempDir,
    pub store: Store,
    /// The files whose removal has been said.
    pub said: RefCell<Vec<PathBuf>>,
    starts: Cell<u64>,
}

/// A process that has a live file. Dropping it is a kill.
pub struct Process {
    pub stem: Stem,
    pub path: PathBuf,
    mapping: Mapping,
    _lock: File,
}

pub fn unix_ns() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    files
}

impl Machine {
    pub fn new(disk: u64) -> Machine {
        let root = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let [live, dumps] = ["live", "dumps"].map(|name| root.path().join(name));
        [&live, &dumps].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        let (live_folder, dump_folder) = (Some(live), Some(dumps));
        let store = Store { program: "shop".into(), live_folder, dump_folder, memory: MEMORY, disk };
        Machine { root, store, said: RefCell::default(), starts: Cell::new(0) }
    }

    pub fn live(&self) -> PathBuf {
        self.root.path().join("live")
    }

    pub fn dumps(&self) -> PathBuf {
        self.root.path().join("dumps")
    }

    pub fn note(&self, notice: Notice<'_>) {
        self.said.borrow_mut().extend_from_slice(notice.removed());
    }

    /// Every process has pid 1, as in containers.
    pub fn next_stem(&self) -> Stem {
        Stem::starting_at("shop", 1, unix_ns() - 10_000, self.starts.replace(self.starts.get() + 1))
    }

    /// Starts a process that fills its rings.
    pub fn start(&self) -> Process {
        let stem = self.next_stem();
        let process = self.complete_start(self.store.admit(&stem, &|notice| self.note(notice)), stem);
        process.record(MEMORY);
        process
    }

    pub fn complete_start(&self, admission: Admission, stem: Stem) -> Process {
        let ((draft, file), layout) = (admission.live_file.unwrap(), LiveLayout::within(MEMORY));
        file.set_len(8 * layout.words() as u64).unwrap();
        let mapping = Mapping::shared(&file).unwrap();
        let header = Live::create(mapping.words(), layout).header();
        header[at::FLAGS].store(flag::LOCK_LASTS, Relaxed);
        header[at::DISK].store(self.store.disk, Relaxed);
        Process { path: draft.publish(&stem.live_name()).unwrap(), stem, mapping, _lock: file }
    }
}

impl Process {
    pub fn live(&self) -> Live<'_> {
        Live::open(self.mapping.words()).unwrap()
    }

    /// Puts memory behind the first `bytes` of the file.
    pub fn record(&self, bytes: u64) {
        for word in self.mapping.words().iter().take(bytes as usize / 8).step_by(512) {
            word.store(word.load(Relaxed), Relaxed);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.live().heartbeat(SyncPoint { unix_ns: unix_ns(), ..SyncPoint::default() });
    }
}
