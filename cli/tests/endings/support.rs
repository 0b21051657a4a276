//! What the subjects do, and how the tests look at what they leave.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::c_int;
use std::hint::black_box;
use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Output};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use aftertrace::trace::{Datum, Kind, Record};
use aftertrace::{event, traced};
use serde_json::Value;

use crate::subjects::Sandbox;
use crate::traces::Trace;

/// Rings that a busy thread laps at once, and that still hold 10,000 events of another.
pub const SMALL: (&str, &str) = ("AFTERTRACE_MEMORY", "2MiB");

/// Makes the next allocation crash while it holds the allocator, so that all later ones hang.
pub static CRASH_IN_ALLOCATOR: AtomicBool = AtomicBool::new(false);

/// Makes allocations fail on all threads but the main one, as the C library's do when memory runs out.
pub static OTHER_THREADS_GET_NO_MEMORY: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// The thread acts as if a signal had interrupted its allocator, so that allocating again is fatal.
    pub static IS_IN_ALLOCATOR: Cell<bool> = const { Cell::new(false) };
}

struct Jammable(AtomicBool);

#[global_allocator]
static ALLOCATOR: Jammable = Jammable(AtomicBool::new(false));

impl Jammable {
    fn pass(&self) {
        while self.0.load(SeqCst) {
            std::thread::sleep(Duration::from_secs(1));
        }
    }
}

// SAFETY: it forwards to the system's allocator.
unsafe impl GlobalAlloc for Jammable {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.pass();
        if IS_IN_ALLOCATOR.get() {
            raise(libc::SIGKILL);
        }
        // SAFETY: neither call has preconditions.
        if OTHER_THREADS_GET_NO_MEMORY.load(SeqCst) && unsafe { libc::gettid() != libc::getpid() } {
            // SAFETY: it is this thread's `errno`.
            unsafe { *libc::__errno_location() = libc::ENOMEM };
            // The `abort` that follows starts so in musl, and in glibc from 2.41: it does not unblock the signal first.
            raise(libc::SIGABRT);
            // SAFETY: the default action runs no code.
            unsafe { libc::signal(libc::SIGABRT, libc::SIG_DFL) };
            return std::ptr::null_mut();
        }
        if layout.size() == 12345 && CRASH_IN_ALLOCATOR.load(SeqCst) {
            self.0.store(true, SeqCst);
            fault();
        }
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.pass();
        // SAFETY: as above.
        unsafe { System.dealloc(block, layout) }
    }
}

/// The address that [`fault`] writes to.
pub const BAD_ADDRESS: u64 = 16;

pub fn fault() {
    // SAFETY: the address is in the first page, which is never mapped, so the write traps and changes nothing.
    unsafe { black_box(BAD_ADDRESS as *mut u8).write_volatile(1) };
}

pub fn raise(signal: c_int) {
    // SAFETY: it has no preconditions.
    unsafe { libc::raise(signal) };
}

pub fn send(pid: u32, signal: c_int) {
    // SAFETY: it has no preconditions.
    assert_eq!(unsafe { libc::kill(pid as i32, signal) }, 0);
}

pub fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

pub fn count(numbers: Range<u64>) {
    numbers.for_each(|n| event!("numbered", n));
}

pub fn spawn<R: Send + 'static>(name: &str, body: impl FnOnce() -> R + Send + 'static) -> std::thread::JoinHandle<R> {
    std::thread::Builder::new().name(name.into()).spawn(body).unwrap()
}

/// Starts a thread that records at full speed, and waits until it has lapped [`SMALL`] rings.
pub fn start_lapping() {
    #[traced(args(a, b, c))]
    fn spin(a: u64, b: u64, c: &str) {}
    static SPINS: AtomicU64 = AtomicU64::new(0);
    spawn("lapper", || {
        (0..u64::MAX).for_each(|n| spin(n, SPINS.fetch_add(1, SeqCst), black_box("some words to fill the ring with")))
    });
    eventually("the rings wrap", || SPINS.load(SeqCst) > 40_000);
}

pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(120), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// The numbers of the events that [`count`] made.
pub fn numbers(trace: &Trace) -> Vec<u64> {
    let number = |record: Record<'_>| match (record.kind, record.fields.get(0)) {
        (Kind::Event { site, .. }, Some(Datum::Uint(n))) if trace.catalog.site(site).name == "numbered" => Some(n),
        _ => None,
    };
    trace.records.iter().filter_map(number).collect()
}

pub fn has_numbers(trace: &Trace, wanted: Range<u64>) -> bool {
    numbers(trace).into_iter().eq(wanted)
}

/// An exit code, or minus a signal.
pub fn status(output: &Output) -> i32 {
    output.status.code().unwrap_or_else(|| -output.status.signal().unwrap())
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// The recorder's own lines.
pub fn said(output: &Output) -> Vec<String> {
    stderr(output).lines().filter_map(|line| Some(line.split_once("aftertrace: ")?.1.to_owned())).collect()
}

/// What each file's name in `dumps` says after the process, such as `slow.1`.
pub fn kinds(sandbox: &Sandbox) -> Vec<String> {
    let kind = |path: &Path| path.file_stem().unwrap().to_str().unwrap().rsplit('-').next().unwrap().to_owned();
    sandbox.files("dumps").iter().map(|path| kind(path)).collect()
}

/// The `aftertrace` command with these arguments, which are split at spaces.
pub fn tool(sandbox: &Sandbox, arguments: &str) -> Command {
    let mut command = sandbox.command(env!("CARGO_BIN_EXE_aftertrace"));
    command.args(arguments.split(' ')).env_remove("COLUMNS");
    command
}

pub fn text(sandbox: &Sandbox, arguments: &str) -> String {
    let output = tool(sandbox, arguments).output().unwrap();
    assert!(output.status.success(), "{arguments}: {}", stderr(&output));
    String::from_utf8(output.stdout).unwrap()
}

pub fn json(sandbox: &Sandbox, arguments: &str) -> Value {
    serde_json::from_str(&text(sandbox, &format!("{arguments} --json"))).unwrap()
}

/// In a report of `why`, the open calls of the named thread from the innermost, each as its last name and its values.
pub fn calls(why: &Value, thread: &str) -> Vec<String> {
    let found = why["threads"].as_array().unwrap().iter().find(|it| it["name"] == thread);
    let call =
        |call: &Value| format!("{} {}", call["name"].as_str().unwrap().rsplit("::").next().unwrap(), call["fields"]);
    found.unwrap_or_else(|| panic!("no thread {thread} in {why}"))["calls"]
        .as_array()
        .unwrap()
        .iter()
        .map(call)
        .collect()
}
