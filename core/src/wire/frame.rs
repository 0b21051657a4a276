//! The bytes of a native file: a header, then frames.
//!
//! ```text
//! header  magic (8 bytes) | u16 version | u16 flags | u32 CRC-32 of those 12 bytes
//! frame   marker (4 bytes) | u32 CRC-32 of the rest | u16 kind | u16 plain words | u32 length | payload
//! ```
//!
//! A payload is a sequence of words. If "plain words" is all ones, no word is packed. Otherwise that many words are
//! plain, and the rest are packed: see [`planes`](super::planes) and [`predicted`](super::predicted).

pub const MAGIC: [u8; 8] = *b"AFTRTRCE";
/// The version that is written. Every earlier one is read too.
pub const VERSION: u16 = 2;
pub const MARKER: [u8; 4] = *b"\xa7FRM";
/// The size of the file's header, and of each frame's.
pub const HEADER_BYTES: usize = 16;
/// The most bytes of a payload, packed or not.
pub const MAX_BYTES: usize = 1 << 20;

/// The flag of a file that was written in one go, so that it must have an `END` frame.
pub const WHOLE: u16 = 1;

/// What a frame holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameKind(pub u16);

impl FrameKind {
    /// The status block, then the entry of each running thread.
    pub const STATUS: FrameKind = FrameKind(1);
    /// Entries of the site table.
    pub const SITES: FrameKind = FrameKind(2);
    /// A chunk, or the part of one that has not been written yet, under a chunk's header.
    pub const PIECE: FrameKind = FrameKind(3);
    /// A sync point.
    pub const SYNC: FrameKind = FrameKind(4);
    /// One time in ticks. Every earlier record has been written or is lost.
    pub const WATERMARK: FrameKind = FrameKind(5);
    /// Entries of the open table, without their version words.
    pub const OPEN: FrameKind = FrameKind(6);
    /// One time in ticks. Every span that was open before then, and still is, is in an `OPEN` frame or on a stack.
    pub const OPEN_COMPLETE: FrameKind = FrameKind(7);
    /// An ending block.
    pub const ENDING: FrameKind = FrameKind(8);
    /// No payload. It marks the file as complete.
    pub const END: FrameKind = FrameKind(9);
    /// Entries of the long history, without their version words.
    pub const HISTORY: FrameKind = FrameKind(10);
    /// Entries of the tables of observations.
    pub const OBSERVED: FrameKind = FrameKind(11);
}

pub fn file_header(flags: u16) -> [u8; HEADER_BYTES] {
    let mut header = [0; HEADER_BYTES];
    header[..8].copy_from_slice(&MAGIC);
    header[8..10].copy_from_slice(&VERSION.to_le_bytes());
    header[10..12].copy_from_slice(&flags.to_le_bytes());
    let crc = crc32fast::hash(&header[..12]);
    header[12..].copy_from_slice(&crc.to_le_bytes());
    header
}

/// The version and flags in a file's header, if it is intact.
pub fn parse_file_header(header: &[u8; HEADER_BYTES]) -> Option<(u16, u16)> {
    let intact = header[..8] == MAGIC && header[12..] == crc32fast::hash(&header[..12]).to_le_bytes();
    intact.then(|| (u16::from_le_bytes([header[8], header[9]]), u16::from_le_bytes([header[10], header[11]])))
}

/// What comes before a payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameHeader {
    pub kind: FrameKind,
    /// How many words come before the packed ones, or `None` if nothing is packed.
    pub plain_words: Option<u16>,
    pub length: usize,
}

impl FrameHeader {
    /// The header's bytes, with the checksum of `payload`. It takes no lock and does not allocate.
    pub fn encode(self, payload: &[u8]) -> [u8; HEADER_BYTES] {
        let mut header = [0; HEADER_BYTES];
        header[..4].copy_from_slice(&MARKER);
        header[8..10].copy_from_slice(&self.kind.0.to_le_bytes());
        header[10..12].copy_from_slice(&self.plain_words.unwrap_or(u16::MAX).to_le_bytes());
        header[12..].copy_from_slice(&(self.length as u32).to_le_bytes());
        let mut crc = crc32fast::Hasher::new();
        crc.update(&header[8..]);
        crc.update(payload);
        header[4..8].copy_from_slice(&crc.finalize().to_le_bytes());
        header
    }

    /// Parses a header that has the marker and a possible length. The caller must still verify the checksum.
    pub fn parse(header: &[u8; HEADER_BYTES]) -> Option<FrameHeader> {
        let length = u32::from_le_bytes([header[12], header[13], header[14], header[15]]) as usize;
        (header[..4] == MARKER && length <= MAX_BYTES).then(|| FrameHeader {
            kind: FrameKind(u16::from_le_bytes([header[8], header[9]])),
            plain_words: Some(u16::from_le_bytes([header[10], header[11]])).filter(|&words| words != u16::MAX),
            length,
        })
    }
}
