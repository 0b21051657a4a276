//! Runs the compiler and clippy directly, which is far quicker than through cargo.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

/// Compiles single files against a build of the library of its own.
pub struct Compiler {
    library: PathBuf,
    pub out: TempDir,
}

impl Compiler {
    pub fn new(off: bool) -> Compiler {
        let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join(if off { "compiled-out" } else { "recording" });
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["rustc", "--lib", "--offline", "--no-default-features", "--target-dir"]).arg(&target);
        succeeded(cargo.args(if off { &["--", "--cfg", "aftertrace_off"][..] } else { &[] }).output().unwrap());
        Compiler { library: target.join("debug"), out: TempDir::new().unwrap() }
    }

    /// Runs `tool`, which takes rustc's options. The file knows the library as `dependency`.
    pub fn invoke(&self, tool: &str, file: &Path, dependency: &str, options: &str) -> Output {
        let mut command = Command::new(tool);
        command.arg(file).args(options.split_whitespace());
        command.arg("--extern").arg(format!("{dependency}={}", self.library.join("libaftertrace.rlib").display()));
        command.arg("-L").arg(self.library.join("deps")).arg("-L").arg(self.out.path());
        command.arg("--out-dir").arg(self.out.path()).output().unwrap()
    }

    /// Compiles a file of `programs/`.
    pub fn compile(&self, program: &str, options: &str) -> Output {
        self.invoke("rustc", format!("tests/attribute/programs/{program}.rs").as_ref(), "aftertrace", options)
    }

    pub fn run(&self, program: &str, options: &str) -> String {
        succeeded(self.compile(program, options));
        succeeded(Command::new(self.out.path().join(program)).output().unwrap())
    }
}

#[track_caller]
pub fn succeeded(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
