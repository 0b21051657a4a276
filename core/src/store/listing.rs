//! Listing a folder that other programs and other files may share.

use std::fs::{self, DirEntry};
use std::path::Path;

/// The plain files in `folder` that may be `program`'s, each with its name. It makes no system call for each file, so
/// other programs' files cost little. The empty name matches every program.
pub(super) fn files_of<'a>(folder: &Path, program: &'a str) -> impl Iterator<Item = (String, DirEntry)> + use<'a> {
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(move |entry| {
        let name = entry.file_name().into_string().ok()?;
        let may_match = name.strip_prefix('.').unwrap_or(&name).starts_with(program);
        (may_match && entry.file_type().ok()?.is_file()).then_some((name, entry))
    })
}
