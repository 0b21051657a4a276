//! Buffering one part of a file that is too large to hold in memory.

use std::io::{self, Read, Seek, SeekFrom};

/// The bytes of a file that were last asked for, and some that follow them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Window {
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    pub(crate) fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    /// The buffered bytes from `offset` on.
    #[inline(always)]
    pub(crate) fn held(&self, offset: u64) -> &[u8] {
        let skip = usize::try_from(offset.wrapping_sub(self.start));
        skip.ok().and_then(|skip| self.bytes.get(skip..)).unwrap_or_default()
    }

    /// At least `needed` bytes from `offset`, unless the file ends first. If it has to read, it reads `wanted` bytes.
    #[inline]
    pub(crate) fn get(
        &mut self,
        file: &mut (impl Read + Seek),
        offset: u64,
        needed: usize,
        wanted: usize,
    ) -> io::Result<&[u8]> {
        if self.held(offset).len() < needed {
            let length = needed.max(wanted);
            self.start = offset;
            self.bytes.clear();
            self.bytes.shrink_to(2 * length);
            self.bytes.reserve_exact(length);
            file.seek(SeekFrom::Start(offset))?;
            file.take(length as u64).read_to_end(&mut self.bytes)?;
        }
        Ok(self.held(offset))
    }
}
