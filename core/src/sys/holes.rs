//! The holes of sparse files that are mapped. On a tmpfs even reading a hole takes a page, and raises SIGBUS if the
//! filesystem is full.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;

use super::memory::Mapping;

/// Replaces the holes in a reader's `mapping` of `file` with private zeros. It is for a file that no longer changes.
pub fn cover(mapping: &Mapping, file: &File) {
    let (words, page) = (mapping.words(), page_bytes());
    let length = size_of_val(words);
    let seek = |from: usize, whence| {
        // SAFETY: the descriptor is open throughout the call.
        let found = unsafe { libc::lseek64(file.as_raw_fd(), from as i64, whence) };
        usize::try_from(found).ok().map(|found| found.min(length))
    };
    let mut offset = 0;
    while let Some(hole) = seek(offset, libc::SEEK_HOLE).filter(|&hole| hole < length) {
        let is_last = || std::io::Error::last_os_error().raw_os_error() == Some(libc::ENXIO);
        let data = seek(hole, libc::SEEK_DATA).or_else(|| is_last().then_some(length));
        let Some(data) = data.filter(|&data| data > hole) else { return };
        let (start, end) = (hole.next_multiple_of(page), data - data % page);
        if start < end {
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED;
            let address = words[start / 8..].as_ptr().cast_mut().cast();
            // SAFETY: the pages lie within the mapping, and read as zeros before and after.
            unsafe { libc::mmap(address, end - start, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        }
        offset = data;
    }
}

/// Frees the whole pages of `words`, in a shared mapping, and the file's space behind them. They then read as zeros.
/// Unlike removing the file, this needs no rights to its folder.
pub fn punch(words: &[AtomicU64]) {
    let (range, page) = (words.as_ptr_range(), page_bytes());
    let (start, end) = (range.start.addr().next_multiple_of(page), range.end.addr() / page * page);
    if start < end {
        // SAFETY: the pages lie within `words`, which are atomics, and so may change at any time.
        unsafe { libc::madvise(range.start.with_addr(start).cast_mut().cast(), end - start, libc::MADV_REMOVE) };
    }
}

fn page_bytes() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}
