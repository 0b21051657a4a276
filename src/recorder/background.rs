//! Starting the background threads, so that the program notices them as little as it can.

use std::ffi::CStr;

use super::error::Error;
use crate::capture;
use crate::sys::stderr::Relay;
use crate::sys::{descriptors, spawn};

/// The descriptor table that a background thread uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Table {
    /// The program can neither close nor reuse the thread's descriptors.
    Own,
    /// The thread can use descriptors that the program has opened.
    Shared,
}

/// Starts the threads of one recording.
pub(super) struct Spawner {
    /// Without it, a thread needs the program's table for its warnings.
    relay: Option<Relay>,
}

impl Spawner {
    pub(super) fn new() -> Spawner {
        Spawner { relay: cfg!(target_os = "linux").then(|| Relay::start(capture::never_record_here).ok()).flatten() }
    }

    /// Starts a thread that neither records nor takes the program's signals. `body` is told which table it has got.
    pub(super) fn spawn(
        &self,
        name: &'static CStr,
        wanted: Table,
        body: impl FnOnce(Table) + Send + 'static,
    ) -> Result<(), Error> {
        let relay = self.relay.clone().filter(|_| wanted == Table::Own);
        let spawned = spawn::spawn(name, move || {
            capture::never_record_here();
            // A thread's first hash map may read a descriptor that the standard library keeps in the program's table.
            std::hint::black_box(std::hash::RandomState::new());
            let relay = relay.filter(|_| descriptors::use_own_table());
            body(if relay.is_some() { Table::Own } else { Table::Shared });
        });
        spawned.map_err(|error| Error::new(format_args!("cannot start the thread {}: {error}", name.to_string_lossy())))
    }
}
