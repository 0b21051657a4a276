//! One ordinary program in hostile surroundings. It prints and ends as it does with the recorder off, and one warning
//! names the cause.

use std::ffi::{CStr, c_int};
use std::fs;
use std::hint::black_box;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::Command;

use libc::{EPERM, RLIMIT_AS, RLIMIT_DATA, RLIMIT_FSIZE, RLIMIT_NOFILE, RLIMIT_NPROC};

use crate::seccomp::{refuse, refuse_advice};
use crate::subjects::{Named, Sandbox, named};
use crate::support::*;

pub const SUBJECTS: &[Named] = named![ordinary, only_starts];
pub const TESTS: &[Named] = named![
    tight_limits_do_not_change_the_program,
    closed_descriptors_and_refused_calls_do_not_change_the_program,
    a_refusal_to_populate_pages_loses_no_record,
];
pub const NEED_ROOT_OR_TOOLS: &[Named] =
    named![as_root_bad_disks_and_a_changed_user_do_not_change_the_program, valgrind_finds_nothing_lost];

const MIB: u64 = 1 << 20;
const ALL_FORMATS: &str =
    "out/a.aftertrace,out/a.xray,out/a.heph,out/a.ctf,out/a.trace,out/a.cacheray,out/a.pftrace,out/a.json";

#[derive(Clone, Copy, PartialEq)]
enum When {
    BeforeExec,
    BeforeInit,
    AfterInit,
}
use When::*;

/// A name, when and how it is set up, and what the one warning of a successful run says, without an output and with
/// one. An empty text stands for no warning.
type Surrounding = (&'static str, When, fn(), [&'static str; 2]);

const QUIET: [&str; 2] = ["", ""];

const LIMITS: &[Surrounding] = &[
    ("address space, 12 MiB", BeforeInit, || leave(RLIMIT_AS, 12 * MIB), ["ulimit -v"; 2]),
    ("address space, 33 MiB", BeforeInit, || leave(RLIMIT_AS, 33 * MIB), ["ulimit -v"; 2]),
    ("address space, 44 MiB", BeforeInit, || leave(RLIMIT_AS, 44 * MIB), ["ulimit -v"; 2]),
    ("address space, 100 MiB", BeforeInit, || leave(RLIMIT_AS, 100 * MIB), ["ulimit -v"; 2]),
    ("address space, 1 GiB", BeforeInit, || leave(RLIMIT_AS, 1024 * MIB), QUIET),
    ("data, 12 MiB", BeforeInit, || leave(RLIMIT_DATA, 12 * MIB), ["ulimit -d"; 2]),
    ("data, 64 MiB", BeforeInit, || leave(RLIMIT_DATA, 64 * MIB), ["ulimit -d"; 2]),
    ("stack", BeforeExec, || limit(libc::RLIMIT_STACK, 96 << 10), QUIET),
    ("file size", BeforeExec, || limit(RLIMIT_FSIZE, MIB), ["ulimit -f"; 2]),
    ("file size, later", AfterInit, || limit(RLIMIT_FSIZE, 100), ["", "File too large"]),
    ("no descriptors", BeforeInit, || limit(RLIMIT_NOFILE, 0), ["Too many open files"; 2]),
    ("no free descriptor", BeforeInit, || limit(RLIMIT_NOFILE, 3), ["Too many open files"; 2]),
    ("one free descriptor", BeforeInit, || limit(RLIMIT_NOFILE, 4), ["", "Too many open files"]),
    ("descriptors, later", AfterInit, || limit(RLIMIT_NOFILE, 3), QUIET),
    ("processes", BeforeInit, || limit(RLIMIT_NPROC, 1), ["ulimit -u"; 2]),
    ("processor time", BeforeExec, || limit(libc::RLIMIT_CPU, 2), QUIET),
    ("core", BeforeExec, || limit(libc::RLIMIT_CORE, 0), QUIET),
    ("locked memory", BeforeExec, || limit(libc::RLIMIT_MEMLOCK, 0), QUIET),
    ("pending signals", BeforeExec, || limit(libc::RLIMIT_SIGPENDING, 0), QUIET),
    ("resident set", BeforeExec, || limit(libc::RLIMIT_RSS, 0), QUIET),
    ("file locks", BeforeExec, || limit(libc::RLIMIT_LOCKS, 0), QUIET),
    ("message queues", BeforeExec, || limit(libc::RLIMIT_MSGQUEUE, 0), QUIET),
    ("real time", BeforeExec, || limit(libc::RLIMIT_RTTIME, 0), QUIET),
];

const REFUSALS: &[Surrounding] = &[
    ("no standard streams", BeforeExec, || close(&[0, 1, 2]), QUIET),
    ("stdin closed", BeforeInit, || close(&[0]), QUIET),
    ("stdout closed", BeforeInit, || close(&[1]), QUIET),
    ("stderr closed", BeforeInit, || close(&[2]), QUIET),
    ("the rest closed, later", AfterInit, || close(&[0, 2, 3, 4, 5, 6, 7, 8]), QUIET),
    ("populate", BeforeInit, || refuse_advice(libc::MADV_POPULATE_WRITE, EPERM), QUIET),
    ("populate, later", AfterInit, || refuse_advice(libc::MADV_POPULATE_WRITE, libc::ENOSYS), QUIET),
    ("madvise", BeforeInit, || refuse(libc::SYS_madvise, EPERM), ["not permitted"; 2]),
    ("ftruncate", BeforeInit, || refuse(libc::SYS_ftruncate, EPERM), ["not permitted"; 2]),
    ("flock", BeforeInit, || refuse(libc::SYS_flock, EPERM), ["not permitted"; 2]),
    ("threads", BeforeInit, refuse_threads, ["cannot start the thread"; 2]),
    ("openat", BeforeInit, || refuse(libc::SYS_openat, EPERM), ["not permitted"; 2]),
    ("openat, later", AfterInit, || refuse(libc::SYS_openat, EPERM), QUIET),
    ("prlimit", BeforeInit, || refuse(libc::SYS_prlimit64, EPERM), QUIET),
    ("prctl", BeforeInit, || refuse(libc::SYS_prctl, EPERM), QUIET),
    ("getrandom", BeforeInit, || refuse(libc::SYS_getrandom, EPERM), QUIET),
];

const AS_ROOT: &[Surrounding] = &[
    ("read-only disk", BeforeInit, || mount_disks(libc::MS_RDONLY, c"size=8m"), ["Read-only file system"; 2]),
    ("full disk", BeforeInit, full_disks, ["storage space"; 2]),
    ("no inodes", BeforeInit, || mount_disks(0, c"nr_inodes=1"), ["No space left"; 2]),
    ("no /proc", BeforeInit, || mount_on(&[c"/proc", c"/sys"], libc::MS_RDONLY, c""), QUIET),
    ("another user", BeforeInit, become_nobody, ["Permission denied"; 2]),
    ("another user, later", AfterInit, become_nobody, QUIET),
    ("another root folder, later", AfterInit, || std::os::unix::fs::chroot("out").unwrap(), QUIET),
    ("three threads", BeforeInit, || limit_threads(3), ["ulimit -u"; 2]),
];

pub fn limit(resource: libc::__rlimit_resource_t, value: u64) {
    let limit = libc::rlimit { rlim_cur: value, rlim_max: value };
    // SAFETY: the pointer is to a limit of ours.
    assert_eq!(unsafe { libc::setrlimit(resource, &raw const limit) }, 0);
}

/// Sets a limit on memory that is `bytes` above what the process uses.
pub fn leave(resource: libc::__rlimit_resource_t, bytes: u64) {
    let pages = fs::read_to_string("/proc/self/statm").unwrap();
    let pages: u64 = pages.split(' ').nth(if resource == RLIMIT_AS { 0 } else { 5 }).unwrap().parse().unwrap();
    // SAFETY: it has no preconditions.
    limit(resource, pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64 + bytes);
}

fn close(numbers: &[c_int]) {
    // SAFETY: nothing in the subject owns them.
    numbers.iter().for_each(|&number| _ = unsafe { libc::close(number) });
}

fn refuse_threads() {
    refuse(libc::SYS_clone3, libc::ENOSYS);
    refuse(libc::SYS_clone, libc::EAGAIN);
}

/// Mounts an empty tmpfs on each of `folders`, in a namespace that only this process has.
fn mount_on(folders: &[&CStr], flags: libc::c_ulong, options: &CStr) {
    let (none, tmpfs) = (std::ptr::null(), c"tmpfs".as_ptr());
    // SAFETY: the pointers are to C strings, or null where that is allowed.
    unsafe {
        assert_eq!(libc::unshare(libc::CLONE_NEWNS), 0, "this test needs root");
        assert_eq!(libc::mount(none, c"/".as_ptr(), none, libc::MS_REC | libc::MS_PRIVATE, none.cast()), 0);
        for folder in folders {
            assert_eq!(libc::mount(tmpfs, folder.as_ptr(), tmpfs, flags, options.as_ptr().cast()), 0);
        }
    }
}

fn mount_disks(flags: libc::c_ulong, options: &CStr) {
    ["live", "dumps"].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    mount_on(&[c"live", c"dumps", c"out"], flags, options);
}

/// Only the outputs' disk has room.
fn full_disks() {
    ["live", "dumps"].iter().for_each(|folder| fs::create_dir(folder).unwrap());
    mount_on(&[c"live", c"dumps"], 0, c"size=64k");
    ["live/filler", "dumps/filler"].iter().for_each(|name| _ = fs::write(name, [1; 1 << 17]).unwrap_err());
}

fn become_user(id: u32) {
    // SAFETY: it has no preconditions.
    assert_eq!(unsafe { libc::setuid(id) }, 0, "this test needs root");
}

fn become_nobody() {
    become_user(65534);
}

/// Root is exempt from the limit, and it counts all of a user's threads, so this becomes a user that has no others.
fn limit_threads(threads: u64) {
    let user = 100_000 + std::process::id();
    [".", "out"].iter().for_each(|folder| std::os::unix::fs::chown(folder, Some(user), None).unwrap());
    become_user(user);
    limit(RLIMIT_NPROC, threads);
}

fn ordinary() {
    let name = variable("SURROUNDING");
    let surrounding = [LIMITS, REFUSALS, AS_ROOT].concat().into_iter().find(|it| it.0 == name);
    let set_up = |now| _ = surrounding.filter(|it| it.1 == now).map(|it| it.2());
    if surrounding.is_some_and(|it| it.1 == BeforeExec) {
        set_up(BeforeExec);
        panic!("{}", Command::new(std::env::current_exe().unwrap()).env_remove("SURROUNDING").exec());
    }
    set_up(BeforeInit);
    aftertrace::init();
    set_up(AfterInit);
    let memory = black_box(std::collections::HashMap::from([(1, vec![1u8; 3 << 20])]));
    let both = std::sync::RwLock::new(());
    std::thread::scope(|scope| {
        let _held_until_both_run = both.write();
        for _ in 0..2 {
            let worker = std::thread::Builder::new().spawn_scoped(scope, || drop(both.read()));
            println!("{:?}", worker.map(|worker| worker.thread().id()));
        }
    });
    count(0..variable("EVENTS").parse().unwrap_or(2000));
    let file = fs::File::create("own");
    println!("{} {:?}", memory.len(), file.as_ref().map(AsRawFd::as_raw_fd));
    eprintln!("done");
    std::process::exit(variable("STATUS").parse().unwrap())
}

/// What the program printed and wrote and how it ended, and the recorder's warnings.
fn run(name: &str, variables: &[(&str, &str)]) -> ((i32, String, String, Option<String>), Vec<String>) {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("out")).unwrap();
    let output = sandbox.run("ordinary", &[&[("SURROUNDING", name)], variables].concat());
    let stderr = stderr(&output);
    // The recorder's threads may print between two of the program's writes.
    let own_lines = stderr.lines().map(|line| line.split("aftertrace: ").next().unwrap()).collect::<String>();
    let (stdout, own_file) = (String::from_utf8_lossy(&output.stdout), fs::read_to_string(sandbox.path("own")).ok());
    ((status(&output), stdout.into_owned(), own_lines, own_file), said(&output))
}

fn check(surroundings: &[Surrounding]) {
    let mut faults = Vec::new();
    for &(name, _, _, causes) in surroundings {
        for (code, outputs) in [("0", ["", "out/a.aftertrace"]), ("3", ["", ALL_FORMATS])] {
            let (without, _) = run(name, &[("STATUS", code), ("AFTERTRACE", "off")]);
            assert_eq!(without.0.to_string(), code, "{name}: {without:?}");
            for (outputs, cause) in outputs.into_iter().zip(causes) {
                let (with, warnings) = run(name, &[("STATUS", code), ("AFTERTRACE_OUT", outputs)]);
                let names_cause = cause.is_empty() || warnings.iter().any(|line| line.contains(cause));
                // After a failing exit, the dump has a line too, and so has each output that has failed.
                let has_one = code != "0" || warnings.len() == usize::from(!cause.is_empty());
                if with != without || !names_cause || !has_one {
                    faults.push(format!("{name}, outputs `{outputs}`: {with:?} against {without:?}; {warnings:?}"));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

fn tight_limits_do_not_change_the_program() {
    check(LIMITS);
}

fn closed_descriptors_and_refused_calls_do_not_change_the_program() {
    check(REFUSALS);
}

fn as_root_bad_disks_and_a_changed_user_do_not_change_the_program() {
    check(AS_ROOT);
}

fn a_refusal_to_populate_pages_loses_no_record() {
    for name in ["populate", "populate, later"] {
        let sandbox = Sandbox::new();
        // They fill more than the part of the rings that is populated at the start.
        sandbox.run("ordinary", &[("SURROUNDING", name), ("STATUS", "3"), ("EVENTS", "150000")]);
        assert!(has_numbers(&sandbox.only_trace("dumps"), 0..150_000), "{name}");
    }
}

fn only_starts() {
    aftertrace::init();
    count(0..10);
}

fn valgrind_finds_nothing_lost() {
    for outputs in ["", "a.aftertrace,a.xray"] {
        let sandbox = Sandbox::new();
        let mut valgrind = sandbox.command("valgrind");
        valgrind.args(["-q", "--leak-check=full", "--errors-for-leak-kinds=definite", "--error-exitcode=9"]);
        valgrind.arg(std::env::current_exe().unwrap()).env("SUBJECT", "only_starts").env("AFTERTRACE_OUT", outputs);
        let output = valgrind.output().expect("valgrind");
        assert_eq!((status(&output), said(&output)), (0, vec![]), "{}", stderr(&output));
    }
}
