//! The latest panics. When one happens, nobody knows yet whether it will end the process.

use std::collections::VecDeque;
use std::panic::PanicHookInfo;
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

use aftertrace_core::trace::Cause;
use aftertrace_core::wire::status::EndingBlock;
use aftertrace_core::wire::{ThreadNumber, text};

use super::recording::Recording;
use crate::capture::self_tracing_guard::SelfTracingGuard;

/// How many threads' last panics are kept.
const KEPT: usize = 32;
const MESSAGE_BYTES: usize = 2048;

#[derive(Clone)]
pub(super) struct Panic {
    /// Its place among the process's panics, from 1.
    pub(super) serial: u64,
    moment: EndingBlock<&'static str>,
    location: String,
    message: String,
}

impl Panic {
    pub(super) fn ending(&self) -> EndingBlock<&str> {
        EndingBlock { location: &self.location, message: &self.message, ..self.moment }
    }
}

/// Each thread's last panic, the oldest first.
#[derive(Default)]
pub(super) struct Panics(Mutex<VecDeque<Panic>>);

impl Panics {
    /// Records a panic as an event, and keeps it. Gives `None` for one that only says that the last cannot go on.
    pub(super) fn note(&self, info: &PanicHookInfo<'_>) -> Option<Panic> {
        let _guard = SelfTracingGuard::begin();
        let payload = info.payload();
        let said = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
        let message = text::prefix(said.unwrap_or("Box<dyn Any>"), MESSAGE_BYTES).to_owned();
        let location = info.location().map(ToString::to_string).unwrap_or_default();
        crate::event!("panic", level = "error", message = message.as_str(), location = location.as_str());
        let moment = Recording::ending_here(Cause::Panic);
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let serial = kept.back().map_or(1, |last| last.serial + 1);
        let own = kept.iter().position(|panic| panic.moment.thread == moment.thread);
        let follows = ["panic in a function that cannot unwind", "panic in a destructor during cleanup"];
        if own.is_some() && follows.contains(&message.as_str()) {
            return None;
        }
        if let Some(replaced) = own.or((kept.len() == KEPT).then_some(0)) {
            kept.remove(replaced);
        }
        kept.push_back(Panic { serial, moment, location, message });
        kept.back().cloned()
    }

    /// Gives `take` the last panic of `thread`, or failing that any thread's. It does not allocate, and gives `None`
    /// rather than wait for long.
    pub(super) fn with_last<R>(&self, thread: Option<ThreadNumber>, take: impl FnOnce(Option<&Panic>) -> R) -> R {
        let kept = lock_within(&self.0, Duration::from_millis(100));
        take(kept.as_ref().and_then(|kept| kept.iter().find(|panic| panic.moment.thread == thread).or(kept.back())))
    }
}

/// Takes a lock without ever blocking on it, since its holder may have crashed or be stuck on a disk.
pub(super) fn lock_within<T>(mutex: &Mutex<T>, patience: Duration) -> Option<MutexGuard<'_, T>> {
    let start = Instant::now();
    loop {
        match mutex.try_lock() {
            Ok(guard) => return Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => return Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) if start.elapsed() > patience => return None,
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_micros(200)),
        }
    }
}
