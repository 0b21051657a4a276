//! Writes the events, and keeps their JSON array closed.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use aftertrace_core::files;
use aftertrace_core::trace::{self, Batch, Catalog, Omissions};

use super::events::JsonEvents;
use crate::timeline::Timeline;

const BUFFERED_BYTES: usize = 1 << 17;
const CLOSING: &str = "\n]\n";

/// Writes a trace as Chrome's JSON. It buffers, and writes only whole events.
#[derive(Debug)]
pub struct Writer<W = File> {
    stream: W,
    /// Moves the stream's position, if it can move.
    seek: Option<fn(&mut W, i64) -> io::Result<()>>,
    timeline: Timeline,
    events: JsonEvents,
}

impl Writer {
    /// Creates or empties the file at `path`. A regular file is complete JSON after each flush.
    ///
    /// # Errors
    /// When it cannot be created.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Writer> {
        let mut writer = Writer::new(files::create(path.as_ref())?);
        if writer.stream.metadata()?.is_file() {
            writer.seek = Some(File::seek_relative);
        }
        Ok(writer)
    }
}

impl<W: Write> Writer<W> {
    /// Writes to `stream`. The array lacks its `]` until the writer is finished, which the format allows.
    pub fn new(stream: W) -> Writer<W> {
        Writer { stream, seek: None, timeline: Timeline::default(), events: JsonEvents::default() }
    }

    /// Writes the buffered events. If the stream can seek, it also writes the `]`, which the next events overwrite.
    fn write_buffered(&mut self) -> io::Result<()> {
        let text = &mut self.events.text;
        if text.is_empty() {
            return Ok(());
        }
        if self.seek.is_some() {
            text.push_str(CLOSING);
        }
        let written = self.stream.write_all(text.as_bytes());
        text.clear();
        written?;
        self.seek.map_or(Ok(()), |seek| seek(&mut self.stream, -(CLOSING.len() as i64)))
    }
}

impl<W: Write + Send> trace::Writer for Writer<W> {
    fn write(&mut self, catalog: &Catalog, batch: &Batch) -> io::Result<()> {
        self.timeline.prepare(catalog, &mut self.events);
        for record in batch.iter() {
            self.timeline.push(catalog, record, &mut self.events);
            if self.events.text.len() >= BUFFERED_BYTES {
                self.write_buffered()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, catalog: &Catalog) -> io::Result<()> {
        self.timeline.prepare(catalog, &mut self.events);
        self.write_buffered()?;
        self.stream.flush()
    }

    fn finish(&mut self, catalog: &Catalog) -> io::Result<Omissions> {
        let omissions = self.timeline.finish(catalog, &mut self.events);
        // Not every viewer can draw a slice that has no end.
        self.timeline.close_slices(catalog, &mut self.events);
        self.seek = None;
        self.events.text.push_str(CLOSING);
        self.flush(catalog).map(|()| omissions)
    }
}
