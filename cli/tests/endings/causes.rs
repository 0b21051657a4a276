//! Endings whose cause is easy to lose, or to get wrong.

use std::ffi::{c_int, c_void};
use std::hint::black_box;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};
use std::{mem, ptr};

use aftertrace::trace::Cause;
use aftertrace::traced;
use libc::{SIGABRT, SIGKILL, SIGSEGV, SIGSYS, SIGTRAP, siginfo_t};

use crate::handlers::{Handler, handle};
use crate::subjects::{Named, Running, Sandbox, named, say_ready};
use crate::support::*;

pub const SUBJECTS: &[Named] = named![
    replaces_the_panic_hook,
    overflows_on_a_foreign_thread,
    starts_many_foreign_threads,
    traps,
    jumps_into_the_live_file,
    has_a_slow_panic_hook,
    jumps_out_of_an_overflow,
    faults_on_two_threads,
    has_no_background_thread,
    is_sent_signals,
    crashes_in_malloc_beside_a_plugin,
];
pub const TESTS: &[Named] = named![
    a_hook_that_replaces_ours_still_runs_and_the_panic_is_saved,
    an_overflow_on_a_thread_that_c_started_is_saved,
    alternate_stacks_end_with_their_threads,
    a_breakpoint_and_a_forbidden_system_call_are_crashes,
    a_wild_jump_into_the_live_file_is_a_crash,
    a_slow_panic_hook_does_not_make_a_fatal_panic_a_caught_one,
    an_abort_after_a_jump_out_of_a_handler_is_saved,
    a_repaired_fault_does_not_erase_another_threads_cause,
    without_the_maintenance_thread_nothing_freezes_or_stalls,
];
pub const NEED_TOOLS: &[Named] = named![
    the_first_process_of_a_namespace_ignores_what_it_would,
    the_handler_does_not_allocate_a_plugins_thread_locals
];

#[traced]
fn dive(depth: u64) -> u64 {
    if black_box(false) { 0 } else { dive(black_box(depth) + 1) + 1 }
}

fn replaces_the_panic_hook() {
    #[traced(args(order))]
    fn ship(order: u32) {
        panic!("no address");
    }
    aftertrace::init();
    drop(std::panic::take_hook());
    for name in ["first", "second"] {
        std::panic::set_hook(Box::new(move |_| eprintln!("{name} hook")));
    }
    ship(7);
}

fn a_hook_that_replaces_ours_still_runs_and_the_panic_is_saved() {
    let sandbox = Sandbox::new();
    let output = sandbox.run("replaces_the_panic_hook", &[]);
    let own_lines: Vec<_> =
        stderr(&output).lines().filter(|it| !it.starts_with("aftertrace")).map(String::from).collect();
    assert_eq!((status(&output), own_lines), (101, vec!["second hook".to_owned()]));
    let why = json(&sandbox, "why");
    assert_eq!(
        (&why["ending"]["message"], calls(&why, "main")),
        (&"no address".into(), vec![r#"ship {"order":7}"#.into()])
    );
}

/// Runs `body` on a thread that the standard library knows nothing of.
fn on_foreign_thread(body: extern "C" fn(*mut c_void) -> *mut c_void) {
    let mut thread = 0;
    // SAFETY: the pointers are to our handle, or null for the defaults.
    unsafe {
        assert_eq!(libc::pthread_create(&raw mut thread, ptr::null(), body, ptr::null_mut()), 0);
        libc::pthread_join(thread, ptr::null_mut());
    }
}

fn overflows_on_a_foreign_thread() {
    extern "C" fn body(_: *mut c_void) -> *mut c_void {
        ptr::without_provenance_mut(dive(0) as usize)
    }
    aftertrace::init();
    on_foreign_thread(body);
}

fn an_overflow_on_a_thread_that_c_started_is_saved() {
    let sandbox = Sandbox::new();
    let statuses =
        ["off", "on"].map(|it| status(&sandbox.run("overflows_on_a_foreign_thread", &[("AFTERTRACE", it), SMALL])));
    assert_eq!(statuses, [-SIGSEGV; 2]);
    assert_eq!(sandbox.only_trace("dumps").catalog.ending.cause, Cause::StackOverflow);
}

fn starts_many_foreign_threads() {
    extern "C" fn body(nothing: *mut c_void) -> *mut c_void {
        count(0..1);
        nothing
    }
    aftertrace::init();
    let mappings = || std::fs::read_to_string("/proc/self/maps").unwrap().lines().count();
    let before = mappings();
    (0..200).for_each(|_| on_foreign_thread(body));
    assert!(mappings() < before + 50);
}

fn alternate_stacks_end_with_their_threads() {
    Sandbox::new().run_well("starts_many_foreign_threads", &[]);
}

/// Gives each of these system calls of this process the seccomp action `verdict`.
fn filter_system_calls(numbers: &[libc::c_long], verdict: u32) {
    let step = |code: u32, k, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut program = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for &number in numbers {
        program.extend([step(libc::BPF_JMP | libc::BPF_JEQ, number as u32, 1), step(libc::BPF_RET, verdict, 0)]);
    }
    program.push(step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    // SAFETY: the kernel copies the program, which is valid during the call.
    unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        assert_eq!(libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const program), 0);
    }
}

fn traps() {
    static EARLIER: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        // SAFETY: it is the recorder's handler, which has this type.
        unsafe { mem::transmute::<usize, Handler>(EARLIER.load(SeqCst))(signal, info, context) };
    }
    aftertrace::init();
    if let Ok(signal) = variable("PASS_ON").parse() {
        EARLIER.store(handle(signal, pass_on), SeqCst);
    }
    count(0..3);
    if variable("THEN") == "breakpoint" {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: the instruction only raises a signal.
        let () = unsafe { std::arch::asm!("int3") };
        #[cfg(not(target_arch = "x86_64"))]
        raise(SIGTRAP);
    } else {
        filter_system_calls(&[libc::SYS_getppid], libc::SECCOMP_RET_TRAP);
        black_box(std::os::unix::process::parent_id());
    }
}

const TRAPS: [(&str, c_int); 2] = [("breakpoint", SIGTRAP), ("system call", SIGSYS)];

fn a_breakpoint_and_a_forbidden_system_call_are_crashes() {
    for ((then, signal), is_passed_on) in TRAPS.into_iter().flat_map(|trap| [(trap, false), (trap, true)]) {
        let (sandbox, pass_on) = (Sandbox::new(), if is_passed_on { signal.to_string() } else { String::new() });
        assert_eq!(status(&sandbox.run("traps", &[("THEN", then), ("PASS_ON", &pass_on)])), -signal);
        let trace = sandbox.only_trace("dumps");
        assert_eq!(trace.catalog.ending.cause, Cause::Signal { signal, address: None });
        assert!(has_numbers(&trace, 0..3) && kinds(&sandbox) == ["crash"]);
    }
}

fn jumps_into_the_live_file() {
    aftertrace::init();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let start = maps.lines().find(|line| line.contains("/live/")).and_then(|line| line.split('-').next()).unwrap();
    // SAFETY: the memory cannot be executed, so the call traps. The alarm ends a hang.
    unsafe {
        libc::alarm(30);
        mem::transmute::<usize, extern "C" fn()>(usize::from_str_radix(start, 16).unwrap())();
    }
}

fn a_wild_jump_into_the_live_file_is_a_crash() {
    let sandbox = Sandbox::new();
    assert_eq!(
        (status(&sandbox.run("jumps_into_the_live_file", &[])), kinds(&sandbox)),
        (-SIGSEGV, vec!["crash".into()])
    );
}

fn has_a_slow_panic_hook() {
    std::panic::set_hook(Box::new(|_| std::thread::sleep(Duration::from_millis(1500))));
    aftertrace::init();
    panic!();
}

fn a_slow_panic_hook_does_not_make_a_fatal_panic_a_caught_one() {
    let lines = said(&Sandbox::new().run("has_a_slow_panic_hook", &[]));
    assert!(lines.len() == 1 && lines[0].ends_with("-panic.aftertrace"), "{lines:?}");
}

/// As an interpreter does that turns an overflow into an error: its handler never returns.
fn jumps_out_of_an_overflow() {
    static RECOVERY: AtomicPtr<libc::ucontext_t> = AtomicPtr::new(ptr::null_mut());
    extern "C" fn jump(_: c_int, _: *mut siginfo_t, _: *mut c_void) {
        // SAFETY: the context is complete, and never freed.
        unsafe { libc::setcontext(RECOVERY.load(SeqCst)) };
    }
    extern "C" fn recovered() {
        // With the standard library's small alternate stack, it takes a heartbeat to notice the jump.
        if variable("STACK") == "small" {
            eventually("SIGABRT is handled", || aftertrace_core::sys::disposition::handler(SIGABRT) != libc::SIG_DFL);
        }
        std::process::abort();
    }
    let stack =
        |bytes| libc::stack_t { ss_sp: vec![0u8; bytes].leak().as_mut_ptr().cast(), ss_flags: 0, ss_size: bytes };
    // SAFETY: the context and the stacks are ours, and are never freed.
    unsafe {
        let context = Box::leak(Box::new(mem::zeroed::<libc::ucontext_t>()));
        libc::getcontext(context);
        context.uc_stack = stack(1 << 20);
        libc::makecontext(context, recovered, 0);
        RECOVERY.store(context, SeqCst);
        if variable("STACK") == "large" {
            libc::sigaltstack(&stack(64 << 10), ptr::null_mut());
        }
    }
    handle(SIGSEGV, jump);
    aftertrace::init();
    dive(0);
}

fn an_abort_after_a_jump_out_of_a_handler_is_saved() {
    for stack in ["large", "small"] {
        let sandbox = Sandbox::new();
        assert_eq!(status(&sandbox.run("jumps_out_of_an_overflow", &[("STACK", stack), SMALL])), -SIGABRT);
        let cause = sandbox.only_trace("dumps").catalog.ending.cause;
        assert_eq!(cause, Cause::Signal { signal: SIGABRT, address: None }, "{stack}");
    }
}

/// The handler repairs one thread's fault while the other thread is in it, and then ends the process for the other's.
fn faults_on_two_threads() {
    static PAGE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
    static STEPS: AtomicU32 = AtomicU32::new(0);
    fn wait_for(steps: u32) {
        while STEPS.load(SeqCst) < steps {
            std::thread::yield_now();
        }
    }
    extern "C" fn decide(_: c_int, info: *mut siginfo_t, _: *mut c_void) {
        STEPS.fetch_add(1, SeqCst);
        wait_for(2);
        // SAFETY: the details are the kernel's, and the page is ours.
        unsafe {
            if (*info).si_addr() != PAGE.load(SeqCst) {
                wait_for(3);
                libc::_exit(42);
            }
            libc::mprotect(PAGE.load(SeqCst), 1, libc::PROT_READ | libc::PROT_WRITE);
        }
    }
    handle(SIGSEGV, decide);
    aftertrace::init();
    // SAFETY: the mapping is new.
    PAGE.store(unsafe { libc::mmap(ptr::null_mut(), 1, 0, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS, -1, 0) }, SeqCst);
    let is_fatal_first = variable("FIRST") == "fatal";
    spawn("repaired", move || {
        wait_for(is_fatal_first.into());
        // SAFETY: the handler makes the page writable.
        unsafe { PAGE.load(SeqCst).cast::<u8>().write_volatile(1) };
        STEPS.fetch_add(1, SeqCst);
    });
    wait_for((!is_fatal_first).into());
    fault();
}

fn a_repaired_fault_does_not_erase_another_threads_cause() {
    for first in ["fatal", "repaired"] {
        let sandbox = Sandbox::new();
        assert_eq!(status(&sandbox.run("faults_on_two_threads", &[("FIRST", first)])), 42);
        let cause = sandbox.only_trace("live").catalog.ending.cause;
        assert_eq!(cause, Cause::Signal { signal: SIGSEGV, address: Some(BAD_ADDRESS) }, "{first}");
    }
}

fn has_no_background_thread() {
    extern "C" fn exit(_: c_int, _: *mut siginfo_t, _: *mut c_void) {
        // SAFETY: no other thread is running.
        unsafe { libc::exit(3) };
    }
    filter_system_calls(&[libc::SYS_clone, libc::SYS_clone3], libc::SECCOMP_RET_ERRNO | libc::EAGAIN as u32);
    aftertrace::init();
    std::panic::catch_unwind(|| panic!("caught")).unwrap_err();
    count(0..50_000);
    handle(libc::SIGUSR1, exit);
    raise(libc::SIGUSR1);
}

fn without_the_maintenance_thread_nothing_freezes_or_stalls() {
    let (sandbox, start) = (Sandbox::new(), Instant::now());
    let output = sandbox.run("has_no_background_thread", &[("AFTERTRACE_MEMORY", "256KiB")]);
    assert!(start.elapsed() < Duration::from_secs(10), "the exit waited for a thread that does not exist");
    assert!(status(&output) == 3 && said(&output)[0].contains("cannot start the thread"), "{}", stderr(&output));
    assert_eq!(json(&sandbox, "why")["ending"]["status"], 3);
    assert_eq!(numbers(&sandbox.only_trace("dumps")).last(), Some(&49_999));
}

fn is_sent_signals() {
    aftertrace::init();
    for signal in [SIGABRT, SIGSEGV, SIGSEGV, libc::SIGFPE, SIGTRAP, SIGSYS] {
        send(std::process::id(), signal);
    }
    count(0..3);
    say_ready();
    crate::subjects::stay();
}

fn the_first_process_of_a_namespace_ignores_what_it_would() {
    let as_first_process = |sandbox: &Sandbox, subject| {
        let mut command = sandbox.command("unshare");
        command.args(["--map-root-user", "--pid", "--kill-child"]).arg(std::env::current_exe().unwrap());
        command.env("SUBJECT", subject).stdout(std::process::Stdio::piped());
        command
    };
    let sandbox = Sandbox::new();
    let mut running = Running(as_first_process(&sandbox, "is_sent_signals").spawn().unwrap());
    std::io::Read::read_exact(running.0.stdout.as_mut().unwrap(), &mut [0; 5]).unwrap();
    let trace = sandbox.only_trace("live");
    assert!(trace.catalog.ending.cause == Cause::Unrecorded && has_numbers(&trace, 0..3) && kinds(&sandbox).is_empty());
    send(running.0.id(), SIGKILL);

    for (then, signal) in TRAPS {
        let sandbox = Sandbox::new();
        assert_eq!(status(&as_first_process(&sandbox, "traps").env("THEN", then).output().unwrap()), -signal);
        assert_eq!(kinds(&sandbox), ["crash"]);
    }
}

const PLUGIN: &str = r#"
#[unsafe(no_mangle)]
extern "C" fn start() {
    aftertrace::init();
    aftertrace::event!("loaded");
}
"#;

/// A thread that has never run the plugin corrupts its heap, so that `malloc` aborts with its lock held.
fn crashes_in_malloc_beside_a_plugin() {
    let path = std::ffi::CString::new(variable("PLUGIN")).unwrap();
    // SAFETY: the library is the one above, and `start` has this type. The alarm ends a hang.
    unsafe {
        let start = libc::dlsym(libc::dlopen(path.as_ptr(), libc::RTLD_NOW), c"start".as_ptr());
        mem::transmute::<*mut c_void, extern "C" fn()>(start)();
        libc::alarm(30);
    }
    extern "C" fn corrupt(_: *mut c_void) -> *mut c_void {
        const BYTES: usize = 4000;
        // SAFETY: it is not safe. The write overruns the block on purpose, into the size of the free space behind it.
        unsafe {
            libc::memset(black_box(libc::malloc(BYTES)), 0x7f, BYTES + 16);
            libc::malloc(BYTES)
        }
    }
    on_foreign_thread(corrupt);
}

fn the_handler_does_not_allocate_a_plugins_thread_locals() {
    let (sandbox, plugin) = (Sandbox::new(), crate::aborting::compile(PLUGIN, "cdylib", "starting_plugin"));
    let output = sandbox.run("crashes_in_malloc_beside_a_plugin", &[("PLUGIN", plugin.to_str().unwrap())]);
    assert_eq!((status(&output), kinds(&sandbox)), (-SIGABRT, vec!["crash".to_owned()]), "{}", stderr(&output));
}
