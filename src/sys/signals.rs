//! Learning that a signal is about to end the process, without changing that it does, or how.
//!
//! A handler may have under 5 KB of stack, so nothing here goes deep until it has moved to a spare one.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};
use std::time::Duration;

use aftertrace_core::sys::disposition::{self, Action};
use aftertrace_core::sys::{clock, keeping_errno};
use libc::{SA_ONSTACK, SA_SIGINFO, SIG_DFL, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, siginfo_t};

use super::{process, spare_stack, thread};

const SIGNALS: [c_int; 5] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT];

// All atomics here are sequentially consistent, and so pair with each other.
static HOOKS: [Hook; 5] = [const { Hook { earlier: OnceLock::new(), spent: AtomicBool::new(false) } }; 5];
/// The thread that is saving a crash or has saved one, or 0.
static SAVER: AtomicU64 = AtomicU64::new(0);
static SAVERS_SIGNAL: AtomicI32 = AtomicI32::new(0);
/// Until this time the process is expected to die of a saved crash. It may not: its own handler can let it go on.
static DYING_UNTIL_NS: AtomicU64 = AtomicU64::new(0);
/// That time while the crash is still being saved.
const SAVING: u64 = u64::MAX;
const DYING_NS: u64 = 1_000_000_000;

struct Hook {
    earlier: OnceLock<Action>,
    /// The earlier handler has given way to the default action.
    spent: AtomicBool,
}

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

/// What to do about a crash. All of it runs in a signal handler.
pub(crate) trait OnCrash {
    /// Puts right a fault at `address` if it is the recorder's own, and says whether it did.
    fn repair(address: usize) -> bool;
    /// The program's own handler is about to run, and may never return; or, with `None`, it has put things right.
    fn suspect(crash: Option<Crash>);
    /// The process is expected to die. It runs on one thread at a time, on a stack of [`spare_stack::BYTES`].
    fn save(crash: Crash);
}

/// Puts a handler in front of those that are there. Further calls do nothing.
pub(crate) fn watch<H: OnCrash>() {
    for (signal, hook) in SIGNALS.into_iter().zip(&HOOKS) {
        let earlier = disposition::get(signal);
        // A program that `exec` starts inherits an ignored signal, but not a handled one.
        if earlier.sa_sigaction != libc::SIG_IGN && hook.earlier.set(earlier).is_ok() {
            install::<H>(signal, &earlier);
        }
    }
}

/// If another thread is saving a crash, gives it the time to do that and to end the process its way.
pub(crate) fn yield_to_crash() {
    const STEP: Duration = Duration::from_millis(10);
    if is_dying() && SAVER.load(SeqCst) != thread::tid() {
        (0..6000).take_while(|_| is_dying()).for_each(|_| std::thread::sleep(STEP));
    }
}

fn is_dying() -> bool {
    let until = DYING_UNTIL_NS.load(SeqCst);
    until != 0 && clock::monotonic_ns() < until
}

/// In a forked child: the parent's crash is not this process's.
pub(crate) fn forget_crash() {
    SAVER.store(0, SeqCst);
    DYING_UNTIL_NS.store(0, SeqCst);
}

fn address_of_handler<H: OnCrash>() -> usize {
    handler::<H> as *const () as usize
}

/// The earlier handler keeps the stack, mask and flags that it asked for.
fn install<H: OnCrash>(signal: c_int, earlier: &Action) {
    let flags = if earlier.sa_sigaction == SIG_DFL { SA_ONSTACK } else { earlier.sa_flags & !libc::SA_RESETHAND };
    let mut ours = *earlier;
    (ours.sa_sigaction, ours.sa_flags) = (address_of_handler::<H>(), flags | SA_SIGINFO);
    // SAFETY: our handler takes the three arguments that SA_SIGINFO promises.
    unsafe { disposition::set(signal, &ours) };
}

fn hook(signal: c_int) -> Option<&'static Hook> {
    HOOKS.get(SIGNALS.iter().position(|&known| known == signal)?)
}

fn earlier(signal: c_int) -> Option<&'static Action> {
    hook(signal)?.earlier.get()
}

extern "C" fn handler<H: OnCrash>(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    keeping_errno(|| handle::<H>(&Delivery { signal, info, context }));
}

fn handle<H: OnCrash>(delivery: &Delivery) {
    let signal = delivery.signal;
    if DYING_UNTIL_NS.load(SeqCst) == SAVING && SAVER.load(SeqCst) == thread::tid() {
        // The saving itself has crashed. The process ends as the first signal would have ended it.
        disposition::die_of(SAVERS_SIGNAL.load(SeqCst));
    }
    let crash = delivery.crash();
    if signal == SIGSEGV && crash.address.is_some_and(|address| H::repair(address as usize)) {
        return;
    }
    yield_to_crash();
    let (Some(hook), Some(earlier)) = (hook(signal), earlier(signal)) else { return };
    if earlier.sa_sigaction == SIG_DFL || hook.spent.load(SeqCst) {
        // A later handler that passes on a signal which was only sent does not expect to die of it.
        if crash.address.is_some() || disposition::handler(signal) == address_of_handler::<H>() {
            save::<H>(crash);
            disposition::reset(signal);
            delivery.repeat();
        } else if delivery.is_own_abort() {
            save::<H>(crash);
        }
    } else if crash.is_overflow && is_rusts(earlier) {
        // The instruction faults again, and Rust prints its message and aborts with all the stack that it expects.
        save::<H>(crash);
        restore_earlier(signal);
        step_aside_for_abort::<H>();
    } else {
        ask_earlier::<H>(delivery, crash, hook, earlier);
    }
}

/// Calls the earlier handler, and saves the crash only if the signal then proves fatal.
fn ask_earlier<H: OnCrash>(delivery: &Delivery, crash: Crash, hook: &Hook, earlier: &Action) {
    let signal = delivery.signal;
    H::suspect(Some(crash));
    let stepped_aside = crash.is_overflow && step_aside_for_abort::<H>();
    let before = disposition::handler(signal);
    if earlier.sa_flags & libc::SA_RESETHAND != 0 && before == address_of_handler::<H>() {
        disposition::reset(signal);
    }
    delivery.pass_to(earlier);
    let after = disposition::handler(signal);
    let gave_up = after == SIG_DFL;
    if gave_up {
        // Under the default action, a second thread's fault would cut the saving short.
        hook.spent.store(true, SeqCst);
        install::<H>(signal, earlier);
    }
    if let Some(abort) = self::earlier(SIGABRT).filter(|_| stepped_aside) {
        install::<H>(SIGABRT, abort);
    }
    if delivery.is_own_abort() {
        save::<H>(crash);
    } else if after == before || gave_up && crash.address.is_none() {
        H::suspect(None);
    }
    // After a handler that gave up, the fault or its `raise` comes again, and is saved then. After one that gave way to
    // another, it comes to that one, and the suspicion is all that is left.
}

/// Whether this looks like the standard library's handler, which reports an overflow and repairs nothing.
fn is_rusts(action: &Action) -> bool {
    let handles = |signal| earlier(signal).is_some_and(|other| other.sa_sigaction == action.sa_sigaction);
    let flags = action.sa_flags & (SA_SIGINFO | SA_ONSTACK | libc::SA_NODEFER | libc::SA_RESTART | libc::SA_RESETHAND);
    flags == SA_SIGINFO | SA_ONSTACK && handles(SIGSEGV) && handles(SIGBUS) && !handles(SIGILL)
}

/// The abort that follows an overflow leaves no stack for a handler. Says whether ours was in place.
fn step_aside_for_abort<H: OnCrash>() -> bool {
    let is_ours = disposition::handler(SIGABRT) == address_of_handler::<H>();
    is_ours && restore_earlier(SIGABRT)
}

/// Puts back the action that `signal` had before ours, and says whether there was one.
fn restore_earlier(signal: c_int) -> bool {
    // SAFETY: the action is one that the system gave.
    earlier(signal).map(|action| unsafe { disposition::set(signal, action) }).is_some()
}

fn save<H: OnCrash>(crash: Crash) {
    let now = clock::monotonic_ns();
    if DYING_UNTIL_NS.fetch_update(SeqCst, SeqCst, |until| (until <= now).then_some(SAVING)).is_err() {
        return yield_to_crash();
    }
    SAVER.store(thread::tid(), SeqCst);
    SAVERS_SIGNAL.store(crash.signal, SeqCst);
    // SAFETY: only the thread that won the exchange gets here. A handler that started on the alternate stack would
    // overwrite this one's frames, so all signals are blocked but faults, and from those `handle` does not return.
    process::without_signals(|| unsafe { spare_stack::run(&mut || H::save(crash)) });
    DYING_UNTIL_NS.store(clock::monotonic_ns() + DYING_NS, SeqCst);
}

/// A handler's arguments. A handler that passes a signal on may give null for either pointer.
struct Delivery {
    signal: c_int,
    info: *mut siginfo_t,
    context: *mut c_void,
}

impl Delivery {
    fn info(&self) -> Option<&siginfo_t> {
        // SAFETY: the pointer is null or the kernel's, which is valid until the handler returns.
        unsafe { self.info.as_ref() }
    }

    fn crash(&self) -> Crash {
        const PAGE: u64 = 4096;
        // SAFETY: with a positive code the kernel raised the signal, and filled in the address.
        let address = self.info().filter(|info| info.si_code > 0).map(|info| unsafe { info.si_addr() }.addr() as u64);
        // Rust touches each page of a frame in turn, so an overflow faults next to the stack pointer.
        let is_near = address.zip(self.stack_pointer()).is_some_and(|(address, top)| address.abs_diff(top) <= PAGE);
        Crash { signal: self.signal, address, is_overflow: self.signal == SIGSEGV && is_near }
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
    fn is_own_abort(&self) -> bool {
        // SAFETY: with this code, the sender is filled in.
        let is_own =
            |info: &siginfo_t| info.si_code == libc::SI_TKILL && unsafe { info.si_pid() } as u32 == std::process::id();
        self.signal == SIGABRT && self.info().is_some_and(is_own)
    }

    fn pass_to(&self, action: &Action) {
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
    fn repeat(&self) {
        let (pid, tid) = (libc::c_long::from(std::process::id() as i32), thread::tid() as libc::c_long);
        // SAFETY: the kernel only reads the details, and refuses a null pointer.
        if unsafe { libc::syscall(libc::SYS_rt_tgsigqueueinfo, pid, tid, self.signal, self.info) } != 0 {
            // SAFETY: it has no preconditions.
            unsafe { libc::raise(self.signal) };
        }
    }
}
