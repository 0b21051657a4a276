//! Numbering the modules that stacks pass through, in the live file.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use aftertrace_core::ring::Live;
use aftertrace_core::sys::memory::commit_pages;
use aftertrace_core::wire::observed::{self, Gap, KEY, Topic};
use aftertrace_core::wire::text;

use super::loaded::{Loaded, Name};
use super::memory::Memory;

const BUILD_ID_BYTES: usize = 64;
/// What an entry has room for, after the longest build id.
const PATH_BYTES: usize = 400;

pub(super) struct ModuleTable {
    live: Live<'static>,
    executable: PathBuf,
    /// The working folder at the start. The loader keeps the relative paths that it was given.
    folder: PathBuf,
}

impl ModuleTable {
    pub(super) fn new(live: Live<'static>) -> ModuleTable {
        let folder = std::env::current_dir().unwrap_or_default();
        let executable = std::env::current_exe().ok().or_else(|| Some(folder.join(std::env::args_os().next()?)));
        ModuleTable { live, executable: executable.unwrap_or_default(), folder }
    }

    /// The number of `module`, from 1, or 0 if the table is full.
    pub(super) fn number(&self, memory: &Memory<'_>, module: &Loaded) -> u16 {
        let (mut build_id, mut path) = ([0; BUILD_ID_BYTES], [0; PATH_BYTES]);
        let build_id = module.build_id(memory, &mut build_id).unwrap_or_default();
        let (path, crc) = (self.path(memory, module.name, &mut path), module.headers_crc(memory));
        let key = observed::key(observed::key(crc.into(), build_id), path);
        let Some(claim) = self.live.observed(Topic::Modules).claim(key, 0, commit_pages) else {
            self.live.note_gap(Gap::ModulesFull);
            return 0;
        };
        let number = claim.index as u16 + 1;
        if claim.is_new {
            let with_length = |bytes| std::iter::once(<[u8]>::len(bytes) as u64).chain(text::padded(bytes));
            let words = [number.into(), crc.into()].into_iter().chain(with_length(build_id)).chain(with_length(path));
            claim.entry.publish(KEY + 1, words);
        }
        number
    }

    fn path<'b>(&self, memory: &Memory<'_>, name: Name, into: &'b mut [u8]) -> &'b [u8] {
        let mut fill =
            |bytes: &mut dyn Iterator<Item = u8>| into.iter_mut().zip(bytes).map(|(to, byte)| *to = byte).count();
        let length = match name {
            Name::Executable => fill(&mut self.executable.as_os_str().as_bytes().iter().copied()),
            Name::Vdso => fill(&mut "[vdso]".bytes()),
            Name::At(address) => {
                let is_relative = memory.array(address) != Some(*b"/");
                let folder = self.folder.as_os_str().as_bytes().iter().chain(b"/").copied().filter(|_| is_relative);
                let name = (address..u64::MAX).map_while(|at| memory.array(at)).map(|[byte]| byte);
                fill(&mut folder.chain(name.take_while(|&byte| byte != 0)))
            }
        };
        &into[..length]
    }
}
