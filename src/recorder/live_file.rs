//! Creating the file that the rings live in, which outlasts the process.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use aftertrace_core::ring::{Live, store_all};
use aftertrace_core::store::{Stem, Store};
use aftertrace_core::sys::boot_id;
use aftertrace_core::sys::memory::Mapping;
use aftertrace_core::wire::live::{LiveLayout, at, flag};
use aftertrace_core::wire::status::{self, SyncPoint};
use aftertrace_core::wire::text;

use super::budget::Budget;
use super::error::warn;
#[cfg(target_os = "linux")]
use super::lock_holder::LockHolder;

/// The rings' memory, with its header written.
pub(super) struct LiveFile {
    pub(super) live: Live<'static>,
    /// `None` if the memory is the process's own, and dies with it.
    pub(super) path: Option<PathBuf>,
    /// How many bytes of dead processes' live files were in its folder.
    pub(super) backlog: u64,
    /// The part of the mapping that holds records, which is its end.
    chunks: &'static [AtomicU64],
    #[cfg(target_os = "linux")]
    lock_holder: Option<&'static LockHolder>,
}

/// The process that records.
pub(super) struct ProcessInfo {
    pub(super) program: String,
    pub(super) pid: u32,
    pub(super) start: SyncPoint,
    /// What tells it from other processes with the same pid.
    hash: u64,
}

impl ProcessInfo {
    pub(super) fn of_this_process(start: SyncPoint) -> ProcessInfo {
        let path = std::env::current_exe().ok().or_else(|| std::env::args_os().next().map(PathBuf::from));
        let name = path.as_deref().and_then(Path::file_name).map(|name| name.to_string_lossy());
        // Linux adds this to the name of a binary that has been replaced since it was started.
        let program = name.as_deref().map_or("program", |name| name.trim_end_matches(" (deleted)")).to_owned();
        ProcessInfo { program, pid: std::process::id(), start, hash: process_hash().unwrap_or(start.ticks.0) }
    }

    /// The start of the names of this process's files.
    pub(super) fn stem(&self) -> Stem {
        Stem::starting_at(&self.program, self.pid, self.start.unix_ns, self.hash)
    }
}

/// A hash of the machine's boot, the pid namespace and the process's start. A plugin's copy of this crate gets the same.
fn process_hash() -> Option<u64> {
    let (namespace, stat) = (std::fs::read_link("/proc/self/ns/pid").ok()?, std::fs::read("/proc/self/stat").ok()?);
    let started = stat.rsplit(|&byte| byte == b')').next()?.split(|&byte| byte == b' ').nth(20)?;
    let mut hasher = DefaultHasher::new();
    (boot_id(), namespace.as_os_str(), started).hash(&mut hasher);
    Some(hasher.finish())
}

impl LiveFile {
    /// Rings that only this process can read.
    pub(super) fn anonymous(layout: LiveLayout, process: &ProcessInfo) -> io::Result<LiveFile> {
        Ok(LiveFile::in_mapping(Mapping::anonymous(layout.words())?, layout, process))
    }

    /// Rings in a new file in the `given` folder or the default one, which is locked for as long as this process lives.
    /// Whether that succeeds or not, it first brings what the program has in `store` under the caps.
    #[cfg(target_os = "linux")]
    pub(super) fn create(
        given: Option<&Path>,
        store: Store,
        budget: Budget,
        layout: LiveLayout,
        process: &ProcessInfo,
    ) -> io::Result<LiveFile> {
        // Under a low limit on file size, even marking a dead process's file would raise SIGXFSZ.
        let folder = check_file_size(layout).and_then(|()| aftertrace_core::store::places::create_live_folder(given));
        let stem = process.stem();
        let store = Store { live_folder: folder.as_ref().ok().cloned(), ..store };
        if budget.bar_to_recovery().is_none() && store.is_crowded() {
            make_room(store.clone());
        }
        let admission = store.admit(&stem, &|notice| warn(notice));
        let (draft, file) = folder.and(admission.live_file)?;
        let mapping_holds_lock = aftertrace_core::sys::filesystem::mapping_holds_lock(draft.path());
        // Nobody takes an empty draft for a dead process's, so the lock may change hands now.
        let hand_over = || file.unlock().ok().and_then(|()| LockHolder::start(draft.path().into()));
        let lock_holder = if mapping_holds_lock || !budget.has_threads { None } else { hand_over() };
        let created = lock_holder.map_or_else(|| file.try_lock().map_err(io::Error::from), |_| Ok(())).and_then(|()| {
            let created = LiveFile::in_mapping(map(&file, layout)?, layout, process);
            if mapping_holds_lock || lock_holder.is_some() {
                created.live.header()[at::FLAGS].store(flag::LOCK_LASTS, Relaxed);
            }
            // It gets its name only once it has a header.
            let path = Some(draft.publish(&stem.live_name())?);
            Ok(LiveFile { path, backlog: admission.backlog, lock_holder, ..created })
        });
        match (&created, lock_holder) {
            (Err(_), Some(holder)) => holder.release(),
            // The descriptor is the last resort. If the program closes it, readers go by the heartbeat.
            (Ok(_), None) if !mapping_holds_lock => std::mem::forget(file),
            _ => {}
        }
        created
    }

    /// Rings that only this process can read: live files are for Linux. It first brings `store` under the caps.
    #[cfg(not(target_os = "linux"))]
    pub(super) fn create(
        _given: Option<&Path>,
        store: Store,
        _budget: Budget,
        layout: LiveLayout,
        process: &ProcessInfo,
    ) -> io::Result<LiveFile> {
        store.prune(None, &|notice| warn(notice));
        LiveFile::anonymous(layout, process)
    }

    fn in_mapping(mapping: Mapping, layout: LiveLayout, process: &ProcessInfo) -> LiveFile {
        let words = mapping.leak();
        let live = Live::create(words, layout);
        store_all(&live.header()[at::BOOT_ID..], boot_id());
        store_all(&live.status()[status::at::PID..], [process.pid.into()]);
        store_all(&live.status()[status::at::START..], process.start.encode());
        store_all(&live.status()[status::at::PROGRAM..], text::encode(&process.program, status::PROGRAM_WORDS));
        LiveFile {
            live,
            path: None,
            backlog: 0,
            chunks: &words[layout.chunks.offset..],
            #[cfg(target_os = "linux")]
            lock_holder: None,
        }
    }

    /// Where the file is mapped, if there is one.
    pub(super) fn addresses(&self) -> Option<Range<usize>> {
        self.path.as_ref().map(|_| self.live.header().as_ptr().addr()..self.chunks.as_ptr_range().end.addr())
    }

    /// Whether the file is no longer at its path.
    pub(super) fn is_missing(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.try_exists().is_ok_and(|exists| !exists))
    }

    /// Removes the file's name. Its memory is freed when the process ends.
    pub(super) fn remove(&self) {
        let Some(path) = &self.path else { return };
        // After a change of user or of root the file may be out of reach. The next start then removes it.
        self.live.header()[at::FLAGS].fetch_or(flag::DISCARDED, Relaxed);
        let _removed = std::fs::remove_file(path);
        #[cfg(target_os = "linux")]
        if _removed.is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
            aftertrace_core::sys::holes::punch(self.chunks);
        }
        #[cfg(target_os = "linux")]
        self.lock_holder.inspect(|holder| holder.release());
    }
}

/// Frees room in a full folder of live files, and waits for that. The work is another thread's, because a write beyond
/// the limit on file size would raise SIGXFSZ on this one.
#[cfg(target_os = "linux")]
fn make_room(store: Store) {
    const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);
    let is_done = std::sync::Arc::new(std::sync::OnceLock::new());
    let done = is_done.clone();
    let spawned = crate::sys::spawn::spawn(c"aftertrace-old", move || {
        crate::capture::never_record_here();
        store.make_room(TIMEOUT / 4, &|notice| warn(notice));
        done.get_or_init(|| ());
    });
    spawned.ok().and_then(|()| super::polling::poll_for(TIMEOUT, || is_done.get()));
}

#[cfg(target_os = "linux")]
fn check_file_size(layout: LiveLayout) -> io::Result<()> {
    if 8 * layout.words() as u64 > crate::sys::process::file_size_limit() {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it would be over the limit on file size (ulimit -f)"));
    }
    Ok(())
}

#[cfg(target_os = "linux")]
fn map(file: &std::fs::File, layout: LiveLayout) -> io::Result<Mapping> {
    let bytes = 8 * layout.words() as u64;
    file.set_len(bytes)?;
    let mapping = Mapping::shared(file)?;
    match first_parts(mapping.words(), layout).into_iter().try_for_each(aftertrace_core::sys::memory::populate) {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => crate::sys::process::allocate(file, bytes)?,
        Err(_) => return Err(io::ErrorKind::StorageFull.into()),
    }
    Ok(mapping)
}

/// What must have memory behind it from the start: the header, the threads, the first sites and a few chunks.
#[cfg(target_os = "linux")]
fn first_parts<T>(words: &[T], layout: LiveLayout) -> [&[T]; 2] {
    let LiveLayout { sites, chunks, .. } = layout;
    [&words[..sites.offset + 512], &words[chunks.offset..][..chunks.count.min(4) * chunks.stride]]
}
