//! Asking a running process to change its filter, through the header of its live file.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use aftertrace_core::ring::{FilterAnswer, FilterMailbox, FilterRequest, Live, Ticket};
use aftertrace_core::wire::live::at;
use aftertrace_core::wire::{status, text};
use anyhow::{Context, Result, anyhow, bail};

use crate::print::path_text;

/// A process looks for requests ten times a second, except while it writes a dump.
const PATIENCE: Duration = Duration::from_secs(5);
/// A mailbox whose state lasts for this long belongs to a command that has died.
const ABANDONED_AFTER: Duration = Duration::from_secs(6);

pub struct FilterOutcome {
    pub previous: String,
    pub answer: FilterAnswer,
}

/// Sends `request` to the owner of the live file at `path`, and waits for its answer.
pub fn ask(path: &Path, request: &FilterRequest) -> Result<FilterOutcome> {
    let mapping = File::options().read(true).write(true).open(path).and_then(|file| map(&file));
    let mapping = mapping.with_context(|| format!("only its own user can, who may write {}", path_text(path)))?;
    let live = Live::open(mapping.words()).map_err(|problem| anyhow!("cannot use {}: {problem}", path_text(path)))?;
    if live.header()[at::VERSION].load(Relaxed) == 1 {
        bail!(
            "it was built with an older aftertrace, whose live file (version 1) takes no requests; restart it with \
             AFTERTRACE_FILTER, or rebuild it"
        );
    }
    let mailbox = live.filter_mailbox();
    let words = live.status()[status::at::FILTER..].iter().map(|word| word.load(Relaxed).to_le_bytes());
    let previous = text::at(&words.collect::<Vec<_>>(), 0);
    let ticket = post(mailbox, request).context("other commands keep it busy")?;
    match wait_for(PATIENCE, || mailbox.collect(ticket)) {
        Some(answer) => Ok(FilterOutcome { previous, answer }),
        None if mailbox.withdraw(ticket) => bail!(
            "it did not take the request within {PATIENCE:?}, so nothing has changed; it may be stopped, or have no \
             background thread for lack of memory"
        ),
        None => match wait_for(PATIENCE, || mailbox.collect(ticket)) {
            Some(answer) => Ok(FilterOutcome { previous, answer }),
            None => bail!("it took the request but has not answered, so the filter may yet change"),
        },
    }
}

fn post(mailbox: FilterMailbox<'_>, request: &FilterRequest) -> Option<Ticket> {
    let (mut seen, mut since) = (mailbox.state(), Instant::now());
    wait_for(2 * ABANDONED_AFTER, || {
        let state = mailbox.state();
        if state != seen {
            (seen, since) = (state, Instant::now());
        }
        (seen.is_free() || since.elapsed() > ABANDONED_AFTER).then(|| mailbox.post(seen, request))?
    })
}

fn wait_for<T>(timeout: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let began = Instant::now();
    loop {
        match attempt() {
            None if began.elapsed() < timeout => std::thread::sleep(Duration::from_millis(5)),
            outcome => return outcome,
        }
    }
}

fn map(_file: &File) -> std::io::Result<aftertrace_core::sys::memory::Mapping> {
    #[cfg(target_os = "linux")]
    return aftertrace_core::sys::memory::Mapping::shared(_file);
    #[cfg(not(target_os = "linux"))]
    return Err(std::io::ErrorKind::Unsupported.into());
}
