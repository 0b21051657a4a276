//! The metadata file: plain text, or text in packets.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use aftertrace_core::trace::Error;

use super::blocks;
use super::metadata::Metadata;
use crate::ctf::constants::FORMAT;

pub(in super::super) const MAX_METADATA_BYTES: usize = 64 << 20;
const MAGIC: u32 = 0x75D1_1D57;
const HEADER_BYTES: usize = 37;
const SIGNATURE: &[u8] = b"/* CTF 1.";
/// CTF 2 metadata is a sequence of JSON texts, each after this byte.
const RECORD_SEPARATOR: u8 = 0x1e;

/// Up to `count` bytes from the start of a file.
pub(in super::super) fn first_bytes(path: &Path, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(count as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Whether `path` is a file that starts as metadata does.
pub(in super::super) fn is_metadata(path: &Path) -> bool {
    let starts_well = |start: Vec<u8>| start == SIGNATURE || word_reader(&start).is_some();
    path.is_file() && first_bytes(path, SIGNATURE.len()).is_ok_and(starts_well)
}

/// Parses a metadata file, and tells `damage` the offset and problem of each part that it steps over.
pub(in super::super) fn parse(bytes: &[u8], damage: &mut dyn FnMut(u64, String)) -> Result<Metadata, Error> {
    if bytes.len() > MAX_METADATA_BYTES {
        return Err(Error::invalid(FORMAT, MAX_METADATA_BYTES as u64, "the metadata is over 64 MiB"));
    }
    let unpacked = word_reader(bytes).map(|word| unpack(bytes, word, damage)).transpose()?;
    let text = unpacked.as_deref().unwrap_or(bytes);
    if text.first() == Some(&RECORD_SEPARATOR) {
        return Err(Error::invalid(FORMAT, 0, "the metadata is of CTF 2, and only CTF 1.8 can be read"));
    }
    blocks::parse(&String::from_utf8_lossy(text), damage)
}

/// If a metadata packet starts here, the function that reads its words in the right byte order.
fn word_reader(bytes: &[u8]) -> Option<fn([u8; 4]) -> u32> {
    let magic = *bytes.first_chunk()?;
    [u32::from_le_bytes, u32::from_be_bytes].into_iter().find(|word| word(magic) == MAGIC)
}

fn unpack(bytes: &[u8], word: fn([u8; 4]) -> u32, damage: &mut dyn FnMut(u64, String)) -> Result<Vec<u8>, Error> {
    let (mut text, mut at) = (Vec::new(), 0);
    while at < bytes.len() {
        let packet = &bytes[at..];
        let field = |offset: usize| Some(word(*packet.get(offset..)?.first_chunk()?));
        let [content, size] = [24, 28].map(|offset| field(offset).unwrap_or(0) as usize / 8);
        if packet.len() < HEADER_BYTES || field(0) != Some(MAGIC) || !(HEADER_BYTES..=size).contains(&content) {
            damage(at as u64, "metadata: a packet's header is damaged".into());
            let next = packet[1..].windows(4).position(|start| word_reader(start).is_some());
            at += next.map_or(packet.len(), |skipped| skipped + 1);
            continue;
        }
        if packet[32..35] != [0; 3] {
            return Err(Error::invalid(FORMAT, at as u64, "the metadata is compressed, encrypted or has a checksum"));
        }
        if content > packet.len() {
            damage(bytes.len() as u64, "metadata: the file ends inside a packet".into());
        }
        text.extend_from_slice(&packet[HEADER_BYTES..content.min(packet.len())]);
        at += size;
    }
    Ok(text)
}
