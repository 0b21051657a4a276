//! An apitrace file. In repair mode, the input is the uncompressed content, and is compressed first.

use std::io::Cursor;

use aftertrace::formats::apitrace::{Reader, Writer};

use crate::{Mode, Opened, traces};

const MAGIC: &[u8] = b"at";
/// Small, so that values often straddle two chunks.
const CHUNK_BYTES: usize = 1000;

pub fn open(mode: Mode, file: &[u8]) -> Opened {
    Ok(Box::new(Reader::new(Cursor::new(if mode.repairs() { compress(file) } else { file.to_vec() }))?))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = traces().flat_map(|trace| {
        let mut file = Vec::new();
        trace.write(&mut Writer::new(&mut file));
        [Mode::AS_IS.input(&[&file]), Mode::REPAIRED.input(&[&inflate(&file)])]
    });
    seeds.collect()
}

fn compress(bytes: &[u8]) -> Vec<u8> {
    let (mut file, mut encoder) = (MAGIC.to_vec(), snap::raw::Encoder::new());
    for chunk in bytes.chunks(CHUNK_BYTES) {
        let block = encoder.compress_vec(chunk).expect("the chunk is small");
        file.extend([&(block.len() as u32).to_le_bytes()[..], &block].concat());
    }
    file
}

fn inflate(file: &[u8]) -> Vec<u8> {
    let (mut chunks, mut bytes) = (&file[MAGIC.len()..], Vec::new());
    while let Some((length, rest)) = chunks.split_first_chunk() {
        let (block, rest) = rest.split_at(u32::from_le_bytes(*length) as usize);
        bytes.extend(snap::raw::Decoder::new().decompress_vec(block).expect("our own block is valid"));
        chunks = rest;
    }
    bytes
}
