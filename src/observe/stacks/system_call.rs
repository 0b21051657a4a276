//! The system call that a thread is blocked in, from its file `syscall` in `/proc`.

use std::borrow::Cow;

use libc::c_long;

/// What the first argument of a call is.
#[derive(Clone, Copy)]
enum First {
    /// The futex or the descriptor that the call waits for.
    Object,
    Other,
}

macro_rules! calls {
    ($($first:ident: $($(#[$only:meta])? $name:ident)*;)*) => {
        &[$($($(#[$only])? (libc::$name, stringify!($name), First::$first),)*)*]
    };
}

/// The calls that commonly block.
const CALLS: &[(c_long, &str, First)] = calls! {
    Object: SYS_futex SYS_read SYS_readv SYS_pread64 SYS_preadv SYS_write SYS_writev SYS_pwrite64 SYS_pwritev SYS_recvfrom
        SYS_recvmsg SYS_recvmmsg SYS_sendto SYS_sendmsg SYS_sendmmsg SYS_accept SYS_accept4 SYS_connect SYS_fsync
        SYS_fdatasync SYS_flock SYS_fcntl SYS_ioctl SYS_close SYS_splice SYS_epoll_pwait SYS_epoll_pwait2 SYS_io_uring_enter
        #[cfg(target_arch = "x86_64")] SYS_epoll_wait;
    Other: SYS_nanosleep SYS_clock_nanosleep SYS_ppoll SYS_pselect6 SYS_wait4 SYS_waitid SYS_openat SYS_rt_sigsuspend
        SYS_rt_sigtimedwait SYS_restart_syscall SYS_io_getevents SYS_semop SYS_semtimedop SYS_msgrcv SYS_msync SYS_sync
        SYS_mmap SYS_munmap SYS_clone SYS_clone3 #[cfg(target_arch = "x86_64")] SYS_poll
        #[cfg(target_arch = "x86_64")] SYS_select #[cfg(target_arch = "x86_64")] SYS_pause;
};

/// Where a thread is blocked.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct BlockedAt {
    /// It is empty if the thread is in no system call, as in a page fault.
    pub(super) call: Cow<'static, str>,
    pub(super) object: Option<u64>,
    pub(super) stack_pointer: u64,
    pub(super) pc: u64,
}

/// The text is `running`; or the call's number, its six arguments, the stack pointer and the program counter; or -1 and
/// only those last two. A thread that has exited has zeros for them.
pub(super) fn parse(text: &str) -> Option<BlockedAt> {
    let mut words = text.split_ascii_whitespace();
    let number: c_long = words.next()?.parse().ok()?;
    let mut values = words.map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok());
    let (pc, stack_pointer) = (values.next_back()?.filter(|&pc| pc != 0)?, values.next_back()??);
    let (call, object) = match CALLS.iter().find(|call| call.0 == number) {
        Some((_, name, First::Object)) => (name["SYS_".len()..].into(), values.next()?),
        Some((_, name, First::Other)) => (name["SYS_".len()..].into(), None),
        None if number < 0 => ("".into(), None),
        None => (format!("syscall {number}").into(), None),
    };
    Some(BlockedAt { call, object, stack_pointer, pc })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_each_form_that_the_manual_of_proc_gives() {
        let at =
            |call: &'static str, object| Some(BlockedAt { call: call.into(), object, stack_pointer: 0x7f0, pc: 0x4a });
        let in_call = |number| parse(&format!("{number} 0x55 0x80 0x2 0x0 0x0 0x0 0x7f0 0x4a\n"));
        assert_eq!(in_call(libc::SYS_futex), at("futex", Some(0x55)));
        assert_eq!(in_call(libc::SYS_clock_nanosleep), at("clock_nanosleep", None));
        assert_eq!(in_call(9999), at("syscall 9999", None));
        assert_eq!(parse("-1 0x7f0 0x4a\n"), at("", None));
        assert_eq!([parse("running\n"), parse("-1 0x0 0x0\n"), parse("")], [None, None, None]);
    }
}
