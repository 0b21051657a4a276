//! Where live files and dumps are when nobody says.

use std::path::{Path, PathBuf};
use std::{env, io};

use crate::files;
use crate::sys::{filesystem, user};
use crate::units::setting_text;

/// The variable that names the folder of live files.
pub const LIVE_VARIABLE: &str = "AFTERTRACE_LIVE_DIR";
/// The variable that names the folder of dumps.
pub const DUMPS_VARIABLE: &str = "AFTERTRACE_DIR";

/// The folders that a program would use if it were started in this environment.
#[derive(Clone, Debug)]
pub struct Places {
    /// That of live files, unless the default one is missing or not to be trusted.
    pub live: Option<PathBuf>,
    /// That of dumps.
    pub dumps: PathBuf,
    /// The other default folders, which hold the dumps of programs that could not write the same ones as this process.
    pub other_dumps: Vec<PathBuf>,
}

impl Places {
    /// Reads the environment.
    ///
    /// # Errors
    /// When there is no safe place for dumps.
    pub fn from_environment() -> io::Result<Places> {
        let given = |name| env::var_os(name).and_then(setting_text).map(PathBuf::from);
        let if_private = |folder: PathBuf| check_private(&folder).is_ok().then_some(folder);
        let live = given(LIVE_VARIABLE).map(|it| expand_home(&it)).or_else(|| if_private(default_live_folder()));
        let named = given(DUMPS_VARIABLE);
        let dumps = dump_folder(named.as_deref())?;
        let defaults = state_folders().into_iter().chain(if_private(temporary_folder()));
        let other_dumps = defaults.filter(|it| named.is_none() && *it != dumps).collect();
        Ok(Places { live, dumps, other_dumps })
    }
}

/// `path` with the home folder for a leading `~`, which only a shell would otherwise replace.
pub fn expand_home(path: &Path) -> PathBuf {
    let in_home = |rest| env::home_dir().filter(|_| !user::is_privileged()).map(|home| home.join(rest));
    path.strip_prefix("~").ok().and_then(in_home).unwrap_or_else(|| path.to_owned())
}

/// The folder of live files when no setting names one.
pub fn default_live_folder() -> PathBuf {
    format!("/dev/shm/aftertrace-{}", user::id()).into()
}

/// Creates the folder of live files, and gives it as a path that a change of the working folder does not move.
pub fn create_live_folder(given: Option<&Path>) -> io::Result<PathBuf> {
    let Some(given) = given else { return make_private(default_live_folder()) };
    let folder = std::path::absolute(expand_home(given))?;
    files::create_folder(&folder).map(|()| folder)
}

/// The folder of dumps, as a path that a change of the working folder does not move. It need not exist yet. With none
/// given, it is the first default folder that can be written.
pub fn dump_folder(given: Option<&Path>) -> io::Result<PathBuf> {
    if let Some(folder) = given {
        return std::path::absolute(expand_home(folder));
    }
    let preferred = state_folders();
    if let Some(folder) = preferred.iter().find(|folder| filesystem::can_create_in(folder)) {
        return Ok(folder.clone());
    }
    let last = temporary_folder();
    let refusal = |error| io::Error::other(format!("{}: {error}", last.display()));
    // A folder that cannot be written can still be read, and a dump that fails there names it.
    make_private(last.clone()).or_else(|error| preferred.into_iter().next().ok_or_else(|| refusal(error)))
}

/// The user's own default folders of dumps, in order of preference.
fn state_folders() -> Vec<PathBuf> {
    let in_home = folder_in("HOME").map(|home| home.join(".local/state"));
    let states = [folder_in("XDG_STATE_HOME"), folder_in("LOCALAPPDATA").filter(|_| cfg!(windows)), in_home];
    let mut folders: Vec<_> = states.into_iter().flatten().map(|state| state.join("aftertrace")).collect();
    folders.dedup();
    folders
}

/// The last of the default folders of dumps.
fn temporary_folder() -> PathBuf {
    let shared = if cfg!(unix) { folder_in("TMPDIR").unwrap_or("/tmp".into()) } else { env::temp_dir() };
    shared.join(format!("aftertrace-{}", user::id()))
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from).filter(|it| it.is_absolute() && !user::is_privileged())
}

/// Creates a folder in a place where anyone can write, and refuses what may have been planted there.
fn make_private(folder: PathBuf) -> io::Result<PathBuf> {
    let builder = &mut std::fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
    match builder.create(&folder) {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => check_private(&folder).map(|()| folder),
    }
}

fn check_private(folder: &Path) -> io::Result<()> {
    let found = folder.symlink_metadata()?;
    #[cfg(unix)]
    let is_ours = {
        use std::os::unix::fs::MetadataExt;
        found.uid() == user::id() && found.mode() & 0o077 == 0
    };
    #[cfg(not(unix))]
    let is_ours = true;
    let refusal = || io::Error::new(io::ErrorKind::PermissionDenied, "it is a link, or not this user's private folder");
    (found.is_dir() && is_ours).then_some(()).ok_or_else(refusal)
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{PermissionsExt, chown, symlink};

    use super::*;

    #[test]
    fn a_planted_folder_or_link_is_refused() {
        let shared = tempfile::tempdir().unwrap();
        let [own, link, open] = ["own", "link", "open"].map(|name| shared.path().join(name));
        let refused = |path: &Path| make_private(path.into()).unwrap_err().kind() == io::ErrorKind::PermissionDenied;
        assert_eq!([(); 2].map(|()| make_private(own.clone()).unwrap()), [own.clone(), own.clone()]);
        symlink(&own, &link).unwrap();
        std::fs::create_dir(&open).unwrap();
        std::fs::set_permissions(&open, PermissionsExt::from_mode(0o777)).unwrap();
        assert!(refused(&link) && refused(&open));
        // Only root can give a folder away.
        if chown(&own, Some(user::id() + 1), None).is_ok() {
            assert!(refused(&own));
        }
    }
}
