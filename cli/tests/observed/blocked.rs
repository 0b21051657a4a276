//! The stacks of blocked threads, and that taking them changes nothing.

use std::io::{ErrorKind, Read};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use aftertrace::traced;

use crate::seccomp;
use crate::subjects::{Named, Sandbox, named, say_ready, stay};
use crate::support::{descriptors, json, names, own_names, spawn, text, variable, why_when};

pub const SUBJECTS: &[Named] = named![parks_a_pool, counts_interruptions, has_a_slow_call];
pub const TESTS: &[Named] = named![
    threads_that_never_recorded_are_grouped_and_cost_no_descriptors,
    no_call_is_interrupted,
    slow_says_where_the_thread_was_blocked,
    where_the_system_refuses_the_report_says_what_is_missing,
];
pub const NEED_ROOT: &[Named] = named![without_proc_the_program_runs_and_the_report_says_so];

const POOL: usize = 150;

#[inline(never)]
fn wait_for_work() {
    stay()
}

fn parks_a_pool() {
    match variable("REFUSE").as_str() {
        "memory" => {
            [libc::SYS_process_vm_readv, libc::SYS_pread64].into_iter().for_each(|it| seccomp::refuse(it, libc::EPERM))
        }
        "table" => seccomp::refuse(libc::SYS_close_range, libc::ENOSYS),
        "proc" => {
            seccomp::refuse(libc::SYS_process_vm_readv, libc::EPERM);
            // SAFETY: the texts are C strings, and the mount is in a namespace of the subject's own.
            let status =
                unsafe { libc::mount(c"none".as_ptr(), c"/proc".as_ptr(), c"tmpfs".as_ptr(), 0, std::ptr::null()) };
            assert_eq!(status, 0);
        }
        _ => {}
    }
    aftertrace::init();
    (0..POOL).for_each(|number| drop(spawn(&format!("pool-{number}"), wait_for_work)));
    say_ready();
    if variable("REFUSE") == "proc" {
        std::thread::sleep(Duration::from_millis(300));
        panic!("done");
    }
    stay()
}

fn threads_that_never_recorded_are_grouped_and_cost_no_descriptors() {
    let sandbox = Sandbox::new();
    let running = sandbox.start("parks_a_pool", &[]);
    let why = why_when(&sandbox, &running, |why| why["stacks"].as_array().unwrap().len() == POOL + 1);
    let tasks = std::fs::read_dir(format!("/proc/{}/task", running.0.id())).unwrap().flatten();
    let most = tasks.map(|task| std::fs::read_dir(task.path().join("fd")).unwrap().count()).max();
    assert!(most <= Some(16) && why["vitals"]["descriptors"] == descriptors(&running), "{most:?}: {}", why["vitals"]);
    assert!(why["vitals"]["threads"].as_u64() > Some(POOL as u64), "{}", why["vitals"]);
    drop(running);
    let (report, why) = (text(&sandbox, "why"), json(&sandbox, "why"));
    assert!(report.contains("Stack of 150 threads") && report.matches("::wait_for_work").count() == 1, "{report}");
    let stack = why["stacks"].as_array().unwrap().iter().find(|stack| stack["name"] == "pool-149").unwrap();
    assert!(own_names(stack)[1].ends_with("wait_for_work") && stack["complete"] == true, "{:#?}", names(stack));
    assert!(stack["call"] == "futex" && stack["thread"].is_null(), "{stack}");
}

fn counts_interruptions() {
    static INTERRUPTED: AtomicUsize = AtomicUsize::new(0);
    fn note(has_failed: bool) {
        let is_interrupted = has_failed && std::io::Error::last_os_error().kind() == ErrorKind::Interrupted;
        INTERRUPTED.fetch_add(is_interrupted.into(), SeqCst);
    }
    aftertrace::init();
    // A socket with a timeout is not restarted, even after a handler that asks for that.
    let (mut socket, _other) = std::os::unix::net::UnixStream::pair().unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
    let threads = [
        // SAFETY: it has no preconditions.
        spawn("sleep", || note(unsafe { libc::usleep(999_999) } != 0)),
        spawn("epoll", || {
            // SAFETY: there is room for the one event.
            note(unsafe { libc::epoll_wait(libc::epoll_create1(0), &mut std::mem::zeroed(), 1, 1000) } < 0)
        }),
        spawn("read", move || note(socket.read(&mut [0]).is_err())),
    ];
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    assert_eq!(INTERRUPTED.load(SeqCst), 0);
}

fn no_call_is_interrupted() {
    let sandbox = Sandbox::new();
    sandbox.run_well("counts_interruptions", &[("AFTERTRACE_DUMP_AT_EXIT", "always")]);
    let why = json(&sandbox, "why --until 0.7s");
    let mut calls: Vec<_> =
        why["stacks"].as_array().unwrap().iter().map(|stack| stack["call"].as_str().unwrap()).collect();
    calls.sort_unstable();
    assert_eq!(calls, ["clock_nanosleep", "epoll_wait", "futex", "recvfrom"]);
}

#[inline(never)]
fn ask_database() {
    std::thread::sleep(Duration::from_millis(800));
}

fn has_a_slow_call() {
    #[traced]
    fn request(is_slow: bool) {
        is_slow.then(ask_database);
    }
    aftertrace::init();
    (0..20).for_each(|number| request(number == 10));
}

fn slow_says_where_the_thread_was_blocked() {
    let sandbox = Sandbox::new();
    sandbox.run_well("has_a_slow_call", &[("AFTERTRACE_DUMP_AT_EXIT", "always")]);
    let thread = &json(&sandbox, "slow")["calls"][0]["on_thread"];
    assert!(thread["blocked"]["min_ns"].as_u64() > Some(400_000_000), "{thread}");
    assert!(thread["running"]["min_ns"].as_u64() < Some(50_000_000), "{thread}");
    let report = text(&sandbox, "slow --top 1");
    assert!(report.contains("blocked in clock_nanosleep") && report.contains("::ask_database"), "{report}");
}

fn where_the_system_refuses_the_report_says_what_is_missing() {
    for (refused, cause) in [("memory", "process_vm_readv"), ("table", "close_range")] {
        let sandbox = Sandbox::new();
        let running = sandbox.start("parks_a_pool", &[("REFUSE", refused)]);
        let why = why_when(&sandbox, &running, |why| why["missing"].to_string().contains(cause));
        assert!(why["vitals"]["cpu_ns"].is_u64() && why["vitals"].get("rss_bytes").is_none(), "{why}");
    }
}

fn without_proc_the_program_runs_and_the_report_says_so() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("unshare");
    command.args(["--user", "--map-root-user", "--mount"]).arg(std::env::current_exe().unwrap());
    let output = command.envs([("SUBJECT", "parks_a_pool"), ("REFUSE", "proc")]).output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(101), &b"ready\n"[..]), "{output:?}");
    let report = text(&sandbox, "why");
    assert!(report.contains("had no /proc") && report.contains("neither with process_vm_readv"), "{report}");
}
