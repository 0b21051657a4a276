//! Stacks of an optimised program with no frame pointers, against gdb's, and where their names come from.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

use crate::subjects::{Named, Running, Sandbox, named};
use crate::support::{json, names, own_names, text, why_when};

pub const NEED_TOOLS: &[Named] = named![
    a_fault_names_every_frame_that_gdb_names,
    a_deadlock_that_is_killed_names_both_functions,
    a_frame_of_varying_size_is_passed_with_no_stale_return_address,
    a_library_may_be_unloaded_under_a_blocked_thread,
    names_come_only_from_the_build_that_ran,
];

/// The program and its library.
static BUILT: LazyLock<[PathBuf; 2]> = LazyLock::new(|| {
    let (source, target) =
        (Path::new("tests/observed/program"), Path::new(env!("CARGO_TARGET_TMPDIR")).join("incidents"));
    std::fs::copy("../Cargo.lock", source.join("Cargo.lock")).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    succeed(cargo.args(["build", "--release", "--offline", "--target-dir"]).arg(&target).current_dir(source));
    let library = target.join("libcodec.so");
    succeed(
        Command::new("g++")
            .args(["-Wall", "-Wextra", "-Werror", "-O2", "-g", "-shared", "-fPIC", "-o"])
            .arg(&library)
            .arg(source.join("library.cpp")),
    );
    [target.join("release/incidents"), library]
});

fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn incident(sandbox: &Sandbox, name: &str) -> Command {
    let mut command = sandbox.command(&BUILT[0]);
    command.arg(name).arg(&BUILT[1]).stderr(Stdio::null());
    command
}

/// The last part of a name, without parameters and generic arguments, which gdb writes in other ways.
fn short(name: &str) -> String {
    let is_hash = |part: &str| part.len() == 17 && part[1..].bytes().all(|byte| byte.is_ascii_hexdigit());
    let path = if name.starts_with('<') { name.rsplit(">::").next().unwrap() } else { name.split('<').next().unwrap() };
    let last =
        path.split('(').next().unwrap().trim().rsplit("::").find(|part| !part.is_empty() && !is_hash(part)).unwrap();
    if last.starts_with('{') { "closure".to_owned() } else { last.to_owned() }
}

fn a_fault_names_every_frame_that_gdb_names() {
    let own = [
        ("null", &["first_word", "decode", "look_up", "handle", "main"][..]),
        ("parse", &["measure", "read_header", "parse", "call_library", "main"]),
    ];
    for (name, own) in own {
        let sandbox = Sandbox::new();
        incident(&sandbox, name).status().unwrap();
        let stack = &json(&sandbox, "why")["stacks"][0];
        assert_eq!(own_names(stack).iter().map(|name| short(name)).collect::<Vec<_>>(), own, "{stack}");
        assert_eq!((&stack["state"], &stack["complete"]), (&"signal".into(), &true.into()));

        let mut gdb = sandbox.command("gdb");
        gdb.args([
            "-batch",
            "-nx",
            "-iex",
            "set debuginfod enabled off",
            "-ex",
            "set backtrace past-main",
            "-ex",
            "run",
        ]);
        gdb.args(["-ex", "set print address off", "-ex", "backtrace", "--args"])
            .arg(&BUILT[0])
            .arg(name)
            .arg(&BUILT[1]);
        let backtrace = succeed(gdb.env("AFTERTRACE", "off"));
        let theirs: Vec<_> =
            backtrace.lines().filter_map(|line| Some(line.strip_prefix('#')?.split_once(' ')?.1.trim())).collect();
        let frames = stack["frames"].as_array().unwrap();
        assert_eq!(frames.len(), theirs.len(), "{backtrace}\n{:#?}", names(stack));
        for (ours, theirs) in frames.iter().zip(theirs).filter(|(_, theirs)| !theirs.starts_with("??")) {
            let name = ours["name"].as_str().unwrap_or_else(|| panic!("gdb has {theirs} for {ours}"));
            // A function of the C library has several names.
            assert!(ours["owner"] == "system" || short(name) == short(theirs), "{name} is not {theirs}");
            let line =
                theirs.split_once(" at ").map(|(_, place)| place.rsplit(':').next().unwrap().parse::<u64>().unwrap());
            assert_eq!(ours["line"].as_u64(), line, "{theirs}");
        }
    }
}

fn stack_with<'a>(why: &'a Value, function: &str) -> Option<&'a Value> {
    why["stacks"].as_array()?.iter().find(|stack| own_names(stack).first().is_some_and(|name| short(name) == function))
}

fn a_deadlock_that_is_killed_names_both_functions() {
    let sandbox = Sandbox::new();
    let running = Running(incident(&sandbox, "deadlock").spawn().unwrap());
    why_when(&sandbox, &running, |why| why["stacks"].as_array().unwrap().len() == 3);
    drop(running);
    let why = json(&sandbox, "why");
    let [transfer, audit] = ["transfer", "audit"].map(|name| stack_with(&why, name).unwrap_or_else(|| panic!("{why}")));
    assert!(transfer["call"] == "futex" && transfer["object"] != audit["object"] && audit["complete"] == true, "{why}");
    let report = text(&sandbox, "why");
    assert!(
        ["incidents::transfer", "incidents::audit", "of the runtime"].iter().all(|it| report.contains(it)),
        "{report}"
    );
}

fn a_frame_of_varying_size_is_passed_with_no_stale_return_address() {
    let sandbox = Sandbox::new();
    let running = Running(incident(&sandbox, "wait_for_input").stdin(Stdio::piped()).spawn().unwrap());
    let why = why_when(&sandbox, &running, |why| stack_with(why, "wait_with_room").is_some());
    let stack = stack_with(&why, "wait_with_room").unwrap();
    let own: Vec<_> = own_names(stack).iter().map(|name| short(name)).collect();
    assert_eq!(own, ["wait_with_room", "wait_for_input", "call_library", "main"]);
    assert!(stack["call"] == "read" && stack["object"] == 0, "{stack}");
}

fn a_library_may_be_unloaded_under_a_blocked_thread() {
    let sandbox = Sandbox::new();
    assert!(incident(&sandbox, "unload").env("AFTERTRACE_DUMP_AT_EXIT", "always").status().unwrap().success());
    let why = json(&sandbox, "why");
    let stacks = why["stacks"].as_array().unwrap();
    assert!(stacks.len() >= 8 && stacks.iter().any(|stack| stack["complete"] == false), "{why}");
}

fn names_come_only_from_the_build_that_ran() {
    let sandbox = Sandbox::new();
    let [ran, debug] = ["shop", "symbols/shop.debug"].map(|name| sandbox.path(name));
    std::fs::create_dir(sandbox.path("symbols")).unwrap();
    succeed(Command::new("objcopy").arg("--only-keep-debug").arg(&BUILT[0]).arg(&debug));
    succeed(Command::new("objcopy").arg("--strip-all").arg(&BUILT[0]).arg(&ran));
    sandbox.command(&ran).arg("null").stderr(Stdio::null()).status().unwrap();
    let report = |arguments: &str| {
        let why = json(&sandbox, &format!("why{arguments}"));
        (why["stacks"][0]["frames"][1].clone(), why["missing"].to_string())
    };
    let (frame, missing) = report("");
    assert!(
        frame["name"].is_null() && frame["offset"].is_u64() && missing.contains("is stripped"),
        "{frame} {missing}"
    );
    assert!(text(&sandbox, "why").contains("shop+0x"));
    for binary in ["symbols", "symbols/shop.debug", BUILT[0].to_str().unwrap()] {
        let (frame, missing) = report(&format!(" --binary {binary}"));
        assert!(frame["name"] == "incidents::decode" && frame["line"].is_u64() && missing == "[]", "{frame} {missing}");
    }
    succeed(Command::new("objcopy").arg(format!("--add-gnu-debuglink={}", debug.display())).arg(&ran));
    std::fs::rename(&debug, sandbox.path("shop.debug")).unwrap();
    assert_eq!(report("").0["name"], "incidents::decode");

    std::fs::copy(&BUILT[1], &ran).unwrap();
    let (frame, missing) = report(" --binary shop");
    assert!(frame["name"].is_null() && missing.contains("shop is not the build that ran"), "{frame} {missing}");
    std::fs::remove_file(&ran).unwrap();
    assert!(report("").1.contains("is not there"));
}
