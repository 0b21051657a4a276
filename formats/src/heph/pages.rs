//! Cached random access to a file, for reads that are mostly near earlier ones.

use std::io::{self, Read, Seek, SeekFrom};

use super::packet::{self, PREFIX};
use crate::window::Window;

/// A packet that claims a larger size is treated as damage.
pub(super) const MAX_PACKET: usize = 1 << 20;
const PAGE: u64 = 16 << 10;
const PAGES: u64 = 128;
/// Extra bytes read after each page, so that a packet that starts in the page seldom needs a second read.
const OVERLAP: usize = 1 << 10;

/// A file behind a small cache.
#[derive(Debug)]
pub(super) struct Pages<R> {
    file: R,
    length: u64,
    pages: Vec<Window>,
    /// A packet too large for a page.
    large: Window,
}

impl<R: Read + Seek> Pages<R> {
    pub(super) fn new(mut file: R) -> io::Result<Pages<R>> {
        let length = file.seek(SeekFrom::End(0))?;
        Ok(Pages { file, length, pages: vec![Window::default(); PAGES as usize], large: Window::default() })
    }

    pub(super) fn length(&self) -> u64 {
        self.length
    }

    /// `count` bytes from `offset`, or as many as the file has.
    pub(super) fn get(&mut self, offset: u64, count: usize) -> io::Result<&[u8]> {
        let count = self.length.saturating_sub(offset).min(count as u64) as usize;
        let (window, skip, wanted) = match ((offset % PAGE) as usize, PAGE as usize + OVERLAP) {
            (within, size) if within + count > size => (&mut self.large, 0, count),
            (within, size) => (&mut self.pages[(offset / PAGE % PAGES) as usize], within, size),
        };
        let bytes = window.get(&mut self.file, offset - skip as u64, skip + count, wanted)?;
        Ok(bytes.get(skip..bytes.len().min(skip + count)).unwrap_or_default())
    }

    /// The packet at `offset`, which the first pass found to be valid.
    pub(super) fn packet(&mut self, offset: u64) -> io::Result<&[u8]> {
        let size = packet::size(self.get(offset, PREFIX)?).filter(|size| (PREFIX..=MAX_PACKET).contains(size));
        let bytes = self.get(offset, size.unwrap_or(0))?;
        if Some(bytes.len()) == size { Ok(bytes) } else { Err(io::Error::other("the file changed while it was read")) }
    }
}
