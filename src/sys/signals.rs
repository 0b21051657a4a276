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
use libc::{SA_ONSTACK, SA_SIGINFO, SIG_DFL, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, siginfo_t};

pub(crate) use super::delivery::Crash;
use super::delivery::Delivery;
use super::registers::Registers;
use super::{alternate_stack, process, spare_stack, thread};

const SIGNALS: [c_int; 7] = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS];

// All atomics here are sequentially consistent, and so pair with each other.
static HOOKS: [Hook; 7] = [const { Hook { earlier: OnceLock::new(), spent: AtomicBool::new(false) } }; 7];
/// The thread that is saving a crash or has saved one, or 0.
static SAVER: AtomicU64 = AtomicU64::new(0);
static SAVERS_SIGNAL: AtomicI32 = AtomicI32::new(0);
/// Until this time the process is expected to die of a saved crash. It may not: its own handler can let it go on.
static DYING_UNTIL_NS: AtomicU64 = AtomicU64::new(0);
/// That time while the crash is still being saved.
const SAVING: u64 = u64::MAX;
const DYING_NS: u64 = 1_000_000_000;
/// The thread for whose handler our handler of SIGABRT has stepped aside, or 0; and when it did.
static ASIDE_FOR: AtomicU64 = AtomicU64::new(0);
static ASIDE_SINCE_NS: AtomicU64 = AtomicU64::new(0);
/// A handler that has not returned after this long has been left by a jump.
const ASIDE_NS: u64 = 5_000_000_000;

struct Hook {
    earlier: OnceLock<Action>,
    /// The earlier handler has given way to the default action.
    spent: AtomicBool,
}

/// What to do about a crash. All of it runs in a signal handler.
pub(crate) trait OnCrash {
    /// Repairs an access of memory that is not mapped, if the recorder made it, and says whether it did.
    fn repair_unmapped(address: usize) -> bool;
    /// The same, for an access beyond the end of a mapped file.
    fn repair_truncated(address: usize) -> bool;
    /// The program's own handler is about to run, and may end the process without returning.
    fn enter_handler(crash: Crash);
    /// The program's handler has dealt with `signal`, and the program goes on.
    fn leave_handler(signal: c_int);
    /// The thread has got SIGABRT. If the recorder's own thread is aborting, this never returns.
    fn before_abort();
    /// The process is expected to die. It runs on one thread at a time, on a stack of [`spare_stack::BYTES`].
    fn save(crash: Crash, registers: Option<Registers>);
}

/// Puts a handler in front of those that are there. Further calls do nothing.
pub(crate) fn watch<H: OnCrash>() {
    for (signal, hook) in SIGNALS.into_iter().zip(&HOOKS) {
        let earlier = disposition::get(signal);
        // A program that `exec` starts inherits an ignored signal, but not a handled one.
        let is_ignored = earlier.sa_sigaction == libc::SIG_IGN;
        // A handler for these is a debugger's or a sandbox's. They are no crashes then, and our system calls might trap.
        let is_routine = [SIGTRAP, SIGSYS].contains(&signal) && earlier.sa_sigaction != SIG_DFL;
        if !is_ignored && !is_routine && hook.earlier.set(earlier).is_ok() {
            install::<H>(signal, &earlier);
        }
    }
    // With an alternate stack, a handler of the program's would run for an overflow that kills the thread without one.
    if earlier(SIGSEGV).is_some_and(|action| action.sa_sigaction == SIG_DFL || is_rusts(action)) {
        alternate_stack::enable(address_of_handler::<H>());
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
    spare_stack::forget_user();
    SAVER.store(0, SeqCst);
    DYING_UNTIL_NS.store(0, SeqCst);
}

fn address_of_handler<H: OnCrash>() -> usize {
    handler::<H> as *const () as usize
}

/// The earlier handler keeps the stack, mask and flags that it asked for.
fn install<H: OnCrash>(signal: c_int, earlier: &Action) {
    let flags = if earlier.sa_sigaction == SIG_DFL {
        SA_ONSTACK | libc::SA_RESTART
    } else {
        earlier.sa_flags & !libc::SA_RESETHAND
    };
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
    if signal == SIGABRT {
        H::before_abort();
    }
    let crash = delivery.crash();
    let is_repaired = |address: u64| match (signal, delivery.code()) {
        (SIGSEGV, _) => H::repair_unmapped(address as usize),
        (SIGBUS, Some(libc::BUS_ADRERR)) => H::repair_truncated(address as usize),
        _ => false,
    };
    if crash.address.is_some_and(is_repaired) {
        return;
    }
    yield_to_crash();
    let (Some(hook), Some(earlier)) = (hook(signal), earlier(signal)) else { return };
    if earlier.sa_sigaction == SIG_DFL || hook.spent.load(SeqCst) {
        take_default_action::<H>(delivery, crash);
    } else if crash.is_overflow && is_rusts(earlier) {
        // The instruction faults again, and Rust prints its message and aborts with all the stack that it expects.
        save::<H>(delivery, crash);
        restore_earlier(signal);
        step_aside_for_abort::<H>();
    } else {
        ask_earlier::<H>(delivery, crash, hook, earlier);
    }
}

/// Saves the crash and lets the signal end the process, if it would have done so without our handler.
fn take_default_action<H: OnCrash>(delivery: &Delivery, crash: Crash) {
    // The first process of a pid namespace is immune to signals that are sent to it, even by itself.
    let is_immune = std::process::id() == 1;
    // A later handler that passes on a signal which was only sent does not expect to die of it.
    let is_fatal = delivery.is_from_kernel() || disposition::handler(crash.signal) == address_of_handler::<H>();
    if is_fatal && (!is_immune || delivery.is_from_kernel()) {
        save::<H>(delivery, crash);
        disposition::reset(crash.signal);
        if is_immune { delivery.rewind() } else { delivery.repeat() }
    } else if delivery.is_own_abort() {
        save::<H>(delivery, crash);
    }
}

/// Calls the earlier handler, and saves the crash only if the signal then proves fatal.
fn ask_earlier<H: OnCrash>(delivery: &Delivery, crash: Crash, hook: &Hook, earlier: &Action) {
    let signal = delivery.signal;
    H::enter_handler(crash);
    let stepped_aside = crash.is_overflow && !delivery.has_room_for_another() && step_aside_for_abort::<H>();
    if stepped_aside {
        ASIDE_SINCE_NS.store(clock::monotonic_ns(), SeqCst);
        ASIDE_FOR.store(thread::tid(), SeqCst);
    }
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
    if stepped_aside {
        rearm_abort::<H>(thread::tid());
    }
    if delivery.is_own_abort() {
        save::<H>(delivery, crash);
    } else if after == before || gave_up && crash.address.is_none() {
        H::leave_handler(signal);
    }
    // After a handler that gave up, the fault or its `raise` comes again, and is saved then. After one that gave way to
    // another, it comes to that one, and the ending in the live file is all that is left.
}

/// Whether this looks like the standard library's handler, which reports an overflow and repairs nothing.
fn is_rusts(action: &Action) -> bool {
    let handles = |signal| earlier(signal).is_some_and(|other| other.sa_sigaction == action.sa_sigaction);
    let flags = action.sa_flags & (SA_SIGINFO | SA_ONSTACK | libc::SA_NODEFER | libc::SA_RESTART | libc::SA_RESETHAND);
    flags == SA_SIGINFO | SA_ONSTACK && handles(SIGSEGV) && handles(SIGBUS) && !handles(SIGILL)
}

/// Takes our handler of SIGABRT away, because an abort on a small alternate stack would overflow it. It says whether our
/// handler was in place.
fn step_aside_for_abort<H: OnCrash>() -> bool {
    let is_ours = disposition::handler(SIGABRT) == address_of_handler::<H>();
    is_ours && restore_earlier(SIGABRT)
}

/// Puts our handler of SIGABRT back if it has stepped aside for `tid`, unless the program has set its own since.
fn rearm_abort<H: OnCrash>(tid: u64) -> bool {
    let is_aside = ASIDE_FOR.compare_exchange(tid, 0, SeqCst, SeqCst).is_ok();
    if let Some(abort) = earlier(SIGABRT).filter(|it| is_aside && it.sa_sigaction == disposition::handler(SIGABRT)) {
        install::<H>(SIGABRT, abort);
    }
    is_aside
}

/// Puts our handler of SIGABRT back if the handler for which it stepped aside was left by a jump, and gives that
/// handler's thread and signal. It allocates, so it is for the maintenance thread.
pub(crate) fn rearm_after_jump<H: OnCrash>() -> Option<(u64, c_int)> {
    let tid = Some(ASIDE_FOR.load(SeqCst)).filter(|&tid| tid != 0)?;
    // A handler runs with its signal blocked, and `siglongjmp` unblocks it.
    let is_unblocked = || {
        let status = std::fs::read_to_string(format!("/proc/self/task/{tid}/status")).ok()?;
        let mask = status.lines().find_map(|line| line.strip_prefix("SigBlk:"))?;
        let blocks = earlier(SIGSEGV)?.sa_flags & libc::SA_NODEFER == 0;
        Some(blocks && u64::from_str_radix(mask.trim(), 16).ok()? & 1 << (SIGSEGV - 1) == 0)
    };
    let is_old = clock::monotonic_ns().saturating_sub(ASIDE_SINCE_NS.load(SeqCst)) > ASIDE_NS;
    ((is_old || is_unblocked() == Some(true)) && rearm_abort::<H>(tid)).then_some((tid, SIGSEGV))
}

/// Puts back the action that `signal` had before ours, and says whether there was one.
fn restore_earlier(signal: c_int) -> bool {
    // SAFETY: the action is one that the system gave.
    earlier(signal).map(|action| unsafe { disposition::set(signal, action) }).is_some()
}

fn save<H: OnCrash>(delivery: &Delivery, crash: Crash) {
    let now = clock::monotonic_ns();
    if DYING_UNTIL_NS.fetch_update(SeqCst, SeqCst, |until| (until <= now).then_some(SAVING)).is_err() {
        return yield_to_crash();
    }
    SAVER.store(thread::tid(), SeqCst);
    SAVERS_SIGNAL.store(crash.signal, SeqCst);
    // SAFETY: only the thread that won the exchange gets here. A handler that started on the alternate stack would
    // overwrite this one's frames, so all signals are blocked but faults, and from those `handle` does not return.
    process::without_signals(|| unsafe { spare_stack::run(&mut || H::save(crash, delivery.registers())) });
    DYING_UNTIL_NS.store(clock::monotonic_ns() + DYING_NS, SeqCst);
}
