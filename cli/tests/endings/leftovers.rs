//! What processes leave in the two folders: how much, where, and what the command makes of it.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use aftertrace_core::store::{DumpKind, Stem, dumps_in};

use crate::subjects::{Named, Running, Sandbox, named, say_ready, stay};
use crate::support::*;

pub const SUBJECTS: &[Named] = named![fills_its_rings, gives_up_its_rights, crashes_in_a_plugin];
pub const TESTS: &[Named] = named![
    a_crash_loop_stays_within_the_bounds_and_says_what_it_drops,
    dumps_go_to_the_first_default_folder_that_can_be_written,
    a_tilde_in_a_path_is_the_home_folder,
    a_kill_is_kept_though_crashes_fill_the_cap,
    an_exit_does_not_wait_for_large_dead_files,
    a_dead_live_file_of_version_1_becomes_a_dump,
    a_removed_live_file_is_warned_of_and_read_or_explained,
    a_process_that_cannot_remove_its_live_file_empties_it,
    a_reused_pid_is_not_taken_for_the_earlier_process,
    why_shows_each_recording_of_a_process_and_no_other,
];
pub const NEED_TOOLS: &[Named] = named![a_crash_in_a_plugin_shows_its_recording_and_the_programs];

/// Records `EVENTS` events of 24 bytes, and then does as `THEN` says.
fn fills_its_rings() {
    aftertrace::init();
    count(0..variable("EVENTS").parse().unwrap_or(0));
    match &*variable("THEN") {
        "fault" => fault(),
        "panic" => panic!("the end"),
        "kill" => raise(libc::SIGKILL),
        "stay" => {
            say_ready();
            stay();
        }
        _ => {}
    }
}

pub fn allocated(files: &[PathBuf]) -> u64 {
    files.iter().map(|path| path.metadata().unwrap().blocks() * 512).sum()
}

fn a_crash_loop_stays_within_the_bounds_and_says_what_it_drops() {
    const MEMORY: u64 = 128 << 10;
    const DISK: u64 = 400 << 10;
    for (dumps, endings) in [("dumps", ["fault", "kill", "fault"]), ("blocked/dumps", ["panic", "kill", "fault"])] {
        let sandbox = Sandbox::new();
        fs::write(sandbox.path("blocked"), "").unwrap();
        let (mut before, mut removed) = (Vec::<PathBuf>::new(), 0);
        for then in endings.into_iter().cycle().take(15) {
            let caps = [("AFTERTRACE_MEMORY", &*MEMORY.to_string()), ("AFTERTRACE_DISK", &DISK.to_string())];
            let variables = [caps[0], caps[1], ("AFTERTRACE_DIR", dumps), ("EVENTS", "6000"), ("THEN", then)];
            let output = sandbox.run("fills_its_rings", &variables);
            assert!(allocated(&sandbox.files("live")) <= 3 * MEMORY, "{:?}", sandbox.files("live"));
            assert!(allocated(&sandbox.files("dumps")) <= DISK + 2 * MEMORY, "{:?}", sandbox.files("dumps"));
            let watched = sandbox.files(if dumps == "dumps" { "dumps" } else { "live" });
            let gone = before.iter().filter(|path| !path.exists() && path.extension().unwrap() != "part");
            for path in gone.inspect(|_| removed += 1) {
                assert!(stderr(&output).contains(path.to_str().unwrap()), "{path:?}: {}", stderr(&output));
            }
            before = watched;
        }
        assert!(removed > 3, "{removed}");
    }
}

fn dumps_go_to_the_first_default_folder_that_can_be_written() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("blocked"), "").unwrap();
    let temporary = format!("aftertrace-{}", aftertrace_core::sys::user::id());
    let with_home = |mut command: std::process::Command, home: &str| {
        command.env_remove("AFTERTRACE_DIR").env("XDG_STATE_HOME", sandbox.path("blocked/state"));
        command.env("HOME", sandbox.path(home)).env("TMPDIR", sandbox.path("")).output().unwrap()
    };
    for home in ["home", "blocked", "/proc/nobody"] {
        with_home(sandbox.subject("fills_its_rings", &[("THEN", "panic")]), home);
    }
    let counts = ["home/.local/state/aftertrace", &temporary, "live"].map(|folder| sandbox.files(folder).len());
    let listed = String::from_utf8(with_home(tool(&sandbox, "list"), "home").stdout).unwrap();
    assert_eq!((counts, listed.matches("-panic.aftertrace").count()), ([1, 2, 0], 3));
}

fn a_tilde_in_a_path_is_the_home_folder() {
    let sandbox = Sandbox::new();
    let home = sandbox.path("home");
    let paths = [("AFTERTRACE_DIR", "~/dumps"), ("AFTERTRACE_LIVE_DIR", "~/live"), ("HOME", home.to_str().unwrap())];
    fs::create_dir(&home).unwrap();
    let mut subject = sandbox.subject("fills_its_rings", &[("THEN", "kill"), ("AFTERTRACE_OUT", "~/out.aftertrace")]);
    subject.envs(paths).output().unwrap();
    assert_eq!((sandbox.files("home/live").len(), home.join("out.aftertrace").exists()), (1, true));
    assert!(tool(&sandbox, "why").envs(paths).output().unwrap().status.success());
    assert_eq!((sandbox.files("home/dumps").len(), sandbox.files("")), (1, vec![home]));
}

fn a_kill_is_kept_though_crashes_fill_the_cap() {
    let sandbox = Sandbox::new();
    (0..3).for_each(|_| drop(sandbox.run("fills_its_rings", &[("EVENTS", "100"), ("THEN", "panic")])));
    let cap = sandbox.files("dumps").iter().map(|path| path.metadata().unwrap().len()).sum::<u64>().to_string();
    sandbox.run("fills_its_rings", &[("AFTERTRACE_DISK", &cap), ("EVENTS", "100"), ("THEN", "kill")]);
    let warning = sandbox.run_well("fills_its_rings", &[("AFTERTRACE_DISK", &cap)]);
    let kept: Vec<_> = dumps_in(&sandbox.path("dumps")).iter().map(|dump| dump.kind).collect();
    assert_eq!(kept, [DumpKind::Panic, DumpKind::Panic, DumpKind::Killed]);
    assert!(warning.starts_with("aftertrace: removing 1 dump to stay under AFTERTRACE_DISK"), "{warning}");
}

fn an_exit_does_not_wait_for_large_dead_files() {
    let sandbox = Sandbox::new();
    sandbox.run("fills_its_rings", &[("EVENTS", "200000"), ("THEN", "kill")]);
    let original = sandbox.files("live").remove(0);
    let stem = aftertrace_core::store::LiveReader::stem_of(&original).unwrap();
    for pid in stem.pid + 1..stem.pid + 6 {
        let copy = original.with_file_name(Stem { pid, ..stem.clone() }.live_name());
        assert!(sandbox.command("cp").arg("--sparse=always").args([&original, &copy]).status().unwrap().success());
    }
    assert_eq!(sandbox.run_well("fills_its_rings", &[]), "");
    assert!(
        sandbox.files("live").len() > 1 && sandbox.files("live").len() + dumps_in(&sandbox.path("dumps")).len() >= 6
    );
}

fn a_removed_live_file_is_warned_of_and_read_or_explained() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.subject("fills_its_rings", &[("EVENTS", "10"), ("THEN", "stay")]);
    let mut subject = Running(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    BufReader::new(subject.0.stdout.take().unwrap()).lines().next();
    fs::remove_dir_all(sandbox.path("live")).unwrap();
    let warning = BufReader::new(subject.0.stderr.take().unwrap()).lines().next().unwrap().unwrap();
    assert!(warning.starts_with("aftertrace: the live file is no longer at"), "{warning}");
    let mapped = fs::read_dir(format!("/proc/{}/map_files", subject.0.id())).unwrap().next().unwrap().unwrap();
    let why = tool(&sandbox, &format!("why --pid {}", subject.0.id())).output().unwrap();
    if fs::File::open(mapped.path()).is_ok() {
        assert!(String::from_utf8_lossy(&why.stdout).contains("numbered(n=9)"), "{}", stderr(&why));
    } else {
        assert!(status(&why) == 3 && stderr(&why).contains("was removed"), "{}", stderr(&why));
    }
}

fn gives_up_its_rights() {
    extern "C" fn linger() {
        std::thread::sleep(Duration::from_millis(variable("LINGER_MS").parse().unwrap()));
    }
    // SAFETY: the hook has the signature that it is called with. Being older, it runs after the recorder's.
    unsafe { libc::atexit(linger) };
    aftertrace::init();
    count(0..100_000);
    if variable("LINGER_MS") != "0" {
        start_lapping();
    }
    // Root ignores the folder's mode, and only root can change its user.
    fs::set_permissions("live", PermissionsExt::from_mode(0o500)).unwrap();
    // SAFETY: it has no preconditions.
    unsafe { libc::setuid(65534) };
}

fn a_process_that_cannot_remove_its_live_file_empties_it() {
    let sandbox = Sandbox::new();
    // A thread that is still recording must not mind that the rings are emptied under it.
    for linger in ["50", "0"] {
        assert_eq!(sandbox.run_well("gives_up_its_rights", &[SMALL, ("LINGER_MS", linger)]), "");
        fs::set_permissions(sandbox.path("live"), PermissionsExt::from_mode(0o700)).unwrap();
        assert_eq!(sandbox.files("live").len(), 1);
    }
    assert!(allocated(&sandbox.files("live")) < 64 << 10, "{}", allocated(&sandbox.files("live")));
    assert!(text(&sandbox, "list").starts_with("No process is recording"));
    assert_eq!([sandbox.files("live").len(), sandbox.files("dumps").len()], [0, 0]);
}

/// Leaves a panic's dump, and gives it with a function that copies it under another stem.
fn dump_to_copy(sandbox: &Sandbox) -> (Stem, impl Fn(Stem)) {
    sandbox.run("fills_its_rings", &[("THEN", "panic")]);
    let dump = dumps_in(&sandbox.path("dumps")).remove(0);
    let copy = move |stem: Stem| {
        let path = dump.path.with_file_name(stem.dump_name(dump.kind, None));
        fs::copy(&dump.path, &path).unwrap();
        fs::File::options().write(true).open(path).unwrap().set_modified(stem.started()).unwrap();
    };
    (dump.stem, copy)
}

fn a_reused_pid_is_not_taken_for_the_earlier_process() {
    let (pid, minute) = (std::process::id(), 60_000_000_000);
    for (program, age, is_reused) in [(Some("other"), 0, true), (None, 600 * minute, true), (None, 0, false)] {
        let sandbox = Sandbox::new();
        let (stem, copy) = dump_to_copy(&sandbox);
        copy(Stem::new(program.unwrap_or(&stem.program), pid, stem.start - age));
        let why = tool(&sandbox, &format!("why --pid {pid}")).output().unwrap();
        let says_so = stderr(&why).contains(&format!("pid {pid} was reused"));
        assert_eq!((status(&why), says_so), (if is_reused { 3 } else { 0 }, is_reused), "{}", stderr(&why));
    }
}

fn why_shows_each_recording_of_a_process_and_no_other() {
    let sandbox = Sandbox::new();
    let (stem, copy) = dump_to_copy(&sandbox);
    assert!(json(&sandbox, "why")["other_recordings"].is_null() && stem.started() < SystemTime::now());
    // These are a plugin's, another container's with the same pid, and one from an hour before.
    for earlier in [10_000, 10_001, 3_600_000_000_000] {
        copy(Stem { start: stem.start - earlier, ..stem.clone() });
    }
    for why in ["why", "why dumps", &format!("why --pid {}", stem.pid)] {
        assert_eq!(text(&sandbox, why).matches("The program panicked").count(), 2, "{why}");
        assert_eq!(json(&sandbox, why)["other_recordings"][0]["ending"]["message"], "the end");
    }
    assert!(stderr(&tool(&sandbox, "stats").output().unwrap()).contains("the same process made another recording"));
}

const PLUGIN: &str = r#"
#[unsafe(no_mangle)]
pub extern "C" fn work() {
    aftertrace::init();
    let _scope = aftertrace::scope!("in the plugin");
    std::process::abort();
}
"#;

fn crashes_in_a_plugin() {
    aftertrace::init();
    let _scope = aftertrace::scope!("in the program");
    let path = std::ffi::CString::new(variable("PLUGIN")).unwrap();
    // SAFETY: the pointers are to C strings, and the function is the one in `PLUGIN`.
    unsafe {
        let work = libc::dlsym(libc::dlopen(path.as_ptr(), libc::RTLD_NOW), c"work".as_ptr());
        std::mem::transmute::<*mut libc::c_void, extern "C" fn()>(work)();
    }
}

fn a_crash_in_a_plugin_shows_its_recording_and_the_programs() {
    let (sandbox, plugin) = (Sandbox::new(), crate::aborting::compile(PLUGIN, "cdylib", "crashing_plugin"));
    sandbox.run("crashes_in_a_plugin", &[("PLUGIN", plugin.to_str().unwrap())]);
    let why = text(&sandbox, "why");
    assert!(["made 2 recordings", "in the plugin", "in the program"].iter().all(|words| why.contains(words)), "{why}");
}

fn a_dead_live_file_of_version_1_becomes_a_dump() {
    let sandbox = Sandbox::new();
    sandbox.run("fills_its_rings", &[("THEN", "kill")]);
    let old = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/recordings-v1/killed.live");
    fs::write(sandbox.files("live").remove(0), fs::read(old).unwrap()).unwrap();
    sandbox.run_well("fills_its_rings", &[]);
    assert_eq!((sandbox.files("live"), kinds(&sandbox)), (vec![], vec!["killed".to_owned()]));
    let records =
        |trace: crate::traces::Trace| Vec::from_iter(trace.records.iter().map(|record| trace.describe(record)));
    assert_eq!(records(sandbox.only_trace("dumps")), records(crate::subjects::read(old.as_ref())));
}
