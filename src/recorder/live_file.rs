//! Creating the file that the rings live in, which outlasts the process.

use std::io;
use std::path::{Path, PathBuf};

use aftertrace_core::ring::{Live, store_all};
use aftertrace_core::store::Stem;
#[cfg(target_os = "linux")]
use aftertrace_core::store::places;
use aftertrace_core::sys::memory::Mapping;
use aftertrace_core::wire::live::{LiveLayout, at};
use aftertrace_core::wire::status::{self, SyncPoint};
use aftertrace_core::wire::text;

/// The rings' memory, with its header written.
pub(super) struct LiveFile {
    pub(super) live: Live<'static>,
    /// `None` if the memory is the process's own, and dies with it.
    pub(super) path: Option<PathBuf>,
}

/// The process that records.
pub(super) struct ProcessInfo {
    pub(super) program: String,
    pub(super) pid: u32,
    pub(super) start: SyncPoint,
}

impl ProcessInfo {
    pub(super) fn of_this_process(start: SyncPoint) -> ProcessInfo {
        let path = std::env::current_exe().ok().or_else(|| std::env::args_os().next().map(PathBuf::from));
        let name = path.as_deref().and_then(Path::file_name).map(|name| name.to_string_lossy().into_owned());
        ProcessInfo { program: name.unwrap_or_else(|| "program".to_owned()), pid: std::process::id(), start }
    }

    /// The start of the names of this process's files.
    pub(super) fn stem(&self) -> Stem {
        Stem::new(&self.program, self.pid, self.start.unix_ns / 1_000_000)
    }
}

impl LiveFile {
    /// Rings that only this process can read.
    pub(super) fn anonymous(layout: LiveLayout, process: &ProcessInfo) -> io::Result<LiveFile> {
        Ok(LiveFile { live: write_header(Mapping::anonymous(layout.words())?, layout, process), path: None })
    }

    /// Rings in a new file, which is locked for as long as this process lives.
    #[cfg(target_os = "linux")]
    pub(super) fn create(folder: Option<&Path>, layout: LiveLayout, process: &ProcessInfo) -> io::Result<LiveFile> {
        use aftertrace_core::files;
        let folder = prepare_folder(folder)?;
        let name = format!("{}.live", process.stem());
        // It gets its name only once it is locked and has a header, so that nobody takes it for a dead process's.
        let (unfinished, path) = (folder.join(format!(".{name}.part")), folder.join(name));
        let file = files::private().read(true).create_new(true).open(&unfinished)?;
        let created = map(&file, layout).map(|mapping| write_header(mapping, layout, process));
        let named =
            created.and_then(|live| std::fs::rename(&unfinished, &path).map(|()| LiveFile { live, path: Some(path) }));
        // The mapping holds the lock from here on, so the program has no descriptor of ours to close or inherit.
        named.inspect_err(|_| drop(std::fs::remove_file(&unfinished)))
    }

    /// Rings that only this process can read: live files are for Linux.
    #[cfg(not(target_os = "linux"))]
    pub(super) fn create(_folder: Option<&Path>, layout: LiveLayout, process: &ProcessInfo) -> io::Result<LiveFile> {
        LiveFile::anonymous(layout, process)
    }

    /// Removes the file's name. Its memory is freed when the process ends.
    pub(super) fn remove(&self) {
        // Someone else may have removed it, which does no harm.
        let _ = self.path.as_ref().map(std::fs::remove_file);
    }
}

#[cfg(target_os = "linux")]
fn prepare_folder(given: Option<&Path>) -> io::Result<PathBuf> {
    let Some(folder) = given else { return places::make_private(places::default_live_folder()) };
    aftertrace_core::files::create_folder(folder)?;
    std::path::absolute(folder)
}

#[cfg(target_os = "linux")]
fn map(file: &std::fs::File, layout: LiveLayout) -> io::Result<Mapping> {
    let bytes = 8 * layout.words() as u64;
    file.try_lock()?;
    if bytes > crate::sys::process::file_size_limit() {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it would be over the limit on file size (ulimit -f)"));
    }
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

fn write_header(mapping: Mapping, layout: LiveLayout, process: &ProcessInfo) -> Live<'static> {
    let live = Live::create(mapping.leak(), layout);
    store_all(&live.header()[at::BOOT_ID..], crate::sys::process::boot_id());
    store_all(&live.status()[status::at::PID..], [process.pid.into()]);
    store_all(&live.status()[status::at::START..], process.start.encode());
    store_all(&live.status()[status::at::PROGRAM..], text::encode(&process.program, status::PROGRAM_WORDS));
    live
}
