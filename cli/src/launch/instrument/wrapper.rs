//! This program as Cargo's `RUSTC_WORKSPACE_WRAPPER`, which adds the instrumentation to each compilation, and as its
//! `RUSTDOC`.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use aftertrace_core::trace::Printable;
use anyhow::{Context, Result};

use super::hook_set::HookSet;
use super::toolchain::{self, Toolchain};
use super::wrapped_tool::{RUSTC, RUSTDOC, RUSTDOC_WRAPPER};

/// Runs the compiler and returns its status, if this program was started under a wrapper's name.
pub fn as_compiler() -> Option<ExitCode> {
    let mut arguments = env::args_os();
    let name = PathBuf::from(arguments.next()?);
    let (file_name, folder) = (name.file_name()?.to_str()?, name.parent()?.to_owned());
    let status = match HookSet::of_wrapper(file_name) {
        Some(wanted) => compile(wanted, &Toolchain { rustc: arguments.next()?, folder }, arguments.collect()),
        None if file_name == RUSTDOC_WRAPPER => document(&folder, arguments.collect()),
        None => return None,
    };
    Some(status.unwrap_or_else(|error| {
        let _may_be_closed = writeln!(io::stderr(), "error: aftertrace: {}", Printable(&format!("{error:#}")));
        ExitCode::FAILURE
    }))
}

fn compile(wanted: HookSet, toolchain: &Toolchain, arguments: Vec<OsString>) -> Result<ExitCode> {
    let (job, mut added) = (RustcArguments(&arguments), Vec::<OsString>::new());
    if job.makes_code() {
        // Even a build script may link an instrumented library.
        added.push(toolchain.fallback_flag(job.value("--target"))?);
        if job.is_instrumented() {
            toolchain.check(wanted)?;
            added.extend(wanted.flags().chain(job.flags_for_names()).map(Into::into));
        }
    }
    let inner = env::var_os(RUSTC.inner_variable).filter(|inner| !inner.is_empty());
    let mut command = Command::new(inner.as_ref().unwrap_or(&toolchain.rustc));
    run(command.args(inner.map(|_| &toolchain.rustc)).args(&arguments).args(added))
}

/// Documentation tests link instrumented libraries, so they need the empty hooks. Adding the flag here leaves the user's
/// own flags alone, in whichever of Cargo's many places they are set.
fn document(folder: &Path, arguments: Vec<OsString>) -> Result<ExitCode> {
    let rustdoc = env::var_os(RUSTDOC.inner_variable).filter(|inner| !inner.is_empty()).unwrap_or("rustdoc".into());
    let is_test = arguments.iter().any(|word| word == "--test");
    let flag = is_test.then(|| toolchain::fallback_flag(folder, RustcArguments(&arguments).value("--target")));
    run(Command::new(rustdoc).args(&arguments).args(flag))
}

fn run(command: &mut Command) -> Result<ExitCode> {
    let status = command.status().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    Ok(ExitCode::from(status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(1)))
}

/// The compiler's arguments.
struct RustcArguments<'a>(&'a [OsString]);

impl RustcArguments<'_> {
    /// The values of an option, whether they follow it as a word, after `=`, or directly.
    fn values(&self, option: &str) -> impl Iterator<Item = &str> {
        let next = self.0.iter().skip(1).map(OsString::as_os_str).chain([OsStr::new("")]);
        self.0.iter().zip(next).filter_map(move |(word, next)| match word.to_str()?.strip_prefix(option)? {
            "" => next.to_str(),
            rest if option.starts_with("--") => rest.strip_prefix('='),
            rest => Some(rest),
        })
    }

    fn value(&self, option: &str) -> Option<&str> {
        self.values(option).last()
    }

    fn codegen(&self, name: &str) -> Option<&str> {
        let settings = self.values("-C").map(|setting| setting.split_once('=').unwrap_or((setting, "yes")));
        settings.filter(|&(known, _)| known == name).last().map(|(_, value)| value)
    }

    /// Whether this run generates code. Cargo also runs the compiler to query it, or only to check a crate.
    fn makes_code(&self) -> bool {
        self.values("--emit").flat_map(|kinds| kinds.split(',')).any(|kind| kind == "link")
    }

    /// The recorder is left out because its hooks would call themselves. Build scripts and macros are no part of the
    /// program.
    fn is_instrumented(&self) -> bool {
        let name = self.value("--crate-name").unwrap_or_default();
        let runs_in_build = name.starts_with("build_script_") || self.value("--crate-type") == Some("proc-macro");
        !runs_in_build && !["aftertrace", "aftertrace_core", "aftertrace_formats", "aftertrace_macros"].contains(&name)
    }

    /// The flags that are needed to find a function's name, file and line from an address in it.
    fn flags_for_names(&self) -> impl Iterator<Item = &'static str> {
        let has_lines = self.codegen("debuginfo").is_some_and(|level| !["0", "none"].contains(&level));
        let is_optimised = self.codegen("opt-level").is_some_and(|level| level != "0");
        // By default the compiler inlines across codegen units after the hooks are added, which would leave one
        // function's hook inside another. With a single unit, all inlining happens before the hooks are added.
        let has_default_lto = self.codegen("lto").or(self.codegen("linker-plugin-lto")).is_none();
        let flags = [
            (true, "-Cstrip=none"),
            (!has_lines, "-Cdebuginfo=line-tables-only"),
            (has_default_lto, "-Clto=off"),
            (is_optimised && self.codegen("codegen-units").is_none(), "-Ccodegen-units=1"),
        ];
        flags.into_iter().filter_map(|(needed, flag)| needed.then_some(flag))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_own_settings_stay() {
        let added = |line: &str| {
            let arguments: Vec<_> = line.split(' ').map(OsString::from).collect();
            RustcArguments(&arguments).flags_for_names().collect::<Vec<_>>().join(" ")
        };
        assert_eq!(added("-C opt-level=3 -C lto -Cdebuginfo=2 -C codegen-units=4"), "-Cstrip=none");
        assert_eq!(added("-C debuginfo=2 --cfg lto"), "-Cstrip=none -Clto=off");
        let all = "-Cstrip=none -Cdebuginfo=line-tables-only -Clto=off -Ccodegen-units=1";
        assert_eq!(added("-C debuginfo=2 -C opt-level=s -C debuginfo=0"), all);
    }
}
