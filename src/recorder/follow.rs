//! Reading another process's records as it makes them.

use std::io;
use std::time::Duration;

use super::drain::Drain;
use super::observed::Observed;
use super::outputs::Decoding;
use crate::sys::clock;
use crate::trace::{Batch, Catalog, Error, Reader};

const INTERVAL: Duration = Duration::from_millis(40);

/// A reader of a live file that waits for more, and ends when the process does. What the process overwrites between
/// two looks is counted as lost.
pub struct Follower {
    file: &'static Observed,
    drain: Drain,
    decoding: Decoding,
    /// The last round gave records.
    is_busy: bool,
    has_ended: bool,
}

impl Follower {
    /// Starts at the oldest record in the rings. The file stays open for good.
    ///
    /// # Errors
    /// When it is no live file.
    pub fn new(file: Observed) -> io::Result<Follower> {
        clock::choose();
        let file: &'static Observed = Box::leak(Box::new(file));
        let drain = Drain::from_outside(file.live()?);
        Ok(Follower { file, drain, decoding: Decoding::default(), is_busy: true, has_ended: false })
    }
}

impl Reader for Follower {
    fn read(&mut self, batch: &mut Batch) -> Result<bool, Error> {
        batch.clear();
        while !self.decoding.0.fill(batch)? && batch.is_empty() && !self.has_ended {
            if !std::mem::take(&mut self.is_busy) {
                std::thread::sleep(INTERVAL);
            }
            self.has_ended = !self.file.is_running();
            if self.has_ended {
                self.drain.finish(&mut self.decoding);
                self.decoding.0.finish();
            } else {
                self.drain.round(&mut self.decoding);
            }
        }
        self.is_busy |= batch.is_full();
        Ok(!batch.is_empty())
    }

    fn catalog(&self) -> &Catalog {
        self.decoding.0.catalog()
    }
}
