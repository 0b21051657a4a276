//! Live files as containers have them: on overlayfs, on a small tmpfs, and from processes that all have pid 1.
//!
//! Each test runs its subject of the same topic in new user and mount namespaces, with `unshare` of util-linux.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use aftertrace_core::store::{LiveReader, dumps_in};

use crate::leftovers::allocated;
use crate::subjects::{Named, Running, Sandbox, named, read, say_ready};
use crate::support::*;

pub const SUBJECTS: &[Named] = named![on_overlayfs, closes_its_descriptors_and_forks, on_a_small_tmpfs, as_pid_1];
pub const NEED_TOOLS: &[Named] = named![
    on_overlayfs_only_the_dead_are_reaped,
    a_start_frees_a_live_folder_that_the_dead_have_filled,
    processes_that_start_together_as_pid_1_keep_their_files,
];

fn in_namespaces(subject: &str) {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--mount"]).arg(std::env::current_exe().unwrap()).env("SUBJECT", subject);
    let output = command.output().expect("unshare is installed");
    assert!(output.status.success(), "{}", stderr(&output));
}

/// Mounts a filesystem on the sandbox's `live`, until this is dropped.
struct Mount<'a>(&'a Sandbox);

impl Mount<'_> {
    fn new<'a>(sandbox: &'a Sandbox, kind: &str, options: &str) -> Mount<'a> {
        ["live", "lower", "upper", "work"]
            .into_iter()
            .for_each(|name| std::fs::create_dir(sandbox.path(name)).unwrap());
        assert!(sandbox.command("mount").args(["-t", kind, "-o", options, kind, "live"]).status().unwrap().success());
        Mount(sandbox)
    }
}

impl Drop for Mount<'_> {
    fn drop(&mut self) {
        self.0.command("umount").args(["--lazy", "live"]).status().unwrap();
    }
}

fn wait_until_ready(child: &mut Child) {
    assert_eq!(BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), "ready");
}

fn closes_its_descriptors_and_forks() {
    aftertrace::init();
    count(0..10);
    // SAFETY: nothing in this process uses a descriptor above 2, and the child only reads its input.
    if unsafe {
        (3..64).for_each(|descriptor| _ = libc::close(descriptor));
        libc::fork()
    } != 0
    {
        say_ready();
    }
    std::io::stdin().lines().for_each(drop);
}

fn on_overlayfs() {
    let sandbox = Sandbox::new();
    let _mount = Mount::new(&sandbox, "overlay", "lowerdir=lower,upperdir=upper,workdir=work");
    let mut command = sandbox.subject("closes_its_descriptors_and_forks", &[]);
    let mut parent = Running(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let _keeps_the_child = parent.0.stdin.take();
    wait_until_ready(&mut parent.0);
    send(parent.0.id(), libc::SIGSTOP);
    // The lock is all that version 0.1.0 looks at, and all that another pid namespace can see.
    assert!(std::fs::File::open(&sandbox.files("live")[0]).unwrap().try_lock_shared().is_err());
    sandbox.run_well("fills_its_rings", &[]);
    assert_eq!(json(&sandbox, "list")["recordings"][0]["state"], "running");
    drop(parent);

    // Version 0.1.0 loses its lock here and leaves the flags 0, so its recent heartbeat must count.
    let mut old = std::fs::read(&sandbox.files("live")[0]).unwrap();
    assert_eq!(json(&sandbox, "list")["recordings"][0]["state"], "killed");
    assert!(has_numbers(&sandbox.only_trace("dumps"), 0..10));
    let (word, path) =
        (|index: usize| 8 * index..8 * index + 8, sandbox.path("live/shop-4294967295-1700000000000.live"));
    old[word(aftertrace_core::wire::live::at::FLAGS)].fill(0);
    for (seconds_ago, is_running) in [(0, true), (60, false)] {
        let beat = (std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() - seconds_ago) * 1_000_000_000;
        [27, 30].into_iter().for_each(|unix_ns| old[word(unix_ns)].copy_from_slice(&beat.to_ne_bytes()));
        std::fs::write(&path, &old[..4096]).unwrap();
        assert_eq!(LiveReader::open(&path).unwrap().is_running(), is_running);
    }
}

fn on_overlayfs_only_the_dead_are_reaped() {
    in_namespaces("on_overlayfs");
}

fn on_a_small_tmpfs() {
    for (dump_folder, saved) in [("dumps", 3), ("/dev/null/dumps", 0)] {
        let sandbox = Sandbox::new();
        let _mount = Mount::new(&sandbox, "tmpfs", "size=2816k");
        let worker = [SMALL, ("AFTERTRACE_DIR", dump_folder), ("EVENTS", "100000"), ("THEN", "stay")];
        let first = [("EVENTS", "10"), ("THEN", "stay"), ("AFTERTRACE_MEMORY", "512KiB")];
        drop([&first[..], &worker, &worker].map(|variables| sandbox.start("fills_its_rings", variables)));
        assert_eq!((sandbox.files("live").len(), allocated(&sandbox.files("live"))), (3, 2816 << 10));
        let next = sandbox.start("fills_its_rings", &worker);
        let is_own = |path: &&std::path::PathBuf| LiveReader::stem_of(path).unwrap().pid == next.0.id();
        let files = sandbox.files("live");
        assert!(allocated(&[files.iter().find(is_own).unwrap().clone()]) > 1200 << 10, "its rings could not grow");
        eventually("the dead are saved", || dumps_in(&sandbox.path("dumps")).len() == saved);
        assert!(dumps_in(&sandbox.path("dumps")).iter().all(|dump| read(&dump.path).catalog.damage_count() == 0));
    }
}

fn a_start_frees_a_live_folder_that_the_dead_have_filled() {
    in_namespaces("on_a_small_tmpfs");
}

fn as_pid_1() {
    let sandbox = Sandbox::new();
    let start = |_| {
        let mut command = sandbox.command("unshare");
        command.args(["--pid", "--fork", "--kill-child"]).arg(std::env::current_exe().unwrap());
        command.envs([("SUBJECT", "fills_its_rings"), ("THEN", "stay"), ("AFTERTRACE_MEMORY", "128KiB")]);
        Running(command.stdout(Stdio::piped()).spawn().unwrap())
    };
    let mut containers: Vec<_> = (0..20).map(start).collect();
    containers.iter_mut().for_each(|container| wait_until_ready(&mut container.0));
    let stems: Vec<_> = sandbox.files("live").iter().map(|path| LiveReader::stem_of(path).unwrap()).collect();
    assert!(stems.len() == 20 && stems.iter().all(|stem| stem.pid == 1), "{stems:?}");
    assert!(stems.iter().filter(|stem| stem.may_share_process(&stems[0])).count() < 3, "{stems:?}");
    drop(containers);
    eventually("all are saved", || !text(&sandbox, "list").contains("running"));
    assert_eq!(sandbox.files("dumps").len(), 20);
}

fn processes_that_start_together_as_pid_1_keep_their_files() {
    in_namespaces("as_pid_1");
}
