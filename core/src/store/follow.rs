//! Reading another process's records as it makes them.

use std::io;
use std::time::Duration;

use super::live_reader::LiveReader;
use crate::drain::Drain;
use crate::native::Decoder;
use crate::trace::{Batch, Catalog, Error, Reader};

const INTERVAL: Duration = Duration::from_millis(40);

/// A reader of a live file that waits for more, and ends when the process does. What the process overwrites between
/// two looks is counted as lost.
pub struct Follower {
    file: &'static LiveReader,
    drain: Drain,
    decoder: Decoder,
    /// The last round gave records.
    is_busy: bool,
    has_ended: bool,
}

impl Follower {
    /// Starts at the oldest record in the rings. The file stays open for good.
    ///
    /// # Errors
    /// When it is no live file.
    pub fn new(file: LiveReader) -> io::Result<Follower> {
        let file: &'static LiveReader = Box::leak(Box::new(file));
        let drain = Drain::new(file.live()?, None);
        Ok(Follower { file, drain, decoder: Decoder::default(), is_busy: true, has_ended: false })
    }
}

impl Reader for Follower {
    fn read(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        batch.clear();
        while !self.decoder.fill(batch)? && batch.is_empty() && !self.has_ended {
            if !std::mem::take(&mut self.is_busy) {
                std::thread::sleep(INTERVAL);
            }
            self.has_ended = !self.file.is_running();
            if self.has_ended {
                self.drain.finish(&mut self.decoder);
                self.decoder.finish();
            } else {
                self.drain.round(&mut self.decoder);
            }
        }
        self.is_busy |= batch.is_full();
        Ok(!batch.is_empty())
    }

    fn catalog(&self) -> &Catalog {
        self.decoder.catalog()
    }
}
