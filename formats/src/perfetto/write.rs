//! Writes the packets to a stream.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use aftertrace_core::files;
use aftertrace_core::trace::{self, Batch, Catalog, Omissions};

use super::packets::Packets;
use crate::timeline::Timeline;

const BUFFERED_BYTES: usize = 1 << 16;

/// Writes a trace as Perfetto's protobuf. It buffers, and writes only whole packets.
#[derive(Debug)]
pub struct Writer<W = File> {
    stream: W,
    timeline: Timeline,
    packets: Packets,
}

impl Writer {
    /// Creates or empties the file at `path`.
    ///
    /// # Errors
    /// When it cannot be created.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Writer> {
        files::create(path.as_ref()).map(Writer::new)
    }
}

impl<W: Write> Writer<W> {
    /// Writes to `stream`.
    pub fn new(stream: W) -> Writer<W> {
        Writer { stream, timeline: Timeline::default(), packets: Packets::default() }
    }

    fn write_buffered(&mut self) -> io::Result<()> {
        let written = self.stream.write_all(&self.packets.out.0);
        self.packets.out.0.clear();
        written
    }
}

impl<W: Write + Send> trace::Writer for Writer<W> {
    fn write(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        self.timeline.prepare(catalog, &mut self.packets);
        for record in batch.iter() {
            self.timeline.push(catalog, record, &mut self.packets);
            if self.packets.out.0.len() >= BUFFERED_BYTES {
                self.write_buffered()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.timeline.prepare(catalog, &mut self.packets);
        self.write_buffered()?;
        self.stream.flush()
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<Omissions> {
        let omissions = self.timeline.finish(catalog, &mut self.packets);
        self.flush(catalog).map(|()| omissions)
    }
}
