//! Forks and signals that arrive while another thread, or the same one, is inside `tracing` or the subscriber.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Metadata, Subscriber, info, info_span};

use crate::subjects::{Named, Sandbox, named};
use crate::{RECORDERS, start};

pub const SUBJECTS: &[Named] =
    named![forks_during_changes_of_filter, forks_with_tracing_locked, grows_tables_under_signals];
pub const TESTS: &[Named] = named![
    a_child_records_though_the_filter_was_changing,
    init_returns_in_a_child_that_inherited_a_lock,
    a_signal_handler_may_trace_while_the_tables_grow,
];

/// After this many seconds, a process counts as hung.
const TIME_LIMIT: u32 = 30;

/// Runs `work` in a forked child, which must succeed.
fn in_child(work: impl FnOnce()) {
    let mut status = 0;
    // SAFETY: the child runs only `work`, and leaves without unwinding into the parent's code.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(TIME_LIMIT);
            libc::_exit(std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err().into());
        }
        libc::waitpid(child, &raw mut status, 0);
    }
    assert_eq!(status, 0, "the child's wait status");
}

fn forks_during_changes_of_filter() {
    start();
    thread::spawn(|| {
        loop {
            aftertrace::set_filter("info").unwrap();
        }
    });
    for round in 0..10 {
        in_child(|| {
            // A callsite's first use takes one of `tracing`'s locks.
            let speak = || tracing::debug!(target: "child", round);
            info!("before init");
            speak();
            aftertrace::Builder::new().filter("debug").output(format!("{round}.aftertrace")).try_init().unwrap();
            speak();
            aftertrace::shutdown().unwrap();
        });
    }
}

fn a_child_records_though_the_filter_was_changing() {
    for &recorder in RECORDERS {
        let sandbox = Sandbox::new();
        sandbox.run_well("forks_during_changes_of_filter", &[recorder]);
        for round in 0..10 {
            assert_eq!(sandbox.trace(&format!("{round}.aftertrace")).lines(), [format!("event child(round={round})")]);
        }
    }
}

/// Never returns from `Dispatch::new`, which holds `tracing`'s lock.
struct Blocker(mpsc::Sender<()>);

impl Subscriber for Blocker {
    fn on_register_dispatch(&self, _: &Dispatch) {
        self.0.send(()).unwrap();
        crate::subjects::stay();
    }
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        false
    }
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

fn forks_with_tracing_locked() {
    start();
    let (blocking, is_blocking) = mpsc::channel();
    thread::spawn(|| Dispatch::new(Blocker(blocking)));
    is_blocking.recv().unwrap();
    in_child(|| {
        aftertrace::Builder::new().output("child.aftertrace").try_init().unwrap();
        aftertrace::event!("alive");
        aftertrace::shutdown().unwrap();
    });
}

fn init_returns_in_a_child_that_inherited_a_lock() {
    let sandbox = Sandbox::new();
    let stderr = sandbox.run_well("forks_with_tracing_locked", &[]);
    assert!(stderr.lines().count() == 1 && stderr.contains("locked when this process was forked"), "{stderr}");
    assert_eq!(sandbox.trace("child.aftertrace").lines(), ["event alive"]);
}

/// Tells the signal handler when it may not allocate.
struct Flagging;

#[global_allocator]
static ALLOCATOR: Flagging = Flagging;

thread_local! {
    static MAY_TRACE: AtomicBool = const { AtomicBool::new(false) };
}

fn without_handler<R>(work: impl FnOnce() -> R) -> R {
    let before = MAY_TRACE.with(|flag| flag.swap(false, SeqCst));
    let result = work();
    MAY_TRACE.with(|flag| flag.store(before, SeqCst));
    result
}

// SAFETY: it only forwards to the system allocator.
unsafe impl GlobalAlloc for Flagging {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        without_handler(|| unsafe { System.alloc(layout) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        without_handler(|| unsafe { System.dealloc(pointer, layout) })
    }
}

const TARGETS: u64 = 3000;

/// Each new target and open span grows the subscriber's tables. A timer's handler uses the same target as the code that
/// it interrupts, and so needs the same part of the table.
fn grows_tables_under_signals() {
    static TARGET: AtomicU64 = AtomicU64::new(0);
    fn trace(message: &str) {
        std::mem::forget(info_span!("open"));
        log::info!(target: &TARGET.load(SeqCst).to_string(), "{message}");
    }
    extern "C" fn handler(_: libc::c_int) {
        if MAY_TRACE.with(|flag| flag.load(SeqCst)) {
            trace("handler");
        }
        set_timer(30);
    }
    fn set_timer(tv_usec: libc::suseconds_t) {
        let [it_value, it_interval] = [tv_usec, 0].map(|tv_usec| libc::timeval { tv_sec: 0, tv_usec });
        // SAFETY: the pointer is to a value of ours.
        unsafe { libc::setitimer(libc::ITIMER_REAL, &libc::itimerval { it_value, it_interval }, std::ptr::null_mut()) };
    }
    start();
    tracing_log::LogTracer::init().unwrap();
    trace("first");
    thread::spawn(|| {
        thread::sleep(Duration::from_secs(TIME_LIMIT.into()));
        std::process::abort();
    });
    // SAFETY: the handler has the signature that `signal` calls it with.
    unsafe { libc::signal(libc::SIGALRM, handler as *const () as libc::sighandler_t) };
    MAY_TRACE.with(|flag| flag.store(true, SeqCst));
    set_timer(30);
    for target in 1..=TARGETS {
        TARGET.store(target, SeqCst);
        trace("main");
    }
    MAY_TRACE.with(|flag| flag.store(false, SeqCst));
    // SAFETY: ignoring a signal has no preconditions.
    unsafe { libc::signal(libc::SIGALRM, libc::SIG_IGN) };
}

/// With a blocking cell in a table, the handler would sooner or later wait for the thread that it has interrupted.
fn a_signal_handler_may_trace_while_the_tables_grow() {
    let sandbox = Sandbox::new();
    sandbox.run_well("grows_tables_under_signals", &[("AFTERTRACE_OUT", "out.aftertrace")]);
    let lines = sandbox.trace("out.aftertrace").lines();
    let count = |message: &str| lines.iter().filter(|line| line.ends_with(&format!("(message={message})"))).count();
    assert!(count("main") == TARGETS as usize && count("handler") > 0, "{} and {}", count("main"), count("handler"));
}
