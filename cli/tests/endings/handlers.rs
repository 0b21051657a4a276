//! The program's own hooks and handlers, set before `init` or after it.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::SeqCst;

use aftertrace::trace::Cause;
use libc::{SIGABRT, SIGKILL, SIGSEGV, SIGTERM, siginfo_t};

use crate::subjects::{Named, Sandbox, named, say_ready};
use crate::support::*;

pub const SUBJECTS: &[Named] = named![hooks_panics, repairs_faults, reports_crashes, serves_until_sigterm];
pub const TESTS: &[Named] = named![
    a_programs_panic_hook_still_runs,
    a_repaired_fault_leaves_no_dump_and_a_real_one_does,
    a_handler_that_ends_the_process_its_own_way_keeps_its_status,
    tokio_still_gets_sigterm,
];

pub const ORDERS: [(&str, &str); 2] = [("ORDER", "before"), ("ORDER", "after")];
pub type Handler = extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

pub fn around_init(set_up: impl FnOnce()) {
    if variable("ORDER") == "after" {
        aftertrace::init();
        return set_up();
    }
    set_up();
    aftertrace::init();
}

/// Installs `handler`, and gives the address of the one before.
pub fn handle(signal: c_int, handler: Handler) -> usize {
    // SAFETY: all zeros is an action with no flags and an empty mask.
    let [mut action, mut earlier]: [libc::sigaction; 2] = unsafe { std::mem::zeroed() };
    (action.sa_sigaction, action.sa_flags) = (handler as usize, libc::SA_SIGINFO | libc::SA_ONSTACK);
    // SAFETY: the handler has the type that the flags say.
    unsafe { libc::sigaction(signal, &raw const action, &raw mut earlier) };
    earlier.sa_sigaction
}

fn hooks_panics() {
    around_init(|| {
        let earlier = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            earlier(info);
            eprintln!("own hook");
            if let Ok(code) = variable("EXIT").parse() {
                std::process::exit(code);
            }
        }));
    });
    panic!("no stock");
}

fn a_programs_panic_hook_still_runs() {
    for (order, exit, code) in ORDERS.into_iter().flat_map(|order| [(order, "", 101), (order, "7", 7)]) {
        let sandbox = Sandbox::new();
        let output = sandbox.run("hooks_panics", &[order, ("EXIT", exit)]);
        assert_eq!((status(&output), stderr(&output).matches("own hook").count()), (code, 1));
        let ending = sandbox.only_trace("dumps").catalog.ending;
        assert_eq!((ending.cause, &*ending.message), (Cause::Panic, "no stock"));
    }
}

/// As a garbage collector does: a write to its page is let through, and any other fault is passed on.
fn repairs_faults() {
    static PAGE: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
    static EARLIER: OnceLock<usize> = OnceLock::new();
    extern "C" fn repair(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        // SAFETY: the details are the kernel's, the page is ours, and the earlier handler is Rust's or the recorder's.
        unsafe {
            if (*info).si_addr() == PAGE.load(SeqCst) {
                libc::mprotect(PAGE.load(SeqCst), 1, libc::PROT_READ | libc::PROT_WRITE);
            } else {
                std::mem::transmute::<usize, Handler>(*EARLIER.wait())(signal, info, context);
            }
        }
    }
    around_init(|| _ = EARLIER.set(handle(SIGSEGV, repair)));
    for n in 0..100 {
        // SAFETY: the mapping is new, and the handler makes it writable.
        unsafe {
            let page = libc::mmap(std::ptr::null_mut(), 1, 0, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0);
            PAGE.store(page, SeqCst);
            page.cast::<u8>().write_volatile(1);
        }
        count(n..n + 1);
    }
    match &*variable("THEN") {
        "fault" => fault(),
        "kill" => raise(SIGKILL),
        _ => {}
    }
}

fn a_repaired_fault_leaves_no_dump_and_a_real_one_does() {
    for order in ORDERS {
        let sandbox = Sandbox::new();
        assert_eq!((sandbox.run_well("repairs_faults", &[order]), kinds(&sandbox)), (String::new(), vec![]));
        assert_eq!(status(&sandbox.run("repairs_faults", &[order, ("THEN", "fault")])), -SIGSEGV);
        let trace = sandbox.only_trace("dumps");
        assert_eq!(trace.catalog.ending.cause, Cause::Signal { signal: SIGSEGV, address: Some(BAD_ADDRESS) });
        assert!(has_numbers(&trace, 0..100));
        sandbox.run("repairs_faults", &[order, ("THEN", "kill")]);
        assert_eq!(sandbox.only_trace("live").catalog.ending.cause, Cause::Unrecorded);
    }
}

fn reports_crashes() {
    extern "C" fn report(signal: c_int, _: *mut siginfo_t, _: *mut c_void) {
        if signal == SIGSEGV {
            // SAFETY: it has no preconditions.
            unsafe { libc::_exit(42) };
        }
    }
    around_init(|| _ = [SIGSEGV, SIGABRT].map(|signal| handle(signal, report)));
    if variable("THEN") == "fault" { fault() } else { std::process::abort() }
}

fn a_handler_that_ends_the_process_its_own_way_keeps_its_status() {
    for (then, code, signal) in [("fault", 42, SIGSEGV), ("abort", -SIGABRT, SIGABRT)] {
        let sandbox = Sandbox::new();
        assert_eq!(status(&sandbox.run("reports_crashes", &[("THEN", then)])), code);
        assert_eq!(json(&sandbox, "why")["ending"]["signal"], signal);
        assert_eq!(kinds(&sandbox), ["crash"]);
    }
}

fn serves_until_sigterm() {
    use tokio::signal::unix::{SignalKind, signal};
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut terminations = None;
        around_init(|| terminations = signal(SignalKind::terminate()).ok());
        say_ready();
        terminations.unwrap().recv().await;
    });
}

fn tokio_still_gets_sigterm() {
    for order in ORDERS {
        let sandbox = Sandbox::new();
        let mut server = sandbox.start("serves_until_sigterm", &[order]);
        send(server.0.id(), SIGTERM);
        assert!(server.0.wait().unwrap().success());
        assert_eq!([sandbox.files("live").len(), sandbox.files("dumps").len()], [0, 0]);
    }
}
