//! Reading on one thread while adding up on another. The two take about as long.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use anyhow::{Context, Result};

/// How many parcels the reader can be ahead.
const PARCELS: usize = 16;
const STOPPED: &str = "the thread that adds up has stopped";

/// The reader's end.
pub struct Pipe<P> {
    /// What goes next. After `send` it is one that has come back, as the other thread left it.
    pub parcel: P,
    full: Sender<P>,
    used: Receiver<P>,
}

impl<P> Pipe<P> {
    pub fn send(&mut self) -> Result<()> {
        let next = self.used.recv().context(STOPPED)?;
        self.full.send(std::mem::replace(&mut self.parcel, next)).ok().context(STOPPED)
    }
}

/// Runs `read` here, and `add_up` on another thread for each parcel that it sends.
pub fn run<P: Default + Send, R>(
    mut add_up: impl FnMut(&mut P) + Send,
    read: impl FnOnce(&mut Pipe<P>) -> Result<R>,
) -> Result<R> {
    thread::scope(|scope| {
        let ((full, arriving), (returning, used)) = (channel(), channel());
        thread::Builder::new().spawn_scoped(scope, move || {
            // Sending fails only when the reader is done, and needs no more.
            (0..PARCELS).for_each(|_| drop(returning.send(P::default())));
            for mut parcel in arriving {
                add_up(&mut parcel);
                drop(returning.send(parcel));
            }
        })?;
        read(&mut Pipe { parcel: P::default(), full, used })
    })
}
