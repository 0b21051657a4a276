//! Names, files and lines for addresses, from the recorded process's modules.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use addr2line::Loader;
use aftertrace_core::trace::{Module, Site};
use anyhow::{Result, anyhow, ensure};

/// How much of a file is searched for its build id, which linkers put near the start.
const HEAD_BYTES: u64 = 1 << 20;

/// One module's symbols and line tables.
pub struct Symbols {
    loader: Loader,
    bias: u64,
}

impl Symbols {
    pub fn of(module: &Module) -> Result<Symbols> {
        let (mut head, id) = (Vec::new(), &module.build_id);
        File::open(&module.path)?.take(HEAD_BYTES).read_to_end(&mut head)?;
        ensure!(id.is_empty() || head.windows(id.len()).any(|bytes| bytes == id), "it has been rebuilt since it ran");
        Ok(Symbols { loader: Loader::new(&module.path).map_err(|error| anyhow!("{error}"))?, bias: module.bias })
    }

    /// Names `site` after the function around its address, and says whether there is one. A file under `root` is given
    /// from there, as `file!()` gives it.
    pub fn name(&self, site: &mut Site, root: &Path) -> bool {
        let Some(symbol) = self.loader.find_symbol_info(site.number.wrapping_sub(self.bias)) else { return false };
        site.name = addr2line::demangle_auto(Cow::Borrowed(symbol.name()), None).into_owned();
        site.target = site.name.trim_start_matches('<').split("::").next().unwrap_or_default().to_owned();
        // A function's first instruction is on the line of its signature. Of the frames at that address, the last is
        // the function itself and the others are inlined into it.
        let Ok(mut frames) = self.loader.find_frames(symbol.address()) else { return true };
        if let Some(place) = std::iter::from_fn(|| frames.next().ok()?).last().and_then(|frame| frame.location) {
            let file = Path::new(place.file.unwrap_or_default());
            site.file = file.strip_prefix(root).unwrap_or(file).to_string_lossy().into_owned();
            site.line = place.line.unwrap_or(0);
        }
        true
    }
}
