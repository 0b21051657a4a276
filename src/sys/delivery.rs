//! One delivery of a signal: what it says about the crash, and how it is passed on or repeated.

use std::ffi::{c_int, c_void};

use aftertrace_core::sys::disposition::Action;
use libc::{SA_SIGINFO, SIGABRT, SIGSEGV, SIGSYS, SIGTRAP, siginfo_t};

use super::registers::Registers;
use super::{alternate_stack, thread};

/// A signal that may end the process.
#[derive(Clone, Copy)]
pub(crate) struct Crash {
    pub(crate) signal: i32,
    /// The address, if an instruction faulted.
    pub(crate) address: Option<u64>,
    pub(crate) is_overflow: bool,
}

impl Crash {
    pub(crate) fn is_abort(self) -> bool {
        self.signal == SIGABRT
    }
}

/// A handler's arguments. A handler that passes a signal on may give null for either pointer.
pub(super) struct Delivery {
    pub(super) signal: c_int,
    pub(super) info: *mut siginfo_t,
    pub(super) context: *mut c_void,
}

impl Delivery {
    fn info(&self) -> Option<&siginfo_t> {
        // SAFETY: the pointer is null or the kernel's, which is valid until the handler returns.
        unsafe { self.info.as_ref() }
    }

    pub(super) fn crash(&self) -> Crash {
        const PAGE: u64 = 4096;
        let fault = self.info().filter(|_| self.is_from_kernel() && ![SIGTRAP, SIGSYS].contains(&self.signal));
        // SAFETY: the kernel has filled in the address of a fault.
        let address = fault.map(|info| unsafe { info.si_addr() }.addr() as u64);
        // Rust touches each page of a frame in turn, so an overflow faults next to the stack pointer.
        let is_near = address.zip(self.stack_pointer()).is_some_and(|(address, top)| address.abs_diff(top) <= PAGE);
        Crash { signal: self.signal, address, is_overflow: self.signal == SIGSEGV && is_near }
    }

    /// Whether an instruction of this thread raised the signal, rather than `kill` or `raise`.
    pub(super) fn is_from_kernel(&self) -> bool {
        self.code() > Some(0)
    }

    pub(super) fn code(&self) -> Option<c_int> {
        self.info().map(|info| info.si_code)
    }

    /// Whether the stack has room for the program's handler, and for another signal on top of that.
    pub(super) fn has_room_for_another(&self) -> bool {
        /// Several times what handlers that print a report take, and what a signal's frame takes on any processor.
        const AMPLE_BYTES: usize = 48 << 10;
        let stack = alternate_stack::current();
        stack.ss_flags & libc::SS_ONSTACK == 0
            || (&raw const stack).addr().wrapping_sub(stack.ss_sp.addr()) > AMPLE_BYTES
    }

    /// Has the instruction that raised the signal run again when the handler returns. A fault does that by itself, but
    /// a breakpoint and a refused system call continue after the instruction.
    pub(super) fn rewind(&self) {
        // SAFETY: as in `info`, and nothing else refers to the context meanwhile.
        let Some(context) = (unsafe { self.context.cast::<libc::ucontext_t>().as_mut() }) else { return };
        #[cfg(target_arch = "x86_64")]
        let (address, [breakpoint, system_call]) = (&mut context.uc_mcontext.gregs[libc::REG_RIP as usize], [1, 2]);
        #[cfg(target_arch = "aarch64")]
        let (address, [breakpoint, system_call]) = (&mut context.uc_mcontext.pc, [0, 4]);
        match (self.signal, self.code()) {
            (SIGTRAP, Some(libc::SI_KERNEL)) => *address -= breakpoint,
            (SIGSYS, _) => *address -= system_call,
            _ => {}
        }
    }

    /// The registers of the code that the signal interrupted. They take too much stack for the handler's own.
    pub(super) fn registers(&self) -> Option<Registers> {
        // SAFETY: as in `info`.
        Some(Registers::of_context(&unsafe { self.context.cast::<libc::ucontext_t>().as_ref() }?.uc_mcontext))
    }

    fn stack_pointer(&self) -> Option<u64> {
        // SAFETY: as in `info`.
        let registers = &unsafe { self.context.cast::<libc::ucontext_t>().as_ref() }?.uc_mcontext;
        #[cfg(target_arch = "x86_64")]
        return Some(registers.gregs[libc::REG_RSP as usize] as u64);
        #[cfg(target_arch = "aarch64")]
        return Some(registers.sp);
    }

    /// Whether it may come from `abort`, which ends the process even if a handler returns. A plain `raise` looks the
    /// same and does not, so the ending is left to the caller.
    pub(super) fn is_own_abort(&self) -> bool {
        // SAFETY: with this code, the sender is filled in.
        let is_own =
            |info: &siginfo_t| info.si_code == libc::SI_TKILL && unsafe { info.si_pid() } as u32 == std::process::id();
        self.signal == SIGABRT && self.info().is_some_and(is_own)
    }

    pub(super) fn pass_to(&self, action: &Action) {
        type Plain = extern "C" fn(c_int);
        type Informed = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
        if action.sa_flags & SA_SIGINFO == 0 {
            // SAFETY: it is neither SIG_DFL nor SIG_IGN, so without the flag it is a function of this type.
            let handler = unsafe { std::mem::transmute::<usize, Plain>(action.sa_sigaction) };
            handler(self.signal);
        } else {
            // SAFETY: as above, with the flag.
            let handler = unsafe { std::mem::transmute::<usize, Informed>(action.sa_sigaction) };
            handler(self.signal, self.info, self.context);
        }
    }

    /// Has the signal come again when the handler returns, with the same details for the core dump.
    pub(super) fn repeat(&self) {
        let (pid, tid) = (libc::c_long::from(std::process::id() as i32), thread::tid() as libc::c_long);
        // SAFETY: the kernel only reads the details, and refuses a null pointer.
        if unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, pid, tid, self.signal, self.info) } != 0 {
            // SAFETY: it has no preconditions.
            unsafe { libc::raise(self.signal) };
        }
    }
}
