//! Reading this process's memory at any address, through the kernel, so that a bad address is an error and not a fault.
//! A signal handler may do all of it.

use std::fs::File;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;

/// A way to read the process's memory.
pub(crate) enum OwnMemory {
    /// `process_vm_readv`, on the thread with this id. The main thread may have exited.
    Call(libc::pid_t),
    File(File),
}

impl OwnMemory {
    /// Gives `None` if the system allows no way.
    pub(crate) fn open() -> Option<OwnMemory> {
        // A seccomp filter may kill the process for an unusual call, and cannot be asked beforehand.
        // SAFETY: it has no preconditions.
        let is_unfiltered = unsafe { libc::prctl(libc::PR_GET_SECCOMP) } == 0;
        let call = is_unfiltered.then(|| OwnMemory::Call(super::thread::tid() as libc::pid_t));
        call.filter(OwnMemory::works).or_else(|| {
            // SAFETY: the path is a C string.
            let descriptor = unsafe { libc::open(c"/proc/thread-self/mem".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC) };
            // SAFETY: the descriptor is new, so nothing else owns it.
            (descriptor >= 0)
                .then(|| OwnMemory::File(unsafe { File::from_raw_fd(descriptor) }))
                .filter(OwnMemory::works)
        })
    }

    fn works(&self) -> bool {
        static PROBE: u8 = 1;
        self.read((&raw const PROBE).addr() as u64, &mut [0])
    }

    /// Fills all of `into` from `address`, or says `false`.
    pub(crate) fn read(&self, address: u64, into: &mut [u8]) -> bool {
        match self {
            OwnMemory::File(file) => file.read_at(into, address).is_ok_and(|length| length == into.len()),
            OwnMemory::Call(tid) => {
                let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
                let remote = libc::iovec { iov_base: std::ptr::without_provenance_mut(address as usize), ..local };
                // SAFETY: the kernel writes only `into`, and checks the other address.
                unsafe {
                    libc::process_vm_readv(*tid, &raw const local, 1, &raw const remote, 1, 0) == into.len() as isize
                }
            }
        }
    }
}

/// Where the executable's program headers are, and how many.
pub(crate) fn executable_headers() -> (u64, u64) {
    // SAFETY: it only reads what the kernel gave the process at its start.
    unsafe { (libc::getauxval(libc::AT_PHDR), libc::getauxval(libc::AT_PHNUM)) }
}

/// Where the library is that the kernel maps into every process, or 0.
pub(crate) fn vdso_address() -> u64 {
    // SAFETY: as above.
    unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) }
}
