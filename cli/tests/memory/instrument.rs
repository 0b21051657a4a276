//! `run --instrument`, on a scratch workspace: the programs in `workspace/`, our examples, and a copy of `semver`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::LazyLock;

use aftertrace::trace::{Kind, Outcome};
use serde_json::{Value, json};

use crate::run::{Folder, column};
use crate::traces::Trace;

/// It is kept between runs, and all tests share its builds.
static WORKSPACE: LazyLock<PathBuf> = LazyLock::new(create_workspace);

fn put(path: &Path, contents: &[u8]) {
    if !fs::read(path).is_ok_and(|known| known == contents) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }
}

fn copy(from: &Path, to: &Path) {
    match fs::read_dir(from) {
        Ok(entries) => entries.flatten().for_each(|entry| copy(&entry.path(), &to.join(entry.file_name()))),
        Err(_) => put(to, &fs::read(from).unwrap()),
    }
}

fn manifest(folder: &Path, name: &str, rest: &str) {
    let edition = if name == "semver" { 2021 } else { 2024 };
    let text = format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '{edition}'\n{rest}\n");
    put(&folder.join(name).join("Cargo.toml"), text.as_bytes());
}

fn create_workspace() -> PathBuf {
    let (cli, root) =
        (Path::new(env!("CARGO_MANIFEST_DIR")), Path::new(env!("CARGO_TARGET_TMPDIR")).join("instrument"));
    let library = cli.parent().unwrap();
    copy(&cli.join("tests/memory/workspace"), &root);
    for example in ["false_sharing.rs", "layouts.rs"] {
        copy(&library.join("examples").join(example), &root.join("app/examples").join(example));
    }
    // Under a name of its own, an ordinary build does not replace the instrumented one.
    copy(&root.join("app/src/main.rs"), &root.join("app/examples/ordinary.rs"));
    put(&root.join("app/examples/bare.rs"), b"fn main() { aftertrace::init() }");
    // Optimising the recorder would take longer than it saves.
    let top = "[workspace]\nmembers = ['app', 'plain', 'shout', 'semver']\nresolver = '3'\n\
               [profile.release.package.'*']\nopt-level = 0\n";
    put(&root.join("Cargo.toml"), top.as_bytes());
    // A target's flags take the place of those under `build`, so they would displace any that the command put there.
    let config = format!(
        "[build]\nrustflags = ['--cfg=from_the_user', '--cap-lints=allow']\n\
         [target.{}-unknown-linux-gnu]\nrustdocflags = ['--cfg=from_the_user']\n",
        std::env::consts::ARCH
    );
    put(&root.join(".cargo/config.toml"), config.as_bytes());
    let plain = "plain.path = '../plain'";
    let app = format!(
        "[features]\ndefault = ['aftertrace/hooks']\n[build-dependencies]\n{plain}\n[dependencies]\n{plain}\n\
         aftertrace = {{ path = {library:?}, default-features = false }}\nshout.path = '../shout'\nsemver.path = '../semver'"
    );
    manifest(&root, "app", &app);
    manifest(&root, "plain", "");
    manifest(&root, "shout", &format!("[lib]\nproc-macro = true\n[dependencies]\n{plain}"));
    manifest(&root, "semver", "[features]\ndefault = ['std']\nstd = []");
    copy(&fetch_semver().join("src"), &root.join("semver/src"));
    root
}

fn fetch_semver() -> PathBuf {
    let folder = Folder::new();
    manifest(&folder.path(""), "fetch", "[workspace]\n[lib]\npath = 'none.rs'\n[dependencies]\nsemver = '=1.0.28'");
    let arguments = ["metadata", "--format-version=1"];
    let output = succeeded(Command::new("cargo").args(arguments).current_dir(folder.path("fetch")));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let semver = metadata["packages"].as_array().unwrap().iter().find(|package| package["name"] == "semver").unwrap();
    Path::new(semver["manifest_path"].as_str().unwrap()).parent().unwrap().into()
}

fn succeeded(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output
}

/// `aftertrace run --instrument` with `folder` for its recordings.
fn instrumented(folder: &Folder, what: &str, cargo: &str) -> Command {
    let mut command = folder.command(&format!("run --instrument {what} -- cargo {cargo}"));
    command.env("AFTERTRACE_DIR", folder.path("dumps")).env("AFTERTRACE_LIVE_DIR", folder.path("live"));
    for inherited in ["CARGO_TARGET_DIR", "RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "AFTERTRACE_OUT"] {
        command.env_remove(inherited);
    }
    command.current_dir(&*WORKSPACE);
    command
}

/// Runs a release build of `app` or an example. Gives the folder, whose `dumps` has the one recording, and the output.
fn record(arguments: &str) -> (Folder, String) {
    let folder = Folder::new();
    let output = succeeded(&mut instrumented(&folder, "calls,memory", &format!("run -q --release -p app {arguments}")));
    assert_eq!(fs::read_dir(folder.path("dumps")).unwrap().count(), 1, "{}", String::from_utf8_lossy(&output.stderr));
    (folder, String::from_utf8(output.stdout).unwrap())
}

fn only_trace(folder: &Folder) -> Trace {
    let file = fs::read_dir(folder.path("dumps")).unwrap().next().unwrap().unwrap().path();
    Trace::read(&mut *aftertrace::formats::open(file).unwrap()).unwrap()
}

/// The calls and polls whose names are wanted, indented by their depth among those.
fn tree(trace: &Trace, wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let (mut lines, mut depth) = (Vec::new(), 0);
    for record in trace.records.iter() {
        let Some(name) = record.kind.site().map(|site| &trace.catalog.site(site).name).filter(|name| wanted(name))
        else {
            continue;
        };
        match record.kind {
            Kind::Enter { .. } | Kind::Resume { .. } => {
                lines.push(format!("{}{name}", " ".repeat(depth)));
                depth += 1;
            }
            Kind::Exit { outcome, .. } | Kind::Suspend { outcome, .. } => {
                lines.extend((outcome == Outcome::Unwound).then(|| "(unwound)".to_owned()));
                depth -= 1;
            }
            _ => {}
        }
    }
    lines
}

fn row<'a>(rows: &'a Value, name: &str) -> &'a Value {
    rows.as_array().unwrap().iter().find(|row| row["name"] == name).unwrap_or_else(|| panic!("no {name} in {rows}"))
}

/// The ordinary build of `app`, which shares its dependencies with the instrumented one.
fn ordinary_app() -> &'static Path {
    static APP: LazyLock<PathBuf> = LazyLock::new(|| {
        let (target, mut build) = (WORKSPACE.join("target/aftertrace/calls-memory"), Command::new("cargo"));
        let arguments = "build -q --release -p app --example ordinary";
        succeeded(build.args(arguments.split(' ')).current_dir(&*WORKSPACE).env("CARGO_TARGET_DIR", &target));
        target.join("release/examples/ordinary")
    });
    &APP
}

#[test]
#[ignore = "needs crates.io"]
fn a_known_loop_has_exact_counts() {
    let (folder, output) = record("--bin app chase");
    assert_eq!(output, "40\n");
    let report = folder.json("cache dumps --name chase --level 32KiB,8");
    assert_eq!(["reads", "writes"].map(|key| report[key].clone()), [2_000, 1_000]);
    assert_eq!(
        ["Link.visits", "Link.next"].map(|name| row(&report["fields"], name)["accesses"].clone()),
        [2_000, 1_000]
    );
}

#[test]
#[ignore = "needs crates.io"]
fn sharing_is_found_with_no_marks_but_annotate() {
    let sharing =
        |variant: &str| record(&format!("--example false_sharing{variant}")).0.json("sharing dumps --line 64");
    let busiest = |report: &Value, key: &str| {
        let mut values = [0, 1].map(|at| report["lines"][0]["uses"][at][key].as_str().unwrap().to_owned());
        values.sort();
        values
    };
    let [neighbours, padded, shared] = ["", " padded", " shared"].map(sharing);
    assert_eq!(column(&neighbours["lines"], "sharing"), json!(["false"]));
    assert_eq!(busiest(&neighbours, "field"), ["Counters.hits", "Counters.misses"]);
    assert_eq!(busiest(&neighbours, "thread_name"), ["first", "second"]);
    assert_eq!(padded["lines"], json!([]));
    assert_eq!(column(&shared["lines"], "sharing"), json!(["true"]));
    assert_eq!(busiest(&shared, "field"), ["Counters.hits"; 2]);
}

#[test]
#[ignore = "needs crates.io"]
fn an_array_of_structs_misses_eight_times_as_often() {
    let report = record("--example layouts").0.json("cache dumps --level 32KiB,8");
    let misses = |name| row(&report["fields"], name)["misses"][0].as_u64().unwrap();
    // The array of masses may start in the middle of a line.
    assert!(misses("Particle.mass") == 655_360 && (81_920..=81_930).contains(&misses("Mass.0")), "{report}");
}

#[test]
#[ignore = "needs crates.io and valgrind"]
fn a_matrix_walk_misses_as_in_cachegrind() {
    let (folder, output) = record("--bin app matrix");
    let report = folder.json("cache dumps --level 32KiB,8,64 --level 1MiB,16,64");
    let mut valgrind = Command::new("valgrind");
    valgrind.args("--tool=cachegrind --cache-sim=yes --I1=32768,8,64 --D1=32768,8,64 --LL=1048576,16,64".split(' '));
    let theirs = succeeded(
        valgrind.args([ordinary_app(), "matrix".as_ref()]).env("AFTERTRACE", "off").current_dir(folder.path("")),
    );
    assert_eq!(String::from_utf8_lossy(&theirs.stdout), output);
    for (level, label) in ["D1  misses:", "LLd misses:"].into_iter().enumerate() {
        let text = String::from_utf8_lossy(&theirs.stderr).replace(',', "");
        let expected: f64 = text.split_once(label).unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
        let ours = report["levels"][level]["misses"].as_f64().unwrap();
        println!("{label} {ours}, and {expected} in cachegrind");
        assert!((ours / expected - 1.0).abs() < 0.05);
    }
}

#[test]
#[ignore = "needs crates.io"]
fn a_crate_that_others_wrote_gives_the_same_output_and_a_call_tree() {
    let (folder, output) = record("--bin app versions");
    let ordinary = succeeded(Command::new(ordinary_app()).arg("versions").env("AFTERTRACE", "off"));
    assert!(
        output.starts_with("1.2.3-beta.11+build.5: Ok(true)\n") && output.as_bytes() == ordinary.stdout,
        "{output}"
    );
    let trace = only_trace(&folder);
    let calls = tree(&trace, |name| name.starts_with("app::") || name.ends_with("for semver::Version>::from_str"));
    assert_eq!(calls[..2], ["app::main", " app::versions"]);
    assert_eq!(calls[2..], ["  semver::parse::<impl core::str::traits::FromStr for semver::Version>::from_str"; 5]);
    assert!(!trace.lines().iter().any(|line| line.starts_with("lost") || line.contains(" 0x")));
}

#[test]
#[ignore = "needs crates.io"]
fn functions_have_names_and_lines_and_appear_once() {
    let (folder, output) = record("--bin app calls");
    assert_eq!(output, "12 3 true 2\n");
    let trace = only_trace(&folder);
    let calls = tree(&trace, |name| ["app::", "plain::", "greeting"].iter().any(|start| name.starts_with(start)));
    let expected = "app::main, app::fail,(unwound), app::later,  app::repeat, greeting,  app::repeat, app::length,  \
                    app::repeat, plain::count_to";
    assert_eq!(calls.join(","), expected);
    let (_, repeat) = trace.catalog.sites().find(|(_, site)| site.name == "app::repeat").unwrap();
    let source = fs::read_to_string(WORKSPACE.join(&repeat.file)).unwrap();
    assert_eq!(repeat.file, "app/src/main.rs");
    assert!(source.lines().nth(repeat.line as usize - 1).unwrap().starts_with("fn repeat("));
    let paths = column(&folder.json("heap dumps")["paths"], "path");
    assert!(paths.to_string().contains(r#""app::main","greeting","app::repeat"]"#), "{paths}");
}

#[test]
#[ignore = "needs crates.io"]
fn a_crash_is_explained_with_names() {
    let folder = Folder::new();
    let output = instrumented(&folder, "calls,memory", "run -q --release -p app --bin app abort").output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && said.contains("SIGABRT") && said.contains("app::main"), "{said}");
}

#[test]
#[ignore = "needs crates.io"]
fn a_member_without_the_recorder_passes_its_tests_with_either_kind_of_hook() {
    for what in ["calls", "memory"] {
        let output = succeeded(&mut instrumented(&Folder::new(), what, "test -p plain"));
        assert_eq!(String::from_utf8_lossy(&output.stdout).matches("1 passed").count(), 2);
        assert!(String::from_utf8_lossy(&output.stderr).contains("aftertrace::init()"));
    }
}

#[test]
#[ignore = "needs crates.io"]
fn a_compiler_cache_can_tell_that_cargo_started_it() {
    use std::os::unix::fs::PermissionsExt;

    // It refuses a wrapper of the compiler as sccache does.
    let cache = WORKSPACE.join("cache");
    put(&cache, b"#!/bin/sh\ncase $1 in *aftertrace*) [ -n \"$CARGO\" ] || exit 2;; esac\nexec \"$@\"\n");
    fs::set_permissions(&cache, fs::Permissions::from_mode(0o755)).unwrap();
    succeeded(instrumented(&Folder::new(), "calls", "build -p plain").env_remove("CARGO").env("RUSTC_WRAPPER", cache));
}

#[test]
#[ignore = "needs crates.io"]
fn a_missing_feature_is_named() {
    let (folder, cargo) = (Folder::new(), "run -q --release -p app --no-default-features --example bare");
    let mut command = instrumented(&folder, "calls,memory", cargo);
    let said = String::from_utf8(succeeded(&mut command).stderr).unwrap();
    assert!(said.contains("nothing was instrumented") && said.contains("[\"hooks\"]"), "{said}");
}

#[test]
fn a_compiler_without_the_pass_gets_advice() {
    use std::os::unix::fs::PermissionsExt;

    let folder = Folder::new();
    manifest(&folder.path(""), "old", "[workspace]");
    put(&folder.path("old/src/main.rs"), b"fn main() {}");
    let script =
        "#!/bin/sh\ncase \"$*\" in *tsan-module*) echo 'unknown pass name' >&2; exit 1;; esac\nexec rustc \"$@\"\n";
    put(&folder.path("rustc"), script.as_bytes());
    fs::set_permissions(folder.path("rustc"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = folder.command("run --instrument calls -- cargo run --manifest-path old/Cargo.toml");
    command
        .env("RUSTC", folder.path("rustc"))
        .env("AFTERTRACE_DIR", folder.path("dumps"))
        .env_remove("CARGO_TARGET_DIR");
    let said = String::from_utf8(command.output().unwrap().stderr).unwrap();
    assert!(said.contains("cannot run LLVM's ThreadSanitizer pass") && said.contains("unknown pass name"), "{said}");
    let (status, message) = folder.failure("run --instrument calls -- true");
    assert!(status == 2 && message.contains("Cargo workspace"), "{message}");
}
