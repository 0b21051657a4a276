//! The dumps that a program does not wait for: of slow and stuck calls, of caught panics, and of its dead forerunners.
//!
//! The keeper thread works through them, and exit completes what is left.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use aftertrace_core::native::cause_words;
use aftertrace_core::store::dumps::{self, Draft};
use aftertrace_core::store::{DumpKind, LiveReader, live_files_in};
use aftertrace_core::trace::{Cause, Nanos, SiteId};
use aftertrace_core::wire::status::EndingBlock;

use super::error::Error;
use super::panics::{Panic, lock_within};
use super::recording::Recording;
use super::settings::WhenFull;
use super::stuck::StuckWatch;

/// The tag of a panic's draft, which a signal handler must be able to remove.
pub(super) const PANIC_DRAFT: &str = "caught";
/// A panic that the process outlives for this long counts as caught.
const GRACE: Duration = Duration::from_secs(1);
/// How long an exit waits for a dump that is being written.
const PATIENCE: Duration = Duration::from_secs(10);
const LOST: &str = "triggers and caught panics leave no dumps";

/// Allows a few dumps at once, and then one a minute.
#[derive(Default)]
struct Allowance {
    /// When all that has been spent will have come back.
    full_at: Option<Instant>,
}

impl Allowance {
    const BURST: u32 = 3;
    const REFILL: Duration = Duration::from_secs(60);

    fn has_some(&self, now: Instant) -> bool {
        self.full_at.is_none_or(|full| full <= now + (Self::BURST - 1) * Self::REFILL)
    }

    fn spend(&mut self, now: Instant) -> bool {
        let allowed = self.has_some(now);
        if allowed {
            self.full_at = Some(self.full_at.map_or(now, |full| full.max(now)) + Self::REFILL);
        }
        allowed
    }
}

#[derive(Default)]
pub(super) struct Desk {
    /// Held only for moments, since threads that panic take it.
    inbox: Mutex<Inbox>,
    /// Held while a dump is written.
    work: Mutex<Work>,
}

#[derive(Default)]
struct Inbox {
    allowance: Allowance,
    /// A panic that waits for its dump, and whether the rings are frozen for it.
    panic: Option<(Panic, bool)>,
}

#[derive(Default)]
pub(super) struct Work {
    has_reaped: bool,
    allowance: Allowance,
    stuck: StuckWatch,
    /// The dump of the panic with this serial, and when it was written.
    held: Option<(u64, Result<Draft, Error>, Instant)>,
    /// The last dump that was published as that of a caught panic.
    caught: Option<(u64, PathBuf)>,
}

impl Desk {
    /// Asks for the dump of a panic that may yet be caught.
    pub(super) fn post(&self, recording: &Recording, panic: Panic) {
        let mut inbox = self.inbox();
        if inbox.panic.is_some() || !inbox.allowance.spend(Instant::now()) {
            return recording.suppress_panic(panic.serial);
        }
        // The main thread's panic is likely the end, so its moment is worth more than the records that follow.
        let freezes = crate::sys::thread::tid() == u64::from(recording.stem.pid)
            && recording.settings.when_full == WhenFull::Overwrite;
        if freezes {
            recording.shared.allocator.freeze();
        }
        inbox.panic = Some((panic, freezes));
        recording.shared.allocator.background_work.notify_all();
    }

    /// One round of the keeper's. Triggers that can only be counted wait for one that `is_heartbeat`, so that a storm of
    /// them does not keep waking the thread.
    pub(super) fn attend(&self, recording: &Recording, is_heartbeat: bool) {
        let mut work = self.work.lock().unwrap_or_else(PoisonError::into_inner);
        if recording.has_ended() {
            return;
        }
        self.draft_panic(&mut work, recording, None);
        if work.held.as_ref().is_some_and(|(_, _, written)| written.elapsed() > GRACE) {
            work.publish_caught(recording);
        }
        if is_heartbeat || work.allowance.has_some(Instant::now()) {
            work.take_slow_call(recording);
        }
        if recording.shared.watches_stuck.load(Relaxed) {
            for ending in work.stuck.look(recording.shared.live) {
                work.trigger(recording, &ending, DumpKind::Stuck);
            }
        }
        work.reap(recording);
    }

    /// Completes what is waiting, as the recording ends; but for the dump of the `fatal` panic, if there is one.
    pub(super) fn close(&self, recording: &Recording, fatal: Option<u64>) -> Option<MutexGuard<'_, Work>> {
        let mut work = lock_within(&self.work, PATIENCE)?;
        self.draft_panic(&mut work, recording, fatal);
        if work.held.as_ref().is_some_and(|&(serial, ..)| Some(serial) != fatal) {
            work.publish_caught(recording);
        }
        work.take_slow_call(recording);
        work.reap(recording);
        Some(work)
    }

    fn draft_panic(&self, work: &mut Work, recording: &Recording, except: Option<u64>) {
        let Some((panic, is_frozen)) = self.inbox().panic.take() else { return };
        if Some(panic.serial) != except {
            work.publish_caught(recording);
            work.held = Some((panic.serial, recording.draft(&panic.ending(), Some(PANIC_DRAFT)), Instant::now()));
        }
        if is_frozen {
            recording.shared.allocator.thaw();
        }
    }

    fn inbox(&self) -> MutexGuard<'_, Inbox> {
        self.inbox.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Work {
    /// Saves the panic that has turned out to be the end, as one dump.
    pub(super) fn dump_fatal(
        &mut self,
        recording: &Recording,
        serial: u64,
        ending: &EndingBlock<&str>,
    ) -> Result<PathBuf, Error> {
        let caught = self.caught.take().filter(|(of, _)| *of == serial).map(|(_, path)| Draft::adopt(path));
        let early = self.held.take().and_then(|(_, draft, _)| draft.ok()).or(caught);
        // A new dump has the unwinding too, but once the rings have wrapped it may lack the moment of the panic.
        let pool = &recording.shared.allocator.pool;
        let draft = match early {
            Some(early) if pool.used() >= pool.capacity() => early,
            early => recording.draft(ending, None).or_else(|error| early.ok_or(error))?,
        };
        recording.publish(draft, DumpKind::Panic)
    }

    fn publish_caught(&mut self, recording: &Recording) {
        if let Some((serial, draft, _)) = self.held.take() {
            let published = draft.and_then(|draft| recording.publish(draft, DumpKind::Caught));
            self.caught = recording.announce(published, LOST).map(|path| (serial, path));
        }
    }

    fn take_slow_call(&mut self, recording: &Recording) {
        let Some((call, missed)) = recording.shared.slow_call.take() else { return };
        recording.state.suppressed.fetch_add(missed, Relaxed);
        let (cause, details) = cause_words(Cause::Slow { site: SiteId(call.site), duration: Nanos(call.nanoseconds) });
        let (ticks, thread) = (Some(call.ended), Some(call.thread));
        self.trigger(
            recording,
            &EndingBlock { cause, details, ticks, thread, ..EndingBlock::default() },
            DumpKind::Slow,
        );
    }

    fn trigger(&mut self, recording: &Recording, ending: &EndingBlock<&str>, kind: DumpKind) {
        if self.allowance.spend(Instant::now()) {
            recording.announce(recording.dump(ending, kind), LOST);
        } else {
            recording.state.suppressed.fetch_add(1, Relaxed);
        }
    }

    /// Once: turns what dead processes of this program left into dumps. Other programs may want theirs elsewhere.
    fn reap(&mut self, recording: &Recording) {
        let Some(dump_folder) = recording.dump_folder.as_ref().filter(|_| !self.has_reaped) else { return };
        self.has_reaped = true;
        recording.prune();
        let Some(live_folder) = recording.file.path.as_deref().and_then(Path::parent) else { return };
        let own = &recording.stem;
        dumps::remove_abandoned_drafts(live_folder, &own.program);
        let others = live_files_in(live_folder).into_iter().filter(|(_, it)| it.program == own.program && it != own);
        for dead in others.filter_map(|(path, _)| LiveReader::open(&path).ok()).filter(|file| !file.is_running()) {
            if let Some(error) = dead.reap(dump_folder, None).err().filter(|_| dead.path().exists()) {
                let (folder, file) = (dump_folder.display(), dead.path().display());
                return recording.warn_once(format_args!("cannot save a dump in {folder}: {error}; {file} stays"));
            }
            recording.prune();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_allowance_is_three_at_once_and_then_one_a_minute() {
        let (mut allowance, start) = (Allowance::default(), Instant::now());
        let seconds = [0, 0, 1, 2, 59, 60, 61, 120, 1000, 1000, 1000, 1000];
        let allowed = seconds.map(|second| u8::from(allowance.spend(start + Duration::from_secs(second))));
        assert_eq!(allowed, [1, 1, 1, 0, 0, 1, 0, 1, 1, 1, 1, 0]);
    }
}
