//! Running a child so that signals reach it, and its status reaches the shell, as if the shell had started it.
#![allow(unsafe_code, reason = "the standard library can neither handle nor send signals")]

use std::io;
use std::process::{Command, ExitStatus};

/// Runs `command` to its end, and returns its pid and status. Meanwhile, signals that ask this process to end are
/// forwarded to the command.
///
/// # Errors
/// When it cannot be started.
pub fn supervise(command: &mut Command) -> io::Result<(u32, ExitStatus)> {
    #[cfg(target_os = "linux")]
    let forwarder = linux::Forwarder::start();
    let mut child = command.spawn()?;
    #[cfg(target_os = "linux")]
    forwarder.set_child(child.id());
    Ok((child.id(), child.wait()?))
}

/// The signal that ended a process, if one did.
pub fn fatal_signal(_status: ExitStatus) -> Option<i32> {
    #[cfg(unix)]
    return std::os::unix::process::ExitStatusExt::signal(&_status);
    #[cfg(not(unix))]
    return None;
}

/// Ends this process as another one ended, but with no core dump of its own.
pub fn exit_as(status: ExitStatus) -> ! {
    #[cfg(target_os = "linux")]
    if let Some(signal) = fatal_signal(status) {
        // SAFETY: this option takes one integer, and touches no memory.
        unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong) };
        aftertrace_core::sys::disposition::die_of(signal);
    }
    std::process::exit(status.code().or(fatal_signal(status).map(|signal| 128 + signal)).unwrap_or(1))
}

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::{c_int, c_void};
    use std::sync::atomic::AtomicI32;
    use std::sync::atomic::Ordering::SeqCst;

    use aftertrace_core::sys::disposition::{self, Action};
    use aftertrace_core::sys::keeping_errno;

    const FORWARDED: [c_int; 6] =
        [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGUSR1, libc::SIGUSR2];
    /// The child's pid or, before the child exists, the negated number of the last signal received. Its operations pair
    /// only with each other.
    static TARGET: AtomicI32 = AtomicI32::new(0);

    /// Passes signals on until it is dropped.
    pub(super) struct Forwarder([Action; FORWARDED.len()]);

    impl Forwarder {
        pub(super) fn start() -> Forwarder {
            TARGET.store(0, SeqCst);
            let mut ours = disposition::default_action();
            (ours.sa_sigaction, ours.sa_flags) = (pass_on as *const () as usize, libc::SA_SIGINFO | libc::SA_RESTART);
            let earlier = FORWARDED.map(disposition::get);
            // Leave ignored signals ignored, so that the child inherits that, as it would under `nohup`.
            for signal in FORWARDED.into_iter().filter(|&signal| disposition::handler(signal) != libc::SIG_IGN) {
                // SAFETY: `pass_on` takes the three arguments that SA_SIGINFO promises.
                unsafe { disposition::set(signal, &ours) };
            }
            Forwarder(earlier)
        }

        pub(super) fn set_child(&self, pid: u32) {
            let early = -TARGET.swap(pid as i32, SeqCst);
            if early > 0 {
                send(pid as i32, early);
            }
        }
    }

    impl Drop for Forwarder {
        fn drop(&mut self) {
            // SAFETY: the actions are those that the system gave.
            FORWARDED.into_iter().zip(&self.0).for_each(|(signal, action)| unsafe { disposition::set(signal, action) });
        }
    }

    extern "C" fn pass_on(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
        // SAFETY: the kernel's pointer is valid until the handler returns.
        let from_terminal = unsafe { (*info).si_code } == libc::SI_KERNEL && signal != libc::SIGHUP;
        let noted = TARGET.fetch_update(SeqCst, SeqCst, |target| (target <= 0).then_some(-signal));
        // A terminal's keys signal the whole process group, so the child has already received such a signal.
        if let (Err(pid), false) = (noted, from_terminal) {
            keeping_errno(|| send(pid, signal));
        }
    }

    fn send(pid: i32, signal: c_int) {
        // SAFETY: `kill` has no preconditions.
        unsafe { libc::kill(pid, signal) };
    }
}
