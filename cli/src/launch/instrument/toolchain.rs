//! Two jobs that are done once for each compiler: checking that it can instrument, and building empty hooks.

use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::hook_set::HookSet;

/// The source of every symbol that instrumented code can call. The file is a link to the library's own.
const HOOKS_SOURCE: &str = include_str!("hooks_abi.rs.txt");
/// Compiled together with [`HOOKS_SOURCE`], this gives hooks that perform the program's operations and record nothing.
const EMPTY_SINK: &str = "#![no_std]
mod sink {
    pub fn instrumented() {}
    pub extern \"C\" fn enter(_: usize) {}
    pub fn exit() {}
    pub fn plain(_: bool, _: usize, _: u32, _: bool) {}
    pub fn atomic(_: bool, _: usize, _: u32) {}
    pub fn range(_: bool, _: usize, _: usize) {}
}";
const TEST_SOURCE: &str = "#![no_std]
#[unsafe(no_mangle)]
pub fn probe(place: &mut u64, call: fn()) { *place = 1; call() }";

/// The compiler that Cargo chose, and the folder that caches the results of both jobs.
pub struct Toolchain {
    pub rustc: OsString,
    pub folder: PathBuf,
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The flag that links the empty hooks. They are an archive at the end of the command line, so the linker prefers real
/// ones.
pub fn fallback_flag(folder: &Path, target: Option<&str>) -> OsString {
    let mut flag = OsString::from("-Clink-arg=");
    flag.push(fallback_path(folder, target));
    flag
}

fn fallback_path(folder: &Path, target: Option<&str>) -> PathBuf {
    folder.join(format!("hooks-{:016x}.a", digest((HOOKS_SOURCE, EMPTY_SINK, target))))
}

impl Toolchain {
    /// Builds the empty hooks for `target` if they are missing.
    pub fn fallback_flag(&self, target: Option<&str>) -> Result<OsString> {
        let path = fallback_path(&self.folder, target);
        if !path.exists() {
            let flags = ["-Copt-level=2", "-Ccodegen-units=1", "-Cpanic=abort", "-Cembed-bitcode=no"];
            let flags = flags.into_iter().chain(target.into_iter().flat_map(|target| ["--target", target]));
            let source = format!("{EMPTY_SINK}\nmod abi {{\n{HOOKS_SOURCE}}}\n");
            self.compile(&source, flags, |built| Ok(fs::rename(built, &path)?))
                .context("cannot build the hooks; --instrument needs Rust 1.90 or later, for x86-64 or AArch64")?;
        }
        Ok(fallback_flag(&self.folder, target))
    }

    /// Checks that the compiler adds the hooks. The flags belong to LLVM and are not stable, so any release may refuse
    /// or ignore them.
    pub fn check(&self, wanted: HookSet) -> Result<()> {
        let version = Command::new(&self.rustc).arg("-vV").output().context("cannot run the compiler")?.stdout;
        let passed = self.folder.join(format!("checked-{:016x}", digest((&version, wanted))));
        if passed.exists() {
            return Ok(());
        }
        let has_hooks = |built: &Path| {
            let code = fs::read_to_string(built)?;
            for (_, hook) in [(wanted.calls, "func_entry"), (wanted.memory, "write8")].iter().filter(|it| it.0) {
                ensure!(code.contains(&format!("call void @__tsan_{hook}(")), "it added no call of __tsan_{hook}");
            }
            Ok(())
        };
        let version = String::from_utf8_lossy(&version);
        self.compile(TEST_SOURCE, wanted.flags().chain(["--emit=llvm-ir"]), has_hooks).with_context(|| {
            format!(
                "{} cannot run LLVM's ThreadSanitizer pass, which --instrument needs. Use one that can, as in `cargo \
                 +1.95.0 run`, or drop --instrument and mark the program with #[traced] and aftertrace::memory",
                version.lines().next().unwrap_or("this compiler"),
            )
        })?;
        Ok(fs::write(passed, "")?)
    }

    /// Compiles a library and calls `take` with its file. It uses a scratch folder, since Cargo may run several
    /// wrappers at once.
    fn compile<'a>(
        &self,
        source: &str,
        flags: impl Iterator<Item = &'a str>,
        take: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<()> {
        let scratch = tempfile::tempdir_in(&self.folder)?;
        let (input, built) = (scratch.path().join("aftertrace_empty_hooks.rs"), scratch.path().join("built"));
        fs::write(&input, source)?;
        let mut command = Command::new(&self.rustc);
        command.args(["--edition=2024", "--crate-type=rlib", "--cap-lints=allow"]).args(flags);
        let output = command.arg(input).arg("-o").arg(&built).output().context("cannot run the compiler")?;
        if !output.status.success() {
            bail!("it said: {}", String::from_utf8_lossy(&output.stderr).lines().next().unwrap_or("nothing"));
        }
        take(&built)
    }
}
