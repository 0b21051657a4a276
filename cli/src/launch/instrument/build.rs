//! Setting a command's environment, so that any Cargo build that it starts adds the hooks.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::hook_set::{HookKind, HookSet, INNER_WRAPPER};
use super::toolchain;
use crate::failure::Failure;
use crate::print::path_text;

/// Makes `command` build with instrumentation, in a target folder of its own, and gives the workspace's folder.
pub fn instrument(command: &mut Command, what: &[HookKind]) -> Result<PathBuf> {
    let supported = cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")));
    ensure!(supported, Failure::Usage("--instrument works on Linux, on x86-64 and AArch64".into()));
    let wanted = HookSet { calls: what.contains(&HookKind::Calls), memory: what.contains(&HookKind::Memory) };
    let (root, target) = workspace(command)?;
    let folder = target.join("aftertrace").join(wanted.name());
    let wrapper = folder.join(wanted.wrapper_name());
    link_wrapper(&folder, &wrapper).with_context(|| format!("cannot create {}", path_text(&wrapper)))?;
    // Inside another `run --instrument` the variable names our own wrapper, and the user's is already in
    // `INNER_WRAPPER`.
    let is_ours = |path: &OsString| Path::new(path).file_name().and_then(OsStr::to_str).and_then(HookSet::of_wrapper);
    if let Some(inner) = env::var_os("RUSTC_WORKSPACE_WRAPPER").filter(|inner| is_ours(inner).is_none()) {
        command.env(INNER_WRAPPER, inner);
    }
    command.env("RUSTC_WORKSPACE_WRAPPER", wrapper).env("CARGO_TARGET_DIR", &folder);
    add_rustdoc_flag(command, toolchain::fallback_flag(&folder, None));
    Ok(root)
}

/// Asks Cargo for the workspace's root and its ordinary target folder.
fn workspace(command: &Command) -> Result<(PathBuf, PathBuf)> {
    let is_cargo = Path::new(command.get_program()).file_stem().is_some_and(|name| name == "cargo");
    let own: Vec<_> = command.get_args().take_while(|&word| is_cargo && word != "--").collect();
    let mut query = Command::new(if is_cargo { command.get_program() } else { "cargo".as_ref() });
    query.args(own.first().filter(|word| word.as_encoded_bytes().starts_with(b"+")));
    query.args(["metadata", "--no-deps", "--format-version=1"]);
    if let Some(at) = own.iter().position(|word| word.as_encoded_bytes().starts_with(b"--manifest-path")) {
        query.args(own[at..].iter().take(if own[at] == "--manifest-path" { 2 } else { 1 }));
    }
    let output = query.output().context("--instrument needs Cargo, which cannot be run")?;
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let [Some(root), Some(target)] = ["workspace_root", "target_directory"].map(|key| metadata[key].as_str()) else {
        let said = String::from_utf8_lossy(&output.stderr);
        let said = said.lines().find_map(|line| line.strip_prefix("error: ")).unwrap_or("nothing");
        bail!(Failure::Usage(format!("--instrument builds a Cargo workspace, so run it in one; Cargo said: {said}")));
    };
    Ok((root.into(), target.into()))
}

/// Makes `wrapper` a link to this program. An existing link is replaced atomically, since a build may be using it.
fn link_wrapper(folder: &Path, wrapper: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let (scratch, program) = (tempfile::tempdir_in(folder)?, env::current_exe()?);
    let link = scratch.path().join("link");
    #[cfg(unix)]
    std::os::unix::fs::symlink(program, &link)?;
    #[cfg(not(unix))]
    fs::copy(program, &link)?;
    fs::rename(link, wrapper)
}

/// Passes `flag` to rustdoc, because documentation tests link instrumented libraries but are not compiled through the
/// wrapper. Cargo takes rustdoc's flags from the first of three variables that is set, so the flag is added to that
/// one. Cargo merges the third with its own settings.
fn add_rustdoc_flag(command: &mut Command, flag: OsString) {
    const ENCODED: &str = "CARGO_ENCODED_RUSTDOCFLAGS";
    let words = |name| env::var(name).ok().map(|flags| flags.split_whitespace().collect::<Vec<_>>().join("\x1f"));
    let has_space = flag.as_encoded_bytes().iter().any(u8::is_ascii_whitespace);
    let (name, separator, known) = match env::var(ENCODED).ok().or_else(|| words("RUSTDOCFLAGS")) {
        Some(known) => (ENCODED, "\x1f", Some(known)),
        None if has_space => (ENCODED, "\x1f", words("CARGO_BUILD_RUSTDOCFLAGS")),
        None => ("CARGO_BUILD_RUSTDOCFLAGS", " ", env::var("CARGO_BUILD_RUSTDOCFLAGS").ok()),
    };
    let mut flags =
        OsString::from(known.filter(|known| !known.is_empty()).map(|known| known + separator).unwrap_or_default());
    flags.push(flag);
    command.env(name, flags);
}
