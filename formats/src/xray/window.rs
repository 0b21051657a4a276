//! Looking at a part of a file that is too large to hold.

use std::io::{self, Read, Seek, SeekFrom};

/// The bytes of a file that were last asked for, and some that follow them.
#[derive(Debug, Default)]
pub(super) struct Window {
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    /// What is held from `offset` on.
    #[inline(always)]
    pub(super) fn held(&self, offset: u64) -> &[u8] {
        let skip = usize::try_from(offset.wrapping_sub(self.start));
        skip.ok().and_then(|skip| self.bytes.get(skip..)).unwrap_or_default()
    }

    /// At least `needed` bytes from `offset`, or all that the file has. If it has to read, it takes `wanted`.
    #[inline]
    pub(super) fn get(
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
            self.bytes.reserve(length);
            file.seek(SeekFrom::Start(offset))?;
            file.take(length as u64).read_to_end(&mut self.bytes)?;
        }
        Ok(self.held(offset))
    }
}
