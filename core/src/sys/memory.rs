//! Memory mappings, seen as atomic words.

use std::fs::File;
use std::io;
use std::sync::atomic::AtomicU64;

use memmap2::{MmapOptions, MmapRaw};

/// A mapping that other threads and processes may change at any time.
pub struct Mapping(MmapRaw);

impl Mapping {
    /// Zeros that only this process sees.
    pub fn anonymous(words: usize) -> io::Result<Mapping> {
        Ok(Mapping(MmapOptions::new().len(words * 8).map_anon()?.into()))
    }

    /// A file that this process writes, and that nobody truncates.
    #[cfg(target_os = "linux")]
    pub fn shared(file: &File) -> io::Result<Mapping> {
        let mapping = MmapRaw::map_raw(file)?;
        // A forked child's copy would keep the file's lock, and make a dead process look alive.
        mapping.advise(memmap2::Advice::DontFork)?;
        Ok(Mapping(mapping))
    }

    /// A file that another process may be writing. Nothing done to the mapping reaches the file.
    pub fn observed(file: &File) -> io::Result<Mapping> {
        // SAFETY: the mapping is at once made raw, and is read only through atomics, so changes to the file are no
        // data race. It is writable because an acquiring load needs that, by Rust's rules.
        Ok(Mapping(unsafe { MmapOptions::new().no_reserve_swap().map_copy(file) }?.into()))
    }

    /// The whole mapping.
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: a mapping is page-aligned, initialised and writable for its whole length and life, and this is the
        // only way to it.
        unsafe { std::slice::from_raw_parts(self.0.as_mut_ptr().cast(), self.0.len() / 8) }
    }

    /// The words, for as long as the process lives.
    pub fn leak(self) -> &'static [AtomicU64] {
        let words = std::ptr::from_ref(self.words());
        std::mem::forget(self);
        // SAFETY: the words are in the mapping, which nothing can unmap now.
        unsafe { &*words }
    }
}

/// Puts memory behind `words` of a mapping, so that touching them neither faults nor raises SIGBUS.
///
/// It fails with [`io::ErrorKind::InvalidInput`] if the system refuses every way of asking.
#[cfg(target_os = "linux")]
pub fn populate(words: &[AtomicU64]) -> io::Result<()> {
    // SAFETY: it has no preconditions.
    let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let before = words.as_ptr().addr() % page;
    let start = words.as_ptr().cast::<libc::c_void>().wrapping_byte_sub(before).cast_mut();
    // SAFETY: the pages are mapped, since `words` lie in them, and this advice changes no contents.
    let advise = || unsafe { libc::madvise(start, before + size_of_val(words), libc::MADV_POPULATE_WRITE) }.into();
    match ask_for_pages(advise) {
        // A kernel before 5.14 lacks that advice, and a seccomp filter may refuse it.
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
            let mut one_in_each_page = words.iter().step_by(page / 8).chain(words.last());
            one_in_each_page.try_for_each(|word| ask_for_pages(|| touch_in_kernel(word)))
        }
        result => result,
    }
}

/// Has the kernel add 0 to `word`, atomically. Where the process would get SIGBUS, the kernel answers with an error.
#[cfg(target_os = "linux")]
fn touch_in_kernel(word: &AtomicU64) -> libc::c_long {
    let (call, add_zero) = (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG, libc::FUTEX_OP_ADD << 28);
    // SAFETY: the word is valid throughout the call, its value stays, and no thread waits on it.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), call, 0, 0usize, word.as_ptr(), add_zero) }
}

/// Makes a system call that populates pages, and tells a lack of space from a refusal of the call itself.
#[cfg(target_os = "linux")]
fn ask_for_pages(call: impl Fn() -> libc::c_long) -> io::Result<()> {
    while call() < 0 {
        let error = io::Error::last_os_error();
        match error.raw_os_error() {
            Some(libc::EINTR) => {}
            Some(libc::EFAULT | libc::ENOMEM | libc::EHWPOISON) => return Err(error),
            _ => return Err(io::ErrorKind::InvalidInput.into()),
        }
    }
    Ok(())
}

/// Does nothing: here the mapping is anonymous, and gets its memory when it is touched.
#[cfg(not(target_os = "linux"))]
pub fn populate(_words: &[AtomicU64]) -> io::Result<()> {
    Ok(())
}

/// Whether `words` of the recording's mapping can be touched. Where the kernel cannot populate, the whole file was
/// allocated at the start.
pub fn commit_pages(words: &[AtomicU64]) -> bool {
    populate(words).err().is_none_or(|error| error.kind() == io::ErrorKind::InvalidInput)
}
