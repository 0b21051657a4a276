//! Reading a trace on one thread while another thread adds it up. The two jobs take about equally long.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use anyhow::{Context, Result};

/// How many messages the reading thread may be ahead.
const MESSAGES_AHEAD: usize = 16;
const STOPPED: &str = "the thread that adds up has stopped";

/// The reading thread's end of the pipeline.
pub struct Pipe<P> {
    /// The next message to send. Messages are reused: after `send`, this is an earlier one, as the other thread left
    /// it.
    pub message: P,
    full: Sender<P>,
    used: Receiver<P>,
}

impl<P> Pipe<P> {
    pub fn send(&mut self) -> Result<()> {
        let next = self.used.recv().context(STOPPED)?;
        self.full.send(std::mem::replace(&mut self.message, next)).ok().context(STOPPED)
    }
}

/// Runs `read` on this thread, and `add_up` on another thread for each message that `read` sends.
pub fn run<P: Default + Send, R>(
    mut add_up: impl FnMut(&mut P) + Send,
    read: impl FnOnce(&mut Pipe<P>) -> Result<R>,
) -> Result<R> {
    thread::scope(|scope| {
        let ((full, arriving), (returning, used)) = (channel(), channel());
        thread::Builder::new().spawn_scoped(scope, move || {
            // Returning a message fails only when the reading thread is done and needs no more of them.
            (0..MESSAGES_AHEAD).for_each(|_| drop(returning.send(P::default())));
            for mut message in arriving {
                add_up(&mut message);
                drop(returning.send(message));
            }
        })?;
        read(&mut Pipe { message: P::default(), full, used })
    })
}
