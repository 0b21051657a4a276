//! The paths of outputs: what is there, and the names that carry a pid or a part's number.

use std::path::{Path, PathBuf};

use aftertrace_core::store::Stem;

/// `shop.xray` as `shop-PID-START.xray`.
pub(super) fn with_process(path: &Path, stem: &Stem) -> PathBuf {
    before_ending(path, &format!("-{}-{}", stem.pid, stem.start))
}

/// `path` with `text` put between its name and its ending.
pub(super) fn before_ending(path: &Path, text: &str) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(text);
    if let Some(ending) = path.extension() {
        name.extend([".".as_ref(), ending]);
    }
    path.with_file_name(name)
}

/// `path` with the pid for each `%p`, in its parts that are Unicode.
pub(super) fn with_pid(path: &Path, pid: u32) -> PathBuf {
    let pid = pid.to_string();
    path.iter()
        .map(|part| part.to_str().map_or_else(|| part.to_owned(), |text| text.replace("%p", &pid).into()))
        .collect()
}

/// Whether `path` is a named pipe or a device.
pub(super) fn is_special(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir())
}

/// Whether both paths name one file, which need not exist yet.
pub(super) fn is_same_place(one: &Path, other: &Path) -> bool {
    #[cfg(unix)]
    if let (Ok(one), Ok(other)) = (one.metadata(), other.metadata()) {
        use std::os::unix::fs::MetadataExt;
        return (one.dev(), one.ino()) == (other.dev(), other.ino());
    }
    let resolve =
        |path: &Path| Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
    one == other || resolve(one).is_some_and(|one| Some(one) == resolve(other))
}
