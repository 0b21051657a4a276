//! Setting a command's environment, so that any Cargo build that it starts adds the hooks.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::hook_set::{HookKind, HookSet};
use super::wrapped_tool::{RUSTC, RUSTDOC, RUSTDOC_WRAPPER};
use crate::failure::Failure;
use crate::print::path_text;

/// Makes `command` build with instrumentation, in a target folder of its own, and gives the workspace's folder.
pub fn instrument(command: &mut Command, what: &[HookKind]) -> Result<PathBuf> {
    let supported = cfg!(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")));
    ensure!(supported, Failure::Usage("--instrument works on Linux, on x86-64 and AArch64".into()));
    let wanted = HookSet { calls: what.contains(&HookKind::Calls), memory: what.contains(&HookKind::Memory) };
    let (root, target) = workspace(command)?;
    let folder = target.join("aftertrace").join(wanted.name());
    for (tool, name) in [(RUSTC, wanted.wrapper_name()), (RUSTDOC, RUSTDOC_WRAPPER.to_owned())] {
        let wrapper = folder.join(name);
        link_wrapper(&folder, &wrapper).with_context(|| format!("cannot create {}", path_text(&wrapper)))?;
        // Inside another `run --instrument` the variable names our own wrapper, and the user's has been handed on.
        if let Some(inner) = env::var_os(tool.variable).filter(|inner| !is_wrapper(Path::new(inner))) {
            command.env(tool.inner_variable, inner);
        }
        command.env(tool.variable, wrapper);
    }
    command.env("CARGO_TARGET_DIR", &folder);
    // sccache takes an unknown program for a wrapper of the compiler only if this is set, and Cargo does not set it
    // when it asks for the compiler's version. Cargo replaces the value with its own path wherever it matters.
    if env::var_os("CARGO").is_none() {
        command.env("CARGO", "cargo");
    }
    Ok(root)
}

fn is_wrapper(path: &Path) -> bool {
    let name = path.file_name().and_then(OsStr::to_str);
    name.is_some_and(|name| name == RUSTDOC_WRAPPER || HookSet::of_wrapper(name).is_some())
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
