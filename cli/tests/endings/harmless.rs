//! Programs that do unusual things, and must fare as they would without the recorder.

use std::ffi::{CString, c_int, c_void};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use aftertrace::trace::Cause;
use aftertrace::{Builder, event};
use aftertrace_core::store::LiveReader;
use libc::{SIGABRT, SIGSEGV, SIGTERM, siginfo_t};

use crate::handlers::{Handler, ORDERS, around_init, handle};
use crate::subjects::{Named, Sandbox, named, say_ready};
use crate::support::*;

pub const SUBJECTS: &[Named] = named![
    outlives_sigabrt,
    overflows_under_a_later_handler,
    hands_the_fault_back,
    exits_in_a_handler,
    exits_during_shutdown,
    forks_unannounced,
    fails_with_sigpipe_on,
    ends_with_its_input,
    forks_during_init,
    unloads_a_plugin,
];
pub const TESTS: &[Named] = named![
    a_program_that_handles_a_raised_sigabrt_lives_on,
    an_overflow_still_aborts_when_a_later_handler_passes_the_abort_on,
    a_handler_that_gives_way_to_the_one_before_leaves_the_cause,
    exit_in_a_signal_handler_neither_allocates_nor_overruns_its_stack,
    exit_waits_for_another_threads_shutdown,
    a_child_that_records_before_the_recorder_hears_of_the_fork_lives,
    a_stderr_that_nobody_reads_raises_no_sigpipe,
    a_process_that_ends_well_under_a_reapers_eyes_leaves_no_dump,
    a_child_forked_during_init_does_not_inherit_its_lock,
];
pub const NEED_TOOLS: &[Named] = named![a_library_that_has_recorded_can_be_closed];

/// Handles SIGABRT as `signal-hook` does: it calls the handler before, if there was one, and returns.
fn chain_sigabrt() {
    static EARLIER: OnceLock<usize> = OnceLock::new();
    extern "C" fn chain(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        if let Some(&earlier) = EARLIER.get().filter(|&&earlier| earlier != libc::SIG_DFL) {
            // SAFETY: it is the recorder's handler, which has this type.
            unsafe { std::mem::transmute::<usize, Handler>(earlier)(signal, info, context) };
        }
    }
    EARLIER.get_or_init(|| handle(SIGABRT, chain));
}

fn outlives_sigabrt() {
    around_init(chain_sigabrt);
    (0..2).for_each(|_| raise(SIGABRT));
    if variable("THEN") == "fault" {
        // For a second, a further crash counts as part of the same death.
        std::thread::sleep(Duration::from_millis(1100));
        count(0..200_000);
        fault();
    }
}

fn a_program_that_handles_a_raised_sigabrt_lives_on() {
    for order in ORDERS {
        Sandbox::new().run_well("outlives_sigabrt", &[order]);
        let sandbox = Sandbox::new();
        assert_eq!(status(&sandbox.run("outlives_sigabrt", &[order, SMALL, ("THEN", "fault")])), -SIGSEGV);
        let trace = sandbox.only_trace("dumps");
        assert_eq!(trace.catalog.ending.cause, Cause::Signal { signal: SIGSEGV, address: Some(BAD_ADDRESS) });
        assert_eq!(numbers(&trace).last(), Some(&199_999));
    }
}

/// Gives the thread an alternate stack of this size.
fn use_signal_stack(bytes: usize) {
    let stack = libc::stack_t { ss_sp: vec![0u8; bytes].leak().as_mut_ptr().cast(), ss_flags: 0, ss_size: bytes };
    // SAFETY: the memory is never freed.
    assert_eq!(unsafe { libc::sigaltstack(&raw const stack, std::ptr::null_mut()) }, 0);
}

fn overflows_under_a_later_handler() {
    fn descend(depth: u64) -> u64 {
        if std::hint::black_box(true) { std::hint::black_box(descend(depth + 1)) + 1 } else { depth }
    }
    aftertrace::init();
    chain_sigabrt();
    let deep = spawn("deep", || {
        use_signal_stack(1 << 17);
        descend(0)
    });
    deep.join().unwrap();
}

fn an_overflow_still_aborts_when_a_later_handler_passes_the_abort_on() {
    let sandbox = Sandbox::new();
    assert_eq!(status(&sandbox.run("overflows_under_a_later_handler", &[])), -SIGABRT);
    assert_eq!(sandbox.only_trace("dumps").catalog.ending.cause, Cause::StackOverflow);
}

/// As crash reporters do: it puts the handler before it back, and lets the instruction fault again.
fn hands_the_fault_back() {
    static EARLIER: OnceLock<usize> = OnceLock::new();
    extern "C" fn report(signal: c_int, _: *mut siginfo_t, _: *mut c_void) {
        // SAFETY: it is Rust's handler, which has this type.
        handle(signal, unsafe { std::mem::transmute::<usize, Handler>(*EARLIER.wait()) });
    }
    around_init(|| _ = EARLIER.set(handle(SIGSEGV, report)));
    fault();
}

fn a_handler_that_gives_way_to_the_one_before_leaves_the_cause() {
    for order in ORDERS {
        let sandbox = Sandbox::new();
        assert_eq!(status(&sandbox.run("hands_the_fault_back", &[order])), -SIGSEGV);
        assert_eq!(json(&sandbox, "why")["ending"]["signal"], SIGSEGV);
    }
}

fn exits_in_a_handler() {
    extern "C" fn quit(_: c_int, _: *mut siginfo_t, _: *mut c_void) {
        // SAFETY: it is not allowed in a handler, but programs do it, and with this C library it works.
        unsafe { libc::exit(3) };
    }
    aftertrace::init();
    handle(SIGTERM, quit);
    count(0..100);
    IS_IN_ALLOCATOR.set(variable("WHERE") == "allocator");
    raise(SIGTERM);
}

fn exit_in_a_signal_handler_neither_allocates_nor_overruns_its_stack() {
    for place in ["allocator", "elsewhere"] {
        let sandbox = Sandbox::new();
        let output = sandbox.run("exits_in_a_handler", &[("WHERE", place), ("AFTERTRACE_OUT", "out.aftertrace")]);
        assert_eq!((status(&output), sandbox.files("live").len()), (3, 0), "{place}");
        for trace in [sandbox.only_trace("dumps"), sandbox.trace("out.aftertrace")] {
            assert!(has_numbers(&trace, 0..100) && trace.catalog.ending.cause == Cause::Exit { status: Some(3) });
        }
    }
}

fn exits_during_shutdown() {
    static IS_EXITING: AtomicBool = AtomicBool::new(false);
    struct Late(std::fs::File);
    impl Write for Late {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            eventually("main returns", || IS_EXITING.load(SeqCst));
            std::thread::sleep(Duration::from_millis(50));
            self.0.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    Builder::new().stream(Late(std::fs::File::create("out.aftertrace").unwrap())).init();
    count(0..100);
    spawn("closer", aftertrace::shutdown);
    eventually("recording stops", || {
        let mut is_recorded = false;
        event!("probe", was = std::mem::replace(&mut is_recorded, true));
        !is_recorded
    });
    IS_EXITING.store(true, SeqCst);
}

fn exit_waits_for_another_threads_shutdown() {
    let sandbox = Sandbox::new();
    sandbox.run_well("exits_during_shutdown", &[]);
    assert_eq!(sandbox.files("live").len(), 0);
    let trace = sandbox.trace("out.aftertrace");
    assert!(has_numbers(&trace, 0..100) && trace.catalog.ending.cause == Cause::Shutdown);
}

/// Its child records in a fork handler that is older than the recorder's, or is made by the system call alone.
fn forks_unannounced() {
    extern "C" fn in_child() {
        count(1000..3000);
    }
    // SAFETY: the handler has the right type.
    unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    aftertrace::init();
    let (is_raw, before) = (variable("HOW") == "clone", variable("BEFORE").parse().unwrap());
    count(0..before);
    let mut status = -1;
    // SAFETY: the child only records and ends. The pointer is to an integer of ours.
    unsafe {
        let child =
            if is_raw { libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) as i32 } else { libc::fork() };
        if child == 0 {
            in_child();
            libc::_exit(0);
        }
        libc::waitpid(child, &raw mut status, 0);
    }
    assert_eq!(status, 0);
    count(before..100);
}

fn a_child_that_records_before_the_recorder_hears_of_the_fork_lives() {
    for (how, before) in [("fork", "0"), ("fork", "50"), ("clone", "0"), ("clone", "50")] {
        let sandbox = Sandbox::new();
        sandbox.run_well("forks_unannounced", &[("HOW", how), ("BEFORE", before), ("AFTERTRACE_OUT", "o.aftertrace")]);
        assert!(has_numbers(&sandbox.trace("o.aftertrace"), 0..100) && kinds(&sandbox).is_empty());
    }
}

fn fails_with_sigpipe_on() {
    // SAFETY: the default action needs no handler.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    aftertrace::init();
    if variable("THEN") == "abort" { std::process::abort() } else { std::process::exit(3) }
}

fn a_stderr_that_nobody_reads_raises_no_sigpipe() {
    for (then, code) in [("exit", 3), ("abort", -SIGABRT)] {
        let (half_closed, reader) = UnixStream::pair().unwrap();
        reader.shutdown(std::net::Shutdown::Read).unwrap();
        let (pipe, socket) = (io::pipe().unwrap().1, UnixStream::pair().unwrap().0);
        for stderr in [OwnedFd::from(pipe), socket.into(), half_closed.into()] {
            let sandbox = Sandbox::new();
            let output = sandbox.subject("fails_with_sigpipe_on", &[("THEN", then)]).stderr(stderr).output().unwrap();
            assert_eq!((status(&output), kinds(&sandbox).len()), (code, 1));
        }
    }
}

fn ends_with_its_input() {
    aftertrace::init();
    say_ready();
    io::stdin().lines().for_each(drop);
}

fn a_process_that_ends_well_under_a_reapers_eyes_leaves_no_dump() {
    let sandbox = Sandbox::new();
    let mut child =
        sandbox.subject("ends_with_its_input", &[]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    io::Read::read_exact(child.stdout.as_mut().unwrap(), &mut [0; 6]).unwrap();
    let file = LiveReader::open(&sandbox.files("live")[0]).unwrap();
    assert!(child.wait().unwrap().success());
    let refusal = file.reap(&sandbox.path("dumps"), None, &|_| ()).unwrap_err();
    assert_eq!((refusal.kind(), kinds(&sandbox)), (io::ErrorKind::NotFound, vec![]));
}

fn forks_during_init() {
    // SAFETY: the pointer is to a C string.
    assert_eq!(unsafe { libc::mkfifo(c"journal".as_ptr(), 0o600) }, 0);
    // It stops when it opens the journal, which is after it has made the live file.
    spawn("starter", aftertrace::init);
    eventually("init is under way", || std::fs::read_dir("live").is_ok_and(|mut files| files.next().is_some()));
    let mut status = -1;
    // SAFETY: the C library keeps its allocator usable in the child. The pointer is to an integer of ours.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            libc::_exit(aftertrace::set_filter("debug").is_err().into());
        }
        libc::waitpid(child, &raw mut status, 0);
    }
    assert_eq!(status, 0);
}

fn a_child_forked_during_init_does_not_inherit_its_lock() {
    Sandbox::new().run_well("forks_during_init", &[(aftertrace_core::store::JOURNAL_VARIABLE, "journal")]);
}

const PLUGIN: &str = r#"
#[unsafe(no_mangle)]
pub extern "C" fn work() {
    aftertrace::init();
    aftertrace::event!("working");
    aftertrace::shutdown().unwrap();
}
"#;

fn unloads_a_plugin() {
    let path = CString::new(variable("PLUGIN")).unwrap();
    // SAFETY: the pointers are to C strings, and the function is the one in `PLUGIN`.
    let (plugin, work) = unsafe {
        let plugin = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!plugin.is_null());
        (plugin, std::mem::transmute::<*mut c_void, extern "C" fn()>(libc::dlsym(plugin, c"work".as_ptr())))
    };
    // A library stays loaded anyway while a thread has one of its destructors to run.
    spawn("worker", move || work()).join().unwrap();
    eventually("the other threads end", || std::fs::read_dir("/proc/self/task").unwrap().count() == 1);
    // SAFETY: nothing of the library is used again.
    assert_eq!(unsafe { libc::dlclose(plugin) }, 0);
}

fn a_library_that_has_recorded_can_be_closed() {
    let plugin = crate::aborting::compile(PLUGIN, "cdylib", "plugin");
    Sandbox::new().run_well("unloads_a_plugin", &[("PLUGIN", plugin.to_str().unwrap())]);
}
