//! Where the files of a module are looked for. Only files of the very build that ran are used.

use std::path::{Path, PathBuf};

use aftertrace_core::files;
use aftertrace_core::trace::observations::CodeFile;

use super::elf_file::ElfFile;

const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

/// The places to look in, besides where the program ran.
#[derive(Clone, Copy, Default)]
pub struct Lookup<'a> {
    /// The files and folders of `--binary`.
    pub binaries: &'a [PathBuf],
    /// The recorded process, if it is running. Its files may have been replaced since, or be in a container.
    pub running_pid: Option<u32>,
}

impl Lookup<'_> {
    /// The binary and the debug files of `module`.
    pub(super) fn files_of(&self, module: &CodeFile) -> Vec<ElfFile> {
        let candidates = self.binaries_of(module).into_iter().chain(self.by_build_id(module));
        let mut files: Vec<_> =
            candidates.filter_map(|path| ElfFile::open(&path)).filter(|it| it.is_build_of(module)).collect();
        files.extend(files.iter().find_map(|file| self.linked_debug_file(file)));
        files
    }

    /// A file that has the module's name or place, but is of another build.
    pub(super) fn other_build(&self, module: &CodeFile) -> Option<PathBuf> {
        let is_namesake = |path: &PathBuf| path.file_name() == recorded_path(module).file_name();
        self.binaries_of(module).into_iter().filter(is_namesake).find(|path| ElfFile::open(path).is_some())
    }

    fn folders(&self) -> impl Iterator<Item = &Path> {
        self.binaries.iter().filter(|path| path.is_dir()).map(PathBuf::as_path)
    }

    fn binaries_of(&self, module: &CodeFile) -> Vec<PathBuf> {
        let recorded = recorded_path(module);
        let (name, below_root) =
            (recorded.file_name().unwrap_or_default(), recorded.strip_prefix("/").unwrap_or(recorded));
        let mut paths = self.binaries.to_vec();
        for folder in self.folders() {
            paths.extend([folder.join(name), files::beside(&folder.join(name), ".debug"), folder.join(below_root)]);
        }
        paths.push(recorded.to_owned());
        if let Some(process) = self.running_pid.map(|pid| PathBuf::from(format!("/proc/{pid}"))) {
            paths.extend([process.join("root").join(below_root), process.join("exe")]);
        }
        paths
    }

    fn by_build_id(&self, module: &CodeFile) -> Vec<PathBuf> {
        let Some((first, rest)) = module.build_id.split_first() else { return Vec::new() };
        let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
        let folders = self.folders().chain([Path::new(SYSTEM_DEBUG_FOLDER)]);
        folders.map(|folder| folder.join(format!(".build-id/{first:02x}/{rest}.debug"))).collect()
    }

    /// The file that `binary` names as having its debug information, in the places where gdb looks for it.
    fn linked_debug_file(&self, binary: &ElfFile) -> Option<ElfFile> {
        let ((name, crc), own) = (binary.debug_link.as_ref()?, binary.path.parent()?);
        let system = Path::new(SYSTEM_DEBUG_FOLDER).join(own.strip_prefix("/").unwrap_or(own));
        let folders =
            [own.to_owned(), own.join(".debug"), system].into_iter().chain(self.folders().map(Path::to_owned));
        let paths = folders.map(|folder| folder.join(name)).chain(self.binaries.iter().cloned());
        paths.filter_map(|path| ElfFile::open(&path)).find(|file| match binary.build_id.is_empty() {
            true => std::fs::read(&file.path).is_ok_and(|bytes| crc32fast::hash(&bytes) == *crc),
            false => file.build_id == binary.build_id && file.has_lines,
        })
    }
}

/// Linux adds a suffix to the path of a binary that was replaced while it ran.
fn recorded_path(module: &CodeFile) -> &Path {
    Path::new(module.path.trim_end_matches(" (deleted)"))
}
