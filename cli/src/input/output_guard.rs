//! Keeping a command from writing over the trace that it reads.

use std::path::Path;

use crate::failure::Failure;
use crate::input::source::TraceSource;
use crate::print::path_text;

/// Fails if writing `destination` would change `source`, under whatever name or link either goes by.
pub fn check_not_source(source: &TraceSource<'_>, destination: &Path, is_folder: bool) -> Result<(), Failure> {
    let clashes = |file: &Path| {
        let among_streams = file.join("metadata").is_file() && is_inside(destination, file);
        same_file::is_same_file(file, destination).unwrap_or(false)
            || among_streams
            || is_folder && is_inside(file, destination)
            || file.is_dir() && destination.exists() && is_inside(destination, file)
    };
    // Opening a pipe to compare it could block, and it cannot be the source.
    let is_special = destination.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir());
    match source.files.iter().find(|file| !is_special && clashes(file)) {
        Some(file) => Err(Failure::Usage(format!(
            "writing {} would damage the source, {}; choose another output",
            path_text(destination),
            path_text(file)
        ))),
        None => Ok(()),
    }
}

/// Whether `path`, which need not exist yet, lies inside `folder`.
fn is_inside(path: &Path, folder: &Path) -> bool {
    let path = std::path::absolute(path).unwrap_or_default();
    let existing = path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
    existing.zip(folder.canonicalize().ok()).is_some_and(|(path, folder)| path.starts_with(folder))
}
