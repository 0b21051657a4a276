//! Making files and folders that only their owner can read, since traces hold a program's data.

use std::fs::{DirBuilder, File, OpenOptions};
use std::io;
use std::path::Path;

/// Options for writing, under which a new file gets mode 0600.
pub fn private() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Creates or empties a file.
pub fn create(path: &Path) -> io::Result<File> {
    private().create(true).truncate(true).open(path)
}

/// Creates a folder and those above it, with mode 0700.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    builder.recursive(true);
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.create(path)
}

/// Gives `path` new contents in one step: a reader, or a kill, sees the old file or the new one.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    // The dot hides the unfinished file from tools that read every file in a folder.
    let mut name = std::ffi::OsString::from(".");
    name.push(path.file_name().unwrap_or_default());
    let unfinished = beside(&path.with_file_name(name), ".part");
    let written = create(&unfinished).and_then(|mut file| io::Write::write_all(&mut file, contents));
    written.and_then(|()| std::fs::rename(&unfinished, path)).inspect_err(|_| drop(std::fs::remove_file(&unfinished)))
}

/// The path of a companion file: `path` with `suffix` added to its name.
pub fn beside(path: &Path, suffix: &str) -> std::path::PathBuf {
    let mut companion = path.as_os_str().to_owned();
    companion.push(suffix);
    companion.into()
}
