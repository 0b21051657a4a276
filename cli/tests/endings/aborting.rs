//! A program that is built with `panic = "abort"`, for which the library has to be built again.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

use aftertrace::trace::Cause;

use crate::subjects::{Named, Sandbox, named};
use crate::support::*;

pub const NEED_TOOLS: &[Named] = named![a_panic_is_one_dump_with_or_without_the_signal_handler];

const PROGRAM: &str = r#"
fn main() {
    aftertrace::Builder::new().dump_on_signal(std::env::args().len() == 1).init();
    (0..10_000u64).for_each(|n| aftertrace::event!("numbered", n));
    panic!("no way back");
}
"#;

/// Builds `source` into the file `name`, as this type of crate.
pub fn compile(source: &str, crate_type: &str, name: &str) -> PathBuf {
    static LIBRARY: Once = Once::new();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("aborting");
    let succeed = |command: &mut Command| {
        let output = command.output().expect("it needs cargo and rustc");
        assert!(output.status.success(), "{}", stderr(&output));
    };
    let build = "build -p aftertrace --lib --offline --no-default-features --config profile.dev.panic='abort'";
    LIBRARY.call_once(|| succeed(Command::new(env!("CARGO")).args(build.split(' ')).arg("--target-dir").arg(&target)));
    std::fs::write(target.join(format!("{name}.rs")), source).unwrap();
    let library = "--edition 2024 -C panic=abort -L debug/deps --extern aftertrace=debug/libaftertrace.rlib";
    let compile = format!("{library} --crate-type {crate_type} {name}.rs -o {name}");
    succeed(
        Command::new(Path::new(env!("CARGO")).with_file_name("rustc")).args(compile.split(' ')).current_dir(&target),
    );
    target.join(name)
}

fn a_panic_is_one_dump_with_or_without_the_signal_handler() {
    let program = compile(PROGRAM, "bin", "program");
    for arguments in [&[][..], &["no handler"]] {
        let sandbox = Sandbox::new();
        let output = sandbox.command(&program).args(arguments).output().unwrap();
        assert_eq!((status(&output), said(&output).len()), (-libc::SIGABRT, 1), "{}", stderr(&output));
        let trace = sandbox.only_trace("dumps");
        assert_eq!((trace.catalog.ending.cause, &*trace.catalog.ending.message), (Cause::Panic, "no way back"));
        assert!(has_numbers(&trace, 0..10_000) && sandbox.files("live").is_empty());
    }
}
