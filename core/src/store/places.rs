//! Where live files and dumps are when nobody says.

use std::path::{Path, PathBuf};
use std::{env, io};

use crate::sys::user;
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
}

impl Places {
    /// Reads the environment.
    ///
    /// # Errors
    /// When there is no safe place for dumps.
    pub fn from_environment() -> io::Result<Places> {
        let given = |name| env::var_os(name).and_then(setting_text).map(PathBuf::from);
        let live = given(LIVE_VARIABLE).or_else(|| Some(default_live_folder()).filter(|it| check_private(it).is_ok()));
        Ok(Places { live, dumps: dump_folder(given(DUMPS_VARIABLE).as_deref())? })
    }
}

/// The folder of live files when no setting names one.
pub fn default_live_folder() -> PathBuf {
    format!("/dev/shm/aftertrace-{}", user::id()).into()
}

/// The folder of dumps, as a path that a change of the working folder does not move. It need not exist yet.
pub fn dump_folder(given: Option<&Path>) -> io::Result<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute() && !user::is_privileged());
    let state = variable("XDG_STATE_HOME")
        .or_else(|| variable("LOCALAPPDATA").filter(|_| cfg!(windows)))
        .or_else(|| variable("HOME").map(|home| home.join(".local/state")));
    match (given, state) {
        (Some(folder), _) => std::path::absolute(folder),
        (None, Some(state)) => Ok(state.join("aftertrace")),
        (None, None) => {
            let shared = if cfg!(unix) { variable("TMPDIR").unwrap_or("/tmp".into()) } else { env::temp_dir() };
            let folder = shared.join(format!("aftertrace-{}", user::id()));
            make_private(folder.clone()).map_err(|error| io::Error::other(format!("{}: {error}", folder.display())))
        }
    }
}

/// Creates a folder in a place where anyone can write, and refuses what may have been planted there.
pub fn make_private(folder: PathBuf) -> io::Result<PathBuf> {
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
