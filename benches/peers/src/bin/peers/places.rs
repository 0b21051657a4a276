//! Where the programs, the results and the contenders' outputs are.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub const CRATE: &str = env!("CARGO_MANIFEST_DIR");

pub struct Places {
    pub programs: PathBuf,
    pub results: PathBuf,
    /// For outputs. It is in memory, so that no figure depends on a disk.
    pub scratch: PathBuf,
}

impl Places {
    pub fn find() -> Result<Places> {
        let programs = std::env::current_exe()?.parent().context("the program is in a folder")?.to_owned();
        let results = programs.with_file_name("results");
        std::fs::create_dir_all(&results)?;
        // SAFETY: it has no preconditions.
        let user = unsafe { libc::getuid() };
        Ok(Places { programs, results, scratch: format!("/dev/shm/aftertrace-peers-{user}").into() })
    }

    /// Builds every program, and gives Cargo's messages.
    pub fn build(&self) -> Result<Vec<serde_json::Value>> {
        let mut cargo = Command::new("cargo");
        cargo.args(["build", "--quiet", "--release", "--bins", "--message-format=json-render-diagnostics"]);
        let output = cargo.current_dir(CRATE).stderr(Stdio::inherit()).output().context("cannot run cargo")?;
        ensure!(output.status.success(), "the contenders do not build");
        Ok(serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<_, _>>()?)
    }

    /// The path of a library that the programs link.
    pub fn library(&self, name: &str) -> Result<PathBuf> {
        let artifact = self.build()?.into_iter().find(|message| message["target"]["name"] == name);
        let path = artifact.as_ref().and_then(|artifact| artifact["filenames"][0].as_str());
        Ok(path.with_context(|| format!("cargo built no library `{name}`"))?.into())
    }

    /// A command for one of our programs, which no tracer's variables reach.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.env_clear().env("AFTERTRACE_DIR", self.scratch.join("dumps")).stdin(Stdio::null());
        command
    }

    /// An empty folder in the scratch space.
    pub fn fresh(&self, name: &str) -> Result<PathBuf> {
        let folder = self.scratch.join(name);
        if folder.exists() {
            std::fs::remove_dir_all(&folder)?;
        }
        std::fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    pub fn save(&self, name: &str, result: &impl Serialize) -> Result<()> {
        Ok(std::fs::write(self.results.join(format!("{name}.json")), serde_json::to_string(result)?)?)
    }

    /// An earlier result, if there is one.
    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.results.join(format!("{name}.json"));
        path.exists().then(|| read_json(&path)).transpose()
    }
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&std::fs::read(path)?).with_context(|| format!("cannot read {}", path.display()))
}
