//! Programs that close descriptors and use their numbers again.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::process::Stdio;

use aftertrace::Builder;

use crate::seccomp;
use crate::subjects::{Named, Running, Sandbox, named, stay};
use crate::support::*;

pub const SUBJECTS: &[Named] = named![closes_all, closes_while_dumps_are_written, closes_its_pipes, replaces_stderr];
pub const TESTS: &[Named] = named![
    no_output_touches_a_descriptor_that_the_program_has_reused,
    background_dumps_touch_no_descriptor_of_the_programs,
    the_background_threads_keep_no_pipe_open,
    warnings_follow_stderr_and_stay_out_of_a_file_that_took_its_number,
];

const READABLE: [&str; 4] = ["a.aftertrace", "a.xray", "a.ctf", "a.trace"];
const OTHERS: [&str; 4] = ["a.heph", "a.cacheray", "a.pftrace", "a.json"];

/// Closes every number above stderr's, and opens `files` files of its own.
fn reuse_descriptors(files: i32) -> Vec<File> {
    // SAFETY: the subject owns no descriptor at this point, and what the recorder does about its own is the test.
    (3..3 + files).for_each(|number| _ = unsafe { libc::close(number) });
    (0..files).map(|n| File::options().create(true).append(true).open(format!("own-{n}")).unwrap()).collect()
}

fn assert_untouched(files: &[File]) {
    for (number, file) in (3..).zip(files) {
        assert_eq!((file.as_raw_fd(), file.metadata().unwrap().len()), (number, 0));
    }
}

/// Whether this kernel gives a thread a descriptor table of its own.
fn has_own_tables() -> bool {
    // SAFETY: the range has no open descriptor.
    unsafe { libc::syscall(libc::SYS_close_range, u32::MAX, u32::MAX, 0) == 0 }
}

fn closes_all() {
    match &*variable("TABLE") {
        "refused" => seccomp::refuse(libc::SYS_close_range, libc::ENOSYS),
        "shared" => Builder::new().stream(std::io::sink()).init(),
        _ => {}
    }
    let _may_have_started = aftertrace::try_init();
    count(0..100);
    // After the second flush, the writer thread has nothing left to write.
    (0..2).for_each(|_| aftertrace::flush().unwrap());
    let files = reuse_descriptors(64);
    count(100..20_000);
    let _may_have_stopped = aftertrace::shutdown();
    eventually("the other threads end", || fs::read_dir("/proc/self/task").unwrap().count() == 1);
    assert_untouched(&files);
}

fn no_output_touches_a_descriptor_that_the_program_has_reused() {
    for table in ["own", "refused", "shared"] {
        let (sandbox, listener) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
        let address = format!("tcp://{}", listener.local_addr().unwrap());
        let outputs = [&READABLE[..], &OTHERS, &[&address]].concat();
        let stderr = sandbox.run_well("closes_all", &[("TABLE", table), ("AFTERTRACE_OUT", &outputs.join(","))]);
        if table == "own" && has_own_tables() {
            assert_eq!(stderr, "");
            READABLE.iter().for_each(|name| assert!(has_numbers(&sandbox.trace(name), 0..20_000), "{name}"));
        } else {
            let is_named = |name| stderr.contains(&format!("{name}: the program has closed its descriptor"));
            assert!(outputs.iter().all(is_named) && stderr.lines().count() == outputs.len(), "{table}: {stderr}");
            assert!(has_numbers(&sandbox.trace("a.aftertrace"), 0..100));
        }
    }
}

fn closes_while_dumps_are_written() {
    aftertrace::init();
    count(0..100_000);
    std::panic::catch_unwind(|| panic!("caught")).unwrap_err();
    while !fs::read_dir("dumps").into_iter().flatten().any(|it| it.unwrap().path().extension().unwrap() == "aftertrace")
    {
        assert_untouched(&reuse_descriptors(4));
    }
}

fn background_dumps_touch_no_descriptor_of_the_programs() {
    if has_own_tables() {
        let sandbox = Sandbox::new();
        sandbox.run_well("closes_while_dumps_are_written", &[]);
        assert!(has_numbers(&sandbox.only_trace("dumps"), 0..100_000));
    }
}

fn closes_its_pipes() {
    let (mut reader, writer) = std::io::pipe().unwrap();
    aftertrace::init();
    drop(writer);
    assert_eq!(reader.read(&mut [0]).unwrap(), 0);
    // SAFETY: nothing is printed afterwards.
    (1..=2).for_each(|number| _ = unsafe { libc::close(number) });
    stay()
}

fn the_background_threads_keep_no_pipe_open() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.subject("closes_its_pipes", &[("AFTERTRACE_OUT", "a.aftertrace")]);
    let mut child = Running(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let mut pipes = child.0.stdout.take().unwrap().chain(child.0.stderr.take().unwrap());
    let reading = spawn("reader", move || pipes.read(&mut [0]).unwrap());
    eventually("both pipes are closed", || reading.is_finished());
    assert_eq!((reading.join().unwrap(), child.0.try_wait().unwrap()), (0, None));
}

fn replaces_stderr() {
    aftertrace::init();
    // SAFETY: stderr is only used by number.
    unsafe {
        if variable("HOW") == "close" {
            libc::close(2);
        }
        let mut file = File::create("file").unwrap();
        file.write_all(b"the program's\n").unwrap();
        libc::dup2(file.into_raw_fd(), 2);
    }
    // The writer thread finds the pipe broken, and has something to say.
    drop(File::open("pipe.aftertrace").unwrap());
    eventually("the output fails", || {
        count(0..1);
        aftertrace::flush().is_err()
    });
    std::process::exit(3)
}

fn warnings_follow_stderr_and_stay_out_of_a_file_that_took_its_number() {
    for (how, lines) in [("redirect", 3), ("close", 1)] {
        let sandbox = Sandbox::new();
        let pipe = std::ffi::CString::new(sandbox.path("pipe.aftertrace").to_str().unwrap()).unwrap();
        // SAFETY: the pointer is to a C string.
        assert_eq!(unsafe { libc::mkfifo(pipe.as_ptr(), 0o600) }, 0);
        let output = sandbox.run("replaces_stderr", &[("HOW", how), ("AFTERTRACE_OUT", "pipe.aftertrace")]);
        let text = fs::read_to_string(sandbox.path("file")).unwrap();
        assert_eq!((status(&output), stderr(&output), text.lines().count()), (3, String::new(), lines), "{text}");
        assert_eq!(text.contains("Broken pipe"), how == "redirect");
    }
}
