//! A CTF trace's metadata, then its streams. Repair mode treats what follows each magic number as one of our packets,
//! and corrects its sizes and checksum.

use std::fs;

use aftertrace::formats::ctf::{Reader, Writer};

use crate::{Mode, Opened, SEPARATOR, parts, split, traces};

const MAGIC: &[u8] = &0xC1FC_1FC1_u32.to_le_bytes();
/// The offset in our packets of their content size, which their packet size follows.
const SIZES: std::ops::Range<usize> = 48..64;

pub fn open(mode: Mode, files: &[u8]) -> Opened {
    let (metadata, streams) = split(files, SEPARATOR);
    let streams = parts(streams, SEPARATOR).map(|stream| if mode.repairs() { repair(stream) } else { stream.to_vec() });
    Ok(Box::new(Reader::from_bytes(metadata, streams)?))
}

pub fn seeds() -> Vec<Vec<u8>> {
    let seeds = traces().take(12).enumerate().map(|(number, trace)| {
        let folder = crate::folder();
        trace.write(&mut Writer::create(folder.path()).expect("the folder is empty"));
        let mut paths: Vec<_> = fs::read_dir(folder.path()).into_iter().flatten().flatten().map(|e| e.path()).collect();
        paths.sort();
        let files: Vec<_> = paths.iter().map(|path| fs::read(path).expect("the file was just written")).collect();
        assert!(files[1..].iter().all(|stream| repair(stream) == *stream), "repair changes an intact packet");
        let mode = if number % 4 == 0 { Mode::AS_IS } else { Mode::REPAIRED };
        mode.input(&files.iter().map(Vec::as_slice).collect::<Vec<_>>())
    });
    seeds.collect()
}

fn repair(stream: &[u8]) -> Vec<u8> {
    let packets = parts(stream, MAGIC).filter(|rest| !rest.is_empty()).flat_map(|rest| {
        let mut packet = [MAGIC, &rest[..rest.len().saturating_sub(4)]].concat();
        let bits = [packet.len(), packet.len() + 4].map(|bytes| (8 * bytes as u64).to_le_bytes());
        if let Some(sizes) = packet.get_mut(SIZES) {
            sizes.copy_from_slice(bits.as_flattened());
        }
        packet.extend(crc32fast::hash(&packet).to_le_bytes());
        packet
    });
    packets.collect()
}
