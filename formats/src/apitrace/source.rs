//! The bytes inside a file's snappy or gzip container, a bounded piece at a time.

use std::io::{self, ErrorKind, Read};

use flate2::read::MultiGzDecoder;

use super::codes::{CHUNK_BYTES, GZIP_MAGIC, SNAPPY_MAGIC, VERSION};

/// Leaves room for other writers' chunks to be larger than apitrace's.
const MAX_CHUNK: usize = 16 * CHUNK_BYTES;
/// No string, blob or array is longer.
const MAX_LENGTH: u64 = 1 << 30;
const GZIP_PIECE: usize = 1 << 15;
/// After its first bytes, a gzip stream may expand by at most half of the highest ratio that deflate can reach.
const FREE_INFLATION: u64 = 64 << 20;
const MAX_INFLATION: u64 = 500;

/// Why reading was interrupted.
#[derive(Debug)]
pub(super) enum ReadError {
    /// Damage of the kind that truncation or a changed byte causes.
    Damaged(String),
    /// The file asks for more memory or time than any trace needs.
    Excessive(String),
    Io(io::Error),
}

pub(super) type ReadResult<T> = Result<T, ReadError>;

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> ReadError {
        ReadError::Io(error)
    }
}

/// Whether a file that starts with `head` is apitrace's.
pub(crate) fn recognises(head: &[u8]) -> bool {
    match head.split_first_chunk() {
        Some((&SNAPPY_MAGIC, rest)) => rest.split_first_chunk().is_some_and(|(&length, block)| {
            (1..=MAX_CHUNK).contains(&(u32::from_le_bytes(length) as usize))
                && snap::raw::decompress_len(block).is_ok_and(|inflated| inflated <= MAX_CHUNK)
        }),
        Some((&GZIP_MAGIC, _)) => {
            // A short head may end before the first inflated byte.
            let mut version = [0];
            let inflated = MultiGzDecoder::new(head).read_exact(&mut version);
            inflated
                .map_or_else(|error| error.kind() == ErrorKind::UnexpectedEof, |()| u64::from(version[0]) <= VERSION)
        }
        _ => false,
    }
}

#[derive(Debug)]
struct Counted<R> {
    stream: R,
    count: u64,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer).inspect(|&count| self.count += count as u64)
    }
}

#[derive(Debug)]
enum Container<R> {
    Snappy { stream: Counted<R>, block: Vec<u8> },
    Gzip { stream: Box<MultiGzDecoder<io::Chain<&'static [u8], Counted<R>>>>, inflated: u64 },
    Ended,
}

#[derive(Debug)]
pub(super) struct Decompressor<R> {
    container: Container<R>,
    piece: Vec<u8>,
    at: usize,
    /// Where in the file the piece comes from.
    pub(super) offset: u64,
    /// The damage to report once the current piece has been read.
    problem: Option<String>,
}

impl<R: Read> Decompressor<R> {
    pub(super) fn new(stream: R) -> ReadResult<Decompressor<R>> {
        let (mut stream, mut magic) = (Counted { stream, count: 0 }, Vec::new());
        stream.by_ref().take(2).read_to_end(&mut magic)?;
        let container = if magic == SNAPPY_MAGIC {
            Container::Snappy { stream, block: Vec::new() }
        } else if magic == GZIP_MAGIC {
            let magic: &'static [u8] = &GZIP_MAGIC;
            Container::Gzip { stream: Box::new(MultiGzDecoder::new(magic.chain(stream))), inflated: 0 }
        } else {
            let problem = "it is compressed with neither snappy nor gzip; `apitrace repack` converts Brotli and zstd";
            return Err(ReadError::Damaged(problem.into()));
        };
        Ok(Decompressor { container, piece: Vec::new(), at: 0, offset: 0, problem: None })
    }

    /// Whether another byte follows. After damage to the container, the next call goes on beyond it.
    #[inline]
    pub(super) fn has_more(&mut self) -> ReadResult<bool> {
        while self.at == self.piece.len() {
            if let Some(problem) = self.problem.take() {
                return Err(ReadError::Damaged(problem));
            }
            if matches!(self.container, Container::Ended) {
                return Ok(false);
            }
            self.refill()?;
        }
        Ok(true)
    }

    fn refill(&mut self) -> ReadResult<()> {
        self.piece.clear();
        self.at = 0;
        let more = match &mut self.container {
            Container::Snappy { stream, block } => {
                let offset = stream.count;
                let (more, problem) = read_chunk(stream, block, &mut self.piece)?;
                (self.offset, self.problem) = (offset, problem);
                more
            }
            Container::Gzip { stream, inflated } => {
                let read = stream.by_ref().take(GZIP_PIECE as u64).read_to_end(&mut self.piece);
                self.offset = stream.get_ref().get_ref().1.count;
                *inflated += self.piece.len() as u64;
                if *inflated > FREE_INFLATION.max(self.offset.saturating_mul(MAX_INFLATION)) {
                    let problem = format!("the gzip stream inflates more than {MAX_INFLATION} times");
                    return Err(ReadError::Excessive(problem));
                }
                self.problem = match read {
                    Ok(_) => None,
                    Err(error) if error.raw_os_error().is_some() => return Err(error.into()),
                    Err(error) if error.kind() == ErrorKind::UnexpectedEof => Some("the gzip stream is cut".into()),
                    Err(error) => Some(format!("the gzip stream is damaged: {error}")),
                };
                self.problem.is_none() && !self.piece.is_empty()
            }
            Container::Ended => false,
        };
        if !more {
            self.container = Container::Ended;
        }
        Ok(())
    }

    /// The unread bytes of the current piece. There is at least one.
    #[inline]
    fn available(&mut self) -> ReadResult<&[u8]> {
        if self.has_more()? { Ok(&self.piece[self.at..]) } else { Err(ReadError::Damaged("the file is cut".into())) }
    }

    #[inline]
    pub(super) fn byte(&mut self) -> ReadResult<u8> {
        let byte = self.available()?[0];
        self.at += 1;
        Ok(byte)
    }

    pub(super) fn array<const N: usize>(&mut self) -> ReadResult<[u8; N]> {
        let mut bytes = [0; N];
        for byte in &mut bytes {
            *byte = self.byte()?;
        }
        Ok(bytes)
    }

    #[inline]
    pub(super) fn uint(&mut self) -> ReadResult<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(number);
            }
        }
        Err(ReadError::Damaged("a number has more than 64 bits".into()))
    }

    pub(super) fn length(&mut self) -> ReadResult<usize> {
        self.length_up_to(MAX_LENGTH as usize)
    }

    pub(super) fn length_up_to(&mut self, limit: usize) -> ReadResult<usize> {
        match self.uint()? {
            length if length <= limit as u64 => Ok(length as usize),
            length => Err(ReadError::Damaged(format!("a length of {length} is over the limit of {limit}"))),
        }
    }

    /// Reads past `length` bytes, and puts the first `keep` of them in `kept`.
    pub(super) fn bytes(&mut self, mut length: usize, keep: usize, kept: &mut Vec<u8>) -> ReadResult<()> {
        kept.clear();
        while length > 0 {
            let available = self.available()?;
            let passed = available.len().min(length);
            kept.extend_from_slice(&available[..passed.min(keep - kept.len())]);
            self.at += passed;
            length -= passed;
        }
        Ok(())
    }

    /// Moves past the next `marker`, whose first byte must not recur in it, and says whether there was one.
    pub(super) fn find(&mut self, marker: &[u8]) -> ReadResult<bool> {
        let mut matched = 0;
        while matched < marker.len() && self.has_more()? {
            let byte = self.byte()?;
            matched = if byte == marker[matched] { matched + 1 } else { usize::from(byte == marker[0]) };
        }
        Ok(matched == marker.len())
    }
}

/// Decompresses as much as possible of the next chunk. Returns whether another may follow, and this one's damage.
fn read_chunk(stream: &mut impl Read, block: &mut Vec<u8>, piece: &mut Vec<u8>) -> io::Result<(bool, Option<String>)> {
    const CUT: &str = "the file is cut within a chunk";
    block.clear();
    stream.by_ref().take(4).read_to_end(block)?;
    let Ok(length) = block[..].try_into().map(u32::from_le_bytes) else {
        return Ok((false, (!block.is_empty()).then(|| CUT.into())));
    };
    if length as usize > MAX_CHUNK {
        return Ok((false, Some(format!("a chunk of {length} bytes is over the limit of {MAX_CHUNK}"))));
    }
    block.clear();
    let whole = stream.by_ref().take(length.into()).read_to_end(block)? == length as usize;
    let problem = match snap::raw::decompress_len(block) {
        Ok(inflated) if inflated > MAX_CHUNK => {
            Some(format!("a chunk inflates to {inflated} bytes, over the limit of {MAX_CHUNK}"))
        }
        Ok(inflated) => {
            // Three bytes of snappy expand to at most 64, so a false length cannot cause a large allocation.
            piece.resize(inflated.min(block.len() * 22), 0);
            let damage = snap::raw::Decoder::new().decompress(block, piece).err();
            if damage.is_some() {
                piece.clear();
                salvage(block, inflated, piece);
            }
            damage.map(|_| "a chunk is not valid snappy".into())
        }
        Err(_) => Some("a chunk does not start with its inflated length".into()),
    };
    Ok((whole, if whole { problem } else { Some(CUT.into()) }))
}

/// Decompresses the valid start of a damaged snappy block. The library's decoder returns nothing for such a block.
fn salvage(block: &[u8], limit: usize, out: &mut Vec<u8>) -> Option<()> {
    fn number(rest: &mut &[u8], bytes: usize) -> Option<usize> {
        Some(rest.split_off(..bytes)?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }
    let mut rest = &block[block.iter().position(|&byte| byte < 0x80)? + 1..];
    while out.len() < limit {
        let tag = number(&mut rest, 1)?;
        let (length, distance) = match (tag & 3, tag >> 2) {
            (0, size) => {
                let length = if size < 60 { size } else { number(&mut rest, size - 59)? }.saturating_add(1);
                out.extend_from_slice(rest.split_off(..length.min(rest.len()))?);
                continue;
            }
            (1, size) => (4 + (size & 7), (size >> 3) << 8 | number(&mut rest, 1)?),
            (2, size) => (size + 1, number(&mut rest, 2)?),
            (_, size) => (size + 1, number(&mut rest, 4)?),
        };
        let from = out.len().checked_sub(distance).filter(|_| distance > 0)?;
        (from..from + length).for_each(|at| out.push(out[at]));
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::recognises;

    fn gzip(stream: &[u8]) -> Vec<u8> {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(stream).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn only_apitraces_containers_are_recognised() {
        assert!(recognises(b"at\x03\x00\x00\x00\x01\x00\x05"));
        assert!(recognises(&gzip(b"\x04")) && recognises(&gzip(b"\x04")[..8]));
        assert!(!recognises(b"attention, please") && !recognises(b"at") && !recognises(b""));
        assert!(!recognises(&gzip(b"{}")));
    }
}
