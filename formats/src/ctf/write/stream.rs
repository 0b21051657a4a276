//! One stream file, and the packet that is being filled for it.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::PathBuf;

use aftertrace_core::files;

use crate::ctf::constants::PACKET_MAGIC;

const HEADER_BYTES: usize = 80;
const FULL_BYTES: usize = 64 << 10;
const EXTENDED_HEADER: u16 = u16::MAX;

#[derive(Debug)]
pub(super) struct StreamWriter {
    /// Room for the header, then the events. Empty between packets.
    pub(super) packet: Vec<u8>,
    number: u64,
    path: PathBuf,
    file: Option<File>,
    /// How many bytes of whole packets the file has.
    length: u64,
    sequence: u64,
    lost: u64,
    begin: u64,
    end: u64,
}

impl StreamWriter {
    pub(super) fn new(path: PathBuf, number: u64) -> StreamWriter {
        StreamWriter { packet: Vec::new(), number, path, file: None, length: 0, sequence: 0, lost: 0, begin: 0, end: 0 }
    }

    /// Adds an event's header; its other bytes go to [`packet`](Self::packet). Time must not go backwards.
    #[inline(always)]
    pub(super) fn begin_event(&mut self, class: u16, time: u64) {
        if self.packet.is_empty() {
            self.packet.resize(HEADER_BYTES, 0);
            (self.begin, self.end) = (time, time);
        }
        // The short time is the clock's low bits, from which a reader can tell one wrap and no more.
        if time - self.end <= u64::from(u32::MAX) {
            self.packet.extend_from_slice(&(u64::from(class) | time << 16).to_le_bytes()[..6]);
        } else {
            self.packet.extend_from_slice(&EXTENDED_HEADER.to_le_bytes());
            self.packet.extend_from_slice(&u32::from(class).to_le_bytes());
            self.packet.extend_from_slice(&time.to_le_bytes());
        }
        self.end = time;
    }

    pub(super) fn count_lost(&mut self, count: u64) {
        // All bits set means "no count" to babeltrace2.
        self.lost = self.lost.saturating_add(count).min(u64::MAX - 1);
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.packet.len() >= FULL_BYTES
    }

    /// Writes the packet, if it has events. One that cannot be written leaves a gap in the packet numbers.
    pub(super) fn seal(&mut self, uuid: [u8; 16]) -> io::Result<()> {
        if self.packet.is_empty() {
            return Ok(());
        }
        let mut packet = std::mem::take(&mut self.packet);
        // Readers give the number lost only as a difference between packets.
        let needs_baseline = self.length == 0 && self.lost > 0;
        let baseline = if needs_baseline { self.put(&mut vec![0; HEADER_BYTES], uuid, self.begin, 0) } else { Ok(()) };
        let written = baseline.and_then(|()| self.put(&mut packet, uuid, self.end, self.lost));
        packet.clear();
        packet.shrink_to(4 * FULL_BYTES);
        self.packet = packet;
        written
    }

    fn put(&mut self, packet: &mut Vec<u8>, uuid: [u8; 16], end: u64, lost: u64) -> io::Result<()> {
        let bits = packet.len() as u64 * 8;
        packet[..4].copy_from_slice(&PACKET_MAGIC.to_le_bytes());
        packet[4..20].copy_from_slice(&uuid);
        let words = [self.number, self.begin, end, bits, bits + u64::from(u32::BITS), self.sequence, lost];
        packet[24..HEADER_BYTES].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        let checksum = crc32fast::hash(packet);
        packet.extend_from_slice(&checksum.to_le_bytes());
        self.sequence += 1;

        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(files::private().create_new(true).open(&self.path)?),
        };
        if let Err(error) = file.write_all(packet) {
            // Half a packet would make babeltrace2 refuse the whole trace. The first error is the one to report.
            let _ = file.set_len(self.length).and_then(|()| file.seek(SeekFrom::Start(self.length)));
            return Err(error);
        }
        self.length += packet.len() as u64;
        Ok(())
    }
}
