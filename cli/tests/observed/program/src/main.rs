//! Incidents in code that nobody has traced. The first argument names one, and the second is a C library.

use std::ffi::{CString, c_void};
use std::hint::black_box;
use std::sync::{Barrier, Mutex};

static ACCOUNTS: Mutex<()> = Mutex::new(());
static LEDGER: Mutex<()> = Mutex::new(());
static BOTH_HOLD_ONE: Barrier = Barrier::new(2);

#[inline(never)]
fn handle(entry: *const u64) -> u64 {
    black_box(look_up(entry)) + 1
}

#[inline(never)]
fn look_up(entry: *const u64) -> u64 {
    black_box(decode(entry)) + 2
}

#[inline(never)]
fn decode(entry: *const u64) -> u64 {
    black_box(first_word(entry)) + 3
}

#[inline(always)]
fn first_word(entry: *const u64) -> u64 {
    // SAFETY: none. The address is never mapped, so the read traps.
    unsafe { *black_box(entry) }
}

#[inline(never)]
fn transfer() {
    let _accounts = ACCOUNTS.lock();
    BOTH_HOLD_ONE.wait();
    drop(black_box(LEDGER.lock()));
}

#[inline(never)]
fn audit() {
    let _ledger = LEDGER.lock();
    BOTH_HOLD_ONE.wait();
    drop(black_box(ACCOUNTS.lock()));
}

/// Loads the library, and gives it and its function `name`.
fn load(name: &str) -> (*mut c_void, extern "C" fn(extern "C" fn())) {
    let [path, name] = [std::env::args().nth(2).unwrap(), name.into()].map(|text| CString::new(text).unwrap());
    // SAFETY: the library is the test's, whose functions all have this type.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        let function = libc::dlsym(library, name.as_ptr());
        assert!(!function.is_null());
        (library, std::mem::transmute::<*mut c_void, extern "C" fn(extern "C" fn())>(function))
    }
}

extern "C" fn rest() {
    std::thread::sleep(std::time::Duration::from_secs(3600));
}

#[inline(never)]
fn call_library(name: &str) {
    black_box(load(name).1)(rest);
    black_box(name);
}

/// A thread is blocked below a library's frames, and the library is loaded and unloaded all the while.
fn unload() {
    for _ in 0..12 {
        let (library, function) = load("call_back");
        std::thread::spawn(move || function(rest));
        std::thread::sleep(std::time::Duration::from_millis(130));
        // SAFETY: the thread never returns to the library's code.
        unsafe { libc::dlclose(library) };
        (0..200).for_each(|_| _ = unsafe { libc::dlclose(load("call_back").0) });
    }
}

fn main() {
    aftertrace::init();
    match std::env::args().nth(1).unwrap().as_str() {
        "null" => _ = black_box(handle(black_box(std::ptr::null()))),
        "deadlock" => {
            let threads = [transfer, audit].map(std::thread::spawn);
            threads.into_iter().for_each(|thread| thread.join().unwrap());
        }
        "unload" => unload(),
        name => call_library(name),
    }
}
